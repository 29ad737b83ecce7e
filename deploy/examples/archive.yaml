# A byte-exact archive of any topic: keys, values, headers, timestamps and tombstones.
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: ledger
spec:
  kafka:
    bootstrapServers: ["kafka:9092"]
    topics: [ledger]
  s3:
    bucket: lake
  input:
    key: {format: Bytes}
    value: {format: Bytes}
  output:
    format: Avro
    compression: Zstd
    envelope: {}
  errors:
    onTombstone: Write
