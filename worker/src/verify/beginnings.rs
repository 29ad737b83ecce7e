//! Judging how a partition comes into a ledger.

use std::collections::BTreeMap;
use std::sync::Arc;

use s3sink_api::report::{Jump, JumpReason};
use s3sink_api::spec::StartFrom;
use s3sink_engine::LogState;
use s3sink_ledger::{Kind, Offset, PartitionId, Position, Range, TopicFile};

use super::ledgers::Ledger;
use super::tally::Tally;

/// What came before a ledger.
#[derive(Default)]
pub struct Beginnings {
    pub topic_file: Option<Arc<TopicFile>>,
    /// Where the ledger of this name ends that there was before the topic had an id.
    pub before_id: BTreeMap<i32, Position>,
    /// For a topic's ledger, where those of its partitions end.
    pub own_ledgers: BTreeMap<i32, Position>,
    /// Whether the walk should begin at entry 0.
    pub is_listed_whole: bool,
}

/// A partition, in the first entry that was read with a position for it.
pub struct Newcomer<'a> {
    pub partition: PartitionId,
    pub position: &'a Position,
    pub range: Option<&'a Range>,
    /// No entry before this one is unread, so it is here that the partition begins.
    pub is_first: bool,
    pub log: Option<&'a LogState>,
    pub start_from: StartFrom,
}

impl Beginnings {
    pub fn judge(&self, ledger: &Ledger, newcomer: &Newcomer<'_>, tally: &mut Tally) {
        let Newcomer { partition, position, range, is_first, .. } = newcomer;
        if let Some(own) = self.own_ledgers.get(&partition.index) {
            return judge_switch(own, newcomer, tally);
        }
        let is_of_topic = ledger.name.partition.is_none();
        if is_of_topic && self.topic_file.as_ref().is_some_and(|file| !file.began_in_topic_scope()) {
            let folder = ledger.sibling(Some(partition.index)).folder();
            return tally.finding(partition, format_args!("its closed ledger in {folder} is missing or unreadable"));
        }
        match range.filter(|_| *is_first) {
            Some(range) if is_of_topic && !is_beginning(range) => {
                let text =
                    format_args!("the ledger has it from offset {} on, and does not say how it began", range.start);
                tally.finding(partition, text);
            }
            Some(range) => self.judge_first_range(ledger, range, newcomer, tally),
            // Pruning keeps only entry 0, in which a topic's other partitions need not begin.
            None if is_of_topic && self.is_listed_whole => {
                if let Some(jump) = position.jumps.iter().find(|jump| begins_ledger(jump.reason)) {
                    tell_beginning(jump, newcomer, tally);
                }
            }
            None => {}
        }
    }

    fn judge_first_range(&self, ledger: &Ledger, range: &Range, newcomer: &Newcomer<'_>, tally: &mut Tally) {
        let (partition, jumps, start) = (&newcomer.partition, &newcomer.position.jumps, range.start);
        let before_id =
            self.before_id.get(&partition.index).filter(|_| range.kind == Kind::Takeover && jumps.is_empty());
        if let Some(&Position { next: end, .. }) = before_id {
            let text = format_args!("at offset {start}; the ledger from before the topic had an id ends at {end}");
            tally.beginning(partition, text);
            if start < end {
                tally.finding(partition, format_args!("offsets {start} to {} are in both ledgers", end.previous()));
            }
            tally.passed_over += end.count_to(start);
            return;
        }
        let first_offset = self.topic_file.as_ref().and_then(|file| file.start_of(&ledger.topic_id, partition.index));
        let jump = jumps.first().cloned().unwrap_or_else(|| infer_beginning(range, first_offset, newcomer));
        tell_beginning(&jump, newcomer, tally);
    }
}

fn is_beginning(range: &Range) -> bool {
    range.start == range.end && matches!(range.kind, Kind::Start | Kind::Takeover)
}

fn begins_ledger(reason: JumpReason) -> bool {
    use JumpReason::{FirstRecord, GroupOffset, Latest, Timestamp, TopicRecreated, UnknownLedger};
    matches!(reason, FirstRecord | Latest | Timestamp | TopicRecreated | GroupOffset | UnknownLedger)
}

/// The topic's ledger must go on exactly where the partition's own was closed.
fn judge_switch(own: &Position, newcomer: &Newcomer<'_>, tally: &mut Tally) {
    let (partition, end) = (&newcomer.partition, own.next);
    if own.kind != Kind::Closed {
        let text = "it is in the topic's ledger, but its own is not closed; its records may be stored twice";
        tally.finding(partition, text);
    }
    let start = newcomer.range.map_or(newcomer.position.next, |range| range.start);
    if start < end {
        let text = format_args!("offsets {start} to {} are in both its own ledger and the topic's", end.previous());
        tally.finding(partition, text);
    } else if start > end && newcomer.is_first {
        let text = format_args!("its own ledger ends at offset {end}, but the topic's goes on from {start}");
        tally.finding(partition, text);
    }
}

fn tell_beginning(jump: &Jump, newcomer: &Newcomer<'_>, tally: &mut Tally) {
    let partition = &newcomer.partition;
    let passed_over = Offset(jump.from).count_to(Offset(jump.to));
    let first = Offset(jump.from.min(jump.to));
    let mut text = jump.to_string();
    let earlier = newcomer.log.map_or(0, |log| log.start.count_to(first));
    if earlier > 0 {
        text += &format!("; Kafka still has the {earlier} offsets before {first}");
    }
    tally.passed_over += passed_over + earlier;
    match text.strip_prefix("began ") {
        Some(text) => tally.beginning(partition, text),
        None => tally.beginning(partition, format_args!("at offset {}; {text}", jump.to)),
    }
    // With Earliest, a group that another program has used is how a connector is taken over.
    let is_unasked = match (jump.reason, newcomer.start_from) {
        (_, StartFrom::Committed) | (JumpReason::GroupOffset, StartFrom::Earliest) => false,
        (reason, _) => matches!(reason, JumpReason::GroupOffset | JumpReason::UnknownLedger),
    };
    if is_unasked && passed_over > 0 {
        tally.finding(
            partition,
            format_args!(
                "offsets {} to {} are not stored, because the group's offset won over kafka.start; store them with \
                 a new kafka.groupId and s3.prefix, or set kafka.start.from to Committed if they are not wanted",
                jump.from,
                jump.to - 1
            ),
        );
    }
}

/// For a first entry that does not say. `first_offset` is where the topic file puts the partition.
fn infer_beginning(range: &Range, first_offset: Option<Offset>, newcomer: &Newcomer<'_>) -> Jump {
    let first_record = newcomer.log.map_or(range.start, |log| log.start.min(range.start));
    let (reason, from) = match (range.kind, first_offset, newcomer.start_from) {
        (Kind::Takeover, _, StartFrom::Committed) => (JumpReason::GroupOffset, range.start),
        (Kind::Takeover, first_offset, _) => (JumpReason::GroupOffset, first_offset.unwrap_or(first_record)),
        (_, None, _) => (JumpReason::FirstRecord, range.start),
        (_, _, StartFrom::Timestamp) => (JumpReason::Timestamp, first_record),
        _ => (JumpReason::Latest, first_record),
    };
    Jump { reason, from: from.0, to: range.start.0, ..Jump::default() }
}
