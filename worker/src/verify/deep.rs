//! Building a batch's objects again from Kafka, as a replay would, and comparing them with those in the bucket.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{Seek, Write};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use s3sink_api::S3Sink;
use s3sink_api::layout::Layout;
use s3sink_engine::buffer::{Buffer, DEAD_LETTER_SCHEMA, Halt, ReplayPlan, Spool, UploadKind};
use s3sink_engine::limits::{Limits, MIB, MIN_MEMORY_BYTES};
use s3sink_engine::{Input, Lane, LogState, Read, Settings, StreamId};
use s3sink_format::side_files;
use s3sink_kafka::{Connection, CrossCheckReader};
use s3sink_ledger::{DeclaredObject, Offset, PartitionId};
use s3sink_registry::Schemas;
use s3sink_s3::Store;
use tokio::runtime::Handle;

use super::chain::Checked;
use super::fingerprint;
use super::tally::Tally;

/// For Kafka, the registry or the store to go on.
const PATIENCE: Duration = Duration::from_secs(60);
const DOWNLOADS_AT_ONCE: usize = 16;

pub struct Comparer {
    settings: Settings,
    spill_above_bytes: usize,
    reader: CrossCheckReader,
    woken: mpsc::Receiver<()>,
    /// What is being read; `from` is the next offset in `inbox`. One reading serves a run of entries.
    reading: Option<Read>,
    inbox: VecDeque<Input>,
    store: Arc<Store>,
    tokio: Handle,
}

impl Comparer {
    pub fn new(
        sink: &S3Sink,
        connection: Arc<Connection>,
        store: Arc<Store>,
        schemas: Schemas,
        tokio: Handle,
    ) -> anyhow::Result<Self> {
        let limits = Limits::new(MIN_MEMORY_BYTES, 1, 5 * MIB);
        let (wake, woken) = mpsc::channel();
        let reader = CrossCheckReader::new(connection, Arc::new(move || _ = wake.send(())));
        let spool = Spool::new(Box::new(temporary_file()?), u64::MAX, Spool::PAGE_BYTES);
        let spill_above_bytes = limits.buffer_bytes;
        let settings = Settings::new(sink, limits, spool, schemas).map_err(|error| anyhow!(error))?;
        Ok(Self { settings, spill_above_bytes, reader, woken, reading: None, inbox: VecDeque::new(), store, tokio })
    }

    pub fn compare(
        &mut self,
        partition: &PartitionId,
        log: &LogState,
        checked: &Checked,
        tally: &mut Tally,
    ) -> anyhow::Result<()> {
        let (entry, key) = (&checked.entry, &checked.key);
        let is_unchecked = checked.found.len() < entry.objects.len();
        if entry.layout.is_none() || is_unchecked || entry.start < log.start || entry.end > log.end {
            return Ok(());
        }
        let layout = entry.parse_layout().map_err(|cause| anyhow!("{key} cannot be read: {cause}"))?;
        let config =
            self.settings.replay_config(layout.clone()).map_err(|cause| anyhow!("{key} cannot be read: {cause}"))?;
        let present: Vec<_> = (0..entry.objects.len()).filter(|&index| checked.has_object(index)).collect();
        let plan = ReplayPlan::new(entry.clone(), &present);
        let with_headers = config.format.reads_headers() || !entry.dead_letters.is_empty();
        let mut buffer = Buffer::new(config, partition.clone(), "".into(), entry.clock_ms, Some(plan));

        self.read(
            Read {
                stream: StreamId::default(),
                lane: Lane::Replay,
                partition: partition.clone(),
                topic_id: log.topic_id.clone(),
                from: entry.start,
                last_epoch: None,
                isolation: layout.isolation,
                with_headers,
            },
            entry.end,
            &mut buffer,
            tally,
        )?;

        let strays = buffer.summary().counts.strays;
        if strays > 0 {
            tally.finding(
                partition,
                format_args!("Kafka has {strays} records for {key} that are in none of its objects"),
            );
        }
        let (store, replayed) = (&self.store, buffer.replayed_objects().collect::<Vec<_>>());
        let downloads = stream::iter(&replayed).map(|&(index, _)| download(store, &entry.objects[index].key));
        let mut downloads = downloads.buffered(DOWNLOADS_AT_ONCE);
        for &(index, records) in &replayed {
            let (object, rebuilt) = (&entry.objects[index], next_object(&mut buffer)?);
            let stored = self.tokio.block_on(downloads.try_next())?.context("a download is missing")?;
            if records < object.records {
                tally.note(
                    partition,
                    format_args!(
                        "{} was not compared: Kafka has only {records} of its {} records left",
                        object.key, object.records
                    ),
                );
            } else if fingerprint_of(object, &layout, stored).ok() == Some(fingerprint_of(object, &layout, rebuilt)?) {
                tally.compared_records += if object.holds_own_records() { records } else { 0 };
            } else {
                tally.finding(
                    partition,
                    format_args!("{} does not hold the {records} records that Kafka has for it", object.key),
                );
            }
            tally.show_progress(partition);
        }
        Ok(())
    }

    fn read(&mut self, mut read: Read, end: Offset, buffer: &mut Buffer, tally: &mut Tally) -> anyhow::Result<()> {
        let place = |read: &Read| (read.partition.clone(), read.topic_id.clone(), read.from, read.isolation);
        if self.reading.as_ref().is_none_or(|reading| place(reading) != place(&read)) {
            self.reading = None;
            self.inbox.clear();
            self.reader.read(read.clone())?;
        }
        let mut progressed_at = Instant::now();
        while read.from < end {
            let before = read.from;
            match self.inbox.pop_front() {
                Some(Input::Records(chunk)) => {
                    let collected = buffer.collect([chunk].into(), read.from, 1)?;
                    read.from = collected.position;
                    collected.rest.into_iter().for_each(|rest| self.inbox.push_front(Input::Records(rest)));
                    if let Some(Halt::NeedsSchema(fault)) = collected.halt {
                        fault.filter(|_| progressed_at.elapsed() > PATIENCE / 2).map_or(Ok(()), Err)?;
                        std::thread::sleep(Duration::from_millis(20));
                    }
                }
                Some(Input::Position(offset, _)) => read.from = read.from.max(offset),
                Some(Input::OutOfRange { .. }) => bail!(
                    "retention removed records of {} while they were being read; run verify again",
                    read.partition
                ),
                Some(Input::Failed(fault)) => return Err(fault.into()),
                None => self.fetch(),
            }
            if buffer.summary().footprint.spillable_bytes > self.spill_above_bytes {
                buffer.spill().map_err(|_| anyhow!("the temporary folder is full or failing; set TMPDIR"))?;
            }
            if read.from > before {
                progressed_at = Instant::now();
            }
            ensure!(
                progressed_at.elapsed() < PATIENCE,
                "Kafka does not deliver {} from offset {}",
                read.partition,
                read.from
            );
            tally.show_progress(&read.partition);
        }
        self.reading = Some(read);
        Ok(())
    }

    fn fetch(&mut self) {
        self.reader.poll(&mut |input| self.inbox.push_back(input));
        if self.inbox.is_empty() {
            let _ = self.woken.recv_timeout(Duration::from_millis(100));
        }
    }
}

async fn download(store: &Store, key: &str) -> anyhow::Result<File> {
    let mut file = temporary_file()?;
    let (_, mut body) = store.open(key).await?.with_context(|| format!("{key} was deleted just now"))?;
    while let Some(bytes) = tokio::time::timeout(PATIENCE, body.try_next()).await?? {
        file.write_all(&bytes)?;
    }
    Ok(file)
}

fn temporary_file() -> anyhow::Result<File> {
    tempfile::tempfile().context("cannot write in the temporary folder; set TMPDIR")
}

fn next_object(buffer: &mut Buffer) -> anyhow::Result<File> {
    let mut file = temporary_file()?;
    loop {
        let upload = buffer.uploads(true, 0, 1)?.pop().context("a batch has fewer objects than it said")?;
        upload.body.iter().try_for_each(|bytes| file.write_all(bytes))?;
        if !matches!(upload.kind, UploadKind::Part { is_last: false, .. }) {
            return Ok(file);
        }
    }
}

fn fingerprint_of(object: &DeclaredObject, layout: &Layout, mut file: File) -> std::io::Result<u64> {
    file.rewind()?;
    if *object.schema == *DEAD_LETTER_SCHEMA {
        fingerprint::of_dead_letters(file)
    } else {
        fingerprint::of_data(side_files::layout_of(layout, &object.schema).as_ref().unwrap_or(layout), file)
    }
}
