//! Each piece of advice, from a real topic that deserves it. The sinks of a test run side by side, to share the waits.

use std::collections::BTreeSet;
use std::time::Duration;

use s3sink_tests::command::{run, run_with_input};
use s3sink_tests::env::{http_get, kafka_bootstrap, unique};
use s3sink_tests::servers::{Brokers, Place};
use s3sink_tests::{Bucket, Events, KafkaProxy, Namespace, Record, Sink, Topic, Worker, wait};
use serde_json::{Value, json};

use super::autoscale::{flowing, paced, slowed};
use super::support::{Release, condition, plugin};

const LIMIT: Duration = Duration::from_secs(300);
const WELL_BATCHED: [(&str, &str); 2] = [("compression.type", "zstd"), ("linger.ms", "1000")];

#[test]
fn each_piece_is_raised_where_it_is_deserved_and_nowhere_else() {
    let (release, bucket) = (Release::install("advice", json!({})), Bucket::create("advice"));
    let namespace = &release.managed;
    let risky_settings = [
        ("cleanup.policy", "compact,delete"),
        ("retention.ms", "36000000"),
        ("unclean.leader.election.enable", "true"),
    ];
    let risky = Topic::create_with("risky", 2, &risky_settings);
    let [healthy, wasteful, overloaded] = ["healthy", "wasteful", "overloaded"].map(|label| Topic::create(label, 2));
    let kafka = KafkaProxy::start(&overloaded);
    let small = json!({"flush": {"interval": "10m"}, "sizing": {"maxMemory": "160Mi", "maxTasks": 1}});
    let sink = |topic| release.sink(topic, &bucket).with(small.clone());
    let sinks = [
        sink(&healthy),
        sink(&risky),
        sink(&wasteful).with(json!({"flush": {"interval": "10s", "records": 30}})),
        slowed(&sink(&overloaded), &kafka).with(json!({"sizing": {"autoscale": {}}})),
    ];
    sinks.iter().for_each(|sink| namespace.apply(&sink.manifest));
    let nine_hours_ago = jiff::Timestamp::now().as_millisecond() - 9 * 3_600_000;
    risky.send([Record::numbered().key("first").timestamp_ms(nine_hours_ago)]);

    let unbatched = [("compression.type", "none"), ("linger.ms", "0"), ("enable.idempotence", "false")];
    let hot = Events::new(2).map(|event| event.partition(1));
    let even = Events::new(1).enumerate().map(|(number, event)| event.key(number.to_string()));
    let check = || {
        wait_advice(namespace, &sinks[1], &["Compaction", "Durability", "RetentionAtRisk"]);
        risky.grow_to(3);
        let status = wait_advice(namespace, &sinks[1], &["Compaction", "Durability", "KeysMoved", "RetentionAtRisk"]);
        assert_says(&status, "Compaction", "min.compaction.lag.ms=86400000");
        assert_says(&status, "Durability", "unclean.leader.election.enable=true");
        assert_says(&status, "KeysMoved", "67% of the keys");
        assert_says(&status, "RetentionAtRisk", "partition 0 in 5");

        let status = wait_advice(namespace, &sinks[2], &["ChattyFetches", "PoorCompression", "Skew", "SmallFiles"]);
        assert_says(&status, "ChattyFetches", "fetch.min.bytes=65536");
        assert_says(&status, "PoorCompression", "uncompressed");
        assert_says(&status, "PoorCompression", "Raise linger.ms before batch.size");
        assert_says(&status, "Skew", "Partition 1 of");
        assert_says(&status, "SmallFiles", "Raise flush.records from 30");
        let (_, text) = plugin(namespace, &["status", sinks[2].name()]);
        println!("{text}");
        assert_eq!(text.matches("\nAdvice: ").count(), 4, "{text}");

        let status = wait_advice(namespace, &sinks[3], &["Capped", "TooFewPartitions"]);
        assert_says(&status, "Capped", "Raise sizing.maxTasks to 2");
        assert_says(&status, "TooFewPartitions", "moves keys");

        release.stop();
        let operator = release.start();
        let url = format!("http://{}:8080/metrics", operator.0["status"]["podIP"].as_str().unwrap());
        wait::throughout(Duration::from_secs(5), "the advice outlasts the operator", || {
            sinks.iter().map(|sink| advice_in(&namespace.status(sink)).len()).eq([0, 4, 4, 2])
        });
        wait::until("ten series", || {
            http_get(&url).is_ok_and(|(_, text)| text.matches("\ns3sink_sink_advice{").count() == 10)
        });
    };
    paced(&healthy, &WELL_BATCHED, 100, even, || {
        paced(&wasteful, &unbatched, 100, hot, || flowing(&overloaded, 20, None, check));
    });

    sinks.iter().for_each(|sink| namespace.wait_ready(sink));
    let events = namespace.kubectl(&["get", "events", "--output=jsonpath={.items[*].reason}"]);
    assert!(events.matches("Skew").count() == 1 && !events.contains("AdviceWithdrawn"), "{events}");
}

#[test]
fn the_java_producer_gets_the_ratio_that_was_predicted() {
    let (topic, bucket) = (Topic::create("ratio", 1), Bucket::create("ratio"));
    topic.send(Events::new(1).take(4_000));
    let messages = topic.read_all();
    let values = messages.iter().filter_map(rdkafka::Message::payload);
    let lines: Vec<u8> = values.flat_map(|value| value.iter().chain(b"\n")).copied().collect();
    let produce = |topic: &Topic, codec: &str| {
        let (bootstrap, codec) = (kafka_bootstrap(), format!("--compression-codec={codec}"));
        let command = ["kafka-console-producer", "--bootstrap-server", &bootstrap, "--topic", &topic.name, &codec];
        run_with_input(&command, &lines);
    };

    // The worker samples a flow, so there has to be one.
    let plain = Topic::create("ratio-none", 1);
    let worker = Worker::start(&Sink::new(&plain, &bucket).with(json!({"flush": {"interval": "1h"}})));
    worker.wait_owning(1);
    let sample = wait::within(LIMIT, "a sample", || {
        let mut report: Value = serde_json::from_str(&worker.get("/status").1).unwrap();
        if report["sample"].is_null() {
            produce(&plain, "none");
        }
        Some(report["sample"].take()).filter(Value::is_object).ok_or("none yet")
    });
    let number = |value: &Value| value.as_f64().unwrap();
    let batch_bytes = number(&sample["plainBytes"]) / number(&sample["batches"]);
    assert!((8_000.0..17_000.0).contains(&batch_bytes), "batch.size is 16384: {sample}");

    let bytes_per_record = |topic: &Topic| log_bytes(topic) / topic.end_offsets()[0] as f64;
    for trial in sample["trials"].as_array().unwrap().iter().filter(|trial| trial["batchBytes"].is_null()) {
        let (codec, compressed) = (trial["codec"].as_str().unwrap(), Topic::create("ratio", 1));
        produce(&compressed, codec);
        let predicted = number(&sample["plainBytes"]) / number(&trial["bytes"]);
        let real = bytes_per_record(&plain) / bytes_per_record(&compressed);
        println!("{codec}: predicted {predicted:.2}, got {real:.2}");
        assert!(predicted > 1.5 && (real / predicted - 1.0).abs() <= 0.2, "{codec}: {predicted} against {real}");
    }
}

#[test]
#[ignore = "run by make tuning"]
fn advice_is_withdrawn_once_it_is_followed() {
    let (release, bucket) = (Release::install("followed", json!({})), Bucket::create("followed"));
    let topic = Topic::create_with("followed", 1, &[("min.insync.replicas", "2")]);
    let (namespace, sink) = (&release.managed, release.sink(&topic, &bucket));
    namespace.apply(&sink.manifest);
    assert_says(&wait_advice(namespace, &sink, &["Durability"]), "Durability", "1 of 1 replicas in sync");
    let setting = "--add-config=min.insync.replicas=1";
    run(&["kafka-configs", "--bootstrap-server", &topic.bootstrap, "--alter", "--topic", &topic.name, setting]);
    wait::within(LIMIT * 2, "no advice", || {
        Some(()).filter(|()| advice_in(&namespace.status(&sink)).is_empty()).ok_or("some")
    });
    wait::until("an Event", || namespace.kubectl(&["get", "events"]).contains("Durability no longer applies"));
}

#[test]
#[ignore = "run by make tuning"]
fn settings_that_the_broker_keeps_back_are_left_out_quietly() {
    let authorizer = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer";
    let brokers = Brokers::start(1, Place::Shared, &[authorizer, "allow.everyone.if.no.acl.found=true"]);
    let (bootstrap, bucket) = (brokers.bootstrap(), Bucket::create("denied"));
    let [open, closed] = ["open", "closed"].map(|label| Topic::create_on(&bootstrap, &unique(label), 1, 1, &[]));
    let acl = ["kafka-acls", "--bootstrap-server", &bootstrap, "--add", "--topic", &closed.name];
    run(&[&acl[..], &["--allow-principal=User:ANONYMOUS", "--operation=Read", "--operation=Write"]].concat());
    let sink = Sink::new(&closed, &bucket).with(json!({"kafka": {"topics": [open.name, closed.name]}}));
    let worker = Worker::start(&sink);
    closed.send_numbered(10);
    sink.wait_exact(&closed);
    let settings = |topic: &Topic| {
        serde_json::from_str::<Value>(&worker.get("/status").1).unwrap()["topics"][&topic.name]["settings"].take()
    };
    wait::until("the open topic's settings", || settings(&open).is_object());
    wait::throughout(Duration::from_secs(5), "the other's are unknown", || settings(&closed).is_null());
    assert!(worker.status().is_untroubled() && !worker.log().contains("WARN"), "{}", worker.log());
}

/// Every condition that is not about the sink's own health.
fn advice_in(status: &Value) -> BTreeSet<String> {
    let kinds = status["conditions"].as_array().into_iter().flatten().filter_map(|it| it["type"].as_str());
    kinds.filter(|kind| !["Ready", "Reconciling"].contains(kind)).map(str::to_owned).collect()
}

/// Waits for exactly this advice, in alphabetical order, on a sink that is ready.
#[track_caller]
fn wait_advice(namespace: &Namespace, sink: &Sink, expected: &[&str]) -> Value {
    wait::within(LIMIT, &format!("{expected:?}"), || {
        let status = namespace.status(sink);
        let is_so = advice_in(&status).iter().eq(expected) && condition(&status, "Ready")["status"] == "True";
        if is_so { Ok(status) } else { Err(status) }
    })
}

#[track_caller]
fn assert_says(status: &Value, advice: &str, words: &str) {
    let message = condition(status, advice)["message"].as_str().unwrap();
    println!("{advice}: {message}");
    assert!(message.contains(words), "no {words:?} in: {message}");
}

/// What the topic's only partition takes on the lab broker's disk.
fn log_bytes(topic: &Topic) -> f64 {
    let state = std::path::PathBuf::from(s3sink_tests::env::lab_var("S3SINK_LAB_DIR"));
    let segment = state.join(format!("state/kafka/logs/{}-0/00000000000000000000.log", topic.name));
    std::fs::metadata(&segment).unwrap_or_else(|error| panic!("{}: {error}", segment.display())).len() as f64
}
