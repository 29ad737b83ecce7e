# JSON events without their personal data. Make the key with:
#   kubectl create secret generic pii --from-literal=hmac="$(openssl rand -hex 32)"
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
  transforms:
    - filter: {drop: {path: is_test, equals: true}}
    - drop: [user.phone, "items[].note"]
    - mask: {path: user.name, with: "***"}
    - hash: {path: user.email, key: {name: pii, key: hmac}}
  partitionBy:
    - time: {pattern: "'dt'=yyyy-MM-dd"}
  flush:
    scope: Topic
  errors:
    onBadRecord: DeadLetter
    deadLetters: {payload: Omit}
