//! One run: a storm of faults under load, and then a calm in which the sink must finish.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use s3sink_api::spec::StartFrom;

use super::audit::{Audit, Violation};
use super::bucket::Bucket;
use super::disk::Disks;
use super::kafka::Kafka;
use super::network::{Flight, Leg};
use super::plan::{Plan, Scopes, one_in};
use super::registry::Answer;
use super::sink::{FIRST_WALL_MS, Sink};
use super::switch::Rollout;
use super::worker::Worker;
use crate::{Event, Instant, Request, Time};

/// The things worth testing that happened in a run.
pub type Coverage = BTreeSet<&'static str>;

pub struct World {
    pub random: Rng,
    pub plan: Plan,
    pub now: Time,
    /// The steady clock, as the model counts it.
    pub now_ms: u64,
    pub latest_wall_ms: i64,
    /// The wall clock when the sink was last left to settle.
    pub calm_wall_ms: i64,
    pub steps: usize,
    pub is_stormy: bool,
    pub rollout: Rollout,

    pub kafka: Kafka,
    pub bucket: Bucket,
    pub store_down_until_ms: u64,
    pub rare_schema: Answer,
    pub disks: Arc<Disks>,
    pub sinks: Vec<Sink>,
    pub workers: Vec<Worker>,
    pub last_life: u64,
    pub flights: Vec<Flight>,

    pub audit: Audit,
    pub coverage: Coverage,
}

impl World {
    /// Unless the scopes are given, the seeds take them in turn.
    pub fn new(seed: u64, scopes: Option<Scopes>) -> Self {
        let mut random = Rng::with_seed(seed);
        let plan = Plan::draw(scopes.unwrap_or(Scopes::ALL[seed as usize % Scopes::ALL.len()]), &mut random);
        Self::with_plan(plan, random)
    }

    pub fn with_plan(plan: Plan, random: Rng) -> Self {
        let mut world = Self {
            random,
            plan,
            now: Time { steady: Instant::START, wall_ms: FIRST_WALL_MS },
            now_ms: 0,
            latest_wall_ms: FIRST_WALL_MS,
            calm_wall_ms: FIRST_WALL_MS,
            steps: 0,
            is_stormy: true,
            rollout: if plan.scopes == Scopes::Topic { Rollout::New } else { Rollout::Old },
            kafka: Kafka::new(plan.topics + 1),
            bucket: Bucket::default(),
            store_down_until_ms: 0,
            rare_schema: Answer::Schema,
            disks: Arc::default(),
            sinks: vec![Sink::new("first", &plan)],
            workers: Vec::new(),
            last_life: 0,
            flights: Vec::new(),
            audit: Audit::default(),
            coverage: Coverage::new(),
        };
        world.disks.are_faulty.store(plan.has_faulty_disks, Relaxed);
        world.make_history();
        (0..plan.workers).for_each(|_| world.start_worker(0));
        world.rebalance();
        world
    }

    /// What is in Kafka before the sink is made.
    fn make_history(&mut self) {
        for topic in 0..self.plan.topics + usize::from(self.plan.changes_topics) {
            if !self.plan.changes_topics || !one_in(&mut self.random, 3) {
                self.kafka.create(topic, self.random.usize(1..=self.plan.partitions), !self.plan.lacks_ids);
            }
        }
        let has_offsets =
            self.plan.meddles_with_offsets || (self.plan.start == StartFrom::Committed && self.random.bool());
        for log in 0..self.kafka.logs.len() {
            if self.random.bool() {
                self.produce(log);
            }
            if has_offsets && self.random.bool() {
                self.meddle(0, log);
            }
        }
    }

    /// Gives what happened, and a number that any other course of events, or any other byte in the bucket, would change.
    pub fn run(mut self) -> Result<(Coverage, u64), Violation> {
        tracing::info!(plan = ?self.plan, "the storm begins");
        for _ in 0..self.plan.steps {
            if one_in(&mut self.random, 16)
                && let Some(log) = self.random.choice(self.kafka.live_logs().collect::<Vec<_>>())
            {
                self.produce(log);
            }
            if one_in(&mut self.random, self.plan.steps_per_fault) {
                self.strike();
            }
            if one_in(&mut self.random, 32) {
                let worker = self.random.usize(..self.workers.len());
                self.answer_for_registry(worker);
            }
            if one_in(&mut self.random, 64) {
                self.rebalance();
            }
            self.ambush_shared_batch();
            self.roll_out();
            self.hurry_markers();
            self.step()?;
        }
        self.calm()?;
        self.check_all_ledgers()?;
        self.saw_if(self.disks.writes.load(Relaxed) > 0, "a spill");
        std::mem::take(&mut self.workers).iter().for_each(|worker| self.note_totals(worker));
        Ok((self.coverage, self.random.get_seed() ^ u64::from(self.bucket.checksum.finalize())))
    }

    pub fn produce(&mut self, log: usize) {
        for _ in 0..self.random.usize(..self.plan.burst) {
            self.kafka.produce(log, &self.plan, self.now.wall_ms, self.latest_wall_ms, &mut self.random);
        }
    }

    /// Returns whether anything happened.
    pub fn step(&mut self) -> Result<bool, Violation> {
        let mut is_busy = false;
        for index in 0..self.workers.len() {
            if !self.workers[index].is_frozen {
                is_busy |= self.drive(index)?;
            }
        }
        let (now_ms, workers) = (self.now_ms, &self.workers);
        // A frozen worker's requests may be on the wire already, or still in the process.
        let is_held = |flight: &Flight| {
            workers.iter().any(|worker| worker.life == flight.sender.life && worker.is_frozen)
                && (flight.due_ms.is_multiple_of(2)
                    || matches!(flight.leg, Leg::Back(..) | Leg::Out(_, Request::Work(..))))
        };
        let mut due: Vec<_> =
            self.flights.extract_if(.., |flight| flight.due_ms <= now_ms && !is_held(flight)).collect();
        self.random.shuffle(&mut due);
        let soon = self.flights.iter().filter(|flight| (now_ms..now_ms + 30).contains(&flight.due_ms));
        is_busy |= due.iter().chain(soon).any(|flight| !flight.is_routine);
        due.into_iter().try_for_each(|flight| self.land(flight))?;

        self.steps += 1;
        if self.steps.is_multiple_of(32) {
            self.check_stops()?;
            self.check_reported_through()?;
            self.saw_if(self.workers.iter().any(Worker::reports_stall), "a reported stall");
        }
        let is_waiting = !self.is_stormy || now_ms < self.store_down_until_ms;
        let longest_ms = match (is_busy, is_waiting) {
            (true, _) => 40,
            (false, false) => 500,
            (false, true) => 8_000,
        };
        let passed_ms = self.random.u64(..longest_ms);
        self.now_ms += passed_ms;
        self.now.steady += Duration::from_millis(passed_ms);
        self.now.wall_ms += passed_ms as i64;
        self.latest_wall_ms = self.latest_wall_ms.max(self.now.wall_ms);
        Ok(is_busy)
    }

    pub fn worker_mut(&mut self, life: u64) -> Option<&mut Worker> {
        self.workers.iter_mut().find(|worker| worker.life == life)
    }

    /// Says nothing to a worker that has died.
    pub fn tell(&mut self, life: u64, event: Event) {
        let (now, _span) = (self.now, tracing::info_span!("worker", life, ms = self.now_ms).entered());
        if let Some(worker) = self.worker_mut(life) {
            worker.engine.apply(event, now);
        }
    }

    pub fn saw(&mut self, name: &'static str) {
        self.coverage.insert(name);
    }

    pub fn saw_if(&mut self, has_happened: bool, name: &'static str) {
        if has_happened {
            self.saw(name);
        }
    }
}
