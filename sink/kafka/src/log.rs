//! Kafka's log format: the batches in a fetch's response, and the records in a batch.
//!
//! A batch is inflated as a stream, so it takes memory for one record at a time however far it inflates.

mod inflate;
mod legacy;
#[cfg(test)]
mod tests;
mod transactions;
mod walk;

use std::fmt::{self, Display};

use s3sink_engine::limits::Indivisible;

pub use self::transactions::Aborted;
pub use self::walk::Walker;

/// Whatever the memory limit. It is librdkafka's limit too.
const MAX_RECORD_BYTES: usize = 100_000_000;

/// The offset and the length, which every format begins with.
const PREFIX_BYTES: usize = 12;
const MAGIC_AT: usize = 16;
const HEADER_BYTES: usize = 61;

const CODEC_BITS: u8 = 0x07;
const LOG_APPEND_TIME: u8 = 0x08;
const TRANSACTIONAL: u8 = 0x10;
const CONTROL: u8 = 0x20;

/// Why the records of a batch were not all visited.
#[derive(Debug, PartialEq)]
pub enum Halt {
    /// The cause continues "a batch …".
    Damaged(String),
    /// It has so many bytes, which the worker's memory limit has no room for.
    TooLarge(Indivisible, usize),
    /// The visitor has had enough.
    Stopped,
}

// So that a codec can give it as its error.
impl std::error::Error for Halt {}

impl Display for Halt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, formatter)
    }
}

/// The worker's memory limit, in bytes.
#[derive(Clone, Copy)]
pub struct MemoryLimit(pub usize);

impl MemoryLimit {
    fn check(self, what: Indivisible, bytes: usize) -> Result<(), Halt> {
        if bytes <= what.most_bytes(self.0) { Ok(()) } else { Err(Halt::TooLarge(what, bytes)) }
    }
}

fn damaged(cause: impl Display) -> Halt {
    Halt::Damaged(cause.to_string())
}

/// One whole batch, or one message of the formats before Kafka 0.11. Its checksum is not checked yet.
#[derive(Clone, Copy)]
pub struct Batch<'a>(&'a [u8]);

impl<'a> Batch<'a> {
    /// The first batch of `bytes`, or `None` if it is cut off, as a response's last may be.
    pub fn first_of(bytes: &'a [u8]) -> Result<Option<Self>, Halt> {
        let Some(&magic) = bytes.get(MAGIC_AT) else { return Ok(None) };
        let least_bytes = match magic {
            0 | 1 => legacy::LEAST_BYTES,
            2 => HEADER_BYTES,
            _ => return Err(damaged(format_args!("has the unknown format {magic}"))),
        };
        let length = usize::try_from(i32::from_be_bytes(Self(bytes).field(8))).unwrap_or(0) + PREFIX_BYTES;
        if length < least_bytes {
            return Err(damaged("is shorter than its header"));
        }
        Ok(bytes.get(..length).map(Self))
    }

    pub fn size(self) -> usize {
        self.0.len()
    }

    /// Compaction keeps it, even when it removes that record.
    pub fn last_offset(self) -> i64 {
        let delta = if self.is_legacy() { 0 } else { i32::from_be_bytes(self.field(23)) };
        self.offset().saturating_add(delta.into())
    }

    /// That of the leader that wrote it.
    pub fn leader_epoch(self) -> Option<i32> {
        (!self.is_legacy()).then(|| i32::from_be_bytes(self.field(12))).filter(|&epoch| epoch >= 0)
    }

    /// The first offset; in the old formats, the last.
    fn offset(self) -> i64 {
        i64::from_be_bytes(self.field(0))
    }

    fn is_legacy(self) -> bool {
        self.0[MAGIC_AT] < 2
    }

    fn attributes(self) -> u8 {
        self.0[if self.is_legacy() { 17 } else { 22 }]
    }

    fn has(self, attribute: u8) -> bool {
        self.attributes() & attribute != 0
    }

    fn producer_id(self) -> i64 {
        i64::from_be_bytes(self.field(43))
    }

    fn check(self) -> Result<(), Halt> {
        let (stated, actual) = if self.is_legacy() {
            (self.field(12), crc32fast::hash(&self.0[MAGIC_AT..]))
        } else {
            (self.field(17), crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, &self.0[21..]) as u32)
        };
        if u32::from_be_bytes(stated) == actual { Ok(()) } else { Err(damaged("does not match its checksum")) }
    }

    fn field<const N: usize>(self, at: usize) -> [u8; N] {
        *self.0[at..].first_chunk().expect("a batch is at least as long as its header")
    }
}

/// How far the whole batches at the front of a response go.
#[derive(Debug, PartialEq)]
pub struct Extent {
    pub bytes: usize,
    pub next_offset: i64,
    pub leader_epoch: Option<i32>,
    /// What follows them, unless that is nothing or a batch that is cut off.
    pub damage: Option<Halt>,
}

impl Extent {
    /// Reads only the batches' headers, so that the next fetch need not wait for the records.
    pub fn of(bytes: &[u8], from: i64) -> Self {
        let mut extent = Self { bytes: 0, next_offset: from, leader_epoch: None, damage: None };
        extent.damage = extent.grow(bytes, from).err();
        extent
    }

    fn grow(&mut self, bytes: &[u8], from: i64) -> Result<(), Halt> {
        let mut before_last = (0, from, None);
        // A batch that is cut off still has a say. Some brokers begin before the offset that was asked for.
        while let Some(&offset) = bytes[self.bytes..].first_chunk() {
            if self.next_offset > from && i64::from_be_bytes(offset) < self.next_offset {
                // The checksum does not cover the offset, so either of the two may be wrong.
                (self.bytes, self.next_offset, self.leader_epoch) = before_last;
                return Err(damaged("repeats the offsets of its neighbour"));
            }
            let Some(batch) = Batch::first_of(&bytes[self.bytes..])? else { break };
            before_last = (self.bytes, self.next_offset, self.leader_epoch);
            self.bytes += batch.size();
            if batch.last_offset() >= self.next_offset {
                (self.next_offset, self.leader_epoch) = (batch.last_offset().saturating_add(1), batch.leader_epoch());
            }
        }
        if self.bytes > 0 && self.next_offset == from { Err(damaged("ends before that offset")) } else { Ok(()) }
    }
}
