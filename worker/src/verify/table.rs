//! Checking one snapshot of a table against the entries that it has taken.
//!
//! An object that the table still lists is checked like any other. The rows of the rest must be in its other files.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io;
use std::rc::Rc;

use anyhow::Context;
use s3sink_engine::buffer::DEAD_LETTER_SCHEMA;
use s3sink_format::table::Field;
use s3sink_ledger::{Declaration, DeclaredObject, LedgerName};
use s3sink_s3::Store;
use s3sink_table::Table;
use s3sink_table::catalog::RestCatalog;
use s3sink_table::manifest::DataFile;
use s3sink_table::metadata::Metadata;

use super::batches::Batch;
use super::deep::download;
use super::fingerprint::digest;
use super::rebuild::NO_ROOM;
use super::row_bag::{Difference, RowBag, Side};
use super::table_rows::of_table_file;
use super::tally::Tally;

/// For the clocks of other writers.
const CLOCK_SLACK_MS: i64 = 600_000;

pub struct TableCheck {
    pub metadata: Metadata,
    table: Table<RestCatalog, Store>,
    since_ms: i64,
    field_ids: BTreeSet<i32>,
    /// The rows of the live files, by the digest of their paths. One that an entry declares is taken out when it is counted.
    files: RefCell<HashMap<u64, i64>>,
    /// Of the objects that were rewritten.
    rewritten_rows: Cell<u64>,
    /// Only for `--deep`.
    bag: RefCell<Option<RowBag>>,
    /// Whether the entries that were counted are all that the table should hold.
    pub is_all_known: Cell<bool>,
}

/// A table, and how far it has taken one ledger.
#[derive(Clone)]
pub struct Taken {
    pub table: Rc<TableCheck>,
    pub next: u64,
    /// The first entry that was seen to be written for the table.
    pub first: Cell<Option<u64>>,
    /// Those of the entries before it.
    pub earlier_records: Cell<u64>,
}

impl TableCheck {
    pub async fn new(
        table: Table<RestCatalog, Store>,
        metadata: Metadata,
        since_ms: i64,
        is_deep: bool,
        tally: &mut Tally,
    ) -> anyhow::Result<Self> {
        let mut field_ids = BTreeSet::new();
        collect_ids(&metadata.schema().unwrap_or_default().fields, &mut field_ids);
        let bag = is_deep.then(RowBag::new).transpose().context(NO_ROOM)?.into();
        let (files, rewritten_rows) = Default::default();
        let check = Self {
            metadata,
            table,
            since_ms,
            field_ids,
            files,
            rewritten_rows,
            bag,
            is_all_known: Cell::new(since_ms == i64::MIN),
        };
        let delete_files = check
            .each_file(async |file| {
                if check.files.borrow_mut().insert(digest(&file.path), file.rows).is_some() {
                    tally.finding(&check.table.title(), format_args!("the table lists {} twice", file.path));
                }
                Ok(())
            })
            .await?;
        if delete_files > 0 {
            tally.note(
                &check.table.title(),
                format_args!("the rows that its {delete_files} delete files remove count as present"),
            );
        }
        Ok(check)
    }

    /// Those of an object that was built again from Kafka.
    pub fn expect_rows(&self, file: File) -> io::Result<()> {
        self.add_rows(Side::Expected, file)
    }

    /// Once all ledgers have been counted.
    pub async fn judge(&self, store: &Store, tally: &mut Tally) -> anyhow::Result<()> {
        let (name, declared) = (self.table.title(), self.rewritten_rows.get());
        let held: u64 = self.files.borrow().values().map(|rows| rows.unsigned_abs()).sum();
        if held < declared {
            tally.finding(
                &name,
                format_args!(
                    "the table lacks at least {} of the rows that it took; somebody deleted them, or rolled it back",
                    declared - held
                ),
            );
        } else if held > declared && self.is_all_known.get() {
            let text = "more than it took; they were stored twice, or somebody else added them";
            tally.finding(&name, format_args!("the table has {} rows {text}", held - declared));
        } else if held > declared {
            tally.note(
                &name,
                format_args!("{} rows are older than the entries that were checked, or from others", held - declared),
            );
        }
        if self.bag.borrow().as_ref().is_some_and(|bag| !bag.is_empty()) {
            self.compare_rows(store, tally).await?;
        }
        Ok(())
    }

    async fn compare_rows(&self, store: &Store, tally: &mut Tally) -> anyhow::Result<()> {
        let name = self.table.title();
        self.each_file(async |file| {
            if self.files.borrow().contains_key(&digest(&file.path)) {
                tally.show_progress(&name);
                if let Err(cause) = self.add_rows(Side::Stored, download(store, &file.path).await?) {
                    tally.note(
                        &name,
                        format_args!("the rows of {} cannot be read, and count as absent: {cause}", file.path),
                    );
                }
            }
            Ok(())
        })
        .await?;
        let compared = self.bag.take().map(RowBag::compare).transpose().context(NO_ROOM)?;
        let Difference { expected, missing, repeated } = compared.unwrap_or_default();
        tally.compared_records += expected - missing;
        if missing > 0 {
            tally.finding(&name, format_args!("{missing} records that Kafka has are in none of the table's files"));
        }
        // A record that was not compared may be equal to one that was.
        if repeated > 0 && self.is_all_known.get() && expected == self.rewritten_rows.get() {
            tally.finding(&name, format_args!("{repeated} rows are in the table more often than in Kafka"));
        } else if repeated > 0 {
            tally.note(
                &name,
                format_args!(
                    "{repeated} rows are further copies of compared ones, or of equal records that were not compared"
                ),
            );
        }
        Ok(())
    }

    fn add_rows(&self, side: Side, file: File) -> io::Result<()> {
        let mut bag = self.bag.borrow_mut();
        bag.as_mut().map_or(Ok(()), |bag| of_table_file(file, &self.field_ids, &mut |row| bag.add(side, row)))
    }

    /// The live data files, without those that are too old to hold a checked row. Returns how many delete files there are.
    async fn each_file(&self, mut on_file: impl AsyncFnMut(DataFile) -> anyhow::Result<()>) -> anyhow::Result<i64> {
        let old =
            self.metadata.snapshots.iter().filter(|it| it.timestamp_ms.saturating_add(CLOCK_SLACK_MS) < self.since_ms);
        let last_old = old.map(|snapshot| snapshot.sequence_number).max();
        let manifests = self.table.manifests(self.metadata.current()).await?;
        for manifest in manifests.iter().filter(|it| !it.has_deletes && Some(it.sequence_number) > last_old) {
            for entry in self.table.read_manifest(manifest).await?.entries()? {
                let entry = entry?;
                if entry.is_live() && entry.file_sequence_number.is_none_or(|number| Some(number) > last_old) {
                    on_file(entry.file).await?;
                }
            }
        }
        Ok(manifests.iter().filter(|manifest| manifest.has_deletes).map(|manifest| manifest.live_files()).sum())
    }
}

impl Taken {
    pub fn rewritten(&self, entry: &Declaration) -> BTreeSet<usize> {
        let files = self.table.files.borrow();
        let objects = self.objects(entry).filter(|_| entry.standing.number < self.next);
        objects.filter(|(_, object)| !files.contains_key(&digest(&*object.key))).map(|(index, _)| index).collect()
    }

    pub fn count(&self, batch: &Batch, tally: &mut Tally) {
        let (table, checked, name) = (&self.table, &batch.checked, self.table.table.title());
        let number = checked.entry.standing.number;
        if self.objects(&checked.entry).next().is_some() {
            self.first.set(Some(self.first.get().unwrap_or(number).min(number)));
        } else {
            let records: u64 =
                checked.entry.contents.objects.iter().filter(|it| is_data(it)).map(|it| it.records).sum();
            if self.first.get().is_none_or(|first| number < first) {
                self.earlier_records.set(self.earlier_records.get() + records);
            } else if records > 0 {
                let text = "whose ranges were written for folders or for another table";
                tally.finding(&name, format_args!("the table lacks the {records} records of {}, {text}", checked.key));
            }
        }
        for (index, object) in self.objects(&checked.entry).take_while(|(index, _)| *index < checked.found.len()) {
            let (key, records) = (&object.key, batch.shortfall.get(&index).copied().unwrap_or(object.records));
            match table.files.borrow_mut().remove(&digest(&**key)) {
                None if checked.rewritten.contains(&index) => {
                    table.rewritten_rows.set(table.rewritten_rows.get() + records)
                }
                None => {}
                Some(_) if number >= self.next => {
                    tally.finding(
                        &name,
                        format_args!("the table lists {key}, which its position says that it has yet to take"),
                    );
                }
                Some(rows) if rows.unsigned_abs() < records => {
                    tally.finding(&name, format_args!("the table has {rows} rows in {key}, for {records} records"));
                }
                Some(_) => {}
            }
        }
    }

    pub fn note_ledger(&self, ledger: &LedgerName, head: Option<u64>, is_whole: bool, tally: &mut Tally) {
        self.table.is_all_known.set(self.table.is_all_known.get() && is_whole);
        if let records @ 1.. = self.earlier_records.get() {
            let (name, text) = (self.table.table.title(), "were written for folders or for an earlier table");
            tally.beginning(ledger, format_args!("{name} has none of the first {records} records, which {text}"));
        }
        if let Some(waiting) = head.and_then(|head| head.checked_sub(self.next)) {
            tally.note(ledger, format_args!("{} entries are not in {} yet", waiting + 1, self.table.table.title()));
        }
    }

    /// Those that were written for this table.
    fn objects<'a>(&self, entry: &'a Declaration) -> impl Iterator<Item = (usize, &'a DeclaredObject)> + use<'a> {
        let table = entry.contents.parse_layout().ok().and_then(|layout| layout.table);
        let is_for_table = table.is_some_and(|table| table.uuid == self.table.metadata.table_uuid);
        entry.contents.objects.iter().enumerate().filter(move |(_, object)| is_for_table && is_data(object))
    }
}

fn is_data(object: &DeclaredObject) -> bool {
    *object.schema != *DEAD_LETTER_SCHEMA
}

fn collect_ids(fields: &[Field], ids: &mut BTreeSet<i32>) {
    for field in fields {
        ids.insert(field.id);
        collect_ids(field.kind.parts(), ids);
    }
}
