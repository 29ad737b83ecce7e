# Raw values, one a line, in an S3-compatible store. Create its Secret with:
#   kubectl create secret generic lake --from-literal=id=... --from-literal=secret=...
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: logs
spec:
  kafka:
    bootstrapServers: ["kafka:9092"]
    topics: [logs]
    start: {from: Latest}
  s3:
    bucket: lake
    endpoint: http://minio:9000
    region: us-east-1
    credentials:
      accessKeyId: {name: lake, key: id}
      secretAccessKey: {name: lake, key: secret}
  input:
    value: {format: Bytes}
  output:
    format: Bytes
    compression: Gzip
  flush:
    interval: 1m
