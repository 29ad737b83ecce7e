//! One pod limited to 256Mi must store each load exactly, with no OOM kill and no restart.
//!
//! `make test` runs small loads. `make stress` runs the full ones and prints their figures.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use s3sink_tests::cluster::{Pod, load_image};
use s3sink_tests::env::lab_var;
use s3sink_tests::events::noise;
use s3sink_tests::load::under_load;
use s3sink_tests::parquet::output_for_events;
use s3sink_tests::status::Totals;
use s3sink_tests::{Action, Bucket, Events, Namespace, Producer, Proxy, Record, Sink, Status, Topic, When, wait};
use serde_json::{Value, json};

const LIMIT_BYTES: u64 = 256 << 20;
const PATIENCE: Duration = Duration::from_secs(20 * 60);

/// A sink whose one pod is watched from its start.
struct Trial {
    sink: Sink,
    pod: Pod,
    started: Instant,
    namespace: Namespace,
}

struct Figures {
    objects: usize,
    peak_mib: u64,
    cpu_seconds: f64,
    status: Status,
}

impl Trial {
    fn start(topic: &Topic, bucket: &Bucket, spec: Value) -> Self {
        static IMAGE: LazyLock<String> = LazyLock::new(load_image);
        let namespace = Namespace::create("memory");
        let common = json!({
            "kafka": {"config": null},
            "sizing": {"maxMemory": "256Mi", "maxTasks": 1},
            "pod": {"image": *IMAGE},
        });
        let sink = namespace.sink(topic, bucket).with(common).with(spec);
        namespace.apply(&sink.manifest);
        let started = Instant::now();
        let pod = namespace.wait_pods("a ready pod", |pods| matches!(pods, [pod] if pod.is_ready())).remove(0);
        assert_eq!(pod.process().expect("a running worker").enforced_memory_bytes(), LIMIT_BYTES);
        Self { sink, pod, started, namespace }
    }

    #[track_caller]
    fn assert_same_process(&self) {
        if self.pod.process().is_none() || self.pod.restarts() > 0 {
            let pods = self.namespace.pods();
            panic!("the worker has ended: {:?}", pods.iter().map(Pod::last_exit).collect::<Vec<_>>());
        }
    }

    #[track_caller]
    fn wait_totals(&self, what: &str, holds: impl Fn(&Totals) -> bool) {
        wait::within(PATIENCE, what, || {
            self.assert_same_process();
            let totals = self.pod.worker_status().totals;
            if holds(&totals) { Ok(()) } else { Err(format!("{totals:?}")) }
        });
    }

    fn finish(self, title: &str, topic: &Topic) -> Figures {
        self.wait_totals("every record to be stored", |totals| totals.records_stored >= topic.sent() as u64);
        let seconds = self.started.elapsed().as_secs();
        let process = self.pod.process().expect("a running worker");
        let (peak_mib, cpu_seconds) = (process.peak_memory_bytes() >> 20, process.cpu_seconds());
        let audit = self.sink.wait_exact(topic);
        self.assert_same_process();
        let status = self.pod.worker_status();
        let flushes: Vec<_> = status.totals.flushes.iter().filter(|(_, count)| **count > 0).collect();
        println!(
            "{title}: {} MB in {seconds} s and {cpu_seconds:.1} CPU-s, peak {peak_mib} MiB, flushes {flushes:?}; {audit}",
            audit.raw_bytes / 1_000_000,
        );
        Figures { objects: audit.objects.len(), peak_mib, cpu_seconds, status }
    }
}

/// CPU time stands for time, since the broker and the store share the machine with the worker.
/// The tenth takes seconds and a machine's speed drifts, so it runs both before and after.
#[track_caller]
fn assert_scales(tenth: impl Fn() -> Figures, full: impl Fn() -> Figures) {
    let (before, full, after) = (tenth(), full(), tenth());
    let tenth_mib = before.peak_mib.midpoint(after.peak_mib);
    assert!(full.peak_mib <= tenth_mib * 5 / 4, "peak memory grew from {tenth_mib} to {}", full.peak_mib);
    let growth = full.cpu_seconds / before.cpu_seconds.midpoint(after.cpu_seconds);
    assert!(growth <= 12.5, "ten times the data took {growth:.1} times as long");
}

/// One batch over all the folders.
fn folders(folders: usize, records: usize) -> Figures {
    folders_in(json!({}), folders, records)
}

fn folders_in(output: Value, folders: usize, records: usize) -> Figures {
    let (topic, bucket) = (Topic::create("folders", 1), Bucket::create("folders"));
    topic.send(Events::new(1).in_tenant_folders(folders).take(records));
    let spec = json!({"output": output, "partitionBy": [{"field": {"path": "tenant"}}], "flush": {"records": records, "interval": "1h"}});
    let figures = Trial::start(&topic, &bucket, spec).finish(&format!("{folders} folders"), &topic);
    assert_eq!((figures.objects, figures.status.flushes("records"), figures.status.flushes("memory")), (folders, 1, 0));
    figures
}

/// One batch in each partition, all open at once: their last records come when the rest has been read.
fn backlog(partitions: usize, records_each: usize) -> Figures {
    let (topic, bucket) = (Topic::create("backlog", partitions as i32), Bucket::create("backlog"));
    let mut events = Events::new(2);
    topic.send(events.by_ref().take(partitions * (records_each - 1)));
    let spec = json!({"output": {"compression": "Zstd"}, "flush": {"records": records_each, "interval": "1h"}});
    let trial = Trial::start(&topic, &bucket, spec);
    trial.wait_totals("the backlog to be read", |totals| totals.records_read >= topic.sent() as u64);
    topic.send(events.take(partitions));
    let figures = trial.finish(&format!("{partitions} partitions"), &topic);
    assert_eq!((figures.objects, figures.status.flushes("memory")), (partitions, 0));
    figures
}

/// The store answers 503, then drops connections, then says nothing at all.
fn outage(length: Duration, records_per_second: u32) {
    let (topic, bucket) = (Topic::create("outage", 12), Bucket::create("outage"));
    let proxy = Proxy::start(&bucket);
    let trial = Trial::start(&topic, &bucket, json!({"s3": {"endpoint": proxy.endpoint}, "flush": {"interval": "5s"}}));
    let group = trial.sink.group();
    let members = group.wait_members(1);
    under_load(&topic, records_per_second, || {
        wait::until("a first object", || trial.pod.worker_status().totals.objects_stored > 0);
        let faults =
            [Action::Unavailable, Action::Drop, Action::HoldRequest].map(|action| proxy.inject(When::always(), action));
        wait::until("the outage to show", || trial.pod.worker_status().problem("StoreUnavailable").is_some());
        for fault in faults {
            std::thread::sleep(length / 3);
            trial.assert_same_process();
            assert!(trial.pod.worker_status().problem("StoreUnavailable").is_some());
            fault.lift();
        }
    });
    wait::until("the status to clear", || trial.pod.worker_status().is_untroubled());
    assert_eq!(group.stable_members(), Some(members));
    trial.finish(&format!("an outage of {length:?}"), &topic);
}

fn large_records(count: usize) {
    let (topic, bucket) = (Topic::create("large", 12), Bucket::create("large"));
    let mut rng = fastrand::Rng::with_seed(3);
    let text = noise(&mut rng, 8_000_000);
    topic.send((0..count).map(|_| Record::with_fields(format!(r#""noise":"{text}""#))));
    let spec = json!({"output": {"compression": "Zstd"}, "flush": {"interval": "10s"}});
    Trial::start(&topic, &bucket, spec).finish("records of 8 MB", &topic);
}

/// Kafka batches of about 1 MB, the broker's default limit, that hold 20 MB each.
fn inflating_batches(codec: &str, partitions: i32, batches_each: usize) {
    const BATCH_RECORDS: usize = 10_000;
    let (topic, bucket) = (Topic::create("inflating", partitions), Bucket::create("inflating"));
    let batch_records = BATCH_RECORDS.to_string();
    let settings = [
        ("compression.type", codec),
        ("batch.size", "30000000"),
        ("batch.num.messages", &batch_records),
        ("linger.ms", "60000"),
    ];
    let producer = Producer::new(&topic, &settings);
    let (mut rng, padding) = (fastrand::Rng::with_seed(4), "lorem ipsum ".repeat(156));
    for partition in (0..partitions).cycle().take(partitions as usize * batches_each) {
        producer.send_all((0..BATCH_RECORDS).map(|_| {
            Record::with_fields(format!(r#""id":"{}","text":"{padding}""#, noise(&mut rng, 96))).partition(partition)
        }));
    }
    let segment = format!("state/kafka/logs/{}-0/{:020}.log", topic.name, 0);
    let log_bytes = PathBuf::from(lab_var("S3SINK_LAB_DIR")).join(segment).metadata().expect("the topic's log").len();
    let ratio = (batches_each * BATCH_RECORDS * 2000) as u64 / log_bytes;
    assert!((20..=26).contains(&ratio), "the batches inflate {ratio}-fold");

    let spec = json!({"output": {"compression": "Zstd"}, "flush": {"interval": "5s"}});
    Trial::start(&topic, &bucket, spec).finish(&format!("{codec} batches that inflate {ratio}-fold"), &topic);
}

#[test]
fn more_folders_than_fit() {
    folders(500, 300_000);
}

#[test]
fn a_backlog_on_many_partitions() {
    backlog(200, 1500);
}

#[test]
fn a_short_outage() {
    outage(Duration::from_secs(15), 2000);
}

#[test]
fn some_large_records() {
    large_records(36);
}

#[test]
fn some_inflating_batches() {
    inflating_batches("zstd", 16, 1);
}

mod full_size {
    use super::*;

    #[test]
    #[ignore = "run by make stress"]
    fn two_gigabytes_over_ten_thousand_folders() {
        assert_scales(|| folders(1000, 440_000), || folders(10_000, 4_400_000));
    }

    #[test]
    #[ignore = "run by make stress"]
    fn parquet_over_ten_thousand_folders_and_in_one() {
        folders_in(output_for_events(), 10_000, 4_000_000);
        folders_in(output_for_events(), 1, 1_000_000);
    }

    #[test]
    #[ignore = "run by make stress"]
    fn a_backlog_on_a_thousand_partitions() {
        assert_scales(|| backlog(1000, 440), || backlog(1000, 4400));
    }

    #[test]
    #[ignore = "run by make stress"]
    fn a_five_minute_outage() {
        outage(Duration::from_secs(300), 4000);
    }

    #[test]
    #[ignore = "run by make stress"]
    fn a_gigabyte_of_large_records() {
        large_records(125);
    }

    #[test]
    #[ignore = "run by make stress"]
    fn inflating_batches_in_gzip_and_zstd() {
        inflating_batches("gzip", 24, 2);
        inflating_batches("zstd", 24, 2);
    }
}
