//! Writing one ledger. Each closed batch is declared and wholly published before the next is declared.
//!
//! The writer knows nothing of how its batches were read.

pub(crate) mod account;
mod entry;
mod ledger;
pub(crate) mod marking;
mod race;

use std::collections::VecDeque;
use std::sync::Arc;

use s3sink_api::report::Reason;
use s3sink_ledger::{EntryShortfall, Fault, MAX_ENTRY_BYTES, Standing};

pub(crate) use self::ledger::Ledger;
use self::race::{PAUSE_AFTER_LOSS, Race};
use crate::batch::{Batch, BatchRange, Stage};
use crate::context::Context;
use crate::guard::Guard;
use crate::incident::Incident;
use crate::jumps;
use crate::message::{Attempt, BatchAnswer, BatchId, Request, StoreRequest};
use crate::restart::Restart;
use crate::time::Instant;

const QUIET_LOST_RACES: u32 = 200;

pub(crate) struct LedgerWriter {
    /// That of all the batches.
    pub attempt: Attempt,
    /// Closed batches, oldest first.
    pub queue: VecDeque<Batch>,
    /// When the first batch became the first.
    moved_at: Instant,
    /// What the first batch's latest entry says, and how many of its records are late.
    declared: Option<(Standing, u64)>,
    /// Others were writing when the worker last looked, so the head has most likely moved since.
    is_contended: bool,
    must_look: bool,
    race: Race,
    /// Only a sabotaged engine keeps the head that its first attempt followed.
    first_base: Option<Option<Arc<Standing>>>,
    pub incident: Option<Incident>,
}

impl LedgerWriter {
    pub fn new(attempt: Attempt) -> Self {
        Self {
            attempt,
            queue: VecDeque::new(),
            moved_at: Instant::START,
            declared: None,
            is_contended: false,
            must_look: false,
            race: Race::default(),
            first_base: None,
            incident: None,
        }
    }

    /// Since when the first batch has got no further.
    pub fn waiting_since(&self) -> Option<Instant> {
        self.queue.front().map(|batch| batch.heard_at.max(self.moved_at))
    }

    /// While it is, a look at the ledger could take the worker's own entry for another's.
    pub fn is_in_entry(&self) -> bool {
        self.queue.front().is_some_and(Batch::is_declared)
    }

    /// Whether the first batch waits for nothing but a look at the ledger.
    pub fn wants_head(&self, ledger: &Ledger, context: &Context) -> bool {
        self.is_ready(context) && self.doubts_head(ledger, context)
    }

    pub fn on_head(&mut self, is_newer: bool) {
        (self.is_contended, self.must_look) = (is_newer, false);
    }

    /// Puts a range with no objects into the first marker that can take it, behind the partition's `last` batch.
    pub fn queue_marker(
        &mut self,
        (partition, range): (i32, BatchRange),
        shortfall: Option<EntryShortfall>,
        last: Option<BatchId>,
        context: &mut Context,
    ) -> BatchId {
        let first = self.queue.iter().position(|batch| Some(batch.id) == last).map_or(0, |at| at + 1);
        let takes_it = |batch: &Batch| {
            let is_compatible = shortfall.is_none() || batch.shortfall.is_none() || batch.shortfall == shortfall;
            batch.is_marker() && batch.stage == Stage::Closed && is_compatible
        };
        let at = (first..self.queue.len()).find(|&at| takes_it(&self.queue[at])).unwrap_or_else(|| {
            self.queue.push_back(Batch::marker(self.attempt, context));
            self.queue.len() - 1
        });
        let marker = &mut self.queue[at];
        marker.ranges.insert(partition, range);
        marker.shortfall = marker.shortfall.take().or(shortfall);
        marker.id
    }

    /// An entry that moves no partition still passes on what the worker knows.
    pub fn queue_empty_entry(&mut self, context: &mut Context) {
        self.queue.push_back(Batch::marker(self.attempt, context));
    }

    /// Takes the first batch towards being the ledger's next entry. Declares nothing that would miss the deadline,
    /// and nothing while the head `is_being_read`.
    pub fn advance(
        &mut self,
        ledger: &mut Ledger,
        is_being_read: bool,
        deadline: Option<Instant>,
        context: &mut Context,
    ) -> Result<(), Restart> {
        self.race.is_urgent = deadline.is_some();
        let may_declare = !is_being_read && self.is_ready(context) && !self.doubts_head(ledger, context);
        let Some(batch) = self.queue.front_mut() else { return Ok(()) };
        match batch.stage {
            Stage::Closed | Stage::Checked
                if !context.budget.has_time_for(batch.backlog(), context.now.steady, deadline) =>
            {
                let partition = &ledger.name;
                tracing::info!(%partition, "there is no time to publish; the next worker reads on from what is stored");
                return Err(Restart::Afresh);
            }
            // Dead letters reach their topic first, because a replay does not send them.
            Stage::Closed if batch.forwards_out == 0 => batch.check_topic(&ledger.name.topic, deadline, context),
            Stage::Checked if may_declare && context.budget.may_upload(batch.summary.entry_bytes) => {
                self.declare(ledger, context)?
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives the first batch once it is wholly published. Its entry is the head from then on.
    ///
    /// `owned` is how many of the ledger's partitions the worker has.
    pub fn pop_published(&mut self, ledger: &mut Ledger, owned: usize, context: &mut Context) -> Option<Batch> {
        let is_hasty = self.queue.len() > 1 && !Guard::PublishBeforeDeclaring.holds();
        let batch = self.queue.pop_front_if(|batch| batch.is_published() || (is_hasty && batch.is_sent()));
        if batch.is_some() || self.queue.is_empty() {
            self.moved_at = context.now.steady;
        }
        let batch = batch?;
        let (standing, late_records) = self.declared.take().expect("a batch is declared before it is published");
        ledger.news.finished.insert(standing.number);
        ledger.news.finished.retain(|entry| standing.unfinished.contains(entry));
        for (partition, range) in &batch.ranges {
            ledger.news.inherited.remove(partition);
            ledger.news.ignored_resets.remove(partition);
            range.jump.iter().for_each(|(jump, records)| jumps::announce(jump, *records, &mut context.totals));
        }
        self.race.on_won(context.now.steady, standing.positions.len() > owned);
        ledger.head = Some(Arc::new(standing));
        self.must_look = self.is_contended;
        (self.first_base, self.incident) = (None, None);
        account::for_published(&batch, late_records, &ledger.name, context);
        Some(batch)
    }

    /// Another worker has the number. Behind its entry there may be room for this one, if the ledger is a topic's.
    pub fn on_taken(&mut self, ledger: &Ledger, context: &mut Context) -> Result<(), Restart> {
        let Some(batch) = self.queue.front_mut().filter(|_| ledger.is_shared()) else {
            tracing::info!(partition = %ledger.name, "another worker declared the next batch first");
            return Err(Restart::Afresh);
        };
        (batch.stage, batch.heard_at) = (Stage::Checked, context.now.steady);
        self.must_look = true;
        self.race.on_lost(context.now.steady, context.after_about(PAUSE_AFTER_LOSS));
        if self.race.losses >= QUIET_LOST_RACES {
            let message = format!(
                "other workers keep taking the next entry of {}'s ledger first; \
                 flush less often, or run fewer workers",
                ledger.name
            );
            Incident::record(&mut self.incident, &Fault::new(Reason::NoProgress, message), context.now);
        }
        Ok(())
    }

    fn is_ready(&self, context: &Context) -> bool {
        let is_checked = self.queue.front().is_some_and(|batch| batch.stage == Stage::Checked && !batch.is_in_job);
        is_checked && self.race.may_try(self.moved_at, context.now)
    }

    fn doubts_head(&self, ledger: &Ledger, context: &Context) -> bool {
        self.must_look || (ledger.is_head_stale(context.now) && Guard::FreshHead.holds())
    }

    fn declare(&mut self, ledger: &mut Ledger, context: &mut Context) -> Result<(), Fault> {
        let Some(batch) = self.queue.front_mut() else { return Ok(()) };
        // If this entry is not created, the head is read again.
        ledger.head_seen = context.now;
        let base = match Guard::FreshPositions.holds() {
            true => &ledger.head,
            false => self.first_base.get_or_insert_with(|| ledger.head.clone()),
        };
        let mut standing = entry::standing(batch, ledger, base.as_deref(), &context.settings);
        let late_records = marking::note_periods(&mut standing, batch, ledger, context);
        let bytes = entry::bytes(batch, ledger, &standing, &context.settings);
        if bytes.len() > MAX_ENTRY_BYTES {
            let (objects, partitions) = (batch.summary.objects, standing.positions.len());
            let message = format!(
                "a batch of {} with {objects} objects and {partitions} partitions is too large for a ledger entry; \
                 lower flush.records, or use fewer folders",
                ledger.name
            );
            return Err(Fault::new(Reason::EncodingFailed, message));
        }
        let request = StoreRequest::Create {
            key: ledger.key(standing.number, &context.settings),
            bytes,
            responder: batch.responder(BatchAnswer::Declared),
        };
        self.declared = Some((standing, late_records));
        batch.stage = if Guard::DeclareBeforePublishing.holds() { Stage::Declaring } else { Stage::Publishing };
        batch.request(Request::Store(request), context);
        Ok(())
    }
}
