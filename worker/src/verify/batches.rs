//! Judging the objects of each batch, once later entries have said whether it is published and what its replay lacked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use s3sink_engine::Found;
use s3sink_ledger::{Declaration, EntryShortfall, LedgerName, Range, Standing};

use super::tally::Tally;

/// Idle partitions can each name an entry of their own. Past so many objects and positions, the finished ones do not wait.
const MOST_WAITING_ITEMS: usize = 100_000;

pub struct Checked {
    pub key: String,
    pub entry: Arc<Declaration>,
    /// What is at the key of each object. Empty for an entry that is too old to be checked.
    pub found: Vec<Found>,
    /// The objects that their table took and no longer lists. Their rows must be in its other files.
    pub rewritten: BTreeSet<usize>,
}

impl Checked {
    pub fn has_object(&self, index: usize) -> bool {
        self.found.get(index).is_some_and(|found| found.has_token(&self.entry.standing.token))
    }

    /// A measure of its memory.
    pub fn items(&self) -> usize {
        self.entry.contents.objects.len() + self.entry.standing.positions.len()
    }
}

pub struct Batch {
    pub checked: Checked,
    /// The records that a replay found, for each object that it could not restore.
    pub shortfall: BTreeMap<usize, u64>,
    is_finished: bool,
}

pub struct Batches {
    ledger: LedgerName,
    waiting: BTreeMap<u64, Batch>,
}

impl Batches {
    pub fn new(ledger: &LedgerName) -> Self {
        Self { ledger: ledger.clone(), waiting: BTreeMap::new() }
    }

    /// Judges and gives those that need not wait any longer.
    pub fn add(&mut self, next: Checked, follows_pruned: bool, tally: &mut Tally) -> Vec<Batch> {
        let entry = next.entry.clone();
        if follows_pruned {
            // The entry that finished one of these may have had its shortfall.
            self.waiting.retain(|number, batch| batch.is_finished || entry.standing.unfinished.contains(number));
        }
        if let Some(shortfall) = &entry.contents.shortfall {
            self.note_shortfall(&next.key, shortfall, tally);
        }
        for (number, batch) in &mut self.waiting {
            batch.is_finished |= !entry.standing.unfinished.contains(number);
        }
        let ready = self.take_ready(&entry.standing);
        ready.iter().for_each(|batch| self.judge(batch, tally));
        if entry.contents.layout.is_some() || !entry.contents.objects.is_empty() {
            let batch = Batch { checked: next, shortfall: BTreeMap::new(), is_finished: false };
            self.waiting.insert(entry.standing.number, batch);
        }
        ready
    }

    /// Judges and gives the rest. `settled` has the entry that each partition's commit names.
    pub fn finish(&mut self, settled: &BTreeMap<i32, u64>, tally: &mut Tally) -> Vec<Batch> {
        for (number, batch) in &mut self.waiting {
            let is_settled = |range: &Range| settled.get(&range.partition) >= Some(number);
            batch.is_finished |= batch.checked.entry.contents.ranges.iter().any(is_settled);
        }
        let rest: Vec<_> = std::mem::take(&mut self.waiting).into_values().collect();
        rest.iter().for_each(|batch| self.judge(batch, tally));
        rest
    }

    /// While a position names a finished entry, that partition's owner may yet note a shortfall of it.
    fn take_ready(&mut self, standing: &Standing) -> Vec<Batch> {
        let named: BTreeSet<_> = standing.positions.values().map(|position| position.entry).collect();
        let mut items: usize = self.waiting.values().map(|batch| batch.checked.items()).sum();
        let ready = self.waiting.extract_if(.., |number, batch| {
            let is_ready = batch.is_finished && (!named.contains(number) || items > MOST_WAITING_ITEMS);
            items -= if is_ready { batch.checked.items() } else { 0 };
            is_ready
        });
        ready.map(|(_, batch)| batch).collect()
    }

    fn note_shortfall(&mut self, key: &str, shortfall: &EntryShortfall, tally: &mut Tally) {
        let number = shortfall.entry;
        let Some(batch) = self.waiting.get_mut(&number) else {
            return tally.note(&self.ledger, format_args!("{key} says that entry {number} lacks some of its records"));
        };
        for short in &shortfall.objects {
            if short.object >= batch.checked.entry.contents.objects.len() {
                let text = format_args!("{key} has a shortfall of an object that entry {number} does not declare");
                return tally.finding(&self.ledger, text);
            }
            // Of two workers that both replayed it, one may have found records that the other did not.
            let records = batch.shortfall.entry(short.object).or_default();
            *records = short.records.max(*records);
        }
    }

    fn judge(&self, batch: &Batch, tally: &mut Tally) {
        let (ledger, checked) = (&self.ledger, &batch.checked);
        let mut in_flight = 0;
        for (index, (object, found)) in checked.entry.contents.objects.iter().zip(&checked.found).enumerate() {
            let (key, declared) = (&object.key, object.records);
            // A worker that was thought dead may have finished it after all.
            let short =
                batch.shortfall.get(&index).copied().filter(|&records| records > 0 || !checked.has_object(index));
            if let Some(records) = short {
                tally.passed_over += if object.holds_own_records() { declared.saturating_sub(records) } else { 0 };
                let why = "Kafka no longer had the rest as they were declared";
                tally.note(ledger, format_args!("{key} has {records} of its {declared} records: {why}"));
            }
            match found {
                _ if checked.has_object(index) => {
                    tally.objects += 1;
                    tally.records += if object.holds_own_records() { short.unwrap_or(declared) } else { 0 };
                }
                Found::Object(_) => tally.finding(ledger, format_args!("{key} does not have the token of its batch")),
                Found::Nothing if short == Some(0) => {}
                Found::Nothing if checked.rewritten.contains(&index) => tally.records += short.unwrap_or(declared),
                Found::Nothing if !batch.is_finished => in_flight += 1,
                Found::Nothing => tally.finding(ledger, format_args!("{key} is missing, with {declared} records")),
            }
        }
        if in_flight > 0 {
            let batch = match ledger.partition {
                Some(_) => "the newest batch".to_owned(),
                None => format!("entry {}", checked.entry.standing.number),
            };
            tally.note(ledger, format_args!("{in_flight} objects of {batch} are not published yet"));
        }
    }
}
