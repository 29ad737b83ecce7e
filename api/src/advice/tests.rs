use serde_json::{Value, json};

use super::*;
use crate::autoscale::tests::{at, reports};
use crate::report::{Fetches, Growth, Objects, Sample, Stop, Trial};
use crate::testing::sink_with;

/// One worker with all the evidence of a healthy topic of four partitions and 400 kB a second.
fn healthy() -> WorkerReport {
    let mut report = reports(1, &[(0.1, 0); 4]).remove(0);
    let settings = TopicSettings {
        deletes: true,
        retention_ms: Some(7 * 86_400_000),
        min_in_sync_replicas: 2,
        ..TopicSettings::default()
    };
    *topic(&mut report) = TopicReport {
        partitions: 4,
        replicas: 3,
        fewest_in_sync: Some(3),
        keyed: true,
        grew: None,
        settings: Some(settings),
    };
    let trial =
        |(codec, batch_bytes, bytes): (&str, _, _)| Trial { codec: codec.into(), batch_bytes, bytes, seconds: 0.001 };
    let trials = [("lz4", None, 100_000), ("zstd", None, 50_000), ("zstd", Some(16_384), 40_000)].map(trial).into();
    WorkerReport {
        fetches: Some(Fetches { seconds: 100.0, requests: 1_000.0, brokers: 1, wire_bytes: 2e7, payload_bytes: 4e7 }),
        objects: Some(Objects {
            seconds: 3_600.0,
            sizes: [(64 << 20, 24.0)].into(),
            flushes: [("interval".into(), 24.0)].into(),
        }),
        sample: Some(Sample {
            topic: "orders".into(),
            records: 400,
            batches: 10,
            payload_bytes: 200_000,
            plain_bytes: 200_000,
            trials,
        }),
        ..report
    }
}

fn topic(report: &mut WorkerReport) -> &mut TopicReport {
    report.topics.as_mut().unwrap().get_mut("orders").unwrap()
}

fn settings(report: &mut WorkerReport) -> &mut TopicSettings {
    topic(report).settings.as_mut().unwrap()
}

fn advice(spec: Value, edit: impl FnOnce(&mut WorkerReport)) -> Vec<(Advice, String)> {
    let (spec, mut report) = (sink_with(spec).spec, healthy());
    edit(&mut report);
    let reports = [&report];
    let evidence = Evidence::new(&spec, &reports, true, at(0));
    let finding = |advice: Advice| match advice.judge(&evidence, false) {
        Verdict::Holds(message) => Some((advice, message)),
        Verdict::Clear | Verdict::Unknown => None,
    };
    Advice::ALL.into_iter().filter_map(finding).collect()
}

#[track_caller]
fn assert_only(found: &[(Advice, String)], expected: Advice, words: &[&str]) {
    assert!(found.len() == 1 && found[0].0 == expected, "{found:?}");
    words.iter().for_each(|word| assert!(found[0].1.contains(word), "no {word:?} in: {}", found[0].1));
}

#[test]
fn a_healthy_topic_and_a_silent_worker_get_no_advice() {
    assert_eq!(advice(json!({}), |_| ()), []);
    assert_eq!(advice(json!({}), |report| *report = WorkerReport::default()), []);
}

#[test]
fn load_beyond_the_partitions_or_the_tasks() {
    let loaded = |rate| move |report: &mut WorkerReport| *report = reports(1, &[(rate, 1); 4]).remove(0);
    assert_only(&advice(json!({}), loaded(1.5)), Advice::TooFewPartitions, &["Raise it to 9.", "moves keys"]);
    let capped = json!({"sizing": {"maxTasks": 1, "autoscale": {}}});
    assert_only(&advice(capped.clone(), loaded(0.4)), Advice::Capped, &["Raise sizing.maxTasks to 3."]);
    let in_outage = |report: &mut WorkerReport| {
        loaded(1.5)(report);
        report.load.as_mut().unwrap().held = 0.9;
    };
    assert_eq!(advice(capped, in_outage), []);
}

#[test]
fn a_hot_partition_is_skew_and_not_a_lack_of_tasks() {
    let hot = |report: &mut WorkerReport| *report = reports(1, &[(0.01, 0), (0.01, 0), (1.47, 9), (0.01, 0)]).remove(0);
    let found = advice(json!({"sizing": {"maxTasks": 1}}), hot);
    assert_only(&found, Advice::Skew, &["Partition 2 of orders carries 98%", "will not help"]);
}

#[test]
fn only_a_keyed_topic_that_grows_moves_keys() {
    let grown = |keyed| {
        advice(json!({}), |report| {
            (topic(report).grew, topic(report).keyed) = (Some(Growth { from: 3, at: at(-9) }), keyed)
        })
    };
    assert_only(&grown(true), Advice::KeysMoved, &["from 3 to 4", "75% of the keys"]);
    assert_eq!(grown(false), []);
}

#[test]
fn retention_by_time_and_by_size() {
    let old = |report: &mut WorkerReport| {
        let partition = &mut report.partitions[1];
        (partition.log_end, partition.stopped) = (Some(1), Some(Stop::default()));
        partition.load.oldest_unstored = Some(at(-6 * 86_400));
    };
    assert_only(
        &advice(json!({}), old),
        Advice::RetentionAtRisk,
        &["partition 1 in 24 h", "retention.ms", "going again"],
    );
    let large = |report: &mut WorkerReport| {
        settings(report).retention_bytes = Some(100_000_000);
        (report.partitions[0].read, report.partitions[0].log_end) = (Some(170_000_000), Some(170_000_000));
    };
    assert_only(&advice(json!({}), large), Advice::RetentionAtRisk, &["in 5 min", "retention.bytes", "flush.interval"]);
}

#[test]
fn settings_that_risk_records() {
    let compacted = |lag_ms| {
        advice(json!({}), |report| (settings(report).compacts, settings(report).min_compaction_lag_ms) = (true, lag_ms))
    };
    assert_only(&compacted(0), Advice::Compaction, &["min.compaction.lag.ms=86400000"]);
    assert_eq!(compacted(86_400_000), []);
    let unclean = advice(json!({}), |report| settings(report).unclean_leader_election = true);
    assert_only(&unclean, Advice::Durability, &["unclean.leader.election.enable"]);
    let short = advice(json!({}), |report| topic(report).fewest_in_sync = Some(1));
    assert_only(&short, Advice::Durability, &["1 of 3 replicas", "min.insync.replicas is 2"]);
    assert_eq!(
        advice(json!({}), |report| (topic(report).fewest_in_sync, topic(report).settings) = (Some(1), None)),
        []
    );
}

#[test]
fn no_compression_and_batches_too_small_for_it() {
    let sent = |wire_bytes, batches| {
        advice(json!({}), |report| {
            report.fetches.as_mut().unwrap().wire_bytes = wire_bytes;
            report.sample.as_mut().unwrap().batches = batches;
        })
    };
    let words = ["uncompressed", "lz4 2.0× at 5.2 ms, zstd 4.0×", "compression.type=zstd", "507 GiB", "7 days"];
    assert_only(&sent(4e7, 10), Advice::PoorCompression, &words);
    assert_only(&sent(3.2e7, 400), Advice::PoorCompression, &["compressed 1.2×", "zstd 5.0×", "linger.ms=170"]);
}

#[test]
fn chatty_fetches_are_counted_for_each_broker() {
    let fetching = |brokers| {
        advice(json!({}), |report| report.fetches = report.fetches.map(|it| Fetches { requests: 2e4, brokers, ..it }))
    };
    assert_only(&fetching(1), Advice::ChattyFetches, &["200 fetches a second", "fetch.min.bytes=65536"]);
    assert_eq!(fetching(30), []);
}

#[test]
fn small_files_name_the_change_that_helps_most() {
    let small = |objects: f64, trigger: &str, batches: f64| {
        let flushes = [(trigger.to_owned(), batches)].into();
        let window = Objects { seconds: 3_600.0, sizes: [(1 << 20, objects)].into(), flushes };
        advice(json!({"flush": {"records": 1000}}), |report| report.objects = Some(window))
    };
    let words = ["under 1.0 MiB", "24000 objects a day", "$0.24", "flush.records from 1000 to 128000"];
    assert_only(&small(1_000.0, "records", 1_000.0), Advice::SmallFiles, &words);
    assert_only(&small(1_000.0, "interval", 1_000.0), Advice::SmallFiles, &["flush.interval from 10m to 1h"]);
    assert_only(&small(1_000.0, "interval", 20.0), Advice::SmallFiles, &["50 folders"]);
    assert_eq!(small(24.0, "interval", 24.0), [], "a quiet topic");
}

#[test]
fn small_files_of_many_partitions_are_told_to_share_their_objects() {
    let message = |spec: Value, trigger: &str, partitions: usize| {
        let flushes = [(trigger.to_owned(), 1_000.0)].into();
        let window = Objects { seconds: 3_600.0, sizes: [(1 << 20, 1_000.0)].into(), flushes };
        let found = advice(spec, |report| {
            report.objects = Some(window);
            report.partitions.truncate(partitions);
        });
        found.into_iter().find(|(advice, _)| *advice == Advice::SmallFiles).unwrap().1
    };
    let flat = json!({"partitionBy": []});
    let topic = json!({"partitionBy": [], "flush": {"scope": "Topic", "interval": "1h"}});
    for (spec, words) in [
        (flat.clone(), &["Set flush.scope to Topic, which cannot be undone: ", "up to 4 times fewer", "$0.24"][..]),
        (json!({}), &["Set flush.scope to Topic", "without kafkaPartition"]),
        (json!({"flush": {"scope": "Topic"}}), &["Take kafkaPartition out"]),
        (topic.clone(), &["run fewer workers", "$0.24"]),
    ] {
        let message = message(spec, "interval", 4);
        words.iter().for_each(|word| assert!(message.contains(word), "no {word:?} in: {message}"));
    }
    for message in [message(topic, "interval", 4), message(flat.clone(), "records", 4), message(flat, "interval", 1)] {
        assert!(!message.contains("share their objects"), "{message}");
    }
}

#[test]
fn no_figure_in_a_report_makes_a_rule_panic() {
    fn scramble(value: &mut Value, random: &mut fastrand::Rng) {
        let extremes =
            [json!(0), json!(1), json!(-1), json!(i32::MAX), json!(i64::MAX), json!(i64::MIN), json!(u64::MAX)];
        match value {
            Value::Object(fields) => fields.values_mut().for_each(|field| scramble(field, random)),
            Value::Array(items) => items.iter_mut().for_each(|item| scramble(item, random)),
            Value::Bool(flag) => *flag = random.bool(),
            Value::Number(_) if random.u8(..12) == 0 => *value = random.choice(extremes).unwrap(),
            _ => {}
        }
    }
    let (mut random, mut judged, mut seed) = (fastrand::Rng::with_seed(2), 0, healthy());
    (topic(&mut seed).grew, settings(&mut seed).retention_bytes) = (Some(Growth { from: 2, at: at(0) }), Some(9));
    (seed.partitions[0].log_end, seed.partitions[0].load.oldest_unstored) = (Some(9), Some(Timestamp::MIN));
    for _ in 0..3_000 {
        let mut value = json!(seed);
        scramble(&mut value, &mut random);
        if let Ok(scrambled) = serde_json::from_value(value) {
            advice(json!({"sizing": {"maxTasks": 1}}), |report| *report = scrambled);
            judged += 1;
        }
    }
    assert!(judged > 200, "{judged}");
}

#[test]
fn columns_that_readers_stumble_over_are_named() {
    let change = |seconds| {
        let [topic, folder, column, from, to] = ["orders", "dt=1", "total", "int", "string"].map(String::from);
        vec![crate::report::TypeChange {
            topic,
            folder,
            column,
            from,
            to,
            others: vec!["tax".into()],
            is_misfit: false,
            at: at(seconds),
        }]
    };
    let found = advice(json!({}), |report| report.type_changes = change(-60));
    assert_only(
        &found,
        Advice::ColumnTypeChanged,
        &["\"total\"", "is int in some", "string in others", "the schema changed. The columns [\"tax\"]"],
    );
    assert_eq!(advice(json!({}), |report| report.type_changes = change(-7_200)), []);

    let output =
        |types| json!({"output": {"format": "Parquet", "types": types, "columns": [{"name": "id", "type": "uuid"}]}});
    assert_only(&advice(output(None), |_| ()), Advice::UnportableColumns, &["\"id\"", "Declare it as string"]);
    assert_eq!(advice(output(Some("Exact")), |_| ()), []);
}

#[test]
fn dead_letters_are_told_with_their_causes_for_an_hour() {
    let letters_at = |second| {
        advice(json!({}), |report| {
            let mut batch = crate::report::Anomalies::default();
            ["is too long", "is not JSON", "is not JSON"].iter().for_each(|cause| _ = batch.dead_letters.count(cause));
            report.totals.anomalies.add(&batch, at(second));
            report.totals.dead_letters = 3;
        })
    };
    let words = ["at least 3.", "topics/_errors/", "2 × is not JSON; 1 × is too long."];
    assert_only(&letters_at(-3_599), Advice::DeadLetters, &words);
    assert_eq!(letters_at(-3_600), []);
}

#[test]
fn unused_memory_is_told_with_the_saving_unless_it_was_asked_for() {
    let using = |sizing, peak_mib: u64| {
        advice(json!({"sizing": sizing}), |report| {
            (report.memory.limit_bytes, report.memory.peak_resident_bytes) = (1 << 30, peak_mib << 20);
        })
    };
    let words = ["reserve 1.0 GiB", "over 36 MiB", "save 768 MiB", "maxMemory to 256Mi", "maxTasks to 1"];
    assert_only(&using(json!({}), 36), Advice::Oversized, &words);
    for (sizing, peak_mib) in [(json!({}), 300), (json!({"minMemory": "1Gi"}), 36), (json!({"autoscale": {}}), 36)] {
        assert_eq!(using(sizing, peak_mib), []);
    }
}
