tests:
  - inputPath: testdata/unseen.yaml
    healthStatus:
      status: Progressing
      message: "Waiting for the operator to see this generation."
  - inputPath: testdata/edited.yaml
    healthStatus:
      status: Progressing
      message: "Waiting for the operator to see this generation."
  - inputPath: testdata/waiting-for-bucket.yaml
    healthStatus:
      status: Progressing
      message: "BucketNotFound: http://10.244.0.1:9000 has no bucket \"later-a21279af\"; create it, or check spec.s3.endpoint"
  - inputPath: testdata/running.yaml
    healthStatus:
      status: Healthy
      message: "Running: Every partition is being read."
  - inputPath: testdata/suspended.yaml
    healthStatus:
      status: Suspended
      message: "Suspended: No worker runs. Set spec.suspend to false to go on."
  - inputPath: testdata/invalid-spec.yaml
    healthStatus:
      status: Degraded
      message: "InvalidSpec: spec.kafka.topicPattern: is not a regular expression: Parsing error at position 1: Opening parenthesis without closing parenthesis"
  - inputPath: testdata/stopped-partition.yaml
    healthStatus:
      status: Degraded
      message: "BadRecord: Topic stop-44c15f35, partition 1 is stopped at offset 1: the record at offset 1 is bad: the value is not JSON: expected a name in double quotes at byte 1; list it in errors.skip, or set errors.onBadRecord to DeadLetter or Skip"
