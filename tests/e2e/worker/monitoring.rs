//! What a worker says about itself must agree with Kafka and the bucket.

use s3sink_tests::{Events, Worker, wait};
use serde_json::{Value, json};

use super::{MIB, every, fixture};

#[test]
fn status_metrics_and_logs_agree_with_the_bucket() {
    let (topic, sink) = fixture("monitoring", 1, json!({"flush": every(100), "output": {"compression": "Zstd"}}));
    topic.send(Events::new(7).take(230));
    let worker = Worker::start(&sink);
    sink.group().wait_committed(&topic, &[200]);
    let status = worker.wait("30 records to wait for a flush", |status| {
        status.partition(0).is_some_and(|owned| {
            (owned.log_start, owned.stored, owned.read, owned.log_end) == (Some(0), Some(200), Some(230), Some(230))
        }) && status.memory.buffered_bytes > 0
    });
    let audit = sink.audit(&topic);
    let stored_bytes: u64 = audit.objects.iter().map(|object| object.size).sum();

    assert_eq!((worker.get("/healthz").0, worker.get("/readyz").0, worker.get("/other").0), (200, 200, 404));
    assert_eq!(status.version, env!("CARGO_PKG_VERSION"));
    assert!(status.partitions[0].unstored_since.is_some());
    let (totals, memory) = (&status.totals, &status.memory);
    assert_eq!((totals.records_read, totals.records_stored), (230, 200));
    assert_eq!((totals.objects_stored, totals.bytes_stored), (2, stored_bytes));
    assert!(totals.bytes_read > audit.raw_bytes);
    assert_eq!(memory.limit_bytes, 256 * MIB);
    assert!((MIB..=worker.peak_memory_bytes() + MIB).contains(&memory.resident_bytes), "{memory:?}");

    let metrics = worker.metrics();
    let expected = [
        ("s3sink_records_read_total", 230),
        ("s3sink_records_stored_total", 200),
        ("s3sink_bytes_read_total", totals.bytes_read),
        ("s3sink_bytes_stored_total", stored_bytes),
        ("s3sink_objects_stored_total", 2),
        ("s3sink_lag_records", 30),
        ("s3sink_memory_limit_bytes", 256 * MIB),
    ];
    for (name, value) in expected {
        assert_eq!(metrics.sum(name, &[]), Some(value as f64), "{name} in\n{}", metrics.0);
    }
    assert_eq!(metrics.sum("s3sink_flushes_total", &[("reason", "records")]), Some(2.0));
    assert!(metrics.sum("s3sink_s3_requests_total", &[]) >= Some(4.0));
    let age = || worker.metrics().sum("s3sink_oldest_unstored_seconds", &[]);
    wait::until("the oldest unstored record to age", || age() >= Some(2.0));

    topic.send(Events::new(8).take(70));
    sink.wait_exact(&topic);
    wait::until("nothing to be unstored", || age().unwrap_or(0.0) == 0.0);
    worker.stop();
    for line in worker.log().lines() {
        let entry: Value = serde_json::from_str(line).unwrap_or_else(|_| panic!("not JSON: {line}"));
        assert_eq!(entry["level"], "INFO", "a healthy run logged: {line}");
    }
}

/// Each start has a write refused on purpose, after which MinIO hangs up.
#[test]
fn a_healthy_new_worker_counts_no_errors() {
    let (topic, sink) = fixture("healthy", 1, json!({}));
    for _ in 0..8 {
        topic.send_numbered(1);
        let worker = Worker::start(&sink);
        sink.wait_exact(&topic);
        let metrics = worker.metrics();
        assert_eq!(metrics.sum("s3sink_s3_errors_total", &[]).unwrap_or(0.0), 0.0, "{}", metrics.0);
        worker.stop();
    }
}
