//! A real broker that dies and comes back.

use std::time::Duration;

use s3sink_tests::servers::{Brokers, Place};
use s3sink_tests::{Bucket, Sink, Topic, Worker, wait};

/// librdkafka aborts the process if a request to a group's coordinator times out and the coordinator then returns.
#[test]
fn a_worker_outlives_an_outage_longer_than_its_requests_wait() {
    let mut kafka = Brokers::start(1, Place::Shared, &[]);
    let topic = Topic::create_on(&kafka.bootstrap(), "outage", 2, 1, &[]);
    let sink = Sink::new(&topic, &Bucket::create("outage"));
    let worker = Worker::start(&sink);
    topic.send_numbered(100);
    sink.wait_exact(&topic);

    let broker = &mut kafka.servers[0];
    broker.kill();
    worker.wait_problem("BrokerUnreachable");
    wait::throughout(Duration::from_secs(20), "the worker is healthy", || worker.get("/healthz").0 == 200);
    broker.start();
    broker.wait_ready();

    worker.wait_untroubled();
    topic.send_numbered(100);
    assert_eq!(sink.wait_exact(&topic).records, 200);
    worker.assert_running();
}
