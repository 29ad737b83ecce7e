//! Records that cannot be stored as data.

use std::collections::BTreeMap;
use std::time::Duration;

use rdkafka::Message;
use rdkafka::message::Headers;
use s3sink_tests::env::{kafka_bootstrap, unique};
use s3sink_tests::{Action, Proxy, Record, Topic, When, Worker, wait};
use serde_json::json;

use super::{MIB, assert_mentions, bulky, crash_while_publishing, drain, every, fixture};

fn poison() -> Record {
    Record::raw(r#"{"n":"#)
}

/// **A poison record.**
#[test]
fn a_poison_record_stops_only_its_partition_until_it_is_skipped() {
    let (topic, sink) = fixture("poison", 2, json!({"flush": every(3)}));
    topic.send([Record::numbered(), poison().dead_letter(), Record::numbered()].map(|record| record.partition(1)));
    let worker = Worker::start(&sink);
    let stop = worker.wait_stop("BadRecord");
    assert_eq!(stop.offset, Some(1));
    assert_mentions(&stop.message, &["JSON", "errors.skip"]);
    let status = worker.status();
    assert!(status.partition(1).is_some_and(|stopped| stopped.topic == topic.name && stopped.stopped.is_some()));

    topic.send(vec![Record::numbered().partition(0); 3]);
    sink.group().wait_committed(&topic, &[3, 1]);
    assert_eq!(sink.audit(&topic).batches(), [(0, 3), (0, 1)]);
    assert_eq!(worker.get("/readyz").0, 200);
    assert_eq!(worker.metrics().sum("s3sink_partition_stopped", &[("reason", "BadRecord")]), Some(1.0));
    worker.stop();

    let skip = json!([{"topic": topic.name, "partition": 1, "offset": 1}]);
    let audit = drain(&sink.with(json!({"errors": {"skip": skip}, "flush": {"interval": "1s"}})), &topic);
    assert_eq!((audit.records, audit.dead_letters), (5, 1));
}

/// **A poison record.**
#[test]
fn a_dead_letter_is_stored_whole_before_the_commit_passes_it() {
    let (topic, sink) = fixture("letters", 1, json!({"errors": {"onBadRecord": "DeadLetter"}}));
    let bad = poison().key([255, 0]).header("trace", Some(&[1, 2, 3])).header("empty", None);
    topic.send([Record::numbered(), bad.timestamp_ms(1_700_000_000_000).dead_letter(), Record::numbered()]);
    let proxy = Proxy::start(&sink.bucket);
    let held = proxy.inject(When::publishing().key_contains("/_errors/"), Action::HoldRequest);
    let worker = Worker::start(&sink.through(&proxy));
    held.wait_hits(1);
    let group = sink.group();
    wait::throughout(Duration::from_secs(2), "the commit waits", || group.committed(&topic)[0] <= Some(1));
    held.lift();
    sink.wait_exact(&topic);

    let key = format!("topics/_errors/{0}/{0}+0+0000000001.json", topic.name);
    assert_eq!(sink.bucket.keys("topics/_errors/"), [key]);
    let mut letter = sink.dead_letters(&topic).remove(0);
    assert_mentions(letter["cause"].take().as_str().unwrap(), &["JSON"]);
    let expected = json!({
        "topic": topic.name, "partition": 0, "offset": 1, "timestamp": 1_700_000_000_000_i64, "reason": "BadRecord",
        "cause": null, "key": "/wA=", "value": "eyJuIjo=",
        "headers": [{"key": "dHJhY2U=", "value": "AQID"}, {"key": "ZW1wdHk=", "value": null}],
    });
    assert_eq!(letter, expected);
    worker.wait("the dead letter to be counted", |status| status.totals.dead_letters == 1);
}

#[test]
fn a_replay_keeps_the_verdicts_that_were_declared() {
    let (topic, sink) = fixture("verdicts", 1, json!({"flush": every(2)}));
    topic.send([Record::numbered(), poison().dead_letter(), Record::numbered().dead_letter()]);
    topic.send_numbered(1);
    let errors = json!({"onBadRecord": "DeadLetter", "skip": [{"topic": topic.name, "partition": 0, "offset": 2}]});
    crash_while_publishing(&sink.with(json!({"errors": errors})), 0);

    let audit = drain(&sink, &topic);
    assert_eq!((audit.records, audit.dead_letters), (2, 2));
}

#[test]
fn the_dead_letter_topic_gets_the_record_with_connects_headers_before_the_commit() {
    let name = unique("dlq");
    let (topic, sink) =
        fixture("dlq-source", 1, json!({"errors": {"onBadRecord": "DeadLetter", "deadLetterTopic": name}}));
    topic.send([Record::numbered(), poison().key("abc").header("trace", Some(b"7")).dead_letter(), Record::numbered()]);
    let worker = Worker::start(&sink);
    assert_mentions(&worker.wait_problem("DeadLetterTopicFailed").message, &[&name]);
    assert!(sink.group().committed(&topic)[0] <= Some(1));

    let letters = Topic::create_on(&kafka_bootstrap(), &name, 12, 1, &[]);
    sink.wait_exact(&topic);
    worker.wait_untroubled();
    let messages = letters.read_all();
    assert!(!messages.is_empty());
    for message in messages {
        // Kafka's Java producer sends this key to partition 3 of 12.
        assert_eq!(
            (message.partition(), message.key(), message.payload()),
            (3, Some(&b"abc"[..]), Some(&br#"{"n":"#[..]))
        );
        let headers: BTreeMap<_, _> = (message.headers().unwrap().iter())
            .map(|header| (header.key, std::str::from_utf8(header.value.unwrap()).unwrap()))
            .collect();
        assert_eq!(headers["trace"], "7");
        assert_eq!(headers["__connect.errors.topic"], topic.name);
        assert_eq!((headers["__connect.errors.partition"], headers["__connect.errors.offset"]), ("0", "1"));
        assert_mentions(headers["__connect.errors.exception.message"], &["JSON"]);
    }
}

#[test]
fn skipped_records_are_counted_and_committed_even_with_nothing_after_them() {
    let (topic, sink) = fixture("skipped", 1, json!({"errors": {"onBadRecord": "Skip"}}));
    topic.send([Record::numbered(), poison().left_out(), Record::numbered()]);
    let worker = Worker::start(&sink);
    sink.wait_exact(&topic);
    topic.send([Record::raw(*b"\"\xff\"").left_out(), Record::raw("{} {}").left_out()]);
    assert_eq!(sink.wait_exact(&topic).records, 2);
    worker.wait("three skipped records", |status| status.totals.records_skipped == 3);
}

/// **Nulls in every place.**
#[test]
fn only_a_null_value_is_a_tombstone() {
    let segments = json!([{"keyHash": {"buckets": 2}}, {"header": {"key": "h"}}]);
    let (topic, sink) = fixture("nulls", 1, json!({"partitionBy": segments, "errors": {"onBadRecord": "DeadLetter"}}));
    topic.send([
        Record::numbered().key("k1").header("h", Some(b"x")),
        Record::tombstone().key("k1").header("h", None),
        Record::numbered(),
        Record::raw("null").key("k2").header("h", None),
        Record::raw("").key("k3").dead_letter(),
    ]);
    let worker = Worker::start(&sink);
    assert_eq!(worker.wait_stop("Tombstone").offset, Some(1));
    sink.group().wait_committed(&topic, &[1]);
    worker.stop();

    let worker = Worker::start(&sink.with(json!({"errors": {"onTombstone": "Skip"}})));
    let audit = sink.wait_exact(&topic);
    assert_eq!((audit.records, audit.dead_letters), (3, 1));
    worker.wait("one skipped tombstone", |status| status.totals.tombstones_skipped == 1);
}

#[test]
fn records_past_the_size_or_nesting_limit_are_bad_records() {
    let spec = json!({"partitionBy": [{"field": {"path": "a.b"}}], "errors": {"onBadRecord": "DeadLetter"}});
    let (topic, sink) = fixture("limits", 1, spec);
    let nested = |depth: usize| Record::with_fields(format!(r#""a":{}1{}"#, "[".repeat(depth), "]".repeat(depth)));
    topic.send([nested(100), nested(1_000_000).dead_letter(), Record::raw("[".repeat(1_000_000)).dead_letter()]);
    topic.send(bulky(17 * MIB as usize).take(1).map(Record::dead_letter));
    topic.send(bulky(15 * MIB as usize).take(1));
    let worker = Worker::start(&sink);
    let audit = sink.wait_exact(&topic);
    assert_eq!((audit.records, audit.dead_letters), (2, 3));
    assert!(worker.peak_memory_bytes() < 256 * MIB, "{} MiB", worker.peak_memory_bytes() / MIB);
}

#[test]
fn a_published_batch_is_logged_with_its_causes_and_fields_and_counted_by_topic() {
    let flat = json!([{"name": "id", "type": "bigint"}, {"name": "user", "type": "struct<name:string>"}]);
    let by_path = json!([{"name": "id", "type": "bigint"}, {"name": "name", "type": "string", "path": "user.name"}]);
    for columns in [flat, by_path] {
        let output = json!({"format": "Parquet", "columns": columns});
        let flush = json!({"records": 2, "interval": "1h"});
        let (topic, sink) =
            fixture("told", 1, json!({"output": output, "flush": flush, "errors": {"onBadRecord": "DeadLetter"}}));
        let values = [r#"{"id":"x"}"#, r#"{"id":1,"user":{"name":"a","zip":2},"coupon":3}"#, r#"{"id":2,"coupon":4}"#];
        topic.send(values.map(Record::raw));
        let worker = Worker::start(&sink);
        sink.group().wait_committed(&topic, &[3]);
        worker.wait_stored(0, 3);

        let log = worker.log();
        let lines: Vec<_> = log.lines().filter(|line| line.contains(r#""message":"published""#)).collect();
        let [line] = lines[..] else { panic!("{log}") };
        let line: serde_json::Value = serde_json::from_str(line).unwrap();
        let counts = ["start", "end", "records", "objects", "dead_letters", "with_undeclared_fields"];
        assert_eq!(json!(counts.map(|name| &line[name])), json!([0, 3, 2, 2, 1, 2]));
        assert_eq!(line["undeclared_fields"], "coupon; user.zip");
        assert_mentions(line["dead_letter_causes"].as_str().unwrap(), &["id"]);
        for (name, count) in [("records_stored", 2.0), ("dead_letters", 1.0), ("records_with_undeclared_fields", 2.0)] {
            let found = worker.metrics().sum(&format!("s3sink_topic_{name}_total"), &[("topic", &topic.name)]);
            assert_eq!(found, Some(count), "{name}");
        }
    }
}

#[test]
fn the_dead_letter_topic_gets_the_codec_that_is_asked_for() {
    for (codec, number) in [(None, 3), (Some("None"), 0), (Some("Gzip"), 1)] {
        let letters = Topic::create("codec-letters", 1);
        let errors =
            json!({"onBadRecord": "DeadLetter", "deadLetterTopic": letters.name, "deadLetterTopicCompression": codec});
        let (topic, sink) = fixture("codec", 1, json!({"errors": errors}));
        // The producer sends as it is what does not shrink.
        topic.send([Record::raw("{".repeat(5_000)).dead_letter()]);
        drain(&sink, &topic);
        assert_eq!(letters.codecs_on_disk(), [number].into(), "{codec:?}");
    }
}
