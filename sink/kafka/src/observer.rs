//! What the Kafka clients show in the worker's status, and the little that they read from it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use s3sink_api::report::{Fetches, Sample, TopicReport, TopicSettings};
use s3sink_ledger::{Fault, PartitionId};

pub trait KafkaObserver: Send + Sync {
    fn new_problem_slot(self: Arc<Self>) -> Box<dyn ProblemSlot>;
    fn set_reached_kafka(&self);
    fn set_topics(&self, topics: BTreeMap<String, TopicReport>);
    /// The start and the end of each owned partition's log.
    fn set_ranges(&self, ranges: BTreeMap<PartitionId, (i64, i64)>);
    fn owned(&self) -> Vec<PartitionId>;
}

pub trait AdviceObserver: Send + Sync {
    /// The bytes a second that arrive in this worker's partitions of each topic.
    fn topic_rates(&self) -> BTreeMap<String, f64>;
    /// `None`: Kafka does not let the worker see them.
    fn set_topic_settings(&self, topic: &str, settings: Option<TopicSettings>);
    fn retain_topic_settings(&self, is_kept: &dyn Fn(&str) -> bool);
    fn set_fetches(&self, fetches: Option<Fetches>);
    fn set_sample(&self, sample: Option<Sample>);
}

/// One source's place among the worker's problems. Dropping it clears it.
pub trait ProblemSlot: Send {
    fn raise(&mut self, fault: &Fault);
    fn clear(&mut self);
    /// For a source that repeats its error while it lasts, and says nothing when it is over.
    fn clear_if_older_than(&mut self, age: Duration);
}
