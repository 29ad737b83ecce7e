//! What names a partition and a topic.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PartitionId {
    pub topic: Arc<str>,
    pub index: i32,
}

impl fmt::Display for PartitionId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}-{}", self.topic, self.index)
    }
}

/// Kafka's id for one life of a topic, as Kafka's tools print it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TopicId(pub Arc<str>);

impl TopicId {
    /// All zeros, which is what a cluster says that has no ids yet.
    pub const UNKNOWN: &str = "AAAAAAAAAAAAAAAAAAAAAA";

    pub fn is_unknown(&self) -> bool {
        *self.0 == *Self::UNKNOWN
    }
}

impl fmt::Display for TopicId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
