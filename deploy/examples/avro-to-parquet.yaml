# Avro from a schema registry into daily folders of Parquet.
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: orders
spec:
  kafka:
    bootstrapServers: ["kafka:9092"]
    topics: [orders]
  s3:
    bucket: lake
  input:
    value: {format: Avro}
    schemaRegistry:
      url: https://registry:8081
      basicAuth:
        username: orders
        password: {name: registry, key: password}
  output:
    format: Parquet
  partitionBy:
    - time: {pattern: "'dt'=yyyy-MM-dd"}
  flush:
    scope: Topic
