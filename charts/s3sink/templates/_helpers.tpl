{{- define "s3sink.name" -}}
{{ .Release.Name | trimSuffix "-operator" }}-operator
{{- end }}

{{/* For what lies outside the release's namespace, where releases of one name could meet. */}}
{{- define "s3sink.qualifiedName" -}}
{{ include "s3sink.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "s3sink.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "s3sink.selector" -}}
app.kubernetes.io/name: s3sink-operator
s3sink.io/operator: {{ .Release.Name | quote }}
{{- end }}

{{- define "s3sink.labels" -}}
{{ include "s3sink.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}
