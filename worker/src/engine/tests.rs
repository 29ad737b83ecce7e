//! What the engine does with its memory while some requests go unanswered, on a clock that the test moves.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use s3sink_api::S3Sink;
use serde_json::{Value, json};

use super::ledger::TopicId;
use super::*;
use crate::buffer::Spool;
use crate::format::Schemas;
use crate::limits::{Limits, MIB, MIN_MEMORY_BYTES};
use crate::record::{Chunk, Record};

const RECORD_BYTES: usize = 100_000;

/// An engine with the least memory, and an empty bucket.
struct World {
    engine: Engine,
    spool: Arc<Spool>,
    now: Time,
    /// For each partition that is read: its stream and next offset.
    streams: BTreeMap<i32, (StreamId, i64)>,
    files: BTreeMap<String, Bytes>,
    is_held: fn(&StoreRequest) -> bool,
}

impl World {
    fn new(mut spec: Value, partitions: i32, is_held: fn(&StoreRequest) -> bool) -> Self {
        spec["kafka"] = json!({"bootstrapServers": ["kafka:9092"], "topics": ["t"]});
        spec["s3"] = json!({"bucket": "lake"});
        let sink = S3Sink::new("t", serde_json::from_value(spec).unwrap());
        let spool =
            Spool::new(Box::new(tempfile::tempfile().unwrap()), sink.spec.sizing.spool.bytes(), Spool::PAGE_BYTES);
        let limits = Limits::new(MIN_MEMORY_BYTES, 1, 25 * MIB);
        let mut engine = Engine::new(Settings::new(&sink, limits, spool.clone(), Schemas::default()).unwrap(), 1);
        let ids = (0..partitions).map(|index| PartitionId { topic: "t".into(), index });
        engine.apply(Event::Assigned(ids.collect()), Time::default());
        let mut world =
            Self { engine, spool, now: Time::default(), streams: BTreeMap::new(), files: BTreeMap::new(), is_held };
        world.settle();
        world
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
            *offset += 1;
            self.engine.apply(Event::Input(*stream, Input::Records(chunk)), self.now);
        }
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
                    Command::Request(_, Request::Store(request)) if (self.is_held)(&request) => {}
                    Command::Request(ticket, request) => {
                        let reply = self.answer(request);
                        self.engine.apply(Event::Reply(ticket, Ok(reply)), self.now);
                    }
                    Command::Read(read) => _ = self.streams.insert(read.partition.index, (read.stream, read.from)),
                    _ => {}
                }
            }
        }
        panic!("the engine never comes to rest");
    }

    fn answer(&mut self, request: Request) -> Reply {
        let topic_id = TopicId("id".into());
        match request {
            Request::Work(job) => Reply::Worked(job.run().unwrap()),
            Request::Kafka(KafkaRequest::Log(_)) => {
                Reply::Log(LogState { topic_id, start: 0, end: 10_000, committed: None })
            }
            Request::Kafka(KafkaRequest::TopicId(_)) => Reply::TopicId(topic_id),
            Request::Kafka(KafkaRequest::Start(_)) => Reply::Start(BTreeMap::new()),
            Request::Store(StoreRequest::ReadFirst { .. }) => Reply::File(None),
            Request::Store(StoreRequest::Read { key }) => {
                Reply::File(self.files.get(&key).cloned().map(|bytes| File { key, bytes }))
            }
            Request::Store(StoreRequest::Create { key, bytes }) => {
                self.files.insert(key, bytes);
                Reply::Done
            }
            Request::Kafka(_) | Request::Store(_) => Reply::Done,
        }
    }
}

#[test]
fn parts_that_wait_for_the_store_are_spooled_only_once_it_stays_silent() {
    let spec = json!({"flush": {"objectSize": "4Gi"}});
    let mut world = World::new(spec, 1, |request| matches!(request, StoreRequest::UploadPart { .. }));
    assert!(world.feed(0, 1_500, 1) < 1_000, "reading went on");
    assert_eq!(world.spool.used_bytes(), 0);

    world.now.steady_ms += 2_000;
    world.settle();
    assert!(world.spool.used_bytes() > 0);
}

#[test]
fn a_batch_that_is_stuck_holds_up_the_other_partitions_only_once() {
    for spool in ["1Gi", "0"] {
        let by_tenant = json!([{"field": {"path": "tenant"}}]);
        let spec = json!({"partitionBy": by_tenant, "flush": {"objectSize": "20Mi"}, "sizing": {"spool": spool}});
        let mut world = World::new(spec, 2, |request| match request {
            StoreRequest::Create { key, .. } => key.contains("/0/") && !key.ends_with(&ledger::entry_name(0)),
            _ => false,
        });
        world.feed(0, 210, 1);
        assert!(world.feed(1, 1_500, 500) < 1_000, "nothing waited for the stuck batch");

        world.now.steady_ms += 2_000;
        assert_eq!(world.feed(1, 1_500, 500), 1_500, "with a spool of {spool}");
    }
}
