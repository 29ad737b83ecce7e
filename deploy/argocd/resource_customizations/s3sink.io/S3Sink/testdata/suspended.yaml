apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: orders
  generation: 2
spec:
  suspend: true
status:
  conditions:
  - lastTransitionTime: "2026-12-25T12:09:48Z"
    message: No worker runs. Set spec.suspend to false to go on.
    observedGeneration: 2
    reason: Suspended
    status: "True"
    type: Ready
  - lastTransitionTime: "2026-12-25T12:09:48Z"
    message: Every worker stopped cleanly, so the group's offsets match the bucket.
    observedGeneration: 2
    reason: Settled
    status: "True"
    type: Drained
  observedGeneration: 2
  partitions: 3
  plan:
    heapPerTask: 75Mi
    memoryLimit: 256Mi
    partitionsPerTask: 3
    tasks: 1
  readyTasks: 0
