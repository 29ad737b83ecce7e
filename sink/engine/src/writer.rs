//! Writing one ledger. Each closed batch is declared and wholly published before the next is declared.
//!
//! The writer knows nothing of how its batches were read.

mod account;
mod ledger;

use std::collections::VecDeque;

use s3sink_ledger::Offset;

pub(crate) use self::ledger::{Head, Ledger};
use crate::batch::{Batch, Stage};
use crate::context::Context;
use crate::guard::Guard;
use crate::jumps;
use crate::message::{BatchAnswer, CreateOutcome, KafkaRequest, Listed, Request, StoreRequest};
use crate::restart::Restart;
use crate::time::{Instant, Time};

pub(crate) struct LedgerWriter {
    pub ledger: Ledger,
    /// Closed batches, oldest first.
    pub queue: VecDeque<Batch>,
    /// When the first batch became the first.
    moved_at: Instant,
    has_published: bool,
}

impl LedgerWriter {
    pub fn new(ledger: Ledger, now: Instant) -> Self {
        Self { ledger, queue: VecDeque::new(), moved_at: now, has_published: false }
    }

    /// Where the next batch starts.
    pub fn end(&self) -> Option<Offset> {
        self.queue.back().map(|batch| batch.end).or(self.ledger.end())
    }

    /// Since when the first batch has got no further.
    pub fn waiting_since(&self) -> Option<Instant> {
        self.queue.front().map(|batch| batch.heard_at.max(self.moved_at))
    }

    /// Whether it has finished a batch with objects since this was last asked.
    pub fn take_has_published(&mut self) -> bool {
        std::mem::take(&mut self.has_published)
    }

    /// Takes the first batch towards being the ledger's next entry, and returns whether it has become the head.
    /// Declares nothing that would miss the deadline.
    pub fn advance(&mut self, deadline: Option<Instant>, context: &mut Context) -> Result<bool, Restart> {
        if let Some(batch) = self.queue.front_mut() {
            let now = context.now.steady;
            match batch.stage {
                Stage::Closed | Stage::Checked if !context.budget.has_time_for(batch.backlog(), now, deadline) => {
                    let (partition, from) = (&self.ledger.partition, batch.start.0);
                    tracing::info!(%partition, from, "there is no time to publish; the next worker reads on from here");
                    return Err(Restart::Afresh);
                }
                // Dead letters reach their topic first, because a replay does not send them.
                Stage::Closed if batch.forwards_out == 0 => check_topic(batch, &self.ledger, deadline, context),
                Stage::Checked if !batch.is_in_job && context.budget.may_upload(batch.summary.entry_bytes) => {
                    if self.ledger.is_head_stale(context.now) && Guard::FreshHead.holds() {
                        check_head(batch, &self.ledger, context);
                    } else {
                        declare(batch, &mut self.ledger, context);
                    }
                }
                _ => {}
            }
        }
        let Some(batch) = self.pop_published(context) else { return Ok(false) };
        self.ledger.append(&batch);
        if let Some((jump, records)) = &batch.jump {
            jumps::announce(jump, *records, &mut context.totals);
        }
        Ok(true)
    }

    /// Publishes a batch of objects that the head has declared already, and returns whether they are all there.
    pub fn advance_replay(&mut self, context: &mut Context) -> bool {
        if let Some(batch) = self.queue.front_mut() {
            match batch.stage {
                Stage::Closed => check_topic(batch, &self.ledger, None, context),
                Stage::Checked => batch.stage = Stage::Publishing,
                _ => {}
            }
        }
        self.pop_published(context).is_some()
    }

    fn pop_published(&mut self, context: &mut Context) -> Option<Batch> {
        let batch = self.queue.pop_front_if(|batch| batch.is_published());
        if batch.is_some() || self.queue.is_empty() {
            self.moved_at = context.now.steady;
        }
        let batch = batch?;
        self.has_published |= batch.summary.objects > 0;
        account::for_published(&batch, &self.ledger.partition, context);
        Some(batch)
    }

    /// The partition has seen to it that the topic's id is the ledger's.
    pub fn on_topic_checked(&mut self) {
        if let Some(batch) = self.queue.front_mut() {
            batch.stage = Stage::Checked;
        }
    }

    pub fn on_head_listed(&mut self, asked: Time, listed: Option<Listed>, context: &Context) -> Result<(), Restart> {
        if listed.map(|listed| listed.key) != self.ledger.head_key(&context.settings) {
            tracing::info!(partition = %self.ledger.partition, "the ledger has changed since this worker last saw it");
            return Err(Restart::Afresh);
        }
        self.ledger.head_seen = asked;
        if let Some(batch) = self.queue.front_mut() {
            batch.stage = Stage::Checked;
        }
        Ok(())
    }

    pub fn on_declared(&mut self, outcome: CreateOutcome) -> Result<(), Restart> {
        if outcome == CreateOutcome::Taken && Guard::CreateOnly.holds() {
            tracing::info!(partition = %self.ledger.partition, "another worker declared the next batch first");
            return Err(Restart::Afresh);
        }
        if let Some(batch) = self.queue.front_mut() {
            batch.stage = Stage::Publishing;
        }
        Ok(())
    }
}

/// Asks for the topic's id, once the batch has a permit to publish.
fn check_topic(batch: &mut Batch, ledger: &Ledger, deadline: Option<Instant>, context: &mut Context) {
    batch.permit = context.budget.permit_to_publish(batch.backlog(), context.now.steady, deadline);
    if batch.permit.is_some() {
        batch.stage = Stage::CheckingTopic;
        let responder = batch.responder(BatchAnswer::TopicChecked);
        batch.request(Request::Kafka(KafkaRequest::TopicId(ledger.partition.topic.clone(), responder)), context);
    }
}

fn check_head(batch: &mut Batch, ledger: &Ledger, context: &mut Context) {
    let asked = context.now;
    let responder = batch.responder(move |listed| BatchAnswer::HeadListed(asked, listed));
    batch.stage = Stage::CheckingHead;
    batch.request(
        Request::Store(StoreRequest::FindFirst { prefix: ledger.folder(&context.settings), responder }),
        context,
    );
}

fn declare(batch: &mut Batch, ledger: &mut Ledger, context: &mut Context) {
    // If this entry is not created, the ledger is dropped.
    ledger.head_seen = context.now;
    let request = StoreRequest::Create {
        key: ledger.next_key(&context.settings),
        bytes: ledger.next_entry(batch, &context.settings),
        responder: batch.responder(BatchAnswer::Declared),
    };
    batch.stage = if Guard::DeclareBeforePublishing.holds() { Stage::Declaring } else { Stage::Publishing };
    batch.request(Request::Store(request), context);
}
