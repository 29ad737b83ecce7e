# Protobuf into Parquet, in folders by a timestamp field of the message.
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: trips
spec:
  kafka:
    bootstrapServers: ["kafka:9092"]
    topics: [trips]
  s3:
    bucket: lake
  input:
    value: {format: Protobuf}
    schemaRegistry: {url: "http://registry:8081"}
  output:
    format: Parquet
    compression: Zstd
  partitionBy:
    - time: {pattern: "'dt'=yyyy-MM-dd", source: Field, path: at, expectedValues: 2}
  flush:
    scope: Topic
