//! Judging how a ledger's entries follow from each other, oldest first.

use std::collections::BTreeMap;

use s3sink_api::S3Sink;
use s3sink_api::report::{Jump, JumpReason};
use s3sink_engine::LogState;
use s3sink_ledger::{Author, Declaration, Kind, LedgerId, Position, Range, Standing};

use super::batches::{Batch, Batches, Checked};
use super::beginnings::{Beginnings, Newcomer};
use super::ledgers::Ledger;
use super::tally::Tally;

pub struct Chain<'a> {
    sink: &'a S3Sink,
    pub ledger: &'a Ledger,
    /// Empty for the ledger of a topic that has been deleted or re-created.
    pub logs: &'a BTreeMap<i32, LogState>,
    beginnings: Beginnings,
    /// The entries between entry 0 and this one have been pruned. `None` if the prune file cannot be trusted.
    pub first_unpruned: Option<u64>,
    /// After the newest entry so far.
    head: Option<Standing>,
    batches: Batches,
}

/// What lies between an entry and the one that was read before it.
#[derive(Clone, Copy, PartialEq)]
enum Gap {
    None,
    Pruned,
    /// Entries that are missing, or older than the check.
    Unread,
}

impl<'a> Chain<'a> {
    pub fn new(
        sink: &'a S3Sink,
        ledger: &'a Ledger,
        logs: &'a BTreeMap<i32, LogState>,
        beginnings: Beginnings,
    ) -> Self {
        Self { sink, ledger, logs, beginnings, first_unpruned: None, head: None, batches: Batches::new(&ledger.name) }
    }

    pub fn head(&self) -> Option<&Standing> {
        self.head.as_ref()
    }

    /// Gives the batches of which nothing more can be said by a later entry.
    pub fn add(&mut self, next: Checked, tally: &mut Tally) -> Vec<Batch> {
        tally.entries += 1;
        tally.show_progress(&self.ledger.name);
        let gap = self.judge_number(&next, tally);
        self.judge_positions(&next, gap, tally);
        self.judge_unfinished(&next, tally);
        if let Some(head) = self.head.as_ref().filter(|head| head.group_id != next.entry.standing.group_id) {
            let (group_id, end) = (&head.group_id, self.end_of(head));
            tally.note(&self.ledger.name, format_args!("the ledger of the group {group_id:?} was adopted at {end}"));
        }
        next.entry.contents.ranges.iter().for_each(|range| self.tell_jump(range, tally));
        self.head = Some(next.entry.standing.clone());
        self.batches.add(next, gap == Gap::Pruned, tally)
    }

    /// After the head. Gives the batches that are left.
    pub fn finish(&mut self, tally: &mut Tally) -> Vec<Batch> {
        let Some(head) = &self.head else { return Vec::new() };
        self.judge_owner(head, tally);
        let settled: BTreeMap<_, _> = (self.authors())
            .filter_map(|(index, author)| if let Author::Sink(number) = author { Some((index, number)) } else { None })
            .collect();
        settled.iter().for_each(|(&index, &number)| self.judge_commit(head, index, number, tally));
        if self.logs.is_empty() {
            let (id, end) = (&self.ledger.topic_id, self.end_of(head));
            let text =
                format_args!("the topic with the id {id} is deleted or has another id; its ledger ends at {end}");
            tally.note(&self.ledger.name, text);
        }
        self.batches.finish(&settled, tally)
    }

    pub fn is_committed_in_other_scope(&self) -> bool {
        self.authors().any(|(_, author)| author == Author::OtherScope)
    }

    /// Of each partition's commit.
    fn authors(&self) -> impl Iterator<Item = (i32, Author)> {
        let id = LedgerId::of(&self.sink.spec.s3);
        let id = if self.ledger.name.partition.is_none() { id.in_topic_scope() } else { id };
        self.logs.iter().filter_map(move |(&index, log)| {
            Some((index, Author::of(&log.committed.as_ref()?.1, &id, [&self.ledger.topic_id, &log.topic_id])))
        })
    }

    /// The one position of a partition's own ledger, whose places are best told as offsets.
    fn sole_position<'s>(&self, standing: &'s Standing) -> Option<&'s Position> {
        standing.positions.get(&self.ledger.name.partition?)
    }

    fn end_of(&self, standing: &Standing) -> String {
        let as_offset = self.sole_position(standing).map(|position| format!("offset {}", position.next));
        as_offset.unwrap_or_else(|| format!("entry {}", standing.number))
    }

    fn judge_number(&self, next: &Checked, tally: &mut Tally) -> Gap {
        let (name, number) = (&self.ledger.name, next.entry.standing.number);
        let Some(head) = &self.head else {
            if number > 0 && self.beginnings.is_listed_whole {
                tally.finding(name, format_args!("the {number} entries before {} are missing", next.key));
            }
            return if number == 0 { Gap::None } else { Gap::Unread };
        };
        if self.sole_position(head).is_some_and(|position| position.kind == Kind::Closed) {
            let text = format_args!("{} follows the entry that closed it; its records may be stored twice", next.key);
            tally.finding(name, text);
        }
        if number <= head.number + 1 {
            return Gap::None;
        }
        let what = match self.sole_position(head).zip(next.entry.contents.ranges.first()) {
            Some((position, range)) => format!("for offsets {} up to {}", position.next, range.start),
            None => format!("between entry {} and entry {number}", head.number),
        };
        match number.saturating_sub(self.first_unpruned.unwrap_or(1).max(head.number + 1)) {
            0 => {
                tally.note(name, format_args!("the entries {what} were pruned, and are not checked"));
                Gap::Pruned
            }
            missing => {
                tally.finding(name, format_args!("{missing} entries are missing, {what}"));
                Gap::Unread
            }
        }
    }

    fn judge_positions(&self, next: &Checked, gap: Gap, tally: &mut Tally) {
        let (Declaration { standing, contents }, key) = (&*next.entry, &next.key);
        let earlier = self.head.iter().flat_map(|head| head.positions.keys());
        for &index in earlier.filter(|index| !standing.positions.contains_key(index)) {
            let text = format_args!("{key} has lost its position, so its records may be stored again");
            tally.finding(&self.ledger.name.partition_id(index), text);
        }
        for (&index, position) in &standing.positions {
            let (partition, range) = (self.ledger.name.partition_id(index), contents.range(index));
            let before = self.head.as_ref().and_then(|head| head.positions.get(&index));
            if let Some(text) = self.fault_of_step(before, position, range, next, gap) {
                tally.finding(&partition, text);
            }
            match before {
                Some(before) if position.through_ms < before.through_ms => {
                    tally.finding(&partition, format_args!("{key} takes back the time through which it is stored"));
                }
                Some(_) => {}
                None => {
                    let (log, start_from) = (self.logs.get(&index), self.sink.spec.kafka.start.from);
                    let newcomer = Newcomer { partition, position, range, is_first: gap == Gap::None, log, start_from };
                    self.beginnings.judge(self.ledger, &newcomer, tally);
                }
            }
        }
    }

    /// Why a position does not follow from the one before it and the entry's range.
    fn fault_of_step(
        &self,
        before: Option<&Position>,
        position: &Position,
        range: Option<&Range>,
        next: &Checked,
        gap: Gap,
    ) -> Option<String> {
        let (key, number) = (&next.key, next.entry.standing.number);
        let start = range.map_or(position.next, |range| range.start);
        if let Some((head, before)) = self.head.as_ref().zip(before)
            && (start < before.next || (start > before.next && gap == Gap::None))
        {
            let (earlier, end) = (self.ledger.key(head.number), before.next);
            return Some(match range {
                Some(_) => format!("{earlier} ends at offset {end}, but the next entry starts at {start}"),
                None => format!("{key} moves its position from offset {end} to {start}, and has no range for it"),
            });
        }
        let last_move = |position: &Position| (position.entry, position.kind);
        let is_true = match range {
            Some(range) => last_move(position) == (number, range.kind),
            None if gap == Gap::None => before.map(last_move) == Some(last_move(position)),
            None => position.entry < number && before.is_none_or(|before| before.entry <= position.entry),
        };
        (!is_true).then(|| format!("{key} is wrong about the entry that last moved it, which recovery goes by"))
    }

    fn judge_unfinished(&self, next: &Checked, tally: &mut Tally) {
        let (Declaration { standing, contents }, key, name) = (&*next.entry, &next.key, &self.ledger.name);
        if !contents.objects.is_empty() && !standing.unfinished.contains(&standing.number) {
            tally.finding(name, format_args!("{key} calls itself finished, so its objects would never be replayed"));
        }
        let Some(head) = &self.head else { return };
        for number in standing.unfinished.range(..=head.number).filter(|number| !head.unfinished.contains(number)) {
            tally.finding(name, format_args!("{key} calls entry {number} unfinished, and an earlier one does not"));
        }
    }

    fn tell_jump(&self, range: &Range, tally: &mut Tally) {
        let partition = self.ledger.name.partition_id(range.partition);
        let reason = match range.kind {
            Kind::Moved => JumpReason::OffsetMoved,
            Kind::OffsetLoss => JumpReason::OffsetLoss,
            Kind::LogCut => {
                return tally.note(&partition, format_args!("Kafka's log was cut below offset {}", range.end));
            }
            _ => return,
        };
        if range.end > range.start {
            tally.passed_over += range.start.count_to(range.end);
            tally.note(&partition, Jump { reason, from: range.start.0, to: range.end.0, ..Jump::default() });
        }
    }

    fn judge_owner(&self, head: &Standing, tally: &mut Tally) {
        let group_id = &head.group_id;
        // An adoption leaves a closed ledger as it is.
        let is_closed = self.sole_position(head).is_some_and(|position| position.kind == Kind::Closed);
        if *group_id != self.sink.group_id() && self.sink.spec.s3.adopt.as_ref() != Some(group_id) && !is_closed {
            let key = self.ledger.key(head.number);
            tally.finding(
                &self.ledger.name,
                format_args!("{key} was written by the group {group_id:?}; if its sink adopted this one, verify that"),
            );
        }
    }

    fn judge_commit(&self, head: &Standing, index: i32, number: u64, tally: &mut Tally) {
        let but = match head.positions.get(&index) {
            _ if number > head.number => format!("the ledger ends at entry {}", head.number),
            Some(position) if number > position.entry => format!("entry {} was the last to move it", position.entry),
            Some(_) => return,
            None => "it has no position in the ledger".to_owned(),
        };
        let partition = self.ledger.name.partition_id(index);
        tally.finding(&partition, format_args!("the group's commit names entry {number}, but {but}"));
    }
}
