//! What goes in, and the bytes that come out.

use s3sink_tests::{Events, Operation, Producer, Proxy, Record, Store, Worker};
use serde_json::json;

use super::{bulky, drain, every, fixture, fixture_on};

#[test]
fn every_output_compression_holds_the_same_records() {
    let (topic, sink) = fixture("compression", 1, json!({"flush": every(6000)}));
    topic.send(Events::new(1).take(6000));
    for (compression, extension, least_ratio) in
        [("None", ".json", 0), ("Gzip", ".json.gz", 3), ("Zstd", ".json.zst", 3)]
    {
        let name = compression.to_lowercase();
        let spec = json!({"output": {"compression": compression}, "s3": {"prefix": name}, "kafka": {"groupId": format!("{}-{name}", sink.name())}});
        let audit = drain(&sink.with(spec), &topic);
        assert_eq!(audit.batches(), [(0, 6000)]);
        let object = &audit.objects[0];
        assert_eq!(object.key, format!("{name}/{0}/partition=0/{0}+0+0000000000{extension}", topic.name));
        assert!(object.size * least_ratio < audit.raw_bytes, "{compression} gave {} bytes", object.size);
    }
}

#[test]
fn batches_in_every_kafka_codec_are_read() {
    let (topic, sink) = fixture("codecs", 2, json!({}));
    let mut events = Events::new(2);
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"] {
        Producer::new(&topic, &[("compression.type", codec)]).send_all(events.by_ref().take(300));
    }
    assert_eq!(drain(&sink, &topic).records, 1500);
}

#[test]
fn json_passes_through_with_only_its_line_breaks_removed() {
    let (topic, sink) = fixture("json", 1, json!({}));
    topic.send([
        Record::raw("{\n\"a\": 1,\r\n\"b\": \"x\\ny\"\n}\n").stored_as(r#"{"a": 1,"b": "x\ny"}"#),
        Record::raw(r#"{"id":9007199254740993,"price":1.10,"huge":1e400,"z":1,"a":2,"a":3}"#),
        Record::raw(r#"{"text":"Åse \u00c5se 😀 \ud83d\ude00"}"#),
        Record::raw("[1,2]"),
        Record::raw("\"text\""),
        Record::raw("7"),
    ]);
    assert_eq!(drain(&sink, &topic).records, 6);
}

#[test]
fn nested_fields_are_dropped_and_renamed() {
    let fields = json!({"drop": ["user.email", "items[].cost"], "rename": [{"from": "user.zip", "to": "postal"}]});
    let (topic, sink) = fixture("paths", 1, json!({"output": {"fields": fields}}));
    topic.send([
        Record::raw(r#"{"user":{"email":"a@b","zip":"0150"},"items":[{"cost":1,"price":1.10}]}"#)
            .stored_as(r#"{"user":{"postal":"0150"},"items":[{"price":1.10}]}"#),
        Record::raw(r#"{"user.email":"a@b","user":[{"em\u0061il":"a@b"}]}"#).stored_as(r#"{"user":[{}]}"#),
    ]);
    assert_eq!(drain(&sink, &topic).records, 2);
}

#[test]
fn strings_become_json_strings() {
    let spec = json!({"input": {"value": {"format": "String"}}, "errors": {"onBadRecord": "DeadLetter"}});
    let (topic, sink) = fixture("strings", 1, spec);
    topic.send([
        Record::raw("two\nlines, \"quoted\"").stored_as(r#""two\nlines, \"quoted\"""#),
        Record::raw("").stored_as(r#""""#),
        Record::raw(*b"not \xff text").dead_letter(),
    ]);
    assert_eq!(drain(&sink, &topic).records, 2);
}

#[test]
fn bytes_become_base64_in_json() {
    let (topic, sink) = fixture("base64", 1, json!({"input": {"value": {"format": "Bytes"}}}));
    topic.send([Record::raw([0, 255, 10]).stored_as(r#""AP8K""#)]);
    assert_eq!(drain(&sink, &topic).records, 1);
}

#[test]
fn bytes_are_stored_as_they_are_with_the_chosen_separator_and_names() {
    let spec = json!({
        "input": {"value": {"format": "Bytes"}},
        "output": {"format": "Bytes", "separator": "<>", "fileDelimiter": "_", "compression": "Zstd"},
        "s3": {"prefix": "raw/zone", "statePrefix": "state"},
        "flush": every(3),
    });
    let (topic, sink) = fixture("bytes", 1, spec);
    topic.send([Record::raw([0, 255, 10]), Record::raw(""), Record::raw("{broken")]);
    drain(&sink, &topic);

    let key = format!("raw/zone/{0}/partition=0/{0}_0_0000000000.bin.zst", topic.name);
    assert_eq!(sink.bucket.keys("raw/"), [key.as_str()]);
    assert_eq!(sink.bucket.read(&key), b"\0\xff\n<><>{broken<>");
    assert!(!sink.ledger_keys(&topic, 0).is_empty());
}

fn a_small_object_is_one_put_and_a_large_one_goes_in_parts(store: Store, compression: &str) {
    let spec = json!({"s3": {"partSize": "5Mi"}, "output": {"compression": compression}, "flush": every(160)});
    let (topic, sink) = fixture_on(store, "multipart", 1, spec);
    topic.send(bulky(100_000).take(160).chain(bulky(10).take(160)));
    let proxy = Proxy::start(&sink.bucket);
    let _worker = Worker::start(&sink.through(&proxy));
    let audit = sink.wait_exact(&topic);

    assert_eq!(audit.batches(), [(0, 160), (160, 160)]);
    let exchanges = proxy.exchanges();
    let operations_on = |key: &str| -> Vec<_> {
        exchanges.iter().filter(|seen| seen.request.key == key).map(|seen| seen.request.operation).collect()
    };
    let large = operations_on(&audit.objects[0].key);
    assert!(large.contains(&Operation::UploadPart(2)) && large.contains(&Operation::CompleteUpload), "{large:?}");
    assert_eq!(operations_on(&audit.objects[1].key), [Operation::Put]);
    for created in exchanges.iter().filter(|seen| seen.request.creates()) {
        assert_eq!(created.headers["if-none-match"], "*", "{}", created.request.key);
    }
    for object in &audit.objects {
        assert!(sink.bucket.metadata(&object.key).contains_key("s3sink-token"), "{}", object.key);
    }
    assert_eq!(sink.open_uploads(&topic), [""; 0]);
}

#[test]
fn a_large_gzip_object_is_one_member_in_several_parts() {
    a_small_object_is_one_put_and_a_large_one_goes_in_parts(Store::minio(), "Gzip");
}

#[test]
fn a_large_zstd_object_goes_in_parts_on_seaweedfs() {
    a_small_object_is_one_put_and_a_large_one_goes_in_parts(Store::seaweedfs(), "Zstd");
}
