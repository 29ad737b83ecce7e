//! Which folder a record goes to.

use std::collections::BTreeSet;

use jiff::Timestamp;
use s3sink_tests::{Record, Store};
use serde_json::json;

use super::{by_tenant, drain, fixture, fixture_on};

const MISSING: &str = "__HIVE_DEFAULT_PARTITION__";
/// 2023-11-14T22:13:20Z.
const INSTANT_MS: i64 = 1_700_000_000_000;

fn milliseconds(time: &str) -> i64 {
    time.parse::<Timestamp>().unwrap().as_millisecond()
}

#[test]
fn every_kind_of_segment_adds_its_folder_in_order() {
    let segments = json!([
        {"header": {"key": "source", "name": "from"}},
        {"keyHash": {"buckets": 12}},
        {"field": {"from": "Key", "name": "key"}},
        {"field": {"path": "/a/b", "name": "b"}},
        {"time": {"pattern": "yyyy/MM/dd/HH-mm", "duration": "15m", "timeZone": "Asia/Kolkata"}},
        {"kafkaPartition": {}},
    ]);
    let (topic, sink) = fixture("segments", 2, json!({"partitionBy": segments}));
    let record = |partition| Record::with_fields(r#""a":{"b":true}"#).partition(partition).timestamp_ms(INSTANT_MS);
    let time = "2023/11/15/03-30";
    // The buckets are the partitions that Kafka's Java producer picks for these keys.
    topic.send([
        (record(0).key("abc").header("source", Some(b"web")))
            .in_folder(format!("from=web/bucket=3/key=abc/b=true/{time}/partition=0")),
        (record(1).key("abcd").header("source", Some(b"web")).header("source", Some(b"app")))
            .in_folder(format!("from=app/bucket=8/key=abcd/b=true/{time}/partition=1")),
        record(1).in_folder(format!("from={MISSING}/bucket={MISSING}/key={MISSING}/b=true/{time}/partition=1")),
    ]);
    assert_eq!(drain(&sink, &topic).objects.len(), 3);
}

#[test]
fn wallclock_folders_ignore_the_time_of_the_record() {
    let segments = json!([{"time": {"pattern": "yyyy-MM-dd", "source": "Wallclock"}}]);
    let (topic, sink) = fixture("wallclock", 1, json!({"partitionBy": segments}));
    let today = || Timestamp::now().strftime("%Y-%m-%d").to_string();
    let began = today();
    topic.send([Record::numbered().timestamp_ms(INSTANT_MS)]);
    let audit = drain(&sink, &topic);
    assert!([began, today()].contains(&audit.objects[0].folder), "{:?}", audit.objects);
}

/// **Fields in schemaless JSON.**
#[test]
fn fields_of_schemaless_json_name_folders() {
    let segments = json!([{"field": {"path": "user.country", "name": "country"}}, {"time": {"pattern": "yyyy-MM-dd"}}]);
    let (topic, sink) = fixture("fields", 1, json!({"partitionBy": segments}));
    let cases = [
        (r#"{"user":{"country":"NO"}}"#, "NO"),
        (r#"{"user":{"country":7}}"#, "7"),
        (r#"{"user":{}}"#, MISSING),
        ("[1,2]", MISSING),
    ];
    topic.send(cases.map(|(value, country)| {
        Record::raw(value).timestamp_ms(INSTANT_MS).in_folder(format!("country={country}/2023-11-14"))
    }));
    assert_eq!(drain(&sink, &topic).records, 4);
}

/// **Odd characters in a partition value.**
fn odd_characters_get_folders_of_their_own(store: Store) {
    let spec = json!({"partitionBy": by_tenant(), "errors": {"onBadRecord": "DeadLetter"}});
    let (topic, sink) = fixture_on(store, "odd", 1, spec);
    let record = |tenant: &str| Record::with_fields(format!(r#""tenant":{}"#, json!(tenant)));
    let values = ["a/b", "a%2Fb", "x y+z=1", "..", "Åse", "", "../../up", "tab\tand\nbreak", "a?b#c&d"];
    topic.send(values.map(record));
    topic.send([record(&"x".repeat(2000)).dead_letter(), record(&"y".repeat(300)).dead_letter()]);
    let audit = drain(&sink, &topic);

    let folders: BTreeSet<_> = audit.objects.iter().map(|object| object.folder.as_str()).collect();
    assert_eq!(folders.len(), values.len(), "{folders:?}");
    assert!(folders.iter().all(|folder| folder.starts_with("tenant=") && !folder.contains('/')), "{folders:?}");
    assert!(folders.contains("tenant=a%2Fb") && folders.contains("tenant=a%252Fb"), "{folders:?}");
    assert!(sink.bucket.keys("").iter().all(|key| key.starts_with("topics/") && key.len() <= 1024));
}

#[test]
fn odd_characters_on_minio() {
    odd_characters_get_folders_of_their_own(Store::minio());
}

#[test]
fn odd_characters_on_seaweedfs() {
    odd_characters_get_folders_of_their_own(Store::seaweedfs());
}

/// **Odd timestamps.**
#[test]
fn odd_timestamps_are_read_in_the_stated_unit_or_are_bad_records() {
    let spec = |unit| {
        let time = json!({"pattern": "yyyy-MM-dd/HH", "source": "Field", "path": "at", "unit": unit});
        json!({"partitionBy": [{"time": time}], "errors": {"onBadRecord": "DeadLetter"}})
    };
    let at = |value: &str| Record::with_fields(format!(r#""at":{value}"#));
    let (topic, sink) = fixture("times", 1, spec("Milliseconds"));
    let same_hour = [
        "1700000000000",
        r#""1700000000000""#,
        r#""2023-11-14T22:13:20.999999999Z""#,
        r#""2023-11-15T00:13:20+02:00""#,
    ];
    topic.send(same_hour.map(|value| at(value).in_folder("2023-11-14/22")));
    topic.send([at("null").dead_letter(), at(r#""soon""#).dead_letter(), at("1700000000").in_folder("1970-01-20/16")]);
    drain(&sink, &topic);

    topic.send([at("1700000000").in_folder("2023-11-14/22")]);
    assert_eq!(drain(&sink.with(spec("Seconds")), &topic).records, 6);
}

/// **Odd timestamps**, the calendar.
#[test]
fn the_last_week_of_a_year_and_a_repeated_hour_are_stored() {
    let segments = json!([{"time": {"pattern": "YYYY-MM-dd/HH", "timeZone": "Europe/Oslo"}}]);
    let (topic, sink) = fixture("calendar", 1, json!({"partitionBy": segments}));
    let cases = [
        ("2024-10-27T02:30:00+02:00", "2024-10-27/02"),
        ("2024-10-27T02:30:00+01:00", "2024-10-27/02"),
        ("2024-12-30T12:00:00+01:00", "2024-12-30/12"),
    ];
    topic.send(cases.map(|(time, folder)| Record::numbered().timestamp_ms(milliseconds(time)).in_folder(folder)));
    assert_eq!(drain(&sink, &topic).records, 3);
}
