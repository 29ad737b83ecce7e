//! What the engine knows of one ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use s3sink_api::report::Jump;
use s3sink_ledger::{
    self as ledger, CommitNote, LedgerId, LedgerName, Offset, Position, PruneFile, Standing, TopicFile, TopicId,
};

use crate::buffer::BatchConfig;
use crate::guard::Guard;
use crate::message::{ChainSerial, Commit, Lane, Pruning, Read, StreamId};
use crate::settings::{NewBatches, Settings};
use crate::time::Time;

/// A create-only write cannot see an entry that was pruned. None is as young as this, whichever worker prunes.
const HEAD_TRUSTED_FOR: Duration = Duration::from_hours(1);

/// A partition's or a topic's ledger, for one topic id.
#[derive(Clone)]
pub(crate) struct Ledger {
    pub name: LedgerName,
    pub id: LedgerId,
    pub file: Arc<TopicFile>,
    pub topic_id: TopicId,
    /// What Kafka calls the topic. It differs only if the topic had no id when the ledger began.
    pub live_topic_id: TopicId,
    /// The newest entry, but for one that this worker is still publishing.
    pub head: Option<Arc<Standing>>,
    /// The head was the newest entry at some time from this one on.
    pub head_seen: Time,
    pub news: News,
}

/// What the worker knows and the head may not say. The next entry passes it on.
#[derive(Clone, Default)]
pub(crate) struct News {
    /// Entries that are known to be wholly published.
    pub finished: BTreeSet<u64>,
    /// Where partitions' own ledgers were closed.
    pub inherited: BTreeMap<i32, Position>,
    pub ignored_resets: BTreeMap<i32, Jump>,
    pub through_ms: BTreeMap<i32, i64>,
    /// The periods that end by this time have their markers, from the one in which those were turned on.
    pub marked_ms: i64,
    /// The same for the periods before that one.
    pub earlier_marked_ms: i64,
}

impl Ledger {
    /// As it is if it has no entries.
    pub fn new(
        name: LedgerName,
        file: Arc<TopicFile>,
        topic_id: TopicId,
        live_topic_id: TopicId,
        now: Time,
        settings: &Settings,
    ) -> Self {
        let id =
            if name.partition.is_some() { settings.ledger_id.clone() } else { settings.ledger_id.in_topic_scope() };
        Self { name, id, file, topic_id, live_topic_id, head: None, head_seen: now, news: News::default() }
    }

    /// Whether it is a topic's.
    pub fn is_shared(&self) -> bool {
        self.name.partition.is_none()
    }

    pub fn folder(&self, settings: &Settings) -> String {
        ledger::folder(&settings.state_prefix, &self.name, &self.topic_id)
    }

    /// A topic's ledger under no id may be that of a later life, whose offsets an earlier one has had too.
    pub fn id_suffix(&self) -> Arc<str> {
        self.file.id_suffix(if self.is_shared() { &self.live_topic_id } else { &self.topic_id }).into()
    }

    pub fn new_batches<'a>(&self, settings: &'a Settings) -> &'a NewBatches {
        settings.with_first_types.as_ref().filter(|_| !self.file.portable_by_default).unwrap_or(&settings.new_batches)
    }

    pub fn head_number(&self) -> Option<u64> {
        self.head.as_ref().map(|head| head.number)
    }

    pub fn has_head(&self, key: &str, settings: &Settings) -> bool {
        self.head_number().is_some_and(|number| self.key(number, settings) == key)
    }

    /// As the head has it.
    pub fn declared(&self, partition: i32) -> Option<&Position> {
        self.head.as_ref()?.positions.get(&partition)
    }

    pub fn position(&self, partition: i32) -> Option<&Position> {
        self.declared(partition).or_else(|| self.news.inherited.get(&partition))
    }

    /// The entry that last moved the partition, if the head does not call that finished.
    pub fn unfinished_entry(&self, partition: i32) -> Option<u64> {
        let (head, entry) = (self.head.as_ref()?, self.declared(partition)?.entry);
        (head.unfinished.contains(&entry) && (entry == head.number || Guard::LastMovingEntry.holds())).then_some(entry)
    }

    /// The leader epoch at this offset, if the partition stands there.
    pub fn epoch_at(&self, partition: i32, offset: Offset) -> Option<i32> {
        self.position(partition).filter(|position| position.next == offset)?.leader_epoch
    }

    pub fn through_ms(&self, partition: i32) -> Option<i64> {
        self.declared(partition)?.through_ms.max(self.news.through_ms.get(&partition).copied())
    }

    /// The latest jump of each reason, with one more.
    pub fn jumps(&self, partition: i32, new: Option<&Jump>) -> Vec<Jump> {
        let mut jumps = self.position(partition).map_or(Vec::new(), |position| position.jumps.clone());
        for new in self.news.ignored_resets.get(&partition).into_iter().chain(new) {
            jumps.retain(|old| old.reason != new.reason);
            jumps.push(new.clone());
        }
        jumps
    }

    pub fn read(&self, chain: ChainSerial, partition: i32, lane: Lane, from: Offset, config: &BatchConfig) -> Read {
        Read {
            stream: StreamId { chain, partition, serial: 0 },
            lane,
            partition: self.name.partition_id(partition),
            topic_id: self.live_topic_id.clone(),
            from,
            last_epoch: self.epoch_at(partition, from).filter(|_| lane == Lane::Main),
            isolation: config.layout.isolation,
            with_headers: lane == Lane::Replay || config.needs_headers(),
        }
    }

    /// The commit that settles the entry that last moved the partition.
    pub fn commit(&self, partition: i32) -> Option<Commit> {
        let position = self.declared(partition)?;
        // An earlier release would not find its ledger by the later id, and must be able to go on from the commit.
        let ledger = (self.is_shared() || self.later_topic_id().is_none()).then(|| self.id.clone());
        let note = CommitNote { topic_id: self.live_topic_id.clone(), ledger, number: position.entry };
        Some(Commit { partition: self.name.partition_id(partition), offset: position.next, metadata: note.to_string() })
    }

    pub fn later_topic_id(&self) -> Option<TopicId> {
        (self.live_topic_id != self.topic_id).then(|| self.live_topic_id.clone())
    }

    /// While a cluster is being given ids, some of its brokers know them and some do not.
    pub fn is_for(&self, id: &TopicId) -> bool {
        *id == self.live_topic_id || id.is_unknown()
    }

    /// `None` if the sink keeps all entries.
    pub fn pruning(&self, settings: &Settings) -> Option<Pruning> {
        Some(Pruning {
            retention: settings.state_retention?,
            folder: self.folder(settings),
            marks: PruneFile::prefix(&settings.state_prefix, &self.name, &self.topic_id),
            unfinished: self.head.as_ref()?.unfinished.iter().copied().collect(),
            end: u64::MAX,
        })
    }

    /// By either clock, since the steady one stands still while a machine is suspended.
    pub(super) fn is_head_stale(&self, now: Time) -> bool {
        let by_wall = Duration::from_millis(now.wall_ms.abs_diff(self.head_seen.wall_ms));
        now.steady.since(self.head_seen.steady).max(by_wall) > HEAD_TRUSTED_FOR
    }

    pub fn key(&self, number: u64, settings: &Settings) -> String {
        self.folder(settings) + &ledger::entry_name(number)
    }
}
