//! Where a partition goes on, once its head is known to be published.

use s3sink_api::spec::OnOffsetLoss;

use super::batch::Batch;
use super::context::Context;
use super::exit::Exit;
use super::ledger::{CommitNote, Entry, Kind, Shortfall};
use super::message::LogState;
use super::publish::{Head, Ledger};
use super::run::Run;

pub(super) struct Facts {
    pub ledger: Ledger,
    pub log: LogState,
    /// From the topic file.
    pub first_offset: Option<i64>,
    pub head: Option<HeadFacts>,
}

pub(super) struct HeadFacts {
    pub kind: Kind,
    pub is_committed: bool,
    pub shortfall: Vec<Shortfall>,
}

impl Facts {
    pub fn set_head(&mut self, entry: &Entry, facts: HeadFacts) {
        self.ledger.head = Some(Head { number: entry.number, end: entry.end, has_objects: !entry.objects.is_empty() });
        self.head = Some(facts);
    }

    pub fn commit_note(&self) -> Option<CommitNote> {
        CommitNote::parse(&self.log.committed.as_ref()?.1)
    }

    /// The group's offset, unless it belongs to an earlier topic of this name.
    fn committed(&self) -> Option<i64> {
        let is_of_another_topic = self.commit_note().is_some_and(|note| note.topic_id != self.log.topic_id);
        self.log.committed.as_ref().map(|&(offset, _)| offset).filter(|_| !is_of_another_topic)
    }

    pub fn position(&self) -> i64 {
        let known = self.ledger.head.map(|head| head.end).max(self.committed());
        known.or(self.first_offset).unwrap_or(self.log.start)
    }

    /// Any position that the ledger lacks is declared, as an entry with no objects, before it is read from.
    pub fn resume(mut self, context: &mut Context) -> Result<Run, Exit> {
        let (position, partition) = (self.position(), self.ledger.partition.clone());
        let reset_to = self.committed().filter(|_| self.commit_note().is_none());
        let mut marks = Vec::new();

        match (self.ledger.head, &mut self.head) {
            (Some(head), Some(facts)) => {
                if !facts.shortfall.is_empty() {
                    let mut mark = Batch::mark(Kind::Shortfall, head.end, head.end, context);
                    mark.shortfall = std::mem::take(&mut facts.shortfall);
                    marks.push(mark);
                }
                let was_cut = facts.kind == Kind::LogCut;
                // The log may grow past the position again, so the cut is remembered until someone moves the offset.
                if was_cut && reset_to.is_none_or(|offset| offset < head.end) {
                    return Ok(Run::new(self.ledger, marks, Some(Exit::log_cut(head.end)), context));
                }
                if head.end > self.log.end && !was_cut {
                    marks.push(Batch::mark(Kind::LogCut, head.end, head.end, context));
                    return Ok(Run::new(self.ledger, marks, Some(Exit::log_cut(head.end)), context));
                }
                if position > head.end || was_cut {
                    tracing::info!(%partition, from = head.end, to = position, "the group's offset was moved forward");
                    marks.push(Batch::mark(Kind::Moved, head.end, position, context));
                } else if let Some(offset) = reset_to.filter(|&offset| offset < head.end) {
                    tracing::warn!(%partition, offset, stored = head.end, "a reset backward is ignored: those records are stored");
                }
            }
            _ => {
                let kind = if self.committed().is_some() { Kind::Takeover } else { Kind::Start };
                marks.push(Batch::mark(kind, position, position, context));
            }
        }

        let stop = if position > self.log.end {
            Some(Exit::beyond_log(position, self.log.end))
        } else if position < self.log.start && context.settings.on_offset_loss == OnOffsetLoss::Stop {
            Some(Exit::offset_loss(position, self.log.start))
        } else {
            None
        };
        if stop.is_some() {
            // A position that cannot be read from stays out of the ledger, so that it can still be corrected.
            marks.retain(|mark| mark.kind == Kind::Shortfall);
        } else if position < self.log.start {
            tracing::error!(%partition, from = position, to = self.log.start, "records were deleted before they were stored");
            marks.push(Batch::mark(Kind::OffsetLoss, position, self.log.start, context));
        }

        let is_moving = self.ledger.head.is_none_or(|head| position > head.end);
        let needs_commit = marks.is_empty() && !is_moving && self.head.is_some_and(|head| !head.is_committed);
        let mut run = Run::new(self.ledger, marks, stop, context);
        if needs_commit {
            run.settle();
        }
        Ok(run)
    }
}
