apiVersion: v2
name: renderprof
description: An always-on CPU profiler for Chrome renderers, on every node
type: application
version: 0.1.0
appVersion: 0.1.0
# For the field appArmorProfile.
kubeVersion: ">=1.30.0-0"
