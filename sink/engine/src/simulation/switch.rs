//! The edit to `flush.scope: Topic`, which reaches the workers one by one.

use s3sink_api::spec::Scope;

use super::plan::{MOST_WORKERS, one_in};
use super::world::World;

/// Which spec a worker gets when it starts.
#[derive(Clone, Copy, PartialEq)]
pub enum Rollout {
    Old,
    /// A container that restarts in an old pod keeps the old spec.
    Either,
    New,
}

impl World {
    pub fn draw_scope(&mut self) -> Scope {
        match self.rollout {
            Rollout::Old => Scope::Partition,
            Rollout::Either if one_in(&mut self.random, 3) => Scope::Partition,
            Rollout::Either | Rollout::New => Scope::Topic,
        }
    }

    /// Call it at each step of the storm.
    pub fn roll_out(&mut self) {
        if self.plan.switches_at == Some(self.steps) {
            tracing::info!(ms = self.now_ms, "the scope is switched");
            self.rollout = Rollout::New;
            let index = self.random.usize(..self.workers.len());
            match self.workers.len() < MOST_WORKERS && self.random.bool() {
                true => self.start_worker(self.workers[index].sink),
                false => self.restart_worker(index),
            }
            self.rollout = Rollout::Either;
        } else if self.rollout == Rollout::Either && one_in(&mut self.random, 100) {
            self.replace_old_worker();
        }
    }

    pub fn end_rollout(&mut self) {
        if self.rollout == Rollout::Either {
            self.rollout = Rollout::New;
            while self.replace_old_worker() {}
        }
    }

    /// Returns whether there was one.
    fn replace_old_worker(&mut self) -> bool {
        let old = self.workers.iter().position(|worker| worker.scope == Scope::Partition);
        old.map(|index| self.restart_worker(index)).is_some()
    }
}
