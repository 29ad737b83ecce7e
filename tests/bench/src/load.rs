//! A topic that is filled once, and drained by each contender in turn.

use std::time::Duration;

use anyhow::{Result, ensure};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use s3sink_tests::topic::client_config;
use s3sink_tests::{Registry, Topic, wait};
use serde_json::{Value, json};

use crate::check::Expected;
use crate::event::avro_schema;
use crate::http;
use crate::shop::Shop;
use crate::stage::Stage;

const SEED: u64 = 2026;
/// Events go to a partition in runs, so that producer batches have one size however many partitions there are.
const RUN_EVENTS: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub is_avro: bool,
    pub partitions: usize,
    pub events: usize,
}

impl Shape {
    pub fn events_per_partition(self) -> usize {
        self.events / self.partitions
    }
}

pub struct Load {
    pub shape: Shape,
    pub topic: Topic,
    /// The size of the events as JSON, also when the topic holds Avro.
    pub json_bytes: u64,
    pub expected: Vec<Expected>,
    pub transformed: Vec<Expected>,
}

impl Load {
    pub fn fill(shape: Shape, stage: &Stage) -> Result<Self> {
        let topic = stage.topic("bench", shape.partitions as i32);
        let schema_id =
            shape.is_avro.then(|| register_schema(&stage.registry, &topic.name, &avro_schema())).transpose()?;
        let producer: BaseProducer = client_config(&topic.bootstrap)
            .set("enable.idempotence", "true")
            .set("compression.type", "lz4")
            .set("batch.size", "262144")
            .set("linger.ms", "50")
            .create()?;
        let run_events = (1..=RUN_EVENTS).rfind(|run| shape.events_per_partition().is_multiple_of(*run)).unwrap_or(1);
        let (mut shop, mut value) = (Shop::new(SEED), Vec::new());
        let (mut json_bytes, mut expected) = (0, Vec::with_capacity(shape.events));
        let mut transformed = Vec::with_capacity(shape.events);
        for n in 0..shape.events {
            let partition = (n / run_events % shape.partitions) as u16;
            shop.make(n, shape.events, |event, due_hour| {
                value.clear();
                serde_json::to_writer(&mut value, event).expect("an event is JSON");
                json_bytes += value.len() as u64;
                let due_hour = due_hour as u16;
                expected.push(Expected { digest: Some(event.digest()), due_hour, partition });
                transformed.push(Expected { digest: crate::transforms::digest(event), due_hour, partition });
                if let Some(schema_id) = schema_id {
                    value.clear();
                    event.push_avro(schema_id, &mut value);
                }
            });
            send(&producer, BaseRecord::to(&topic.name).partition(partition.into()).payload(&value))?;
        }
        producer.flush(wait::LIMIT)?;
        let is_whole = topic.end_offsets().iter().all(|&end| end == shape.events_per_partition() as i64);
        ensure!(is_whole, "Kafka did not take every event; see its log in the lab's folder");
        Ok(Self { shape, topic, json_bytes, expected, transformed })
    }
}

fn send(producer: &BaseProducer, mut record: BaseRecord<'_, (), Vec<u8>>) -> Result<()> {
    loop {
        match producer.send(record) {
            Ok(()) => return Ok(()),
            Err((KafkaError::MessageProduction(RDKafkaErrorCode::QueueFull), refused)) => record = refused,
            Err((error, _)) => return Err(error.into()),
        }
        producer.poll(Duration::from_millis(10));
    }
}

pub fn register_schema(registry: &Registry, topic: &str, schema: &Value) -> Result<u32> {
    let url = format!("{}/subjects/{topic}-value/versions", registry.url);
    let mut answer = http::post(&url, &json!({"schema": schema.to_string()}))?;
    Ok(serde_json::from_value(answer["id"].take())?)
}
