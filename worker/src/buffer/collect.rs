//! The hot path: each record gets its verdict and goes into its object.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::sync::Arc;

use s3sink_api::report::Reason;
use s3sink_api::spec::{OnBadRecord, OnTombstone};

use super::dead_letter::{self, DeadLetters, Rejection};
use super::object::Object;
use super::pinned::Place;
use super::rows::Rows;
use super::{Buffer, DEAD_LETTER_SHAPE};
use crate::engine::ledger::MAX_ENTRY_BYTES;
use crate::fault::Fault;
use crate::format::{Decoder, Row, Shape, Verdict};
use crate::limits::{MAX_RECORD_BYTES, MIB};
use crate::record::{Chunk, Record};

/// A power of two, so that the list of objects is full when the batch closes.
const MAX_OBJECTS: usize = 1 << 17;
const MAX_SHAPES: usize = 1_000;
const MAX_DEAD_LETTERS: usize = 100_000;
/// S3 takes 10,000 parts; the rest is room for the last block.
const MAX_PARTS: u64 = 9_900;
/// An object's members in a ledger entry, beside its key, folder and schema.
const DECLARED_OBJECT_BYTES: usize = 96;
/// An object closes once it is within this fraction of `flush.objectSize`, so that its last blocks are not tiny.
const SIZE_MARGIN: u64 = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlushReason {
    Records,
    Size,
    Interval,
    TimeSpan,
    Schedule,
    Wallclock,
    Memory,
    Limit,
    Stop,
    Release,
}

impl FlushReason {
    pub const ALL: [Self; 10] = {
        use FlushReason::*;
        [Records, Size, Interval, TimeSpan, Schedule, Wallclock, Memory, Limit, Stop, Release]
    };

    pub fn label(self) -> &'static str {
        match self {
            Self::Records => "records",
            Self::Size => "size",
            Self::Interval => "interval",
            Self::TimeSpan => "timeSpan",
            Self::Schedule => "schedule",
            Self::Wallclock => "wallclock",
            Self::Memory => "memory",
            Self::Limit => "limit",
            Self::Stop => "stop",
            Self::Release => "release",
        }
    }
}

pub struct Collected {
    /// The next offset to collect.
    pub position: i64,
    /// The records that were not collected.
    pub rest: VecDeque<Chunk>,
    pub halt: Option<Halt>,
    pub forward: Option<DeadLetters>,
}

pub enum Halt {
    Full(FlushReason),
    /// The record at the position stops the partition.
    Stop(Rejection),
    /// The record at the position needs a schema that has not arrived.
    Wait(Option<Fault>),
    /// A replay has passed the end of its entry.
    End,
}

/// The state of one job.
struct Pass {
    /// Rows tend to go where the previous row went.
    last_object: usize,
    /// Set by a row that fills the batch; it closes after that record.
    full: Option<FlushReason>,
    /// `errors.skip` for this partition.
    listed: Vec<i64>,
    forward: Option<DeadLetters>,
}

impl Buffer {
    pub fn collect(&mut self, mut chunks: VecDeque<Chunk>, from: i64) -> Result<Collected, Fault> {
        let (rules, partition) = (self.rules.clone(), self.partition.clone());
        let mut decoder = rules.format.decoder(&partition.topic, partition.index, self.clock_ms);
        let listed = rules.dead_letter_offsets.iter().filter(|(id, _)| *id == partition).map(|&(_, offset)| offset);
        let mut pass = Pass { last_object: 0, full: None, listed: listed.collect(), forward: None };
        // Rows can be far larger than their records, and the engine sees memory only between jobs.
        let most_bytes = self.footprint.total() + 3 * rules.limits.piece_bytes;
        let (mut position, mut halt, mut has_room) = (from, None, true);

        while let Some(chunk) = chunks.front_mut().filter(|_| halt.is_none() && has_room) {
            let mut records = chunk.records();
            let mut unread_bytes = records.remaining_bytes();
            while let Some(record) = records.next() {
                if record.offset >= position {
                    position = record.offset;
                    halt = self.take(&record, &mut decoder, &mut pass)?;
                    if halt.is_some() {
                        break;
                    }
                    position += 1;
                }
                unread_bytes = records.remaining_bytes();
                halt = pass.full.filter(|_| self.pinned.is_none()).map(Halt::Full);
                has_room = self.footprint.total() < most_bytes;
                if halt.is_some() || !has_room {
                    break;
                }
            }
            chunk.keep_last(unread_bytes);
            if chunk.is_empty() {
                chunks.pop_front();
            }
        }
        Ok(Collected { position, rest: chunks, halt, forward: pass.forward })
    }

    /// A halt means that the record was not taken.
    #[inline]
    fn take(&mut self, record: &Record<'_>, decoder: &mut Decoder<'_>, pass: &mut Pass) -> Result<Option<Halt>, Fault> {
        let is_listed = match &self.pinned {
            None => pass.listed.binary_search(&record.offset).is_ok(),
            Some(pinned) if record.offset >= pinned.entry.end => return Ok(Some(Halt::End)),
            Some(pinned) => pinned.is_dead_letter(record.offset),
        };
        // Headers do not count, because they are not always read.
        let bytes = record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len);
        let verdict = if bytes > MAX_RECORD_BYTES {
            Verdict::Bad(format!(
                "its key and value have {bytes} bytes, and the limit is {} MiB",
                MAX_RECORD_BYTES / MIB
            ))
        } else {
            decoder.decode(record)
        };
        let (reason, cause) = match verdict {
            Verdict::Store { folder, time_ms, rows } if !is_listed => {
                let halt = self.store(record.offset, folder, time_ms, &rows, pass)?;
                self.counts.with_undeclared_fields += u64::from(halt.is_none() && decoder.left_out_fields());
                return Ok(halt);
            }
            Verdict::Wait(fault) if !is_listed => return Ok(Some(Halt::Wait(fault))),
            Verdict::Bad(cause) => (Reason::BadRecord, cause),
            Verdict::Tombstone => (Reason::Tombstone, "its value is null".to_owned()),
            Verdict::Store { .. } | Verdict::Wait(_) => (Reason::BadRecord, "it is listed in errors.skip".to_owned()),
        };
        self.reject(record, Rejection { reason, cause }, is_listed, pass)
    }

    #[inline]
    fn store(
        &mut self,
        offset: i64,
        folder: &str,
        time_ms: Option<i64>,
        rows: &[Option<Row<'_>>],
        pass: &mut Pass,
    ) -> Result<Option<Halt>, Fault> {
        if let (Some(span_ms), Some(time_ms), None) = (self.rules.max_time_span_ms, time_ms, &self.pinned)
            && time_ms.saturating_sub(*self.first_time_ms.get_or_insert(time_ms)) >= span_ms
        {
            return Ok(Some(Halt::Full(FlushReason::TimeSpan)));
        }
        let mut is_stored = false;
        for row in rows.iter().flatten() {
            let Some(shape) = self.shape_number(row.shape, folder, pass) else { continue };
            is_stored |= self.append(offset, folder, shape, row.parts, pass)?;
        }
        self.counts.records += u64::from(is_stored);
        if self.counts.records >= self.rules.max_records {
            pass.full = Some(FlushReason::Records);
        }
        Ok(None)
    }

    #[cold]
    fn reject(
        &mut self,
        record: &Record<'_>,
        rejection: Rejection,
        is_listed: bool,
        pass: &mut Pass,
    ) -> Result<Option<Halt>, Fault> {
        let layout = &self.rules.layout;
        let is_tombstone = rejection.reason == Reason::Tombstone;
        match (is_tombstone, layout.on_bad_record) {
            _ if is_listed => self.dead_letter(record, rejection, pass)?,
            (true, _) if layout.on_tombstone == OnTombstone::Skip => self.counts.tombstones += 1,
            (false, OnBadRecord::Skip) => self.counts.skipped += 1,
            _ if self.pinned.is_some() => self.counts.strays += 1,
            (false, OnBadRecord::DeadLetter) => self.dead_letter(record, rejection, pass)?,
            _ => return Ok(Some(Halt::Stop(rejection))),
        }
        Ok(None)
    }

    fn dead_letter(&mut self, record: &Record<'_>, rejection: Rejection, pass: &mut Pass) -> Result<(), Fault> {
        let line = dead_letter::line(&self.partition, record, &rejection);
        let is_stored = self.append(record.offset, "", DEAD_LETTER_SHAPE, [&line, b"\n"], pass)?;
        drop(line);
        self.counts.dead_letters += u64::from(is_stored);
        if self.pinned.is_some() {
            return Ok(());
        }
        self.dead_letters.push(record.offset);
        self.entry_bytes += 21;
        if self.dead_letters.len() >= MAX_DEAD_LETTERS {
            pass.full = Some(FlushReason::Limit);
        }
        if self.rules.forwards_dead_letters {
            let forward = pass.forward.get_or_insert_with(|| DeadLetters {
                partition: self.partition.clone(),
                records: Chunk::default(),
                rejections: Vec::new(),
            });
            let position_only =
                Record { offset: record.offset, timestamp_ms: record.timestamp_ms, ..Record::default() };
            forward.records.push(if record.size() > MAX_RECORD_BYTES { &position_only } else { record });
            forward.rejections.push(rejection);
        }
        Ok(())
    }

    /// `None` for a new shape of a row that a replay's pass leaves out, so that a smaller pass holds fewer shapes.
    #[inline]
    fn shape_number(&mut self, shape: &Arc<dyn Shape>, folder: &str, pass: &mut Pass) -> Option<u32> {
        let known = &self.shapes[1..];
        let found = (known.iter().position(|other| Arc::ptr_eq(other, shape)))
            .or_else(|| known.iter().position(|other| other.id() == shape.id()));
        if let Some(at) = found {
            return Some(at as u32 + 1);
        }
        self.admit(self.pinned.as_ref().map(|pinned| pinned.place(folder, shape.id())))?;
        // The batch may keep it long after the cache has let it go. The more batches share it, the less each pays.
        self.footprint.fixed_bytes += shape.memory_bytes() / Arc::strong_count(shape);
        self.shapes.push(shape.clone());
        if self.shapes.len() > MAX_SHAPES {
            pass.full = Some(FlushReason::Limit);
        }
        Some(self.shapes.len() as u32 - 1)
    }

    /// Outside a replay every row is kept.
    fn admit(&mut self, place: Option<Place>) -> Option<()> {
        self.counts.strays += u64::from(place == Some(Place::Undeclared));
        place.is_none_or(|place| place == Place::ThisPass).then_some(())
    }

    /// Returns whether the row was kept, which in a replay it may not be.
    #[inline]
    fn append(
        &mut self,
        offset: i64,
        folder: &str,
        shape: u32,
        parts: [&[u8]; 2],
        pass: &mut Pass,
    ) -> Result<bool, Fault> {
        let is_it = |object: &Object| object.shape == shape && *object.folder == *folder;
        if !self.objects.get(pass.last_object).is_some_and(is_it) {
            let hash = self.hasher.hash_one((folder, shape));
            let found = self.index.find(hash, |&at| is_it(&self.objects[at as usize])).map(|&at| at as usize);
            let Some(index) = found.or_else(|| self.open_object(offset, folder, shape, pass)) else { return Ok(false) };
            pass.last_object = index;
        }
        let object = &mut self.objects[pass.last_object];
        object.records += 1;
        self.footprint.spillable_bytes += object.rows.push(parts, self.rules.limits.piece_bytes);
        self.largest_object_bytes = self.largest_object_bytes.max(object.rows.total_bytes() + object.waiting_bytes());
        // Encoding while the next row would still fit keeps a block within the memory that its rows have.
        if object.rows.total_bytes() + (parts[0].len() * 2).min(object.encode_at / SIZE_MARGIN as usize)
            >= object.encode_at
        {
            self.encode_block(pass)?;
        }
        Ok(true)
    }

    #[cold]
    fn open_object(&mut self, first_offset: i64, folder: &str, shape: u32, pass: &mut Pass) -> Option<usize> {
        self.admit(self.pinned.as_ref().map(|pinned| pinned.place(folder, self.schema(shape))))?;
        let mut object = Object {
            folder: folder.into(),
            shape,
            first_offset,
            records: 0,
            rows: Rows::default(),
            encode_at: 0,
            encoded: None,
        };
        object.encode_at = self.next_block_bytes(&object);
        self.entry_bytes += DECLARED_OBJECT_BYTES + json_bytes(&self.key(&object)) + json_bytes(folder);
        self.entry_bytes += json_bytes(self.schema(shape));
        self.footprint.fixed_bytes += object.footprint().fixed_bytes;
        self.objects.push(object);

        let index = self.objects.len() - 1;
        let hash = |&at: &u32| {
            let object = &self.objects[at as usize];
            self.hasher.hash_one((&*object.folder, object.shape))
        };
        self.index.insert_unique(hash(&(index as u32)), index as u32, hash);
        // One record can open three objects.
        if self.objects.len() + 3 > MAX_OBJECTS || self.entry_bytes > MAX_ENTRY_BYTES / 8 * 7 {
            pass.full = Some(FlushReason::Limit);
        }
        Some(index)
    }

    #[cold]
    fn encode_block(&mut self, pass: &mut Pass) -> Result<(), Fault> {
        let index = pass.last_object;
        let (part_bytes, piece_bytes) = (self.rules.limits.part_bytes, self.rules.limits.piece_bytes);
        let had_full_part = self.objects[index].waiting_bytes() >= part_bytes;
        let stored_bytes = self.change(index, |object, shape, tape| {
            object.encode(shape, tape, piece_bytes, false).map(|encoded| encoded.stored_bytes)
        })?;
        self.objects[index].encode_at = self.next_block_bytes(&self.objects[index]);
        if !had_full_part && self.objects[index].waiting_bytes() >= part_bytes {
            self.full_parts.push_back(index as u32);
        }
        let target_bytes = self.rules.max_object_bytes;
        if stored_bytes >= target_bytes - target_bytes / SIZE_MARGIN {
            pass.full = Some(FlushReason::Size);
        } else if stored_bytes >= MAX_PARTS * part_bytes as u64 {
            pass.full = Some(FlushReason::Limit);
        }
        Ok(())
    }

    /// A whole block, or the raw bytes that should bring the object to `flush.objectSize` at its ratio so far.
    fn next_block_bytes(&self, object: &Object) -> usize {
        let block_bytes = self.shapes[object.shape as usize].block_bytes().min(self.rules.limits.block_bytes);
        let (raw_bytes, stored_bytes) =
            object.encoded.as_ref().map_or((0, 0), |encoded| (encoded.raw_bytes, encoded.stored_bytes));
        let ratio = if stored_bytes == 0 { 1.0 } else { raw_bytes as f64 / stored_bytes as f64 };
        let missing_bytes = self.rules.max_object_bytes.saturating_sub(stored_bytes);
        block_bytes.min((missing_bytes as f64 * ratio) as usize)
    }
}

/// The most that the text takes inside a JSON string.
fn json_bytes(text: &str) -> usize {
    text.bytes().map(|byte| if byte < 0x20 || byte == b'"' || byte == b'\\' { 6 } else { 1 }).sum()
}
