//! A ledger with `s3.stateRetention` stays short, and `verify` tells that from damage.

use std::time::Duration;

use s3sink_tests::{Action, Operation, Proxy, Sink, Topic, When, Worker, wait};
use serde_json::json;

use super::verify::{DEEP, SHALLOW, assert_verdict};
use super::{assert_mentions, drain, every, fixture};

const DAY: Duration = Duration::from_hours(24);

/// An entry for each record, after entry 0, and a last one that releases the partition. Those up to `old` are 8 days old.
fn aged(label: &str, records: usize, old: usize) -> (Topic, Sink) {
    let (topic, sink) = fixture(label, 1, json!({"flush": every(1), "s3": {"stateRetention": "7d"}}));
    topic.send_numbered(records);
    drain(&sink, &topic);
    sink.ledger_keys(&topic, 0)[..=old].iter().for_each(|key| sink.bucket.backdate(key, 8 * DAY));
    (topic, sink)
}

fn marks(sink: &Sink) -> Vec<String> {
    sink.bucket.keys("").into_iter().filter(|key| key.contains("/pruned/")).collect()
}

#[test]
fn old_entries_go_and_verify_still_finds_one_that_is_missing() {
    let (topic, sink) = aged("pruned", 6, 4);
    sink.bucket.backdate(&sink.ledger_keys(&topic, 0)[5], 6 * DAY);
    let second = sink.ledger_keys(&topic, 0).swap_remove(2);
    let second_body = sink.bucket.get(&second);
    let worker = Worker::start(&sink);
    topic.send_numbered(1);
    wait::until("the old entries to go", || sink.ledger_numbers(&topic, 0) == [0, 5, 6, 7, 8]);
    worker.stop();
    topic.send_numbered(1);
    drain(&sink, &topic);
    assert_verdict(&sink, DEEP, 0, &["offsets 0 up to 4 were pruned", "4 records", "no findings"]);
    sink.bucket.put(&second, second_body);
    assert_verdict(&sink, SHALLOW, 1, &[&second, "was created after it was pruned"]);
    sink.bucket.delete(&second);

    sink.bucket.backdate(&sink.ledger_keys(&topic, 0)[1], 8 * DAY);
    let worker = Worker::start(&sink);
    topic.send_numbered(1);
    wait::until(
        "a later mark alone",
        || matches!(&marks(&sink)[..], [mark] if mark.ends_with("/0.9999999999999993.json")),
    );
    sink.wait_exact(&topic);
    worker.stop();
    assert_verdict(&sink, SHALLOW, 0, &["offsets 0 up to 5 were pruned"]);
    sink.bucket.delete(&sink.ledger_keys(&topic, 0)[1]);
    assert_verdict(&sink, SHALLOW, 1, &["1 entries are missing"]);
    sink.ledger_keys(&topic, 0)[1..].iter().for_each(|key| sink.bucket.delete(key));
    assert_verdict(&sink, SHALLOW, 1, &["the ledger ends before the entry that"]);
}

#[test]
fn a_refused_pruning_is_told_holds_up_no_record_and_is_finished_later() {
    let (topic, sink) = aged("undeleted", 3, 3);
    let proxy = Proxy::start(&sink.bucket);
    let refusal =
        proxy.inject(When::request(|request| request.operation == Operation::Delete).after(1), Action::Refuse);
    let worker = Worker::start(&sink.through(&proxy));
    topic.send_numbered(1);
    assert_mentions(&worker.wait_problem("PruningFailed").message, &["allow s3:DeleteObject"]);
    topic.send_numbered(1);
    sink.wait_exact(&topic);
    assert_verdict(&sink, SHALLOW, 0, &["were pruned", "no findings"]);
    refusal.lift();
    worker.wait_untroubled();
    assert_eq!(sink.ledger_numbers(&topic, 0), [0, 4, 5, 6]);
}

#[test]
fn a_ledger_of_several_pages_and_with_a_long_gap_is_pruned_to_its_young_entries() {
    let (topic, sink) = aged("long", 1, 1);
    let keys = sink.ledger_keys(&topic, 0);
    let folder = keys[0].rsplit_once('/').unwrap().0;
    let mut entry = sink.head(&topic, 0);
    let name = |number: u64| format!("{}.json", 9_999_999_999_999_999 - number);
    for number in (3..1_100).chain(3_500..3_503) {
        entry["number"] = json!(number);
        let age = if number < 3_502 { 8 * DAY } else { DAY };
        sink.bucket.put_aged(&format!("{folder}/{}", name(number)), entry.to_string(), age);
    }
    // As if a worker had died before it deleted any.
    let mark = format!("{}/pruned/0.{}", folder.rsplit_once('/').unwrap().0, name(1_050));
    sink.bucket.put(&mark, json!({"version": 1, "number": 1_050}).to_string());
    sink.bucket.backdate(&keys[2], 8 * DAY);
    let _worker = Worker::start(&sink);
    topic.send_numbered(1);
    wait::until("the old entries to go", || {
        sink.ledger_numbers(&topic, 0) == [0, 3_502, 3_503] && marks(&sink).len() == 1
    });
    sink.wait_exact(&topic);
}

#[test]
fn a_pruning_in_the_midst_of_verify_is_no_finding() {
    for (old, says) in [(3, "offsets 0 up to 3 were pruned"), (5, "pruned meanwhile")] {
        let (topic, sink) = aged("meanwhile", 4, old);
        let proxy = Proxy::start(&sink.bucket);
        let hold = proxy.inject(When::always().key_contains("/0/"), Action::HoldRequest);
        std::thread::scope(|scope| {
            scope.spawn(|| assert_verdict(&sink.through(&proxy), SHALLOW, 0, &[says]));
            hold.wait_hits(1);
            let _worker = Worker::start(&sink);
            topic.send_numbered(1);
            wait::until("the old entries to go", || sink.ledger_numbers(&topic, 0)[1] == old as u64 + 1);
            hold.lift();
        });
    }
}

#[test]
fn verify_since_reads_only_its_period_and_the_entry_before() {
    let (topic, sink) = aged("since", 20, 17);
    let (proxy, keys) = (Proxy::start(&sink.bucket), sink.ledger_keys(&topic, 0));
    let since = ["verify", "--since", "1d"];
    assert_verdict(&sink.through(&proxy), &since, 0, &["5 entries", "no findings"]);
    let is_read = |key: &&String| proxy.exchanges().iter().any(|exchange| exchange.request.key == **key);
    assert_eq!(Vec::from_iter(keys.iter().filter(is_read)), Vec::from_iter(&keys[17..]));
    sink.bucket.delete(&keys[18]);
    assert_verdict(&sink, &since, 1, &["1 entries are missing"]);
}
