use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Sasl, Tls};
use crate::pattern::Pattern;

/// The consumer properties that `kafka.config` may set.
pub const CONSUMER_PROPERTIES: [&str; 8] = [
    "client.rack",
    "fetch.max.bytes",
    "fetch.max.wait.ms",
    "fetch.min.bytes",
    "max.partition.fetch.bytes",
    "max.poll.interval.ms",
    "max.poll.records",
    "session.timeout.ms",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Kafka {
    /// Brokers to ask first, each as `host:port`.
    #[schemars(length(min = 1, max = 64), inner(length(max = 300)))]
    pub bootstrap_servers: Vec<String>,
    /// The topics to read. Set this or `topicPattern`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000), inner(length(max = 249), regex(pattern = r"^[-._a-zA-Z0-9]+$")))]
    pub topics: Vec<String>,
    /// A Java-style regular expression, look-ahead included, that a topic's whole name must match.
    /// New topics are noticed within 30 seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub topic_pattern: Option<String>,
    /// The consumer group; by default `s3sink.<namespace>.<name>`. Cannot be changed.
    /// Use `connect-<name>` to take over from a connector.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub group_id: Option<String>,
    /// Where a partition with no ledger begins. An offset that the group has committed wins over it, and the status says
    /// so. One that s3sink committed for another ledger is ignored, unless `from` is `Committed`. Partitions that are
    /// added later begin at their start.
    #[serde(default)]
    pub start: Start,
    /// `ReadCommitted` leaves out the records of aborted transactions; `ReadUncommitted` stores them.
    #[serde(default)]
    pub isolation: Isolation,
    /// Connects with TLS, and checks the brokers' names. `{}` trusts the system's certificate authorities.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// Logs in with SASL. Set `tls` too, unless the listener has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sasl: Option<Sasl>,
    /// Consumer properties under their Java names, with quoted values: `client.rack`, `fetch.max.bytes`,
    /// `fetch.max.wait.ms`, `fetch.min.bytes`, `max.partition.fetch.bytes`, `max.poll.interval.ms`, `max.poll.records`
    /// and `session.timeout.ms`. Fetch sizes can lower those derived from the memory limit, never raise them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 16, "additionalProperties" = {"type": "string", "maxLength": 255}))]
    pub config: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Start {
    /// `Earliest`, `Latest`, the first record at or after a `Timestamp`, or `Committed`, which refuses a group that
    /// has no offsets. `Latest` means the sink's first start: a topic that is created after it is stored whole, and one
    /// that a later edit selects is stored from the time of the first start on.
    #[serde(default)]
    pub from: StartFrom,
    /// The instant for `from: Timestamp`, such as `2026-01-01T00:00:00Z`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("format" = "date-time"))]
    pub at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum StartFrom {
    #[default]
    Earliest,
    Latest,
    Timestamp,
    Committed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Isolation {
    #[default]
    ReadCommitted,
    ReadUncommitted,
}

/// Tells whether a topic is one of the sink's.
#[derive(Clone, Debug)]
pub struct TopicMatcher(Selection);

#[derive(Clone, Debug)]
enum Selection {
    Names(BTreeSet<String>),
    Pattern(Pattern),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("is not a regular expression: {0}")]
pub struct TopicPatternError(String);

impl Kafka {
    pub fn topic_matcher(&self) -> Result<TopicMatcher, TopicPatternError> {
        TopicMatcher::new(&self.topics, self.topic_pattern.as_deref())
    }
}

impl TopicMatcher {
    /// A pattern wins over the names.
    pub fn new(names: &[String], pattern: Option<&str>) -> Result<Self, TopicPatternError> {
        let Some(pattern) = pattern else {
            return Ok(Self(Selection::Names(names.iter().cloned().collect())));
        };
        Ok(Self(Selection::Pattern(Pattern::new(pattern).map_err(TopicPatternError)?)))
    }

    pub fn matches(&self, topic: &str) -> bool {
        match &self.0 {
            Selection::Names(names) => names.contains(topic),
            // As in Java's consumer, a pattern never takes in Kafka's own topics.
            Selection::Pattern(_) if is_internal(topic) => false,
            Selection::Pattern(pattern) => pattern.matches(topic).unwrap_or(false),
        }
    }
}

fn is_internal(topic: &str) -> bool {
    matches!(topic, "__consumer_offsets" | "__transaction_state" | "__share_group_state")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matcher(pattern: &str) -> Result<TopicMatcher, TopicPatternError> {
        Kafka { topic_pattern: Some(pattern.into()), ..Kafka::default() }.topic_matcher()
    }

    #[test]
    fn a_pattern_covers_the_whole_name() {
        let orders = matcher("orders|refunds").unwrap();
        assert!(orders.matches("orders") && orders.matches("refunds"));
        assert!(!orders.matches("orders-dlq") && !orders.matches("old-refunds"));
        assert!(matcher("a)|(b").is_err());
    }

    #[test]
    fn a_pattern_may_look_ahead_and_skips_internal_topics() {
        let most = matcher("(?!.*-dlq$).*").unwrap();
        assert!(most.matches("orders"));
        assert!(!most.matches("orders-dlq") && !most.matches("__consumer_offsets"));
    }
}
