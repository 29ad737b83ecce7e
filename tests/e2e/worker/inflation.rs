//! Records that take far more memory than they take in Kafka.

use std::time::Duration;

use s3sink_tests::{Launch, Producer, Proxy, Record, Sink, Topic, wait};
use serde_json::json;

use super::memory::assert_peak_under;
use super::{bulky, fixture};

/// The store is as slow as S3, so that the worker cannot keep up with Kafka.
fn assert_drains_within(limit_mib: u64, topic: &Topic, sink: &Sink) {
    let proxy = Proxy::start(&sink.bucket);
    proxy.delay(Duration::from_millis(50));
    proxy.cap_connections(50_000_000);
    let worker = Launch::new(&sink.through(&proxy)).flag("--memory", &format!("{limit_mib}Mi")).start();
    let ends: Vec<_> = topic.end_offsets().into_iter().map(Some).collect();
    wait::within(wait::LIMIT * 4, "all of it to be committed", || {
        (sink.group().committed(topic) == ends).then_some(()).ok_or("not yet")
    });
    worker.wait("every record to be counted", |status| status.totals.records_stored == topic.sent() as u64);
    assert_peak_under(&worker, limit_mib);
}

fn stack_trace() -> Record {
    Record::with_fields(format!(r#""trace":"{}""#, "at com.example.Orders.place(Orders.java:42) ".repeat(170)))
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

fn assert_drains_one_batch_of(traces: usize) {
    let (topic, sink) = fixture("one-batch", 1, json!({"output": {"compression": "Zstd"}}));
    zstd_in_batches_of(&topic, "1000000000").send_all(std::iter::repeat_n(stack_trace(), traces));
    assert_drains_within(128, &topic, &sink);
}

#[test]
fn a_topic_that_turns_from_noise_to_one_repeated_stack_trace_fits() {
    let (topic, sink) = fixture("traces", 4, json!({"output": {"compression": "Zstd"}}));
    let records = bulky(10_000).take(4_000).chain(std::iter::repeat_n(stack_trace(), 80_000));
    zstd_in_batches_of(&topic, "1000000").send_all(records);
    assert_drains_within(128, &topic, &sink);
}

#[test]
fn a_batch_that_inflates_to_twice_the_limit_fits() {
    assert_drains_one_batch_of(36_000);
}

#[test]
fn large_headers_and_thousands_of_small_ones_fit() {
    let (topic, sink) = fixture("headers", 4, json!({"output": {"envelope": {}, "compression": "Zstd"}}));
    let large = Record::numbered().header("context", Some(&[b'x'; 20_000]));
    let many = (0..5_000).fold(Record::numbered(), |record, _| record.header("h", Some(b"1")));
    topic.send(std::iter::repeat_n(large, 20_000).chain(std::iter::repeat_n(many, 500)));
    assert_drains_within(128, &topic, &sink);
}

#[test]
fn millions_of_tiny_records_fit() {
    let (topic, sink) = fixture("tiny", 4, json!({"output": {"compression": "Zstd"}}));
    zstd_in_batches_of(&topic, "1000000").send_all(std::iter::repeat_n(Record::numbered(), 1_500_000));
    assert_drains_within(128, &topic, &sink);
}

#[test]
#[ignore = "run by make stress"]
fn full_size_batch_that_inflates_to_a_gigabyte() {
    assert_drains_one_batch_of(132_000);
}
