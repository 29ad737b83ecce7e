//! Every other test trusts the auditor, so it must be seen to fail.

use std::time::Duration;

use s3sink_tests::audit::Findings;
use s3sink_tests::env::now_ms;
use s3sink_tests::{Bucket, Sink, Topic};
use serde_json::json;

fn rows(numbers: &[u32]) -> String {
    numbers.iter().map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

#[test]
fn finds_each_kind_of_damage() {
    let topic = Topic::create("auditor", 1);
    topic.send_numbered(4);
    let audit = |objects: &[(&str, i64, String)]| {
        let sink = Sink::new(&topic, &Bucket::create("auditor"));
        for (folder, offset, body) in objects {
            sink.bucket.put(&sink.key(&topic, 0, *offset).replace("partition=0", folder), body.clone());
        }
        sink.audit(&topic).findings
    };
    let (right, none) = ("partition=0", Findings::default);
    let first = || (right, 0, rows(&[0, 1]));

    assert_eq!(audit(&[first(), (right, 2, rows(&[2, 3]))]), none());
    assert_eq!(audit(&[first(), (right, 3, rows(&[3]))]), Findings { lost: 1, ..none() });
    assert_eq!(audit(&[first(), (right, 1, rows(&[1, 2, 3]))]), Findings { twice: 1, ..none() });
    assert_eq!(audit(&[first(), (right, 2, rows(&[2, 3, 4]))]), Findings { wrong_content: 1, ..none() });
    assert_eq!(audit(&[first(), (right, 2, rows(&[2]) + "{\"n\":3 }\n")]), Findings { wrong_content: 1, ..none() });
    assert_eq!(audit(&[first(), ("partition=1", 2, rows(&[2, 3]))]), Findings { wrong_folder: 2, ..none() });
    assert_eq!(audit(&[first(), (right, 1, rows(&[2, 3]))]), Findings { wrong_object: 1, ..none() });
    assert_eq!(audit(&[(right, 0, rows(&[0, 2, 1, 3]))]), Findings { wrong_object: 1, ..none() });
    assert_eq!(audit(&[first(), first(), (right, 2, rows(&[2, 3]))]), Findings { replaced: 1, ..none() });
}

#[test]
fn lets_partitions_share_an_object_only_in_the_topic_scope_and_each_in_its_order() {
    // Partition 0 has the even numbers.
    let topic = Topic::create("auditor", 2);
    topic.send_numbered(4);
    let wrong_objects = |scope: &str, name: &str, numbers: &[u32]| {
        let spec = json!({"flush": {"scope": scope}, "partitionBy": [{"keyHash": {"buckets": 1}}]});
        let sink = Sink::new(&topic, &Bucket::create("auditor")).with(spec);
        sink.bucket.put(&format!("topics/{0}/bucket=0/{0}+{name}.json", topic.name), rows(numbers));
        let findings = sink.audit(&topic).findings;
        assert_eq!(findings, Findings { wrong_object: findings.wrong_object, ..Findings::default() });
        findings.wrong_object
    };
    assert_eq!(wrong_objects("Topic", "0+0000000000", &[0, 1, 3, 2]), 0);
    assert_eq!(wrong_objects("Topic", "1+0000000000", &[1, 3, 0, 2]), 0);
    assert_eq!(wrong_objects("Topic", "0+0000000000", &[1, 3, 0, 2]), 0);
    assert_eq!(wrong_objects("Topic", "0+0000000001", &[1, 3, 0, 2]), 1);
    assert_eq!(wrong_objects("Topic", "2+0000000000", &[1, 3, 0, 2]), 1);
    assert_eq!(wrong_objects("Topic", "0+0000000000", &[0, 3, 2, 1]), 1);
    assert_eq!(wrong_objects("Partition", "0+0000000000", &[0, 1, 2, 3]), 2);
}

#[test]
fn finds_a_marker_that_is_early_misplaced_or_not_empty() {
    let topic = Topic::create("auditor", 1);
    topic.send_numbered(1);
    let second =
        |ahead_ms: i64| jiff::Timestamp::from_millisecond(now_ms() + ahead_ms).unwrap().strftime("at=%F-%H-%M-%S");
    let (past, future) = (second(0).to_string(), second(600_000).to_string());
    std::thread::sleep(Duration::from_millis(2_100));
    let spec = json!({"partitionBy": [{"time": {"pattern": "'at'=yyyy-MM-dd-HH-mm-ss"}}], "markers": {"grace": "1s"}});
    let data = (format!("{0}/{past}/{0}+0+0000000000.json", topic.name), rows(&[0]));
    let marker =
        |apart: &str, period: &str, body: &str| (format!("{apart}{}/{period}/_SUCCESS", topic.name), body.to_owned());
    let findings = |objects: [&(String, String); 2]| {
        let sink = Sink::new(&topic, &Bucket::create("auditor")).in_topic_scope().with(spec.clone());
        for (key, body) in objects {
            sink.bucket.put(&format!("topics/{key}"), body.clone());
            std::thread::sleep(Duration::from_millis(10));
        }
        sink.audit(&topic).findings
    };
    let wrong = Findings { wrong_marker: 1, ..Findings::default() };
    assert_eq!(findings([&data, &marker("", &past, "")]), Findings::default());
    assert_eq!(findings([&marker("", &past, ""), &data]), wrong);
    for marker in
        [marker("", &future, ""), marker("", &past, "x"), marker("_complete/", &past, ""), marker("", "at=1", "")]
    {
        assert_eq!(findings([&data, &marker]), wrong, "{marker:?}");
    }
}
