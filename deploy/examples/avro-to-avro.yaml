# Avro container files with the registry's schema, less one field and with each record's offset.
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: payments
spec:
  kafka:
    bootstrapServers: ["kafka:9092"]
    topics: [payments]
  s3:
    bucket: lake
  input:
    value: {format: Avro}
    schemaRegistry: {url: "http://registry:8081"}
  output:
    format: Avro
    compression: Zstd
    fields:
      drop: [card_number]
      add: [{name: _offset, from: Offset}]
