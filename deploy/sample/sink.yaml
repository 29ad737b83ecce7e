# JSON shop events into Parquet, with a folder for each day and country. Try it with no cluster:
#
#   kubectl-s3sink plan -f deploy/sample/sink.yaml --partitions 2
#   kubectl-s3sink preview -f deploy/sample/sink.yaml --records deploy/sample/events.jsonl --out lake
#
# events.jsonl holds 200 made-up events as `kcat -J` prints them. One has a total that is not a number, and becomes a
# dead letter.
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: shop-events
spec:
  kafka:
    bootstrapServers: ["kafka:9092"]
    topics: [shop-events]
  s3:
    bucket: lake
  output:
    format: Parquet
    columns:
      - {name: event_id, type: bigint}
      - {name: event_time, type: timestamp}
      - {name: event_type, type: string}
      - {name: customer_id, type: string}
      - {name: product, type: string}
      - {name: quantity, type: int}
      - {name: total, type: "decimal(10,2)"}
  partitionBy:
    - time: {pattern: "'dt'=yyyy-MM-dd", source: Field, path: event_time, expectedValues: 2}
    - field: {path: country, expectedValues: 3}
  flush:
    scope: Topic
  errors:
    onBadRecord: DeadLetter
