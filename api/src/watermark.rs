//! A topic's watermark, put together from the reports of the workers that share its partitions.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;

use crate::report::{Holdup, PartitionReport, WorkerReport};

/// All that had reached the topic by `through` is stored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Watermark {
    pub topic: String,
    /// `None` while some partition has none.
    pub through: Option<Timestamp>,
    /// The one furthest behind of those that something holds up, or else of all.
    pub partition: i32,
    pub obstacle: Obstacle,
}

/// What a watermark waits for. Each is also a reason in the status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    NoOwner,
    Stopped,
    Backlog,
    OpenTransaction,
    Waiting,
    /// Nothing is wrong, unless it lasts.
    NextFlush,
}

impl Obstacle {
    fn of(partition: &PartitionReport) -> Self {
        match partition.held_by {
            _ if partition.stopped.is_some() => Self::Stopped,
            Some(Holdup::Stopped) => Self::Stopped,
            Some(Holdup::Backlog) => Self::Backlog,
            Some(Holdup::OpenTransaction) => Self::OpenTransaction,
            Some(Holdup::Waiting | Holdup::Other) => Self::Waiting,
            None => Self::NextFlush,
        }
    }

    /// Completes "partition 3 …".
    pub fn predicate(self) -> &'static str {
        match self {
            Self::NoOwner => "has no worker that reports it",
            Self::Stopped => "is stopped",
            Self::Backlog => "has a backlog",
            Self::OpenTransaction => "has an open transaction",
            Self::Waiting => "is recovering, or waits for Kafka, the store, the registry or the catalog",
            Self::NextFlush => "waits for its next flush",
        }
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// What one worker knows of each topic's watermark.
#[derive(Clone, Debug, Default)]
pub struct Shares(BTreeMap<String, Share>);

#[derive(Clone, Debug, Default)]
struct Share {
    partition_count: i32,
    owned: Vec<i32>,
    /// `None` if the worker owns no partition.
    rear: Option<Rear>,
}

/// The least `through` of some partitions, and the one to name for it.
#[derive(Clone, Copy, Debug)]
struct Rear {
    through: Option<Timestamp>,
    holder: Holder,
}

#[derive(Clone, Copy, Debug)]
struct Holder {
    partition: i32,
    through: Option<Timestamp>,
    obstacle: Obstacle,
}

impl Rear {
    fn of(holder: Holder) -> Self {
        Self { through: holder.through, holder }
    }

    fn with(self, other: Self) -> Self {
        let rank = |it: &Holder| (it.obstacle == Obstacle::NextFlush, it.through, it.partition);
        Self { through: self.through.min(other.through), holder: std::cmp::min_by_key(self.holder, other.holder, rank) }
    }
}

impl Shares {
    pub fn of(report: &WorkerReport) -> Self {
        let empty = |partition_count| Share { partition_count, ..Share::default() };
        let topics = report.topics.iter().flatten();
        let mut shares: BTreeMap<_, _> = topics.map(|(name, topic)| (name.clone(), empty(topic.partitions))).collect();
        for report @ PartitionReport { topic, partition, through, .. } in &report.partitions {
            let Some(share) = shares.get_mut(topic) else { continue };
            let rear = Rear::of(Holder { partition: *partition, through: *through, obstacle: Obstacle::of(report) });
            share.owned.push(*partition);
            share.rear = Some(share.rear.map_or(rear, |known| known.with(rear)));
        }
        Self(shares)
    }

    /// Keeps the first `most` topics that `is_kept` accepts.
    pub fn bounded(self, most: usize, is_kept: impl Fn(&str) -> bool) -> Self {
        Self(self.0.into_iter().filter(|(topic, _)| is_kept(topic)).take(most).collect())
    }
}

impl Watermark {
    /// One for each topic that some worker knows, by name. They mean something only with `flush.scope: Topic`.
    pub fn of_topics<'a>(workers: impl IntoIterator<Item = &'a Shares>) -> Vec<Self> {
        let mut topics: BTreeMap<&str, Vec<&Share>> = BTreeMap::new();
        for (topic, share) in workers.into_iter().flat_map(|shares| &shares.0) {
            topics.entry(topic).or_default().push(share);
        }
        topics.into_iter().filter_map(|(topic, shares)| Self::of_topic(topic, &shares)).collect()
    }

    fn of_topic(topic: &str, shares: &[&Share]) -> Option<Self> {
        // Workers learn of new partitions at different times.
        let partition_count = shares.iter().map(|share| share.partition_count).max()?;
        let owned: BTreeSet<i32> = shares.iter().flat_map(|share| &share.owned).copied().collect();
        let unowned = (0..partition_count).find(|partition| !owned.contains(partition));
        let unowned =
            unowned.map(|partition| Rear::of(Holder { partition, through: None, obstacle: Obstacle::NoOwner }));
        let Rear { through, holder } =
            shares.iter().filter_map(|share| share.rear).chain(unowned).reduce(Rear::with)?;
        Some(Self { topic: topic.to_owned(), through, partition: holder.partition, obstacle: holder.obstacle })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn partition(number: i32, through: Option<i64>, held_by: Option<&str>) -> Value {
        json!({"topic": "orders", "partition": number, "through": through.map(at), "heldBy": held_by})
    }

    /// Each worker is the partition count that it knows, and the partitions that it owns.
    fn watermark(workers: &[(i32, &[Value])]) -> (Option<i64>, i32, Obstacle) {
        let shares = |(count, partitions): &(i32, &[Value])| {
            let report = json!({"topics": {"orders": {"partitions": count}}, "partitions": partitions});
            Shares::of(&serde_json::from_value(report).unwrap())
        };
        let [watermark] = Watermark::of_topics(&Vec::from_iter(workers.iter().map(shares))).try_into().unwrap();
        (watermark.through.map(|through| through.as_second()), watermark.partition, watermark.obstacle)
    }

    #[test]
    fn the_watermark_is_the_least_of_all_workers_partitions() {
        let first = [partition(0, Some(30), None), partition(2, Some(20), None)];
        let with = |through| watermark(&[(3, &first), (3, &[partition(1, through, None)])]);
        assert_eq!(with(Some(25)), (Some(20), 2, Obstacle::NextFlush));
        assert_eq!(with(Some(10)), (Some(10), 1, Obstacle::NextFlush));
        assert_eq!(with(None), (None, 1, Obstacle::NextFlush));
    }

    #[test]
    fn a_partition_that_is_held_up_is_named_before_one_that_waits_for_a_flush() {
        for (held_by, obstacle) in [
            ("Stopped", Obstacle::Stopped),
            ("Backlog", Obstacle::Backlog),
            ("OpenTransaction", Obstacle::OpenTransaction),
            ("Waiting", Obstacle::Waiting),
            ("OfANewerRelease", Obstacle::Waiting),
        ] {
            let held = [partition(1, Some(30), Some("Backlog")), partition(2, Some(20), Some(held_by))];
            assert_eq!(watermark(&[(3, &[partition(0, Some(10), None)]), (3, &held)]), (Some(10), 2, obstacle));
        }
    }

    #[test]
    fn a_partition_with_no_owner_leaves_the_topic_without_a_watermark() {
        let owned = [partition(0, Some(10), None), partition(1, Some(10), None)];
        assert_eq!(watermark(&[(2, &owned), (i32::MAX, &[])]), (None, 2, Obstacle::NoOwner));
        assert_eq!(watermark(&[(2, &owned[1..]), (2, &owned[1..])]), (None, 0, Obstacle::NoOwner));
    }
}
