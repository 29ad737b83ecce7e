//! How far in time a topic is stored.
//!
//! The worker samples its partitions' high watermarks. Once a partition is published up to a sample, it is stored
//! `through` the time of that sample. Entries state that, so the head says what holds for all partitions.

mod samples;

use std::time::Duration;

use s3sink_ledger::Fault;

pub(crate) use self::samples::Samples;
use crate::context::Context;
use crate::incident::Incident;
use crate::message::{Attempt, ChainAnswer, ChainSerial, KafkaRequest, Request};
use crate::time::Instant;
use crate::writer::Ledger;

const SAMPLE_EVERY: Duration = Duration::from_secs(10);
/// One fails whenever a broker restarts.
const QUIET_FAILED_SAMPLES: u32 = 3;

/// That of one topic's ledger.
pub(crate) struct Watermark {
    pub attempt: Attempt,
    /// When the sample that is out was asked for.
    asked_ms: Option<i64>,
    samples_at: Instant,
    /// The time of the latest sample, and how many partitions there were after it.
    pub counted: Option<(i64, i32)>,
    failed_samples: u32,
    pub incident: Option<Incident>,
}

impl Watermark {
    pub fn new(chain: ChainSerial, context: &mut Context) -> Self {
        Self {
            attempt: context.new_attempt(chain, None),
            asked_ms: None,
            samples_at: Instant::START,
            counted: None,
            failed_samples: 0,
            incident: None,
        }
    }

    pub fn sample_if_due(&mut self, ledger: &Ledger, partitions: impl Iterator<Item = i32>, context: &mut Context) {
        if self.asked_ms.is_some() || context.now.steady < self.samples_at {
            return;
        }
        let partitions: Vec<i32> = partitions.collect();
        if !partitions.is_empty() {
            (self.asked_ms, self.samples_at) = (Some(context.now.wall_ms), context.now.steady + SAMPLE_EVERY);
            let responder = self.attempt.responder(ChainAnswer::HighWatermarks);
            let request = KafkaRequest::HighWatermarks(ledger.name.topic.clone(), partitions, responder);
            context.ask(self.attempt, Request::Kafka(request));
        }
    }

    /// Gives the time of the sample. With no count of the partitions, it was of another topic.
    pub fn on_sampled(&mut self, partitions: Option<i32>) -> Option<i64> {
        let counted = self.asked_ms.take().zip(partitions)?;
        (self.counted, self.failed_samples, self.incident) = (Some(counted), 0, None);
        Some(counted.0)
    }

    pub fn on_fault(&mut self, fault: &Fault, context: &Context) {
        tracing::warn!(%fault, "the watermark stands still until Kafka gives the ends of the logs");
        (self.asked_ms, self.failed_samples) = (None, self.failed_samples.saturating_add(1));
        if self.failed_samples >= QUIET_FAILED_SAMPLES {
            Incident::record(&mut self.incident, fault, context.now);
        }
    }

    /// All that had reached the topic by then is stored. Partitions that were added since the sample are not known.
    pub fn time_ms(&self, ledger: &Ledger) -> Option<i64> {
        let (counted_ms, partitions) = self.counted?;
        Some(ledger.head.as_ref()?.watermark_ms(partitions)?.min(counted_ms))
    }
}
