//! What the readers gather for advice: their fetch statistics, and now and then a sample of records.

mod sample;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use s3sink_api::report::Fetches;
use s3sink_format::record::Record;
use s3sink_ledger::PartitionId;

use self::sample::RecordSample;

/// When the counts cover this long they are halved, so that the past fades.
const FETCHES_SECONDS: f64 = 300.0;
/// A broker counts as in use for this long after its last response.
const BROKER_MEMORY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct FetchStats {
    counts: Mutex<Counts>,
    is_sampling: AtomicBool,
    sample: Mutex<Option<RecordSample>>,
}

#[derive(Default)]
struct Counts {
    sums: Fetches,
    /// Up to when `sums.seconds` goes. `None` until the first fetch.
    counted_at: Option<Instant>,
    answered_at: BTreeMap<i32, Instant>,
}

impl FetchStats {
    pub fn note_fetch(&self, broker: i32) {
        let (mut counts, now) = (self.counts.lock(), Instant::now());
        counts.sums.requests += 1.0;
        counts.counted_at.get_or_insert(now);
        counts.answered_at.insert(broker, now);
    }

    /// The size of some batches in the log, and that of their keys and values.
    pub fn note_batches(&self, wire_bytes: usize, payload_bytes: usize) {
        let sums = &mut self.counts.lock().sums;
        sums.wire_bytes += wire_bytes as f64;
        sums.payload_bytes += payload_bytes as f64;
    }

    pub fn fetches(&self) -> Option<Fetches> {
        let Counts { sums, counted_at, answered_at } = &mut *self.counts.lock();
        sums.seconds += std::mem::replace(counted_at.as_mut()?, Instant::now()).elapsed().as_secs_f64();
        answered_at.retain(|_, at| at.elapsed() < BROKER_MEMORY);
        sums.brokers = answered_at.len() as u32;
        if sums.seconds >= FETCHES_SECONDS {
            for sum in [&mut sums.seconds, &mut sums.requests, &mut sums.wire_bytes, &mut sums.payload_bytes] {
                *sum /= 2.0;
            }
        }
        Some(*sums)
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

    /// To be given the records of one batch, if the topic is being sampled.
    pub fn sampler(&self, partition: &PartitionId) -> Option<impl FnMut(&Record<'_>)> {
        let is_wanted = |sample: &RecordSample| sample.topic == *partition.topic && !sample.is_full();
        let mut is_first = true;
        (self.is_sampling() && self.sample.lock().as_ref().is_some_and(is_wanted)).then_some(
            move |record: &Record<'_>| {
                if let Some(sample) = self.sample.lock().as_mut().filter(|sample| is_wanted(sample)) {
                    sample.push(partition.index, record, std::mem::take(&mut is_first));
                    self.is_sampling.store(!sample.is_full(), Ordering::Relaxed);
                }
            },
        )
    }
}
