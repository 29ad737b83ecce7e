//! What a topic's ledger must keep to beyond a partition's: its positions, and its list of unfinished entries.

use std::collections::{BTreeMap, BTreeSet};

use super::forms::{Position, Range, TopicEntry};
use super::ledgers::{Batch, Entry, parse};
use super::markers::Marks;
use super::{Audit, Violation};
use crate::Pruning;
use crate::simulation::world::World;

#[derive(Default)]
pub(super) struct TopicLedger {
    folder: String,
    /// For each entry: its batch, and the life of the newest worker when it was created.
    entries: Vec<(usize, u64)>,
    /// These two are the head's.
    positions: BTreeMap<i32, Position>,
    unfinished: BTreeSet<usize>,
    pub marks: Marks,
}

impl Audit {
    /// The entries of this folder that its head lists as unfinished. A partition's ledger has no such list.
    pub fn unfinished_in(&self, folder: &str) -> impl Iterator<Item = usize> {
        self.topic_ledger_in(folder).into_iter().flat_map(|ledger| ledger.unfinished.iter().copied())
    }

    pub(super) fn unfinished_batches(&self) -> impl Iterator<Item = usize> {
        let ledgers = self.topic_ledgers.values();
        ledgers.flat_map(|ledger| ledger.unfinished.iter().map(|&number| ledger.entries[number].0))
    }

    /// Whether this batch is in a topic's ledger, and has a later entry behind it.
    pub(super) fn is_below_head(&self, batch: usize) -> bool {
        let mut ledgers = self.topic_ledgers.values();
        ledgers.any(|ledger| ledger.entries.iter().rev().skip(1).any(|&(other, _)| other == batch))
    }

    pub fn on_lost_race(&mut self, bytes: &[u8]) {
        self.outrun.extend(parse::<TopicEntry>(bytes).map(|entry| entry.token));
    }

    /// Only old entries are pruned, and a worker cannot but know of those from before its start.
    pub fn check_pruning(&self, life: u64, pruning: &Pruning) -> Result<(), Violation> {
        let Some(ledger) = self.topic_ledger_in(pruning.folder.trim_end_matches('/')) else { return Ok(()) };
        let is_exposed =
            |&&number: &&usize| ledger.entries[number].1 < life && !pruning.unfinished.contains(&(number as u64));
        match ledger.unfinished.iter().find(is_exposed) {
            Some(number) => Err(format!("entry {number} is unfinished, and would be pruned: {pruning:?}")),
            None => Ok(()),
        }
    }

    fn topic_ledger_in(&self, folder: &str) -> Option<&TopicLedger> {
        self.topic_ledgers.values().find(|ledger| ledger.folder == folder)
    }
}

impl World {
    pub(super) fn on_topic_entry(
        &mut self,
        sink: usize,
        folder: &str,
        (topic, id): (&str, &str),
        bytes: &[u8],
    ) -> Result<(), Violation> {
        let mut entry: TopicEntry = parse(bytes)?;
        let id = entry.live_topic_id.as_deref().unwrap_or(id);
        let log_of = |index| self.kafka.log_named(topic, id, index).ok_or("is for a partition that never was");
        let indexes = entry.positions.keys().copied().chain(entry.ranges.iter().map(|range| range.partition));
        let logs = indexes.map(|index| Ok((index, log_of(index)?))).collect::<Result<BTreeMap<_, _>, &str>>()?;
        let first_log = log_of(0)?;
        self.check_right_to_write(sink, first_log)?;

        let ledger = self.audit.topic_ledgers.entry(first_log).or_default();
        if ledger.entries.is_empty() {
            ledger.folder = folder.to_owned();
        }
        if ledger.folder != folder {
            return Err(format!("is a second ledger for the topic of {}", ledger.folder));
        } else if entry.number != ledger.entries.len() {
            return Err("does not follow the entry before it".into());
        }
        let before = std::mem::replace(&mut ledger.positions, entry.positions.clone());
        let batch = self.declare(sink, first_log, &mut entry, &logs)?;
        check_positions(&before, &entry)?;
        self.check_unfinished(first_log, &entry, batch)?;
        for (index, position) in &entry.positions {
            self.check_through(logs[index], before.get(index).and_then(|it| it.through_ms), position.through_ms)?;
        }
        self.check_marking(first_log, &entry)?;

        let has_objects = !self.audit.batches[batch].objects.is_empty();
        self.saw_if(has_objects && entry.ranges.len() > 1, "a batch of several partitions");
        self.saw_if(has_objects && self.audit.outrun.contains(&entry.token), "a lost race followed by a retry");
        self.saw_if(entry.ranges.is_empty(), "an entry with no range");
        self.share_causes();
        Ok(())
    }

    /// Adds each range to its log's entries. Gives their batch, which takes the layout and the objects.
    fn declare(
        &mut self,
        sink: usize,
        first_log: usize,
        entry: &mut TopicEntry,
        logs: &BTreeMap<i32, usize>,
    ) -> Result<usize, Violation> {
        let records = entry.ranges.iter().filter(|range| range.kind == "records").count();
        if (records > 0 && records < entry.ranges.len()) || (records == 0 && !entry.objects.is_empty()) {
            return Err("is neither a batch of records nor free of them".into());
        }
        let short_batch = self.note_shared_shortfall(first_log, entry)?;
        let batch = self.audit.add_batch(Batch {
            ranges: entry.ranges.iter().map(|range| (logs[&range.partition], range.start..range.end)).collect(),
            layout: entry.layout.take(),
            skipped: entry.skipped,
            objects: std::mem::take(&mut entry.objects),
            short: BTreeSet::new(),
        });
        self.audit.topic_ledgers.entry(first_log).or_default().entries.push((batch, self.last_life));
        for range in &entry.ranges {
            let (log, kind) = (logs[&range.partition], range.kind.clone());
            self.check_opening(log, range)?;
            let has_waited = self.audit.entries(log).last().is_some_and(|head| Some(head.batch) == short_batch);
            if kind == "shortfall" && !has_waited {
                return Err(format!("has {range:?}, for a partition that was not waiting for that entry"));
            }
            let notes_shortfall = has_waited && (kind == "shortfall" || kind == "logCut");
            let (number, has_live_id) = (entry.number, entry.live_topic_id.is_some());
            let Range { start, end, .. } = *range;
            let view = Entry { number, is_shared: true, sink, kind, start, end, has_live_id, notes_shortfall, batch };
            self.append(log, view)?;
        }
        Ok(batch)
    }

    /// Gives the batch that fell short.
    fn note_shared_shortfall(&mut self, first_log: usize, entry: &TopicEntry) -> Result<Option<usize>, Violation> {
        let Some(shortfall) = &entry.shortfall else { return Ok(None) };
        let named = self.audit.topic_ledgers[&first_log].entries.get(shortfall.entry);
        let &(batch, _) = named.ok_or("has a shortfall of an entry that is not before it")?;
        self.audit.note_shortfall(batch, &shortfall.objects);
        self.saw_if(self.audit.batches[batch].ranges.len() > 1, "a shortfall in a batch of several partitions");
        Ok(Some(batch))
    }

    /// A partition has one ledger at a time, and comes into the topic's with a range that holds no records.
    fn check_opening(&self, log: usize, range: &Range) -> Result<(), Violation> {
        let (head, topic) = (self.audit.entries(log).last(), &*self.kafka.logs[log].partition.topic);
        let is_opening = matches!(&*range.kind, "start" | "takeover") && range.start == range.end;
        let is_sound = match head {
            Some(head) if head.is_shared => !matches!(&*range.kind, "start" | "closed"),
            // The log may be cut, or the offset moved, between the two ledgers.
            Some(head) if head.kind == "closed" => is_opening || matches!(&*range.kind, "moved" | "logCut"),
            None if self.audit.begun_shared.contains(topic) => is_opening,
            _ => return Err(format!("has {range:?}, though that partition's own ledger is not closed")),
        };
        if is_sound { Ok(()) } else { Err(format!("has {range:?}, which cannot follow {head:?}")) }
    }

    /// Nobody looks at an entry again once it is off the list.
    fn check_unfinished(&mut self, first_log: usize, entry: &TopicEntry, batch: usize) -> Result<(), Violation> {
        let ledger = self.audit.topic_ledgers.entry(first_log).or_default();
        let mut open = std::mem::replace(&mut ledger.unfinished, entry.unfinished.clone());
        if !self.audit.batches[batch].objects.is_empty() {
            open.insert(entry.number);
        }
        for &number in open.difference(&entry.unfinished) {
            let (batch, _) = self.audit.topic_ledgers[&first_log].entries[number];
            self.check_batch(batch).map_err(|fault| format!("calls entry {number} finished, but {fault}"))?;
        }
        let is_named = |number: usize| entry.positions.values().any(|position| position.entry == number);
        match entry.unfinished.iter().find(|&&number| !open.contains(&number) || !is_named(number)) {
            Some(number) => Err(format!("lists entry {number} as unfinished, which no partition is to recover")),
            None => Ok(()),
        }
    }
}

/// A range sets its partition's position, and all others stay as they were.
fn check_positions(before: &BTreeMap<i32, Position>, entry: &TopicEntry) -> Result<(), Violation> {
    let ranged = entry.ranges.iter().map(|range| &range.partition);
    for index in before.keys().chain(entry.positions.keys()).chain(ranged) {
        let (old, new) = (before.get(index), entry.positions.get(index));
        let range = entry.ranges.iter().find(|range| range.partition == *index);
        let follows = match (range, old, new) {
            (Some(range), _, Some(new)) => (new.next, new.entry, &new.kind) == (range.end, entry.number, &range.kind),
            (None, Some(old), Some(new)) => {
                (new.next, new.entry, &new.kind, new.leader_epoch) == (old.next, old.entry, &old.kind, old.leader_epoch)
            }
            _ => false,
        };
        if !follows {
            return Err(format!(
                "has a position that does not follow, for {index}: {new:?} from {old:?} and {range:?}"
            ));
        }
    }
    Ok(())
}
