apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: orders
  generation: 1
spec:
  suspend: false
status:
  conditions:
  - lastTransitionTime: "2026-12-25T12:10:19Z"
    message: >-
      http://10.244.0.1:9000 has no bucket "later-a21279af"; create it, or check
      spec.s3.endpoint
    observedGeneration: 1
    reason: BucketNotFound
    status: "False"
    type: Ready
  - lastTransitionTime: "2026-12-25T12:10:19Z"
    message: >-
      http://10.244.0.1:9000 has no bucket "later-a21279af"; create it, or check
      spec.s3.endpoint
    observedGeneration: 1
    reason: BucketNotFound
    status: "True"
    type: Reconciling
  observedGeneration: 1
  plan:
    memoryLimit: 256Mi
    tasks: 1
  readyTasks: 0
