//! What the engine knows of one ledger, and the next entry that it would write there.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use s3sink_api::report::Jump;
use s3sink_ledger::{
    self as ledger, CommitNote, Entry, FORMAT_VERSION, Kind, LedgerId, Offset, PartitionId, PruneFile, TopicId,
};

use crate::batch::Batch;
use crate::buffer::DeclaredObjects;
use crate::message::{Commit, Pruning};
use crate::settings::{NewBatches, Settings};
use crate::time::Time;

/// A create-only write cannot see an entry that was pruned. None is as young as this, whichever worker prunes.
const HEAD_TRUSTED_FOR: Duration = Duration::from_hours(1);

/// One partition's ledger, for one topic id.
pub(crate) struct Ledger {
    pub partition: PartitionId,
    pub id: LedgerId,
    pub topic_id: TopicId,
    /// What Kafka calls the topic. It differs only if the topic had no id when the ledger began.
    pub live_topic_id: TopicId,
    pub id_suffix: Arc<str>,
    /// The topic began before there was `output.types`.
    pub keeps_first_types: bool,
    /// The newest entry. Outside recovery and replay, it is wholly published.
    pub head: Option<Head>,
    /// The ledger had no later entry at this time, or after it.
    pub head_seen: Time,
    pub jumps: Arc<[Jump]>,
}

#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub number: u64,
    pub end: Offset,
    pub leader_epoch: Option<i32>,
    pub has_objects: bool,
}

impl Ledger {
    pub fn folder(&self, settings: &Settings) -> String {
        ledger::folder(&settings.state_prefix, &(&self.partition).into(), &self.topic_id)
    }

    pub fn new_batches<'a>(&self, settings: &'a Settings) -> &'a NewBatches {
        settings.with_first_types.as_ref().filter(|_| self.keeps_first_types).unwrap_or(&settings.new_batches)
    }

    pub fn end(&self) -> Option<Offset> {
        self.head.map(|head| head.end)
    }

    /// The leader epoch at this offset, if the ledger ends there.
    pub fn epoch_at(&self, offset: Offset) -> Option<i32> {
        self.head.filter(|head| head.end == offset)?.leader_epoch
    }

    /// The commit that settles the head.
    pub fn commit(&self) -> Option<Commit> {
        let head = self.head?;
        // An earlier release would not find this ledger by the later id, and must be able to go on from the commit.
        let ledger = self.later_topic_id().is_none().then(|| self.id.clone());
        let note = CommitNote { topic_id: self.live_topic_id.clone(), ledger, number: head.number };
        Some(Commit { partition: self.partition.clone(), offset: head.end, metadata: note.to_string() })
    }

    pub fn later_topic_id(&self) -> Option<TopicId> {
        (self.live_topic_id != self.topic_id).then(|| self.live_topic_id.clone())
    }

    /// While a cluster is being given ids, some of its brokers know them and some do not.
    pub fn is_for(&self, id: &TopicId) -> bool {
        *id == self.live_topic_id || id.is_unknown()
    }

    pub fn add_jump(&mut self, jump: &Jump) {
        self.jumps = self.jumps_with(Some(jump)).into();
    }

    /// `None` if the sink keeps all entries.
    pub fn pruning(&self, settings: &Settings) -> Option<Pruning> {
        let marks = PruneFile::prefix(&settings.state_prefix, &(&self.partition).into(), &self.topic_id);
        Some(Pruning {
            retention: settings.state_retention?,
            folder: self.folder(settings),
            marks,
            unfinished: Vec::new(),
        })
    }

    /// By either clock, since the steady one stands still while a machine is suspended.
    pub(super) fn is_head_stale(&self, now: Time) -> bool {
        let by_wall = Duration::from_millis(now.wall_ms.abs_diff(self.head_seen.wall_ms));
        now.steady.since(self.head_seen.steady).max(by_wall) > HEAD_TRUSTED_FOR
    }

    pub(super) fn head_key(&self, settings: &Settings) -> Option<String> {
        Some(self.folder(settings) + &ledger::entry_name(self.head?.number))
    }

    pub(super) fn next_key(&self, settings: &Settings) -> String {
        self.folder(settings) + &ledger::entry_name(self.next_number())
    }

    pub(super) fn next_entry(&self, batch: &Batch, settings: &Settings) -> Bytes {
        let NewBatches { config, layout_json } = self.new_batches(settings);
        let buffer = batch.buffer.as_deref();
        let is_records = batch.kind == Kind::Records;
        let dead_letters = buffer.map_or(Vec::new(), |buffer| buffer.dead_letters(self.partition.index).to_vec());
        let listed = config.listed(&self.partition).filter(|offset| dead_letters.binary_search(offset).is_ok());
        let entry = Entry {
            version: FORMAT_VERSION,
            number: self.next_number(),
            token: batch.token.to_string(),
            group_id: settings.group_id.clone(),
            live_topic_id: self.later_topic_id(),
            kind: batch.kind,
            start: batch.start,
            end: batch.end,
            leader_epoch: self.epoch_after(batch),
            clock_ms: batch.clock_ms,
            layout: is_records.then(|| layout_json.clone()),
            layout_version: Some(config.layout.version).filter(|&version| is_records && version > 1),
            skipped: batch.summary.counts.skipped,
            listed: listed.collect(),
            dead_letters,
            shortfall: batch.shortfall.clone(),
            jumps: self.jumps_with(batch.jump.as_ref().map(|(jump, _)| jump)),
            objects: DeclaredObjects(buffer),
        };
        ledger::to_bytes(&entry, batch.summary.entry_bytes)
    }

    /// The batch of the next entry is wholly published.
    pub(super) fn append(&mut self, batch: &Batch) {
        let (leader_epoch, has_objects) = (self.epoch_after(batch), batch.summary.objects > 0);
        self.head = Some(Head { number: self.next_number(), end: batch.end, leader_epoch, has_objects });
        if let Some((jump, _)) = &batch.jump {
            self.add_jump(jump);
        }
    }

    /// A cut that is in the ledger must not be found again once the user has chosen to go on.
    fn epoch_after(&self, batch: &Batch) -> Option<i32> {
        batch.end_epoch.or(self.epoch_at(batch.end)).filter(|_| batch.kind != Kind::LogCut)
    }

    /// The latest jump of each reason.
    fn jumps_with(&self, new: Option<&Jump>) -> Vec<Jump> {
        let kept = self.jumps.iter().filter(|old| new.is_none_or(|new| new.reason != old.reason));
        kept.chain(new).cloned().collect()
    }

    fn next_number(&self) -> u64 {
        self.head.map_or(0, |head| head.number + 1)
    }
}
