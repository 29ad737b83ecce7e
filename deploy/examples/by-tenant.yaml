# A folder for each tenant and day, from every events.* topic. Records that cannot be read are set aside.
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: events
spec:
  kafka:
    bootstrapServers: ["kafka:9092"]
    topicPattern: 'events\..*'
  s3:
    bucket: lake
  output:
    compression: Gzip
  partitionBy:
    - field: {path: account.tenant, name: tenant, expectedValues: 2000}
    - time: {pattern: "'dt'=yyyy-MM-dd", source: Field, path: created_at, expectedValues: 2}
  flush:
    scope: Topic
    interval: 30m
  errors:
    onBadRecord: DeadLetter
    onTombstone: Skip
  sizing:
    maxTasks: 8
    maxMemory: 512Mi
    spool: 20Gi
