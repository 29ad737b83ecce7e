//! Gathers the evidence for advice, on a thread of its own. What it cannot get is left out, and is never a problem.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;
use s3sink_api::report::TopicSettings;

use crate::admin::Lookup;
use crate::group::GroupConsumer;
use crate::native;
use crate::observer::AdviceObserver;
use crate::thread::spawn;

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

pub struct AdviceCollector {
    lookup: Lookup,
    observer: Arc<dyn AdviceObserver>,
    settings_due: BTreeMap<String, Instant>,
    /// When the last sample was begun.
    sampled_at: Option<Instant>,
}

impl AdviceCollector {
    /// Runs until the consumer leaves its group.
    pub fn start(consumer: &GroupConsumer, observer: Arc<dyn AdviceObserver>) {
        let mut collector =
            Self { lookup: consumer.lookup.clone(), observer, settings_due: BTreeMap::new(), sampled_at: None };
        let membership = consumer.membership();
        spawn("kafka-advice", move || {
            while !membership.is_leaving.load(Ordering::Relaxed) {
                let rates = collector.observer.topic_rates();
                collector.read_settings(&rates);
                collector.sample(&rates);
                let fetches = collector.lookup.connection.stats.fetches();
                collector.observer.set_fetches(fetches);
                std::thread::sleep(PAUSE);
            }
        });
    }

    fn read_settings(&mut self, owned: &BTreeMap<String, f64>) {
        let now = Instant::now();
        self.settings_due.retain(|name, due| owned.contains_key(name) && *due > now);
        self.observer.retain_topic_settings(&|name| owned.contains_key(name));
        let due = owned.keys().filter(|name| !self.settings_due.contains_key(*name));
        let names: Vec<&str> = due.take(TOPICS_AT_ONCE).map(String::as_str).collect();
        self.settings_due.extend(names.iter().map(|name| (name.to_string(), now + SETTINGS_EVERY)));
        for (name, configs) in native::topic_configs(self.lookup.consumer.client(), &names, TIMEOUT).unwrap_or_default()
        {
            match configs {
                Ok(configs) => self.observer.set_topic_settings(&name, Some(settings(&configs))),
                Err(RDKafkaErrorCode::TopicAuthorizationFailed | RDKafkaErrorCode::ClusterAuthorizationFailed) => {
                    self.observer.set_topic_settings(&name, None);
                    self.settings_due.insert(name, now + SETTINGS_AFTER_REFUSAL);
                }
                Err(_) => {}
            }
        }
    }

    fn sample(&mut self, rates: &BTreeMap<String, f64>) {
        let stats = &self.lookup.connection.stats;
        let age = self.sampled_at.map_or(Duration::MAX, |at| at.elapsed());
        if stats.is_sampling() && age < SAMPLE_FOR {
            return;
        }
        if let Some(records) = stats.end_sample() {
            let sample = (records.is_full() || records.bytes() >= LEAST_SAMPLE_BYTES).then(|| records.examine());
            if sample.is_none() {
                self.sampled_at = None;
            }
            self.observer.set_sample(sample);
        }
        let heaviest = rates.iter().filter(|(_, rate)| **rate > 0.0).max_by(|a, b| a.1.total_cmp(b.1));
        if let Some((topic, _)) = heaviest.filter(|_| age >= SAMPLE_EVERY) {
            stats.start_sample(topic.clone());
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
