apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: orders
  generation: 2
spec:
  suspend: false
status:
  conditions:
  - lastTransitionTime: "2026-12-25T12:10:50Z"
    message: Every partition is being read.
    observedGeneration: 1
    reason: Running
    status: "True"
    type: Ready
  observedGeneration: 1
  partitions: 4
  plan:
    heapPerTask: 200Mi
    memoryLimit: 192Mi
    partitionsPerTask: 4
    tasks: 1
  readyTasks: 1
