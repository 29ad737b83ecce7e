//! Which column types a topic gets, and what a schema that cannot be used does.

use super::*;

const ZONED: &str =
    r#"{"schema": {"type": "string", "name": "io.debezium.time.ZonedTimestamp"}, "payload": "2026-03-15T10:37:42Z"}"#;

fn send(world: &mut World, value: &str) {
    let mut chunk = Chunk::default();
    chunk.push(&Record { offset: world.streams[&0].1, value: Some(value.as_bytes()), ..Record::default() });
    world.notify(Input::Records(chunk));
}

/// The `types` in the layout of a topic's first batch.
fn declared_types(topic_file: Option<&str>, types: Option<&str>) -> Value {
    let spec = json!({"input": {"value": {"format": "ConnectJson"}}, "output": {"format": "Parquet", "types": types}, "flush": {"records": 1}});
    let mut world = World::unstarted(spec, 1);
    world.files.extend(topic_file.map(|text| ("topics/_s3sink/t/topic.json".to_owned(), text.to_owned().into())));
    world.restart();
    send(&mut world, ZONED);
    let layout = world.entries().into_iter().find_map(|entry| entry.layout).unwrap();
    serde_json::from_str::<Value>(layout.get()).unwrap()["types"].clone()
}

#[test]
fn a_topic_that_the_first_release_began_keeps_its_types_until_the_field_is_set() {
    let of_first_release = Some(r#"{"version":1,"topicId":"id","start":{}}"#);
    assert_eq!(declared_types(None, None), "Portable");
    assert_eq!(declared_types(of_first_release, None), Value::Null);
    assert_eq!(declared_types(of_first_release, Some("Portable")), "Portable");
    assert_eq!(declared_types(None, Some("Exact")), "Exact");
}

#[test]
fn a_schema_that_cannot_be_used_is_never_skipped() {
    for (policy, stops) in [("Stop", true), ("Skip", true), ("DeadLetter", false)] {
        let spec = json!({"input": {"value": {"format": "ConnectJson"}}, "errors": {"onBadRecord": policy}});
        let mut world = World::new(spec, 1, |_| false);
        send(&mut world, r#"{"schema": {"type": "int128"}, "payload": 1}"#);
        let stop = world.engine.reports().next().unwrap().stopped;
        assert_eq!(stop.is_some(), stops, "{policy}");
        assert!(
            stop.is_none_or(|stop| stop.reason == "UnusableSchema" && !stop.message.to_lowercase().contains("skip"))
        );
    }
}
