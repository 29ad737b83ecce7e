//! How far in time a topic is stored, and the markers of the periods that are complete.
//!
//! The worker samples its partitions' high watermarks. Once a partition is published up to a sample, it is stored
//! `through` the time of that sample. Entries state that, so the head says what holds for all partitions.

mod earlier;
mod samples;

use std::time::Duration;

use bytes::Bytes;
use s3sink_ledger::Fault;

use self::earlier::{EarlierPeriods, Step};
pub(crate) use self::samples::Samples;
use crate::context::Context;
use crate::incident::Incident;
use crate::message::{Attempt, ChainAnswer, ChainSerial, KafkaRequest, MarkingAnswer, Request, StoreRequest};
use crate::time::Instant;
use crate::writer::{Ledger, marking};

const SAMPLE_EVERY: Duration = Duration::from_secs(10);
/// Partitions pass the end of a period one by one, and most are to share an entry.
const ENTRY_EVERY: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// A long grace over short periods would otherwise have the topic's objects listed without a pause.
const REST_PER_PAGE: Duration = Duration::from_secs(1);
/// One fails whenever a broker restarts.
const QUIET_FAILED_SAMPLES: u32 = 3;

/// That of one topic's ledger.
pub(crate) struct Watermark {
    pub sampling: Attempt,
    /// When the sample that is out was asked for.
    asked_ms: Option<i64>,
    samples_at: Instant,
    /// The time of the latest sample, and how many partitions there were after it.
    counted: Option<(i64, i32)>,
    pub marking: Attempt,
    /// A marker is being written, or objects are being listed.
    is_marking: bool,
    marks_at: Instant,
    earlier: Option<EarlierPeriods>,
    lists_at: Instant,
    /// Something has changed that could make a marker due, or an entry.
    may_mark: bool,
    may_need_entry: bool,
    entry_at: Instant,
    marker_incident: Option<Incident>,
    failed_samples: u32,
    sample_incident: Option<Incident>,
}

impl Watermark {
    pub fn new(chain: ChainSerial, context: &mut Context) -> Self {
        Self {
            sampling: context.new_attempt(chain, None),
            asked_ms: None,
            samples_at: Instant::START,
            counted: None,
            marking: context.new_attempt(chain, None),
            is_marking: false,
            marks_at: Instant::START,
            earlier: None,
            lists_at: Instant::START,
            may_mark: false,
            may_need_entry: false,
            entry_at: Instant::START,
            marker_incident: None,
            failed_samples: 0,
            sample_incident: None,
        }
    }

    pub fn sample_if_due(&mut self, ledger: &Ledger, partitions: impl Iterator<Item = i32>, context: &mut Context) {
        if self.asked_ms.is_some() || context.now.steady < self.samples_at {
            return;
        }
        let partitions: Vec<i32> = partitions.collect();
        if !partitions.is_empty() {
            (self.asked_ms, self.samples_at) = (Some(context.now.wall_ms), context.now.steady + SAMPLE_EVERY);
            let responder = self.sampling.responder(ChainAnswer::HighWatermarks);
            let request = KafkaRequest::HighWatermarks(ledger.name.topic.clone(), partitions, responder);
            context.ask(self.sampling, Request::Kafka(request));
        }
    }

    /// Gives the time of the sample. With no count of the partitions, it was of another topic.
    pub fn on_sampled(&mut self, partitions: Option<i32>) -> Option<i64> {
        let counted = self.asked_ms.take().zip(partitions)?;
        (self.counted, self.failed_samples, self.sample_incident) = (Some(counted), 0, None);
        self.on_change();
        Some(counted.0)
    }

    pub fn on_sample_fault(&mut self, fault: &Fault, context: &Context) {
        tracing::warn!(%fault, "the watermark stands still until Kafka gives the ends of the logs");
        (self.asked_ms, self.failed_samples) = (None, self.failed_samples.saturating_add(1));
        if self.failed_samples >= QUIET_FAILED_SAMPLES {
            Incident::record(&mut self.sample_incident, fault, context.now);
        }
    }

    pub fn incidents(&self) -> impl Iterator<Item = &Incident> {
        self.marker_incident.iter().chain(&self.sample_incident)
    }

    /// Call it when the head changes.
    pub fn on_change(&mut self) {
        (self.may_mark, self.may_need_entry) = (true, true);
    }

    /// Writes the next marker, if the head shows one due. If there is none, it goes on with the earlier periods.
    pub fn mark(&mut self, ledger: &Ledger, context: &mut Context) {
        let is_free = !self.is_marking && context.budget.store_requests.free() > 0;
        if !is_free || context.now.steady < self.marks_at || !std::mem::take(&mut self.may_mark) {
            return;
        }
        let watermark_ms = ledger
            .head
            .as_ref()
            .zip(self.counted)
            .and_then(|(head, (counted_ms, partitions))| Some(head.watermark_ms(partitions)?.min(counted_ms)));
        let request =
            watermark_ms.and_then(|watermark_ms| match marking::due(ledger, watermark_ms, &context.settings) {
                Some((key, end_ms)) => Some(self.create(key, Some(end_ms))),
                None => self.request_for_earlier(ledger, watermark_ms, context),
            });
        self.is_marking = request.is_some();
        match request {
            Some(request) => context.ask(self.marking, Request::Store(request)),
            None => self.marker_incident = None,
        }
    }

    fn request_for_earlier(&mut self, ledger: &Ledger, watermark_ms: i64, context: &Context) -> Option<StoreRequest> {
        let (periods, topic, now) = (context.settings.periods(), &ledger.name.topic, context.now.steady);
        let due_ms = marking::due_earlier(ledger, watermark_ms, &context.settings);
        // Another worker may have finished it first.
        self.earlier.take_if(|pass| due_ms.as_ref().is_none_or(|due_ms| due_ms.start >= pass.ends_ms.end));
        if self.earlier.is_none() && now >= self.lists_at {
            self.earlier = Some(EarlierPeriods::new(due_ms?, periods.topic_prefix(topic)));
        }
        Some(match self.earlier.as_ref()?.next_step()? {
            Step::Mark { time_ms } => self.create(periods.marker_key(topic, time_ms)?, None),
            Step::List { prefix, after } => {
                let responder = self.marking.responder(|keys| ChainAnswer::Marking(MarkingAnswer::Listed(keys)));
                StoreRequest::ListAfter { prefix: prefix.to_owned(), after: after.to_owned(), responder }
            }
        })
    }

    fn create(&self, key: String, end_ms: Option<i64>) -> StoreRequest {
        let responder = self.marking.responder(move |_| ChainAnswer::Marking(MarkingAnswer::Marked { end_ms }));
        StoreRequest::Create { key, bytes: Bytes::new(), responder }
    }

    pub fn on_marking(&mut self, answer: MarkingAnswer, ledger: &mut Ledger, context: &mut Context) {
        context.totals.markers_written += u64::from(matches!(answer, MarkingAnswer::Marked { .. }));
        match (answer, &mut self.earlier) {
            (MarkingAnswer::Marked { end_ms: Some(end_ms) }, _) => ledger.news.marked_ms = end_ms,
            (MarkingAnswer::Marked { end_ms: None }, Some(earlier)) => earlier.on_marked(),
            (MarkingAnswer::Listed(keys), Some(earlier)) => {
                if let Err(fault) = earlier.on_listed(&keys, context.settings.periods()) {
                    return self.on_marker_fault(&fault, context);
                }
            }
            (_, None) => {}
        }
        if let Some(done) = self.earlier.take_if(|earlier| earlier.next_step().is_none()) {
            tracing::info!(topic = %ledger.name, pages = done.pages, "the earlier periods that are complete have their markers");
            ledger.news.earlier_marked_ms = done.ends_ms.end;
            self.lists_at = context.now.steady + REST_PER_PAGE * done.pages;
        }
        (self.is_marking, self.marker_incident) = (false, None);
        self.on_change();
    }

    pub fn on_marker_fault(&mut self, fault: &Fault, context: &mut Context) {
        tracing::warn!(%fault, "markers could not be written; that is tried again");
        (self.is_marking, self.may_mark) = (false, true);
        self.marks_at = context.after_about(RETRY_AFTER);
        Incident::record(&mut self.marker_incident, fault, context.now);
    }

    /// Whether markers need an entry from this worker though it has no batch. Ask only while none is queued.
    pub fn take_need_for_entry(&mut self, ledger: &Ledger, context: &Context) -> bool {
        let now = context.now.steady;
        let is_needed = now >= self.entry_at
            && (!self.is_marking || self.earlier.is_some())
            && std::mem::take(&mut self.may_need_entry)
            && marking::is_head_behind(ledger, &context.settings);
        if is_needed {
            self.entry_at = now + ENTRY_EVERY;
        }
        is_needed
    }
}
