{{- define "s3sink.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "s3sink.serviceAccountName" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
{{- if include "s3sink.createsServiceAccount" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "s3sink.serviceAccountName" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "s3sink.labels" . | nindent 4 }}
  {{- with (.Values.serviceAccount).annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- range $namespace := .Values.watchNamespaces | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ include "s3sink.qualifiedName" $ }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "s3sink.labels" $ | nindent 4 }}
rules:
  - apiGroups: [s3sink.io]
    resources: [s3sinks]
    verbs: [list, watch]
  - apiGroups: [s3sink.io]
    resources: [s3sinks/status]
    verbs: [patch]
  # It deletes none, but OpenShift lets only those who may do so adopt an orphan.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch, create, patch, delete]
  # To plan, and to roll, within what the namespace allows.
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list]
  # For the workers' addresses, and for why one does not run.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ include "s3sink.qualifiedName" $ }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "s3sink.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "s3sink.qualifiedName" $ }}
{{ include "s3sink.subjects" $ }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "s3sink.name" . }}-lease
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "s3sink.labels" . | nindent 4 }}
rules:
  # RBAC cannot limit create to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "s3sink.name" . }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "s3sink.name" . }}-lease
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "s3sink.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "s3sink.name" . }}-lease
{{ include "s3sink.subjects" . }}
