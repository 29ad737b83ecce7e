//! Every offset that the ledger has passed is stored, or else the model gave a reason and the ledger says so.

use std::ops::Range;

use s3sink_api::spec::{Isolation, OnBadRecord, OnOffsetLoss, OnTombstone, StartFrom};

use super::Violation;
use super::ledgers::Entry;
use super::objects::{Part, is_dead_letters};
use crate::Commit;
use crate::simulation::kafka::{Kind, Produced};
use crate::simulation::registry::RARE;
use crate::simulation::sink::START_AT_MS;
use crate::simulation::world::World;

impl World {
    /// The group's offset never passes a record that is not stored. Gives the log, and the index of the entry that it
    /// settles among the log's.
    pub fn check_commit(&mut self, commit: &Commit) -> Result<(usize, usize), Violation> {
        let Commit { partition, offset, metadata } = commit;
        let (id, is_shared, number) = match metadata.split([':', '@']).collect::<Vec<_>>()[..] {
            ["s3sink", "1", id, ledger, number] => (id, ledger.ends_with(".all"), number.parse()),
            ["s3sink", "1", id, number] => (id, false, number.parse()),
            _ => return Err(format!("{commit:?} has no note")),
        };
        let is_named = |it: &Entry| it.is_shared == is_shared && number == Ok(it.number) && it.end == offset.0;
        let log = self.kafka.log_named(&partition.topic, id, partition.index);
        let settled = log.and_then(|log| Some((log, self.audit.entries(log).iter().rposition(is_named)?)));
        let (log, index) = settled.ok_or_else(|| format!("{commit:?} is not in the ledger"))?;
        self.check_entries(log, index + 1)?;
        Ok((log, index))
    }

    /// Each entry proves the one before it published, also where no commit followed.
    pub fn check_all_ledgers(&mut self) -> Result<(), Violation> {
        let mut logs = 0..self.kafka.logs.len();
        logs.try_for_each(|log| self.check_entries(log, self.audit.entries(log).len().saturating_sub(1)))
    }

    /// For each of its partitions.
    pub(super) fn check_batch(&mut self, batch: usize) -> Result<(), Violation> {
        let logs: Vec<_> = self.audit.batches[batch].ranges.iter().map(|&(log, _)| log).collect();
        logs.into_iter().try_for_each(|log| {
            self.check_entries(log, self.audit.entries(log).partition_point(|it| it.batch <= batch))
        })
    }

    pub(super) fn check_entries(&mut self, log: usize, count: usize) -> Result<(), Violation> {
        let Some(ledger) = self.audit.ledgers.get_mut(&log) else { return Ok(()) };
        let unchecked = ledger.checked..count;
        ledger.checked = ledger.checked.max(count);
        for number in unchecked {
            let (partition, entry) = (&self.kafka.logs[log].partition, &self.audit.entries(log)[number]);
            let batch = &self.audit.batches[entry.batch];
            self.check_entry(log, number)
                .map_err(|fault| format!("in {partition}, {fault}: {entry:?} of {batch:?}"))?;
        }
        Ok(())
    }

    fn check_entry(&self, index: usize, number: usize) -> Result<(), Violation> {
        let (log, entries) = (&self.kafka.logs[index], self.audit.entries(index));
        let (entry, next) = (&entries[number], entries.get(number + 1));
        let was_asked_for = self.audit.moves.contains(&(index, entry.end));
        let first = if number == 0 { 0 } else { entry.start };
        for offset in first..entry.end.min(log.end()) {
            let id = log.slots[offset as usize];
            let record = &self.kafka.records[id];
            let is_explained = match entry.kind.as_str() {
                "records" if offset >= entry.start => {
                    self.check_record(id, entry, next).map_err(|fault| format!("offset {offset} {fault}"))?;
                    true
                }
                "start" => self.is_before_start(id, entry.sink),
                "takeover" | "moved" => was_asked_for,
                "offsetLoss" => offset < log.start && self.may_continue(),
                _ => false,
            };
            if !is_explained {
                return Err(format!("offset {offset} ({:?}) is not stored, and nobody asked for that", record.kind));
            }
        }
        match self.audit.missing_objects(entry.batch).next() {
            Some(object) => Err(format!("{} is not stored, and no shortfall says so", object.key)),
            None => Ok(()),
        }
    }

    /// Whether `kafka.start` leaves the record out, or it was gone before the sink came.
    fn is_before_start(&self, id: usize, sink: usize) -> bool {
        let record = &self.kafka.records[id];
        let log = &self.kafka.logs[record.log];
        let is_selected_later = *log.partition.topic == *self.kafka.topics[self.plan.topics].name;
        // An heir goes on with the start that it inherits.
        let mut sinks = (0..self.sinks.len()).filter(|&other| other == sink || self.sinks[sink].adopts.is_some());
        let is_left_out = match self.plan.start {
            StartFrom::Latest => sinks.any(|sink| {
                self.sinks[sink].first_start.is_none_or(|start| {
                    id < start.records || (is_selected_later && record.timestamp_ms < start.wall_ms)
                })
            }),
            StartFrom::Timestamp => record.timestamp_ms < START_AT_MS,
            StartFrom::Earliest | StartFrom::Committed => false,
        };
        is_left_out || record.offset < log.start || record.is_compacted || record.is_after_cut
    }

    fn check_record(&self, id: usize, entry: &Entry, next: Option<&Entry>) -> Result<(), &'static str> {
        let (record, batch) = (&self.kafka.records[id], &self.audit.batches[entry.batch]);
        let layout = batch.layout.as_ref().ok_or("is in an entry with no layout")?;
        let is_hidden = record.kind == Kind::Aborted && layout.isolation == Isolation::ReadCommitted;
        let may_be_bad = record.kind == Kind::Bad || (self.audit.has_removed_schema && record.schema == Some(RARE));
        let Some(key) = self.audit.object_with(id, Part::Value) else {
            let is_left_out = match record.kind {
                Kind::Marker => true,
                Kind::Tombstone => layout.on_tombstone == OnTombstone::Skip,
                Kind::Good | Kind::Aborted if layout.row_of(&record.text).is_none() => true,
                _ => is_hidden || (may_be_bad && layout.on_bad_record == OnBadRecord::Skip && batch.skipped > 0),
            };
            return if is_left_out || self.is_lost_with_cause(record, entry, next) {
                Ok(())
            } else {
                Err("is not stored")
            };
        };
        if is_hidden {
            return Err("was aborted, but is stored");
        }
        if is_dead_letters(key) {
            let place = (self.kafka.logs[record.log].partition.clone(), record.offset);
            let is_listed = self.sinks[entry.sink].policies.skip.contains(&place);
            // A replay goes by the offsets in the entry, whichever records have them now.
            let is_replayed_anew = record.is_behind_reader || record.is_compacted;
            return match is_listed || (may_be_bad && layout.on_bad_record == OnBadRecord::DeadLetter) {
                _ if is_replayed_anew => Ok(()),
                false => Err("is a dead letter for no reason"),
                true if self.plan.forwards && !self.audit.forwarded.contains(&id) => Err("was not forwarded"),
                true => Ok(()),
            };
        }
        if matches!(record.kind, Kind::Bad | Kind::Tombstone) {
            return Err("is stored as data");
        }
        let lacks = |part| self.audit.object_with(id, part).is_none();
        let lacks_side = (layout.side_files.as_ref())
            .is_some_and(|files| lacks(Part::Key) || (files.headers.is_some() && lacks(Part::Headers)));
        match lacks_side && !self.is_lost_with_cause(record, entry, next) {
            true => Err("is not stored in its side files"),
            false => Ok(()),
        }
    }

    fn is_lost_with_cause(&self, record: &Produced, entry: &Entry, next: Option<&Entry>) -> bool {
        // No worker need ever have seen these.
        if record.is_compacted || record.is_behind_reader {
            return true;
        }
        let (log, batch) = (&self.kafka.logs[record.log], &self.audit.batches[entry.batch]);
        // A client does not say where the log was cut, so whatever the head lacks of it is given up. In a topic's
        // ledger that may be done by the owner of another partition, who cannot write down the cut.
        let is_cut_noted = next.is_some_and(|next| next.kind == "logCut" && next.notes_shortfall);
        let is_cut_in_shared = entry.is_shared && batch.ranges.len() > 1 && log.was_cut_within(entry.start..entry.end);
        let is_given_up = (is_cut_noted && !log.cuts.is_empty()) || is_cut_in_shared;
        // Retention takes a partition's own records, but an object that comes out differently is given up whole.
        let is_accepted = self.may_continue() && (record.offset < log.start || self.has_changed(&batch.ranges));
        // The worker may have died between its replay and the entry that notes the shortfall.
        let records_in = |key: &str| self.audit.objects.get(key).copied();
        let is_short = batch.objects.iter().any(|it| records_in(&it.key).is_some_and(|has| has < it.records));
        (is_given_up || is_accepted) && (is_short || !batch.short.is_empty())
    }

    /// Whether a replay of these ranges may find other records than were declared, or route them otherwise.
    pub(super) fn has_changed(&self, ranges: &[(usize, Range<i64>)]) -> bool {
        ranges.iter().any(|(log, offsets)| {
            let log = &self.kafka.logs[*log];
            self.audit.has_removed_schema || log.is_rerouted || log.was_cut_within(offsets.clone())
        })
    }

    fn may_continue(&self) -> bool {
        self.sinks.iter().any(|sink| sink.policies.on_offset_loss == OnOffsetLoss::Continue)
    }
}
