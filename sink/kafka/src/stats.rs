//! What the readers gather for advice: their fetch statistics, and now and then a sample of records.

mod sample;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use rdkafka::ClientConfig;
use s3sink_api::report::Fetches;
use s3sink_format::record::{HeaderList, Record};
use serde::Deserialize;
use serde::de::IgnoredAny;

use self::sample::RecordSample;
use crate::native::Message;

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
pub struct FetchStats {
    has_room: AtomicBool,
    fetches: Mutex<Option<Fetches>>,
    is_sampling: AtomicBool,
    sample: Mutex<Option<RecordSample>>,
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
    req: RequestCounts,
    toppars: BTreeMap<String, IgnoredAny>,
}

#[derive(Default, Deserialize)]
struct RequestCounts {
    #[serde(rename = "Fetch", default)]
    fetch: u64,
}

impl FetchStats {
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
        let (mut fetches, new_broker) = (self.fetches.lock(), Broker::default());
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
        *self.fetches.lock()
    }

    pub fn start_sample(&self, topic: String) {
        *self.sample.lock() = Some(RecordSample::new(topic));
        self.is_sampling.store(true, Ordering::Relaxed);
    }

    pub fn is_sampling(&self) -> bool {
        self.is_sampling.load(Ordering::Relaxed)
    }

    pub fn end_sample(&self) -> Option<RecordSample> {
        self.is_sampling.store(false, Ordering::Relaxed);
        self.sample.lock().take()
    }

    /// Takes records of one partition. Unless a sample is being taken, this is one load of a flag for them all.
    pub fn offer(&self, topic: &str, run: &[Message]) {
        if !self.is_sampling() {
            return;
        }
        let (mut sample, mut headers) = (self.sample.lock(), HeaderList::default());
        let Some(sample) = sample.as_mut().filter(|sample| sample.topic == topic) else { return };
        for message in run {
            headers.clear();
            message.copy_headers(&mut headers);
            sample.push(message.partition(), &Record { headers: headers.headers(), ..message.record() });
            if sample.is_full() {
                return self.is_sampling.store(false, Ordering::Relaxed);
            }
        }
    }
}
