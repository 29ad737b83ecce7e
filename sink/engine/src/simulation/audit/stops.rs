//! A partition stops when it must, and only then.

use std::ops::Range;

use s3sink_api::report::{Reason, Stop};
use s3sink_api::spec::{OnBadRecord, OnOffsetLoss, OnTombstone, Scope, StartFrom};
use s3sink_ledger::PartitionId;

use super::Violation;
use crate::Read;
use crate::simulation::kafka::Kind;
use crate::simulation::registry::{Answer, RARE};
use crate::simulation::worker::Worker;
use crate::simulation::world::World;

const STOPS: [(Reason, &str); 9] = [
    (Reason::BadRecord, "a stop at a bad record"),
    (Reason::Tombstone, "a stop at a tombstone"),
    (Reason::OffsetLoss, "a stop for a loss to retention"),
    (Reason::LogTruncated, "a stop for a cut"),
    (Reason::ForeignObject, "a stop for a foreign object"),
    (Reason::ForeignLedger, "a stop for a foreign ledger"),
    (Reason::NoCommittedOffset, "a stop for want of an offset"),
    (Reason::ReplayMismatch, "a stop for a replay that differs"),
    (Reason::UnreadableLedger, "a stop of a worker with the old scope"),
];

fn reason_of(stop: &Stop) -> Option<(Reason, &'static str)> {
    STOPS.into_iter().find(|(reason, _)| reason.to_string() == stop.reason)
}

impl World {
    /// No stop is a false alarm. Its cause may be over by now.
    pub fn check_stops(&mut self) -> Result<(), Violation> {
        let reports = self.workers.iter().flat_map(|worker| worker.engine.reports().map(|it| (it, worker.scope)));
        let stops = reports.filter_map(|(it, scope)| Some((it.stopped?, it.topic, it.partition, scope)));
        for (stop, topic, index, scope) in stops.collect::<Vec<_>>() {
            let partition = PartitionId { topic: topic.into(), index };
            let cause = (partition.clone(), stop.reason.clone());
            let (is_own, is_shared) = (self.audit.causes.contains(&cause), self.audit.shared_causes.contains(&cause));
            let had_cause = |&(reason, _): &(Reason, _)| match reason {
                Reason::ForeignLedger => self.sinks.len() > 1,
                Reason::NoCommittedOffset => self.plan.start == StartFrom::Committed,
                Reason::BadRecord | Reason::ReplayMismatch if self.audit.has_removed_schema => true,
                Reason::BadRecord | Reason::Tombstone => self.plan.stops_at_records,
                Reason::UnreadableLedger => {
                    scope == Scope::Partition && (is_own || self.audit.begun_shared.contains(&*partition.topic))
                }
                _ => is_own || is_shared,
            };
            let Some((reason, name)) = reason_of(&stop).filter(had_cause) else {
                return Err(format!("{partition} is stopped for no cause: {stop:?}"));
            };
            self.saw(name);
            self.saw_if(is_shared && !is_own, "a stop for another partition's fault");
            if reason == Reason::LogTruncated
                && let Some(log) = self.kafka.log_of(&partition).filter(|&log| !self.kafka.logs[log].cuts.is_empty())
                && let Some(ledger) = self.audit.ledgers.get_mut(&log)
                && ledger.entries.last().is_some_and(|head| Some(head.end) == stop.offset && head.kind == "records")
            {
                ledger.halted_at = stop.offset;
            }
        }
        Ok(())
    }

    /// All partitions of an unfinished entry wait for its replay. Call it when a log or the list of those has changed.
    pub fn share_causes(&mut self) {
        let mut shared = Vec::new();
        for ranges in self.audit.unfinished_batches().map(|batch| &self.audit.batches[batch].ranges) {
            let has_expired = self.plan.retention_overtakes && self.has_expired(ranges);
            let reasons = [(has_expired, Reason::OffsetLoss), (self.has_changed(ranges), Reason::ReplayMismatch)];
            for (_, reason) in reasons.into_iter().filter(|&(has_cause, _)| has_cause) {
                let partitions = ranges.iter().map(|&(log, _)| self.kafka.logs[log].partition.clone());
                shared.extend(partitions.map(|partition| (partition, reason.to_string())));
            }
        }
        self.audit.shared_causes.extend(shared);
    }

    /// Another program's object is in the way of all partitions of the batch that declared its key.
    pub fn give_cause_at(&mut self, key: &str) {
        let Some(&batch) = self.audit.declared.get(key) else { return };
        for (log, _) in self.audit.batches[batch].ranges.clone() {
            self.audit.give_cause(&self.kafka.logs[log].partition, &[Reason::ForeignObject]);
        }
    }

    fn has_expired(&self, ranges: &[(usize, Range<i64>)]) -> bool {
        ranges.iter().any(|(log, offsets)| offsets.start < self.kafka.logs[*log].start)
    }

    /// Gives the stop's reason if its cause is there now.
    pub fn present_cause(&self, worker: &Worker, index: usize, stop: &Stop) -> Option<Reason> {
        let (sink, log, (reason, _)) = (&self.sinks[worker.sink], &self.kafka.logs[index], reason_of(stop)?);
        let (offset, policies) = (stop.offset.unwrap_or(-1), &sink.policies);
        let record = self.kafka.record_at(index, offset).filter(|it| !it.is_compacted && offset >= log.start);
        let is_next = self.audit.entries(index).last().is_some_and(|head| head.end == offset);
        let unpublished = self.audit.unpublished_ranges(index);
        let is_present = match reason {
            Reason::BadRecord => {
                let lacks_schema = |schema| schema == Some(RARE) && self.rare_schema == Answer::Unknown;
                let is_bad = record.is_some_and(|record| record.kind == Kind::Bad || lacks_schema(record.schema));
                is_bad && is_next && policies.on_bad_record == OnBadRecord::Stop
            }
            Reason::Tombstone => {
                let is_tombstone = record.is_some_and(|record| record.kind == Kind::Tombstone);
                is_tombstone && is_next && policies.on_tombstone == OnTombstone::Stop
            }
            Reason::OffsetLoss => {
                let has_expired = match (unpublished, self.audit.entries(index).last()) {
                    // A late write may have brought the object for which it stopped.
                    ([_], Some(head)) => self.audit.missing_objects(head.batch).any(|it| it.first_offset < log.start),
                    ([], _) => offset < log.start,
                    _ => unpublished.chunks(1).any(|range| {
                        let at_fault = &self.kafka.logs[range[0].0].partition;
                        self.has_expired(range) && stop.message.contains(&at_fault.to_string())
                    }),
                };
                has_expired && policies.on_offset_loss == OnOffsetLoss::Stop
            }
            Reason::LogTruncated => {
                let mut marks = self.audit.entries(index).iter().rev().take_while(|entry| entry.start == offset);
                !log.cuts.is_empty() && (offset > log.end() || marks.any(|entry| entry.kind == "logCut"))
            }
            Reason::ForeignObject => self.bucket.foreign.iter().any(|key| stop.message.contains(key)),
            Reason::ForeignLedger => self
                .bucket
                .owner_of(log)
                .is_some_and(|owner| owner != worker.sink && !(sink.adopts.is_some() && self.sinks[owner].is_deleted)),
            Reason::NoCommittedOffset => sink.start == StartFrom::Committed && !sink.has_offsets(&self.kafka),
            Reason::ReplayMismatch => self.has_changed(unpublished) && policies.on_offset_loss == OnOffsetLoss::Stop,
            _ => false,
        };
        is_present.then_some(reason)
    }

    /// A worker that has heard of a cut does not read on past it, unless the ledger has it by now.
    pub fn check_read(&mut self, worker: usize, read: &Read) -> Result<(), Violation> {
        let Some((log, at, count)) = self.workers[worker].cuts_heard.remove(&read.partition) else { return Ok(()) };
        // The entry stands at the ledger's end, which may be below the cut.
        let mut entries = self.audit.entries(log).iter().enumerate();
        let is_in_ledger = entries.any(|(number, entry)| entry.kind == "logCut" && (entry.end > at || number >= count));
        if read.from.0 > at && !is_in_ledger && !self.kafka.logs[log].is_deleted {
            return Err(format!(
                "{} is read on from {}, by a worker that heard of the cut at {at}",
                read.partition, read.from
            ));
        }
        Ok(())
    }
}
