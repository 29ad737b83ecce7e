# One image holds the operator and the worker.
image:
  repository: s3sink
  # Empty is the chart's appVersion. A digest can follow the tag: 0.1.0@sha256:...
  tag: ""
  pullPolicy: IfNotPresent
# Names of pull Secrets for the operator, in the release's namespace.
imagePullSecrets: []

# The name of the chart's objects; by default RELEASE-operator.
fullnameOverride: ""
# The label app.kubernetes.io/name; by default s3sink-operator. It cannot change once installed.
nameOverride: ""
# Labels for the chart's objects, other than the CRD.
commonLabels: {}

serviceAccount:
  # With false, the roles are bound to the account of this name, which you create.
  create: true
  name: ""
  annotations: {}

crds:
  # The CRD is upgraded with the chart and kept on uninstall. Turn this off in all but one release of a cluster.
  install: true

# Namespaces to manage, each with a Role of its own. Empty is the whole cluster, with a ClusterRole.
watchNamespaces: []
# Manage only the sinks that match this label selector, such as team=data. No two releases may select the same sink.
sinkSelector: ""

rbac:
  # Let those who have the built-in view, edit and admin roles see or change sinks.
  aggregate: true

workers:
  # Images that spec.pod.image and sidecars may name; * stands for any text. Empty allows the other tags of image.repository.
  allowedImages: []
  # Accounts that spec.pod.serviceAccountName may name, as NAME or NAMESPACE/NAME. Empty allows none.
  allowedServiceAccounts: ["*"]
  # Names of pull Secrets for every worker, looked up in each sink's namespace.
  imagePullSecrets: []
  # The buckets and folders that each namespace may write to, such as {"*": ["lake/{namespace}"]}. Empty allows any.
  allowedLocations: {}
  # Ceilings for every sink, such as 8 and 2Gi. A sink that asks for more is planned within them.
  maxTasks: null
  maxMemory: null
  # What workers get unless their sink says otherwise: cpuLimit, ephemeralStorage, and in pod any field of spec.pod.
  defaults: {}

upgrades:
  # How many sinks move to a new release at a time. Sinks that fail keep their place, which halts the upgrade.
  batch: 3
  # How long a sink's new workers must stay ready before it gives up its place.
  soak: 30s

# The operator's own pods. One leads, and the others stand by.
replicas: 1
logLevel: info
resources:
  requests: {cpu: 20m, memory: 128Mi}
  limits: {memory: 256Mi}
# These two are laid over contexts that pass the restricted Pod Security level.
podSecurityContext: {}
securityContext: {}
extraEnv: []
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
priorityClassName: ""

networkPolicy:
  # Let only scrapers reach the operator, and only scrapers and the operator reach the workers.
  enabled: false
  # NetworkPolicy peers that may read /metrics.
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # Namespaces that get the workers' policy, besides watchNamespaces.
  workerNamespaces: []

monitoring:
  # These two need the Prometheus Operator's CRDs. The labels are those that your Prometheus selects on.
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
    # Names of alerts to leave out.
    disabled: []
    # Where you publish the docs/ folder. Each alert links to its entry there.
    docsUrl: docs
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
