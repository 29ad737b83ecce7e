//! What must hold. What is stored is judged from the objects' bytes, and every excuse from the model's own truth.

mod forms;
mod jumps;
mod ledgers;
mod losses;
mod markers;
mod memory;
mod objects;
mod replays;
mod stops;
mod through;
mod topic_ledgers;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use s3sink_api::report::Reason;
use s3sink_ledger::PartitionId;

use self::ledgers::{Batch, Ledger};
pub use self::memory::Meter;
use self::objects::{Part, Row};
use self::topic_ledgers::TopicLedger;
use super::kafka::{Kafka, Kind};

pub type Violation = String;

#[derive(Default)]
pub struct Audit {
    /// For each record, the object that has each [`Part`] of it.
    stored: Vec<[Option<Rc<str>>; 3]>,
    /// How many records each object holds.
    objects: BTreeMap<Rc<str>, u64>,
    /// By log.
    ledgers: BTreeMap<usize, Ledger>,
    /// By the log of the topic's partition 0.
    topic_ledgers: BTreeMap<usize, TopicLedger>,
    batches: Vec<Batch>,
    /// The batch of each object's key.
    declared: BTreeMap<String, usize>,
    /// The topics whose first file is of the topic scope.
    begun_shared: BTreeSet<String>,
    /// The tokens of the entries that have lost a race for a number in a topic's ledger.
    outrun: BTreeSet<String>,
    /// By topic and the beginning of the period.
    markers: BTreeSet<(Arc<str>, i64)>,
    pub forwarded: BTreeSet<usize>,

    /// The offsets in each log that someone other than a worker has committed, and that a sink is to obey.
    pub moves: BTreeSet<(usize, i64)>,
    /// The stops for which the model has given cause at some time.
    causes: BTreeSet<(PartitionId, String)>,
    /// Those for which it has given cause to another partition, while the two shared an unfinished entry.
    shared_causes: BTreeSet<(PartitionId, String)>,
    pub has_removed_schema: bool,
}

impl Audit {
    pub fn give_cause(&mut self, partition: &PartitionId, reasons: &[Reason]) {
        self.causes.extend(reasons.iter().map(|reason| (partition.clone(), reason.to_string())));
    }

    /// Gives how many partitions have records in it.
    pub fn on_object(&mut self, key: &str, body: &[u8], kafka: &Kafka) -> Result<usize, Violation> {
        let rows = objects::rows(key, body).map_err(|error| format!("{key} cannot be read: {error}"))?;
        let (key, part) = (Rc::<str>::from(key), Part::of(key));
        let folder = |name: &str| key.split_once(name).and_then(|(_, rest)| rest.split('/').next());
        let tenant = folder("tenant=").map(|tenant| format!("\"tenant\":{tenant},"));
        let partition = folder("partition=").map(str::parse::<i32>);
        let ranges = self.declared.get(&*key).map_or(&[][..], |&batch| &self.batches[batch].ranges);
        let layout = self.declared.get(&*key).and_then(|&batch| self.batches[batch].layout.as_ref());
        self.stored.resize(kafka.records.len(), Default::default());
        let mut last_offsets = BTreeMap::new();
        for Row { record: id, value } in &rows {
            let record = kafka.records.get(*id).ok_or_else(|| format!("{key} holds a record that nobody wrote"))?;
            let is_unchanged = match part {
                Part::Value if objects::is_dead_letters(&key) => *value == record.value().unwrap_or_default(),
                Part::Value => layout
                    .map_or(Some(record.text.clone()), |it| it.row_of(&record.text))
                    .is_some_and(|row| value == row.as_bytes()),
                Part::Key | Part::Headers => true,
            };
            let is_in_folder = tenant.as_ref().is_none_or(|tenant| record.text.contains(tenant))
                && partition.as_ref().is_none_or(|index| *index == Ok(kafka.logs[record.log].partition.index));
            let is_declared = |log: &usize| ranges.iter().any(|(other, _)| other == log);
            let fault = if let Some(other) = self.stored[*id][part as usize].replace(key.clone()) {
                &format!("is stored twice: also in {other}")
            } else if last_offsets.insert(record.log, record.offset) >= Some(record.offset) {
                "is out of order"
            } else if last_offsets.len() > 1 && !last_offsets.keys().all(is_declared) {
                "is beside records of a partition that is not in the batch"
            } else if !is_in_folder {
                "is in the wrong folder"
            } else if !is_unchanged || record.kind == Kind::Marker {
                "was changed"
            } else {
                continue;
            };
            return Err(format!("in {key}, offset {} of {} {fault}", record.offset, kafka.logs[record.log].partition));
        }
        if rows.is_empty() {
            return Err(format!("{key} is empty"));
        }
        self.objects.insert(key, rows.len() as u64);
        Ok(last_offsets.len())
    }

    fn object_with(&self, record: usize, part: Part) -> Option<&str> {
        self.stored.get(record)?[part as usize].as_deref()
    }
}
