//! A `partitionBy` segment with its defaults written out.

use serde::{Deserialize, Serialize};

use super::parse_path;
use crate::spec::{Escape, FieldSegment, FieldSource, Segment, TimeSegment, TimeSource, TimeUnit};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum Folder {
    KafkaPartition,
    Field {
        from: FieldSource,
        /// Empty for the whole key.
        path: String,
        name: String,
        escape: Escape,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        expected_values: Option<i64>,
    },
    Header {
        key: String,
        name: String,
        escape: Escape,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        expected_values: Option<i64>,
    },
    KeyHash {
        buckets: i32,
    },
    Time {
        pattern: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        duration_ms: Option<i64>,
        time_zone: String,
        source: TimeSource,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        path: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        unit: Option<TimeUnit>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        input_pattern: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        expected_values: Option<i64>,
    },
    NamedPartition {
        name: String,
    },
    Topic {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pattern: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        to: Option<String>,
    },
    /// A segment that does not set exactly one field. It fails validation, so it is never stored.
    #[serde(skip)]
    Ambiguous,
}

impl Folder {
    pub(super) fn of(segment: &Segment) -> Self {
        let Segment { kafka_partition, field, header, key_hash, time, topic } = segment;
        match (kafka_partition, field, header, key_hash, time, topic) {
            (Some(partition), None, None, None, None, None) => {
                partition.name.clone().map_or(Self::KafkaPartition, |name| Self::NamedPartition { name })
            }
            (None, Some(field), None, None, None, None) => Self::of_field(field),
            (None, None, Some(header), None, None, None) => Self::Header {
                key: header.key.clone(),
                name: header.name.as_ref().unwrap_or(&header.key).clone(),
                escape: header.escape,
                expected_values: header.expected_values,
            },
            (None, None, None, Some(hash), None, None) => Self::KeyHash { buckets: hash.buckets },
            (None, None, None, None, Some(time), None) => Self::of_time(time),
            (None, None, None, None, None, Some(topic)) => {
                Self::Topic { pattern: topic.r#match.clone(), to: topic.to.clone() }
            }
            _ => Self::Ambiguous,
        }
    }

    fn of_field(field: &FieldSegment) -> Self {
        let name = field.name.clone().unwrap_or_else(|| match &field.path {
            Some(path) => parse_path(path).unwrap_or_default().join("."),
            None => "key".into(),
        });
        Self::Field {
            from: field.from,
            path: field.path.clone().unwrap_or_default(),
            name,
            escape: field.escape,
            expected_values: field.expected_values,
        }
    }

    fn of_time(time: &TimeSegment) -> Self {
        let reads_numbers = time.source == TimeSource::Field && time.input_pattern.is_none();
        Self::Time {
            pattern: time.pattern.clone(),
            duration_ms: time.duration.map(|interval| interval.duration().as_millis().try_into().unwrap_or(i64::MAX)),
            time_zone: time.time_zone.clone(),
            source: time.source,
            path: time.path.clone(),
            unit: time.unit.or(reads_numbers.then(TimeUnit::default)),
            input_pattern: time.input_pattern.clone(),
            expected_values: time.expected_values,
        }
    }

    /// The columns that readers make of it.
    pub fn column_names(&self) -> Vec<String> {
        match self {
            Self::KafkaPartition => vec!["partition".into()],
            Self::KeyHash { .. } => vec!["bucket".into()],
            Self::Field { name, .. } | Self::Header { name, .. } | Self::NamedPartition { name } => vec![name.clone()],
            Self::Time { pattern, .. } => {
                pattern.split('/').filter_map(|step| Some(step.split_once('=')?.0.replace('\'', ""))).collect()
            }
            Self::Topic { .. } | Self::Ambiguous => Vec::new(),
        }
    }

    /// How many different folders this segment is expected to give in one batch. `None` is unbounded.
    pub fn values_per_batch(&self) -> Option<u64> {
        match self {
            Self::KafkaPartition | Self::NamedPartition { .. } | Self::Topic { .. } => Some(1),
            Self::KeyHash { buckets } => u64::try_from(*buckets).ok(),
            Self::Field { expected_values, .. }
            | Self::Header { expected_values, .. }
            | Self::Time { source: TimeSource::Field, expected_values, .. } => u64::try_from((*expected_values)?).ok(),
            // A batch may lie across a boundary.
            Self::Time { .. } => Some(2),
            Self::Ambiguous => None,
        }
    }
}
