# JSON lines under s3://lake/topics/orders/partition=<n>/, with credentials from the AWS default chain.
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
