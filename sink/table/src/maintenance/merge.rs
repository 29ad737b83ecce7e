//! Writes one file from a group, with only a few of its row groups in memory at a time.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use s3sink_engine::Target;
use s3sink_format::table::{Footer, Merger, RowGroup};
use s3sink_ledger::Fault;

use crate::catalog::Catalog;
use crate::files::{Files, Piece, Span};
use crate::group::{Group, Merged, Source};
use crate::manifest::Statistics;
use crate::metadata::Metadata;
use crate::stored::{parse_footer, unreadable};
use crate::table::Table;

const FILES_AT_ONCE: usize = 8;
/// A file up to this size takes one request.
const TAIL_BYTES: u64 = 256 << 10;
/// The least that S3 takes.
const PART_BYTES: usize = 5 << 20;
const COPIED_BYTES: u64 = 2 << 20;

struct Output<'a, C, F: Files> {
    table: &'a Table<C, F>,
    path: &'a str,
    upload: &'a F::Upload,
    merger: Merger,
    /// Row groups that will become one.
    waiting: Vec<(RowGroup, Bytes)>,
    waiting_bytes: usize,
    unsent: Vec<Bytes>,
    sent_parts: u32,
    sent_bytes: usize,
}

struct Written {
    sources: usize,
    bytes: usize,
    footer: Footer,
}

impl<C: Catalog, F: Files> Table<C, F> {
    /// Of a very wide table it takes only the first few files. `None` if that is not even two.
    pub(super) async fn merge(&self, metadata: &Metadata, mut group: Group) -> Result<Option<Merged>, Fault> {
        let first = &group.sources[0].path;
        let tail = self.read_tail(first, TAIL_BYTES).await?.ok_or_else(|| self.missing(first))?;
        let (merger, name) = (Merger::new(&parse_footer(first, &tail)?, &self.settings.layout), self.new_name());
        let path = format!("{}/{name}{}{}", group.folder, group.name_suffix, merger.extension());
        let upload = self.files.begin_upload(Target { key: path.clone(), token: name.into() });
        let (waiting, unsent) = Default::default();
        let output = Output {
            table: self,
            path: &path,
            upload: &upload,
            merger,
            waiting,
            waiting_bytes: 0,
            unsent,
            sent_parts: 0,
            sent_bytes: 0,
        };
        match output.write(&group.sources, tail).await {
            Ok(Some(Written { sources, bytes, footer })) => {
                group.sources.truncate(sources);
                let file = Statistics(metadata).describe(path, bytes as u64, group.partition.clone(), &footer);
                Ok(Some(Merged { group, file, written_ms: self.now_ms(), was_sent: false }))
            }
            outcome => {
                self.files.abort(&upload).await;
                outcome.map(|_| None)
            }
        }
    }
}

impl<C: Catalog, F: Files> Output<'_, C, F> {
    async fn write(mut self, sources: &[Source], first_tail: Piece) -> Result<Option<Written>, Fault> {
        let table = self.table;
        let mut count = usize::from(self.add(&sources[0], first_tail).await?);
        let tails = stream::iter(&sources[1..]).map(async |source| {
            let tail = table.read_tail(&source.path, TAIL_BYTES).await?;
            tail.map(|tail| (source, tail)).ok_or_else(|| table.missing(&source.path))
        });
        let mut tails = tails.buffered(FILES_AT_ONCE);
        while count > 0
            && let Some((source, tail)) = tails.try_next().await?
            && self.add(source, tail).await?
        {
            count += 1;
        }
        if count < 2 {
            return Ok(None);
        }
        self.merge_waiting().await?;
        let footer = self.merger.finish(&mut self.unsent).map_err(|error| failed(self.path, &error))?;
        if footer.rows() != sources[..count].iter().map(|source| source.rows).sum::<i64>() {
            return Err(unreadable(&sources[0].path, "or one beside it has other rows than its manifest says"));
        }
        let bytes = self.sent_bytes + self.unsent.iter().map(Bytes::len).sum::<usize>();
        table.files.complete(self.upload, self.sent_parts + 1, self.unsent).await?;
        Ok(Some(Written { sources: count, bytes, footer }))
    }

    /// Returns whether the new footer, which is held to the end, had room for it.
    async fn add(&mut self, source: &Source, tail: Piece) -> Result<bool, Fault> {
        let footer = parse_footer(&source.path, &tail)?;
        if !self.merger.takes(&footer) {
            return Err(unreadable(&source.path, "has other columns than its name says"));
        }
        // The merged row group takes as much again.
        let room = self.table.settings.memory_bytes / 8;
        if self.merger.memory_bytes() + footer.row_groups().map(|group| group.memory_bytes()).sum::<usize>() > room {
            return Ok(false);
        }
        for group in footer.row_groups() {
            let range = group.range();
            let bytes = (range.end - range.start) as usize + group.memory_bytes();
            if bytes > room / 2 || self.waiting_bytes + bytes > room {
                self.merge_waiting().await?;
            }
            if bytes <= room / 2 {
                let content = self.read(source, &tail, range).await?;
                self.waiting.push((group, content));
                self.waiting_bytes += bytes;
            } else {
                self.merger.copy(group, &mut self.unsent).map_err(|error| failed(self.path, &error))?;
                for start in range.clone().step_by(COPIED_BYTES as usize) {
                    let content = self.read(source, &tail, start..range.end.min(start + COPIED_BYTES)).await?;
                    self.unsent.push(content);
                    self.send_full_part().await?;
                }
            }
        }
        Ok(true)
    }

    async fn read(&self, source: &Source, tail: &Piece, range: Range<u64>) -> Result<Bytes, Fault> {
        let (length, tail_start) =
            ((range.end - range.start) as usize, tail.size.saturating_sub(tail.bytes.len() as u64));
        let found = match range.start.checked_sub(tail_start) {
            _ if length == 0 => None,
            // A copy, so that the footer's bytes are freed.
            Some(start) => {
                tail.bytes.get(start as usize..).and_then(|rest| rest.get(..length)).map(Bytes::copy_from_slice)
            }
            None => Some(
                self.table
                    .files
                    .read(&source.path, Span::Range(range))
                    .await?
                    .ok_or_else(|| self.table.missing(&source.path))?
                    .bytes,
            ),
        };
        found.filter(|bytes| bytes.len() == length).ok_or_else(|| unreadable(&source.path, "is not as its footer says"))
    }

    async fn merge_waiting(&mut self) -> Result<(), Fault> {
        self.waiting_bytes = 0;
        self.merger
            .merge(std::mem::take(&mut self.waiting), &mut self.unsent)
            .map_err(|error| failed(self.path, &error))?;
        self.send_full_part().await
    }

    async fn send_full_part(&mut self) -> Result<(), Fault> {
        let bytes: usize = self.unsent.iter().map(Bytes::len).sum();
        if bytes >= PART_BYTES {
            (self.sent_parts, self.sent_bytes) = (self.sent_parts + 1, self.sent_bytes + bytes);
            self.table.files.send_part(self.upload, self.sent_parts, std::mem::take(&mut self.unsent)).await?;
        }
        Ok(())
    }
}

fn failed(path: &str, error: &io::Error) -> Fault {
    unreadable(
        path.rsplit_once('/').map_or(path, |(folder, _)| folder),
        format!("has files that cannot be merged: {error}"),
    )
}
