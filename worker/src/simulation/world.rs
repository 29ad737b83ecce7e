//! One run: a storm of faults under load, and then a calm in which the sink must finish.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;
use s3sink_api::spec::Isolation;

use super::Coverage;
use super::audit::Violation;
use super::bucket::{Bucket, Sabotage};
use super::disk::Disks;
use super::network::{Flight, Leg};
use super::topic::{Topic, View};
use super::worker::{Stream, Worker};
use crate::engine::{Command, Event, Input, Lane, Request, Time};

const CALM_STEPS: usize = 100_000;

pub struct World {
    pub random: Rng,
    pub now: Time,
    pub topic: Topic,
    pub bucket: Bucket,
    pub workers: Vec<Worker>,
    pub last_life: u64,
    /// The life of the worker to which the group has given each partition.
    pub owners: Vec<u64>,
    pub flights: Vec<Flight>,
    pub disks: Arc<Disks>,
    pub is_stormy: bool,
    pub requests_per_fault: u32,
    pub coverage: Coverage,
}

impl World {
    pub fn new(seed: u64, sabotage: Option<Sabotage>) -> Self {
        let mut random = Rng::with_seed(seed);
        let mut bucket = Bucket::default();
        bucket.sabotage = sabotage;
        (bucket.audit.may_lose_to_retention, bucket.audit.forwards) = (random.u8(..4) == 0, random.u8(..3) == 0);
        let (partitions, workers) = (random.usize(1..=4), random.u64(1..=3));
        let disks = Arc::new(Disks::default());
        disks.are_faulty.store(random.u8(..3) == 0, Relaxed);
        let mut world = Self {
            now: Time { steady_ms: 0, wall_ms: 1_700_000_000_000 },
            topic: Topic::new(0, partitions),
            workers: (1..=workers).map(|life| Worker::start(life, &mut random, &disks, &mut bucket.audit)).collect(),
            last_life: workers,
            owners: vec![0; partitions],
            flights: Vec::new(),
            is_stormy: true,
            requests_per_fault: [8, 30, 200][random.usize(..3)],
            coverage: Coverage::new(),
            bucket,
            disks,
            random,
        };
        (0..partitions).for_each(|partition| world.assign_to_anyone(partition));
        world
    }

    pub fn run(mut self) -> Result<Coverage, Violation> {
        let tenants = [2, 8, 30][self.random.usize(..3)];
        let steps_per_fault = [8, 25, 100][self.random.usize(..3)];
        let burst = [3, 10, 60][self.random.usize(..3)];
        for _ in 0..self.random.usize(200..900) {
            if self.random.u8(..16) == 0 {
                let partition = self.random.usize(..self.owners.len());
                for _ in 0..self.random.usize(..burst) {
                    self.topic.produce(partition, tenants, self.now.wall_ms, &mut self.random);
                }
            }
            if self.random.u32(..steps_per_fault) == 0 {
                self.strike();
            }
            self.step()?;
        }
        self.calm()?;
        self.coverage.extend(Some(("a spill", self.disks.writes.load(Relaxed))).filter(|&(_, writes)| writes > 0));
        std::mem::take(&mut self.workers).iter().for_each(|worker| self.count_flushes(worker));
        Ok(self.coverage)
    }

    fn calm(&mut self) -> Result<(), Violation> {
        self.is_stormy = false;
        self.disks.are_faulty.store(false, Relaxed);
        self.evict_zombies();
        for index in 0..self.workers.len() {
            self.workers[index].is_frozen = false;
            self.announce_topic(self.workers[index].life);
        }
        for step in 0..CALM_STEPS {
            self.step()?;
            if step % 64 == 0 {
                (0..self.workers.len()).for_each(|index| self.announce_topic(self.workers[index].life));
            }
            let note = format!(":{}:", self.topic.id());
            let is_settled = |log: &super::topic::Log| {
                log.committed
                    .as_ref()
                    .is_some_and(|(offset, metadata)| *offset == log.end() && metadata.contains(&note))
            };
            if self.flights.is_empty() && self.topic.logs.iter().all(is_settled) {
                let audit = &self.bucket.audit;
                return (0..self.owners.len())
                    .try_for_each(|index| audit.check_stored_before(&self.topic, index, i64::MAX));
            }
        }
        let reports: Vec<_> = self.workers.iter().flat_map(|worker| worker.engine.reports()).collect();
        let logs: Vec<_> = (0..self.owners.len()).map(|partition| self.topic.state(partition)).collect();
        Err(format!("the sink does not finish: {reports:?} for {logs:?}"))
    }

    fn step(&mut self) -> Result<(), Violation> {
        let mut is_busy = false;
        for index in 0..self.workers.len() {
            if !self.workers[index].is_frozen {
                is_busy |= self.deliver_records(index);
                is_busy |= self.decide(index)?;
            }
        }
        let (now_ms, workers) = (self.now.steady_ms, &self.workers);
        // A frozen worker's requests may be on the wire already, or still in the process.
        let is_held = |flight: &Flight| {
            workers.iter().any(|worker| worker.life == flight.life && worker.is_frozen)
                && (flight.due_ms.is_multiple_of(2)
                    || matches!(flight.leg, Leg::Back(..) | Leg::Out(_, Request::Work(_))))
        };
        let mut due: Vec<_> =
            self.flights.extract_if(.., |flight| flight.due_ms <= now_ms && !is_held(flight)).collect();
        self.random.shuffle(&mut due);
        is_busy |= !due.is_empty() || self.flights.iter().any(|flight| (now_ms..now_ms + 30).contains(&flight.due_ms));
        due.into_iter().try_for_each(|flight| self.land(flight))?;

        let passed_ms = self.random.u64(
            ..if is_busy {
                40
            } else if self.is_stormy {
                500
            } else {
                8_000
            },
        );
        self.now = Time { steady_ms: now_ms + passed_ms, wall_ms: self.now.wall_ms + passed_ms as i64 };
        Ok(())
    }

    /// A stream goes by the topic's name, so after a re-creation it delivers the new topic's records.
    fn deliver_records(&mut self, index: usize) -> bool {
        let (worker, mut has_delivered) = (&mut self.workers[index], false);
        self.random.shuffle(&mut worker.streams);
        for Stream { read, view, has_said } in &mut worker.streams {
            let log = &self.topic.logs[read.partition.index as usize];
            if *has_said == Some(i64::MAX) || !worker.engine.wants_input(read.lane) {
                continue;
            }
            view.sees_compacted &= self.is_stormy;
            let input = log.fetch(&mut read.from, self.random.i64(1..10), *view);
            match input {
                Input::Position(offset) if has_said.replace(offset) == Some(offset) => continue,
                Input::OutOfRange { .. } => *has_said = Some(i64::MAX),
                _ => {}
            }
            worker.engine.apply(Event::Input(read.stream, input), self.now);
            has_delivered = true;
        }
        has_delivered
    }

    fn decide(&mut self, index: usize) -> Result<bool, Violation> {
        let worker = &mut self.workers[index];
        let _span = tracing::info_span!("worker", life = worker.life, ms = self.now.steady_ms).entered();
        let (life, commands) = (worker.life, worker.engine.decide(self.now));
        if worker.engine.buffered_bytes() > worker.ceiling_bytes {
            return Err(format!(
                "a worker holds {} bytes, above {}",
                worker.engine.buffered_bytes(),
                worker.ceiling_bytes
            ));
        }
        let is_busy = !commands.is_empty();
        let mut stopped_replay = None;
        for command in commands {
            match command {
                Command::Request(ticket, request) => self.launch(life, Leg::Out(Some(ticket), request)),
                Command::Read(read) => {
                    if read.lane == Lane::Replay {
                        // Only a pass that did not fit is stopped and begun again in one breath.
                        let is_again = stopped_replay.as_ref() == Some(&read.partition);
                        self.saw(if is_again { "a replay in several passes" } else { "a replay" });
                    }
                    let sees_aborted = read.isolation == Isolation::ReadUncommitted;
                    let view = View { sees_aborted, sees_compacted: self.random.u8(..6) == 0 };
                    self.workers[index].streams.push(Stream { read, view, has_said: None });
                }
                Command::StopReading(lane, partition) => {
                    self.workers[index]
                        .streams
                        .retain(|stream| (stream.read.lane, &stream.read.partition) != (lane, &partition));
                    stopped_replay = Some(partition).filter(|_| lane == Lane::Replay).or(stopped_replay);
                }
                Command::Abort(upload) => drop(self.bucket.uploads.remove(&(life, upload))),
                Command::Sweep(_) => {}
                Command::Released { partition, .. } if self.owners[partition.index as usize] == life => {
                    self.assign_to_anyone(partition.index as usize);
                }
                Command::Released { .. } => {}
            }
        }
        Ok(is_busy)
    }

    /// Says nothing to a worker that has died.
    pub fn tell(&mut self, life: u64, event: Event) {
        let _span = tracing::info_span!("worker", life, ms = self.now.steady_ms).entered();
        if let Some(worker) = self.workers.iter_mut().find(|worker| worker.life == life) {
            worker.engine.apply(event, self.now);
        }
    }

    pub fn saw(&mut self, name: &'static str) {
        *self.coverage.entry(name).or_default() += 1;
    }

    pub fn count_flushes(&mut self, worker: &Worker) {
        if worker.engine.totals().flushes.contains_key("memory") {
            self.saw("a batch closed for memory");
        }
    }
}
