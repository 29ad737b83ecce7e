# JSON orders in an Iceberg table with a partition for each day. See docs/iceberg.md.
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata: {name: orders}
spec:
  kafka: {bootstrapServers: ["kafka:9092"], topics: [orders]}
  s3: {bucket: lake}
  output:
    columns:
      - {name: id, type: bigint}
      - {name: country, type: string}
      - {name: total, type: "decimal(12,2)"}
      - {name: placed_at, type: timestamp}
  iceberg:
    catalog: {url: "http://catalog:8181"}
    table: analytics.orders
    partitionBy: ["day(placed_at)"]
  flush: {interval: 1m}
