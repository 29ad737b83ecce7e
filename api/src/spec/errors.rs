use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Errors {
    /// For a record that cannot be decoded or routed: `Stop` its partition, store it as a `DeadLetter` under
    /// `<prefix>/_errors/<topic>/`, or `Skip` and count it.
    pub on_bad_record: OnBadRecord,
    /// For a record whose value is null: `Stop` its partition, `Skip` and count it, or `Write` a row for it, which
    /// needs `output.envelope` or an added `Key` field.
    pub on_tombstone: OnTombstone,
    /// For records that retention removed before they were stored: `Stop` the partition, or `Continue` from the
    /// nearest record left, with the gap noted in the ledger.
    pub on_offset_loss: OnOffsetLoss,
    /// Single records to store as dead letters, which lets a stopped partition go on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub skip: Vec<SkippedRecord>,
    /// Where dead letters go, and what they hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letters: Option<DeadLetterObjects>,
    /// A topic that also gets each dead letter, at least once, with Connect's `__connect.errors.*` headers.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 249), regex(pattern = r"^[-._a-zA-Z0-9]+$"))]
    pub dead_letter_topic: Option<String>,
    /// The producer's codec for that topic; by default `Lz4`. Some services with Kafka's protocol take only `None` or `Gzip`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dead_letter_topic_compression: Option<ProducerCompression>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DeadLetterObjects {
    /// A folder of the bucket for them, in place of `<prefix>/_errors`, as for other access rules or a shorter life.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub prefix: Option<String>,
    /// `Keep` stores the record as it was in Kafka, before any transform. `Omit` stores only its position and the cause.
    /// The default is `Keep`, but a sink that has dead letters and a `drop`, `mask` or `hash` must say which.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub payload: Option<Payload>,
}

impl DeadLetterObjects {
    pub(crate) fn prefix(letters: Option<&Self>, data_prefix: &str) -> String {
        let slash = if data_prefix.is_empty() { "" } else { "/" };
        letters.and_then(|letters| letters.prefix.clone()).unwrap_or_else(|| format!("{data_prefix}{slash}_errors"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Payload {
    Keep,
    Omit,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ProducerCompression {
    None,
    Gzip,
    Snappy,
    #[default]
    Lz4,
    Zstd,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnBadRecord {
    #[default]
    Stop,
    DeadLetter,
    Skip,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnTombstone {
    #[default]
    Stop,
    Skip,
    Write,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnOffsetLoss {
    #[default]
    Stop,
    Continue,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SkippedRecord {
    /// The record's topic.
    #[schemars(length(min = 1, max = 249))]
    pub topic: String,
    /// The record's partition.
    #[schemars(range(min = 0))]
    pub partition: i32,
    /// The record's offset.
    #[schemars(range(min = 0))]
    pub offset: i64,
}
