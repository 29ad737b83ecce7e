//! Which tables a sink makes, which it takes as they are, and what it says of them.

use jiff::Timestamp;
use s3sink_tests::env::{kafka_bootstrap, unique};
use s3sink_tests::{Record, Sink, Topic, Worker, wait};
use serde_json::{Value, json};

use super::{assert_both_find, columns, commits, fixture, numbers_table, partitions, record, send_and_wait, sink_of};
use crate::worker::{assert_mentions, every};

#[track_caller]
fn wait_dead_letter(sink: &Sink, topic: &Topic) -> Value {
    let mut letters = wait::until_ok("a dead letter", || {
        Some(sink.dead_letters(topic)).filter(|letters| !letters.is_empty()).ok_or("none")
    });
    assert_eq!(letters.len(), 1, "{letters:?}");
    letters.remove(0)
}

#[test]
fn the_first_record_makes_the_table_and_the_status_and_metrics_follow_it() {
    let (topic, sink, table) = fixture("first", 2, json!({"iceberg": {"partitionBy": ["bucket(2, n)"]}}));
    let worker = Worker::start(&sink);
    assert!(worker.wait_owning(2).tables.is_empty());
    assert_eq!(table.metadata(), Value::Null);

    send_and_wait(&topic, &table, 10);
    let (metadata, sent_by) = (table.metadata(), Timestamp::now());
    assert_eq!(metadata["format-version"], 2);
    let folder = format!("{}/data/", metadata["location"].as_str().unwrap());
    assert!(table.files().iter().all(|file| file.url.starts_with(&folder)), "{:?}", table.files());
    assert!(sink.objects(&topic).is_empty());

    wait::until_ok("a snapshot's watermark to pass the first records", || {
        send_and_wait(&topic, &table, 2);
        let summary = table.snapshots().pop().unwrap()["summary"].take();
        let watermark = summary["s3sink.watermark"].as_str().map(|text| text.parse::<Timestamp>().unwrap());
        if watermark > Some(sent_by) { Ok(()) } else { Err(summary) }
    });
    let status = worker.wait("the status to show that", |status| {
        status.tables.get(&topic.name).is_some_and(|it| it.watermark > Some(sent_by) && it.lag_seconds == 0)
    });
    let shown = &status.tables[&topic.name];
    assert_eq!(shown.name, table.name);
    assert_eq!(shown.partition_by, ["bucket(2, n)"]);
    assert!(shown.commits && shown.last_commit > Some(sent_by), "{shown:?}");
    for name in ["s3sink_table_last_commit_timestamp_seconds", "s3sink_table_watermark_timestamp_seconds"] {
        wait::until(name, || worker.metrics().sum(name, &[("topic", &topic.name)]) >= Some(sent_by.as_second() as f64));
    }
    assert!(commits(&worker, "append") >= 2.0);
    assert!(worker.metrics().sum("s3sink_catalog_requests_total", &[("outcome", "ok")]) >= Some(2.0));
}

#[test]
fn a_stopping_worker_commits_what_it_has_read() {
    let (topic, sink, table) = fixture("stopping", 1, json!({"flush": every(1000)}));
    topic.send_numbered(10);
    let worker = Worker::start(&sink);
    worker.wait_read(0, 10);
    worker.stop();
    table.wait_exact(&topic);
}

#[test]
fn an_existing_table_keeps_its_partitions_and_its_required_columns() {
    let spec = json!({
        "output": columns(&[("region", "string")]),
        "flush": every(1),
        "errors": {"onBadRecord": "DeadLetter"},
        "iceberg": {"partitionBy": ["bucket(4, n)"]},
    });
    let (topic, sink, table) = fixture("existing", 1, spec);
    table.create(json!({
        "schema": {"type": "struct", "fields": [
            {"id": 1, "name": "region", "type": "string", "required": true, "doc": "Where it was sold"},
            {"id": 2, "name": "theirs", "type": "date", "required": false},
            {"id": 3, "name": "n", "type": "long", "required": true},
        ]},
        "partition-spec": {"spec-id": 0, "fields": [
            {"source-id": 1, "field-id": 1000, "name": "initial", "transform": "truncate[1]"},
        ]},
    }));
    let before = table.metadata();
    let sold_in = |region: &str| record(json!({"region": region}));
    topic.send([sold_in("north"), Record::numbered().dead_letter(), sold_in("south")]);
    let worker = Worker::start(&sink);
    table.wait_exact(&topic);

    assert_eq!(partitions(&table), [r#"["n"]"#, r#"["s"]"#]);
    assert_both_find(&table, "region = 'south' AND theirs IS NULL", &[2], 1);
    let after = table.metadata();
    for member in ["table-uuid", "schemas", "partition-specs"] {
        assert_eq!(after[member], before[member], "{member}");
    }
    assert_mentions(&wait_dead_letter(&sink, &topic)["cause"].to_string(), &["region", "requires"]);
    let status = worker.wait("the table", |status| !status.tables.is_empty());
    assert_eq!(status.tables[&topic.name].partition_by, ["truncate(1, region)"]);
}

#[test]
fn a_table_of_format_1_is_refused_until_it_is_upgraded() {
    let (topic, sink, table) = fixture("format", 1, json!({}));
    let mut request = numbers_table();
    request["properties"] = json!({"format-version": "1"});
    table.create(request);
    let before = table.metadata();
    topic.send_numbered(10);
    let worker = Worker::start(&sink);
    assert_mentions(&worker.wait_problem("TableUnusable").message, &[&table.name, "format"]);
    assert_eq!(table.metadata(), before);

    table.update(json!({"action": "upgrade-format-version", "format-version": 2}));
    table.wait_exact(&topic);
    worker.wait_untroubled();
}

#[test]
fn each_topic_of_a_list_or_a_pattern_gets_its_own_table() {
    let stem = unique("shop");
    let topics = ["eu", "us"].map(|end| Topic::create_on(&kafka_bootstrap(), &format!("{stem}.{end}"), 2, 1, &[]));
    topics[0].send_numbered(5);
    topics[1].send_numbered(8);
    let list = json!({"topics": [topics[0].name, topics[1].name]});
    for kafka in [list, json!({"topics": null, "topicPattern": format!("{stem}.*")})] {
        let (sink, table) = sink_of(&topics[0], json!({"kafka": kafka}));
        let named = |name: &str| table.catalog.table(&table.bucket, &format!("raw.{name}"));
        let worker = Worker::start(&sink.with(named("{topic}").spec()));
        for topic in &topics {
            named(&topic.name.replace(['-', '.'], "_")).wait_exact(topic);
        }
        worker.wait("both tables", |status| status.tables.len() == 2);
    }
}

#[test]
fn a_row_that_the_table_cannot_evolve_for_is_a_dead_letter() {
    let input = json!({"value": {"format": "ConnectJson"}});
    let spec = json!({"input": input, "output": null, "errors": {"onBadRecord": "DeadLetter"}});
    let (topic, sink, table) = fixture("misfit", 1, spec);
    let with_total = |n: u8, kind: &str, total: Value| {
        let fields = json!([{"field": "n", "type": "int32"}, {"field": "total", "type": kind}]);
        let value = json!({"schema": {"type": "struct", "fields": fields}, "payload": {"n": n, "total": total}});
        Record::raw(value.to_string())
    };
    let misfit = with_total(1, "string", json!("two")).dead_letter();
    topic.send([with_total(0, "int32", json!(1)), misfit, with_total(2, "int64", json!(1_i64 << 40))]);
    let worker = Worker::start(&sink);
    table.wait_exact(&topic);
    let letter = wait_dead_letter(&sink, &topic);
    assert_eq!(letter["offset"], 1);
    assert_mentions(&letter["cause"].to_string(), &["total as string", "where the table has"]);
    assert_eq!(table.columns()[1]["type"], "long");
    worker.wait_untroubled();
}

#[test]
fn properties_are_set_and_set_again_and_those_of_others_stay() {
    let (topic, sink, table) = fixture("properties", 1, json!({"iceberg": {"properties": {"owner": "data"}}}));
    let _worker = Worker::start(&sink);
    send_and_wait(&topic, &table, 1);
    let properties = table.metadata()["properties"].take();
    assert_eq!(properties["owner"], "data");
    assert_eq!(properties["write.metadata.delete-after-commit.enabled"], "true");

    table.update(json!({"action": "set-properties", "updates": {"owner": "nobody", "comment": "theirs"}}));
    wait::until("the property to be set again", || {
        send_and_wait(&topic, &table, 1);
        table.metadata()["properties"]["owner"] == "data"
    });
    assert_eq!(table.metadata()["properties"]["comment"], "theirs");
}
