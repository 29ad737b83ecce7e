//! The lab's own promises, on which the other tests and `make` rely.

use std::path::Path;
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use s3sink_tests::command::{run, try_run};
use s3sink_tests::env::{lab_var, unique};
use s3sink_tests::pki::{Authority, CURRENT};
use s3sink_tests::proxy::Outcome;
use s3sink_tests::servers::{Brokers, Place};
use s3sink_tests::topic::client_config;
use s3sink_tests::{Action, Bucket, KafkaProxy, Launch, Proxy, Sink, Store, Topic, When, Worker, wait};
use serde_json::json;
use tempfile::TempDir;

use crate::access::secret;

/// A second lab, without a node.
struct SmallLab(TempDir);

impl SmallLab {
    fn try_run(&self, arguments: &[&str]) -> Result<String, String> {
        let folder = format!("S3SINK_LAB_DIR={}", self.0.path().display());
        try_run(&[&["env", &folder, "S3SINK_LAB_NODE=no", &lab_var("S3SINK_LAB")], arguments].concat(), b"")
    }

    fn pid(&self, service: &str) -> String {
        let record = std::fs::read_to_string(self.0.path().join(format!("state/{service}.pid"))).expect("a pid file");
        record.split(' ').next().unwrap_or_default().to_owned()
    }
}

impl Drop for SmallLab {
    fn drop(&mut self) {
        _ = self.try_run(&["down"]);
    }
}

/// A process that has ended but is not yet reaped has no command line.
fn is_alive(pid: &str) -> bool {
    std::fs::read(Path::new("/proc").join(pid).join("cmdline")).is_ok_and(|line| !line.is_empty())
}

#[test]
fn a_lab_starts_once_recovers_from_an_unclean_end_and_leaves_nothing_running() {
    let lab = SmallLab(TempDir::with_prefix("s3sink lab ").unwrap());
    assert!(lab.try_run(&["run", "true"]).unwrap_err().contains("no lab is running"));
    lab.try_run(&["start"]).unwrap();
    let (kafka, minio) = (lab.pid("kafka"), lab.pid("minio"));
    lab.try_run(&["start"]).unwrap();
    assert_eq!((lab.pid("kafka"), lab.pid("minio")), (kafka.clone(), minio.clone()));

    // The broker dies, and its pid file comes to name a process that is none of the lab's: this one.
    run(&["sh", "-c", &format!("kill -KILL {kafka}")]);
    std::fs::write(lab.0.path().join("state/kafka.pid"), format!("{} 1 another-boot\n", std::process::id())).unwrap();
    lab.try_run(&["start"]).unwrap();
    assert!(!is_alive(&minio));
    let list_topics = r#"kafka-topics --bootstrap-server "$KAFKA_BOOTSTRAP" --list"#;
    assert_eq!(lab.try_run(&["run", "sh", "-c", list_topics]).unwrap().trim(), "");

    let services = [lab.pid("kafka"), lab.pid("minio")];
    assert!(services.iter().all(|pid| is_alive(pid)));
    lab.try_run(&["down"]).unwrap();
    assert!(!services.iter().any(|pid| is_alive(pid)) && !lab.0.path().join("state").exists());
}

#[test]
fn a_lab_deletes_no_folder_that_is_not_its_own() {
    let lab = SmallLab(TempDir::new().unwrap());
    let precious = lab.0.path().join("state/precious");
    std::fs::create_dir_all(&precious).unwrap();
    for verb in ["start", "seaweed", "down", "start"] {
        _ = lab.try_run(&[verb]);
    }
    assert!(lab.try_run(&["start"]).unwrap_err().contains("is not a lab's"));
    assert!(precious.exists());
}

#[track_caller]
fn assert_takes_at_least<T>(least: Duration, action: impl FnOnce() -> T) -> T {
    let started = Instant::now();
    let result = action();
    assert!(started.elapsed() >= least, "it took {:?}, less than {least:?}", started.elapsed());
    result
}

/// Asks each partition's leader on a connection that is open already, so that only the round trip counts.
fn assert_leaders_are_distant(client: &BaseConsumer, topic: &Topic, proxy: &KafkaProxy) {
    const ROUND_TRIP: Duration = Duration::from_millis(300);
    let ask = |partition| client.fetch_watermarks(&topic.name, partition, wait::LIMIT);
    (0..topic.partitions()).for_each(|partition| _ = wait::until_ok("a leader to answer", || ask(partition)));
    proxy.delay(ROUND_TRIP);
    (0..topic.partitions()).for_each(|partition| _ = assert_takes_at_least(ROUND_TRIP, || ask(partition).unwrap()));
    proxy.delay(Duration::from_millis(2));
}

#[test]
fn every_broker_is_a_round_trip_away_over_tls() {
    let (authority, folder) = (Authority::create(), TempDir::new().unwrap());
    let (leaf, keystore) =
        (authority.issue(&format!("IP:{}", lab_var("S3SINK_LAB_HOST")), CURRENT), folder.path().join("keys"));
    std::fs::write(&keystore, leaf.key + &leaf.certificate).unwrap();
    let properties = ["ssl.keystore.type=PEM", &format!("ssl.keystore.location={}", keystore.display())];
    let (brokers, proxy) = Brokers::start_with_proxy(2, Place::Shared, "SSL", &properties);
    let topic = Topic::create_placed(&brokers.bootstrap(), &unique("distant"), &[1, 2]);
    let mut config = client_config(&proxy.address);
    config.set("security.protocol", "ssl").set("ssl.ca.pem", &authority.certificate);
    assert_leaders_are_distant(&config.create().unwrap(), &topic, &proxy);

    let sink = Sink::new(&topic, &Bucket::create("distant"));
    let distant = sink.through_kafka(&proxy).with(json!({"kafka": {"tls": {"ca": secret("kafka", "ca.crt")}}}));
    let _worker = Launch::new(&distant).secret("kafka", "ca.crt", &authority.certificate).start();
    topic.send_numbered(10_000);
    assert_eq!(sink.wait_exact(&topic).records, 10_000);
}

#[test]
fn one_worker_loses_one_broker_while_others_keep_it() {
    // That partition's leader coordinates every group. The other broker is the one to cut off.
    let brokers = Brokers::start(2, Place::Shared, &["offsets.topic.num.partitions=1"]);
    let topic = Topic::create_placed(&brokers.bootstrap(), &unique("cut"), &[1, 2]);
    let proxy = KafkaProxy::start(&topic);
    let client: BaseConsumer = client_config(&proxy.address).create().unwrap();
    assert_leaders_are_distant(&client, &topic, &proxy);

    let [sink, other_sink] = ["cut", "whole"].map(|label| Sink::new(&topic, &Bucket::create(label)));
    let _workers = [Worker::start(&sink.through_kafka(&proxy)), Worker::start(&other_sink)];
    topic.send_numbered(20);
    sink.wait_exact(&topic);
    let offsets = client.fetch_metadata(Some("__consumer_offsets"), wait::LIMIT).unwrap();
    let lost = usize::from(offsets.topics()[0].partitions()[0].leader() == 1);

    proxy.cut_broker(lost);
    topic.send_numbered(20);
    other_sink.wait_exact(&topic);
    let mut expected = [20, 20];
    expected[lost] = 10;
    let group = sink.group();
    group.wait_committed(&topic, &expected);
    wait::throughout(Duration::from_secs(3), "the broker is out of reach", || {
        group.committed(&topic)[lost] == Some(10)
    });
    proxy.restore();
    assert_eq!(sink.wait_exact(&topic).records, 40);
}

fn through(proxy: &Proxy, bucket: &Bucket) -> Bucket {
    Bucket::existing(Store { endpoint: proxy.endpoint.clone(), ..bucket.store.clone() }, &bucket.name)
}

#[test]
fn the_store_delays_each_request_and_caps_each_connection() {
    let bucket = Bucket::create("slow");
    let proxy = Proxy::start(&bucket);
    let (slow, delay) = (through(&proxy, &bucket), Duration::from_millis(300));
    proxy.delay(delay);
    assert_takes_at_least(delay, || slow.put("small", "x"));
    assert_eq!(assert_takes_at_least(delay, || slow.keys("")), ["small"]);

    proxy.cap_connections(1_000_000);
    let (body, least): (Vec<_>, _) = ((0..=250).cycle().take(1_000_000).collect(), delay + Duration::from_secs(1));
    assert_takes_at_least(least, || slow.put("large", body.clone()));
    assert!(assert_takes_at_least(least, || slow.get("large")) == body);
}

#[test]
fn a_held_request_wins_or_loses_against_its_rival_as_asked() {
    let bucket = Bucket::create("race");
    let proxy = Proxy::start(&bucket);
    let racing = through(&proxy, &bucket);
    // These writes are unconditional, so the one that comes second is the one that stays.
    for (key, outcome, second) in [("won", Outcome::Wins, "rival"), ("lost", Outcome::Loses, "held")] {
        let held = proxy.inject(When::always().times(1), Action::Race(outcome));
        std::thread::scope(|scope| {
            scope.spawn(|| racing.put(key, "held"));
            held.wait_hits(1);
            assert_eq!(bucket.keys(key), [""; 0]);
            racing.put(key, "rival");
        });
        assert_eq!(bucket.get(key), second);
    }
}
