apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "s3sink.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "s3sink.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  revisionHistoryLimit: 2
  selector:
    matchLabels: {{- include "s3sink.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "s3sink.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "s3sink.serviceAccountName" . }}
      enableServiceLinks: false
      {{- $podSecurity := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{- mergeOverwrite $podSecurity (.Values.podSecurityContext | default dict) | toYaml | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{- dict $field . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "s3sink.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [s3sink-operator, run]
          args:
            - {{ print "--worker-image=" (include "s3sink.image" .) | quote }}
            - --worker-pull-policy={{ .Values.image.pullPolicy }}
            {{- range .Values.workers.imagePullSecrets }}
            - {{ print "--worker-pull-secret=" . | quote }}
            {{- end }}
            {{- range .Values.workers.allowedImages | default (list (print .Values.image.repository ":*")) }}
            - {{ print "--allow-image=" . | quote }}
            {{- end }}
            {{- range .Values.workers.allowedServiceAccounts }}
            - {{ print "--allow-service-account=" . | quote }}
            {{- end }}
            {{- range $namespaces, $locations := .Values.workers.allowedLocations }}
            {{- range $locations }}
            - {{ print "--allow-location=" $namespaces "=" . | quote }}
            {{- end }}
            {{- end }}
            {{- with .Values.workers.maxTasks }}
            - --max-tasks={{ . }}
            {{- end }}
            {{- with .Values.workers.maxMemory }}
            - --max-memory={{ . }}
            {{- end }}
            {{- with .Values.workers.defaults }}
            {{- /* The kubelet would take $$ for an escape, and $(NAME) for one of the operator's variables. */}}
            - {{ print "--worker-defaults=" (toJson . | replace "$" "$$") | quote }}
            {{- end }}
            {{- range .Values.watchNamespaces }}
            - --watch-namespace={{ . }}
            {{- end }}
            {{- with .Values.sinkSelector }}
            - {{ print "--sink-selector=" . | quote }}
            {{- end }}
            - --upgrade-batch={{ .Values.upgrades.batch }}
            - --upgrade-soak={{ .Values.upgrades.soak }}
            - --lease={{ include "s3sink.name" . }}
            - {{ print "--log=" .Values.logLevel | quote }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: metadata.name}
            - name: POD_IP
              valueFrom:
                fieldRef: {apiVersion: v1, fieldPath: status.podIP}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080, protocol: TCP}
          # A replica that stands by is ready too, or a rollout would wait for ever for the Lease.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 3
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{- toYaml .Values.resources | nindent 12 }}
          {{- $security := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
          securityContext: {{- mergeOverwrite $security (.Values.securityContext | default dict) | toYaml | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
