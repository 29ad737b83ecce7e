# Plain JSON into Parquet with declared columns. A record that does not fit them becomes a dead letter.
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: carts
spec:
  kafka:
    bootstrapServers: ["kafka:9092"]
    topics: [carts]
  s3:
    bucket: lake
  output:
    format: Parquet
    columns:
      - {name: id, type: bigint}
      - {name: updated, type: timestamp}
      - {name: items, type: "array<struct<sku:string,price:decimal(10,2)>>"}
      - {name: attributes, type: json}
  partitionBy:
    - time: {pattern: "'dt'=yyyy-MM-dd"}
  flush:
    scope: Topic
  errors:
    onBadRecord: DeadLetter
