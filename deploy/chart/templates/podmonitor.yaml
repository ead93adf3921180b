{{- if .Values.prometheus.podMonitor.enabled }}
{{- $secret := include "renderprof.accessSecret" . -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "renderprof.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (include "renderprof.labels" . | fromYaml) (.Values.prometheus.podMonitor.labels | default dict) | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "renderprof.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
      scheme: https
      # The labels `namespace` and `pod` are those of the browsers, and not the daemon's.
      honorLabels: true
      authorization:
        credentials: { name: {{ quote $secret }}, key: token }
      tlsConfig:
        serverName: {{ quote .Values.prometheus.serverName }}
        ca: { secret: { name: {{ quote $secret }}, key: ca.crt } }
      relabelings:
        - { sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance }
{{- end }}
