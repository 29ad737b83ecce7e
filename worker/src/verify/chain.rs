//! Judging one partition's entries, oldest first.

use std::sync::Arc;

use s3sink_api::S3Sink;
use s3sink_api::report::{Jump, JumpReason};
use s3sink_api::spec::StartFrom;
use s3sink_engine::{Found, LogState};
use s3sink_ledger::{Author, Entry, Kind, LedgerId, Offset, PartitionId, TopicId};

use super::tally::Tally;

pub struct Checked {
    pub key: String,
    pub entry: Arc<Entry>,
    /// What is at the key of each object. Empty for an entry that is too old to be checked.
    pub found: Vec<Found>,
}

impl Checked {
    pub fn has_object(&self, index: usize) -> bool {
        self.found.get(index).is_some_and(|found| found.has_token(&self.entry.token))
    }
}

pub struct Chain<'a> {
    pub sink: &'a S3Sink,
    pub partition: PartitionId,
    pub topic_id: TopicId,
    /// `None` for the ledger of a topic that has been deleted or re-created.
    pub log: Option<LogState>,
    /// Where the topic file puts the partition.
    pub first_offset: Option<Offset>,
    /// Where the ledger ends that the partition had before its topic had an id.
    pub earlier_end: Option<Offset>,
    /// The entries between entry 0 and this one have been pruned.
    pub first_unpruned: u64,
}

impl Chain<'_> {
    pub fn judge_first(&self, checked: &Checked, tally: &mut Tally) {
        let (partition, entry) = (&self.partition, &*checked.entry);
        if entry.number > 0 {
            let key = &checked.key;
            return tally.finding(partition, format_args!("the {} entries before {key} are missing", entry.number));
        }
        if let Some(end) = self.earlier_end.filter(|_| entry.kind == Kind::Takeover && entry.jumps.is_empty()) {
            let text =
                format_args!("at offset {}; the ledger from before the topic had an id ends at {end}", entry.start);
            tally.beginning(partition, text);
            if entry.start < end {
                tally.finding(
                    partition,
                    format_args!("offsets {} to {} are in both ledgers", entry.start, end.previous()),
                );
            }
            tally.passed_over += end.count_to(entry.start);
            return;
        }
        let jump = entry.jumps.first().cloned().unwrap_or_else(|| self.infer_beginning(entry));
        let passed_over = Offset(jump.from).count_to(Offset(jump.to));
        let first = Offset(jump.from.min(jump.to));
        let mut text = jump.to_string();
        let earlier = self.log.as_ref().map_or(0, |log| log.start.count_to(first));
        if earlier > 0 {
            text += &format!("; Kafka still has the {earlier} offsets before {first}");
        }
        tally.passed_over += passed_over + earlier;
        match text.strip_prefix("began ") {
            Some(text) => tally.beginning(partition, text),
            None => tally.beginning(partition, format_args!("at offset {}; {text}", jump.to)),
        }
        // With Earliest, a group that another program has used is how a connector is taken over.
        let is_unasked = match (jump.reason, self.sink.spec.kafka.start.from) {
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

    /// For a first entry that does not say.
    fn infer_beginning(&self, entry: &Entry) -> Jump {
        let first_record = self.log.as_ref().map_or(entry.start, |log| log.start.min(entry.start));
        let (reason, from) = match (entry.kind, self.first_offset, self.sink.spec.kafka.start.from) {
            (Kind::Takeover, _, StartFrom::Committed) => (JumpReason::GroupOffset, entry.start),
            (Kind::Takeover, first_offset, _) => (JumpReason::GroupOffset, first_offset.unwrap_or(first_record)),
            (_, None, _) => (JumpReason::FirstRecord, entry.start),
            (_, _, StartFrom::Timestamp) => (JumpReason::Timestamp, first_record),
            _ => (JumpReason::Latest, first_record),
        };
        Jump { reason, from: from.0, to: entry.start.0, ..Jump::default() }
    }

    pub fn judge(&self, checked: &Checked, next: Option<&Checked>, tally: &mut Tally) {
        let (partition, entry, key) = (&self.partition, &*checked.entry, &checked.key);
        tally.entries += 1;
        tally.show_progress(partition);
        let group_id = &entry.group_id;
        match next {
            Some(next) if next.entry.group_id != *group_id => tally.note(
                partition,
                format_args!("the ledger of the group {group_id:?} was adopted at offset {}", entry.end),
            ),
            None if *group_id != self.sink.group_id() && self.sink.spec.s3.adopt.as_ref() != Some(group_id) => {
                tally.finding(
                    partition,
                    format_args!(
                        "{key} was written by the group {group_id:?}; if its sink adopted this one, verify that"
                    ),
                );
            }
            _ => {}
        }
        let reason = match entry.kind {
            Kind::Moved => Some(JumpReason::OffsetMoved),
            Kind::OffsetLoss => Some(JumpReason::OffsetLoss),
            _ => None,
        };
        if let Some(reason) = reason.filter(|_| entry.end > entry.start) {
            tally.passed_over += entry.start.count_to(entry.end);
            tally.note(partition, Jump { reason, from: entry.start.0, to: entry.end.0, ..Jump::default() });
        }
        if entry.kind == Kind::LogCut {
            tally.note(partition, format_args!("Kafka's log was cut below offset {}", entry.end));
        }
        match next.map(|next| &*next.entry) {
            Some(next) if next.number != entry.number + 1 && next.number <= self.first_unpruned => {
                let offsets = format!("offsets {} up to {}", entry.end, next.start);
                return tally
                    .note(partition, format_args!("the entries for {offsets} were pruned, and are not checked"));
            }
            Some(next) if next.number != entry.number + 1 => {
                let missing = next.number - self.first_unpruned.max(entry.number + 1);
                tally.finding(
                    partition,
                    format_args!("{missing} entries are missing, for offsets {} up to {}", entry.end, next.start),
                );
            }
            Some(next) if next.start != entry.end => {
                tally.finding(
                    partition,
                    format_args!("{key} ends at offset {}, but the next entry starts at {}", entry.end, next.start),
                );
            }
            Some(_) => {}
            None => self.judge_head(entry, tally),
        }
        self.judge_objects(checked, next, tally);
    }

    fn settled_number(&self) -> Option<u64> {
        let log = self.log.as_ref()?;
        match Author::of(&log.committed.as_ref()?.1, &LedgerId::of(&self.sink.spec.s3), [&self.topic_id, &log.topic_id])
        {
            Author::Sink(number) => Some(number),
            _ => None,
        }
    }

    fn judge_head(&self, head: &Entry, tally: &mut Tally) {
        let partition = &self.partition;
        if let Some(number) = self.settled_number().filter(|&number| number > head.number) {
            tally.finding(
                partition,
                format_args!("the group's commit names entry {number}, but the ledger ends at entry {}", head.number),
            );
        }
        let Some(log) = &self.log else {
            let (id, end) = (&self.topic_id, head.end);
            return tally.note(
                partition,
                format_args!(
                    "the topic with the id {id} is deleted or has another id; its ledger ends at offset {end}"
                ),
            );
        };
        tally.unstored += head.end.max(log.start).count_to(log.end);
        if log.start > head.end {
            tally.finding(
                partition,
                format_args!("offsets {} to {} are neither in the ledger nor in Kafka", head.end, log.start.previous()),
            );
        }
    }

    fn judge_objects(&self, checked: &Checked, next: Option<&Checked>, tally: &mut Tally) {
        let (partition, entry) = (&self.partition, &checked.entry);
        let shortfall = next.map_or(&[][..], |next| &next.entry.shortfall);
        let is_settled = next.is_some() || self.settled_number() >= Some(entry.number);
        let mut in_flight = 0;
        for (index, (object, found)) in entry.objects.iter().zip(&checked.found).enumerate() {
            let key = &object.key;
            let short =
                shortfall.binary_search_by_key(&index, |short| short.object).ok().map(|at| shortfall[at].records);
            // A worker that was thought dead may have finished it after all.
            let short = short.filter(|&records| records > 0 || !checked.has_object(index));
            if let Some(records) = short {
                tally.passed_over +=
                    if object.holds_own_records() { object.records.saturating_sub(records) } else { 0 };
                tally.note(
                    partition,
                    format_args!(
                        "{key} has {records} of its {} records: Kafka no longer had the rest as they were declared",
                        object.records
                    ),
                );
            }
            match found {
                _ if checked.has_object(index) => {
                    tally.objects += 1;
                    if object.holds_own_records() {
                        tally.records += short.unwrap_or(object.records);
                    }
                }
                Found::Object(_) => {
                    tally.finding(partition, format_args!("{key} does not have the token of its batch"))
                }
                Found::Nothing if short == Some(0) => {}
                Found::Nothing if !is_settled => in_flight += 1,
                Found::Nothing => {
                    tally.finding(partition, format_args!("{key} is missing, with {} records", object.records))
                }
            }
        }
        if in_flight > 0 {
            tally.note(partition, format_args!("{in_flight} objects of the newest batch are not published yet"));
        }
    }
}
