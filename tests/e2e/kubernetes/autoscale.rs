//! `sizing.autoscale` on real pods.
//!
//! A worker's speed is set by a delay on its fetches, each of which has room for one record. So the same load
//! overwhelms it on any machine, and costs next to no CPU.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::{Duration, Instant};

use s3sink_tests::events::noise;
use s3sink_tests::{Action, Bucket, KafkaProxy, Namespace, Producer, Proxy, Record, Sink, Topic, When, wait};
use serde_json::{Value, json};

use super::gitops::shuffled;
use super::support::{Release, metric, names, plugin};

/// A worker reads at most five records a second.
const FETCH_DELAY: Duration = Duration::from_millis(200);

#[test]
fn a_load_step_scales_up_and_back_down() {
    load_step(json!({"scaleDownAfter": "10s"}), Duration::from_secs(10));
}

#[test]
#[ignore = "run by make tuning"]
fn by_default_it_waits_ten_minutes_to_scale_down() {
    load_step(json!({}), Duration::from_secs(600));
}

fn load_step(autoscale: Value, down_after: Duration) {
    let (topic, bucket) = (Topic::create("step", 4), Bucket::create("step"));
    let (release, kafka) = (Release::install("step", json!({})), KafkaProxy::start(&topic));
    let namespace = &release.managed;
    let sizing = json!({"minTasks": 2, "maxTasks": 6, "maxMemory": "192Mi", "autoscale": autoscale});
    let sink = slowed(&release.sink(&topic, &bucket), &kafka).with(json!({"sizing": sizing}));
    let apply = |manifest: &Value| namespace.try_kubectl(&["apply", "--server-side", "-f-"], &manifest.to_string());
    apply(&sink.manifest).unwrap();
    namespace.wait_ready(&sink);
    let first = names(&namespace.wait_sized_for(&sink, 4));
    assert_eq!(first.len(), 2);

    let last_busy = flowing(&topic, 18, None, || {
        let stepped = Instant::now();
        wait::within(wait::LIMIT * 2, "four workers", || {
            Some(()).filter(|()| replicas(namespace, &sink) == 4).ok_or("no")
        });
        println!("scaled up {:?} after the step", stepped.elapsed());
        release.stop();
        release.start();
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20 {
            apply(&shuffled(&sink.manifest, &mut random)).unwrap();
        }
        let pods = namespace.wait_sized_for(&sink, 4);
        assert!(pods.len() == 4 && first.iter().all(|name| names(&pods).contains(name)), "the first pods stay");
        let (_, text) = plugin(namespace, &["status", sink.name()]);
        assert!(text.contains("4 workers of 192Mi"), "{text}");
        Instant::now()
    });

    kafka.delay_fetches(Duration::ZERO);
    let is_down = || Some(()).filter(|()| replicas(namespace, &sink) == 2).ok_or("no");
    wait::within(wait::LIMIT + down_after, "two workers", is_down);
    println!("scaled down {:?} after the load", last_busy.elapsed());
    assert!(last_busy.elapsed() >= down_after);
    let pods = namespace.wait_sized_for(&sink, 4);
    assert!(pods.len() == 2 && pods.iter().all(|pod| pod.restarts() == 0));
    sink.wait_exact(&topic);

    assert_eq!(namespace.get(&format!("s3sink/{}", sink.name()))["metadata"]["generation"], 1);
    assert_eq!(namespace.get("replicasets")["items"].as_array().unwrap().len(), 1, "there was no rollout");
    let changes = changes(namespace);
    println!("{changes:#?}");
    assert!(changes[0].starts_with("ScaledUp: From 2 to ") && changes[0].contains("/s arrive"), "{changes:?}");
    let first_down = changes.iter().position(|change| change.starts_with("ScaledDown")).unwrap();
    assert!(changes[first_down..].iter().all(|change| change.starts_with("ScaledDown")), "{changes:?}");
}

#[test]
fn lag_that_is_not_work_adds_no_worker() {
    let (release, bucket) = (Release::install("not-work", json!({})), Bucket::create("not-work"));
    let namespace = &release.managed;
    let [idle, waiting, hot, outage] =
        [("idle", 300), ("waiting", 4), ("hot", 12), ("outage", 4)].map(|(label, count)| Topic::create(label, count));
    let (kafka, store) = (KafkaProxy::start(&hot), Proxy::start(&bucket));
    let sizing = json!({"sizing": {"maxMemory": "192Mi", "autoscale": {"catchUp": "30s"}}});
    let sink = |topic| release.sink(topic, &bucket).with(sizing.clone());
    let sinks = [
        sink(&idle),
        sink(&waiting).with(json!({"flush": {"interval": "1h"}})),
        slowed(&sink(&hot), &kafka),
        sink(&outage).through(&store).with(json!({"flush": {"records": 10}})),
    ];
    sinks.iter().for_each(|sink| namespace.apply(&sink.manifest));
    waiting.send_numbered(100_000);
    sinks.iter().for_each(|sink| namespace.wait_ready(sink));
    let pods = namespace.wait_pods("one worker for each sink", |pods| pods.len() == 4);
    let figure = |sink: &Sink, name| metric(pods.iter().find(|pod| pod.name().contains(sink.name())).unwrap(), name);

    let fault = store.inject(When::always(), Action::Unavailable);
    outage.send_numbered(50_000);
    flowing(&hot, 12, Some(5), || {
        wait::until("each case to be as it should", || {
            figure(&sinks[0], "s3sink_partitions_assigned") == Some(300.0)
                && figure(&sinks[1], "s3sink_lag_records") == Some(100_000.0)
                && figure(&sinks[1], "s3sink_unread_records") == Some(0.0)
                && figure(&sinks[2], "s3sink_busy_ratio") > Some(0.7)
                && figure(&sinks[3], "s3sink_held_ratio") > Some(0.3)
        });
        // A sink that is behind gets more workers after 20 seconds.
        std::thread::sleep(Duration::from_secs(30));
    });
    assert_eq!(changes(namespace), [""; 0]);
    assert_eq!(names(&namespace.pods()), names(&pods));
    fault.lift();
}

/// The sink, with workers that read no more than one record in each [`FETCH_DELAY`].
pub fn slowed(sink: &Sink, kafka: &KafkaProxy) -> Sink {
    kafka.delay_fetches(FETCH_DELAY);
    sink.through_kafka(kafka).with(json!({"kafka": {"config": {"fetch.max.bytes": "1024"}}}))
}

/// Sends records of about a kibibyte, uncompressed and each in a batch of its own, for as long as `action` runs.
pub fn flowing<T>(topic: &Topic, per_second: u32, partition: Option<i32>, action: impl FnOnce() -> T) -> T {
    let mut random = fastrand::Rng::with_seed(1);
    let records = std::iter::repeat_with(move || {
        let record = Record::with_fields(format!("\"text\":\"{}\"", noise(&mut random, 900)));
        partition.into_iter().fold(record, Record::partition)
    });
    paced(topic, &[("batch.num.messages", "1"), ("compression.type", "none")], per_second, records, action)
}

/// Sends `records` evenly through a producer with these settings, for as long as `action` runs.
pub fn paced<T>(
    topic: &Topic,
    settings: &[(&str, &str)],
    per_second: u32,
    records: impl Iterator<Item = Record> + Send,
    action: impl FnOnce() -> T,
) -> T {
    std::thread::scope(|scope| {
        // Dropping the sender ends the flow, also when `action` panics.
        let (_running, ended) = channel::<()>();
        scope.spawn(move || {
            let (producer, mut due) = (Producer::new(topic, settings), Instant::now());
            for record in records {
                producer.send(record);
                due += Duration::from_secs(1) / per_second;
                if ended.recv_timeout(due.saturating_duration_since(Instant::now())) != Err(RecvTimeoutError::Timeout) {
                    break;
                }
            }
            producer.flush();
        });
        action()
    })
}

fn replicas(namespace: &Namespace, sink: &Sink) -> Value {
    namespace.get(&format!("deployment/s3sink-{}", sink.name()))["spec"]["replicas"].take()
}

/// The autoscaler's Events, oldest first.
fn changes(namespace: &Namespace) -> Vec<String> {
    let mut events: Vec<Value> = serde_json::from_value(namespace.get("events")["items"].take()).unwrap();
    events.retain(|event| event["reason"] == "ScaledUp" || event["reason"] == "ScaledDown");
    events.sort_by_key(|event| event["eventTime"].to_string());
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    events.iter().map(|event| format!("{}: {}", text(&event["reason"]), text(&event["message"]))).collect()
}
