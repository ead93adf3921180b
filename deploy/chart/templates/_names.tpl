{{- define "renderprof.name" -}}
{{ contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) | trunc 55 | trimSuffix "-" }}
{{- end }}

{{- define "renderprof.accessSecret" -}}
{{ .Values.prometheus.secret | default (printf "%s-access" (include "renderprof.name" .)) }}
{{- end }}

{{- define "renderprof.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "renderprof.labels" -}}
{{ include "renderprof.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}
