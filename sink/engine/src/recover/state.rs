//! What recovery has found, and where the partition goes on from there. Each choice leaves a jump for the user to see.

use std::ops::Range;
use std::sync::Arc;

use s3sink_api::report::JumpReason;
use s3sink_api::spec::{OnOffsetLoss, StartFrom};
use s3sink_ledger::{Author, Entry, Kind, Offset, TopicFile};

use crate::batch::Batch;
use crate::context::Context;
use crate::guard::Guard;
use crate::ingest::Resumption;
use crate::jumps::{announce, jump};
use crate::message::{Attempt, LogState};
use crate::restart::{ReplayOutcome, Restart};
use crate::settings::Settings;
use crate::stop::Stop;
use crate::writer::{Head, Ledger};

pub(super) struct RecoveredState {
    pub ledger: Ledger,
    pub file: Arc<TopicFile>,
    pub log: LogState,
    /// The group's offset, and who committed it.
    commit: Option<(Offset, Author)>,
    from: StartFrom,
    /// The worker saw the log cut, though it may have grown again.
    was_cut: bool,
    head: Option<HeadState>,
}

struct HeadState {
    kind: Kind,
    start: Offset,
    is_committed: bool,
    /// It names another group, or lacks the id that the topic has been given.
    is_outdated: bool,
    replayed: Option<ReplayOutcome>,
}

impl RecoveredState {
    pub fn new(ledger: Ledger, file: Arc<TopicFile>, log: LogState, was_cut: bool, settings: &Settings) -> Self {
        let author = |metadata| Author::of(metadata, &ledger.id, [&ledger.topic_id, &ledger.live_topic_id]);
        let commit = log.committed.as_ref().map(|(offset, metadata)| (*offset, author(metadata)));
        Self { ledger, file, log, commit, from: settings.kafka.start.from, was_cut, head: None }
    }

    pub fn set_head(&mut self, entry: &Entry, replayed: Option<&ReplayOutcome>, settings: &Settings) {
        let Entry { number, end, leader_epoch, .. } = *entry;
        self.ledger.head = Some(Head { number, end, leader_epoch, has_objects: !entry.objects.is_empty() });
        self.ledger.jumps = entry.jumps.as_slice().into();
        self.head = Some(HeadState {
            kind: entry.kind,
            start: entry.start,
            is_committed: self.commit == Some((entry.end, Author::Sink(entry.number))),
            is_outdated: entry.group_id != settings.group_id || entry.live_topic_id != self.ledger.later_topic_id(),
            replayed: replayed.filter(|replayed| replayed.token == entry.token).cloned(),
        });
    }

    pub fn set_replayed(&mut self, outcome: ReplayOutcome) {
        if let Some(head) = &mut self.head {
            head.replayed = Some(outcome);
        }
    }

    pub fn is_head_published(&self) -> bool {
        self.ledger.head.is_none_or(|head| !head.has_objects)
            || self.head.as_ref().is_some_and(|head| head.is_committed || head.replayed.is_some())
    }

    pub fn is_cut(&self) -> bool {
        self.ledger.head.is_some_and(|head| self.was_cut || head.end > self.log.end)
    }

    pub fn position(&self) -> Offset {
        let known = self.ledger.end().max(self.committed().map(|(offset, _)| offset));
        known.or(self.first_offset()).unwrap_or(self.log.start)
    }

    /// Any position that the ledger lacks is declared, as an entry with no objects, before it is read from.
    pub fn resume(mut self, attempt: Attempt, context: &mut Context) -> Resumption {
        let (position, is_cut) = (self.position(), self.is_cut());
        let reset_to = self.commit.filter(|&(_, author)| author == Author::Foreign).map(|(offset, _)| offset);
        let mut markers = Vec::new();
        let mut shortfall = None;
        let mut needs_commit = false;

        if let (Some(end), Some(head)) = (self.ledger.end(), self.head.take()) {
            shortfall = head.replayed.filter(|replayed| !replayed.shortfall.is_empty()).map(|replayed| {
                let mut marker = Batch::marker(Kind::Shortfall, end, end, attempt, context);
                let jump = jump(&self.ledger.partition, JumpReason::Shortfall, head.start, end, context.now);
                marker.shortfall = replayed.shortfall;
                marker.jump = Some((jump, replayed.lost_records));
                marker
            });
            // The log may grow past the position again, so the cut is remembered until someone moves the offset.
            if head.kind == Kind::LogCut && reset_to.is_none_or(|offset| offset < end) {
                return self.end_after(Vec::new(), Stop::log_cut(end).into());
            }
            if is_cut && head.kind != Kind::LogCut {
                // One entry says both, so that no crash can leave the cut out.
                let mut marker = shortfall.unwrap_or_else(|| Batch::marker(Kind::LogCut, end, end, attempt, context));
                marker.kind = Kind::LogCut;
                return self.end_after(vec![marker], Stop::log_cut(end).into());
            }
            if position > end || head.kind == Kind::LogCut {
                markers.push(self.gap(Kind::Moved, JumpReason::OffsetMoved, end..position, attempt, context));
            } else if head.is_outdated {
                markers.push(Batch::marker(Kind::Takeover, end, end, attempt, context));
            }
            if let Some(offset) = reset_to.filter(|&offset| offset < end) {
                let jump = jump(&self.ledger.partition, JumpReason::ResetIgnored, offset, end, context.now);
                announce(&jump, 0, &mut context.totals);
                self.ledger.add_jump(&jump);
            }
            needs_commit = !head.is_committed && position == end;
        } else if self.log.topic_id.is_unknown() && !self.file.topic_id.is_unknown() {
            let restart = Restart::no_topic_id(&self.ledger.partition);
            return self.end_after(Vec::new(), restart);
        } else {
            markers.push(self.beginning(position, attempt, context));
        }

        let stop = if position > self.log.end {
            Some(Stop::beyond_log(position, self.log.end))
        } else if position < self.log.start && context.settings.on_offset_loss == OnOffsetLoss::Stop {
            Some(Stop::offset_loss(position, self.log.start))
        } else {
            None
        };
        if stop.is_some() {
            // A position that cannot be read from stays out of the ledger, so that it can still be corrected.
            markers.clear();
        } else if position < self.log.start {
            let lost = position..self.log.start;
            markers.push(self.gap(Kind::OffsetLoss, JumpReason::OffsetLoss, lost, attempt, context));
        }

        let markers: Vec<_> = shortfall.into_iter().chain(markers).collect();
        let needs_commit = needs_commit && markers.is_empty();
        Resumption { ledger: self.ledger, markers, ending: stop.map(Restart::Stop), needs_commit }
    }

    fn end_after(self, markers: Vec<Batch>, restart: Restart) -> Resumption {
        Resumption { ledger: self.ledger, markers, ending: Some(restart), needs_commit: false }
    }

    /// The group's offset, if it has a say.
    fn committed(&self) -> Option<(Offset, Author)> {
        self.commit.filter(|(_, author)| match author {
            Author::Sink(_) | Author::OtherScope | Author::Foreign => true,
            Author::OtherLedger => {
                (self.from == StartFrom::Committed && self.head.is_none()) || !Guard::LedgerInCommit.holds()
            }
            Author::Unrelated => false,
        })
    }

    /// Where `kafka.start` put the partition.
    fn first_offset(&self) -> Option<Offset> {
        self.file.start_of(&self.ledger.topic_id, self.ledger.partition.index)
    }

    fn gap(
        &self,
        kind: Kind,
        reason: JumpReason,
        gap: Range<Offset>,
        attempt: Attempt,
        context: &mut Context,
    ) -> Batch {
        let mut marker = Batch::marker(kind, gap.start, gap.end, attempt, context);
        if !gap.is_empty() {
            let jump = jump(&self.ledger.partition, reason, gap.start, gap.end, context.now);
            marker.jump = Some((jump, gap.start.distance(gap.end)));
        }
        marker
    }

    fn beginning(&self, position: Offset, attempt: Attempt, context: &mut Context) -> Batch {
        let (first_offset, first_record) = (self.first_offset(), self.log.start.min(position));
        let otherwise = first_offset.unwrap_or(first_record);
        let (reason, from) = match (self.committed(), self.from) {
            (Some(_), StartFrom::Committed) => (JumpReason::GroupOffset, position),
            (Some((_, Author::Foreign)), _) => (JumpReason::GroupOffset, otherwise),
            (Some(_), _) => (JumpReason::UnknownLedger, otherwise),
            (None, StartFrom::Timestamp) if first_offset.is_some() => (JumpReason::Timestamp, first_record),
            (None, _) if first_offset.is_some() => (JumpReason::Latest, first_record),
            (None, _) if self.file.topic_id != self.ledger.topic_id => (JumpReason::TopicRecreated, Offset::ZERO),
            // The partition seems newer than the start, so all that it ever had may have been wanted.
            (None, StartFrom::Latest | StartFrom::Timestamp) => (JumpReason::FirstRecord, Offset::ZERO),
            (None, _) => (JumpReason::FirstRecord, position),
        };
        let kind = if self.committed().is_some() { Kind::Takeover } else { Kind::Start };
        let mut marker = Batch::marker(kind, position, position, attempt, context);
        let jump = jump(&self.ledger.partition, reason, from, position, context.now);
        marker.jump = Some((jump, from.distance(position)));
        marker
    }
}
