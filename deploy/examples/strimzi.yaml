# The Strimzi cluster `main`, through a TLS listener with `authentication: {type: scram-sha-512}`.
# Strimzi's Secrets are used as they are, so they must be in the sink's namespace. The KafkaUser `orders-user` needs
# Read and Describe on the topic, and Read on the group s3sink.<namespace>.orders.
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: orders
spec:
  kafka:
    bootstrapServers: ["main-kafka-bootstrap:9093"]
    topics: [orders]
    tls:
      ca: {name: main-cluster-ca-cert, key: ca.crt}
      # For a listener with `authentication: {type: tls}`, set these two instead of sasl:
      # certificate: {name: orders-user, key: user.crt}
      # key: {name: orders-user, key: user.key}
    sasl:
      mechanism: ScramSha512
      username: orders-user
      password: {name: orders-user, key: password}
  s3:
    bucket: lake
    endpoint: https://minio:9000
    region: us-east-1
    tls:
      ca: {name: minio-tls, key: ca.crt}
    credentials:
      accessKeyId: {name: lake, key: id}
      secretAccessKey: {name: lake, key: secret}
