//! What happens to the workers, the group and the topic during a storm.

use super::topic::{self, Topic};
use super::worker::Worker;
use super::world::World;
use crate::engine::Event;
use crate::engine::ledger::CommitNote;

impl World {
    pub fn strike(&mut self) {
        let (worker, partition) = (self.random.usize(..self.workers.len()), self.random.usize(..self.owners.len()));
        let life = self.workers[worker].life;
        match self.random.u8(..32) {
            0..=5 => self.crash(worker),
            6..=8 => self.workers[worker].is_frozen = true,
            9..=13 => self.workers[worker].is_frozen = false,
            // The group gives up on the owner, which may not hear of it for a long time.
            14..=17 => self.assign(partition, life),
            18..=20 => {
                let grace_ms = self.random.u64(..3_000);
                self.tell(life, Event::Revoked { partitions: vec![Topic::partition(partition)], grace_ms });
            }
            21 => self.evict_zombies(),
            22..=25 => self.compact(partition),
            26 | 27 => self.expire(partition),
            28 => self.topic.logs[partition].committed = None,
            29 => self.reset_backward(partition),
            30 => self.now.wall_ms += self.random.i64(-100_000..4_000_000),
            _ if self.random.u8(..4) == 0 => {
                self.topic = Topic::new(self.topic.life + 1, self.owners.len());
                self.saw("a second topic id");
            }
            _ => self.announce_topic(life),
        }
    }

    /// Its requests that are on their way still arrive.
    fn crash(&mut self, worker: usize) {
        self.last_life += 1;
        let successor = Worker::start(self.last_life, &mut self.random, &self.disks, &mut self.bucket.audit);
        let dead = std::mem::replace(&mut self.workers[worker], successor);
        self.count_flushes(&dead);
        for partition in 0..self.owners.len() {
            if self.owners[partition] == dead.life {
                self.assign_to_anyone(partition);
            }
        }
    }

    pub fn assign_to_anyone(&mut self, partition: usize) {
        let life = self.workers[self.random.usize(..self.workers.len())].life;
        self.assign(partition, life);
    }

    fn assign(&mut self, partition: usize, life: u64) {
        self.owners[partition] = life;
        let id = Topic::partition(partition);
        let has_it = |worker: &Worker| worker.life == life && worker.engine.owned().any(|owned| *owned == id);
        if !self.workers.iter().any(has_it) {
            self.tell(life, Event::Assigned(vec![id]));
        }
    }

    pub fn evict_zombies(&mut self) {
        for life in self.workers.iter().map(|worker| worker.life).collect::<Vec<_>>() {
            let lost = (0..self.owners.len()).filter(|&partition| self.owners[partition] != life);
            self.tell(life, Event::Revoked { partitions: lost.map(Topic::partition).collect(), grace_ms: 0 });
        }
    }

    pub fn announce_topic(&mut self, life: u64) {
        self.tell(life, Event::TopicSeen(topic::NAME.into(), self.topic.id()));
    }

    fn compact(&mut self, partition: usize) {
        let slots = &mut self.topic.logs[partition].slots;
        let from = self.random.usize(..=slots.len());
        for slot in slots[from..].iter_mut().take(40) {
            slot.is_compacted |= self.random.u8(..3) == 0;
        }
    }

    /// Retention overtakes the sink only in runs where the sink is told to go on after that.
    fn expire(&mut self, partition: usize) {
        let (id, log) = (self.topic.id(), &mut self.topic.logs[partition]);
        let is_current =
            |(_, metadata): &&(i64, String)| CommitNote::parse(metadata).is_some_and(|note| note.topic_id == id);
        let stored = log.committed.as_ref().filter(is_current).map_or(0, |&(offset, _)| offset);
        let furthest = if self.bucket.audit.may_lose_to_retention { log.end() } else { stored };
        log.start = log.start.max(self.random.i64(0..=furthest));
    }

    fn reset_backward(&mut self, partition: usize) {
        let (id, log) = (self.topic.id(), &mut self.topic.logs[partition]);
        if let Some((offset, metadata)) = &mut log.committed
            && CommitNote::parse(metadata).is_some_and(|note| note.topic_id == id)
        {
            (*offset, *metadata) = (self.random.i64(0..=*offset), String::new());
        }
    }
}
