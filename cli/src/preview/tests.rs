use std::collections::BTreeMap;

use s3sink_format::record::{Chunk, Record};
use s3sink_testkit::parquet::parquet_rows;

use super::*;

const SINK: &str = "
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata: {name: orders}
spec:
  kafka: {bootstrapServers: ['kafka:9092'], topics: [orders]}
  s3: {bucket: lake}
";

struct Previewed {
    all_stored: bool,
    said: String,
    objects: BTreeMap<String, String>,
}

fn try_preview(more_spec: &str, records: &str) -> Result<Previewed> {
    let folder = tempfile::tempdir()?;
    let path = |name: &str| folder.path().join(name);
    fs::write(path("sink"), format!("{SINK}  {more_spec}"))?;
    fs::write(path("records"), records)?;
    let args = Args { sink: path("sink"), records: path("records"), out: path("out"), sources: Sources::default() };
    let (mut out, mut notes) = (Vec::new(), Vec::new());
    let all_stored = preview(&args, &mut out, &mut notes)?;

    let (mut objects, mut unvisited) = (BTreeMap::new(), vec![path("out")]);
    while let Some(next) = unvisited.pop() {
        if next.is_dir() {
            unvisited.extend(fs::read_dir(next)?.map(|entry| entry.unwrap().path()));
        } else {
            objects.insert(next.strip_prefix(path("out"))?.display().to_string(), fs::read_to_string(&next)?);
        }
    }
    Ok(Previewed { all_stored, said: String::from_utf8([out, notes].concat())?, objects })
}

fn objects<const N: usize>(expected: [(&str, &str); N]) -> BTreeMap<String, String> {
    expected.into_iter().map(|(key, body)| (key.into(), body.into())).collect()
}

#[test]
fn objects_are_written_under_their_keys() {
    let records = r#"
        {"topic":"orders","partition":1,"offset":7,"tstype":"create","ts":1700000000000,"broker":1,"headers":["t","a/b"],"key":null,"payload":"{\"n\":7}"}
        {"topic":"other","partition":0,"offset":0,"ts":1,"payload":"1"}
        {"topic":"orders","partition":1,"offset":9,"ts":1700000000000,"payload_base64":"eyJuIjo5fQ=="}"#;
    let previewed = try_preview("partitionBy: [{header: {key: t}}, {time: {pattern: yyyy}}]", records).unwrap();
    let expected = [
        ("topics/orders/t=a%2Fb/2023/orders+1+0000000007.json", "{\"n\":7}\n"),
        ("topics/orders/t=__HIVE_DEFAULT_PARTITION__/2023/orders+1+0000000009.json", "{\"n\":9}\n"),
    ];
    assert_eq!(previewed.objects, objects(expected));
    assert!(previewed.all_stored && previewed.said.contains("2 records in 2 objects"), "{}", previewed.said);
    assert!(previewed.said.contains("the records of other are left out"));
}

#[test]
fn a_poison_record_stops_its_partition_or_becomes_a_dead_letter() {
    let records = r#"{"payload":{"n":1}} {"payload":"{\"n\":"} {"payload":{"n":3}}"#;
    let stopped = try_preview("", records).unwrap();
    assert_eq!(stopped.objects, objects([("topics/orders/partition=0/orders+0+0000000000.json", "{\"n\":1}\n")]));
    assert!(!stopped.all_stored && stopped.said.contains("topic orders partition 0 stopped at offset 1: BadRecord"));

    let lettered = try_preview("errors: {onBadRecord: DeadLetter}", records).unwrap();
    assert!(lettered.all_stored && lettered.said.contains("1 dead letter"));
    assert!(lettered.objects["topics/_errors/orders/orders+0+0000000001.json"].contains("eyJuIjo="));
}

#[test]
fn untidy_files_give_the_same_records() {
    let read = |text: &str| {
        let partitions = kcat::parse(text.as_bytes(), Some("t")).unwrap();
        format!("{:?}", partitions[&("t".into(), 0)].iter().flat_map(Chunk::records).collect::<Vec<_>>())
    };
    let (first, second) =
        (r#"{"offset":1,"ts":5,"headers":["a",null],"payload":"[1]"}"#, r#"{"offset":2,"payload":null}"#);
    for untidy in [
        format!("\u{FEFF}{first}\r\n\r\n{second}\r\n% Reached end of topic t [0] at offset 3"),
        format!("# a sample\n{second}\n{first}\n{second}"),
        format!("[\n  {},\n  {second}\n]", first.replace(",\"", ",\n    \"")),
        r#"{"offset":"1","ts":5.0,"headers":{"a":null},"payload":[1]} {"ts":-1,"payload":null}"#.into(),
    ] {
        assert_eq!(read(&untidy), read(&format!("{first}\n{second}\n")), "{untidy}");
    }
}

#[test]
fn binary_data_is_read_as_kcat_prints_it() {
    let partitions = kcat::parse(b"{\"key\":\"\xFF\",\"payload\":\"\\u0000\x80\\n\xC3\"}", Some("t")).unwrap();
    let expected = Record { key: Some(b"\xFF"), value: Some(b"\0\x80\n\xC3"), ..Record::default() };
    assert_eq!(partitions[&("t".into(), 0)][0].records().collect::<Vec<_>>(), [expected]);
}

#[test]
fn a_file_that_cannot_be_used_is_explained() {
    for (records, expected) in [
        ("", "has no records"),
        ("{\"payload\":1}\n{\"payload\":", "line 2: it is not as kcat -J prints it"),
        (r#"{"id":1}"#, "it has no payload"),
        (r#"{"topic":"../x","payload":1}"#, "not the name of a topic"),
        (r#"{"topic":"x","payload":1}"#, "which this sink does not read"),
        (r#"{"offset":-1,"payload":1}"#, "offset is out of range"),
        (r#"{"offset":1,"payload":1} {"offset":1,"payload":2}"#, "has offset 1 too"),
        (r#"{"payload_base64":"!"}"#, "not base64"),
    ] {
        let error = format!("{:#}", try_preview("", records).err().unwrap());
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_shipped_sample_makes_parquet_by_day_and_country() {
    let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy/sample");
    let lake = tempfile::tempdir().unwrap();
    let args = Args {
        sink: sample.join("sink.yaml"),
        records: sample.join("events.jsonl"),
        out: lake.path().into(),
        sources: Sources::default(),
    };
    let (mut out, mut notes) = (Vec::new(), Vec::new());
    assert!(preview(&args, &mut out, &mut notes).unwrap() && notes.is_empty());
    let said = String::from_utf8(out).unwrap();
    assert!(said.contains("199 records in") && said.ends_with("\n1 dead letter under _errors\n"), "{said}");

    let event_of = |line: &str| {
        let record: serde_json::Value = serde_json::from_str(line).unwrap();
        let event: serde_json::Value = serde_json::from_str(record["payload"].as_str().unwrap()).unwrap();
        (event["event_id"].to_string(), event["country"].clone())
    };
    let countries: serde_json::Map<_, _> = fs::read_to_string(&args.records).unwrap().lines().map(event_of).collect();
    let mut events = 0;
    for day in ["2026-03-14", "2026-03-15"] {
        for country in ["DE", "FR", "NL"] {
            let folder = lake.path().join(format!("topics/shop-events/dt={day}/country={country}"));
            for file in fs::read_dir(folder).unwrap() {
                let rows = parquet_rows(fs::read(file.unwrap().path()).unwrap().into());
                assert!(rows.iter().all(|row| countries[&row["event_id"].to_string()] == country));
                events += rows.len();
            }
        }
    }
    assert_eq!(events, 199);
}
