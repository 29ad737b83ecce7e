//! The names by which the operator, the CLI and users' own tools find a sink's workers.

/// On the Deployment and its pods; the value is the sink's name.
pub const SINK_LABEL: &str = "s3sink.io/sink";
/// `worker` on workers, `verify` on the pod of `kubectl s3sink verify`.
pub const COMPONENT_LABEL: &str = "s3sink.io/component";
pub const WORKER: &str = "worker";
pub const SPOOL_DIR: &str = "/var/spool/s3sink";
pub const SECRETS_DIR: &str = "/var/run/secrets/s3sink";
pub const SPOOL_VOLUME: &str = "spool";
pub const SECRETS_VOLUME: &str = "secrets";
pub const CONFIG_VARIABLE: &str = "S3SINK_CONFIG";
pub const MEMORY_VARIABLE: &str = "S3SINK_MEMORY_LIMIT";

/// Fixed for a worker that mounts volumes, since each could make it load code from one.
pub const LOADER_VARIABLES: [(&str, &str); 5] =
    [("PATH", "/usr/local/bin"), ("LD_PRELOAD", ""), ("LD_AUDIT", ""), ("LD_LIBRARY_PATH", ""), ("OPENSSL_CONF", "")];

/// Prefixed, since a sink is often named after an application whose own Deployment is in the same namespace.
pub fn deployment_name(sink: &str) -> String {
    format!("s3sink-{sink}")
}
