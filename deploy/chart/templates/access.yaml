{{- if and .Values.prometheus.enabled (not .Values.prometheus.secret) }}
{{- $name := include "renderprof.accessSecret" . -}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "renderprof.labels" . | nindent 4 }}
  annotations:
    renderprof/server-name: {{ quote .Values.prometheus.serverName }}
data:
  {{- /* An upgrade keeps them, since daemons read them only as they start. */}}
  {{- $old := lookup "v1" "Secret" .Release.Namespace $name }}
  {{- if eq (dig "metadata" "annotations" "renderprof/server-name" "" $old) .Values.prometheus.serverName }}
  {{- toYaml $old.data | nindent 2 }}
  {{- else }}
  {{- $authority := genCA "renderprof-ca" 3650 }}
  {{- $server := genSignedCert .Values.prometheus.serverName nil (list .Values.prometheus.serverName) 3650 $authority }}
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $server.Cert }}
  tls.key: {{ b64enc $server.Key }}
  token: {{ randAlphaNum 32 | b64enc }}
  {{- end }}
{{- end }}
