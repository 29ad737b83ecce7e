//! One object of a batch, from its first row to its last part.

use std::io;

use bytes::Bytes;
use parking_lot::Mutex;
use s3sink_api::report::Reason;
use s3sink_format::{Encoder, FileType};
use s3sink_ledger::{Fault, Offset, OffsetsHash};

use super::blocks::Blocks;
use super::pending::Fork;
use super::rows::{DrainError, Rows};
use super::spool::SpoolSegment;

pub struct Object {
    pub folder: Box<str>,
    /// An index into the batch's file types.
    pub file_type: u16,
    /// It is no side file, and no object of dead letters or tombstones.
    pub holds_values: bool,
    /// That of its first record.
    pub partition: i32,
    pub first_offset: Offset,
    pub first_time_ms: i64,
    pub records: u64,
    pub hash: OffsetsHash,
    pub rows: Rows,
    /// The raw size at which the rows are next encoded.
    pub encode_at: usize,
    /// Absent until the first block, so that a small object costs only its rows.
    pub encoded: Option<Box<Encoded>>,
}

pub struct Encoded {
    /// `None` once the file is ended.
    encoder: Option<Box<dyn Encoder>>,
    pub blocks: Blocks,
    pub raw_bytes: u64,
    pub stored_bytes: u64,
    pub parts_sent: u32,
}

impl Encoded {
    fn new(file_type: &dyn FileType) -> Box<Self> {
        let encoder = Some(file_type.encoder());
        Box::new(Self { encoder, blocks: Blocks::default(), raw_bytes: 0, stored_bytes: 0, parts_sent: 0 })
    }

    fn add(&mut self, raw_bytes: usize, out: Vec<Bytes>) {
        self.raw_bytes += raw_bytes as u64;
        for bytes in out {
            self.stored_bytes += bytes.len() as u64;
            self.blocks.push(bytes);
        }
    }
}

/// Memory that a spill would free, and memory that only publishing frees.
#[derive(Clone, Copy, Debug, Default)]
pub struct Footprint {
    pub spillable_bytes: usize,
    pub fixed_bytes: usize,
}

impl Footprint {
    pub fn total(self) -> usize {
        self.spillable_bytes + self.fixed_bytes
    }

    pub fn replace(&mut self, before: Self, after: Self) {
        self.spillable_bytes = self.spillable_bytes + after.spillable_bytes - before.spillable_bytes;
        self.fixed_bytes = self.fixed_bytes + after.fixed_bytes - before.fixed_bytes;
    }
}

impl Object {
    pub fn footprint(&self) -> Footprint {
        let mut footprint = Footprint {
            spillable_bytes: self.rows.memory_bytes(),
            fixed_bytes: self.folder.len().next_multiple_of(16),
        };
        if let Some(encoded) = &self.encoded {
            let encoder_bytes = encoded.encoder.as_ref().map_or(0, |encoder| encoder.memory_bytes());
            footprint.spillable_bytes += encoded.blocks.memory_bytes();
            footprint.fixed_bytes += size_of::<Encoded>() + encoded.blocks.index_bytes() + encoder_bytes;
        }
        footprint
    }

    pub fn waiting_bytes(&self) -> usize {
        self.encoded.as_ref().map_or(0, |encoded| encoded.blocks.waiting_bytes())
    }

    pub fn is_ended(&self) -> bool {
        self.encoded.as_ref().is_some_and(|encoded| encoded.encoder.is_none())
    }

    /// Encodes all raw rows as one block. Does nothing once the `last` block is written.
    pub fn encode(
        &mut self,
        file_type: &dyn FileType,
        segment: &Mutex<&mut SpoolSegment>,
        piece_bytes: usize,
        threads: usize,
        last: bool,
    ) -> Result<(), Fault> {
        let encoded = self.encoded.get_or_insert_with(|| Encoded::new(file_type));
        let Some(encoder) = &mut encoded.encoder else { return Ok(()) };
        let (raw_bytes, mut out, mut pieces) = (self.rows.total_bytes(), Vec::new(), Vec::new());
        let gather = |rows, count| {
            pieces.push((rows, count));
            if pieces.len() < threads { Ok(()) } else { encoder.write_together(std::mem::take(&mut pieces), &mut out) }
        };
        self.rows.drain(segment, piece_bytes, gather).map_err(drain_fault)?;
        encoder.write_together(pieces, &mut out).map_err(|error| encoding_fault(&error))?;
        encoder.end_block(last, &mut out).map_err(|error| encoding_fault(&error))?;
        encoded.add(raw_bytes, out);
        if last {
            encoded.encoder = None;
        }
        Ok(())
    }

    /// An encoder with which another thread can make a block of its rows, if that is worth it.
    pub fn fork(&mut self, file_type: &dyn FileType) -> Option<Box<dyn Encoder>> {
        self.encoded.get_or_insert_with(|| Encoded::new(file_type)).encoder.as_ref()?.fork()
    }

    pub fn take_rows(&mut self, segment: &mut SpoolSegment, piece_bytes: usize) -> Result<Vec<(Vec<u8>, u64)>, Fault> {
        let mut pieces = Vec::new();
        let gather = |rows, count| {
            pieces.push((rows, count));
            Ok(())
        };
        self.rows.drain(&Mutex::new(segment), piece_bytes, gather).map_err(drain_fault)?;
        Ok(pieces)
    }

    pub fn join(&mut self, fork: io::Result<Fork>, raw_bytes: usize) -> Result<(), Fault> {
        let (fork, block) = fork.map_err(|error| encoding_fault(&error))?;
        let encoded = self.encoded.as_mut().expect("it has been forked");
        let encoder = encoded.encoder.as_mut().expect("forks are joined before the object is ended");
        let mut out = Vec::new();
        encoder.join(fork, &mut out).map_err(|error| encoding_fault(&error))?;
        out.extend(block);
        encoded.add(raw_bytes, out);
        Ok(())
    }
}

fn drain_fault(error: DrainError) -> Fault {
    match error {
        DrainError::Spool(error) => spool_fault(&error),
        DrainError::Consumer(error) => encoding_fault(&error),
    }
}

pub fn spool_fault(error: &io::Error) -> Fault {
    let message =
        format!("the spool's disk failed: {error}; nothing is lost, but objects are smaller until it is mended");
    Fault::new(Reason::SpoolFailed, message)
}

fn encoding_fault(error: &io::Error) -> Fault {
    Fault::new(
        Reason::EncodingFailed,
        format!("a block could not be encoded: {error}; this is a bug, please report it"),
    )
}
