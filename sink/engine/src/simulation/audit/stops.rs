//! A partition stops when it must, and only then.

use s3sink_api::report::{Reason, Stop};
use s3sink_api::spec::{OnBadRecord, OnOffsetLoss, OnTombstone, StartFrom};
use s3sink_ledger::PartitionId;

use super::Violation;
use crate::Read;
use crate::simulation::kafka::Kind;
use crate::simulation::registry::{Answer, RARE};
use crate::simulation::worker::Worker;
use crate::simulation::world::World;

const STOPS: [(Reason, &str); 8] = [
    (Reason::BadRecord, "a stop at a bad record"),
    (Reason::Tombstone, "a stop at a tombstone"),
    (Reason::OffsetLoss, "a stop for a loss to retention"),
    (Reason::LogTruncated, "a stop for a cut"),
    (Reason::ForeignObject, "a stop for a foreign object"),
    (Reason::ForeignLedger, "a stop for a foreign ledger"),
    (Reason::NoCommittedOffset, "a stop for want of an offset"),
    (Reason::ReplayMismatch, "a stop for a replay that differs"),
];

fn reason_of(stop: &Stop) -> Option<(Reason, &'static str)> {
    STOPS.into_iter().find(|(reason, _)| reason.to_string() == stop.reason)
}

impl World {
    /// No stop is a false alarm. Its cause may be over by now.
    pub fn check_stops(&mut self) -> Result<(), Violation> {
        let reports = self.workers.iter().flat_map(|worker| worker.engine.reports());
        let stops = reports.filter_map(|it| Some((it.stopped?, it.topic, it.partition))).collect::<Vec<_>>();
        for (stop, topic, index) in stops {
            let partition = PartitionId { topic: topic.into(), index };
            let had_cause = |&(reason, _): &(Reason, _)| match reason {
                Reason::ForeignLedger => self.sinks.len() > 1,
                Reason::NoCommittedOffset => self.plan.start == StartFrom::Committed,
                Reason::BadRecord | Reason::ReplayMismatch if self.audit.has_removed_schema => true,
                Reason::BadRecord | Reason::Tombstone => self.plan.stops_at_records,
                _ => self.audit.causes.contains(&(partition.clone(), stop.reason.clone())),
            };
            let Some((reason, name)) = reason_of(&stop).filter(had_cause) else {
                return Err(format!("{partition} is stopped for no cause: {stop:?}"));
            };
            self.saw(name);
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

    /// Gives the stop's reason if its cause is there now.
    pub fn present_cause(&self, worker: &Worker, index: usize, stop: &Stop) -> Option<Reason> {
        let (sink, log, (reason, _)) = (&self.sinks[worker.sink], &self.kafka.logs[index], reason_of(stop)?);
        let (offset, policies) = (stop.offset.unwrap_or(-1), &sink.policies);
        let record = self.kafka.record_at(index, offset).filter(|it| !it.is_compacted && offset >= log.start);
        let is_next = self.audit.entries(index).last().is_some_and(|head| head.end == offset);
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
            Reason::OffsetLoss => offset < log.start && policies.on_offset_loss == OnOffsetLoss::Stop,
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
            Reason::ReplayMismatch => self.audit.unpublished_head(index).is_some_and(|(_, offsets)| {
                let has_changed =
                    self.audit.has_removed_schema || log.is_rerouted || log.cuts.iter().any(|&at| at < offsets.end);
                has_changed && policies.on_offset_loss == OnOffsetLoss::Stop
            }),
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
