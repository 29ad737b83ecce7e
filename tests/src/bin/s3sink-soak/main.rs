//! `make soak`: one sink under load, while its pods, three brokers and the store are killed, frozen and cut off.

mod schedule;
mod stage;
mod witness;

use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::path::PathBuf;
use std::process::Command;
use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use clap::Parser;
use fastrand::Rng;
use s3sink_tests::audit::Findings;
use s3sink_tests::env::{binary, lab_var};
use s3sink_tests::events::noise;
use s3sink_tests::load::under_load;
use s3sink_tests::{Bucket, Namespace, Producer, Record, Sink, Topic, cluster, wait};
use serde_json::json;

use crate::schedule::{BROKERS, WORKERS, schedule};
use crate::stage::Stage;

const PARTITIONS: i32 = 6;
const ROUND_MINUTES: u64 = 5;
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
}

fn main() {
    let options = Options::parse();
    if !cluster::has_node() {
        eprintln!("The soak needs the lab's Kubernetes; run it as root");
        std::process::exit(2);
    }
    let seed = options.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    println!("==> Seed {seed}. Starting {BROKERS} brokers, a store and {WORKERS} workers");
    let mut stage = Stage::set_up();
    let namespace = Namespace::existing(&stage.namespace.name);
    let logs = PathBuf::from(lab_var("S3SINK_LAB_DIR")).join("log").join(&namespace.name);
    std::fs::create_dir(&logs).expect("create a folder for the logs");
    println!("==> The workers' logs are kept in {}", logs.display());

    // Both go with their servers, whose data stays if the soak fails.
    let topic =
        ManuallyDrop::new(Topic::create_on(&stage.brokers.bootstrap(), "soak", PARTITIONS, BROKERS as i32, &[]));
    let bucket = ManuallyDrop::new(Bucket::create_on(stage.store.store(), "soak"));
    let sink = soak_sink(&namespace, &topic, &bucket);
    namespace.apply(&sink.manifest);
    namespace.wait_sized_for(&sink, PARTITIONS);

    let (faults, testimony) = std::thread::scope(|scope| {
        let (running, ended) = channel();
        let (namespace, topic, logs) = (&namespace, &*topic, &logs);
        let witness = scope.spawn(move || witness::watch(namespace, topic, logs, &ended));
        let faults = under_load(topic, options.rate, || run_rounds(&mut stage, &sink, topic, seed, options.minutes));
        catch_up(&sink, topic);
        drop(running);
        (faults, witness.join().expect("the witness ends"))
    });

    println!("==> Checking the ledger, the bucket and Kafka with `s3sink-worker verify --deep`");
    let verified = verify(&sink);
    println!("==> Reading the bucket with the auditor");
    let audit = sink.audit(&topic);

    println!("\nSeed {seed}, {} minutes, {} faults:", options.minutes, faults.values().sum::<usize>());
    faults.iter().for_each(|(kind, count)| println!("{count:>5} {kind}"));
    println!("Leader changes seen: {}", testimony.leader_changes);
    println!("Batches replayed: {}; races for a ledger entry: {}", testimony.replays, testimony.lost_races);
    println!("Crashes and OOM kills: {}", testimony.crashes.len());
    testimony.crashes.iter().for_each(|crash| println!("  {crash}"));
    println!("verify --deep: {}", if verified { "no finding" } else { "FAILED" });
    // The auditor counts what the producer sent. Under broker faults a record can go missing on its way into Kafka,
    // which is no loss of the sink's. The topic has no gaps, so its end offsets count its records.
    let in_kafka = topic.end_offsets().iter().sum::<i64>() as usize;
    let never_in_kafka = topic.sent().saturating_sub(in_kafka);
    println!("Sent {}, of which Kafka has {in_kafka} and lacks {never_in_kafka}", topic.sent());
    println!("Against what was sent, the bucket has {audit}");
    let exact = audit.records == in_kafka && audit.findings == Findings { lost: never_in_kafka, ..Findings::default() };
    assert!(exact && verified && testimony.crashes.is_empty(), "the soak failed");
}

/// Wall-clock folders and a timer make a batch that is read again come out differently, unless the ledger pins it.
fn soak_sink(namespace: &Namespace, topic: &Topic, bucket: &Bucket) -> Sink {
    namespace.sink(topic, bucket).with(json!({
        "s3": {"partSize": "5Mi"},
        "partitionBy": [
            {"time": {"pattern": "'minute'=yyyy-MM-dd-HH-mm", "source": "Wallclock"}},
            {"field": {"path": "kind"}},
        ],
        "flush": {"interval": "3s"},
        "sizing": {"minTasks": WORKERS, "maxTasks": WORKERS, "maxMemory": "256Mi", "cpu": "50m"},
        "pod": {"image": cluster::load_image()},
    }))
}

/// The pauses show up a partition that is stuck, which the next kill would otherwise set free unnoticed.
fn run_rounds(stage: &mut Stage, sink: &Sink, topic: &Topic, seed: u64, minutes: u64) -> BTreeMap<String, usize> {
    let (mut rng, mut counts) = (Rng::with_seed(seed), BTreeMap::new());
    for first in (0..minutes).step_by(ROUND_MINUTES as usize) {
        let last = minutes.min(first + ROUND_MINUTES);
        println!("==> Minutes {first} to {last} of {minutes}");
        let length = Duration::from_secs((last - first) * 60);
        let (faults, bulk_rng) = (schedule(&mut rng, length), rng.fork());
        std::thread::scope(|scope| {
            scope.spawn(|| send_bulk(topic, bulk_rng, length));
            let mut moments: Vec<_> = faults.iter().zip(0..).flat_map(|(f, id)| [(f.at, id), (f.end(), id)]).collect();
            moments.sort();
            let (started, mut in_force) = (Instant::now(), BTreeMap::new());
            for (moment, id) in moments {
                std::thread::sleep(moment.saturating_sub(started.elapsed()));
                let fault = &faults[id];
                if moment == fault.end() {
                    in_force.remove(&id).into_iter().for_each(|remedy| stage.cure(remedy));
                    continue;
                }
                println!("{} {fault}", jiff::Timestamp::now().strftime("%H:%M:%S"));
                match stage.inflict(fault) {
                    Some(remedy) => {
                        in_force.insert(id, remedy);
                        *counts.entry(fault.kind()).or_default() += 1;
                    }
                    None => println!("        it is not running; not counted"),
                }
            }
        });
        stage.wait_for_servers();
        catch_up(sink, topic);
    }
    counts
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

/// Waits until everything that Kafka has now is stored.
fn catch_up(sink: &Sink, topic: &Topic) {
    let (started, group, ends) = (Instant::now(), sink.group(), topic.end_offsets());
    wait::within(CATCH_UP_LIMIT, "the sink to catch up", || {
        let committed = group.committed(topic);
        let caught_up = committed.iter().zip(&ends).all(|(committed, end)| committed.unwrap_or(0) >= *end);
        if caught_up { Ok(()) } else { Err(format!("{committed:?} of {ends:?}")) }
    });
    println!(
        "==> {} records stored, {} s after the faults ended",
        ends.iter().sum::<i64>(),
        started.elapsed().as_secs()
    );
}

fn verify(sink: &Sink) -> bool {
    // Outside its pod, the worker takes the keys from the environment.
    let config = sink.with(json!({"s3": {"credentials": null}})).to_json();
    let mut verify = Command::new(binary("s3sink-worker"));
    verify.args(["verify", "--deep"]).env("S3SINK_CONFIG", config).status().expect("run the worker").success()
}
