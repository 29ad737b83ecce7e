//! Uses every public path of `s3sink_worker` as another crate would, so that none is lost when code moves.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use s3sink_api::S3Sink;
use s3sink_api::layout::Layout;
use s3sink_api::report::Reason;
use s3sink_worker::fault::Fault;
use s3sink_worker::format::{Decoder, Encoder, Format, Row, Schemas, Shape, Verdict, plain_lines};
use s3sink_worker::offline::{self, Outcome};
use s3sink_worker::record::{Chunk, HeaderList, Headers, Record, Records};
use s3sink_worker::{MIN_MEMORY_BYTES, Options, VerifyOptions, cgroup_limit_bytes, run, verify};
use serde_json::json;

const VALUE: &[u8] = br#"{"id":1}"#;

fn sink() -> S3Sink {
    let spec = json!({
        "kafka": {"bootstrapServers": ["127.0.0.1:1"], "topics": ["orders"]},
        "s3": {"bucket": "lake", "credentials": {
            "accessKeyId": {"name": "absent", "key": "id"},
            "secretAccessKey": {"name": "absent", "key": "secret"},
        }},
    });
    S3Sink::new("orders", serde_json::from_value(spec).unwrap())
}

fn record() -> Record<'static> {
    Record { offset: 0, timestamp_ms: Some(0), key: None, value: Some(VALUE), headers: Headers::default() }
}

#[test]
fn records_are_stored_offline() {
    let mut headers = HeaderList::default();
    headers.push(b"name", Some(b"value"));
    let record = Record { headers: headers.headers(), ..record() };
    let mut chunk = Chunk::with_capacity(record.size() + Chunk::RECORD_OVERHEAD);
    chunk.push(&record);
    let records: Records<'_> = chunk.records();
    assert_eq!(records.collect::<Vec<_>>(), [record]);

    let (input, mut keys) = (BTreeMap::from([(("orders".to_owned(), 0), vec![chunk])]), Vec::new());
    let write = |key: &str, _: &[u8]| {
        keys.push(key.to_owned());
        Ok(())
    };
    let Outcome { totals, partitions } = offline::run(&sink(), Default::default(), input, write).unwrap();
    assert_eq!((totals.records_stored, partitions.len(), keys.len()), (1, 1, 1));
}

#[test]
fn a_record_is_decoded_and_encoded() {
    let format = Format::new(&Layout::of(&sink().spec), &Default::default()).unwrap();
    assert!(!format.reads_headers() && format.next_wallclock_boundary_ms(0).is_none());
    let mut decoder: Decoder<'_> = Format::decoder(&format, "orders", 0, 0);
    let Verdict::Store { folder, time_ms: _, rows: [Some(Row { shape, parts }), None, None] } =
        decoder.decode(&record())
    else {
        panic!("the record is not stored as one row")
    };
    assert!(format.object_key("orders", 0, folder, 0, "", &**shape).ends_with(shape.extension()));

    let lines: Arc<dyn Shape> = plain_lines();
    let (mut encoder, mut blocks): (Box<dyn Encoder>, _) = (lines.encoder(), Vec::new());
    encoder.write(parts.concat(), 1, &mut blocks).unwrap();
    encoder.end_block(true, &mut blocks).unwrap();
    assert_eq!(blocks.concat().trim_ascii_end(), VALUE);
    assert!(!decoder.left_out_fields());
}

#[test]
fn opening_a_registry_without_its_secret_is_a_fault() {
    let password = json!({"name": "absent", "key": "password"});
    let registry = json!({"url": "http://127.0.0.1:1", "basicAuth": {"username": "me", "password": password}});
    let secrets = tempfile::tempdir().unwrap();
    let Err(Fault { reason, message }) = Schemas::open(&serde_json::from_value(registry).unwrap(), secrets.path())
    else {
        panic!("it opened")
    };
    assert_eq!(Fault::new(reason, message).reason, Reason::SecretUnreadable);
}

/// Both fail before they make a client, so they need no servers.
#[test]
fn the_worker_and_verify_can_be_called() {
    let tokio = tokio::runtime::Runtime::new().unwrap();
    let secrets = tempfile::tempdir().unwrap();
    let options = VerifyOptions { deep: false, since: None };
    let error = verify(&sink(), secrets.path(), &options, tokio.handle()).unwrap_err();
    assert_eq!(error.downcast::<Fault>().unwrap().reason, Reason::SecretUnreadable);

    let options = Options {
        memory_bytes: cgroup_limit_bytes().unwrap_or(0).max(MIN_MEMORY_BYTES),
        spool_dir: Path::new("/dev/null").join("spool"),
        secrets_dir: secrets.path().to_owned(),
        listen: "127.0.0.1:0".parse().unwrap(),
        shutdown_grace: Duration::ZERO,
    };
    let error = tokio.block_on(run(sink(), options)).unwrap_err();
    assert!(error.to_string().contains("--spool-dir"), "{error}");
}
