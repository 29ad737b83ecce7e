//! More data than memory. The kernel's count of the process's peak is the judge.

use std::os::unix::fs::FileExt;
use std::time::Duration;

use s3sink_tests::{Action, Events, Launch, Producer, Proxy, Record, Sink, Status, Topic, When, Worker, wait};
use serde_json::json;

use super::{MIB, bulky, by_tenant, crash_while_publishing, every, fixture};

#[track_caller]
fn assert_peak_under(worker: &Worker, limit_mib: u64) {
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

/// Records of 10 kB, as many in each partition as `depths` says, drained into a store that takes `store_rate` bytes a second.
fn slow_store(depths: &[usize], memory_mib: u64, store_rate: u64) {
    let total_bytes = depths.iter().sum::<usize>() as u64 * 10_000;
    let config = json!({"session.timeout.ms": "20000", "max.poll.interval.ms": "20000"});
    // The smallest share of a round fills a batch.
    let spec = json!({"kafka": {"config": config}, "flush": {"records": 20}, "sizing": {"spool": "0"}});
    let (topic, sink) = fixture("backlog", depths.len() as i32, spec);
    let partitions = (0..).zip(depths).flat_map(|(partition, &depth)| std::iter::repeat_n(partition, depth));
    let records = partitions.zip(bulky(10_000)).map(|(partition, record)| record.partition(partition));
    Producer::new(&topic, &[("batch.size", "65536")]).send_all(records);
    let proxy = Proxy::start(&sink.bucket);
    let stalled = proxy.inject(When::publishing(), Action::Throttle(MIB));
    let launch = Launch::new(&sink.through(&proxy)).flag("--memory", &format!("{memory_mib}Mi"));
    let worker = launch.env("RUST_LOG", "info,s3sink_worker::source=debug").start();
    let group = sink.group();
    let members = group.wait_members(1);

    let status = worker.wait("some of it to be stored", |status| status.totals.bytes_stored > 8 * MIB);
    assert!(status.totals.bytes_read < total_bytes / 2, "it read {} bytes", status.totals.bytes_read);
    let slow = proxy.inject(When::publishing(), Action::Throttle(store_rate));
    stalled.lift();
    let starved = |status: &Status| -> Vec<_> {
        status.partitions.iter().filter(|owned| owned.stored <= Some(0)).map(|owned| owned.partition).collect()
    };
    let status = wait::within(wait::LIMIT * 6, "every partition to advance, or most of it to be stored", || {
        let is_most_stored = |status: &Status| status.totals.bytes_stored > total_bytes * 3 / 4;
        Some(worker.status()).filter(|status| starved(status).is_empty() || is_most_stored(status)).ok_or("neither")
    });
    println!("{} of {total_bytes} bytes are stored", status.totals.bytes_stored);
    assert_eq!(starved(&status), [0; 0]);
    slow.lift();

    sink.wait_exact_within(wait::LIMIT * 6, &topic);
    assert_peak_under(&worker, memory_mib);
    assert_eq!(group.stable_members(), Some(members));
}

/// A turn can overshoot its share by the client's queue, 3 MB here. An even backlog of this size would be gone by then,
/// so a few partitions are deep, and hold three quarters of it.
#[test]
fn a_backlog_behind_a_slow_store_pauses_fetching_and_starves_no_partition() {
    slow_store(&[vec![1_620; 20], vec![60; 180]].concat(), 128, 20 * MIB);
}

/// **A backlog and a slow store.**
#[test]
#[ignore = "run by make stress"]
fn full_size_backlog_behind_a_slow_store() {
    slow_store(&[1_080; 200], 256, 5 * MIB);
}

#[test]
fn partitions_that_move_while_they_take_turns_lose_nothing() {
    let (topic, sink) = fixture("turns", 24, json!({"flush": {"records": 100}}));
    Producer::new(&topic, &[("batch.size", "65536")]).send_all(bulky(10_000).take(24_000));
    let proxy = Proxy::start(&sink.bucket);
    let slow = proxy.inject(When::publishing(), Action::Throttle(4 * MIB));
    let start_and_store = |bytes| {
        let worker = small_worker(&sink.through(&proxy)).start();
        worker.wait("some of it to be stored", |status| status.totals.bytes_stored > bytes);
        worker
    };
    let _staying = start_and_store(10 * MIB);
    let leaving = start_and_store(5 * MIB);
    slow.lift();
    leaving.stop();
    sink.wait_exact(&topic);
}

#[test]
fn partitions_that_wait_for_their_turn_keep_no_prefetch() {
    let (topic, sink) = fixture("prefetch", 250, json!({"output": {"compression": "Zstd"}, "flush": every(4_000)}));
    topic.send(Events::new(3).take(250 * 4_000));
    let worker = small_worker(&sink).start();
    sink.wait_exact(&topic);
    assert_peak_under(&worker, 128);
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

fn small_worker(sink: &Sink) -> Launch {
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
fn a_disk_that_returns_other_bytes_corrupts_no_object() {
    let (topic, sink) = more_than_fits("disk-rot", "1Gi");
    let folder = tempfile::tempdir().unwrap();
    let worker = small_worker(&sink).flag("--spool-dir", &folder.path().to_string_lossy()).start();
    worker.wait_read(0, SPOOLED_RECORDS as i64 - 1);
    worker.wait("rows in the spool", |status| status.memory.spooled_bytes > 30 * MIB);

    // The spool has no name, so it is reached through the worker's open files.
    let mut open_files =
        std::fs::read_dir(format!("/proc/{}/fd", worker.pid())).unwrap().map(|file| file.unwrap().path());
    let spool = open_files.find(|file| file.read_link().is_ok_and(|target| target.starts_with(folder.path())));
    let spool = std::fs::File::options().write(true).open(spool.expect("an open spool")).unwrap();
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
