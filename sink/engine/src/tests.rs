//! One engine in a world that a test arranges, on a clock that the test moves.

mod compatibility;
mod first_release;
mod memory;
mod positions;
mod pruning;
mod stalls;
mod tables;
mod topic_scope;
mod types;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use s3sink_api::S3Sink;
use s3sink_api::report::{JumpReason, Reason};
use s3sink_format::NoRegistry;
use s3sink_format::record::{Chunk, Record};
use s3sink_ledger::{self as ledger, Entry, Fault, Kind, Offset, PartitionId, TopicEnds, TopicId};
use serde_json::{Value, json};

use super::*;
use crate::buffer::Spool;
use crate::limits::{Limits, MIB, MIN_MEMORY_BYTES};

const RECORD_BYTES: usize = 100_000;
const MINUTE_MS: u64 = 60_000;

/// An engine with the least memory, and an empty bucket.
struct World {
    engine: Engine,
    sink: S3Sink,
    partitions: i32,
    spool: Arc<Spool>,
    now: Time,
    /// For each partition that is read: its stream and next offset.
    streams: BTreeMap<i32, (StreamId, i64)>,
    /// Of the records that are fed.
    leader_epoch: Option<i32>,
    /// That with which the latest reading began.
    asked_epoch: Option<i32>,
    /// The same for every partition.
    log: LogState,
    is_settled: bool,
    prunings: Vec<Pruning>,
    /// The first entry that the table has not taken.
    untaken: u64,
    files: BTreeMap<String, Bytes>,
    tokens: BTreeMap<String, String>,
    is_held: fn(&Request) -> bool,
    /// An answer in place of the true one.
    mishap: fn(&Request) -> Option<Result<Reply, Fault>>,
}

impl World {
    fn new(spec: Value, partitions: i32, is_held: fn(&Request) -> bool) -> Self {
        let mut world = Self { is_held, ..Self::unstarted(spec, partitions) };
        world.restart();
        world
    }

    fn unstarted(mut spec: Value, partitions: i32) -> Self {
        spec["kafka"]["bootstrapServers"] = json!(["kafka:9092"]);
        spec["kafka"]["topics"] = json!(["t"]);
        spec["s3"]["bucket"] = json!("lake");
        let sink = S3Sink::new("t", serde_json::from_value(spec).unwrap());
        let spool =
            Spool::new(Box::new(tempfile::tempfile().unwrap()), sink.spec.sizing.spool.bytes(), Spool::PAGE_BYTES);
        Self {
            engine: engine(&sink, &spool, 0),
            sink,
            partitions,
            spool,
            now: Time::default(),
            streams: BTreeMap::new(),
            leader_epoch: None,
            asked_epoch: None,
            log: LogState { topic_id: TopicId("id".into()), start: Offset(0), end: Offset(10_000), committed: None },
            is_settled: true,
            prunings: Vec::new(),
            untaken: 0,
            files: BTreeMap::new(),
            tokens: BTreeMap::new(),
            is_held: |_| false,
            mishap: |_| None,
        }
    }

    /// A new worker takes all partitions.
    fn restart(&mut self) {
        self.engine = engine(&self.sink, &self.spool, self.files.len() as u64);
        self.tell(Event::Assigned(self.ids()));
    }

    fn ids(&self) -> Vec<PartitionId> {
        (0..self.partitions).map(|index| PartitionId { topic: "t".into(), index }).collect()
    }

    fn tell(&mut self, event: Event) {
        self.engine.apply(event, self.now);
        self.settle();
    }

    /// Delivers something other than records to the first partition.
    fn notify(&mut self, input: Input) {
        self.tell(Event::Input(self.streams[&0].0, input));
    }

    fn wait(&mut self, ms: u64) {
        for _ in 0..ms / 1_000 {
            self.now.steady += Duration::from_secs(1);
            self.now.wall_ms += 1_000;
            self.settle();
        }
    }

    /// Delivers records up to `end`, for as long as the engine takes them. Returns the next offset.
    fn feed(&mut self, partition: i32, end: i64, folders: i64) -> i64 {
        let padding = "x".repeat(RECORD_BYTES);
        loop {
            self.settle();
            let (stream, offset) = self.streams.get_mut(&partition).expect("the partition is read");
            if *offset == end || !self.engine.wants_input(Lane::Main) {
                return *offset;
            }
            let value = format!(r#"{{"tenant":{},"padding":"{padding}"}}"#, *offset % folders);
            let mut chunk = Chunk::default();
            chunk.push(&Record { offset: *offset, value: Some(value.as_bytes()), ..Record::default() });
            chunk.leader_epoch = self.leader_epoch;
            *offset += 1;
            self.engine.apply(Event::Input(*stream, Input::Records(chunk)), self.now);
        }
    }

    fn problems(&self) -> Vec<&str> {
        self.engine.problems().map(|problem| problem.reason.as_str()).collect()
    }

    fn stop(&self) -> Option<String> {
        Some(self.engine.reports().next()?.stopped?.reason)
    }

    fn jumps(&self) -> Vec<(JumpReason, i64, i64)> {
        self.engine.jumps().filter(|jump| jump.is_notable()).map(|jump| (jump.reason, jump.from, jump.to)).collect()
    }

    /// Of the first partition, oldest first.
    fn entries(&self) -> Vec<Entry> {
        let files = self.files.iter().rev().filter(|(key, _)| key.contains("/0/"));
        files.map(|(key, bytes)| Entry::parse(key, bytes).unwrap()).collect()
    }

    fn kinds(&self) -> Vec<Kind> {
        self.entries().iter().map(|entry| entry.kind).collect()
    }

    /// Runs until the engine has nothing more to ask for.
    fn settle(&mut self) {
        let mut quiet_decisions = 0;
        for _ in 0..10_000 {
            quiet_decisions += 1;
            if quiet_decisions > 2 {
                return;
            }
            for command in self.engine.decide(self.now) {
                quiet_decisions = 0;
                match command {
                    Command::Request(_, request) if (self.is_held)(&request) => {}
                    Command::Request(ticket, request) => {
                        let reply = (self.mishap)(&request).unwrap_or_else(|| Ok(self.answer(request)));
                        self.engine.apply(Event::Reply(ticket, reply), self.now);
                    }
                    Command::Read(read) => {
                        self.streams.insert(read.partition.index, (read.stream, read.from.0));
                        self.asked_epoch = read.last_epoch;
                    }
                    Command::Released { is_settled, .. } => self.is_settled &= is_settled,
                    Command::Prune(pruning) => self.prunings.push(pruning),
                    _ => {}
                }
            }
        }
        panic!("the engine never comes to rest");
    }

    fn answer(&mut self, request: Request) -> Reply {
        match request {
            Request::Work(job, responder) => responder.reply(job.run().unwrap()),
            Request::Kafka(request) => self.ask_kafka(request),
            Request::Store(request) => self.ask_store(request),
            Request::Table(.., responder) => responder.reply(self.untaken),
        }
    }

    fn ask_kafka(&mut self, request: KafkaRequest) -> Reply {
        let topic_id = self.log.topic_id.clone();
        match request {
            KafkaRequest::Log(_, responder) => responder.reply(self.log.clone()),
            KafkaRequest::TopicId(_, responder) => responder.reply(topic_id),
            KafkaRequest::Start(.., responder) => responder.reply(BTreeMap::new()),
            KafkaRequest::Ends(responder) => {
                responder.reply([("t".into(), TopicEnds { topic_id, ends: [(0, Offset(5))].into() })].into())
            }
            KafkaRequest::HighWatermarks(_, indexes, responder) => {
                let ends = indexes.into_iter().map(|index| (index, self.log.end)).collect();
                responder.reply(HighWatermarks { topic_id, ends, partitions: self.partitions })
            }
            KafkaRequest::Members(_, responder) => responder.reply(0),
            KafkaRequest::Commit(commit, responder) if self.partitions == 1 => {
                self.log.committed = Some((commit.offset, commit.metadata));
                responder.reply(())
            }
            KafkaRequest::Commit(_, responder) | KafkaRequest::Forward(_, responder) => responder.reply(()),
        }
    }

    fn ask_store(&mut self, request: StoreRequest) -> Reply {
        match request {
            StoreRequest::FindFirst { prefix, responder } => {
                let first = self.files.iter().find(|(key, _)| key.starts_with(&prefix));
                responder.reply(first.map(|(key, bytes)| Listed {
                    key: key.clone(),
                    size: bytes.len(),
                    modified_ms: None,
                }))
            }
            StoreRequest::ListAfter { prefix, after, responder } => {
                let keys = self.tokens.keys().filter(|key| key.starts_with(&prefix) && **key > after);
                responder.reply(keys.take(2).cloned().collect())
            }
            StoreRequest::Read { key, responder } => {
                responder.reply(self.files.get(&key).cloned().map(|bytes| File { key, bytes }))
            }
            StoreRequest::ReadStart { key, bytes: most, responder } => {
                let start = self.files.get(&key).map(|bytes| bytes.slice(..most.min(bytes.len())));
                responder.reply(start.map(|bytes| File { key, bytes }))
            }
            StoreRequest::ReadToken { key, responder } => {
                let token = self.tokens.get(&key).cloned();
                responder.reply(token.map_or(Found::Nothing, |token| Found::Object(Some(token))))
            }
            StoreRequest::Create { key, bytes, responder } => {
                assert_eq!(self.files.insert(key, bytes), None);
                responder.reply(CreateOutcome::Created)
            }
            StoreRequest::Put { target, responder, .. } | StoreRequest::Complete { target, responder, .. } => {
                self.tokens.insert(target.key, target.token.to_string());
                responder.reply(PutOutcome::Created)
            }
            StoreRequest::UploadPart { responder, .. } => responder.reply(()),
        }
    }
}

fn engine(sink: &S3Sink, spool: &Arc<Spool>, seed: u64) -> Engine {
    let limits = Limits::new(MIN_MEMORY_BYTES, 1, 25 * MIB);
    Engine::new(Settings::new(sink, limits, spool.clone(), NoRegistry, Default::default()).unwrap(), seed)
}

fn every(records: u32) -> Value {
    json!({"flush": {"records": records}})
}

fn is_put(request: &Request) -> bool {
    matches!(request, Request::Store(StoreRequest::Put { .. }))
}

fn unavailable() -> Result<Reply, Fault> {
    Err(Fault::new(Reason::StoreUnavailable, "injected"))
}
