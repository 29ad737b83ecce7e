//! Counting what a deleted topic took with it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use s3sink_api::report::{Jump, JumpReason, Totals};
use s3sink_ledger::{Offset, PartitionId, TopicId};

use super::{announce, jump};
use crate::time::{Instant, Time};

/// Kafka takes a deleted topic's partitions away before the worker can know why.
const REMEMBERED_FOR: Duration = Duration::from_secs(30);
const MAX_SHOWN: usize = 1_000;

/// The offsets of a partition that only Kafka has, as far as the worker knows.
pub(crate) struct Unstored {
    pub topic_id: TopicId,
    pub offsets: Range<Offset>,
}

impl Unstored {
    /// `id` is what the topic's name stands for now.
    pub fn is_deleted(&self, id: Option<&TopicId>) -> bool {
        id.is_none_or(|id| *id != self.topic_id && !id.is_unknown() && !self.topic_id.is_unknown())
    }
}

#[derive(Default)]
pub(crate) struct Deletions {
    /// Each with the time of its release.
    released: BTreeMap<PartitionId, (Unstored, Instant)>,
    jumps: BTreeMap<PartitionId, Jump>,
}

impl Deletions {
    pub fn jumps(&self) -> impl Iterator<Item = &Jump> {
        self.jumps.values()
    }

    pub fn remember(&mut self, partition: PartitionId, unstored: Unstored, now: Instant) {
        self.released.insert(partition, (unstored, now));
    }

    pub fn recall(&mut self, partition: &PartitionId, now: Instant) -> Option<Unstored> {
        let (unstored, released_at) = self.released.remove(partition)?;
        (now < released_at + REMEMBERED_FOR).then_some(unstored)
    }

    /// Judges the partitions that were released a moment ago, by the `news` of their topics.
    pub fn on_topics<'a>(
        &mut self,
        news: impl Fn(&str) -> Option<Option<&'a TopicId>>,
        now: Time,
        totals: &mut Totals,
    ) {
        self.released.retain(|_, (_, released_at)| now.steady < *released_at + REMEMBERED_FOR);
        let is_deleted = |partition: &PartitionId, (unstored, _): &mut (Unstored, Instant)| {
            news(&partition.topic).is_some_and(|id| unstored.is_deleted(id))
        };
        for (partition, (unstored, _)) in self.released.extract_if(.., is_deleted).collect::<Vec<_>>() {
            self.count_as_lost(&partition, unstored.offsets, now, totals);
        }
    }

    pub fn count_as_lost(&mut self, partition: &PartitionId, offsets: Range<Offset>, now: Time, totals: &mut Totals) {
        if offsets.is_empty() {
            return;
        }
        let jump = jump(partition, JumpReason::TopicDeleted, offsets.start, offsets.end, now);
        announce(&jump, offsets.start.distance(offsets.end), totals);
        if self.jumps.len() >= MAX_SHOWN
            && let Some(oldest) = self.jumps.iter().min_by_key(|(_, jump)| jump.at).map(|(id, _)| id.clone())
        {
            self.jumps.remove(&oldest);
        }
        self.jumps.insert(partition.clone(), jump);
    }
}
