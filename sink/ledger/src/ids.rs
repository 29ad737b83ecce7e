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

/// A partition's own ledger, or with no partition, that of a whole topic.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LedgerName {
    pub topic: Arc<str>,
    pub partition: Option<i32>,
}

impl LedgerName {
    /// The last folder of a topic's ledger.
    pub const ALL: &str = "all";

    pub fn last_folder(&self) -> String {
        self.partition.map_or(Self::ALL.to_owned(), |index| index.to_string())
    }

    pub fn partition_id(&self, index: i32) -> PartitionId {
        PartitionId { topic: self.topic.clone(), index }
    }
}

impl From<&PartitionId> for LedgerName {
    fn from(partition: &PartitionId) -> Self {
        Self { topic: partition.topic.clone(), partition: Some(partition.index) }
    }
}

impl fmt::Display for LedgerName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.partition {
            Some(index) => write!(formatter, "{}-{index}", self.topic),
            None => formatter.write_str(&self.topic),
        }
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
