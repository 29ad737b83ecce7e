{{- $monitoring := .Values.monitoring }}
{{- $labels := include "s3sink.labels" . | fromYaml }}
{{- if $monitoring.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "s3sink.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict $monitoring.podMonitor.labels $labels | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    matchNames: [{{ .Release.Namespace | quote }}]
  selector:
    matchLabels: {{- include "s3sink.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ $monitoring.podMonitor.interval }}
      # A sink's series name the sink's namespace, not the operator's.
      honorLabels: true
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "s3sink.name" . }}-workers
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict $monitoring.podMonitor.labels $labels | toYaml | nindent 4 }}
spec:
  namespaceSelector:
    {{- with .Values.watchNamespaces }}
    matchNames: {{ toJson . }}
    {{- else }}
    any: true
    {{- end }}
  selector:
    matchLabels: {s3sink.io/component: worker}
  podMetricsEndpoints:
    - port: http
      interval: {{ $monitoring.podMonitor.interval }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_s3sink_io_sink], targetLabel: sink}
{{- end }}
{{- if $monitoring.alerts.enabled }}
{{- $all := (.Files.Get "files/alerts.yaml" | fromYaml).groups | first }}
{{- $rules := list }}
{{- $unknown := $monitoring.alerts.disabled }}
{{- range $all.rules }}
{{- $unknown = without $unknown .alert }}
{{- if not (has .alert $monitoring.alerts.disabled) }}
{{- $_ := set .annotations "runbook_url" (print (trimSuffix "/" $monitoring.alerts.docsUrl) "/" .annotations.runbook_url) }}
{{- $rules = append $rules . }}
{{- end }}
{{- end }}
{{- with $unknown }}
{{- fail (print "monitoring.alerts.disabled: there is no alert " (first .) "; see files/alerts.yaml") }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "s3sink.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict $monitoring.alerts.labels $labels | toYaml | nindent 4 }}
spec:
  groups:
    - name: {{ $all.name }}
      rules: {{- toYaml $rules | nindent 8 }}
{{- end }}
{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "s3sink.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge dict $monitoring.dashboard.labels $labels | toYaml | nindent 4 }}
data:
  s3sink.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
