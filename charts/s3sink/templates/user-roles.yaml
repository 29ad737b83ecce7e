{{- if .Values.rbac.aggregate }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "s3sink.qualifiedName" . }}-view
  labels:
    {{- include "s3sink.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [s3sink.io]
    resources: [s3sinks, s3sinks/status]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "s3sink.qualifiedName" . }}-edit
  labels:
    {{- include "s3sink.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [s3sink.io]
    resources: [s3sinks]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
