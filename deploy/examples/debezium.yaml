# A Debezium topic as whole records in Parquet, with keys, offsets and the tombstones that follow deletes.
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: db-public-customers
spec:
  kafka:
    bootstrapServers: ["kafka:9092"]
    topics: [db.public.customers]
  s3:
    bucket: lake
  input:
    key: {format: Avro}
    value: {format: Avro}
    schemaRegistry: {url: "http://registry:8081"}
  output:
    format: Parquet
    envelope: {}
  partitionBy:
    - time: {pattern: "'dt'=yyyy-MM-dd"}
  flush:
    scope: Topic
  errors:
    onTombstone: Write
