//! What the readers tell the inspector: their fetch statistics, and now and then a sample of records.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use rdkafka::ClientConfig;
use s3sink_api::report::Fetches;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::native::Message;
use crate::lock;
use crate::measure::Specimen;
use crate::record::{HeaderList, Record};

/// Statistics cost a client about 30 KiB a topic, and 1 KiB a partition while they are written. A larger sink goes
/// without them, and so without the advice on compression and fetches.
const MOST_TOPICS: usize = 100;
const MOST_PARTITIONS: i64 = 3_000;
const STATISTICS_INTERVAL_MS: &str = "10000";
/// When the counts cover this long they are halved, so that the past fades.
const FETCHES_SECONDS: f64 = 300.0;
/// The framing of a reply to a fetch, and that of each partition in it.
const REPLY_BYTES: u64 = 39;
const REPLY_PARTITION_BYTES: u64 = 37;

#[derive(Default)]
pub struct Probe {
    has_room: AtomicBool,
    fetches: Mutex<Option<Fetches>>,
    is_sampling: AtomicBool,
    specimen: Mutex<Option<Specimen>>,
}

/// The part of librdkafka's statistics that is used. All counts are since the client was made.
#[derive(Default, Deserialize)]
pub struct Statistics {
    /// In microseconds.
    age: u64,
    rxmsg_bytes: u64,
    brokers: BTreeMap<String, Broker>,
}

#[derive(Default, Deserialize)]
struct Broker {
    rxbytes: u64,
    req: Requests,
    toppars: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct Requests {
    #[serde(rename = "Fetch", default)]
    fetch: u64,
}

impl Probe {
    pub fn set_size(&self, topics: usize, partitions: i64) {
        self.has_room.store(topics <= MOST_TOPICS && partitions <= MOST_PARTITIONS, Ordering::Relaxed);
    }

    pub fn ask_for_statistics(&self, config: &mut ClientConfig) {
        if self.has_room.load(Ordering::Relaxed) {
            config.set("statistics.interval.ms", STATISTICS_INTERVAL_MS);
        }
    }

    /// `last` is what the same client gave before.
    pub fn note_statistics(&self, json: &[u8], last: &mut Statistics) {
        let Ok(statistics) = serde_json::from_slice::<Statistics>(json) else { return };
        let (mut fetches, new_broker) = (lock(&self.fetches), Broker::default());
        let sums = fetches.get_or_insert_default();
        sums.brokers = 0;
        for (name, broker) in &statistics.brokers {
            let before = last.brokers.get(name).unwrap_or(&new_broker);
            let requests = broker.req.fetch.saturating_sub(before.req.fetch);
            if requests > 0 {
                let framing = requests * (REPLY_BYTES + REPLY_PARTITION_BYTES * broker.toppars.len() as u64);
                sums.brokers += 1;
                sums.requests += requests as f64;
                sums.wire_bytes += broker.rxbytes.saturating_sub(before.rxbytes + framing) as f64;
            }
        }
        sums.payload_bytes += statistics.rxmsg_bytes.saturating_sub(last.rxmsg_bytes) as f64;
        sums.seconds += statistics.age.saturating_sub(last.age) as f64 / 1e6;
        if sums.seconds >= FETCHES_SECONDS {
            for sum in [&mut sums.seconds, &mut sums.requests, &mut sums.wire_bytes, &mut sums.payload_bytes] {
                *sum /= 2.0;
            }
        }
        *last = statistics;
    }

    pub fn fetches(&self) -> Option<Fetches> {
        *lock(&self.fetches)
    }

    pub fn start_sample(&self, topic: String) {
        *lock(&self.specimen) = Some(Specimen::new(topic));
        self.is_sampling.store(true, Ordering::Relaxed);
    }

    pub fn is_sampling(&self) -> bool {
        self.is_sampling.load(Ordering::Relaxed)
    }

    pub fn end_sample(&self) -> Option<Specimen> {
        self.is_sampling.store(false, Ordering::Relaxed);
        lock(&self.specimen).take()
    }

    /// Takes records of one partition. Unless a sample is being taken, this is one load of a flag for them all.
    pub fn offer(&self, topic: &str, run: &[Message]) {
        if !self.is_sampling() {
            return;
        }
        let (mut specimen, mut headers) = (lock(&self.specimen), HeaderList::default());
        let Some(specimen) = specimen.as_mut().filter(|specimen| specimen.topic == topic) else { return };
        for message in run {
            headers.clear();
            message.copy_headers(&mut headers);
            specimen.push(message.partition(), &Record { headers: headers.headers(), ..message.record() });
            if specimen.is_full() {
                return self.is_sampling.store(false, Ordering::Relaxed);
            }
        }
    }
}
