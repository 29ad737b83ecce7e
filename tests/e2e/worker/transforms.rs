//! What `transforms` hide stays hidden, also across a crash, and the folders that the `topic` segment makes.

use s3sink_tests::{Action, Launch, Proxy, Record, Sink, Topic, When, Worker, wait};
use serde_json::{Value, json};

use super::verify::DEEP;
use super::{assert_mentions, by_tenant, every, fixture, mortal};

const EMAIL: &str = "what do ya want for nothing?";
const KEY: &str = "Jefe";
/// That of RFC 4231's second test case.
const HMAC: &str = "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843";

fn launch(sink: &Sink) -> Launch {
    Launch::new(sink).secret("pii", "hmac", &format!("{KEY}\n"))
}

fn hash() -> Value {
    json!({"hash": {"path": "user.email", "key": {"name": "pii", "key": "hmac"}}})
}

fn signup(tenant: usize) -> Record {
    let row = |user: &str| format!(r#"{{"tenant":"t{tenant}","user":{{{user}}}}}"#);
    Record::raw(row(&format!(r#""ph\u006fne":"555-0100","email":"{EMAIL}","phone":"555-0101""#)))
        .stored_as(row(&format!(r#""email":"{HMAC}""#)))
        .in_folder(format!("tenant=t{tenant}"))
}

#[test]
fn a_replay_filters_and_hashes_as_its_entry_says_and_no_value_or_key_gets_out() {
    let filter = json!({"filter": {"drop": {"path": "is_test", "equals": true}}});
    let (topic, sink) = fixture(
        "private",
        1,
        json!({
            "transforms": [filter, {"drop": ["user.phone", "user.adress"]}, hash()],
            "partitionBy": by_tenant(),
            "flush": every(3),
            "errors": {"onBadRecord": "DeadLetter", "deadLetters": {"prefix": "quarantine", "payload": "Omit"}},
        }),
    );
    let broken = Record::raw(format!(r#"{{"user":{{"email":"{EMAIL}""#)).key(EMAIL).left_out();
    topic.send([signup(0), Record::raw(r#"{"is_test":true}"#).left_out(), broken, signup(1), signup(2)]);

    let proxy = Proxy::start(&sink.bucket);
    let dropped = proxy.inject(When::publishing().after(1), Action::Drop);
    let first = launch(&mortal(&sink).through(&proxy)).start();
    dropped.wait_hits(1);
    first.wait("the misspelt path", |_| first.metrics().sum("s3sink_unmatched_path", &[]).is_some());
    let labels = [("path", "transforms[1].drop: user.adress"), ("cause", "NeverMatched")];
    assert_eq!([&labels[..], &[]].map(|labels| first.metrics().sum("s3sink_unmatched_path", labels)), [Some(1.0); 2]);
    let mut said = first.get("/status").1;
    first.kill();
    proxy.wait_idle();

    let without_key = Worker::start(&sink.with(json!({"transforms": null})));
    assert_mentions(&without_key.wait_stop("UnreadableLedger").message, &["Secret pii", "hash step"]);
    without_key.terminate();

    let edited = sink.with(json!({"transforms": [hash()]}));
    let second = launch(&edited).start();
    sink.group().wait_committed(&topic, &[5]);
    assert_eq!(sink.audit(&topic).assert_exact().records, 3);
    let letter = sink.bucket.get(&format!("quarantine/{0}/{0}+0+0000000002.json", topic.name));
    let letter: Value = serde_json::from_slice(&letter).unwrap();
    assert_eq!([&letter["offset"], &letter["key"], &letter["value"]], [&json!(2), &Value::Null, &Value::Null]);
    let verified = launch(&edited).run(DEEP);
    assert!(verified.status.success(), "{verified:?}");

    said.extend([first.log(), second.log(), second.get("/status").1, format!("{verified:?}")]);
    said.extend(sink.bucket.keys("").iter().map(|key| String::from_utf8_lossy(&sink.bucket.get(key)).into_owned()));
    for secret in [EMAIL, KEY, "555-010"] {
        assert!(!said.contains(secret), "{secret} is in {said}");
    }
}

#[test]
fn a_partition_of_which_all_is_filtered_still_advances() {
    let (topic, sink) =
        fixture("sieve", 1, json!({"transforms": [{"filter": {"keep": {"header": "wanted", "exists": true}}}]}));
    topic.send([
        Record::raw("not even JSON").left_out(),
        Record::tombstone().left_out(),
        Record::numbered().left_out(),
    ]);
    let _worker = Worker::start(&sink);
    sink.group().wait_committed(&topic, &[3]);
    topic.send([Record::numbered().header("wanted", None)]);
    assert_eq!(sink.wait_exact(&topic).records, 1);
}

#[test]
fn two_topics_share_a_folder_of_bare_values_and_each_record_is_in_it_once() {
    let folders = json!([{"field": {"path": "source", "name": ""}}, {"topic": {"to": "events"}}]);
    let (first, sink) = fixture("shared-a", 1, json!({"partitionBy": folders}));
    let second = Topic::create("shared-b", 1);
    for topic in [&first, &second] {
        topic.send(
            ["web", "_s3sink"].map(|source| Record::raw(json!({"source": source, "of": topic.name}).to_string())),
        );
    }
    let _worker = Worker::start(&sink.with(json!({"kafka": {"topics": [first.name, second.name]}})));
    for topic in [&first, &second] {
        sink.group().wait_committed(topic, &[2]);
        for (offset, (folder, source)) in [("web", "web"), ("%5Fs3sink", "_s3sink")].into_iter().enumerate() {
            let key = format!("topics/{folder}/events/{}+0+{offset:010}.json", topic.name);
            let row: Value = serde_json::from_slice(&sink.bucket.get(&key)).unwrap();
            assert_eq!(row, json!({"source": source, "of": topic.name}));
        }
    }
    let data = || sink.bucket.keys("topics/").into_iter().filter(|key| !key.starts_with(&sink.state_prefix())).count();
    wait::throughout(std::time::Duration::from_secs(1), "there are no other objects", || data() == 4);
}
