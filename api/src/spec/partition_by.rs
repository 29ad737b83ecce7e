//! `spec.partitionBy`: the folders between the topic and the object's name.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::Interval;

/// One step of the folder path. Set exactly one of its fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("[has(self.kafkaPartition), has(self.field), has(self.header), has(self.keyHash), has(self.time), has(self.topic)].exists_one(present, present)")
    .message("set exactly one of kafkaPartition, field, header, keyHash, time and topic; each further folder is a list item of its own"))]
pub struct Segment {
    /// The folder partition=<n>. Write it as kafkaPartition: {}.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kafka_partition: Option<KafkaPartitionSegment>,
    /// The folder <name>=<value>, from a field of the value or the key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<FieldSegment>,
    /// The folder <name>=<value>, from a header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub header: Option<HeaderSegment>,
    /// The folder bucket=<n>, from the key's murmur2 hash, as in Kafka's Java producer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_hash: Option<KeyHashSegment>,
    /// Folders named after a time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<TimeSegment>,
    /// The topic's folder, which then stands here and not first. Write it as topic: {} to keep the topic's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<TopicSegment>,
}

impl Segment {
    /// The most that `partitionBy` may hold.
    pub const MAX_COUNT: usize = 16;

    /// The default of `partitionBy`.
    pub fn default_list() -> Vec<Self> {
        vec![Self { kafka_partition: Some(KafkaPartitionSegment::default()), ..Self::default() }]
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KafkaPartitionSegment {
    /// What stands before the = in the folder's name, in place of partition. If it is empty, the number alone is the folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), regex(pattern = r"^[^/=]*$"))]
    pub name: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TopicSegment {
    /// A regular expression for the topic's whole name. A topic that does not match keeps its name. The default matches all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub r#match: Option<String>,
    /// The folder's name, in which $1 is the first group of match. If it is empty, the folder is left out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256))]
    pub to: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("has(self.path) || (has(self.from) && self.from == 'Key')").message("path is required, unless from: Key takes the whole key"))]
pub struct FieldSegment {
    /// Whether the field is in the record's Value or its Key.
    #[serde(default)]
    pub from: FieldSource,
    /// Dotted (user.country), or a JSON Pointer if it starts with a slash. With from: Key, leave it out to take the whole key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub path: Option<String>,
    /// What stands before the = in the folder's name. The default is the path. If it is empty, the value alone is the folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), regex(pattern = r"^[^/=]*$"))]
    pub name: Option<String>,
    /// How many values to expect in one batch. A hint for the sizing, not a cap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub expected_values: Option<i64>,
    /// Hive percent-encodes awkward characters, and names null, empty and missing values __HIVE_DEFAULT_PARTITION__.
    /// None writes values as they are, and null as "null", as Kafka Connect does.
    #[serde(default)]
    pub escape: Escape,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HeaderSegment {
    /// The header's name. If a record has it more than once, the last counts.
    #[schemars(length(min = 1, max = 256))]
    pub key: String,
    /// What stands before the = in the folder's name. The default is the header's name. If it is empty, the value alone is the folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), regex(pattern = r"^[^/=]*$"))]
    pub name: Option<String>,
    /// How many values to expect in one batch. A hint for the sizing, not a cap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub expected_values: Option<i64>,
    /// Hive or None, as for a field.
    #[serde(default)]
    pub escape: Escape,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KeyHashSegment {
    /// How many folders keys are spread over. A null key goes to bucket=__HIVE_DEFAULT_PARTITION__.
    #[schemars(range(min = 1))]
    pub buckets: i32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("has(self.path) == (has(self.source) && self.source == 'Field')").message("source: Field and path go together"))]
#[x_kube(validation = Rule::new("(has(self.source) && self.source == 'Field') || !(has(self.unit) || has(self.expectedValues))")
    .message("unit and expectedValues need source: Field"))]
#[x_kube(validation = Rule::new("!has(self.inputPattern) || (has(self.path) && !has(self.unit))")
    .message("inputPattern needs source: Field, and no unit"))]
pub struct TimeSegment {
    /// Joda-Time letters, as in Kafka Connect's path.format, with literal text in single quotes: 'dt'=yyyy-MM-dd/'hour'=HH.
    #[schemars(length(min = 1, max = 256))]
    pub pattern: String,
    /// Times are rounded down to a multiple of this, such as 15m. The default is the pattern's finest unit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration: Option<Interval>,
    /// An IANA name such as Europe/Oslo, or an offset such as +05:30.
    #[serde(default = "default_time_zone")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: String,
    /// Record is the Kafka timestamp, Wallclock is when the record's batch opened, and Field is read from the value.
    #[serde(default)]
    pub source: TimeSource,
    /// With source: Field, the field: a number, an ISO 8601 text or a timestamp type. Dotted, or a JSON Pointer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub path: Option<String>,
    /// With source: Field, what a number counts since 1970. The default is Milliseconds; it is never guessed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<TimeUnit>,
    /// With source: Field, the pattern of a time that is not ISO 8601, in Java's letters, such as MM/dd/yyyy HH:mm:ss.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub input_pattern: Option<String>,
    /// With source: Field, how many folders to expect in one batch. A hint for the sizing, not a cap.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub expected_values: Option<i64>,
}

fn default_time_zone() -> String {
    "UTC".into()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum FieldSource {
    #[default]
    Value,
    Key,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Escape {
    #[default]
    Hive,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TimeSource {
    #[default]
    Record,
    Wallclock,
    Field,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum TimeUnit {
    Seconds,
    #[default]
    Milliseconds,
    Microseconds,
    Nanoseconds,
}
