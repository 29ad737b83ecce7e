# Amazon MSK with IAM, into a bucket of another account. The pod's role comes from its service account:
#   kubectl create serviceaccount lake-writer
#   kubectl annotate serviceaccount lake-writer eks.amazonaws.com/role-arn=arn:aws:iam::111122223333:role/orders-sink
# docs/authentication.md lists the permissions.
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: orders
spec:
  kafka:
    bootstrapServers: ["b-1.main.abc123.c2.kafka.eu-west-1.amazonaws.com:9098"]
    topics: [orders]
    sasl: {mechanism: AwsMskIam}
  s3:
    bucket: lake
    region: eu-west-1
    assumeRole: {arn: "arn:aws:iam::444455556666:role/lake", externalId: orders}
    encryption: {type: Kms, keyId: alias/lake}
    storageClass: INTELLIGENT_TIERING
    tags: {team: data}
  pod:
    serviceAccountName: lake-writer
