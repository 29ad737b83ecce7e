//! The real engine on records in memory, with no Kafka and no S3.

mod table;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use bytes::Bytes;
use s3sink_api::S3Sink;
use s3sink_api::report::{PartitionReport, Totals, TypeChange, UnmatchedPaths};
use s3sink_api::spec::{Iceberg, Scope};
use s3sink_format::record::Chunk;
use s3sink_format::{HashKeys, SchemaSource};
use s3sink_ledger::{Offset, PartitionId, TopicId};

pub use self::table::NewTable;
use crate::buffer::Spool;
use crate::engine::Engine;
use crate::limits::Limits;
use crate::message::{
    Command, CreateOutcome, Event, File, Found, HighWatermarks, Input, KafkaRequest, Lane, LogState, PutOutcome, Read,
    Reply, Request, StoreRequest, StreamId, UploadId,
};
use crate::settings::Settings;
use crate::time::Time;

const MEMORY_BYTES: usize = 1 << 30;
/// Unlike a worker, a command that someone is waiting for gives up on a registry that does not answer.
const REGISTRY_PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(1);

pub struct Outcome {
    pub totals: Totals,
    pub partitions: Vec<PartitionReport>,
    pub type_changes: Vec<TypeChange>,
    pub unmatched_paths: Option<UnmatchedPaths>,
    /// By name, each as it would be if the sink had made it.
    pub tables: BTreeMap<String, NewTable>,
}

/// Stores the records as a worker would that read them all at once and was then stopped.
/// `write` gets the key and body of each data or dead-letter object.
pub fn run(
    sink: &S3Sink,
    schemas: impl SchemaSource,
    keys: HashKeys,
    partitions: BTreeMap<(String, i32), Vec<Chunk>>,
    write: impl FnMut(&str, &[u8]) -> io::Result<()>,
) -> io::Result<Outcome> {
    let limits = Limits::new(MEMORY_BYTES, 1, sink.spec.s3.part_size.bytes() as usize);
    let spool = Spool::new(Box::new(tempfile::tempfile()?), sink.spec.sizing.spool.bytes(), Spool::PAGE_BYTES);
    let settings = Settings::new(sink, limits, spool, schemas, keys).map_err(io::Error::other)?;
    let mut world = World {
        engine: Engine::new(settings, 0),
        now: Time { wall_ms: jiff::Timestamp::now().as_millisecond(), ..Time::default() },
        logs: BTreeMap::new(),
        streams: BTreeMap::new(),
        files: HashMap::new(),
        uploads: HashMap::new(),
        iceberg: sink.spec.iceberg.clone(),
        tables: BTreeMap::new(),
        write,
    };
    let mut reports = Vec::new();
    let mut partitions = partitions.into_iter().peekable();
    while let Some(((topic, index), chunks)) = partitions.next() {
        let shares_batch = |((other, _), _): &((String, i32), _)| *other == topic && sink.spec.scope() == Scope::Topic;
        let others =
            std::iter::from_fn(|| partitions.next_if(shares_batch)).map(|((_, index), chunks)| (index, chunks));
        world.logs =
            [(index, chunks)].into_iter().chain(others).map(|(index, chunks)| (index, Log::new(chunks))).collect();
        reports.extend(world.store(&topic)?);
    }
    Ok(Outcome {
        totals: world.engine.totals().clone(),
        partitions: reports,
        type_changes: world.engine.type_changes().collect(),
        unmatched_paths: world.engine.unmatched_paths(),
        tables: world.tables,
    })
}

struct World<Write> {
    engine: Engine,
    now: Time,
    /// The partitions being stored, which share their batches.
    logs: BTreeMap<i32, Log>,
    /// What the engine is reading of each, and the chunks that it has not had yet.
    streams: BTreeMap<i32, (StreamId, Range<usize>)>,
    files: HashMap<String, Bytes>,
    uploads: HashMap<UploadId, Vec<Bytes>>,
    iceberg: Option<Iceberg>,
    tables: BTreeMap<String, NewTable>,
    write: Write,
}

struct Log {
    chunks: Vec<Chunk>,
    offsets: Range<i64>,
}

impl Log {
    fn new(chunks: Vec<Chunk>) -> Self {
        let offsets = || chunks.iter().flat_map(Chunk::records).map(|record| record.offset);
        Self {
            offsets: offsets().next().unwrap_or(0)..offsets().last().map_or(0, |last| last.saturating_add(1)),
            chunks,
        }
    }
}

impl<Write: FnMut(&str, &[u8]) -> io::Result<()>> World<Write> {
    fn store(&mut self, topic: &str) -> io::Result<Vec<PartitionReport>> {
        let partitions = Vec::from_iter(self.logs.keys().map(|&index| PartitionId { topic: topic.into(), index }));
        self.engine.apply(Event::Assigned(partitions.clone()), self.now);
        if let Some(iceberg) = &self.iceberg {
            let layout = self.tables.get(&iceberg.table_of(topic).join(".")).map(NewTable::layout);
            self.engine.apply(Event::Table(topic.into(), Some(layout.unwrap_or_default())), self.now);
        }

        let mut failing_since = None;
        loop {
            if self.step()? {
                continue;
            }
            let is_read =
                |it: PartitionReport| it.stopped.is_some() || it.read >= Some(self.logs[&it.partition].offsets.end);
            if self.engine.reports().all(is_read) {
                break;
            }
            self.wait(&mut failing_since)?;
        }
        self.engine.apply(Event::Revoked { partitions, grace: Duration::MAX }, self.now);
        let mut reports = BTreeMap::<i32, PartitionReport>::new();
        while self.engine.owned_count() > 0 {
            for last in self.engine.reports() {
                let stopped =
                    reports.remove(&last.partition).and_then(|report| report.stopped).or(last.stopped.clone());
                reports.insert(last.partition, PartitionReport { stopped, ..last });
            }
            if !self.step()? {
                self.wait(&mut failing_since)?;
            }
        }
        Ok(reports.into_values().collect())
    }

    /// Only the schema registry can keep the engine waiting here.
    fn wait(&mut self, failing_since: &mut Option<Instant>) -> io::Result<()> {
        if let Some(problem) = self.engine.problems().next()
            && failing_since.get_or_insert_with(Instant::now).elapsed() > REGISTRY_PATIENCE
        {
            return Err(io::Error::other(problem.message.clone()));
        }
        std::thread::sleep(PAUSE);
        self.now.steady += PAUSE;
        Ok(())
    }

    /// Returns whether anything happened.
    fn step(&mut self) -> io::Result<bool> {
        let mut has_worked = self.evolve_table().map_err(io::Error::other)?;
        for (partition, (stream, waiting)) in &mut self.streams {
            if self.engine.wants_input(Lane::Main)
                && let Some(index) = waiting.next()
            {
                let chunk = self.logs[partition].chunks[index].clone();
                self.engine.apply(Event::Input(*stream, Input::Records(chunk)), self.now);
                has_worked = true;
            }
        }
        for command in self.engine.decide(self.now) {
            has_worked = true;
            match command {
                Command::Request(ticket, request) => {
                    let reply = match request {
                        Request::Work(job, responder) => responder.reply(job.run().map_err(io::Error::other)?),
                        Request::Kafka(request) => self.ask_kafka(&request),
                        Request::Store(request) => self.ask_store(request)?,
                        Request::Table(.., responder) => responder.reply(0),
                    };
                    self.engine.apply(Event::Reply(ticket, Ok(reply)), self.now);
                }
                Command::Read(Read { partition: PartitionId { index, .. }, stream, .. }) => {
                    self.streams.insert(index, (stream, 0..self.logs[&index].chunks.len()));
                }
                Command::StopReading(_, partition) => drop(self.streams.remove(&partition.index)),
                Command::Abort(_) | Command::Sweep(_) | Command::Prune(_) | Command::Released { .. } => {}
            }
        }
        Ok(has_worked)
    }

    /// Returns whether a record waited for that.
    fn evolve_table(&mut self) -> Result<bool, String> {
        let lacking = self.engine.table_demands().find_map(|(topic, demand)| Some((topic, demand.lacking?)));
        let Some(((topic, columns), iceberg)) = lacking.zip(self.iceberg.as_ref()) else { return Ok(false) };
        let table = self.tables.entry(iceberg.table_of(&topic).join(".")).or_default();
        table.take(&columns, iceberg, &topic)?;
        self.engine.apply(Event::Table(topic, Some(table.layout())), self.now);
        Ok(true)
    }

    fn ask_kafka(&self, request: &KafkaRequest) -> Reply {
        let topic_id = TopicId("offline".into());
        match request {
            KafkaRequest::Log(partition, responder) => {
                let offsets = &self.logs[&partition.index].offsets;
                let (start, end) = (Offset(offsets.start), Offset(offsets.end));
                responder.reply(LogState { topic_id, start, end, committed: None })
            }
            KafkaRequest::TopicId(_, responder) => responder.reply(topic_id),
            KafkaRequest::Start(.., responder) => responder.reply(BTreeMap::new()),
            KafkaRequest::Ends(responder) => responder.reply(BTreeMap::new()),
            KafkaRequest::HighWatermarks(.., responder) => {
                responder.reply(HighWatermarks { topic_id, ends: BTreeMap::new(), partitions: 0 })
            }
            KafkaRequest::Members(_, responder) => responder.reply(0),
            KafkaRequest::Commit(_, responder) | KafkaRequest::Forward(_, responder) => responder.reply(()),
        }
    }

    fn ask_store(&mut self, request: StoreRequest) -> io::Result<Reply> {
        Ok(match request {
            StoreRequest::FindFirst { responder, .. } => responder.reply(None),
            StoreRequest::ListAfter { responder, .. } => responder.reply(Vec::new()),
            StoreRequest::Read { key, responder } | StoreRequest::ReadStart { key, responder, .. } => {
                responder.reply(self.files.get(&key).cloned().map(|bytes| File { key, bytes }))
            }
            StoreRequest::ReadToken { responder, .. } => responder.reply(Found::Nothing),
            StoreRequest::Create { key, bytes, responder } => {
                self.files.insert(key, bytes);
                responder.reply(CreateOutcome::Created)
            }
            StoreRequest::Put { target, body, responder } => {
                (self.write)(&target.key, &body.concat())?;
                responder.reply(PutOutcome::Created)
            }
            StoreRequest::UploadPart { upload, body, responder, .. } => {
                self.uploads.entry(upload).or_default().extend(body);
                responder.reply(())
            }
            StoreRequest::Complete { target, upload, responder } => {
                (self.write)(&target.key, &self.uploads.remove(&upload).unwrap_or_default().concat())?;
                responder.reply(PutOutcome::Created)
            }
        })
    }
}
