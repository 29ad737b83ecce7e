//! What a worker sees of the Kafka around it and of its own output, for the rules of [`crate::advice`].

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A topic's configuration. A limit that is not set is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TopicSettings {
    pub deletes: bool,
    pub compacts: bool,
    pub retention_ms: Option<u64>,
    pub retention_bytes: Option<u64>,
    pub min_compaction_lag_ms: u64,
    pub unclean_leader_election: bool,
    pub min_in_sync_replicas: u32,
    /// `compression.type` is `uncompressed`, so the broker undoes what producers do.
    pub decompresses: bool,
}

/// The last time that the worker saw a topic gain partitions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Growth {
    pub from: i32,
    pub at: Timestamp,
}

/// Fetches in about the last five minutes. The counts are weighted, like `seconds`, so only their ratios matter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Fetches {
    pub seconds: f64,
    pub requests: f64,
    /// The brokers that they now go to.
    pub brokers: u32,
    /// Record batches as the broker keeps them, without the framing of its replies.
    pub wire_bytes: f64,
    /// The keys and values in those batches.
    pub payload_bytes: f64,
}

/// Objects in about the last two hours, weighted in the same way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Objects {
    pub seconds: f64,
    /// By the power of two that their size rounds up to.
    pub sizes: BTreeMap<u64, f64>,
    /// Their batches, by what closed them.
    pub flushes: BTreeMap<String, f64>,
}

/// Figures about some consecutive records of the worker's heaviest topic. The records never leave the worker.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Sample {
    pub topic: String,
    pub records: u64,
    /// The producers' batches that they came in.
    pub batches: u64,
    pub payload_bytes: u64,
    /// Their size in those batches without compression.
    pub plain_bytes: u64,
    pub trials: Vec<Trial>,
}

/// The sample as a producer would send it with one codec and size of batch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Trial {
    /// A value of `compression.type`.
    pub codec: String,
    /// Before compression. `None` is the size that producers send now.
    pub batch_bytes: Option<u64>,
    pub bytes: u64,
    pub seconds: f64,
}

/// A column that has two types among the objects of one folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TypeChange {
    pub topic: String,
    pub folder: String,
    pub column: String,
    pub from: String,
    pub to: String,
    /// Up to ten more columns that changed with it.
    pub others: Vec<String>,
    /// A value did not fit the column's type. Otherwise the schema changed.
    pub is_misfit: bool,
    pub at: Timestamp,
}
