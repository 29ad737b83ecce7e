//! Workers that die in the middle of a batch.

use std::time::Duration;

use s3sink_tests::kafka_proxy::Api;
use s3sink_tests::load::under_load;
use s3sink_tests::parquet::output_for_events;
use s3sink_tests::{KafkaProxy, Record, Store, Worker, wait};
use serde_json::{Value, json};

use super::{by_tenant, crash_while_publishing, drain, every, fixture, fixture_on, mortal, of_tenants};

/// Seconds stand in for hours: every restart comes in another folder.
fn by_second(source: &str) -> Value {
    json!({"time": {"pattern": "HH-mm-ss", "source": source}})
}

/// **Crash between upload and commit.**
fn crash_before_the_commit(source: &str) {
    let (topic, sink) =
        fixture("uncommitted", 1, json!({"partitionBy": [by_second(source)], "flush": {"records": 1000}}));
    let (kafka, group) = (KafkaProxy::start(&topic), sink.group());
    let worker = Worker::start(&mortal(&sink).through_kafka(&kafka));
    wait::until("the first commit", || group.committed(&topic) == [Some(0)]);
    kafka.hold(Api::OffsetCommit);
    topic.send_numbered(7);
    wait::until("the first object", || !sink.objects(&topic).is_empty());
    worker.kill();
    kafka.cut();
    assert_eq!(group.committed(&topic), [Some(0)]);

    topic.send_numbered(3);
    assert_eq!(drain(&sink, &topic).records, 10);
}

#[test]
fn before_the_commit_with_record_time_folders() {
    crash_before_the_commit("Record");
}

#[test]
fn before_the_commit_with_wallclock_folders() {
    crash_before_the_commit("Wallclock");
}

/// **Crash between upload and commit**, over three folders.
fn crash_after_the_first_upload(store: Store, output: Value) {
    let spec = json!({"output": output, "partitionBy": [by_second("Wallclock"), by_tenant()[0]]});
    let (topic, sink) = fixture_on(store, "halfway", 1, spec);
    let mut records = (0..3).cycle().map(|tenant| Record::with_fields(format!(r#""tenant":"t{tenant}""#)));
    topic.send(records.by_ref().take(7));
    crash_while_publishing(&sink, 1);
    let published = sink.objects(&topic);
    let declared = sink.ledger(&topic, 0).pop().unwrap();

    topic.send(records.take(3));
    assert_eq!(drain(&sink, &topic).records, 10);
    let objects = sink.objects(&topic);
    assert!(published.iter().all(|object| objects.contains(object)));
    for promised in declared["objects"].as_array().unwrap() {
        assert!(objects.iter().any(|object| object.key == promised["key"]), "{promised} is not in {objects:?}");
    }
}

#[test]
fn after_the_first_upload_on_minio() {
    crash_after_the_first_upload(Store::minio(), json!({}));
}

#[test]
fn after_the_first_upload_of_parquet() {
    crash_after_the_first_upload(Store::minio(), output_for_events());
}

#[test]
fn after_the_first_upload_on_seaweedfs() {
    crash_after_the_first_upload(Store::seaweedfs(), json!({}));
}

#[test]
fn a_declared_batch_is_finished_as_declared_after_the_spec_has_changed() {
    let (topic, sink) = fixture("respecified", 1, json!({}));
    topic.send(of_tenants(3).take(9));
    let old = json!({"partitionBy": by_tenant(), "output": {"compression": "Gzip"}, "flush": every(9)});
    crash_while_publishing(&sink.with(old), 1);

    topic.send_numbered(1);
    let audit = drain(&sink.with(json!({"output": {"compression": "Zstd"}})), &topic);
    let extensions: Vec<_> = audit.objects.iter().map(|object| object.key.rsplit('.').next().unwrap()).collect();
    assert_eq!(extensions, ["zst", "gz", "gz", "gz"]);
}

fn kills_at_random_moments_under_load(output: Value) {
    let spec = json!({
        "partitionBy": [{"field": {"path": "kind"}}],
        "output": output,
        "flush": {"interval": "300ms"},
    });
    let (topic, sink) = fixture("kills", 3, spec);
    let mut rng = fastrand::Rng::with_seed(6);
    under_load(&topic, 300, || {
        for _ in 0..5 {
            let worker = Worker::start(&sink.with(json!({"kafka": {"config": {"session.timeout.ms": "2000"}}})));
            worker.wait("a first object", |status| status.totals.objects_stored > 0);
            std::thread::sleep(Duration::from_millis(rng.u64(..600)));
            worker.kill();
        }
    });
    drain(&sink, &topic);
}

#[test]
fn random_kills_lose_and_repeat_nothing_in_json() {
    kills_at_random_moments_under_load(json!({"compression": "Zstd"}));
}

#[test]
fn random_kills_lose_and_repeat_nothing_in_parquet() {
    kills_at_random_moments_under_load(output_for_events());
}
