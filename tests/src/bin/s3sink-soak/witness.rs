//! Watches a soak from the side: keeps the pods' logs, and notes leader changes, the store's answers and crashes.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use s3sink_tests::topic::client_config;
use s3sink_tests::{Namespace, Proxy, Topic};

use crate::traffic::Traffic;

const PERIOD: Duration = Duration::from_secs(4);
/// The exits that faults cause: SIGTERM gives 0, or 3 if a declared batch could not be settled; SIGKILL gives 137.
const EXPECTED_EXITS: [(&str, i64); 3] = [("Completed", 0), ("Error", 3), ("Error", 137)];
/// On a topic's ledger workers take numbers from each other all the time. Only a race for the same partition counts.
const LOST_RACES: [&str; 2] =
    ["another worker declared the next batch first", "another worker has moved these partitions"];

#[derive(Default)]
pub struct Testimony {
    /// At least this many: the leaders are only sampled.
    pub leader_changes: usize,
    /// These two show that faults struck inside the ledger's protocol, and not only between batches.
    pub replays: usize,
    pub lost_races: usize,
    pub traffic: Traffic,
    /// Exits that no fault explains, OOM kills among them, and panics.
    pub crashes: BTreeSet<String>,
}

/// Watches until `ended` is closed. The logs are linked into `logs`, as the kubelet deletes them with their pod.
pub fn watch(namespace: &Namespace, topic: &Topic, store: &Proxy, logs: &Path, ended: &Receiver<()>) -> Testimony {
    let client: BaseConsumer = client_config(&topic.bootstrap).create().expect("create a client");
    let (mut testimony, mut leaders, mut last_look) = (Testimony::default(), BTreeMap::new(), false);
    while !last_look {
        last_look = ended.recv_timeout(PERIOD) != Err(RecvTimeoutError::Timeout);
        store.take_exchanges().iter().for_each(|exchange| testimony.traffic.note(exchange));
        for (pod, file) in namespace.log_files() {
            let inode = file.metadata().map_or(0, |metadata| metadata.ino());
            _ = std::fs::hard_link(&file, logs.join(format!("{pod}.{inode}.log")));
        }
        for pod in namespace.pods() {
            if let Some(exit) = pod.last_exit().filter(|exit| !EXPECTED_EXITS.contains(exit)) {
                let crash = format!("{} ended with {exit:?}", pod.name());
                if testimony.crashes.insert(crash.clone()) {
                    println!("CRASH: {crash}");
                }
            }
        }
        while client.poll(Duration::ZERO).is_some() {}
        let Ok(metadata) = client.fetch_metadata(Some(&topic.name), Duration::from_secs(1)) else { continue };
        for partition in metadata.topics().iter().flat_map(|topic| topic.partitions()).filter(|p| p.leader() >= 0) {
            let earlier = leaders.insert(partition.id(), partition.leader());
            testimony.leader_changes += usize::from(earlier.is_some_and(|leader| leader != partition.leader()));
        }
    }
    for log in std::fs::read_dir(logs).expect("list the logs").flatten() {
        let text = String::from_utf8_lossy(&std::fs::read(log.path()).expect("read a log")).into_owned();
        testimony.replays += text.matches("replaying a batch that was not wholly published").count();
        testimony.lost_races += LOST_RACES.iter().map(|message| text.matches(message).count()).sum::<usize>();
        if text.contains("panicked at") {
            testimony.crashes.insert(format!("{} has a panic", log.path().display()));
        }
    }
    testimony
}
