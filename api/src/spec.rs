//! The spec of an `S3Sink`. Doc comments on fields become `kubectl explain` and the API reference.

mod aws;
mod connect;
mod errors;
mod flush;
mod iceberg;
mod input;
mod kafka;
mod output;
mod output_format;
mod partition_by;
mod pod;
mod registry;
mod s3;
mod sasl;
mod secret;
mod sizing;
mod tls;
mod transform;
mod volume;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::aws::*;
pub use self::connect::*;
pub use self::errors::*;
pub use self::flush::*;
pub use self::iceberg::*;
pub use self::input::*;
pub use self::kafka::*;
pub use self::output::*;
pub use self::output_format::*;
pub use self::partition_by::*;
pub use self::pod::*;
pub use self::registry::*;
pub use self::s3::*;
pub use self::sasl::*;
pub use self::secret::*;
pub use self::sizing::*;
pub use self::tls::*;
pub use self::transform::*;
pub use self::volume::*;
use crate::status::S3SinkStatus;

/// What to read, where to store it, and how.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "s3sink.io",
    version = "v1alpha1",
    kind = "S3Sink",
    plural = "s3sinks",
    namespaced,
    status = "S3SinkStatus",
    derive = "PartialEq",
    doc = "An S3Sink stores Kafka topics in an S3 bucket, each record exactly once."
)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct S3SinkSpec {
    /// When true, the workers flush and stop. The position is kept however long that lasts.
    #[serde(default)]
    pub suspend: bool,
    /// The cluster and the topics to read.
    pub kafka: Kafka,
    /// The bucket to write to.
    pub s3: S3,
    /// How keys and values are encoded in Kafka.
    #[serde(default)]
    pub input: Input,
    /// Steps that change or leave out each record's value, in order, before `output.fields`, `partitionBy` and `output.columns`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub transforms: Vec<Transform>,
    /// The format of the objects.
    #[serde(default)]
    pub output: Output,
    /// The folders under `<prefix>/<topic>/`, in order. Each item has exactly one key. An empty list gives no folders.
    #[serde(default = "Segment::default_list")]
    #[schemars(length(max = 16))]
    pub partition_by: Vec<Segment>,
    /// What a batch spans, and when it closes: at the first of these limits.
    #[serde(default)]
    pub flush: Flush,
    /// Writes a `_SUCCESS` object for each period of the time folders once it is complete. It needs `flush.scope: Topic`.
    /// Set it to `{}` for the defaults.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub markers: Option<Markers>,
    /// Appends the records to Iceberg tables, in place of folders. It implies `output.format: Parquet` and
    /// `flush.scope: Topic`, and `flush.interval` is then the tables' freshness. It cannot be removed again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub iceberg: Option<Iceberg>,
    /// What happens to records that cannot be stored as they are.
    #[serde(default)]
    pub errors: Errors,
    /// The bounds within which the operator sizes the workers.
    #[serde(default)]
    pub sizing: Sizing,
    /// Settings for the worker pods.
    #[serde(default)]
    pub pod: Pod,
}

impl S3SinkSpec {
    pub fn scope(&self) -> Scope {
        if self.iceberg.is_some() { Scope::Topic } else { self.flush.scope.unwrap_or_default() }
    }

    pub fn output_format(&self) -> OutputFormat {
        if self.iceberg.is_some() { OutputFormat::Parquet } else { self.output.format }
    }

    /// A table has partitions of its own.
    pub fn segments(&self) -> &[Segment] {
        if self.iceberg.is_some() { &[] } else { &self.partition_by }
    }

    pub fn has_partition_folders(&self) -> bool {
        self.segments().iter().any(|segment| segment.kafka_partition.is_some())
    }

    /// Every Secret key that a worker reads. The operator mounts exactly these.
    pub fn secret_refs(&self) -> Vec<&SecretRef> {
        let mut secrets = Vec::new();
        secrets.extend(self.kafka.tls.iter().flat_map(Tls::secret_refs));
        secrets.extend(self.kafka.sasl.iter().flat_map(Sasl::secret_refs));
        secrets.extend(self.s3.tls.iter().map(|tls| &tls.ca));
        if let Some(credentials) = &self.s3.credentials {
            secrets.extend([&credentials.access_key_id, &credentials.secret_access_key]);
        }
        secrets.extend(self.input.schema_registry.iter().flat_map(SchemaRegistry::secret_refs));
        secrets.extend(self.iceberg.iter().flat_map(|iceberg| iceberg.catalog.secret_refs()));
        secrets.extend(self.hash_keys());
        secrets
    }

    pub fn hash_keys(&self) -> impl Iterator<Item = &SecretRef> {
        self.transforms.iter().filter_map(|transform| transform.hash.as_ref()?.key.as_ref())
    }

    /// The folder that holds a folder of dead letters for each topic.
    pub fn dead_letter_prefix(&self) -> String {
        DeadLetterObjects::prefix(self.errors.dead_letters.as_ref(), &self.s3.prefix)
    }
}
