apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: orders
  generation: 2
spec:
  suspend: false
status:
  conditions:
  - lastTransitionTime: "2026-12-25T12:10:26Z"
    message: "spec.kafka.topicPattern: is not a regular expression: Parsing error at position 1: Opening parenthesis without closing parenthesis"
    observedGeneration: 2
    reason: InvalidSpec
    status: "False"
    type: Ready
  - lastTransitionTime: "2026-12-25T12:10:26Z"
    message: "spec.kafka.topicPattern: is not a regular expression: Parsing error at position 1: Opening parenthesis without closing parenthesis"
    observedGeneration: 2
    reason: InvalidSpec
    status: "True"
    type: Stalled
  observedGeneration: 2
  partitions: 3
  plan:
    heapPerTask: 75Mi
    memoryLimit: 256Mi
    partitionsPerTask: 3
    tasks: 1
  readyTasks: 1
