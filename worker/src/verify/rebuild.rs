//! Building one partition's share of a batch's objects again from Kafka, as a replay would.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use s3sink_engine::buffer::{Buffer, Halt, Run, UploadKind};
use s3sink_engine::{Input, Read};
use s3sink_kafka::{Connection, CrossCheckReader};
use s3sink_ledger::Offset;

use super::tally::Tally;

/// For Kafka, the registry or the store to go on.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const NO_ROOM: &str = "the temporary folder is full or failing; set TMPDIR";

pub struct Rebuilder {
    spill_above_bytes: usize,
    reader: CrossCheckReader,
    woken: mpsc::Receiver<()>,
    /// What is being read; `from` is the next offset in `inbox`. One reading serves a run of ranges.
    reading: Option<Read>,
    inbox: VecDeque<Input>,
}

impl Rebuilder {
    pub fn new(connection: Arc<Connection>, spill_above_bytes: usize) -> Self {
        let (wake, woken) = mpsc::channel();
        let reader = CrossCheckReader::new(connection, Arc::new(move || _ = wake.send(())));
        Self { spill_above_bytes, reader, woken, reading: None, inbox: VecDeque::new() }
    }

    /// Returns whether Kafka still had the range. Retention goes on while a long check does.
    pub fn fill(&mut self, buffer: &mut Buffer, read: Read, end: Offset, tally: &mut Tally) -> anyhow::Result<bool> {
        let mut read = self.go_to(read)?;
        let mut progressed_at = Instant::now();
        while read.from < end {
            let before = read.from;
            match self.inbox.pop_front() {
                Some(Input::Records(chunk)) => {
                    let run = Run { partition: read.partition.index, chunks: [chunk].into(), from: read.from };
                    let collected = buffer.collect(vec![run], 1)?.runs.pop().context("a run has no end")?;
                    read.from = collected.position;
                    collected.rest.into_iter().for_each(|rest| self.inbox.push_front(Input::Records(rest)));
                    if let Some(Halt::NeedsSchema(fault)) = collected.halt {
                        fault.filter(|_| progressed_at.elapsed() > PATIENCE / 2).map_or(Ok(()), Err)?;
                        std::thread::sleep(Duration::from_millis(20));
                    }
                }
                Some(Input::Position(offset, _)) => read.from = read.from.max(offset),
                Some(Input::OutOfRange { cut }) => {
                    ensure!(!cut, "the log of {} was truncated during the check; check again", read.partition);
                    return Ok(false);
                }
                Some(Input::Failed(fault)) => return Err(fault.into()),
                None => self.fetch(),
            }
            if buffer.summary().footprint.spillable_bytes > self.spill_above_bytes {
                buffer.spill().map_err(|_| anyhow!(NO_ROOM))?;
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
        Ok(true)
    }

    /// Gives the reading that serves this one.
    fn go_to(&mut self, read: Read) -> anyhow::Result<Read> {
        let place = |read: &Read| (read.partition.clone(), read.topic_id.clone(), read.from, read.isolation);
        let serves = |reading: &Read| place(reading) == place(&read) && (reading.with_headers || !read.with_headers);
        if let Some(reading) = self.reading.take().filter(serves) {
            return Ok(reading);
        }
        self.inbox.clear();
        self.reader.read(read.clone())?;
        Ok(read)
    }

    fn fetch(&mut self) {
        self.reader.poll(&mut |input| self.inbox.push_back(input));
        if self.inbox.is_empty() {
            let _ = self.woken.recv_timeout(Duration::from_millis(100));
        }
    }
}

pub fn temporary_file() -> anyhow::Result<File> {
    tempfile::tempfile().context("cannot write in the temporary folder; set TMPDIR")
}

pub fn next_object(buffer: &mut Buffer) -> anyhow::Result<File> {
    let mut file = temporary_file()?;
    loop {
        let upload = buffer.uploads(true, 0, 1, 1)?.pop().context("a batch has fewer objects than it said")?;
        upload.body.iter().try_for_each(|bytes| file.write_all(bytes)).context(NO_ROOM)?;
        if !matches!(upload.kind, UploadKind::Part { is_last: false, .. }) {
            return Ok(file);
        }
    }
}
