//! What a chain shows of its partitions, and what each is waiting for.

use s3sink_api::report::PartitionReport;

use super::{Chain, Lookup};
use crate::batch::Stage;
use crate::incident::Incident;
use crate::ingest::Ingest;
use crate::partition::{Partition, State};
use crate::recover::Repair;
use crate::replay::Replay;
use crate::stall::PendingWork;
use crate::tables::TableDemand;
use crate::time::Time;
use crate::writer::Ledger;

impl Chain {
    pub fn reports(&self, now: Time) -> impl Iterator<Item = PartitionReport> {
        self.partitions.iter().map(move |partition| {
            let replay = repair_of(partition, &self.repairs).and_then(Repair::replay);
            let held_since = match (partition.state.reading(), replay) {
                (Some(reading), _) => self.ingest.held_since(reading),
                (_, replay) => replay.and_then(Replay::held_since),
            };
            let replay_reader = replay.map(|replay| replay.readers.get(&partition.id.index).map(|(reader, _)| reader));
            let held_by = self.name.partition.is_none().then(|| partition.holdup(now)).flatten();
            PartitionReport { held_by, ..partition.report(held_since, replay_reader) }
        })
    }

    /// Without the columns, which belong to the topic.
    pub fn table_demand(&self) -> TableDemand {
        TableDemand {
            ledger: self.ledger.as_ref().map(|ledger| ledger.topic_id.clone()),
            head: self.ledger.as_ref().and_then(Ledger::head_number),
            leads: self.partitions.get(0).is_some(),
            counted: self.watermark.counted,
            lacking: None,
        }
    }

    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        let of_replays =
            self.replays().flat_map(Replay::readers).filter_map(|reader| reader.registry_incident.as_ref());
        let of_partitions = self.partitions.iter().flat_map(Partition::incidents);
        let of_ledger = [&self.ingest.writer.incident, &self.markers.incident, &self.watermark.incident];
        of_partitions.chain(of_replays).chain(of_ledger.into_iter().flatten())
    }
}

/// `None` while the partition has nothing to do.
///
/// Records that Kafka has not delivered are no work. A restart of the worker would not bring them.
pub(super) fn pending_work(
    partition: &Partition,
    ingest: &Ingest,
    lookup: Option<&Lookup>,
    repairs: &[Repair],
) -> Option<PendingWork> {
    let work = |doing, heard_at| Some(PendingWork { doing, since: partition.heard_at.max(heard_at) });
    if let Some(reading) = partition.state.reading() {
        let is_batch_busy = ingest.open.as_ref().is_some_and(|batch| batch.is_in_job || batch.forwards_out > 0);
        return match ingest.writer.waiting_since().filter(|_| reading.last_batch.is_some()) {
            Some(since) => Some(PendingWork { doing: "publishing", since }),
            None if reading.reader.has_work() || (is_batch_busy && reading.has_moved()) => {
                work("collecting records", ingest.heard_at)
            }
            None => None,
        };
    }
    match repair_of(partition, repairs).map(|repair| (repair.replay(), repair.heard_at)) {
        Some((Some(Replay { batch, .. }), _)) if batch.stage != Stage::Collecting => {
            Some(PendingWork { doing: "publishing", since: batch.heard_at })
        }
        Some((Some(replay), heard_at)) if replay.has_work => work("replaying a batch", heard_at),
        Some((Some(_), _)) => None,
        Some((None, heard_at)) => work("finding its position", heard_at),
        None if partition.state.is_recovering() => {
            work("finding its position", lookup.map_or(ingest.heard_at, |lookup| lookup.heard_at))
        }
        None => None,
    }
}

fn repair_of<'a>(partition: &Partition, repairs: &'a [Repair]) -> Option<&'a Repair> {
    let State::Repairing(_, entry) = partition.state else { return None };
    repairs.iter().find(|repair| repair.entry == entry)
}
