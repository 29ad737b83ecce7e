//! What a worker says about itself at `/status`.
//!
//! The operator and its workers may be of different releases, so every field has a default, unknown fields are
//! ignored, and reasons travel as text.

mod anomalies;
mod evidence;
mod jump;
mod load;
mod paths;

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use self::anomalies::{Anomalies, Tally};
pub use self::evidence::{Fetches, Growth, Objects, Sample, TopicSettings, Trial, TypeChange};
pub use self::jump::{Jump, JumpReason};
pub use self::load::{PartitionLoad, WorkerLoad};
pub use self::paths::UnmatchedPaths;

/// The port on which a worker serves `/status`, `/metrics`, `/healthz` and `/readyz`.
pub const WORKER_PORT: u16 = 8080;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkerReport {
    pub version: String,
    /// Every topic of the sink that exists, whoever owns its partitions. `None` until Kafka has answered.
    pub topics: Option<BTreeMap<String, TopicReport>>,
    /// The partitions that this worker owns.
    pub partitions: Vec<PartitionReport>,
    /// Trouble that the worker is waiting out, at most one for each reason.
    pub problems: Vec<Problem>,
    /// The latest of each reason, for each partition that this worker owns or that was deleted under it.
    pub jumps: Vec<Jump>,
    pub totals: Totals,
    pub memory: MemoryReport,
    /// `None` in the worker's first seconds.
    pub load: Option<WorkerLoad>,
    pub fetches: Option<Fetches>,
    pub objects: Option<Objects>,
    pub sample: Option<Sample>,
    /// The latest of each topic.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub type_changes: Vec<TypeChange>,
    /// `None` until a record has gone through `transforms` or `output.fields`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unmatched_paths: Option<UnmatchedPaths>,
    /// With `iceberg`, for each topic of which this worker owns a partition, once its table exists.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tables: BTreeMap<String, TableReport>,
}

/// A topic's table, as one worker last saw it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TableReport {
    pub name: String,
    /// The table's own, in the words of `iceberg.partitionBy`.
    pub partition_by: Vec<String>,
    /// Whether this is the worker that commits to it. The others look at most once a minute.
    pub commits: bool,
    pub last_commit: Option<Timestamp>,
    /// All that had reached the topic by this time is in the table.
    pub watermark: Option<Timestamp>,
    /// For how long the oldest batch that the table lacked had been in the ledger.
    pub lag_seconds: u64,
}

impl WorkerReport {
    /// Of the whole sink.
    pub fn partition_count(&self) -> u32 {
        let counts = self.topics.iter().flatten().map(|(_, topic)| topic.partitions.max(0));
        counts.fold(0, i32::saturating_add).unsigned_abs()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TopicReport {
    pub partitions: i32,
    /// The most that any partition has.
    pub replicas: u32,
    pub fewest_in_sync: Option<u32>,
    /// Whether this worker has read a partition in which most records have a key.
    pub keyed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grew: Option<Growth>,
    /// Only for a topic that this worker reads, and only if the broker allows DescribeConfigs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settings: Option<TopicSettings>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PartitionReport {
    pub topic: String,
    pub partition: i32,
    /// Everything before this offset is in the bucket. `None` until the ledger has been read.
    pub stored: Option<i64>,
    /// Everything before this offset has been read; `stored..read` waits for a flush.
    pub read: Option<i64>,
    pub log_start: Option<i64>,
    pub log_end: Option<i64>,
    /// When the oldest record that is not yet stored was read.
    pub unstored_since: Option<Timestamp>,
    pub stopped: Option<Stop>,
    /// It is finishing a batch that an earlier worker declared.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub replaying: bool,
    pub load: PartitionLoad,
    /// With `flush.scope: Topic`: all that had reached the partition by this time is stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub through: Option<Timestamp>,
    /// What keeps `through` from advancing with the next flush.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_by: Option<Holdup>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Holdup {
    Stopped,
    /// The partition has more records than have been read.
    Backlog,
    OpenTransaction,
    /// The partition is recovering, or waits for Kafka, the store, the registry or the catalog.
    Waiting,
    #[serde(other)]
    Other,
}

impl PartitionReport {
    /// Offsets that Kafka has and the bucket lacks.
    pub fn lag(&self) -> Option<i64> {
        Some(self.log_end?.saturating_sub(self.stored?.max(self.log_start?)).max(0))
    }
}

/// Why a partition does not advance, and where.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stop {
    pub offset: Option<i64>,
    /// A [`Reason`], by name.
    pub reason: String,
    pub message: String,
    pub since: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Problem {
    /// A [`Reason`], by name.
    pub reason: String,
    /// The cause, and what to do about it.
    pub message: String,
    pub since: Timestamp,
}

/// Counts since the worker started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Totals {
    pub records_read: u64,
    pub bytes_read: u64,
    pub records_stored: u64,
    pub bytes_stored: u64,
    pub objects_stored: u64,
    pub records_skipped: u64,
    pub tombstones_skipped: u64,
    /// By `filter` and `debezium` steps.
    pub records_filtered: u64,
    pub dead_letters: u64,
    /// Stored without the fields that their schema, or `output.columns`, does not declare.
    pub records_with_undeclared_fields: u64,
    /// Stored in a period that was complete already.
    pub late_records: u64,
    pub markers_written: u64,
    /// Offsets that will never be stored, by [`JumpReason`].
    pub records_lost: BTreeMap<String, u64>,
    /// Closed batches, by what closed them.
    pub flushes: BTreeMap<String, u64>,
    /// Published objects, by the power of two that their size rounds up to.
    pub object_sizes: BTreeMap<u64, u64>,
    pub anomalies: Anomalies,
    /// For the first [`Totals::MOST_TOPICS`] that had records.
    pub topics: BTreeMap<String, TopicTotals>,
}

impl Totals {
    pub const MOST_TOPICS: usize = 2_000;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TopicTotals {
    pub records_stored: u64,
    pub bytes_stored: u64,
    pub objects_stored: u64,
    pub dead_letters: u64,
    pub records_skipped: u64,
    pub records_with_undeclared_fields: u64,
    pub late_records: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemoryReport {
    pub limit_bytes: u64,
    pub resident_bytes: u64,
    pub peak_resident_bytes: u64,
    pub buffered_bytes: u64,
    pub spooled_bytes: u64,
}

/// The name of a fault, as it appears in conditions, Events, metrics and the runbook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    // These stop one partition until their cause is gone.
    BadRecord,
    UnusableSchema,
    Tombstone,
    OffsetLoss,
    LogTruncated,
    NoCommittedOffset,
    ForeignObject,
    ForeignLedger,
    UnreadableLedger,
    ReplayMismatch,
    // These are waited out.
    ForeignGroupMember,
    UnknownTopic,
    BrokerUnreachable,
    KafkaAuthenticationFailed,
    KafkaAuthorizationFailed,
    KafkaTlsFailed,
    KafkaError,
    DeadLetterTopicFailed,
    BucketNotFound,
    StoreAccessDenied,
    StoreCredentialsFailed,
    StoreTlsFailed,
    StoreUnavailable,
    StoreRefused,
    StoreUnsafe,
    RegistryUnavailable,
    SecretUnreadable,
    EncodingFailed,
    SpoolFailed,
    MemoryTooSmall,
    NoProgress,
    PruningFailed,
    CatalogUnavailable,
    CatalogRefused,
    TableUnusable,
    TableDiverged,
    TableFileMissing,
    TableBehind,
    TableMaintenanceFailed,
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}
