use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::{ByteSize, Interval};

const FIVE_MINUTES: Interval = Interval::from_millis(300_000).unwrap();
const TEN_MINUTES: Interval = Interval::from_millis(600_000).unwrap();

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Flush {
    /// What a batch spans. With `Topic` it spans all of a worker's partitions of a topic, so a flush makes one object
    /// for each folder, however many partitions there are. Unset is `Partition`. There is no way back from `Topic`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    /// The number of records in the batch; Connect's `flush.size`.
    #[schemars(range(min = 1))]
    pub records: i64,
    /// The size of the batch's largest object, as stored.
    pub object_size: ByteSize,
    /// The time since the batch's first record was read, even if no other follows.
    pub interval: Interval,
    /// The span of one partition's record times in the batch; Connect's `rotate.interval.ms`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record_time_span: Option<Interval>,
    /// Fixed times of day; Connect's `rotate.schedule.interval.ms`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
}

impl Default for Flush {
    fn default() -> Self {
        Self {
            scope: None,
            records: 1_000_000,
            object_size: ByteSize::from_mib(128),
            interval: TEN_MINUTES,
            record_time_span: None,
            schedule: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Schedule {
    /// The period, counted from midnight.
    pub every: Interval,
    /// The IANA time zone of that midnight, such as `Europe/Paris`.
    #[serde(default = "utc")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Scope {
    #[default]
    Partition,
    Topic,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Markers {
    /// How long after a period's end its records may still reach Kafka; at most `7d`.
    pub grace: Interval,
}

impl Default for Markers {
    fn default() -> Self {
        Self { grace: FIVE_MINUTES }
    }
}

fn utc() -> String {
    "UTC".to_owned()
}
