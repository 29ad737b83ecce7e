apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: orders
  generation: 1
spec:
  suspend: false
status:
  conditions:
  - lastTransitionTime: "2026-12-25T12:09:40Z"
    message: "Topic stop-44c15f35, partition 1 is stopped at offset 1: the record at offset 1 is bad: the value is not JSON: expected a name in double quotes at byte 1; list it in errors.skip, or set errors.onBadRecord to DeadLetter or Skip"
    observedGeneration: 1
    reason: BadRecord
    status: "False"
    type: Ready
  - lastTransitionTime: "2026-12-25T12:09:44Z"
    message: "Topic stop-44c15f35, partition 1 is stopped at offset 1: the record at offset 1 is bad: the value is not JSON: expected a name in double quotes at byte 1; list it in errors.skip, or set errors.onBadRecord to DeadLetter or Skip"
    observedGeneration: 1
    reason: BadRecord
    status: "True"
    type: Stalled
  observedGeneration: 1
  partitions: 3
  plan:
    heapPerTask: 75Mi
    memoryLimit: 256Mi
    partitionsPerTask: 3
    tasks: 1
  readyTasks: 1
  stoppedPartitions:
  - message: "the record at offset 1 is bad: the value is not JSON: expected a name in double quotes at byte 1; list it in errors.skip, or set errors.onBadRecord to DeadLetter or Skip"
    offset: 1
    partition: 1
    reason: BadRecord
    since: "2026-12-25T12:09:44.079Z"
    topic: stop-44c15f35
