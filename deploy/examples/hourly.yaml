# Hive-style hourly folders of compressed JSON, each with a _SUCCESS marker once it is complete. They are written as
# the IAM role of a service account.
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: clicks
spec:
  kafka:
    bootstrapServers: ["kafka:9092"]
    topics: [clicks]
  s3:
    bucket: lake
    region: eu-west-1
  output:
    compression: Gzip
  partitionBy:
    - time: {pattern: "'dt'=yyyy-MM-dd/'hour'=HH"}
  flush:
    scope: Topic
  markers:
    grace: 5m
  pod:
    serviceAccountName: lake-writer
