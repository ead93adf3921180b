{{- /* A string or a list in JSON is one in TOML too. */ -}}
{{- define "renderprof.config" -}}
data_dir = "/var/lib/renderprof"
cache_dir = "/var/lib/renderprof/cache"
label_socket = "/run/renderprof/labels/api.sock"
frequency = {{ int .Values.frequency }}
kernel_is_patched = {{ .Values.kernelIsPatched | default false }}
export_labels = {{ .Values.exportLabels | default list | toJson }}
history.max_age = {{ toJson .Values.history.maxAge }}
history.max_size = {{ toJson .Values.history.maxSize }}
{{- range $key, $value := .Values.labels }}
labels.{{ toJson $key }} = {{ toJson $value }}
{{- end }}
{{- if .Values.prometheus.enabled }}
access.token_file = "/etc/renderprof/access/token"
access.tls_certificate = "/etc/renderprof/access/tls.crt"
access.tls_key = "/etc/renderprof/access/tls.key"
{{- end }}
{{- range $engine, $push := omit .Values.push "caConfigMap" }}
{{- if $push.url }}
{{- range $key, $value := pick $push "url" "user" "tenant" }}
{{- if $value }}
push.{{ $engine }}.{{ $key }} = {{ toJson $value }}
{{- end }}
{{- end }}
{{- if $push.secret }}
{{- $key := empty $push.user | ternary "token" "password" }}
push.{{ $engine }}.{{ $key }}_file = "/etc/renderprof/{{ $engine }}/{{ $key }}"
{{- end }}
{{- range $key, $value := $push.headers }}
push.{{ $engine }}.headers.{{ toJson $key }} = {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}
{{ .Values.extraConfig }}
{{- end -}}

apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "renderprof.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "renderprof.labels" . | nindent 4 }}
data:
  config.toml: | {{- include "renderprof.config" . | nindent 4 }}
