{{- /* Egress is left open: only the cluster's owner knows where its API server, brokers and store are. */}}
{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "s3sink.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "s3sink.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "s3sink.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- with .Values.networkPolicy.scrapers }}
  ingress:
    - from: {{- toYaml . | nindent 8 }}
      ports: [{port: 8080, protocol: TCP}]
  {{- end }}
{{- range concat .Values.watchNamespaces .Values.networkPolicy.workerNamespaces | uniq }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "s3sink.qualifiedName" $ }}-workers
  namespace: {{ quote . }}
  labels: {{- include "s3sink.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {s3sink.io/component: worker}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: {{ $.Release.Namespace | quote }}}
          podSelector:
            matchLabels: {{- include "s3sink.selector" $ | nindent 14 }}
        {{- with $.Values.networkPolicy.scrapers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      ports: [{port: 8080, protocol: TCP}]
{{- end }}
{{- end }}
