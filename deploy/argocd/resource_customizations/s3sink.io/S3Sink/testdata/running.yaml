apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: orders
  generation: 2
spec:
  suspend: false
status:
  conditions:
  - lastTransitionTime: "2026-12-25T12:09:53Z"
    message: Every partition is being read.
    observedGeneration: 2
    reason: Running
    status: "True"
    type: Ready
  observedGeneration: 2
  partitions: 3
  plan:
    heapPerTask: 75Mi
    memoryLimit: 256Mi
    partitionsPerTask: 3
    tasks: 1
  readyTasks: 1
