apiVersion: v2
name: s3sink
description: An operator that stores Kafka topics in S3, each record exactly once
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
keywords: [kafka, s3, operator, data-lake]
