//! The names by which the operator, the CLI and users' own tools find a sink's workers.

/// On the Deployment and its pods; the value is the sink's name.
pub const SINK_LABEL: &str = "s3sink.io/sink";
/// `worker` on workers, `verify` on the pod of `kubectl s3sink verify`.
pub const COMPONENT_LABEL: &str = "s3sink.io/component";
pub const WORKER: &str = "worker";
pub const SPOOL_DIR: &str = "/var/spool/s3sink";
pub const CONFIG_VARIABLE: &str = "S3SINK_CONFIG";
pub const MEMORY_VARIABLE: &str = "S3SINK_MEMORY_LIMIT";

/// Prefixed, since a sink is often named after an application whose own Deployment is in the same namespace.
pub fn deployment_name(sink: &str) -> String {
    format!("s3sink-{sink}")
}
