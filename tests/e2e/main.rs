//! Tests against real Kafka, S3 and Kubernetes. They run under `tests/lab/lab run`, and fail outside it.

mod access;
mod alerts;
mod argo_cd;
mod auditor;
mod connect;
mod demo;
mod iceberg;
mod kubernetes;
mod lab;
mod typed;
mod worker;
