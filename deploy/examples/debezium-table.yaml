# A Debezium topic as flat rows in Parquet. docs/transforms.md has the query that gives the table's present rows.
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: shop-orders
spec:
  kafka:
    bootstrapServers: ["kafka:9092"]
    topics: [shop.public.orders]
  s3:
    bucket: lake
  input:
    value: {format: ConnectJson}
  transforms:
    - debezium: {deletes: Flag, add: [op, source.ts_ms]}
    - add: {name: __offset, from: Offset}
  output:
    format: Parquet
  partitionBy:
    - topic: {match: 'shop\.public\.(.*)', to: $1}
    - time: {pattern: "'dt'=yyyy-MM-dd"}
  flush:
    scope: Topic
