//! Starting and stopping.

use std::time::{Duration, Instant};

use s3sink_tests::{Action, KafkaProxy, Launch, Operation, Proxy, Sink, Topic, When, Worker, wait};
use serde_json::json;

use super::{assert_mentions, drain, fixture, mortal};

/// Kubernetes' default, after which the pod is killed.
const GRACE_PERIOD: Duration = Duration::from_secs(30);

#[test]
fn sigterm_stores_and_commits_what_is_buffered_and_leaves_the_group() {
    let spec = json!({"flush": {"interval": "1h"}, "kafka": {"config": {"session.timeout.ms": "300000"}}});
    let (topic, sink) = fixture("sigterm", 2, spec);
    topic.send_numbered(50);
    let worker = Worker::start(&sink);
    worker.wait_read(0, 25);
    worker.wait_read(1, 25);
    assert_eq!(sink.objects(&topic), []);
    worker.stop();

    assert_eq!(sink.group().committed(&topic), [Some(25), Some(25)]);
    assert_eq!(sink.audit(&topic).assert_exact().batches(), [(0, 25), (0, 25)]);
    assert_eq!(sink.group().stable_members(), None);
}

#[test]
fn sigterm_during_recovery_finishes_it_and_is_a_clean_stop() {
    let (_topic, sink) = fixture("recovering", 2, json!({}));
    let proxy = Proxy::start(&sink.bucket);
    let held = proxy.inject(When::operation(Operation::List), Action::HoldRequest);
    let worker = Worker::start(&sink.with(json!({"s3": {"endpoint": proxy.endpoint}})));
    held.wait_hits(2);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            wait::until("the signal to arrive", || worker.log().contains("stopping"));
            held.lift();
        });
        worker.stop();
    });
}

/// Buffers 50 records, has `fault` strike, and sends SIGTERM.
fn shut_down_after(topic: &Topic, sink: &Sink, fault: impl FnOnce()) {
    topic.send_numbered(50);
    let sink = mortal(sink).with(json!({"flush": {"interval": "1h"}}));
    let worker = Launch::new(&sink).flag("--shutdown-seconds", "5").start();
    worker.wait_read(0, 50);
    fault();
    let signalled = Instant::now();
    worker.terminate();
    assert!(signalled.elapsed() < GRACE_PERIOD, "it took {:?}", signalled.elapsed());
}

/// **Shutdown with the broker gone.**
#[test]
fn shutdown_with_the_broker_gone_ends_in_time() {
    let (topic, sink) = fixture("no-broker", 1, json!({}));
    let kafka = KafkaProxy::start(&topic);
    shut_down_after(&topic, &sink.through_kafka(&kafka), || kafka.cut());
    assert!(sink.group().committed(&topic)[0] <= Some(sink.audit(&topic).records as i64));
    assert_eq!(drain(&sink, &topic).records, 50);
}

/// **Shutdown with the broker gone.**
#[test]
fn shutdown_with_the_topic_gone_ends_in_time() {
    let (topic, sink) = fixture("no-topic", 1, json!({}));
    shut_down_after(&topic, &sink, || topic.delete());
    let audit = sink.audit(&topic);
    assert!(audit.records == 0 || audit.is_exact(), "{audit}");
}

#[test]
fn shutdown_with_the_store_silent_ends_in_time_and_commits_nothing() {
    let (topic, sink) = fixture("no-store", 1, json!({}));
    let proxy = Proxy::start(&sink.bucket);
    shut_down_after(&topic, &sink.through(&proxy), || _ = proxy.inject(When::always(), Action::HoldRequest));
    assert!(sink.group().committed(&topic)[0] <= Some(0));
    assert_eq!(drain(&sink, &topic).records, 50);
}

#[test]
fn the_configuration_can_come_from_the_environment() {
    let (topic, sink) = fixture("environment", 1, json!({}));
    topic.send_numbered(5);
    let _worker = Launch::without_config().env("S3SINK_CONFIG", &sink.to_json()).start();
    assert_eq!(sink.wait_exact(&topic).records, 5);
}

#[test]
fn a_bad_configuration_exits_with_2_and_names_the_cause() {
    let (topic, sink) = fixture("invalid", 1, json!({}));
    let with = |spec| Launch::new(&sink.with(spec));
    let cases = [
        (with(json!({"flush": {"recrods": 10}})), "recrods"),
        (with(json!({"flush": {"interval": "soon"}})), "soon"),
        (with(json!({"s3": {"bucket": null}})), "bucket"),
        (with(json!({"s3": {"partSize": "1Mi"}})), "partSize"),
        (with(json!({"kafka": {"topics": null, "topicPattern": "("}})), "topicPattern"),
        (with(json!({"kafka": {"config": {"enable.auto.commit": "true"}}})), "enable.auto.commit"),
        (with(json!({"partitionBy": [{"time": {"pattern": "yyyy", "timeZone": "Mars/Olympus"}}]})), "Mars/Olympus"),
        (with(json!({"errors": {"deadLetterTopic": topic.name}})), "deadLetterTopic"),
        (Launch::new(&sink).flag("--memory", "64Mi"), "128Mi"),
        (Launch::new(&sink).flag("--spool-dir", "/dev/null/spool"), "--spool-dir"),
        (Launch::from_text("kind: [S3Sink"), "sink.yaml"),
        (Launch::without_config().flag("--config", "no-such-file.yaml"), "no-such-file.yaml"),
        (Launch::without_config(), "--config"),
    ];
    for (launch, cause) in cases {
        let worker: Worker = launch.start();
        assert_eq!(worker.wait_exit().code(), Some(2), "{cause}");
        assert_mentions(&worker.log(), &[cause]);
    }
    assert_eq!(sink.bucket.keys(""), [""; 0]);
}
