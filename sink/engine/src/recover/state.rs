//! What recovery has found, and where the partition goes on from there. Each choice leaves a jump for the user to see.

use std::ops::Range;

use s3sink_api::report::{Jump, JumpReason};
use s3sink_api::spec::{OnOffsetLoss, StartFrom};
use s3sink_ledger::{Author, EntryShortfall, Kind, Offset, PartitionId};

use crate::batch::BatchRange;
use crate::context::Context;
use crate::guard::Guard;
use crate::jumps::jump;
use crate::message::LogState;
use crate::restart::{RecoveryHints, ReplayOutcome, Restart};
use crate::settings::Settings;
use crate::stop::Stop;
use crate::writer::Ledger;

pub(crate) struct RecoveredState<'a> {
    partition: &'a PartitionId,
    ledger: &'a Ledger,
    log: &'a LogState,
    hints: &'a RecoveryHints,
    /// The group's offset, and who committed it.
    commit: Option<(Offset, Author)>,
    from: StartFrom,
}

/// Where recovery has put a partition.
#[derive(Default)]
pub(crate) struct Resumption {
    /// They are declared before any record is read.
    pub markers: Vec<BatchRange>,
    /// It goes with the first of them.
    pub shortfall: Option<EntryShortfall>,
    /// If there is one, no record is read at all.
    pub ending: Option<Restart>,
    pub ignored_reset: Option<Jump>,
    /// The group's offset does not settle the partition's last entry yet.
    pub needs_commit: bool,
}

impl<'a> RecoveredState<'a> {
    pub fn new(
        partition: &'a PartitionId,
        ledger: &'a Ledger,
        log: &'a LogState,
        hints: &'a RecoveryHints,
        settings: &Settings,
    ) -> Self {
        let author = |metadata| Author::of(metadata, &ledger.id, [&ledger.topic_id, &ledger.live_topic_id]);
        let commit = log.committed.as_ref().map(|(offset, metadata)| (*offset, author(metadata)));
        Self { partition, ledger, log, hints, commit, from: settings.kafka.start.from }
    }

    /// Whether the group's commit settles the entry that last moved the partition.
    pub fn is_committed(&self) -> bool {
        let declared = self.ledger.declared(self.partition.index);
        declared.is_some_and(|position| self.commit == Some((position.next, Author::Sink(position.entry))))
    }

    /// What came of replaying that entry, and where the partition's range in it starts.
    pub fn replayed(&self) -> Option<&(ReplayOutcome, Offset)> {
        let entry = self.ledger.declared(self.partition.index)?.entry;
        (self.hints.replayed.as_ref()).filter(|(it, _)| it.entry == entry && it.topic_id == self.ledger.live_topic_id)
    }

    pub fn position(&self) -> Offset {
        let known = self.end().max(self.committed().map(|(offset, _)| offset));
        known.or(self.first_offset()).unwrap_or(self.log.start)
    }

    /// Any position that the ledger lacks is declared, as a range with no objects, before it is read from.
    pub fn resume(&self, context: &Context) -> Resumption {
        let (position, mut resumption) = (self.position(), Resumption::default());
        let reset_to = self.commit.filter(|&(_, author)| author == Author::Foreign).map(|(offset, _)| offset);
        let mut markers = Vec::new();

        if let Some(last) = self.ledger.position(self.partition.index) {
            let (end, is_cut) = (last.next, self.hints.saw_cut(self.log) || last.next > self.log.end);
            if let Some((replayed, start)) = self.replayed().filter(|(replayed, _)| !replayed.shortfall.is_empty()) {
                let jump = Some((
                    jump(self.partition, JumpReason::Shortfall, *start, end, context.now),
                    replayed.lost_records,
                ));
                resumption.markers.push(BatchRange { jump, ..BatchRange::new(Kind::Shortfall, end, end) });
                resumption.shortfall =
                    Some(EntryShortfall { entry: replayed.entry, objects: replayed.shortfall.clone() });
            }
            // The log may grow past the position again, so the cut is remembered until someone moves the offset.
            if last.kind == Kind::LogCut && reset_to.is_none_or(|offset| offset < end) {
                return Resumption::ending(Stop::log_cut(end).into());
            }
            if is_cut && last.kind != Kind::LogCut {
                // One entry says both, so that no crash can leave the cut out.
                let jump = resumption.markers.pop().and_then(|shortfall| shortfall.jump);
                let markers = vec![BatchRange { jump, ..BatchRange::new(Kind::LogCut, end, end) }];
                return Resumption { markers, ending: Some(Stop::log_cut(end).into()), ..resumption };
            }
            if position > end || last.kind == Kind::LogCut {
                markers.push(self.gap(Kind::Moved, JumpReason::OffsetMoved, end..position, context));
            } else if last.kind == Kind::Closed || self.is_head_outdated(&context.settings) {
                markers.push(BatchRange::new(Kind::Takeover, end, end));
            }
            resumption.ignored_reset = (reset_to.filter(|&offset| offset < end))
                .map(|offset| jump(self.partition, JumpReason::ResetIgnored, offset, end, context.now));
            resumption.needs_commit = !self.is_committed() && position == end;
        } else if self.log.topic_id.is_unknown() && !self.ledger.file.topic_id.is_unknown() {
            return Resumption::ending(Restart::no_topic_id(&self.partition.topic));
        } else {
            markers.push(self.beginning(position, context));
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
            markers.push(self.gap(Kind::OffsetLoss, JumpReason::OffsetLoss, position..self.log.start, context));
        }

        resumption.markers.extend(markers);
        resumption.needs_commit &= resumption.markers.is_empty();
        Resumption { ending: stop.map(Restart::Stop), ..resumption }
    }

    fn end(&self) -> Option<Offset> {
        self.ledger.position(self.partition.index).map(|position| position.next)
    }

    /// Whether it names another group, or lacks the id that the topic has been given.
    fn is_head_outdated(&self, settings: &Settings) -> bool {
        (self.ledger.head.as_ref()).is_some_and(|head| {
            head.group_id != settings.group_id || head.live_topic_id != self.ledger.later_topic_id()
        })
    }

    /// The group's offset, if it has a say.
    fn committed(&self) -> Option<(Offset, Author)> {
        self.commit.filter(|(_, author)| match author {
            Author::Sink(_) | Author::OtherScope | Author::Foreign => true,
            Author::OtherLedger => {
                (self.from == StartFrom::Committed && self.end().is_none()) || !Guard::LedgerInCommit.holds()
            }
            Author::Unrelated => false,
        })
    }

    /// Where `kafka.start` put the partition.
    fn first_offset(&self) -> Option<Offset> {
        self.ledger.file.start_of(&self.ledger.topic_id, self.partition.index)
    }

    fn gap(&self, kind: Kind, reason: JumpReason, gap: Range<Offset>, context: &Context) -> BatchRange {
        let mut marker = BatchRange::new(kind, gap.start, gap.end);
        if !gap.is_empty() {
            let jump = jump(self.partition, reason, gap.start, gap.end, context.now);
            marker.jump = Some((jump, gap.start.distance(gap.end)));
        }
        marker
    }

    fn beginning(&self, position: Offset, context: &Context) -> BatchRange {
        let (first_offset, first_record) = (self.first_offset(), self.log.start.min(position));
        let otherwise = first_offset.unwrap_or(first_record);
        let (reason, from) = match (self.committed(), self.from) {
            (Some(_), StartFrom::Committed) => (JumpReason::GroupOffset, position),
            (Some((_, Author::Foreign)), _) => (JumpReason::GroupOffset, otherwise),
            (Some(_), _) => (JumpReason::UnknownLedger, otherwise),
            (None, StartFrom::Timestamp) if first_offset.is_some() => (JumpReason::Timestamp, first_record),
            (None, _) if first_offset.is_some() => (JumpReason::Latest, first_record),
            (None, _) if self.ledger.file.topic_id != self.ledger.topic_id => {
                (JumpReason::TopicRecreated, Offset::ZERO)
            }
            // The partition seems newer than the start, so all that it ever had may have been wanted.
            (None, StartFrom::Latest | StartFrom::Timestamp) => (JumpReason::FirstRecord, Offset::ZERO),
            (None, _) => (JumpReason::FirstRecord, position),
        };
        let kind = if self.committed().is_some() { Kind::Takeover } else { Kind::Start };
        let mut marker = BatchRange::new(kind, position, position);
        let jump = jump(self.partition, reason, from, position, context.now);
        marker.jump = Some((jump, from.distance(position)));
        marker
    }
}

impl Resumption {
    fn ending(restart: Restart) -> Self {
        Self { ending: Some(restart), ..Self::default() }
    }
}
