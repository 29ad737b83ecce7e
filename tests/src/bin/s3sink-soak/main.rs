//! `make soak`: one sink under load, while its pods, three brokers, the store and any catalog are killed, frozen and
//! cut off.

mod lake;
mod pruning;
mod report;
mod schedule;
mod spark;
mod stage;
mod traffic;
mod witness;

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use clap::Parser;
use fastrand::Rng;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use s3sink_tests::env::{binary, lab_var, now_ms};
use s3sink_tests::events::noise;
use s3sink_tests::load::under_load_of;
use s3sink_tests::{Events, Namespace, Producer, Record, Sink, Topic, cluster, wait};
use serde_json::json;

use crate::lake::Lake;
use crate::report::{Progress, Report, Stored, Verdict};
use crate::schedule::{BROKERS, FLUSH_INTERVAL, WORKERS, schedule, schedule_catalog};
use crate::stage::Stage;

const PARTITIONS: i32 = 48;
const KEY_BUCKETS: u32 = 24;
const ROUND_MINUTES: u64 = 5;
const GRACE: Duration = Duration::from_secs(10);
const CATCH_UP_LIMIT: Duration = Duration::from_secs(240);

/// Runs a sink through random faults, and checks that every record is stored exactly once.
#[derive(Parser)]
struct Options {
    /// Minutes of faults. After every five the faults pause, and the sink must catch up.
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=24 * 60))]
    minutes: u64,
    /// Repeats the faults of an earlier run.
    #[arg(long)]
    seed: Option<u64>,
    /// Events a second, of about 500 bytes each.
    #[arg(long, default_value_t = 200)]
    rate: u32,
    /// Runs with `flush.scope: Topic`, markers and pruning.
    #[arg(long)]
    topic_scope: bool,
    /// Writes to an Iceberg table. Its catalog has faults too, and Spark compacts and expires meanwhile.
    #[arg(long, conflicts_with = "topic_scope")]
    iceberg: bool,
}

impl Options {
    fn shares_ledger(&self) -> bool {
        self.topic_scope || self.iceberg
    }
}

fn main() {
    let options = Options::parse();
    if !cluster::has_node() {
        eprintln!("The soak needs the lab's Kubernetes; run it as root");
        std::process::exit(2);
    }
    // While the store is frozen, the proxy has two connections for every request.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).expect("allow more open files");
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    println!("==> Seed {seed}. Starting {BROKERS} brokers, a store and {WORKERS} workers");
    let mut stage = Stage::set_up(options.shares_ledger(), options.iceberg);
    let namespace = Namespace::existing(&stage.namespace.name);
    let logs = PathBuf::from(lab_var("S3SINK_LAB_DIR")).join("log").join(&namespace.name);
    std::fs::create_dir(&logs).expect("create a folder for the logs");
    println!("==> The workers' logs are kept in {}", logs.display());

    // It goes with its brokers, whose data stays if the soak fails.
    let topic =
        ManuallyDrop::new(Topic::create_on(&stage.brokers.bootstrap(), "soak", PARTITIONS, BROKERS as i32, &[]));
    let sink = soak_sink(&stage, &topic, options.topic_scope);
    let proxied = sink.through(&stage.store_proxy).through_kafka(&stage.kafka_proxy);
    namespace.apply(&stage.lake.iter().fold(proxied, |sink, lake| sink.with(lake.proxy.spec())).manifest);
    namespace.wait_sized_for(&sink, PARTITIONS);
    sink.group().wait_members(WORKERS);

    let mut progress = Progress::default();
    let (testimony, foreign) = std::thread::scope(|scope| {
        let (running, ended) = channel();
        let (namespace, topic, store, logs) = (&namespace, &*topic, stage.store_proxy.clone(), &logs);
        let witness = scope.spawn(move || witness::watch(namespace, topic, &store, logs, &ended));
        let (spark_running, spark_ended) = channel();
        let table = stage.lake.as_ref().map(|lake| lake.table.clone());
        let spark = table.map(|table| scope.spawn(move || spark::maintain(&table, logs, &spark_ended)));
        let events = Events::new(1).zip(0_u64..).map(|(event, number)| event.key(number.to_string()));
        // A run that breaks off is still reported.
        progress.finished = catch_unwind(AssertUnwindSafe(|| {
            under_load_of(events, topic, options.rate, || {
                run_rounds(&mut stage, &sink, topic, seed, &options, &mut progress);
            });
            catch_up(&sink, topic);
            if options.topic_scope {
                wait_marked_until_now(&sink, topic);
            }
        }))
        .is_ok();
        drop(spark_running);
        let foreign = spark.map(|spark| spark.join().expect("Spark ends"));
        if let Some(lake) = stage.lake.as_ref().filter(|_| progress.finished) {
            // Rows that never come are counted as lost.
            _ = catch_unwind(AssertUnwindSafe(|| lake.reaches(topic.end_offsets().iter().sum(), CATCH_UP_LIMIT)));
        }
        drop(running);
        (witness.join().expect("the witness ends"), foreign)
    });
    if let Some(lake) = &stage.lake {
        progress.commits.take_from(&lake.proxy);
    }

    let Options { minutes, topic_scope, .. } = options;
    let mut report = Report { seed, minutes, topic_scope, progress, testimony, foreign, verdict: None };
    if report.progress.finished {
        let readers = if options.iceberg { "PyIceberg and Spark" } else { "the auditor" };
        println!("==> Checking the bucket with `s3sink-worker verify --deep` and with {readers}");
        report.verdict = catch_unwind(AssertUnwindSafe(|| judge(&sink, &topic, stage.lake.as_ref()))).ok();
    }
    println!("\n{report}");
    std::fs::write(logs.join("report.txt"), report.to_string()).expect("write the report");
    assert!(report.failures().is_empty(), "the soak failed");
}

/// Wall-clock folders and a timer make a batch that is read again come out differently, unless the ledger pins it.
fn soak_sink(stage: &Stage, topic: &Topic, topic_scope: bool) -> Sink {
    let sink = stage.namespace.sink(topic, &stage.bucket).with(json!({
        "s3": {"partSize": "5Mi"},
        "flush": {"interval": format!("{}s", FLUSH_INTERVAL.as_secs())},
        "sizing": {"minTasks": WORKERS, "maxTasks": WORKERS, "maxMemory": "256Mi", "cpu": "50m"},
        "pod": {"image": cluster::load_image()},
    }));
    if let Some(lake) = &stage.lake {
        return sink.with(lake.spec());
    }
    let sink = sink.with(json!({"partitionBy": [
        {"time": {"pattern": "'minute'=yyyy-MM-dd-HH-mm", "source": "Wallclock"}},
        {"keyHash": {"buckets": KEY_BUCKETS}},
    ]}));
    if !topic_scope {
        return sink;
    }
    let markers = json!({"grace": format!("{}s", GRACE.as_secs())});
    sink.in_topic_scope().with(json!({"markers": markers, "s3": {"stateRetention": pruning::RETENTION}}))
}

/// The pauses show up a partition that is stuck, which the next kill would otherwise set free unnoticed.
fn run_rounds(stage: &mut Stage, sink: &Sink, topic: &Topic, seed: u64, options: &Options, progress: &mut Progress) {
    let (mut rng, minutes) = (Rng::with_seed(seed), options.minutes);
    for first in (0..minutes).step_by(ROUND_MINUTES as usize) {
        let last = minutes.min(first + ROUND_MINUTES);
        println!("==> Minutes {first} to {last} of {minutes}");
        let length = Duration::from_secs((last - first) * 60);
        // On a shared ledger a race is about one entry, and not one for each of the worker's partitions.
        let opening_races = if options.shares_ledger() { 2 } else { 1 };
        let (mut faults, bulk_rng) = (schedule(&mut rng, length, opening_races), rng.fork());
        if options.iceberg {
            faults.extend(schedule_catalog(&mut rng, length, opening_races));
        }
        std::thread::scope(|scope| {
            scope.spawn(|| send_bulk(topic, bulk_rng, length));
            let mut moments: Vec<_> = faults.iter().zip(0..).flat_map(|(f, id)| [(f.at, id), (f.end(), id)]).collect();
            moments.sort();
            let (started, mut in_force) = (Instant::now(), BTreeMap::new());
            for (moment, id) in moments {
                std::thread::sleep(moment.saturating_sub(started.elapsed()));
                let fault = &faults[id];
                if moment == fault.end() {
                    if in_force.remove(&id).is_some_and(|remedy| stage.cure(remedy)) {
                        *progress.faults.entry(fault.kind()).or_default() += 1;
                    }
                    continue;
                }
                println!("{} {fault}", jiff::Timestamp::now().strftime("%H:%M:%S"));
                match stage.inflict(fault) {
                    Some(remedy) => _ = in_force.insert(id, remedy),
                    None => println!("        it is not running; not counted"),
                }
            }
        });
        stage.wait_for_servers();
        let started = Instant::now();
        let records = catch_up(sink, topic);
        if let Some(lake) = &stage.lake {
            assert!(lake.reaches(records, CATCH_UP_LIMIT), "the table lacks some of the {records} stored records");
            progress.commits.take_from(&lake.proxy);
        }
        progress.catch_ups.push(started.elapsed());
        if options.topic_scope {
            // No later check can see the entries that are about to be pruned.
            assert!(is_clean(&verify(sink)), "verify --deep does not call the sink clean");
            pruning::age_old_entries(sink, topic);
        }
    }
    if options.topic_scope {
        progress.pruned_entries = pruning::finish(&stage.namespace, sink, topic);
    }
}

/// Now and then more than a part's worth for one object, so that faults meet multipart uploads too.
fn send_bulk(topic: &Topic, mut rng: Rng, length: Duration) {
    const PAUSE: Duration = Duration::from_secs(30);
    let producer = Producer::new(topic, &[("message.timeout.ms", "0")]);
    for _ in 0..length.as_secs() / PAUSE.as_secs() {
        let partition = rng.i32(0..PARTITIONS);
        let record = Record::with_fields(format!(r#""kind":"bulk","noise":"{}""#, noise(&mut rng, 700_000)));
        std::iter::repeat_n(record.partition(partition), 10).for_each(|record| producer.send(record));
        std::thread::sleep(PAUSE);
    }
    producer.flush();
}

/// Waits until everything that Kafka has now is stored, and returns how many records that is.
fn catch_up(sink: &Sink, topic: &Topic) -> i64 {
    let (started, group, ends) = (Instant::now(), sink.group(), topic.end_offsets());
    wait::within(CATCH_UP_LIMIT, "the sink to catch up", || {
        let committed = group.committed(topic);
        let caught_up = committed.iter().zip(&ends).all(|(committed, end)| committed.unwrap_or(0) >= *end);
        if caught_up { Ok(()) } else { Err(format!("{committed:?} of {ends:?}")) }
    });
    let records: i64 = ends.iter().sum();
    println!("==> {records} records stored, {} s after the faults ended", started.elapsed().as_secs());
    records
}

fn wait_marked_until_now(sink: &Sink, topic: &Topic) {
    let now_ms = now_ms();
    wait::within(CATCH_UP_LIMIT, "the marker of the last minute with records", || match sink.markers(topic).pop() {
        Some(last) if last.end_ms > now_ms => Ok(()),
        last => Err(format!("{last:?}")),
    });
}

/// Under load, Kafka always has offsets that are not stored yet.
fn is_clean(verified: &Output) -> bool {
    verified.status.success() && !last_line(verified).contains("passed over")
}

fn last_line(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).lines().last().unwrap_or_default().to_owned()
}

fn verify(sink: &Sink) -> Output {
    // Outside its pod, the worker takes the keys from the environment.
    let config = sink.with(json!({"s3": {"credentials": null}})).to_json();
    let mut verify = Command::new(binary("s3sink-worker"));
    verify.args(["verify", "--deep"]).env("S3SINK_CONFIG", config).stderr(Stdio::inherit());
    let output = verify.output().expect("run the worker");
    print!("{}", String::from_utf8_lossy(&output.stdout));
    output
}

fn judge(sink: &Sink, topic: &Topic, lake: Option<&Lake>) -> Verdict {
    let (verified, stored) = std::thread::scope(|scope| {
        let verifying = scope.spawn(|| verify(sink));
        let stored = match lake {
            Some(lake) => Stored::Table(lake.read(sink, topic)),
            None => Stored::Objects(sink.audit(topic)),
        };
        (verifying.join().expect("verify ends"), stored)
    });
    Verdict {
        verify_passed: verified.status.success(),
        verify_said: last_line(&verified),
        sent: topic.sent(),
        // The topic has no gaps, so its end offsets count its records.
        in_kafka: topic.end_offsets().iter().sum::<i64>() as usize,
        stored,
    }
}
