//! Whatever says that a partition is stored through some time, an entry, a report or a marker, says the truth.

use s3sink_ledger::PartitionId;

use super::Violation;
use crate::simulation::kafka::Kind;
use crate::simulation::world::World;

impl World {
    /// Of a position, in one entry and the next.
    pub(super) fn check_through(&mut self, log: usize, old: Option<i64>, new: Option<i64>) -> Result<(), Violation> {
        if new < old {
            return Err(format!("takes {} back from {old:?} to {new:?}", self.kafka.logs[log].partition));
        }
        new.filter(|_| new > old).map_or(Ok(()), |through_ms| self.check_stored_through(log, through_ms))
    }

    pub fn check_reported_through(&mut self) -> Result<(), Violation> {
        let reports = self.workers.iter().flat_map(|worker| worker.engine.reports());
        let claims = reports.filter_map(|report| {
            let through_ms = report.through?.as_millisecond();
            // A report does not say which life of a topic it means.
            self.kafka.topic(&report.topic).filter(|topic| topic.lives == 1)?;
            Some((self.kafka.log_of(&PartitionId { topic: report.topic.into(), index: report.partition })?, through_ms))
        });
        for (log, through_ms) in claims.collect::<Vec<_>>() {
            self.check_stored_through(log, through_ms).map_err(|fault| format!("a report {fault}"))?;
        }
        Ok(())
    }

    pub(super) fn check_stored_through(&mut self, log: usize, through_ms: i64) -> Result<(), Violation> {
        self.check_arrivals(log, through_ms).map_err(|fault| {
            format!("says too early that {} is stored through {through_ms}: {fault}", self.kafka.logs[log].partition)
        })
    }

    fn check_arrivals(&mut self, log: usize, through_ms: i64) -> Result<(), Violation> {
        if through_ms > self.latest_wall_ms {
            return Err("that time has not come".into());
        }
        // One of that very millisecond may have come after the question.
        let (slots, records) = (&self.kafka.logs[log].slots, &self.kafka.records);
        let arrived = &slots[..slots.partition_point(|&id| records[id].arrived_ms < through_ms)];
        let mut arrived = arrived.iter().map(|&id| &records[id]);
        let last = arrived.rfind(|it| !it.is_compacted && !matches!(it.kind, Kind::Marker | Kind::Aborted));
        let Some(offset) = last.map(|record| record.offset) else { return Ok(()) };
        let entries = self.audit.entries(log);
        if entries.last().is_none_or(|head| head.end <= offset) {
            return Err(format!("offset {offset} had arrived, and is in no entry"));
        }
        self.check_entries(log, entries.partition_point(|entry| entry.start <= offset))
    }
}
