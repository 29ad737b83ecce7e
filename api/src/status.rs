//! The status of an `S3Sink`. Conditions follow kstatus; figures that move fast are left to the metrics.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::ByteSize;

/// What the operator last saw.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3SinkStatus {
    /// The generation that this status describes; -1 until the operator has seen the sink.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// `Ready` is always there. `Reconciling`, `Stalled`, `Drained`, `Upgrading`, `Limited`, `Unprotected`,
    /// `SpecWarning` and `WatermarkBehind` are there while they apply, and so is one for each piece of advice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The number of partitions in the sink's topics, as the workers last reported it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partitions: Option<i32>,
    /// The number of workers that are ready.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_tasks: Option<i32>,
    /// The size that the operator computed. `kubectl s3sink plan` shows the arithmetic.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanStatus>,
    /// The first 20 partitions that do not advance.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub stopped_partitions: Vec<StoppedPartition>,
    /// Where partitions went on from a position that was chosen, and not reached by reading. There is one item for each
    /// reason and topic, and at most 20: those of the last week first, and losses first among them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub jumps: Vec<JumpStatus>,
    /// With `flush.scope: Topic`, the first 20 topics whose watermark is more than `flush.interval` and two minutes
    /// behind. `kubectl s3sink status` shows the present watermark of every topic.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overdue_watermarks: Vec<OverdueWatermark>,
}

impl S3SinkStatus {
    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.kind == kind)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The condition's name.
    #[serde(rename = "type")]
    pub kind: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// Why, in one word that scripts can rely on.
    pub reason: String,
    /// The cause, and what to do about it.
    pub message: String,
    /// The generation that the condition describes.
    pub observed_generation: i64,
    /// When `status` last changed.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub last_transition_time: Timestamp,
}

impl Condition {
    pub const READY: &str = "Ready";
    pub const RECONCILING: &str = "Reconciling";
    pub const STALLED: &str = "Stalled";
    pub const DRAINED: &str = "Drained";
    pub const UPGRADING: &str = "Upgrading";
    pub const LIMITED: &str = "Limited";
    pub const UNPROTECTED: &str = "Unprotected";
    pub const SPEC_WARNING: &str = "SpecWarning";
    pub const WATERMARK_BEHIND: &str = "WatermarkBehind";
}

/// The reasons of `Ready` for which no edit of a sink reaches its workers.
pub mod not_applied {
    pub const INVALID_SPEC: &str = "InvalidSpec";
    pub const NAME_TAKEN: &str = "NameTaken";
    pub const DEPLOYMENT_REFUSED: &str = "DeploymentRefused";
    pub const IMAGE: &str = "ImageNotAllowed";
    pub const SERVICE_ACCOUNT: &str = "ServiceAccountNotAllowed";
    pub const LOCATION: &str = "LocationNotAllowed";
    pub const ALL: [&str; 6] = [INVALID_SPEC, NAME_TAKEN, DEPLOYMENT_REFUSED, IMAGE, SERVICE_ACCOUNT, LOCATION];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PlanStatus {
    /// The number of workers.
    pub tasks: i32,
    /// The most partitions that one worker owns. Absent until a worker has counted the partitions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partitions_per_task: Option<i32>,
    /// What one worker's open objects can hold at worst. Beyond the memory limit it goes to the spool.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub heap_per_task: Option<ByteSize>,
    /// True in place of `heapPerTask` when neither `expectedValues` nor `flush.records` bounds it. A worker keeps to
    /// its limit all the same.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[schemars(with = "Option<bool>")]
    pub unbounded_heap: bool,
    /// The memory limit, and request, of each worker.
    pub memory_limit: ByteSize,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoppedPartition {
    /// The topic.
    pub topic: String,
    /// The partition.
    pub partition: i32,
    /// The offset at which it stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub offset: Option<i64>,
    /// The name of its entry in the runbook.
    pub reason: String,
    /// The cause, and what to do about it.
    pub message: String,
    /// When it stopped.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JumpStatus {
    /// The name of its entry in the runbook.
    pub reason: String,
    /// The topic.
    pub topic: String,
    /// The number of partitions that it happened to.
    pub partitions: i32,
    /// The offsets that were passed over, counting each partition's latest jump. Not every offset is a record.
    pub offsets: i64,
    /// When it last happened.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
    /// What happened last, and what to do about it.
    pub message: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct OverdueWatermark {
    /// The topic.
    pub topic: String,
    /// All that had reached the topic by this time is stored. It is rounded down to five minutes, and is absent while
    /// some partition has no such time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub through: Option<Timestamp>,
    /// The partition that holds the watermark back.
    pub partition: i32,
    /// Why: `Stopped`, `Backlog`, `OpenTransaction`, `NoOwner`, `Waiting` or `NextFlush`.
    pub reason: String,
}
