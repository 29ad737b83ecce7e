//! Gathers the evidence for advice, on a thread of its own. What it cannot get is left out, and is never a problem.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;
use s3sink_api::report::TopicSettings;

use super::{Lookup, Member, native};
use crate::runtime::spawn;
use crate::status::Board;

const PAUSE: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(10);
const SETTINGS_EVERY: Duration = Duration::from_secs(60);
/// A broker logs each refusal.
const SETTINGS_AFTER_REFUSAL: Duration = Duration::from_secs(900);
/// In one request. A reply takes about 10 KiB for each.
const TOPICS_AT_ONCE: usize = 50;
const SAMPLE_EVERY: Duration = Duration::from_secs(300);
const SAMPLE_FOR: Duration = Duration::from_secs(60);
const LEAST_SAMPLE_BYTES: usize = 64 << 10;

pub struct Inspector {
    lookup: Lookup,
    board: Arc<Board>,
    settings_due: BTreeMap<String, Instant>,
    /// When the last sample was begun.
    sampled_at: Option<Instant>,
}

impl Inspector {
    /// Runs until the member leaves.
    pub fn start(member: &Member, board: Arc<Board>) {
        let mut inspector =
            Self { lookup: member.lookup.clone(), board, settings_due: BTreeMap::new(), sampled_at: None };
        let member = member.shared();
        spawn("kafka-inspector", move || {
            while !member.is_leaving.load(Ordering::Relaxed) {
                let rates = inspector.board.topic_rates();
                inspector.read_settings(&rates);
                inspector.sample(&rates);
                let fetches = inspector.lookup.connection.probe.fetches();
                inspector.board.survey(|survey| survey.fetches = fetches);
                std::thread::sleep(PAUSE);
            }
        });
    }

    fn read_settings(&mut self, owned: &BTreeMap<String, f64>) {
        let now = Instant::now();
        self.settings_due.retain(|name, due| owned.contains_key(name) && *due > now);
        self.board.survey(|survey| survey.settings.retain(|name, _| owned.contains_key(name)));
        let due = owned.keys().filter(|name| !self.settings_due.contains_key(*name));
        let names: Vec<&str> = due.take(TOPICS_AT_ONCE).map(String::as_str).collect();
        self.settings_due.extend(names.iter().map(|name| (name.to_string(), now + SETTINGS_EVERY)));
        for (name, configs) in native::topic_configs(self.lookup.consumer.client(), &names, TIMEOUT).unwrap_or_default()
        {
            match configs {
                Ok(configs) => _ = self.board.survey(|survey| survey.settings.insert(name, settings(&configs))),
                Err(RDKafkaErrorCode::TopicAuthorizationFailed | RDKafkaErrorCode::ClusterAuthorizationFailed) => {
                    self.board.survey(|survey| survey.settings.remove(&name));
                    self.settings_due.insert(name, now + SETTINGS_AFTER_REFUSAL);
                }
                Err(_) => {}
            }
        }
    }

    fn sample(&mut self, rates: &BTreeMap<String, f64>) {
        let probe = &self.lookup.connection.probe;
        let age = self.sampled_at.map_or(Duration::MAX, |at| at.elapsed());
        if probe.is_sampling() && age < SAMPLE_FOR {
            return;
        }
        if let Some(specimen) = probe.end_sample() {
            let sample = (specimen.is_full() || specimen.bytes() >= LEAST_SAMPLE_BYTES).then(|| specimen.examine());
            self.sampled_at.take_if(|_| sample.is_none());
            self.board.survey(|survey| survey.sample = sample);
        }
        let heaviest = rates.iter().filter(|(_, rate)| **rate > 0.0).max_by(|a, b| a.1.total_cmp(b.1));
        if let Some((topic, _)) = heaviest.filter(|_| age >= SAMPLE_EVERY) {
            probe.start_sample(topic.clone());
            self.sampled_at = Some(Instant::now());
        }
    }
}

fn settings(configs: &BTreeMap<String, String>) -> TopicSettings {
    let text = |name: &str| configs.get(name).map_or("", |value| value.trim());
    // No limit is written as -1.
    let number = |name: &str| text(name).parse::<u64>().ok();
    let has_policy = |policy: &str| text("cleanup.policy").split(',').any(|item| item.trim() == policy);
    TopicSettings {
        deletes: has_policy("delete"),
        compacts: has_policy("compact"),
        retention_ms: number("retention.ms"),
        retention_bytes: number("retention.bytes"),
        min_compaction_lag_ms: number("min.compaction.lag.ms").unwrap_or(0),
        unclean_leader_election: text("unclean.leader.election.enable").eq_ignore_ascii_case("true"),
        min_in_sync_replicas: text("min.insync.replicas").parse().unwrap_or(1),
        decompresses: text("compression.type") == "uncompressed",
    }
}
