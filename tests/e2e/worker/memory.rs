//! More data than memory. The kernel's count of the process's peak is the judge.

use std::os::unix::fs::FileExt;
use std::time::Duration;

use s3sink_tests::{Action, Events, Launch, Producer, Proxy, Record, Sink, Topic, When, Worker, wait};
use serde_json::json;

use super::{MIB, assert_mentions, bulky, by_tenant, crash_while_publishing, every, fixture};

#[track_caller]
pub fn assert_peak_under(worker: &Worker, limit_mib: u64) {
    let peak_mib = worker.peak_memory_bytes() / MIB;
    println!("peak: {peak_mib} MiB of {limit_mib}");
    assert!(peak_mib < limit_mib, "the worker peaked at {peak_mib} MiB of {limit_mib}");
}

/// **Many open folders.**
#[test]
fn five_thousand_open_folders_fit_and_a_restart_does_not_loop() {
    let spec = json!({"partitionBy": by_tenant(), "s3": {"partSize": "100Mi"}, "flush": every(200_000)});
    let (topic, sink) = fixture("tenants", 1, spec);
    topic.send(Events::new(9).in_tenant_folders(5000).take(200_000));
    crash_while_publishing(&sink, 500);

    let worker = Worker::start(&sink);
    assert_eq!(sink.wait_exact_within(wait::LIMIT * 4, &topic).objects.len(), 5000);
    assert_peak_under(&worker, 256);
}

#[test]
fn the_largest_records_fit_while_the_store_is_silent() {
    let (topic, sink) = fixture("largest", 6, json!({}));
    topic.send(std::iter::repeat_n(bulky(15 * MIB as usize).next().unwrap(), 24));
    let proxy = Proxy::start(&sink.bucket);
    let held = proxy.inject(When::request(|request| request.key.contains("/partition=")), Action::HoldRequest);
    let worker = Worker::start(&sink.through(&proxy));
    held.wait_hits(1);
    wait::throughout(Duration::from_secs(8), "the worker fits", || worker.peak_memory_bytes() < 256 * MIB);
    held.lift();
    sink.wait_exact(&topic);
    assert_peak_under(&worker, 256);
}

#[test]
fn a_producer_batch_that_is_too_large_to_fetch_holds_up_only_its_own_partition() {
    let (topic, sink) = fixture("huge-batch", 3, json!({}));
    topic.send_numbered(3);
    let settings = [("compression.type", "none"), ("batch.size", "33000000"), ("linger.ms", "60000")];
    Producer::new(&topic, &settings).send_all(bulky(MIB as usize).take(30).map(|record| record.partition(1)));
    topic.send_numbered(3);

    let worker = small_worker(&sink).start();
    let message = worker.wait_problem("MemoryTooSmall").message;
    assert_mentions(&message, &[&format!("{}-1 has a producer batch", topic.name), "at offset 1,", "it needs 151Mi"]);
    sink.group().wait_committed(&topic, &[2, 1, 2]);
    worker.stop();

    let worker = Launch::new(&sink).flag("--memory", "151Mi").start();
    sink.wait_exact(&topic);
    assert_peak_under(&worker, 151);
}

#[test]
fn a_batch_of_many_wide_schemas_closes_before_they_outgrow_the_memory() {
    const SCHEMAS: usize = 500;
    let spec = json!({"input": {"value": {"format": "ConnectJson"}}, "output": {"format": "Parquet"}});
    let (topic, sink) = fixture("schemas", 1, spec);
    topic.send((0..SCHEMAS).map(|n| {
        let names = (0..600).map(|column| format!("column_{column}_of_{n}")).chain(["n".to_owned()]);
        let fields: Vec<_> =
            names.map(|name| format!(r#"{{"field":"{name}","type":"int32","optional":true}}"#)).collect();
        let value =
            format!(r#"{{"schema":{{"type":"struct","fields":[{}]}},"payload":{{"n":{n}}}}}"#, fields.join(","));
        Record::raw(value).stored_as(format!(r#"{{"n":{n}}}"#))
    }));
    let worker = small_worker(&sink.with(json!({"flush": every(SCHEMAS)}))).start();
    assert_closes_early_and_loses_nothing(&topic, &sink, &worker);
}

const SPOOLED_RECORDS: usize = 4000;

/// One batch of 80 MB over 100 folders, for a worker with 128Mi. Its last record is left to the test.
fn more_than_fits(label: &str, spool: &str) -> (Topic, Sink) {
    let spec = json!({"partitionBy": by_tenant(), "flush": every(SPOOLED_RECORDS), "sizing": {"spool": spool}});
    let (topic, sink) = fixture(label, 1, spec);
    let mut rng = fastrand::Rng::with_seed(10);
    topic.send((1..SPOOLED_RECORDS).map(|index| {
        let (tenant, noise) = (index % 100, s3sink_tests::events::noise(&mut rng, 20_000));
        let record = Record::with_fields(format!(r#""tenant":"t{tenant}","noise":"{noise}""#));
        record.in_folder(format!("tenant=t{tenant}"))
    }));
    (topic, sink)
}

pub fn small_worker(sink: &Sink) -> Launch {
    Launch::new(sink).flag("--memory", "128Mi")
}

#[test]
fn the_spool_keeps_objects_whole() {
    let (topic, sink) = more_than_fits("spooled", "1Gi");
    let worker = small_worker(&sink).start();
    worker.wait_read(0, SPOOLED_RECORDS as i64 - 1);
    worker.wait("rows in the spool", |status| status.memory.spooled_bytes > 30 * MIB);
    topic.send(super::of_tenants(1).take(1));

    assert_eq!(sink.wait_exact(&topic).objects.len(), 100);
    assert_peak_under(&worker, 128);
    let status = worker.wait("the spool to be given back", |status| status.memory.spooled_bytes == 0);
    assert_eq!((status.flushes("records"), status.flushes("memory")), (1, 0));
}

#[track_caller]
fn assert_closes_early_and_loses_nothing(topic: &Topic, sink: &Sink, worker: &Worker) {
    worker.wait_read(0, topic.sent() as i64);
    assert_peak_under(worker, 128);
    assert!(worker.status().flushes("memory") > 0);
    worker.stop();
    sink.wait_exact(topic);
}

#[test]
fn a_full_spool_closes_batches_early() {
    let (topic, sink) = more_than_fits("spool-full", "8Mi");
    // Writing past its share would fail, and be reported.
    let worker = small_worker(&sink).max_file_bytes(8 * MIB).start();
    assert_closes_early_and_loses_nothing(&topic, &sink, &worker);
    assert!(!worker.log().contains("disk failed"));
}

#[test]
fn a_disk_that_refuses_writes_is_reported_and_closes_batches_early() {
    let (topic, sink) = more_than_fits("disk-full", "1Gi");
    let worker = small_worker(&sink).max_file_bytes(3 * MIB).start();
    worker.wait_problem("SpoolFailed");
    assert_closes_early_and_loses_nothing(&topic, &sink, &worker);
}

#[test]
fn the_spool_can_be_counted_and_a_killed_workers_is_removed() {
    let (_topic, sink) = more_than_fits("spool-seen", "1Gi");
    let folder = tempfile::tempdir().unwrap();
    let start = || {
        let worker = small_worker(&sink).flag("--spool-dir", &folder.path().to_string_lossy()).start();
        // It answers only once it has its spool.
        worker.wait("its status", |_| true);
        worker
    };
    let sizes = || -> Vec<u64> {
        std::fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().metadata().unwrap().len()).collect()
    };
    let killed = start();
    killed.wait("rows in the spool", |status| status.memory.spooled_bytes > 30 * MIB);
    assert!(matches!(sizes()[..], [bytes] if bytes > 20 * MIB), "{:?}", sizes());
    let neighbour = start();
    assert_eq!(sizes().len(), 2);

    killed.kill();
    let successor = start();
    assert_eq!(sizes().len(), 2);
    neighbour.stop();
    successor.stop();
    assert_eq!(sizes(), [0; 0]);
}

#[test]
fn a_disk_that_returns_other_bytes_corrupts_no_object() {
    let (topic, sink) = more_than_fits("disk-rot", "1Gi");
    let folder = tempfile::tempdir().unwrap();
    let worker = small_worker(&sink).flag("--spool-dir", &folder.path().to_string_lossy()).start();
    worker.wait_read(0, SPOOLED_RECORDS as i64 - 1);
    worker.wait("rows in the spool", |status| status.memory.spooled_bytes > 30 * MIB);

    let spool = std::fs::read_dir(folder.path()).unwrap().next().expect("a spool").unwrap();
    let spool = std::fs::File::options().write(true).open(spool.path()).unwrap();
    spool.write_all_at(b"rot", 10 * MIB + 5000).unwrap();
    topic.send(super::of_tenants(1).take(1));

    worker.wait_problem("SpoolFailed");
    sink.wait_exact(&topic);
}

#[test]
fn a_replay_larger_than_memory_and_spool_takes_several_passes() {
    let (topic, sink) = more_than_fits("passes", "1Gi");
    topic.send(super::of_tenants(1).take(1));
    crash_while_publishing(&sink, 3);

    let worker = small_worker(&sink.with(json!({"sizing": {"spool": "8Mi"}}))).start();
    assert_eq!(sink.wait_exact(&topic).objects.len(), 100);
    assert_peak_under(&worker, 128);
}
