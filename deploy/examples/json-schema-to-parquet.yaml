# JSON Schema records into Parquet. The columns come from the registered schema.
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: signups
spec:
  kafka:
    bootstrapServers: ["kafka:9092"]
    topics: [signups]
  s3:
    bucket: lake
  input:
    value: {format: JsonSchema}
    schemaRegistry: {url: "http://registry:8081"}
  output:
    format: Parquet
