apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: orders
  generation: 1
spec:
  suspend: true
status:
  observedGeneration: -1
