images:
  - {kind: S3Sink, path: spec/pod/image}
  - {kind: S3Sink, path: "spec/pod/sidecars[]/image"}
