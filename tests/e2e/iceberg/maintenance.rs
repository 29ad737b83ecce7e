//! Files, manifests and snapshots must not pile up, unless the sink is told to leave them.

use s3sink_tests::iceberg::{Reader, Verdict};
use s3sink_tests::proxy::Operation;
use s3sink_tests::{Action, CatalogProxy, Proxy, Table, Topic, When, Worker, wait};
use serde_json::{Value, json};

use super::{append_one, append_records, assert_both_find, commits, fixture, sink_of};
use crate::worker::assert_mentions;

const APPENDS: usize = 32;

fn has_only_appends(table: &Table) -> bool {
    table.snapshots().iter().all(|snapshot| snapshot["summary"]["operation"] == "append")
}

/// One topic feeds all three, so the first table shows that the others had cause and time to be maintained.
#[test]
fn a_table_stays_small_and_each_switch_leaves_its_part_undone() {
    let topic = Topic::create("maintained", 1);
    let start = |maintenance: Value, properties: Value| {
        let (sink, table) = sink_of(&topic, json!({"iceberg": {"maintenance": maintenance, "properties": properties}}));
        (Worker::start(&sink), table, sink)
    };
    let short_history = json!({"history.expire.max-snapshot-age-ms": "2000"});
    let full = start(json!({"keepSnapshots": "2s"}), json!({"write.metadata.previous-versions-max": "5"}));
    let uncompacted = start(json!({"compact": false}), short_history.clone());
    let untouched = start(json!({"enabled": false}), short_history);
    let workers = [&full.0, &uncompacted.0, &untouched.0];
    let (full, uncompacted, untouched) = (&full.1, &uncompacted.1, &untouched.1);

    append_one(&topic, &workers);
    let (first_file, tagged) = (full.files().remove(0).url, uncompacted.current_snapshot_id().unwrap());
    uncompacted
        .update(json!({"action": "set-snapshot-ref", "ref-name": "audit", "type": "tag", "snapshot-id": tagged}));
    (1..APPENDS).for_each(|_| append_one(&topic, &workers));
    wait::until_ok("the tables to be small", || {
        append_one(&topic, &workers);
        let stored = full.stored();
        let counts = [
            ("files", full.files().len()),
            ("manifests", full.manifests().len()),
            ("snapshots", full.snapshots().len()),
            ("metadata files", stored.iter().filter(|url| url.ends_with(".metadata.json")).count()),
            ("snapshots without compaction", uncompacted.snapshots().len()),
        ];
        let is_small = counts.iter().all(|&(_, count)| count < APPENDS / 2) && !stored.contains(&first_file);
        if is_small { Ok(()) } else { Err(format!("{counts:?}")) }
    });
    assert!(commits(workers[0], "compact") > 0.0 && commits(workers[0], "expire") > 0.0);
    workers.iter().for_each(|worker| assert!(worker.status().is_untroubled(), "{:?}", worker.status().problems));

    for table in [full, uncompacted, untouched] {
        wait::until_ok(&format!("the bucket to have just what {} needs", table.name), || {
            let (needed, stored) = (table.reachable(), table.stored());
            let is_left =
                |url: &&String| (url.ends_with(".parquet") || url.ends_with(".avro")) && !needed.contains(url);
            let left = Vec::from_iter(stored.iter().filter(is_left));
            let missing = Vec::from_iter(needed.iter().filter(|url| !stored.contains(url)));
            if left.is_empty() && missing.is_empty() {
                Ok(())
            } else {
                Err(format!("{left:?} left, {missing:?} missing"))
            }
        });
    }
    workers.iter().for_each(|worker| worker.stop());
    [full, uncompacted, untouched].iter().for_each(|table| table.wait_exact(&topic));
    assert_eq!(full.scan(Reader::Spark, "true").rows, untouched.scan(Reader::PyIceberg, "true").rows);

    assert!(has_only_appends(untouched));
    assert_eq!([uncompacted.files().len(), untouched.files().len(), untouched.manifests().len()], [topic.sent(); 3]);
    assert!(untouched.snapshots().len() >= topic.sent());
    assert_eq!(uncompacted.snapshots()[0]["snapshot-id"], tagged);
}

#[test]
fn deletes_that_are_refused_show_as_a_problem_and_are_made_up_for() {
    let (topic, sink, table) = fixture("undeleted", 1, json!({"iceberg": {"maintenance": {"keepSnapshots": "1s"}}}));
    let proxy = Proxy::start(&table.bucket);
    let refusing = proxy.inject(When::operation(Operation::Delete), Action::Refuse);
    let worker = Worker::start(&sink.through(&proxy));
    append_one(&topic, &[&worker]);
    let first_list = table.snapshots()[0]["manifest-list"].as_str().unwrap().to_owned();
    append_one(&topic, &[&worker]);
    assert_mentions(&worker.wait_problem("TableMaintenanceFailed").message, &[&table.name, "s3:DeleteObject"]);
    append_one(&topic, &[&worker]);

    refusing.lift();
    worker.wait_untroubled();
    assert!(!table.stored().contains(&first_list));
    table.wait_exact(&topic);
}

#[test]
fn an_expiry_that_the_catalog_refuses_shows_as_a_problem() {
    let (topic, sink, table) = fixture("unexpired", 1, json!({"iceberg": {"maintenance": {"keepSnapshots": "1s"}}}));
    let proxy = CatalogProxy::start(&table.catalog);
    proxy.decide(|call| match call.json()["updates"][0]["action"].as_str() {
        Some("remove-snapshots") => Verdict::Fail(403),
        _ => Verdict::Pass,
    });
    let worker = Worker::start(&sink.with(proxy.spec()));
    (0..2).for_each(|_| append_one(&topic, &[&worker]));
    assert_mentions(&worker.wait_problem("TableMaintenanceFailed").message, &[&table.name, "403"]);
}

#[test]
fn rows_that_spark_has_deleted_with_delete_files_stay_deleted() {
    let spec = json!({"flush": {"records": 2, "interval": "1h"}, "iceberg": {
        "maintenance": {"keepSnapshots": "1s"},
        "properties": {"write.delete.mode": "merge-on-read"},
    }});
    let (topic, sink, table) = fixture("deletes", 1, spec);
    let worker = Worker::start(&sink);
    topic.send_numbered(6);
    table.wait_numbers(0..6);
    let files = Vec::from_iter(table.files().into_iter().map(|file| file.url));
    table.sql("DELETE FROM {table} WHERE n IN (1, 4)");
    let has_the_delete = || table.snapshots().iter().any(|it| it["summary"]["added-position-deletes"] == "2");
    assert!(has_the_delete());

    let mut rows = 6;
    wait::until("the later files to be merged, and the delete's snapshot to expire", || {
        append_records(&topic, 2, &[&worker]);
        rows += 2;
        table.files().iter().any(|file| file.records > 2) && !has_the_delete()
    });
    worker.stop();
    let live = Vec::from_iter(table.files().into_iter().map(|file| file.url));
    assert!(files.iter().all(|url| live.contains(url)), "a file with deletes was merged");
    assert_both_find(&table, "true", &Vec::from_iter((0..rows).filter(|n| ![1, 4].contains(n))), live.len());
}
