//! What must hold. What is stored is judged from the objects' bytes, and every excuse from the model's own truth.

mod jumps;
mod ledgers;
mod losses;
mod memory;
mod objects;
mod stops;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use s3sink_api::report::Reason;
use s3sink_ledger::PartitionId;

use self::ledgers::Ledger;
pub use self::memory::Meter;
use self::objects::{Part, Row};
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
    pub forwarded: BTreeSet<usize>,

    /// The offsets in each log that someone other than a worker has committed, and that a sink is to obey.
    pub moves: BTreeSet<(usize, i64)>,
    /// The stops for which the model has given cause at some time.
    causes: BTreeSet<(PartitionId, String)>,
    pub has_removed_schema: bool,
}

impl Audit {
    pub fn give_cause(&mut self, partition: &PartitionId, reasons: &[Reason]) {
        self.causes.extend(reasons.iter().map(|reason| (partition.clone(), reason.to_string())));
    }

    pub fn on_object(&mut self, key: &str, body: &[u8], kafka: &Kafka) -> Result<(), Violation> {
        let rows = objects::rows(key, body).map_err(|error| format!("{key} cannot be read: {error}"))?;
        let (key, part) = (Rc::<str>::from(key), Part::of(key));
        let tenant = key.split_once("tenant=").and_then(|(_, rest)| rest.split('/').next());
        let tenant = tenant.map(|tenant| format!("\"tenant\":{tenant},"));
        self.stored.resize(kafka.records.len(), Default::default());
        let mut previous = None;
        for Row { record: id, value } in &rows {
            let record = kafka.records.get(*id).ok_or_else(|| format!("{key} holds a record that nobody wrote"))?;
            let is_unchanged = match part {
                Part::Value if objects::is_dead_letters(&key) => *value == record.value().unwrap_or_default(),
                Part::Value => value == record.text.as_bytes(),
                Part::Key | Part::Headers => true,
            };
            let follows = |(log, offset)| log == record.log && offset < record.offset;
            let fault = if let Some(other) = self.stored[*id][part as usize].replace(key.clone()) {
                &format!("is stored twice: also in {other}")
            } else if !previous.replace((record.log, record.offset)).is_none_or(follows) {
                "is out of order"
            } else if tenant.as_ref().is_some_and(|tenant| !record.text.contains(tenant)) {
                "is in the wrong folder"
            } else if !is_unchanged || record.kind == Kind::Marker {
                "was changed"
            } else {
                continue;
            };
            return Err(format!("in {key}, offset {} {fault}", record.offset));
        }
        if rows.is_empty() {
            return Err(format!("{key} is empty"));
        }
        self.objects.insert(key, rows.len() as u64);
        Ok(())
    }

    fn object_with(&self, record: usize, part: Part) -> Option<&str> {
        self.stored.get(record)?[part as usize].as_deref()
    }
}
