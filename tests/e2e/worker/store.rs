//! A store that refuses, fails or is slow.

use std::time::Duration;

use s3sink_tests::env::{lab_var, unique};
use s3sink_tests::kafka_proxy::Api;
use s3sink_tests::load::under_load;
use s3sink_tests::proxy::Request;
use s3sink_tests::{Action, Bucket, KafkaProxy, Launch, Operation, Proxy, Sink, Store, Topic, When, Worker, wait};
use serde_json::json;

use super::{assert_mentions, bulky, every, fixture, fixture_on, mortal};

/// **A refused upload between two good ones.**
#[test]
fn a_refused_upload_holds_back_the_commit_and_the_batches_after_it() {
    let (topic, sink) = fixture("refused", 1, json!({"flush": every(10), "errors": {"onBadRecord": "Skip"}}));
    topic.send_numbered(30);
    let proxy = Proxy::start(&sink.bucket);
    let refused = proxy.inject(When::publishing().key_contains("+0000000010."), Action::Refuse);
    let worker = Worker::start(&sink.through(&proxy));
    assert_mentions(&worker.wait_problem("StoreAccessDenied").message, &["AccessDenied", &sink.bucket.name]);
    let group = sink.group();
    wait::throughout(Duration::from_secs(3), "the commit stays behind", || group.committed(&topic)[0] <= Some(10));
    assert_eq!(sink.audit(&topic).batches(), [(0, 10)]);

    refused.lift();
    assert_eq!(sink.wait_exact(&topic).batches(), [(0, 10), (10, 10), (20, 10)]);
    assert_eq!(worker.wait_untroubled().totals.records_skipped, 0);
}

/// **Throttling that outlasts the poll interval.**
#[test]
fn throttling_that_outlasts_the_poll_interval_causes_no_rebalance() {
    let config = json!({"max.poll.interval.ms": "10000", "session.timeout.ms": "10000"});
    let (topic, sink) = fixture("throttled", 1, json!({"kafka": {"config": config}}));
    let (kafka, proxy) = (KafkaProxy::start(&topic), Proxy::start(&sink.bucket));
    let worker = Worker::start(&sink.through(&proxy).through_kafka(&kafka));
    topic.send_numbered(1);
    sink.wait_exact(&topic);
    let joins = kafka.requests(Api::JoinGroup);

    under_load(&topic, 100, || {
        let dropped = proxy.inject(When::always().times(3), Action::Drop);
        let throttled = proxy.inject(When::always(), Action::Unavailable);
        worker.wait_problem("StoreUnavailable");
        wait::throughout(Duration::from_secs(25), "the worker is alive and ready", || {
            worker.get("/healthz").0 == 200 && worker.get("/readyz").0 == 200
        });
        worker.wait_problem("StoreUnavailable");
        assert_eq!(dropped.hits(), 3);
        assert!(throttled.hits() < 100, "{} requests are no back-off", throttled.hits());
        let lost = proxy.inject(When::publishing().times(1), Action::LoseReply);
        throttled.lift();
        lost.wait_hits(1);
    });
    sink.wait_exact(&topic);
    worker.wait_untroubled();
    assert_eq!(kafka.requests(Api::JoinGroup), joins);
    assert!(worker.metrics().sum("s3sink_s3_errors_total", &[]) > Some(0.0));
}

fn every_kind_of_write_survives(store: Store, action: Action) {
    let (topic, sink) = fixture_on(store, "writes", 1, json!({"s3": {"partSize": "5Mi"}, "flush": every(20)}));
    topic.send(bulky(10).take(20).chain(bulky(350_000).take(20)));
    let proxy = Proxy::start(&sink.bucket);
    let writes = [
        When::request(Request::creates).key_contains("_probe"),
        When::request(Request::creates).key_contains("topic.json"),
        When::request(Request::creates).key_contains("/owner."),
        When::declaring(),
        When::declaring().after(1),
        When::operation(Operation::Put),
        When::operation(Operation::StartUpload),
        When::operation(Operation::UploadPart(1)),
        When::operation(Operation::CompleteUpload),
    ];
    let faults = writes.map(|when| proxy.inject(when.times(1), action));
    let worker = Worker::start(&sink.through(&proxy));

    assert_eq!(sink.wait_exact(&topic).batches(), [(0, 20), (20, 20)]);
    assert_eq!(faults.map(|fault| fault.hits()), [1; 9]);
    assert_eq!(Proxy::replaced(&[&proxy]), [""; 0]);
    worker.wait_untroubled();
}

#[test]
fn every_kind_of_write_survives_a_lost_reply() {
    every_kind_of_write_survives(Store::minio(), Action::LoseReply);
}

#[test]
fn every_kind_of_write_survives_a_lost_reply_on_seaweedfs() {
    every_kind_of_write_survives(Store::seaweedfs(), Action::LoseReply);
}

#[test]
fn every_kind_of_write_survives_a_conflict() {
    every_kind_of_write_survives(Store::minio(), Action::Fail(409, "ConditionalRequestConflict"));
}

#[test]
fn every_kind_of_write_survives_an_internal_error() {
    every_kind_of_write_survives(Store::minio(), Action::Fail(500, "InternalError"));
}

#[test]
fn an_upload_whose_completion_fails_under_status_200_or_has_vanished_is_written_again() {
    let (topic, sink) = fixture("vanished", 1, json!({"s3": {"partSize": "5Mi"}, "flush": every(20)}));
    topic.send(bulky(350_000).take(20));
    let proxy = Proxy::start(&sink.bucket);
    let faults = [Action::Fail(200, "InternalError"), Action::Fail(404, "NoSuchUpload")]
        .map(|action| proxy.inject(When::operation(Operation::CompleteUpload).times(1), action));
    let _worker = Worker::start(&sink.through(&proxy));
    assert_eq!(sink.wait_exact(&topic).batches(), [(0, 20)]);
    assert_eq!(faults.map(|fault| fault.hits()), [1, 1]);
}

#[test]
fn a_request_that_is_never_answered_is_given_up_and_sent_again() {
    let (topic, sink) = fixture("silent", 1, json!({}));
    topic.send_numbered(10);
    let proxy = Proxy::start(&sink.bucket);
    let held = proxy.inject(When::publishing().times(1), Action::HoldRequest);
    let _worker = Worker::start(&sink.through(&proxy));
    sink.wait_exact(&topic);
    assert_eq!(held.hits(), 1);
    held.lift();
    proxy.wait_idle();
    sink.audit(&topic).assert_exact();
}

/// **Abandoned multipart uploads.**
#[test]
fn abandoned_uploads_stay_invisible_and_are_aborted() {
    let (topic, sink) = fixture("abandoned", 1, json!({"s3": {"partSize": "5Mi"}, "flush": every(60)}));
    let unrelated = format!("topics/{}/partition=0/unrelated.json", topic.name);
    sink.bucket.start_upload(&unrelated);
    topic.send(bulky(300_000).take(60));
    let proxy = Proxy::start(&sink.bucket);
    let refused = proxy.inject(When::operation(Operation::UploadPart(3)), Action::Refuse);
    let worker = Worker::start(&mortal(&sink).through(&proxy));
    wait::until("the failed upload to be aborted", || {
        proxy.exchanges().iter().any(|seen| {
            seen.request.operation == Operation::AbortUpload && !seen.request.is_state() && seen.status == Some(204)
        })
    });
    assert_eq!(sink.objects(&topic), []);

    let dropped = proxy.inject(When::operation(Operation::CompleteUpload), Action::Drop);
    refused.lift();
    dropped.wait_hits(1);
    worker.kill();
    assert_eq!(sink.objects(&topic), []);
    assert!(sink.open_uploads(&topic).len() > 1);

    let _worker = Worker::start(&sink);
    sink.wait_exact(&topic);
    wait::until_ok("the killed worker's upload to be aborted", || match sink.open_uploads(&topic) {
        open if open == [unrelated.as_str()] => Ok(()),
        open => Err(format!("{open:?}")),
    });
}

#[test]
fn a_store_that_ignores_if_none_match_is_refused() {
    let (topic, sink) = fixture("unsafe", 1, json!({}));
    topic.send_numbered(10);
    let proxy = Proxy::start(&sink.bucket);
    let ignoring = proxy.inject(When::always(), Action::IgnoreCondition);
    let worker = Worker::start(&sink.through(&proxy));
    assert_mentions(&worker.wait_problem("StoreUnsafe").message, &["If-None-Match"]);
    wait::throughout(Duration::from_secs(3), "it is not ready and writes only its probe", || {
        worker.get("/readyz").0 == 503 && sink.bucket.keys("").iter().all(|key| key.ends_with("/_probe"))
    });

    ignoring.lift();
    sink.wait_exact(&topic);
    worker.wait_untroubled();
}

#[test]
fn a_missing_bucket_is_reported_until_it_is_made() {
    let (topic, name) = (Topic::create("no-bucket", 1), unique("later"));
    let sink = Sink::new(&topic, &Bucket::existing(Store::minio(), &name));
    topic.send_numbered(10);
    let worker = Worker::start(&sink);
    assert_mentions(&worker.wait_problem("BucketNotFound").message, &[&name]);
    assert_eq!((worker.get("/healthz").0, worker.get("/readyz").0), (200, 503));

    let _bucket = Bucket::create_on(Store::minio(), &name);
    sink.wait_exact(&topic);
    worker.wait_ready();
    worker.wait_untroubled();
}

#[test]
fn keys_come_from_secrets_that_can_be_corrected_and_are_never_shown() {
    let credentials =
        json!({"accessKeyId": {"name": "lake", "key": "id"}, "secretAccessKey": {"name": "lake", "key": "secret"}});
    let (topic, sink) = fixture("secrets", 1, json!({"s3": {"credentials": credentials}}));
    let (right, wrong) = (lab_var("AWS_SECRET_ACCESS_KEY"), unique("mistyped"));
    topic.send_numbered(10);
    // The environment has working keys, which it must not fall back on.
    let worker = Launch::new(&sink).secret("lake", "id", &lab_var("AWS_ACCESS_KEY_ID")).start();
    assert_mentions(&worker.wait_problem("SecretUnreadable").message, &["lake", "secret"]);

    worker.set_secret("lake", "secret", &wrong);
    worker.wait_problem("StoreCredentialsFailed");
    let mut shown = worker.get("/status").1;
    assert_eq!(sink.bucket.keys(""), [""; 0]);

    worker.set_secret("lake", "secret", &format!("{right}\n"));
    sink.wait_exact(&topic);
    worker.wait_untroubled();
    shown += &(worker.log() + &worker.metrics().0 + &json!(sink.ledger(&topic, 0)).to_string());
    assert!(!shown.contains(&right) && !shown.contains(&wrong), "{shown}");
}
