//! Records that take far more memory than they take in Kafka, or than the worker has.

use std::iter::repeat_n;
use std::path::{Path, PathBuf};
use std::time::Duration;

use s3sink_tests::env::lab_var;
use s3sink_tests::events::noise;
use s3sink_tests::servers::{Brokers, Place};
use s3sink_tests::{Bucket, Producer, Proxy, Record, Topic};
use serde_json::{Value, json};

use super::trial::Trial;

/// The store is as slow as S3, so that the worker cannot keep up with Kafka.
fn start(limit_mib: u64, topic: &Topic, mut spec: Value) -> (Trial, Proxy) {
    let bucket = Bucket::create("inflation");
    let proxy = Proxy::start(&bucket);
    proxy.delay(Duration::from_millis(50));
    proxy.cap_connections(50_000_000);
    (spec["s3"], spec["flush"]) = (json!({"endpoint": proxy.endpoint}), json!({"interval": "5s"}));
    (Trial::start_with(limit_mib, topic, &bucket, spec), proxy)
}

fn assert_fits(limit_mib: u64, title: &str, topic: &Topic) {
    let (trial, _proxy) = start(limit_mib, topic, json!({"output": {"compression": "Zstd"}}));
    trial.finish(title, topic);
}

fn stack_trace(lines: usize) -> Record {
    Record::with_fields(format!(r#""trace":"{}""#, "at com.example.Orders.place(Orders.java:42) ".repeat(lines)))
}

fn zstd_in_batches_of<'a>(topic: &'a Topic, bytes: &str) -> Producer<'a> {
    let sizes = [("batch.size", bytes), ("message.max.bytes", "1000000000"), ("queue.buffering.max.kbytes", "2000000")];
    let others = [
        ("compression.type", "zstd"),
        ("batch.num.messages", "1000000"),
        ("queue.buffering.max.messages", "2000000"),
        ("linger.ms", "60000"),
    ];
    Producer::new(topic, &[&sizes[..], &others].concat())
}

fn lab_broker() -> PathBuf {
    PathBuf::from(lab_var("S3SINK_LAB_DIR")).join("state/kafka")
}

/// What the topic's first partition takes on the broker that has this folder.
fn log_bytes(broker: &Path, topic: &Topic) -> usize {
    let segment = broker.join(format!("logs/{}-0/{:020}.log", topic.name, 0));
    segment.metadata().expect("the topic's log").len() as usize
}

/// Kafka batches of about 1 MB, the broker's default limit, that hold 20 MB each.
fn inflating_batches(codec: &str, topic: &Topic, broker: &Path, batches_each: usize) {
    const BATCH_RECORDS: usize = 10_000;
    let batch_records = BATCH_RECORDS.to_string();
    let settings = [
        ("compression.type", codec),
        ("batch.size", "30000000"),
        ("batch.num.messages", &batch_records),
        ("linger.ms", "60000"),
    ];
    let producer = Producer::new(topic, &settings);
    let (mut rng, padding) = (fastrand::Rng::with_seed(4), "lorem ipsum ".repeat(156));
    for partition in (0..topic.partitions()).cycle().take(topic.partitions() as usize * batches_each) {
        producer.send_all((0..BATCH_RECORDS).map(|_| {
            Record::with_fields(format!(r#""id":"{}","text":"{padding}""#, noise(&mut rng, 96))).partition(partition)
        }));
    }
    let ratio = batches_each * BATCH_RECORDS * 2000 / log_bytes(broker, topic);
    assert!((20..=26).contains(&ratio), "the batches inflate {ratio}-fold");
    let brokers = topic.bootstrap.split(',').count();
    assert_fits(256, &format!("{codec} batches that inflate {ratio}-fold, brokers: {brokers}"), topic);
}

fn one_batch_of(traces: usize) {
    let topic = Topic::create("one-batch", 1);
    zstd_in_batches_of(&topic, "1000000000").send_all(repeat_n(stack_trace(170), traces));
    assert_fits(128, "one zstd batch", &topic);
}

/// Records of noise of this size.
fn large_records(count: usize, bytes: usize, is_json: bool) -> Topic {
    let (topic, text) = (Topic::create("large", 3), noise(&mut fastrand::Rng::with_seed(5), bytes));
    let record = Record::with_fields(format!(r#""noise":"{text}{}"#, if is_json { "\"" } else { "" }));
    topic.send(repeat_n(record, count));
    topic
}

/// The outputs for which a record is held most often: a title, a spec, and whether the records are JSON.
fn costly_outputs(letters: &Topic) -> [(&'static str, Value, bool); 3] {
    let columns = json!([{"name": "n", "type": "bigint"}, {"name": "noise", "type": "string"}]);
    [
        (
            "Parquet",
            json!({"output": {"format": "Parquet", "columns": columns, "compression": "Zstd", "compressionLevel": 12}}),
            true,
        ),
        (
            "envelopes",
            json!({"input": {"value": {"format": "Bytes"}}, "output": {"envelope": {}, "compression": "Gzip"}}),
            true,
        ),
        ("dead letters", json!({"errors": {"onBadRecord": "DeadLetter", "deadLetterTopic": letters.name}}), false),
    ]
}

fn too_large_until_resized((output, spec, is_json): (&str, Value, bool)) {
    let topic = large_records(12, 15_000_000, is_json);
    let (trial, _proxy) = start(128, &topic, spec);
    let message = trial.wait_problem("MemoryTooSmall");
    assert!(message.contains("bytes at offset 0") && message.contains("it needs 192Mi"), "{message}");
    trial.resize(192).drain(&format!("records of 15 MB to {output}"), &topic);
}

fn largest_that_is_taken((output, spec, is_json): (&str, Value, bool)) {
    for (limit_mib, record_mib) in [(128, 8), (208, 16), (256, 16)] {
        let topic = large_records(36, (record_mib << 20) - 100, is_json);
        let (trial, _proxy) = start(limit_mib, &topic, spec.clone());
        trial.drain(&format!("records of {record_mib} MiB to {output}"), &topic);
    }
}

fn noise_and_then_traces(traces: usize) {
    let (topic, mut rng) = (Topic::create("turning", 1), fastrand::Rng::with_seed(6));
    let producer = zstd_in_batches_of(&topic, "4000000");
    producer.send_all((0..4_000).map(|_| Record::with_fields(format!(r#""noise":"{}""#, noise(&mut rng, 10_000)))));
    let noise_bytes = log_bytes(&lab_broker(), &topic);
    producer.send_all(repeat_n(stack_trace(680), traces));
    let ratio = traces * 680 * 44 / (log_bytes(&lab_broker(), &topic) - noise_bytes);
    assert!(ratio >= 1_000, "the traces inflate {ratio}-fold");
    assert_fits(128, &format!("noise, and then traces that inflate {ratio}-fold"), &topic);
}

/// Each control character takes six bytes in JSON.
fn records_that_grow(limit_mib: u64, bytes: usize, output: Value) {
    let topic = Topic::create("growing", 4);
    topic.send((0..16).map(|number| Record::raw(format!("{number}{}", "\x01".repeat(bytes)))));
    let title = format!("records of {bytes} bytes that grow sixfold, to {output}");
    let (trial, _proxy) = start(limit_mib, &topic, json!({"input": {"value": {"format": "String"}}, "output": output}));
    trial.drain(&title, &topic);
}

#[test]
fn some_records_that_grow_when_they_are_written() {
    records_that_grow(237, 5_500_000, json!({}));
}

#[test]
fn some_inflating_batches() {
    inflating_batches("zstd", &Topic::create("inflating", 16), &lab_broker(), 1);
}

#[test]
fn a_topic_that_turns_from_noise_to_one_repeated_stack_trace() {
    noise_and_then_traces(10_000);
}

#[test]
fn a_batch_that_inflates_to_twice_the_limit() {
    one_batch_of(36_000);
}

#[test]
fn large_headers_and_thousands_of_small_ones() {
    let (topic, large) = (Topic::create("headers", 4), Record::numbered().header("context", Some(&[b'x'; 20_000])));
    let many = (0..5_000).fold(Record::numbered(), |record, _| record.header("h", Some(b"1")));
    topic.send(repeat_n(large, 20_000).chain(repeat_n(many, 500)));
    let (trial, _proxy) = start(128, &topic, json!({"output": {"envelope": {}, "compression": "Zstd"}}));
    trial.drain("headers", &topic);
}

#[test]
fn millions_of_tiny_records() {
    let topic = Topic::create("tiny", 4);
    zstd_in_batches_of(&topic, "1000000").send_all(repeat_n(Record::numbered(), 1_500_000));
    assert_fits(128, "tiny records", &topic);
}

#[test]
fn a_limit_that_is_too_small_for_a_record_names_one_that_is_enough() {
    let [parquet, ..] = costly_outputs(&Topic::create("letters", 1));
    too_large_until_resized(parquet);
}

mod full_size {
    use super::*;

    #[test]
    #[ignore = "run by make stress"]
    fn inflating_batches_in_gzip_and_zstd() {
        for codec in ["gzip", "zstd"] {
            inflating_batches(codec, &Topic::create("inflating", 24), &lab_broker(), 2);
        }
    }

    #[test]
    #[ignore = "run by make stress"]
    fn inflating_batches_on_six_brokers() {
        let kafka = Brokers::start(6, Place::Shared, &[]);
        let topic = Topic::create_placed(&kafka.bootstrap(), "inflating", &[1, 2, 3, 4, 5, 6].repeat(4));
        inflating_batches("zstd", &topic, kafka.servers[0].folder(), 2);
    }

    #[test]
    #[ignore = "run by make stress"]
    fn a_backlog_of_one_repeated_stack_trace() {
        let topic = Topic::create("traces", 12);
        zstd_in_batches_of(&topic, "1000000").send_all(repeat_n(stack_trace(170), 260_000));
        assert_fits(256, "one repeated stack trace", &topic);
    }

    #[test]
    #[ignore = "run by make stress"]
    fn noise_and_then_two_gigabytes_of_traces() {
        noise_and_then_traces(67_000);
    }

    #[test]
    #[ignore = "run by make stress"]
    fn a_batch_that_inflates_to_a_gigabyte() {
        one_batch_of(132_000);
    }

    #[test]
    #[ignore = "run by make stress"]
    fn the_largest_rows_for_a_limit() {
        for output in [json!({}), json!({"compression": "Zstd", "compressionLevel": 12})] {
            for (limit_mib, bytes) in [(128, 2_300_000), (192, 2_000_000), (237, 5_500_000)] {
                records_that_grow(limit_mib, bytes, output.clone());
            }
        }
    }

    #[test]
    #[ignore = "run by make stress"]
    fn the_largest_records_for_a_limit() {
        let letters = Topic::create("letters", 1);
        costly_outputs(&letters).into_iter().for_each(largest_that_is_taken);
        costly_outputs(&letters).into_iter().for_each(too_large_until_resized);
    }
}
