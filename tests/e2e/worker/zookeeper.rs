//! Kafka 3.9 with ZooKeeper, where topics have no id until the brokers' protocol is raised to 2.8 or later.

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};
use std::fs::File;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use s3sink_tests::env::lab_var;
use s3sink_tests::servers::free_port;
use s3sink_tests::{Bucket, Sink, Topic, Worker, wait};
use serde_json::json;
use tempfile::TempDir;

use super::drain;
use super::verify::{DEEP, assert_verdict};

/// One of the lab's servers. It is killed with its handle.
struct Process {
    child: Child,
    log: tempfile::NamedTempFile,
}

impl Process {
    fn start(verb: &str, folder: &Path, arguments: &[&str]) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL", &lab_var("S3SINK_LAB"), verb]).arg(folder).args(arguments);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(log.path()).unwrap());
        Self { child: command.spawn().unwrap(), log }
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    /// A broker that is killed keeps its place in ZooKeeper until its session ends.
    fn stop(mut self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        wait::until("the broker to stop", || self.child.try_wait().unwrap().is_some());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("---- server {}\n{}", self.child.id(), self.log());
        }
    }
}

#[test]
fn a_topic_that_gets_an_id_is_not_stored_again_and_one_that_is_recreated_afterwards_is() {
    let (home, [port, zookeeper_port]) = (TempDir::new().unwrap(), [free_port(), free_port()].map(|n| n.to_string()));
    let _zookeeper = Process::start("zookeeper", home.path(), &[&zookeeper_port]);
    let address = format!("{}:{port}", lab_var("S3SINK_LAB_HOST"));
    let start_broker = |protocol: &str| {
        let protocol = format!("inter.broker.protocol.version={protocol}");
        let broker = Process::start("zk-broker", home.path(), &[&port, &zookeeper_port, &protocol]);
        // A client that asks before the broker knows its controller waits minutes to ask again.
        wait::until("the broker to know its cluster", || {
            let client: BaseConsumer = ClientConfig::new().set("bootstrap.servers", &address).create().unwrap();
            client.fetch_metadata(None, Duration::from_secs(1)).is_ok_and(|cluster| !cluster.brokers().is_empty())
        });
        broker
    };
    let broker = start_broker("2.7");
    let topic = Topic::create_on(&address, "old", 1, 1, &[]);
    // One sink runs through all that follows, and the other is suspended during each change.
    let [running, suspended] = ["running", "suspended"]
        .map(|name| Sink::new(&topic, &Bucket::create(name)).with(json!({"kafka": {"config": null}})));
    let worker = Worker::start(&running);
    let send_and_expect = |more: usize, total: usize| {
        topic.send_numbered(more);
        assert_eq!(drain(&suspended, &topic).records, total);
        assert_eq!(running.wait_exact(&topic).records, total);
    };
    let id_on_disk = || std::fs::read_to_string(home.path().join("logs/old-0/partition.metadata")).ok();
    send_and_expect(100, 100);
    assert_eq!(id_on_disk(), None);

    broker.stop();
    let _broker = start_broker("3.9");
    wait::until("the topic to get an id", || id_on_disk().is_some());
    send_and_expect(50, 150);
    worker.wait("the running worker to note the id", |_| running.head(&topic, 0)["liveTopicId"].is_string());
    for sink in [&running, &suspended] {
        assert_verdict(sink, DEEP, 0, &["150 records", "no findings"]);
    }

    topic.delete();
    topic.create_again();
    send_and_expect(200, 350);
    worker.wait_untroubled();
    assert_verdict(&suspended, DEEP, 0, &["350 records", "no findings"]);
}
