//! Comparing the objects in the bucket with those that Kafka's records give.
//!
//! Going over to another partition costs a few round trips. So batches are gathered, and each partition is read
//! through all of them before their objects are downloaded.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use futures::{StreamExt, TryStreamExt, stream};
use s3sink_api::S3Sink;
use s3sink_api::layout::Layout;
use s3sink_engine::buffer::{BatchConfig, Buffer, ReplayPlan, Spool};
use s3sink_engine::limits::{Limits, MIB, MIN_MEMORY_BYTES};
use s3sink_engine::{Lane, LogState, Read, Settings, StreamId};
use s3sink_format::HashKeys;
use s3sink_kafka::Connection;
use s3sink_ledger::{Contents, LedgerName, Range};
use s3sink_registry::Schemas;
use s3sink_s3::Store;
use tokio::runtime::Handle;

use super::batches::Batch;
use super::fingerprint::Reading;
use super::interleaving::{Expected, Runs};
use super::rebuild::{NO_ROOM, PATIENCE, Rebuilder, next_object, temporary_file};
use super::table::TableCheck;
use super::tally::Tally;

const DOWNLOADS_AT_ONCE: usize = 16;
/// These bound the memory of the gathered batches, and the file of their rows' fingerprints.
const MOST_BATCHES: usize = 256;
const MOST_ITEMS: usize = 50_000;
const MOST_RECORDS: u64 = 16_000_000;

type Logs = BTreeMap<i32, LogState>;

pub struct Comparer {
    /// That of the ledger at hand.
    pub table: Option<Rc<TableCheck>>,
    settings: Settings,
    rebuilder: Rebuilder,
    gathered: Vec<Gathered>,
    items: usize,
    records: u64,
    store: Arc<Store>,
    tokio: Handle,
}

struct Gathered {
    batch: Batch,
    config: Arc<BatchConfig>,
    /// One for each of its objects: how many records Kafka has for it, and their rows.
    rebuilt: Vec<(u64, Expected)>,
    /// Retention took one of its ranges during the check.
    is_overtaken: bool,
}

impl Gathered {
    fn contents(&self) -> &Contents {
        &self.batch.checked.entry.contents
    }

    fn reading(&self, object: usize) -> Reading {
        let Contents { objects, ranges, .. } = self.contents();
        Reading::of(&self.config.layout, &objects[object].schema, ranges.len() > 1)
    }
}

impl Comparer {
    pub fn new(
        sink: &S3Sink,
        connection: Arc<Connection>,
        store: Arc<Store>,
        schemas: Schemas,
        keys: HashKeys,
        tokio: Handle,
    ) -> anyhow::Result<Self> {
        let limits = Limits::new(MIN_MEMORY_BYTES, 1, 5 * MIB);
        let rebuilder = Rebuilder::new(connection, limits.buffer_bytes);
        let spool = Spool::new(Box::new(temporary_file()?), u64::MAX, Spool::PAGE_BYTES);
        let settings = Settings::new(sink, limits, spool, schemas, keys).map_err(|error| anyhow!(error))?;
        Ok(Self { table: None, settings, rebuilder, gathered: Vec::new(), items: 0, records: 0, store, tokio })
    }

    pub fn add(&mut self, ledger: &LedgerName, logs: &Logs, batch: Batch, tally: &mut Tally) -> anyhow::Result<()> {
        let (contents, key) = (&batch.checked.entry.contents, &batch.checked.key);
        let is_unchecked = batch.checked.found.len() < contents.objects.len();
        if contents.layout.is_none() || is_unchecked || !contents.ranges.iter().any(|range| is_in_kafka(range, logs)) {
            return Ok(());
        }
        let unreadable = |cause| anyhow!("{key} cannot be read: {cause}");
        let layout = contents.parse_layout().map_err(unreadable)?;
        if let Some(secret) = self.settings.keys.lacking(&layout) {
            let text = format_args!(
                "{key} was not compared: it hashes with {}, which the sink no longer names",
                secret.path()
            );
            tally.note(ledger, text);
            return Ok(());
        }
        let config = self.config_for(layout).map_err(unreadable)?;
        self.items +=
            batch.checked.items() + contents.ranges.iter().map(|range| range.dead_letters.len()).sum::<usize>();
        self.records = contents.objects.iter().fold(self.records, |sum, object| sum.saturating_add(object.records));
        let rebuilt = vec![Default::default(); contents.objects.len()];
        self.gathered.push(Gathered { batch, config, rebuilt, is_overtaken: false });
        if self.gathered.len() >= MOST_BATCHES || self.items >= MOST_ITEMS || self.records >= MOST_RECORDS {
            self.finish(ledger, logs, tally)?;
        }
        Ok(())
    }

    /// Compares what has been gathered.
    pub fn finish(&mut self, ledger: &LedgerName, logs: &Logs, tally: &mut Tally) -> anyhow::Result<()> {
        let (mut gathered, mut runs) = (std::mem::take(&mut self.gathered), Runs::new(temporary_file()?));
        (self.items, self.records) = (0, 0);
        gathered.sort_by_key(|gathered| gathered.batch.checked.entry.standing.number);
        for (&partition, log) in logs {
            for gathered in &mut gathered {
                let entry = gathered.batch.checked.entry.clone();
                if let Some(range) = entry.contents.range(partition).filter(|range| is_in_kafka(range, logs)) {
                    self.rebuild(ledger, log, range, gathered, &mut runs, tally)?;
                }
            }
        }
        gathered.iter().try_for_each(|gathered| self.compare(ledger, logs, gathered, &mut runs, tally))
    }

    fn config_for(&self, layout: Layout) -> Result<Arc<BatchConfig>, String> {
        match self.gathered.iter().rfind(|gathered| gathered.config.layout == layout) {
            Some(gathered) => Ok(gathered.config.clone()),
            None => self.settings.replay_config(layout),
        }
    }

    fn rebuild(
        &mut self,
        ledger: &LedgerName,
        log: &LogState,
        range: &Range,
        gathered: &mut Gathered,
        runs: &mut Runs,
        tally: &mut Tally,
    ) -> anyhow::Result<()> {
        let (checked, config) = (&gathered.batch.checked, &gathered.config);
        let (partition, contents) = (ledger.partition_id(range.partition), &checked.entry.contents);
        let is_present = |index: &usize| checked.has_object(*index) || checked.rewritten.contains(index);
        let present: Vec<_> = (0..contents.objects.len()).filter(is_present).collect();
        let plan = ReplayPlan::new(checked.entry.clone(), &present);
        let mut buffer = Buffer::new(config.clone(), ledger.clone(), "".into(), contents.clock_ms, Some(plan));
        let read = Read {
            stream: StreamId::default(),
            lane: Lane::Replay,
            partition: partition.clone(),
            topic_id: log.topic_id.clone(),
            from: range.start,
            last_epoch: None,
            isolation: config.layout.isolation,
            with_headers: config.format.reads_headers() || !range.dead_letters.is_empty(),
        };
        if !self.rebuilder.fill(&mut buffer, read, range.end, tally)? {
            let text = format_args!("its records for {} left Kafka meanwhile, and were not compared", checked.key);
            tally.note(&partition, text);
            gathered.is_overtaken = true;
            return Ok(());
        }

        let (strays, key) = (buffer.summary().counts.strays, &checked.key);
        if strays > 0 {
            let text = format_args!("Kafka has {strays} records for {key} that are in none of its objects");
            tally.finding(&partition, text);
        }
        for (index, records) in buffer.replayed_objects().collect::<Vec<_>>() {
            let (file, reading) = (next_object(&mut buffer)?, gathered.reading(index));
            if let Some(table) = self.table.as_ref().filter(|_| checked.rewritten.contains(&index)) {
                // Kafka may have records again that a replay lacked.
                if !gathered.batch.shortfall.contains_key(&index) {
                    table.expect_rows(file).context(NO_ROOM)?;
                }
                continue;
            }
            let (all_records, expected) = &mut gathered.rebuilt[index];
            *all_records += records;
            let added = runs.add(expected, reading.shows_order(), |on_row| reading.rows(file, on_row));
            added.context("an object that was rebuilt in the temporary folder cannot be read; is that full?")?;
        }
        Ok(())
    }

    fn compare(
        &self,
        ledger: &LedgerName,
        logs: &Logs,
        gathered: &Gathered,
        runs: &mut Runs,
        tally: &mut Tally,
    ) -> anyhow::Result<()> {
        let (objects, store) = (&gathered.contents().objects, &self.store);
        let comparable = find_comparable(ledger, logs, gathered, tally);
        let downloads = stream::iter(&comparable).map(|&index| download(store, &objects[index].key));
        let mut downloads = downloads.buffered(DOWNLOADS_AT_ONCE);
        for &index in &comparable {
            let (object, (records, expected)) = (&objects[index], &gathered.rebuilt[index]);
            let stored = self.tokio.block_on(downloads.try_next())?.context("a download is missing")?;
            let (key, reading) = (&object.key, gathered.reading(index));
            if runs.matches(expected, |on_row| reading.rows(stored, on_row)).context(NO_ROOM)? {
                tally.compared_records += if object.holds_own_records() { *records } else { 0 };
            } else if gathered.batch.shortfall.get(&index).is_some_and(|&short| short > 0) {
                tally.note(
                    ledger,
                    format_args!("{key} was not compared: Kafka has records again that its replay lacked"),
                );
            } else {
                tally.finding(ledger, format_args!("{key} does not hold the {records} records that Kafka has for it"));
            }
            tally.show_progress(ledger);
        }
        if comparable.iter().any(|&index| !gathered.reading(index).shows_order()) {
            let key = &gathered.batch.checked.key;
            let text = "have no separator, so their bytes were compared but not their order";
            tally.note(ledger, format_args!("the objects of {key} {text}"));
        }
        Ok(())
    }
}

/// The objects for which Kafka still has every record.
fn find_comparable(ledger: &LedgerName, logs: &Logs, gathered: &Gathered, tally: &mut Tally) -> Vec<usize> {
    let Contents { objects, ranges, .. } = gathered.contents();
    // What retention has taken is not worth a note for each object.
    let has_all_ranges = !gathered.is_overtaken && ranges.iter().all(|range| is_in_kafka(range, logs));
    let mut comparable = Vec::new();
    for (index, (object, &(records, _))) in objects.iter().zip(&gathered.rebuilt).enumerate() {
        let (key, declared) = (&object.key, object.records);
        if records >= declared.max(1) {
            comparable.push(index);
        } else if records > 0 && has_all_ranges {
            let text = format_args!("{key} was not compared: Kafka has only {records} of its {declared} records left");
            tally.note(ledger, text);
        }
    }
    comparable
}

fn is_in_kafka(range: &Range, logs: &Logs) -> bool {
    logs.get(&range.partition).is_some_and(|log| log.start <= range.start && range.end <= log.end)
}

pub async fn download(store: &Store, key: &str) -> anyhow::Result<File> {
    let mut file = temporary_file()?;
    let (_, mut body) = store.open(key).await?.with_context(|| format!("{key} was deleted just now"))?;
    while let Some(bytes) = tokio::time::timeout(PATIENCE, body.try_next()).await?? {
        file.write_all(&bytes)?;
    }
    Ok(file)
}
