{{- define "s3sink.name" -}}
{{ .Values.fullnameOverride | default (print (.Release.Name | trimSuffix "-operator") "-operator") }}
{{- end }}

{{/* Any value may be missing, as after `helm upgrade --reuse-values` from a release that lacked it. */}}
{{- define "s3sink.createsServiceAccount" -}}
{{ if ne (toString (.Values.serviceAccount).create) "false" }}yes{{ end }}
{{- end }}

{{- define "s3sink.serviceAccountName" -}}
{{- if include "s3sink.createsServiceAccount" . }}
{{- (.Values.serviceAccount).name | default (include "s3sink.name" .) }}
{{- else }}
{{- required "serviceAccount.name must name your account when serviceAccount.create is false" .Values.serviceAccount.name }}
{{- end }}
{{- end }}

{{/* For what lies outside the release's namespace, where releases of one name could meet. */}}
{{- define "s3sink.qualifiedName" -}}
{{ include "s3sink.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "s3sink.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "s3sink.selector" -}}
app.kubernetes.io/name: {{ .Values.nameOverride | default "s3sink-operator" | quote }}
s3sink.io/operator: {{ .Release.Name | quote }}
{{- end }}

{{- define "s3sink.labels" -}}
{{- $own := set (include "s3sink.selector" . | fromYaml) "app.kubernetes.io/version" .Chart.AppVersion }}
{{- merge $own (.Values.commonLabels | default dict) | toYaml }}
{{- end }}
