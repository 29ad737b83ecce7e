images:
  - kind: Deployment
    path: spec/template/metadata/annotations/s3sink.io\/worker-image
