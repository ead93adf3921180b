image:
  # Where you have pushed the image of a release.
  repository: renderprof
  # By default, the chart's version. It may end in a digest, as in 0.1.0@sha256:...
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Samples per second of each busy CPU.
frequency: 99
# Labels for every process, such as {cluster: eu-1}. The label `host` is the node's name.
labels: {}
# The labels that Prometheus and Pyroscope get, besides process_type.
exportLabels: [namespace]
# Settings of config.toml that have no value here, as TOML. The daemon checks them as it starts. For example:
#   [processes]
#   only = { namespace = ["rendering"] }
extraConfig: ""

history:
  # A folder on each node, at least two levels deep. It outlasts the pod and the release.
  hostPath: /var/lib/renderprof
  maxAge: 7d
  maxSize: 2GiB

# Pods that mount this folder can label their own processes, and can read nothing.
labelSocket:
  enabled: true
  hostPath: /run/renderprof/labels

# `secret` names a Secret of yours. With a `user` it has the key `password`, and otherwise the key `token`.
push:
  otlp:
    # Such as grpc://collector.monitoring:4317, or http://collector.monitoring:4318.
    url: ""
    user: ""
    secret: ""
    headers: {}
  clickhouse:
    url: ""
    user: ""
    secret: ""
  pyroscope:
    url: ""
    user: ""
    secret: ""
    tenant: ""
  # A ConfigMap whose key `ca.crt` has the authorities to trust, in place of the usual ones.
  caConfigMap: ""

# Serves /metrics over TLS, to callers with a token.
prometheus:
  enabled: false
  port: 9464
  # A Secret of yours with tls.crt, tls.key, ca.crt and token. Without one, the chart makes one.
  secret: ""
  # The name in that certificate.
  serverName: renderprof
  # Makes a PodMonitor with these labels, for the Prometheus Operator.
  podMonitor:
    enabled: false
    labels: {}

# Only the helper process keeps these. The daemon gives them up as it starts.
capabilities:
  BPF: true
  PERFMON: true
  SYS_PTRACE: true
  DAC_READ_SEARCH: true
  CHECKPOINT_RESTORE: true
  # Only for nodes whose kernel.perf_event_paranoid is 3 or more, as on Debian and Ubuntu.
  SYS_ADMIN: false
# The daemon can't run without it.
hostPID: true
seccompProfile: RuntimeDefault
# The runtime's own profile would hide the memory of every browser that runs under another one.
appArmorProfile: Unconfined
seLinuxType: spc_t
# Linux 5.19 to 6.1.35, and 6.2 to 6.3.9, can deadlock while they are sampled. Set this if yours has the fix.
kernelIsPatched: false

resources:
  requests: { cpu: 50m, memory: 128Mi }
  # Only queries come near these.
  limits: { cpu: "2", memory: 1Gi }

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity: {}
priorityClassName: ""
podAnnotations: {}
