//! One life of a worker process: a real engine with limits drawn at random, and the driver around it.

use std::collections::BTreeMap;

use fastrand::Rng;
use s3sink_api::report::Reason;
use s3sink_api::spec::Scope;
use s3sink_ledger::{Offset, PartitionId};

use super::audit::{Meter, Violation};
use super::disk::FlakyDisk;
use super::network::{Leg, Sender, is_routine};
use super::plan::{one_in, pick};
use super::registry::Schemas;
use super::sink::Moment;
use super::stream::Stream;
use super::world::World;
use crate::buffer::Spool;
use crate::limits::Limits;
use crate::{Command, Engine, Event, Input, Lane, Read, Settings};

pub struct Worker {
    pub life: u64,
    pub sink: usize,
    pub scope: Scope,
    pub engine: Engine,
    pub schemas: Schemas,
    pub streams: Vec<Stream>,
    pub meter: Meter,
    pub is_frozen: bool,
    /// It is time for its regular look at the cluster.
    pub wants_discovery: bool,
    /// For each partition of which its client has said so: the log, where that was cut, and the entries that it had then.
    pub cuts_heard: BTreeMap<PartitionId, (usize, i64, usize)>,
}

impl Worker {
    pub fn start(world: &mut World, sink: usize) -> Self {
        let scope = world.draw_scope();
        let (random, schemas) = (&mut world.random, Schemas::default());
        let limits = draw_limits(random);
        let disk = FlakyDisk::new(random.u64(..), world.disks.clone());
        let spool = Spool::new(Box::new(disk), pick(random, &[0, 3_000, 1 << 20]), 64);
        let spec = world.sinks[sink].draw_spec(&world.plan, scope, random);
        let settings = Settings::new(&spec, limits.clone(), spool, schemas.clone(), Default::default()).unwrap();
        Self {
            life: world.last_life,
            sink,
            scope,
            engine: Engine::new(settings, random.u64(..)),
            schemas,
            streams: Vec::new(),
            meter: Meter::new(limits),
            is_frozen: false,
            wants_discovery: false,
            cuts_heard: BTreeMap::new(),
        }
    }

    pub fn reports(&self, reason: Reason) -> bool {
        self.engine.problems().any(|problem| problem.reason == reason.to_string())
    }

    pub fn reports_stall(&self) -> bool {
        self.reports(Reason::NoProgress)
    }
}

/// So small that a few partitions and records use up everything.
fn draw_limits(random: &mut Rng) -> Limits {
    let buffer_bytes = pick(random, &[5_000, 8_000, 20_000]);
    Limits {
        memory_bytes: 4 * buffer_bytes,
        kafka_bytes: 0,
        inbox_bytes: random.usize(500..3_000),
        buffer_bytes,
        schema_bytes: 2 * buffer_bytes,
        upload_bytes: random.usize(800..2_000),
        part_bytes: random.usize(300..800),
        block_bytes: random.usize(200..1_000),
        piece_bytes: random.usize(150..500),
        large_bytes: pick(random, &[1_000, 1 << 20, 1 << 20]),
        large_jobs: 1,
        row_bytes: usize::MAX,
        threads: random.usize(1..=2),
        inflating_threads: 1,
        store_requests: pick(random, &[2, 3, 8, 32]),
        replays: pick(random, &[1, 2, 2, 8]),
        entry_bytes: pick(random, &[1_000, 4_000, 1 << 20]),
        table_bytes: 0,
    }
}

impl World {
    /// Returns whether the worker had anything to do.
    pub fn drive(&mut self, index: usize) -> Result<bool, Violation> {
        let _span = tracing::info_span!("worker", life = self.workers[index].life, ms = self.now_ms).entered();
        // Before a decision, input may be for a stream that the engine has given up.
        let is_busy = match self.random.bool() {
            true => self.deliver_records(index, false) | self.decide(index)?,
            false => self.decide(index)? | self.deliver_records(index, true),
        };
        let worker = &mut self.workers[index];
        if worker.engine.has_started() {
            let now = Moment { records: self.kafka.records.len(), wall_ms: self.latest_wall_ms };
            self.sinks[worker.sink].first_start.get_or_insert(now);
        }
        if std::mem::take(&mut worker.wants_discovery) {
            self.discover(index)?;
        }
        Ok(is_busy)
    }

    fn deliver_records(&mut self, index: usize, is_heard: bool) -> bool {
        let (worker, mut has_delivered) = (&mut self.workers[index], false);
        self.random.shuffle(&mut worker.streams);
        for stream in &mut worker.streams {
            if !worker.engine.wants_input(stream.read.lane) {
                continue;
            }
            let Some(input) = stream.next(&mut self.kafka, self.now_ms, &mut self.random) else { continue };
            // A cut that it meets in the replay of another's partition is for that one's owner to find.
            let is_owned = || worker.engine.owned().any(|owned| *owned == stream.read.partition);
            if is_heard && matches!(input, Input::OutOfRange { cut: true }) && is_owned() {
                let cut = stream.cut(&self.kafka).map(|(log, at)| (log, at, self.audit.entry_count(log)));
                worker.cuts_heard.extend(cut.map(|cut| (stream.read.partition.clone(), cut)));
            }
            worker.meter.on_input(stream.read.lane, &input);
            worker.engine.apply(Event::Input(stream.read.stream, input), self.now);
            has_delivered = true;
        }
        has_delivered
    }

    fn decide(&mut self, index: usize) -> Result<bool, Violation> {
        let worker = &mut self.workers[index];
        let (sender, commands) = (Sender { life: worker.life, sink: worker.sink }, worker.engine.decide(self.now));
        let is_busy = commands.iter().any(|it| !matches!(it, Command::Request(_, request) if is_routine(request)));
        let (gauges, mut stopped_replays) = (worker.engine.gauges(), Vec::new());
        for command in commands {
            let worker = &mut self.workers[index];
            match command {
                Command::Request(ticket, request) => {
                    worker.meter.on_request(ticket, &request, &gauges)?;
                    self.launch(sender, is_routine(&request), Leg::Out(Some(ticket), request));
                }
                Command::Read(read) => {
                    self.begin_reading(index, &read)?;
                    // Only a pass that did not fit is stopped and begun again in one breath.
                    let is_again = stopped_replays.contains(&read.partition);
                    let name = if is_again { "a replay in several passes" } else { "a replay" };
                    self.saw_if(read.lane == Lane::Replay, name);
                }
                Command::StopReading(lane, partition) => {
                    worker.streams.retain(|stream| (stream.read.lane, &stream.read.partition) != (lane, &partition));
                    stopped_replays.extend((lane == Lane::Replay).then_some(partition));
                }
                Command::Abort(upload) => drop(self.bucket.uploads.remove(&(sender.life, upload))),
                Command::Sweep(_) => {}
                Command::Prune(pruning) => self.audit.check_pruning(sender.life, &pruning)?,
                Command::Released { partition, .. } => {
                    worker.cuts_heard.remove(&partition);
                    if self.sinks[sender.sink].owners.get(&partition) == Some(&sender.life) {
                        self.assign_to_anyone(sender.sink, partition);
                    }
                }
            }
        }
        let replays = self.replays_of(index);
        self.saw_if(replays > 1, "replays side by side");
        self.workers[index].meter.check(&gauges, replays).map(|()| is_busy)
    }

    fn begin_reading(&mut self, index: usize, read: &Read) -> Result<(), Violation> {
        tracing::info!(partition = %read.partition, lane = ?read.lane, from = read.from.0, "reading");
        let sees_compacted = self.is_stormy && one_in(&mut self.random, self.plan.reads_per_lagging_replica);
        let stream = Stream::new(read.clone(), self.replayed_batch(read), sees_compacted);
        let streams = &mut self.workers[index].streams;
        streams.push(stream);
        if read.lane != Lane::Replay {
            return self.check_read(index, read);
        }
        if streams.iter().any(|other| other.read.lane == Lane::Replay && other.read.isolation != read.isolation) {
            return Err("two replays want different isolation levels of one reader".into());
        }
        self.note_replay(index, read);
        Ok(())
    }

    fn discover(&mut self, index: usize) -> Result<(), Violation> {
        let doomed = self.doomed_partitions(&self.workers[index]);
        let (kafka, engine) = (&self.kafka, &mut self.workers[index].engine);
        for topic in kafka.topics.iter().filter(|topic| topic.lives > 0) {
            let event = match topic.logs.is_empty() {
                true => Event::TopicGone(topic.name.clone()),
                false => Event::TopicsSeen([(topic.name.clone(), topic.id.clone())].into()),
            };
            engine.apply(event, self.now);
        }
        let ends =
            engine.owned().filter_map(|id| Some((id.clone(), Offset(kafka.logs[kafka.log_of(id)?].end())))).collect();
        engine.apply(Event::LogEnds(ends), self.now);
        self.saw_if(!doomed.is_empty(), "a topic deleted with records read but not stored");
        self.check_deletions(&self.workers[index], &doomed)
    }

    /// Call it when a worker ends.
    pub fn note_totals(&mut self, worker: &Worker) {
        self.saw_if(worker.engine.totals().flushes.contains_key("memory"), "a batch closed for memory");
        self.saw_if(worker.engine.totals().late_records > 0, "a late record");
        self.coverage.extend(&worker.meter.coverage);
    }
}
