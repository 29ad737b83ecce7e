//! The consumer groups: who is a member, and who is given which partition.

use std::time::Duration;

use s3sink_ledger::PartitionId;

use super::worker::Worker;
use super::world::World;
use crate::Event;

impl World {
    pub fn start_worker(&mut self, sink: usize) {
        self.last_life += 1;
        tracing::info!(life = self.last_life, sink, ms = self.now_ms, "a worker starts");
        let worker = Worker::start(self, sink);
        self.workers.push(worker);
        self.answer_for_registry(self.workers.len() - 1);
    }

    /// Its requests that are on their way still arrive.
    pub fn restart_worker(&mut self, index: usize) {
        let dead = self.workers.remove(index);
        tracing::info!(life = dead.life, "a worker dies");
        self.note_totals(&dead);
        self.start_worker(dead.sink);
        let orphans = self.sinks[dead.sink].owners.iter().filter(|&(_, &life)| life == dead.life);
        for partition in orphans.map(|(partition, _)| partition.clone()).collect::<Vec<_>>() {
            self.assign_to_anyone(dead.sink, partition);
        }
    }

    /// As after an edit of the spec.
    pub fn restart_sink(&mut self, sink: usize) {
        let members = self.stop_workers(sink);
        (0..members).for_each(|_| self.start_worker(sink));
        self.rebalance();
    }

    pub fn delete_sink(&mut self, sink: usize) {
        self.stop_workers(sink);
        self.sinks[sink].is_deleted = true;
    }

    fn stop_workers(&mut self, sink: usize) -> usize {
        let stopped: Vec<_> = self.workers.extract_if(.., |worker| worker.sink == sink).collect();
        stopped.iter().for_each(|worker| self.note_totals(worker));
        self.sinks[sink].owners.clear();
        stopped.len()
    }

    /// Hands out new partitions, and takes back those that are no more.
    pub fn rebalance(&mut self) {
        for sink in 0..self.sinks.len() {
            let is_gone = |partition: &PartitionId, _: &mut u64| self.kafka.log_of(partition).is_none();
            for (partition, life) in self.sinks[sink].owners.extract_if(.., is_gone).collect::<Vec<_>>() {
                let grace = Duration::from_millis(self.random.u64(..3_000));
                self.tell(life, Event::Revoked { partitions: vec![partition], grace });
            }
            for log in self.sinks[sink].logs(&self.kafka).collect::<Vec<_>>() {
                let partition = self.kafka.logs[log].partition.clone();
                if !self.sinks[sink].owners.contains_key(&partition) {
                    self.assign_to_anyone(sink, partition);
                }
            }
        }
    }

    /// An earlier owner may not hear of it for a long time.
    pub fn assign_to_anyone(&mut self, sink: usize, partition: PartitionId) {
        let members: Vec<_> = self.workers.iter().filter(|worker| worker.sink == sink).collect();
        let member = members[self.random.usize(..members.len())];
        let (life, has_it) = (member.life, member.engine.owned().any(|owned| *owned == partition));
        tracing::info!(%partition, life, "a partition is assigned");
        self.sinks[sink].owners.insert(partition.clone(), life);
        if !has_it {
            self.tell(life, Event::Assigned(vec![partition]));
        }
    }

    pub fn evict_zombies(&mut self) {
        for index in 0..self.workers.len() {
            let Worker { life, sink, ref engine, .. } = self.workers[index];
            let lost = engine.owned().filter(|partition| self.sinks[sink].owners.get(partition) != Some(&life));
            let partitions = lost.cloned().collect();
            self.tell(life, Event::Revoked { partitions, grace: Duration::ZERO });
        }
    }
}
