//! Writing the markers of the periods that a topic's watermark has passed.

mod earlier;

use std::time::Duration;

use bytes::Bytes;
use s3sink_ledger::Fault;

use self::earlier::{EarlierPeriods, Step};
use crate::context::Context;
use crate::incident::Incident;
use crate::message::{Attempt, ChainAnswer, ChainSerial, MarkingAnswer, Request, StoreRequest};
use crate::time::Instant;
use crate::watermark::Watermark;
use crate::writer::{Ledger, marking};

/// Partitions pass the end of a period one by one, and most are to share an entry.
const ENTRY_EVERY: Duration = Duration::from_secs(3);
const RETRY_AFTER: Duration = Duration::from_secs(10);
/// A long grace over short periods would otherwise have the topic's objects listed without a pause.
const REST_PER_PAGE: Duration = Duration::from_secs(1);

pub(crate) struct MarkerWriter {
    pub attempt: Attempt,
    /// A marker is being written, or objects are being listed.
    is_marking: bool,
    marks_at: Instant,
    earlier: Option<EarlierPeriods>,
    lists_at: Instant,
    /// Something has changed that could make a marker due, or an entry.
    may_mark: bool,
    may_need_entry: bool,
    entry_at: Instant,
    pub incident: Option<Incident>,
}

impl MarkerWriter {
    pub fn new(chain: ChainSerial, context: &mut Context) -> Self {
        Self {
            attempt: context.new_attempt(chain, None),
            is_marking: false,
            marks_at: Instant::START,
            earlier: None,
            lists_at: Instant::START,
            may_mark: false,
            may_need_entry: false,
            entry_at: Instant::START,
            incident: None,
        }
    }

    /// Call it when the head or the watermark changes.
    pub fn on_change(&mut self) {
        (self.may_mark, self.may_need_entry) = (true, true);
    }

    /// Writes the next marker, if the head shows one due. If there is none, it goes on with the earlier periods.
    pub fn mark(&mut self, watermark: &Watermark, ledger: &Ledger, context: &mut Context) {
        let is_free = !self.is_marking && context.budget.store_requests.free() > 0;
        if !is_free || context.now.steady < self.marks_at || !std::mem::take(&mut self.may_mark) {
            return;
        }
        let watermark_ms = watermark.time_ms(ledger);
        let request =
            watermark_ms.and_then(|watermark_ms| match marking::due(ledger, watermark_ms, &context.settings) {
                Some((key, end_ms)) => Some(self.create(key, Some(end_ms))),
                None => self.request_for_earlier(ledger, watermark_ms, context),
            });
        self.is_marking = request.is_some();
        match request {
            Some(request) => context.ask(self.attempt, Request::Store(request)),
            None => self.incident = None,
        }
    }

    fn request_for_earlier(&mut self, ledger: &Ledger, watermark_ms: i64, context: &Context) -> Option<StoreRequest> {
        let (periods, now) = (context.settings.periods(&ledger.name.topic), context.now.steady);
        let due_ms = marking::due_earlier(ledger, watermark_ms, &context.settings);
        // Another worker may have finished it first.
        self.earlier.take_if(|pass| due_ms.as_ref().is_none_or(|due_ms| due_ms.start >= pass.ends_ms.end));
        if self.earlier.is_none() && now >= self.lists_at {
            self.earlier = Some(EarlierPeriods::new(due_ms?, periods.topic_prefix()));
        }
        Some(match self.earlier.as_ref()?.next_step()? {
            Step::Mark { time_ms } => self.create(periods.marker_key(time_ms)?, None),
            Step::List { prefix, after } => {
                let responder = self.attempt.responder(|keys| ChainAnswer::Marking(MarkingAnswer::Listed(keys)));
                StoreRequest::ListAfter { prefix: prefix.to_owned(), after: after.to_owned(), responder }
            }
        })
    }

    fn create(&self, key: String, end_ms: Option<i64>) -> StoreRequest {
        let responder = self.attempt.responder(move |_| ChainAnswer::Marking(MarkingAnswer::Marked { end_ms }));
        StoreRequest::Create { key, bytes: Bytes::new(), responder }
    }

    pub fn on_answer(&mut self, answer: MarkingAnswer, ledger: &mut Ledger, context: &mut Context) {
        context.totals.markers_written += u64::from(matches!(answer, MarkingAnswer::Marked { .. }));
        match (answer, &mut self.earlier) {
            (MarkingAnswer::Marked { end_ms: Some(end_ms) }, _) => ledger.news.marked_ms = end_ms,
            (MarkingAnswer::Marked { end_ms: None }, Some(earlier)) => earlier.on_marked(),
            (MarkingAnswer::Listed(keys), Some(earlier)) => {
                if let Err(fault) = earlier.on_listed(&keys, context.settings.periods(&ledger.name.topic)) {
                    return self.on_fault(&fault, context);
                }
            }
            (_, None) => {}
        }
        if let Some(done) = self.earlier.take_if(|earlier| earlier.next_step().is_none()) {
            tracing::info!(topic = %ledger.name, pages = done.pages, "the earlier periods that are complete have their markers");
            ledger.news.earlier_marked_ms = done.ends_ms.end;
            self.lists_at = context.now.steady + REST_PER_PAGE * done.pages;
        }
        (self.is_marking, self.incident) = (false, None);
        self.on_change();
    }

    pub fn on_fault(&mut self, fault: &Fault, context: &mut Context) {
        tracing::warn!(%fault, "markers could not be written; that is tried again");
        (self.is_marking, self.may_mark) = (false, true);
        self.marks_at = context.after_about(RETRY_AFTER);
        Incident::record(&mut self.incident, fault, context.now);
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
