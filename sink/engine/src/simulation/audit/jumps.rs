//! Whatever a worker knows to be passed over or lost, it shows.

use s3sink_api::report::{Jump, JumpReason};
use s3sink_ledger::PartitionId;

use super::Violation;
use super::ledgers::Entry;
use crate::Read;
use crate::simulation::kafka::NO_ID;
use crate::simulation::worker::Worker;
use crate::simulation::world::World;

impl World {
    /// Those of which the worker holds records, though their topic is deleted.
    pub fn doomed_partitions(&self, worker: &Worker) -> Vec<PartitionId> {
        let is_deleted = |read: &Read| {
            let is_alive = self.kafka.topic(&read.partition.topic).is_some_and(|topic| topic.id == read.topic_id);
            !is_alive && *read.topic_id.0 != *NO_ID
        };
        let holds_records = |partition: &PartitionId| {
            let mut reports = worker.engine.owned().zip(worker.engine.reports());
            reports.any(|(id, report)| id == partition && report.read > report.stored)
        };
        let reads = worker.streams.iter().map(|stream| &stream.read).filter(|read| is_deleted(read));
        reads.map(|read| read.partition.clone()).filter(holds_records).collect()
    }

    /// A worker that has heard of the deletions shows those losses, and no others of the kind.
    pub fn check_deletions(&self, worker: &Worker, doomed: &[PartitionId]) -> Result<(), Violation> {
        let jumps = || worker.engine.jumps().filter(|jump| jump.reason == JumpReason::TopicDeleted);
        let is_for = |jump: &Jump, id: &PartitionId| *jump.topic == *id.topic && jump.partition == id.index;
        let is_counted = worker.engine.totals().records_lost.contains_key("TopicDeleted");
        if let Some(partition) = doomed.iter().find(|id| !is_counted || !jumps().any(|jump| is_for(jump, id))) {
            return Err(format!("{partition} was deleted with records read, and that is not reported"));
        }
        match jumps().find(|jump| !self.kafka.logs.iter().any(|log| log.is_deleted && is_for(jump, &log.partition))) {
            Some(jump) => Err(format!("nothing was deleted, but a worker reports {jump:?}")),
            None => Ok(()),
        }
    }

    /// The worker that has finished a partition shows every kind of jump that its entries up to `number` have made.
    pub fn check_jumps(&self, worker: &Worker, log: usize, number: usize) -> Result<(), Violation> {
        use JumpReason::*;
        let partition = &self.kafka.logs[log].partition;
        let jumps = worker.engine.jumps().filter(|it| it.partition == partition.index && *it.topic == *partition.topic);
        let jumps: Vec<_> = jumps.collect();
        for (at, entry) in self.audit.entries(log)[..=number].iter().enumerate() {
            let Entry { start, end, .. } = *entry;
            let reasons: &[JumpReason] = match entry.kind.as_str() {
                _ if entry.notes_shortfall => &[Shortfall],
                "start" if at == 0 && end > 0 => &[FirstRecord, Latest, Timestamp, TopicRecreated],
                "takeover" if at == 0 && end > 0 => &[GroupOffset, UnknownLedger],
                "moved" if start < end => &[OffsetMoved],
                "offsetLoss" => &[OffsetLoss],
                _ => continue,
            };
            // The status shows only what is notable.
            let must_be_notable =
                if at == 0 { entry.kind == "start" && end > self.kafka.logs[log].start } else { true };
            // A topic's ledger repeats the jumps of all partitions in every entry, and so keeps no others.
            if !must_be_notable && self.audit.is_shared(log, number) {
                continue;
            }
            let shows = |jump: &Jump| {
                reasons.contains(&jump.reason) && jump.to >= end && (jump.is_notable() || !must_be_notable)
            };
            if !jumps.iter().any(|jump| shows(jump)) {
                return Err(format!("{partition} does not report {entry:?}, but only {jumps:?}"));
            }
        }
        Ok(())
    }
}
