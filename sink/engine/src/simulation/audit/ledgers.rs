//! Each log's entries as they grow: those of its own ledger, and then its ranges in the topic's.

use std::collections::BTreeSet;
use std::ops::Range;

use s3sink_api::report::Reason;
use serde::de::DeserializeOwned;

use super::forms::{Layout, Object, PartitionEntry, Shortfall, TopicFile};
use super::{Audit, Violation};
use crate::simulation::world::World;

#[derive(Default)]
pub(super) struct Ledger {
    /// That of the partition's own ledger.
    folder: Option<String>,
    pub entries: Vec<Entry>,
    /// How many entries have been compared with what is stored.
    pub checked: usize,
    /// An entry or a worker has said that the log was cut below this, the ledger's end.
    pub halted_at: Option<i64>,
}

/// What an entry of either scope says of one partition.
#[derive(Debug)]
pub(super) struct Entry {
    pub number: usize,
    /// It is in the topic's ledger.
    pub is_shared: bool,
    pub sink: usize,
    pub kind: String,
    pub start: i64,
    pub end: i64,
    pub has_live_id: bool,
    /// Of the partition's entry before it.
    pub notes_shortfall: bool,
    pub batch: usize,
}

/// What an entry's partitions have in common.
#[derive(Debug)]
pub(super) struct Batch {
    /// By log.
    pub ranges: Vec<(usize, Range<i64>)>,
    pub layout: Option<Layout>,
    pub skipped: u64,
    pub objects: Vec<Object>,
    /// The objects that a later entry has called short.
    pub short: BTreeSet<usize>,
}

impl Audit {
    pub(super) fn entries(&self, log: usize) -> &[Entry] {
        self.ledgers.get(&log).map_or(&[], |ledger| &ledger.entries)
    }

    pub fn entry_count(&self, log: usize) -> usize {
        self.entries(log).len()
    }

    pub fn is_empty(&self, log: usize) -> bool {
        self.entries(log).is_empty()
    }

    /// Whether the log's entry at this index is in the topic's ledger.
    pub fn is_shared(&self, log: usize, index: usize) -> bool {
        self.entries(log)[index].is_shared
    }

    /// The number and the offsets of the log's newest entry, if it lacks objects that nobody has given up.
    pub fn unpublished_head(&self, log: usize) -> Option<(usize, Range<i64>)> {
        let head = self.entries(log).last()?;
        self.missing_objects(head.batch).next().map(|_| (head.number, head.start..head.end))
    }

    /// All that a replay of that entry has to read, by log.
    pub fn unpublished_ranges(&self, log: usize) -> &[(usize, Range<i64>)] {
        let head = self.entries(log).last().filter(|head| self.missing_objects(head.batch).next().is_some());
        head.map_or(&[], |head| &self.batches[head.batch].ranges)
    }

    pub(super) fn missing_objects(&self, batch: usize) -> impl Iterator<Item = &Object> {
        let Batch { objects, short, .. } = &self.batches[batch];
        let is_missing = move |(index, object): &(usize, &Object)| {
            !self.objects.contains_key(&*object.key) && !short.contains(index)
        };
        objects.iter().enumerate().filter(is_missing).map(|(_, object)| object)
    }

    /// Without it, no worker can tell a topic that got an id from one that was created again.
    pub fn has_noted_id(&self, log: usize) -> bool {
        self.entries(log).last().is_some_and(|head| head.has_live_id)
    }

    pub(super) fn was_moved_to_or_past(&self, log: usize, offset: i64) -> bool {
        self.moves.range((log, offset)..=(log, i64::MAX)).next().is_some()
    }

    pub(super) fn add_batch(&mut self, batch: Batch) -> usize {
        let index = self.batches.len();
        self.declared.extend(batch.objects.iter().map(|object| (object.key.clone(), index)));
        self.batches.push(batch);
        index
    }

    pub(super) fn note_shortfall(&mut self, batch: usize, objects: &[Shortfall]) {
        self.batches[batch].short.extend(objects.iter().map(|short| short.object));
    }
}

impl World {
    /// Takes every file that is created, as opposed to an object that is published.
    pub fn on_file(&mut self, sink: usize, key: &str, bytes: &[u8]) -> Result<(), Violation> {
        let folder = key.rsplit_once('/').map_or("", |(folder, _)| folder);
        let outcome = match key.split('/').collect::<Vec<_>>()[..] {
            [.., "_SUCCESS"] => self.on_marker(key, bytes),
            [_, _, topic, "topic.json"] => parse(bytes).map(|file| self.on_topic_file(topic, &file)),
            [_, _, topic, id, "all", _] => self.on_topic_entry(sink, folder, (topic, id), bytes),
            [_, _, topic, id, index, _] => self.on_partition_entry(sink, folder, (topic, id, index), bytes),
            _ => Ok(()),
        };
        outcome.map_err(|fault| format!("{key} {fault}"))
    }

    fn on_topic_file(&mut self, topic: &str, file: &TopicFile) {
        if file.version == 2 {
            self.audit.begun_shared.insert(topic.to_owned());
        }
    }

    fn on_partition_entry(
        &mut self,
        sink: usize,
        folder: &str,
        (topic, id, index): (&str, &str, &str),
        bytes: &[u8],
    ) -> Result<(), Violation> {
        let PartitionEntry { number, kind, start, end, live_topic_id, layout, skipped, shortfall, objects } =
            parse(bytes)?;
        let id = live_topic_id.as_deref().unwrap_or(id);
        let log = index.parse().ok().and_then(|index| self.kafka.log_named(topic, id, index));
        let log = log.ok_or("is for a partition that never was")?;
        self.check_right_to_write(sink, log)?;

        let ledger = self.audit.ledgers.entry(log).or_default();
        let known = ledger.folder.get_or_insert_with(|| folder.to_owned());
        if known != folder {
            return Err(format!("is a second ledger for the log of {known}"));
        } else if self.audit.begun_shared.contains(topic) {
            return Err("is a partition's entry in a topic that began with one ledger".into());
        } else if ledger.entries.iter().any(|entry| entry.kind == "closed") {
            return Err("follows a closing entry".into());
        } else if number != ledger.entries.len() {
            return Err("does not follow the entry before it".into());
        }
        if let Some(batch) = ledger.entries.last().map(|head| head.batch) {
            self.audit.note_shortfall(batch, &shortfall);
        }
        if kind == "closed" {
            self.audit.give_cause(&self.kafka.logs[log].partition, &[Reason::UnreadableLedger]);
        }
        let ranges = vec![(log, start..end)];
        let batch = self.audit.add_batch(Batch { ranges, layout, skipped, objects, short: BTreeSet::new() });
        let (has_live_id, notes_shortfall) = (live_topic_id.is_some(), !shortfall.is_empty());
        let entry = Entry { number, is_shared: false, sink, kind, start, end, has_live_id, notes_shortfall, batch };
        self.append(log, entry)
    }

    /// Holds an entry to what both scopes demand.
    pub(super) fn append(&mut self, log: usize, entry: Entry) -> Result<(), Violation> {
        self.note_kind(&entry, log);
        let partition = &self.kafka.logs[log].partition;
        let halted_at = self.audit.ledgers.get(&log).and_then(|ledger| ledger.halted_at);
        if entry.kind == "records" && halted_at.is_some_and(|offset| !self.audit.was_moved_to_or_past(log, offset)) {
            return Err(format!("goes on after a cut of {partition} that was reported, with no reset"));
        }
        let ledger = self.audit.ledgers.entry(log).or_default();
        let end = ledger.entries.last().map_or(entry.start, |head| head.end);
        if entry.start < end {
            return Err(format!("declares again offset {} of {partition}", entry.start));
        } else if entry.start > end || entry.end < entry.start {
            return Err(format!("does not follow the entry before it, in {partition}"));
        }
        if entry.kind == "logCut" {
            ledger.halted_at = Some(entry.end);
        }
        ledger.entries.push(entry);
        Ok(())
    }

    /// One topic has one sink, until that is deleted and another adopts it. The first one's late writes still arrive.
    pub(super) fn check_right_to_write(&self, sink: usize, log: usize) -> Result<(), &'static str> {
        let succeeds = |heir: usize, dead: usize| self.sinks[heir].adopts.is_some() && self.sinks[dead].is_deleted;
        let mut ledgers = self.audit.ledgers.iter().filter(|&(&other, _)| self.kafka.are_of_one_topic(other, log));
        let is_shared = ledgers.any(|(_, ledger)| {
            let other = ledger.entries[0].sink;
            other != sink && !succeeds(sink, other) && !succeeds(other, sink)
        });
        if is_shared { Err("was written by a second sink") } else { Ok(()) }
    }

    fn note_kind(&mut self, entry: &Entry, log: usize) {
        let (batch, head) = (&self.audit.batches[entry.batch], self.audit.entries(log).last());
        let has_schemas =
            |pair: &[Object]| pair[0].key.rsplit_once('/').unzip().0 == pair[1].key.rsplit_once('/').unzip().0;
        let is_plain = batch.layout.as_ref().is_some_and(|layout| layout.side_files.is_none());
        let partition = &self.kafka.logs[log].partition;
        let lives = self.kafka.topic(&partition.topic).map_or(0, |topic| topic.lives);
        for (has_happened, name) in [
            (entry.kind == "shortfall", "a replay that fell short"),
            (entry.kind == "logCut" && !entry.notes_shortfall, "a cut"),
            (entry.kind == "logCut" && entry.notes_shortfall, "a cut below an unpublished head"),
            (entry.kind == "moved" && entry.start < entry.end, "a forward move"),
            (entry.kind == "offsetLoss", "a loss to retention"),
            (entry.kind == "takeover" && head.is_none(), "a takeover"),
            (entry.kind == "takeover" && head.is_some_and(|head| head.kind != "closed"), "an adoption"),
            (entry.kind == "start" && head.is_none() && entry.start > 0, "a start past the first offset"),
            (entry.kind == "closed", "a closed ledger"),
            (entry.has_live_id, "a ledger that outlived the all-zero id"),
            (lives > 1 && !self.kafka.logs[log].is_deleted, "a ledger of a re-created topic"),
            (is_plain && batch.objects.windows(2).any(has_schemas), "several schemas in a folder"),
        ] {
            self.saw_if(has_happened, name);
        }
    }
}

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Violation> {
    serde_json::from_slice(bytes).map_err(|error| format!("cannot be read: {error}"))
}
