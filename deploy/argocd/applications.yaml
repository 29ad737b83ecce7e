# Two Applications: the operator, and a folder of sinks. Point both at your own copies.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: s3sink
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/platform/s3sink.git
    targetRevision: main
    path: charts/s3sink
    helm:
      valuesObject:
        image: {repository: registry.example.com/s3sink}
  destination: {server: "https://kubernetes.default.svc", namespace: s3sink-system}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true]
---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: sinks
  namespace: argocd
spec:
  project: default
  source:
    repoURL: https://git.example.com/data/sinks.git
    targetRevision: main
    path: production
  destination: {server: "https://kubernetes.default.svc", namespace: data}
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    # The CRD comes from the other Application, which may not have synced yet.
    syncOptions: [CreateNamespace=true, SkipDryRunOnMissingResource=true]
    retry:
      limit: 5
      backoff: {duration: 10s, factor: 2}
