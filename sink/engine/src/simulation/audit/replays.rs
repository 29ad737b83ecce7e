//! Which entries a worker's replays are for. One replay may read several partitions.

use std::collections::BTreeSet;

use s3sink_api::spec::Scope;

use super::ledgers::Entry;
use crate::simulation::world::World;
use crate::{Lane, Read};

impl World {
    /// The batch that a reading is to finish, if it is a replay.
    pub fn replayed_batch(&self, read: &Read) -> Option<usize> {
        self.replayed_entry(read).map(|entry| entry.batch)
    }

    pub fn replays_of(&self, worker: usize) -> usize {
        let streams = self.workers[worker].streams.iter().filter(|stream| stream.read.lane == Lane::Replay);
        let mut batches = BTreeSet::new();
        streams.filter(|stream| stream.batch.is_none_or(|batch| batches.insert(batch))).count()
    }

    pub fn note_replay(&mut self, worker: usize, read: &Read) {
        let Some(entry) = self.replayed_entry(read) else { return };
        let (worker, is_below_head) = (&self.workers[worker], self.audit.is_below_head(entry.batch));
        let is_owned = worker.engine.owned().any(|owned| *owned == read.partition);
        for (has_happened, name) in [
            (!is_owned, "a replay of another worker's partitions"),
            (is_below_head, "a replay of an entry below the head"),
            (worker.scope == Scope::Topic && !entry.is_shared, "a switch with an unfinished head"),
        ] {
            self.saw_if(has_happened, name);
        }
    }

    fn replayed_entry(&self, read: &Read) -> Option<&Entry> {
        let log = self.kafka.log_named(&read.partition.topic, &read.topic_id.0, read.partition.index);
        let entries = self.audit.entries(log.filter(|_| read.lane == Lane::Replay)?);
        entries.iter().rfind(|entry| entry.kind == "records" && entry.start <= read.from.0)
    }
}
