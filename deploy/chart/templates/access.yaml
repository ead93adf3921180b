{{- if and .Values.prometheus.enabled (not .Values.prometheus.secret) }}
{{- $name := include "renderprof.accessSecret" . -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "renderprof.labels" . | nindent 4 }}
data:
  {{- /* An upgrade keeps them, since daemons read them only as they start. */}}
  {{- with (lookup "v1" "Secret" .Release.Namespace $name).data }}
  {{- toYaml . | nindent 2 }}
  {{- else }}
  {{- $authority := genCA "renderprof-ca" 3650 }}
  {{- $server := genSignedCert .Values.prometheus.serverName nil (list .Values.prometheus.serverName) 3650 $authority }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $server.Cert }}
  tls.key: {{ b64enc $server.Key }}
  token: {{ randAlphaNum 32 | b64enc }}
  {{- end }}
{{- end }}
