//! Single measurements of a worker where a cluster, a store or a topic is unlike those of the workloads.

mod idle;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message, Offset, TopicPartitionList};
use s3sink_tests::env::unique;
use s3sink_tests::servers::{Brokers, Place};
use s3sink_tests::status::Totals;
use s3sink_tests::topic::client_config;
use s3sink_tests::{Events, KafkaProxy, Producer, Proxy, Record, Sink, Topic, Worker};
use serde_json::json;

use crate::load::register_schema;
use crate::process::cpu_seconds;
use crate::stage::Stage;

/// Gives what it found as a sentence.
type Probe = fn(&Stage) -> Result<String>;

pub const ALL: [(&str, Probe); 5] = [
    ("distant-brokers", distant_brokers),
    ("slow-uploads", slow_uploads),
    ("hot-partition", hot_partition),
    ("schemas", schemas),
    ("idle", idle::run),
];

/// About 300 MB.
const EVENTS: usize = 660_000;
const POLL_PAUSE: Duration = Duration::from_millis(50);
const MOST_POLLS: usize = 6_000;

/// From the worker's first record to its last object.
struct Drain {
    megabytes_per_second: f64,
    cpu_seconds: f64,
    busy_cores: f64,
}

/// The sink must close its batches by the count of records.
fn drain(sink: &Sink, topic: &Topic) -> Result<Drain> {
    let worker = Worker::start(&sink.with(json!({"kafka": {"config": null}, "flush": {"interval": "1h"}})));
    let wait_totals = |holds: &dyn Fn(&Totals) -> bool| {
        let look = |_| {
            std::thread::sleep(POLL_PAUSE);
            Some(worker.status().totals).filter(holds)
        };
        (0..MOST_POLLS).find_map(look).context("the worker does not finish")
    };
    let read_before = wait_totals(&|totals| totals.records_read > 0)?.bytes_read;
    let (started, cpu_before) = (Instant::now(), cpu_seconds(worker.pid())?);
    let totals = wait_totals(&|totals| totals.records_stored == topic.sent() as u64)?;
    let (seconds, cpu_seconds) = (started.elapsed().as_secs_f64(), cpu_seconds(worker.pid())?);
    let megabytes_per_second = (totals.bytes_read - read_before) as f64 / 1e6 / seconds;
    Ok(Drain { megabytes_per_second, cpu_seconds, busy_cores: (cpu_seconds - cpu_before) / seconds })
}

/// Fails unless the output is exact.
fn drain_events(sink: &Sink, topic: &Topic, partitions: usize) -> Result<Drain> {
    let sink = sink.with(json!({"flush": {"records": EVENTS / partitions, "objectSize": "4Gi"}}));
    let drain = drain(&sink, topic)?;
    sink.wait_exact(topic);
    Ok(drain)
}

fn distant_brokers(stage: &Stage) -> Result<String> {
    let brokers = Brokers::start(6, Place::Shared, &[]);
    let topic = Topic::create_placed(&brokers.bootstrap(), "hot", &[1, 2, 3, 4, 5, 6]);
    Producer::new(&topic, &[("compression.type", "none")])
        .send_all(Events::new(1).take(EVENTS).map(|it| it.partition(0)));
    let proxy = KafkaProxy::start(&topic);
    proxy.delay(Duration::from_millis(30));
    let sink =
        Sink::new(&topic, &stage.bucket()).through_kafka(&proxy).with(json!({"output": {"compression": "Zstd"}}));
    let ours = drain_events(&sink, &topic, 1)?.megabytes_per_second;

    let consumer: BaseConsumer = client_config(&proxy.address).set("group.id", unique("plain")).create()?;
    let mut partitions = TopicPartitionList::new();
    (0..topic.partitions())
        .try_for_each(|index| partitions.add_partition_offset(&topic.name, index, Offset::Beginning))?;
    consumer.assign(&partitions)?;
    let (mut started, mut bytes) = (None, 0);
    for _ in 0..EVENTS {
        // A poll also ends for events other than a record.
        let message =
            (0..100).find_map(|_| consumer.poll(Duration::from_secs(1))).context("the plain consumer has stalled")?;
        bytes += message?.payload().map_or(0, <[u8]>::len);
        started.get_or_insert_with(Instant::now);
    }
    let plain = bytes as f64 / 1e6 / started.map_or(f64::NAN, |at| at.elapsed().as_secs_f64());
    Ok(format!(
        "With six brokers 30 ms away, a worker stores one hot partition at {ours:.0} MB/s. \
         librdkafka with its defaults reads it at {plain:.0} MB/s."
    ))
}

fn slow_uploads(stage: &Stage) -> Result<String> {
    let (topic, bucket) = (Topic::create("uploads", 3), stage.bucket());
    topic.send(Events::new(1).take(EVENTS));
    let proxy = Proxy::start(&bucket);
    proxy.cap_connections(10_000_000);
    let speed = drain_events(&Sink::new(&topic, &bucket).through(&proxy), &topic, 3)?.megabytes_per_second;
    Ok(format!("With a store that takes 10 MB/s a connection, it stores three partitions at {speed:.0} MB/s."))
}

fn hot_partition(stage: &Stage) -> Result<String> {
    let topic = Topic::create("hot", 1);
    topic.send(Events::new(1).take(EVENTS));
    let sink =
        Sink::new(&topic, &stage.bucket()).with(json!({"output": {"compression": "Zstd", "compressionLevel": 9}}));
    let Drain { megabytes_per_second, busy_cores, .. } = drain_events(&sink, &topic, 1)?;
    Ok(format!("One partition to zstd at level 9 keeps {busy_cores:.2} cores busy, at {megabytes_per_second:.0} MB/s."))
}

fn schemas(stage: &Stage) -> Result<String> {
    const RECORDS: usize = 30_000;
    const FIELDS: usize = 30;
    let cpu_seconds = |schemas: usize, format: &str| {
        let topic = Topic::create("schemas", 1);
        let register = |number| {
            let fields = (0..FIELDS).map(|field| json!({"name": format!("field_{number}_{field}"), "type": "int"}));
            let schema = json!({"type": "record", "name": format!("Event{number}"), "fields": Vec::from_iter(fields)});
            register_schema(&stage.registry, &format!("{}-{number}", topic.name), &schema)
        };
        let ids = (0..schemas).map(register).collect::<Result<Vec<_>>>()?;
        // Each byte is a small number, and three of them tell the records apart.
        let record = |(n, id): (usize, &u32)| {
            let own = [n, n >> 7, n >> 14].map(|bits| bits as u8 & 0x7F);
            Record::raw([&[0][..], &id.to_be_bytes(), &own, &[2; FIELDS - 3]].concat())
        };
        topic.send(ids.iter().cycle().take(RECORDS).enumerate().map(record));
        let spec =
            json!({"input": stage.registry.input("Avro"), "output": {"format": format}, "flush": {"records": RECORDS}});
        anyhow::Ok(drain(&Sink::new(&topic, &stage.bucket()).with(spec), &topic)?.cpu_seconds)
    };
    let both = |format| anyhow::Ok(format!("{:.2} and {:.2}", cpu_seconds(10, format)?, cpu_seconds(100, format)?));
    Ok(format!(
        "30,000 Avro records over 10 and over 100 interleaved schemas take {} CPU-s to JSON, the worker's start included. \
         To Parquet, which is an object for each schema, they take {}.",
        both("Json")?,
        both("Parquet")?
    ))
}
