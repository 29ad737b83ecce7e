# The payloads of Kafka Connect's JSON (schemas.enable=true) as compressed JSON lines.
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: invoices
spec:
  kafka:
    bootstrapServers: ["kafka:9092"]
    topics: [invoices]
  s3:
    bucket: lake
  input:
    value: {format: ConnectJson}
  output:
    compression: Gzip
