//! What others do to a table, its topic and its catalog while a sink appends to it.

use std::time::Duration;

use s3sink_tests::iceberg::Verdict;
use s3sink_tests::{Action, CatalogProxy, Proxy, Table, When, Worker, wait};
use serde_json::json;

use super::{fixture, numbers_table, send_and_wait};
use crate::worker::verify::{DEEP, assert_verdict};
use crate::worker::{assert_mentions, drain, mortal};

/// Leaves none of the sink's data files, and none of its snapshots.
#[track_caller]
fn rewrite_with_spark(table: &Table) -> Vec<String> {
    let ours = Vec::from_iter(table.files().into_iter().map(|file| file.url));
    table.compact_with_spark().unwrap();
    table.expire_with_spark(1).unwrap();
    assert_eq!(Vec::from_iter(table.snapshots().iter().map(|it| it["summary"]["operation"].clone())), ["replace"]);
    assert!(table.stored().iter().all(|url| !ours.contains(url)));
    ours
}

#[test]
fn files_that_spark_compacts_and_expires_are_not_written_again() {
    let (topic, sink, table) = fixture("rewritten", 2, json!({"iceberg": {"maintenance": {"compact": false}}}));
    let first = Worker::start(&mortal(&sink));
    (0..2).for_each(|_| send_and_wait(&topic, &table, 10));
    let mut gone = rewrite_with_spark(&table);
    (0..2).for_each(|_| send_and_wait(&topic, &table, 10));
    first.kill();

    // With no commit in Kafka and no objects, the last entry looks like one that was never published.
    gone.extend(rewrite_with_spark(&table));
    sink.group().delete();
    let second = Worker::start(&sink);
    send_and_wait(&topic, &table, 10);
    second.wait_untroubled();
    second.stop();
    table.wait_exact(&topic);
    assert!(table.stored().iter().all(|url| !gone.contains(url)), "{:?}", table.stored());
    assert_verdict(&sink, DEEP, 0, &["no findings"]);
}

/// After `change`, neither the running worker nor its successor may add anything to the table.
#[track_caller]
fn assert_diverges(change: impl FnOnce(&Table)) {
    let (topic, sink, table) = fixture("diverged", 1, json!({}));
    let running = Worker::start(&sink);
    (0..2).for_each(|_| send_and_wait(&topic, &table, 5));
    change(&table);
    let changed = table.current_snapshot_id();
    let refuses = |worker: Worker| {
        topic.send_numbered(5);
        assert_mentions(&worker.wait_problem("TableDiverged").message, &[&table.name]);
        worker.terminate();
        assert_eq!(table.current_snapshot_id(), changed);
    };
    refuses(running);
    refuses(Worker::start(&sink));
}

#[test]
fn a_rollback_stops_the_sink() {
    assert_diverges(|table| {
        let first = &table.snapshots()[0]["snapshot-id"];
        table.sql(&format!("CALL system.rollback_to_snapshot('{{table}}', {first})"));
    });
}

#[test]
fn create_or_replace_stops_the_sink() {
    assert_diverges(|table| {
        table.sql("CREATE OR REPLACE TABLE {table} AS SELECT CAST(1000 AS bigint) AS n");
    });
}

#[test]
fn removing_the_position_stops_the_sink() {
    assert_diverges(|table| {
        let metadata = table.metadata();
        let names = metadata["properties"].as_object().unwrap().keys();
        let ours = Vec::from_iter(names.filter(|name| name.starts_with("s3sink.")));
        assert_eq!(ours.len(), 1, "{ours:?}");
        table.update(json!({"action": "remove-properties", "removals": ours}));
    });
}

#[test]
fn a_table_that_is_made_again_stops_the_sink() {
    assert_diverges(|table| {
        table.unregister();
        table.create(numbers_table());
    });
}

#[test]
fn a_new_table_is_accepted_once_the_binding_is_deleted_and_verify_says_what_it_lacks() {
    let (topic, sink, table) = fixture("rebound", 1, json!({}));
    let first = Worker::start(&sink);
    send_and_wait(&topic, &table, 5);
    first.stop();
    table.unregister();
    sink.bucket.delete(&format!("{}/{}/table.json", sink.state_prefix().trim_end_matches('/'), topic.name));
    topic.send_numbered(3);
    let second = Worker::start(&sink);
    table.wait_numbers(5..8);
    second.stop();
    assert_verdict(&sink, DEEP, 0, &["has none of the first 5 records"]);
}

#[test]
fn the_rest_of_a_deleted_topic_is_taken_as_well_as_its_successor() {
    let (topic, sink, table) = fixture("recreated", 2, json!({}));
    let proxy = CatalogProxy::start(&table.catalog);
    let first = Worker::start(&mortal(&sink).with(proxy.spec()));
    send_and_wait(&topic, &table, 10);
    proxy.decide(|call| if call.commits() { Verdict::Fail(503) } else { Verdict::Pass });
    topic.send_numbered(10);
    sink.group().wait_committed(&topic, &topic.end_offsets());
    first.kill();
    assert_eq!(table.tally(&topic).lost, Vec::from_iter(10..20_usize));

    topic.delete();
    topic.create_again();
    topic.send_numbered(6);
    for _ in 0..2 {
        let worker = Worker::start(&sink);
        send_and_wait(&topic, &table, 4);
        worker.wait_untroubled();
        worker.stop();
    }
    table.wait_exact(&topic);
}

#[test]
fn objects_from_before_the_sink_had_a_table_stay_out_of_it() {
    for scope in ["Partition", "Topic"] {
        let (topic, sink, table) = fixture("added", 2, json!({}));
        let earlier = sink.with(json!({"iceberg": null, "output": {"format": "Parquet"}, "flush": {"scope": scope}}));
        topic.send_numbered(10);
        drain(&earlier, &topic);
        let objects = earlier.objects(&topic);
        topic.expect_left_out(0..10);

        let worker = Worker::start(&sink);
        send_and_wait(&topic, &table, 10);
        worker.stop();
        assert_eq!(earlier.objects(&topic), objects, "{scope}");
        assert_verdict(&sink, DEEP, 0, &["no findings"]);
    }
}

#[test]
fn a_tables_bucket_that_ignores_if_none_match_is_refused() {
    let (topic, sink, table) = fixture("unsafe", 1, json!({}));
    // The sink's own bucket passes the proxy too, and stays sound.
    let proxy = Proxy::start(&table.bucket);
    let ignoring = proxy.inject(When::always(), Action::IgnoreCondition);
    topic.send_numbered(10);
    let worker = Worker::start(&sink.through(&proxy));
    assert_mentions(&worker.wait_problem("StoreUnsafe").message, &["If-None-Match", &table.bucket.name]);
    assert!(table.stored().iter().all(|url| !url.ends_with(".parquet")), "{:?}", table.stored());

    ignoring.lift();
    table.wait_exact(&topic);
    worker.wait_untroubled();
}

#[test]
fn stalled_commits_show_as_lag_while_records_are_still_stored() {
    let (topic, sink, table) = fixture("stalled", 1, json!({}));
    let proxy = CatalogProxy::start(&table.catalog);
    let worker = Worker::start(&sink.with(proxy.spec()));
    send_and_wait(&topic, &table, 10);
    let lags = || {
        let in_status = worker.status().tables.get(&topic.name).map(|table| table.lag_seconds as f64);
        [in_status, worker.metrics().sum("s3sink_table_lag_seconds", &[("topic", &topic.name)])]
    };

    proxy.decide(|call| if call.commits() { Verdict::Hold } else { Verdict::Pass });
    for stored in [20, 30] {
        topic.send_numbered(10);
        worker.wait_stored(0, stored);
    }
    wait::until("the lag to grow", || lags().iter().all(|lag| *lag >= Some(2.0)));
    assert_eq!(table.tally(&topic).rows, 10);

    proxy.pass_all();
    table.wait_exact(&topic);
    wait::until("the lag to end", || lags() == [Some(0.0); 2]);
}

#[test]
fn a_table_that_is_an_hour_behind_stops_the_reading_until_it_has_caught_up() {
    let (topic, sink, table) = fixture("behind", 1, json!({}));
    let proxy = CatalogProxy::start(&table.catalog);
    let sink = sink.with(proxy.spec());
    let first = Worker::start(&mortal(&sink));
    send_and_wait(&topic, &table, 10);
    proxy.decide(|call| if call.commits() { Verdict::Fail(503) } else { Verdict::Pass });
    topic.send_numbered(10);
    sink.group().wait_committed(&topic, &topic.end_offsets());
    first.kill();
    let entries = sink.bucket.keys("").into_iter().filter(|key| key.contains("/all/"));
    entries.for_each(|key| sink.bucket.backdate(&key, Duration::from_secs(3_700)));

    topic.send_numbered(10);
    let second = Worker::start(&sink);
    assert_mentions(&second.wait_problem("TableBehind").message, &[&table.name]);
    proxy.take_exchanges();
    wait::until("two more commits to fail", || proxy.exchanges().iter().filter(|it| it.call.commits()).count() >= 2);
    assert_eq!(second.status().totals.records_read, 0);

    proxy.pass_all();
    table.wait_exact(&topic);
    second.wait_untroubled();
}
