//! Judging one partition's entries, oldest first.

use std::sync::Arc;

use super::tally::Tally;
use crate::engine::ledger::{CommitNote, Entry, Kind};
use crate::engine::{Found, LogState, PartitionId};
use crate::format::side_files;

pub struct Checked {
    pub key: String,
    pub entry: Arc<Entry>,
    /// What is at the key of each object. Empty for an entry that is too old to be checked.
    pub found: Vec<Found>,
}

impl Checked {
    pub fn has_object(&self, index: usize) -> bool {
        matches!(self.found.get(index), Some(Found::Object(Some(token))) if *token == self.entry.token)
    }
}

pub struct Chain {
    pub partition: PartitionId,
    /// `None` for the ledger of a topic that has been deleted or re-created.
    pub log: Option<LogState>,
    group_id: String,
    is_begun: bool,
}

impl Chain {
    pub fn new(partition: PartitionId, group_id: String, log: Option<LogState>) -> Self {
        Self { partition, log, group_id, is_begun: false }
    }

    pub fn judge(&mut self, checked: &Checked, next: Option<&Checked>, tally: &mut Tally) {
        let (partition, entry, key) = (&self.partition, &*checked.entry, &checked.key);
        tally.entries += 1;
        tally.show_progress(partition);
        if !std::mem::replace(&mut self.is_begun, true) && entry.number > 0 {
            tally.finding(partition, format_args!("the {} entries before {key} are missing", entry.number));
        }
        if entry.group_id != self.group_id {
            tally.finding(partition, format_args!("{key} was written by the group {:?}", entry.group_id));
        }
        let offsets = format!("offsets {} to {}", entry.start, entry.end - 1);
        match entry.kind {
            Kind::Moved if entry.end > entry.start => {
                tally.note(partition, format_args!("{offsets} were passed over by moving the group's offset"));
            }
            Kind::OffsetLoss => {
                tally.note(partition, format_args!("{offsets} were deleted from Kafka before they were read"))
            }
            Kind::LogCut => tally.note(partition, format_args!("Kafka's log was cut below offset {}", entry.end)),
            _ => {}
        }
        match next.map(|next| &*next.entry) {
            Some(next) if next.number != entry.number + 1 => {
                let missing = next.number - entry.number - 1;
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
        CommitNote::parse(&log.committed.as_ref()?.1)
            .filter(|note| note.topic_id == log.topic_id)
            .map(|note| note.number)
    }

    fn judge_head(&self, head: &Entry, tally: &mut Tally) {
        let partition = &self.partition;
        if let Some(number) = self.settled_number().filter(|&number| number > head.number) {
            tally.finding(
                partition,
                format_args!("the group's commit names entry {number}, but the ledger ends at entry {}", head.number),
            );
        }
        if let Some(log) = self.log.as_ref().filter(|log| log.start > head.end) {
            tally.finding(
                partition,
                format_args!("offsets {} to {} are neither in the ledger nor in Kafka", head.end, log.start - 1),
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
            if let Some(records) = short {
                tally.note(
                    partition,
                    format_args!("{key} has {records} of its {} records: Kafka no longer had the rest", object.records),
                );
            }
            match found {
                _ if checked.has_object(index) => {
                    tally.objects += 1;
                    if !side_files::repeats_records(&object.schema) {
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
