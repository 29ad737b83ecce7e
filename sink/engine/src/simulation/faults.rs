//! What happens to the workers, the registry and the store during a storm.

use std::time::Duration;

use s3sink_ledger::PartitionId;

use super::network::{Flight, Leg};
use super::plan::{Markers, Rival, one_in, pick};
use super::registry::{self, Answer, RARE, SCHEMAS};
use super::sink::Sink;
use super::world::World;
use crate::{Event, Request, StoreRequest};

impl World {
    pub fn strike(&mut self) {
        let index = self.random.usize(..self.workers.len());
        let (life, sink) = (self.workers[index].life, self.workers[index].sink);
        match self.random.u8(..56) {
            0..=5 => self.restart_worker(index),
            6..=8 => self.workers[index].is_frozen = true,
            9..=14 => self.workers[index].is_frozen = false,
            15..=18 => self.draw_partitions(sink).into_iter().for_each(|it| self.assign_to_anyone(sink, it)),
            19..=21 => {
                let (partitions, grace_ms) = (self.draw_partitions(sink), self.random.u64(..3_000));
                self.tell(life, Event::Revoked { partitions, grace: Duration::from_millis(grace_ms) });
            }
            22 => self.evict_zombies(),
            23..=25 => self.workers[index].wants_discovery = true,
            26..=28 => self.disturb_stream(index),
            29 | 30 => {
                let resident_bytes = self.workers[index].meter.draw_resident(&mut self.random);
                self.tell(life, Event::Resident(resident_bytes));
            }
            31 => self.move_wall_clock(),
            32 | 33 | 38 | 39 if self.plan.has_schemas => self.disturb_registry(index),
            34 if self.plan.has_outages => self.store_down_until_ms = self.now_ms + self.random.u64(..400_000),
            35 | 36 => self.advance_rivalry(),
            37 if self.plan.changes_topics && self.sinks[sink].topics == self.plan.topics => {
                self.sinks[sink].topics += 1;
                self.restart_sink(sink);
                self.saw("a topic selected by an edit");
            }
            _ => self.disturb_kafka(sink),
        }
    }

    /// A long leap stands for `s3.stateRetention`, which no request is delayed for.
    fn move_wall_clock(&mut self) {
        let leap_ms = self.random.i64(-100_000..4_000_000);
        self.leap(leap_ms);
        let is_create =
            |flight: &Flight| matches!(flight.leg, Leg::Out(_, Request::Store(StoreRequest::Create { .. })));
        if leap_ms > 3_000_000 && !self.flights.iter().any(is_create) {
            self.leap(leap_ms);
            self.prune();
        }
    }

    /// A storm is over in a minute or so, and would seldom see a marker fall due.
    pub fn hurry_markers(&mut self) {
        let Some(Markers { period_ms, grace_ms, .. }) = self.plan.markers else { return };
        if one_in(&mut self.random, 100) {
            let leap_ms = self.random.i64(-period_ms / 4..period_ms + grace_ms);
            self.leap(leap_ms);
        }
    }

    fn leap(&mut self, leap_ms: i64) {
        self.now.wall_ms += leap_ms;
        self.latest_wall_ms = self.latest_wall_ms.max(self.now.wall_ms);
        tracing::info!(leap_ms, wall_ms = self.now.wall_ms, "the wall clock leaps");
    }

    /// One of the sink's partitions, or now and then all.
    fn draw_partitions(&mut self, sink: usize) -> Vec<PartitionId> {
        let all: Vec<_> = self.sinks[sink].owners.keys().cloned().collect();
        if all.is_empty() || one_in(&mut self.random, 6) { all } else { vec![pick(&mut self.random, &all)] }
    }

    fn disturb_stream(&mut self, index: usize) {
        let worker = &mut self.workers[index];
        let Some(stream) = self.random.choice(&mut worker.streams) else { return };
        if self.random.bool() {
            stream.silent_until_ms = self.now_ms + self.random.u64(..200_000);
            self.saw("a silent broker");
        } else if worker.engine.wants_input(stream.read.lane)
            && let Some(failure) = stream.fail()
        {
            worker.meter.on_input(stream.read.lane, &failure);
            worker.engine.apply(Event::Input(stream.read.stream, failure), self.now);
            self.saw("a failed read");
        }
    }

    pub fn disturb_registry(&mut self, index: usize) {
        if self.plan.withholds_schema {
            self.rare_schema = Answer::Unavailable;
        } else if self.plan.removes_schema {
            self.rare_schema = pick(&mut self.random, &[Answer::Unknown, Answer::Unknown, Answer::Schema]);
            self.audit.has_removed_schema = true;
        }
        let answer = pick(&mut self.random, &[Answer::Pending, Answer::Unavailable]);
        registry::answer(&self.workers[index].schemas, pick(&mut self.random, &SCHEMAS), answer);
    }

    /// In a storm, a schema may take longer.
    pub fn answer_for_registry(&mut self, index: usize) {
        for id in SCHEMAS.into_iter().filter(|_| self.plan.has_schemas) {
            let answer = match id {
                _ if self.is_stormy && one_in(&mut self.random, 4) => Answer::Pending,
                RARE => self.rare_schema,
                _ => Answer::Schema,
            };
            registry::answer(&self.workers[index].schemas, id, answer);
        }
    }

    /// The second sink arrives. After that, the one that it adopts is deleted.
    pub fn advance_rivalry(&mut self) {
        match (self.plan.rival, self.sinks.len()) {
            (Some(rival), 1) => {
                let adopts = (rival == Rival::Heir).then_some(self.sinks[0].group);
                self.sinks.push(Sink { adopts, topics: self.sinks[0].topics, ..Sink::new("second", &self.plan) });
                (0..self.random.usize(1..=2)).for_each(|_| self.start_worker(1));
                self.rebalance();
            }
            (Some(Rival::Heir), _) => self.delete_sink(0),
            _ => {}
        }
    }

    /// Another program writes to the key just before the sink does.
    pub fn plant(&mut self, key: &str) {
        self.give_cause_at(key);
        self.bucket.foreign.insert(key.to_owned());
    }
}
