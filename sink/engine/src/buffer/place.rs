//! The hot path: one record gets its verdict and goes into its object.

use std::hash::BuildHasher;
use std::sync::Arc;

use s3sink_api::report::Reason;
use s3sink_api::spec::{OnBadRecord, OnTombstone};
use s3sink_format::record::{Chunk, Record};
use s3sink_format::{Decoder, FileType, Row, Verdict};
use s3sink_ledger::{Fault, MAX_ENTRY_BYTES, Offset, OffsetsHash, PartitionId, Range};

use super::ahead::Ahead;
use super::dead_letter::{self, DEAD_LETTER_SCHEMA, DeadLetters, Rejection};
use super::encode::SIZE_MARGIN;
use super::object::Object;
use super::replay_plan::Place;
use super::rows::Rows;
use super::{Buffer, DEAD_LETTER_TYPE};
use crate::flush::FlushReason;
use crate::limits::{Indivisible, MAX_RECORD_BYTES, MIB};

/// A power of two, so that the list of objects is full when the batch closes.
const MAX_OBJECTS: usize = 1 << 17;
const MAX_FILE_TYPES: usize = 1_000;
const MAX_DEAD_LETTERS: usize = 100_000;
/// An object's members in a ledger entry, beside its key, folder and schema.
const DECLARED_OBJECT_BYTES: usize = 122;
/// What it takes beyond that in a topic's ledger.
const DECLARED_PARTITION_BYTES: usize = 23;
/// For the positions and ranges of an entry of a topic's ledger.
const STANDING_BYTES: usize = 4 * MIB;
const LISTED: &str = "it is listed in errors.skip";

/// Why one run cannot go on. The others do.
pub enum Halt {
    /// The record at the position stops the partition.
    Stop(Rejection),
    /// The record at the position needs a schema that has not arrived.
    NeedsSchema(Option<Fault>),
    /// The record at the position set off a bug, or its row needs more memory than the worker has.
    Failed(Fault),
    /// A replay has passed the end of its range.
    End,
}

/// Why a record was not taken.
pub(super) enum Refusal {
    Halt(Halt),
    BeyondTimeSpan,
}

/// The state of one job.
pub(super) struct Cursor<'a> {
    /// Rows tend to go where the previous row went.
    pub last_object: usize,
    /// Set by a row that fills the batch; it closes after that record.
    pub full: Option<FlushReason>,
    /// The footprint at which the job ends.
    pub most_bytes: usize,
    pub has_room: bool,
    /// The place of the run at hand in the job.
    pub run: usize,
    pub partition: PartitionId,
    /// What a replay must reproduce of it.
    pub range: Option<&'a Range>,
    /// The offset of the record at hand, or else the next one.
    pub position: Offset,
    /// Until the decoder returns, the batch is as it was before that record.
    pub is_decoding: bool,
    /// The records that are not to be decoded.
    pub listed: Vec<Offset>,
    pub forward: Option<DeadLetters>,
    pub threads: usize,
    /// Those of the records that were decoded ahead.
    pub file_types_ahead: &'a [Arc<dyn FileType>],
    pub largest_row_bytes: usize,
}

impl Buffer {
    #[inline]
    pub(super) fn take(
        &mut self,
        record: &Record<'_>,
        ahead: &mut Ahead,
        decoder: &mut Decoder<'_>,
        cursor: &mut Cursor,
    ) -> Result<Option<Refusal>, Fault> {
        let offset = Offset(record.offset);
        let is_in_skip = cursor.listed.binary_search(&offset).is_ok();
        let is_listed = match cursor.range {
            _ if self.plan.is_none() => is_in_skip,
            Some(range) if offset < range.end => range.dead_letters.binary_search(&offset).is_ok(),
            _ => return Ok(Some(Refusal::Halt(Halt::End))),
        };
        let decoded_ahead = ahead.take(cursor.run, record, cursor.file_types_ahead);
        if let Some((Verdict::Store { folder, time_ms, rows }, left_out_fields)) = decoded_ahead.filter(|_| !is_listed)
        {
            let refusal = self.store(record, folder, time_ms, &rows, cursor)?;
            self.counts.with_undeclared_fields += u64::from(left_out_fields && refusal.is_none());
            return Ok(refusal);
        }
        // Headers do not count, because they are not always read.
        let bytes = record.key.map_or(0, <[u8]>::len) + record.value.map_or(0, <[u8]>::len);
        let is_decoded = bytes <= MAX_RECORD_BYTES && !is_in_skip;
        let verdict = if bytes > MAX_RECORD_BYTES {
            Verdict::Bad(format!(
                "its key and value have {bytes} bytes, and the limit is {} MiB",
                MAX_RECORD_BYTES / MIB
            ))
        } else if is_in_skip && record.value.is_none() {
            Verdict::Tombstone
        } else if is_in_skip {
            Verdict::Bad(LISTED.to_owned())
        } else {
            cursor.is_decoding = true;
            decoder.decode(record)
        };
        cursor.is_decoding = false;
        let (reason, cause) = match verdict {
            Verdict::Store { folder, time_ms, ref rows } if !is_listed => {
                if let Some(halt) = self.store(record, folder, time_ms, rows, cursor)? {
                    return Ok(Some(halt));
                }
                if decoder.left_out_fields() {
                    self.counts.with_undeclared_fields += 1;
                    for path in decoder.left_out_paths() {
                        self.footprint.fixed_bytes += self.anomalies.undeclared_fields.count(path);
                    }
                }
                return Ok(None);
            }
            Verdict::Wait(fault) if !is_listed => return Ok(Some(Refusal::Halt(Halt::NeedsSchema(fault)))),
            Verdict::Bad(cause) => (Reason::BadRecord, cause),
            Verdict::Tombstone => (Reason::Tombstone, "its value is null".to_owned()),
            Verdict::Store { .. } | Verdict::Wait(_) => (Reason::BadRecord, LISTED.to_owned()),
        };
        let blames_schema = reason == Reason::BadRecord && is_decoded && decoder.blames_schema();
        let reason = if blames_schema { Reason::UnusableSchema } else { reason };
        self.counts.lacks_schema |= !is_listed && decoder.has_lacked_schema();
        self.reject(record, Rejection { reason, cause }, is_listed, cursor)
    }

    #[inline]
    fn store(
        &mut self,
        record: &Record<'_>,
        folder: &str,
        time_ms: Option<i64>,
        rows: &[Option<Row<'_>>],
        cursor: &mut Cursor,
    ) -> Result<Option<Refusal>, Fault> {
        if let (Some(span_ms), Some(time_ms), None) = (self.config.flush.record_time_span_ms, time_ms, &self.plan)
            && time_ms.saturating_sub(self.shares.first_time_ms(cursor.partition.index, time_ms)) >= span_ms
        {
            return Ok(Some(Refusal::BeyondTimeSpan));
        }
        let row_bytes = rows.iter().flatten().map(|row| row.parts[0].len()).sum();
        if let Some(halt) = self.refuse_row(row_bytes, cursor) {
            return Ok(Some(halt));
        }
        let (hash, mut is_stored) =
            (OffsetsHash::of(cursor.partition.index, record.offset, record.timestamp_ms), false);
        for (place, row) in rows.iter().enumerate() {
            let Some(row) = row else { continue };
            if self.plan.is_none() || self.admits(folder, row.shape.id(), hash) {
                let file_type = self.file_type_number(row.shape, cursor);
                let value_time_ms = (place == 0).then(|| time_ms.unwrap_or(self.clock_ms));
                self.append(hash, folder, file_type, value_time_ms, row.parts, cursor)?;
                is_stored = true;
            }
        }
        self.counts.records += u64::from(is_stored);
        self.counts.filtered += u64::from(rows.iter().all(Option::is_none));
        if self.counts.records >= self.config.flush.records {
            cursor.full = Some(FlushReason::Records);
        }
        Ok(None)
    }

    /// A replay has to finish what was declared, whatever memory the worker that declared it had.
    #[inline]
    fn refuse_row(&self, bytes: usize, cursor: &mut Cursor) -> Option<Refusal> {
        cursor.largest_row_bytes = cursor.largest_row_bytes.max(bytes);
        let row = if self.config.limits.table_bytes > 0 { Indivisible::TableRow } else { Indivisible::Row };
        (bytes > self.config.limits.row_bytes && self.plan.is_none())
            .then(|| Refusal::Halt(Halt::Failed(row.refusal(bytes, &cursor.partition, cursor.position))))
    }

    #[cold]
    fn reject(
        &mut self,
        record: &Record<'_>,
        rejection: Rejection,
        is_listed: bool,
        cursor: &mut Cursor,
    ) -> Result<Option<Refusal>, Fault> {
        let layout = &self.config.layout;
        let is_tombstone = rejection.reason == Reason::Tombstone;
        // Skipping would drop every record of the schema. A replay can only repeat what its entry did.
        let may_skip = rejection.reason != Reason::UnusableSchema || self.plan.is_some();
        match (is_tombstone, layout.on_bad_record) {
            _ if is_listed => return self.dead_letter(record, rejection, cursor),
            (true, _) if layout.on_tombstone == OnTombstone::Skip => self.counts.tombstones += 1,
            (false, OnBadRecord::Skip) if may_skip => {
                self.counts.skipped += 1;
                self.footprint.fixed_bytes += self.anomalies.skipped.count(&rejection.cause);
            }
            _ if self.plan.is_some() => self.counts.strays += 1,
            (false, OnBadRecord::DeadLetter) => return self.dead_letter(record, rejection, cursor),
            _ => return Ok(Some(Refusal::Halt(Halt::Stop(rejection)))),
        }
        Ok(None)
    }

    fn dead_letter(
        &mut self,
        record: &Record<'_>,
        rejection: Rejection,
        cursor: &mut Cursor,
    ) -> Result<Option<Refusal>, Fault> {
        let hash = OffsetsHash::of(cursor.partition.index, record.offset, record.timestamp_ms);
        let position_only = Record { offset: record.offset, timestamp_ms: record.timestamp_ms, ..Record::default() };
        let record = if self.config.layout.omits_payload() { &position_only } else { record };
        if self.admits("", DEAD_LETTER_SCHEMA, hash) {
            let line = dead_letter::line(&cursor.partition, record, &rejection);
            if let Some(halt) = self.refuse_row(line.len(), cursor) {
                return Ok(Some(halt));
            }
            self.append(hash, "", DEAD_LETTER_TYPE, None, [&line, b"\n"], cursor)?;
            self.counts.dead_letters += 1;
            self.footprint.fixed_bytes += self.anomalies.dead_letters.count(&rejection.cause);
        }
        if self.plan.is_some() {
            return Ok(None);
        }
        self.entry_bytes += 21;
        if self.shares.add_dead_letter(cursor.partition.index, Offset(record.offset)) >= MAX_DEAD_LETTERS {
            cursor.full = Some(FlushReason::Limit);
        }
        if self.config.forwards_dead_letters {
            let forward = cursor.forward.get_or_insert_with(|| DeadLetters {
                partition: cursor.partition.clone(),
                records: Chunk::default(),
                rejections: Vec::new(),
            });
            forward.records.push(if record.size() > MAX_RECORD_BYTES { &position_only } else { record });
            forward.rejections.push(rejection);
        }
        Ok(None)
    }

    #[inline]
    fn file_type_number(&mut self, file_type: &Arc<dyn FileType>, cursor: &mut Cursor) -> u16 {
        let known = &self.file_types[1..];
        let found = (known.iter().position(|other| Arc::ptr_eq(other, file_type)))
            .or_else(|| known.iter().position(|other| other.id() == file_type.id()));
        if let Some(at) = found {
            return at as u16 + 1;
        }
        // The batch may keep it long after the cache has let it go. The more batches share it, the less each pays.
        let held_by_job = cursor.file_types_ahead.iter().filter(|other| Arc::ptr_eq(other, file_type)).count();
        self.footprint.fixed_bytes += file_type.memory_bytes() / (Arc::strong_count(file_type) - held_by_job).max(1);
        self.file_types.push(file_type.clone());
        if self.file_types.len() > MAX_FILE_TYPES {
            cursor.full = Some(FlushReason::Limit);
        }
        self.file_types.len() as u16 - 1
    }

    /// Whether a row is kept, which only in a replay it may not be.
    fn admits(&mut self, folder: &str, schema: &str, hash: OffsetsHash) -> bool {
        let place = self.plan.as_mut().map_or(Place::ThisPass, |plan| plan.place(folder, schema, hash));
        self.counts.strays += u64::from(place == Place::Undeclared);
        place == Place::ThisPass
    }

    #[inline]
    fn append(
        &mut self,
        hash: OffsetsHash,
        folder: &str,
        file_type: u16,
        value_time_ms: Option<i64>,
        parts: [&[u8]; 2],
        cursor: &mut Cursor,
    ) -> Result<(), Fault> {
        let is_it = |object: &Object| object.file_type == file_type && *object.folder == *folder;
        if !self.objects.get(cursor.last_object).is_some_and(is_it) {
            let found =
                self.index.find(self.hasher.hash_one((folder, file_type)), |&at| is_it(&self.objects[at as usize]));
            cursor.last_object = found
                .map(|&at| at as usize)
                .unwrap_or_else(|| self.open_object(folder, file_type, value_time_ms, cursor));
        }
        let object = &mut self.objects[cursor.last_object];
        object.records += 1;
        object.hash.add(hash);
        self.footprint.spillable_bytes += object.rows.push(parts, self.config.limits.piece_bytes);
        self.largest_object_bytes = self.largest_object_bytes.max(object.rows.total_bytes() + object.waiting_bytes());
        // Encoding while the next row would still fit keeps a block within the memory that its rows have.
        let next_row_bytes = (parts[0].len() * 2).min(object.encode_at / SIZE_MARGIN as usize);
        // Several large rows in one block would all be held once more while it is encoded.
        let is_large = parts[0].len() >= (object.encode_at / 4).max(self.config.limits.large_bytes);
        let is_due = object.rows.total_bytes() + next_row_bytes >= object.encode_at;
        if is_large || is_due {
            let helpers = if is_large { 0 } else { cursor.threads - 1 };
            cursor.full = self.encode_block(cursor.last_object, cursor.threads, helpers)?.or(cursor.full);
        }
        Ok(())
    }

    #[cold]
    fn open_object(&mut self, folder: &str, file_type: u16, value_time_ms: Option<i64>, cursor: &mut Cursor) -> usize {
        let mut object = Object {
            folder: folder.into(),
            file_type,
            holds_values: value_time_ms.is_some(),
            partition: cursor.partition.index,
            first_offset: cursor.position,
            first_time_ms: value_time_ms.unwrap_or_default(),
            records: 0,
            hash: OffsetsHash::default(),
            rows: Rows::default(),
            encode_at: 0,
            encoded: None,
        };
        object.encode_at = self.next_block_bytes(&object);
        self.config.format.note_object(
            &cursor.partition.topic,
            folder,
            &*self.file_types[file_type as usize],
            self.clock_ms,
        );
        self.entry_bytes += DECLARED_OBJECT_BYTES + json_bytes(&self.key(&object)) + json_bytes(folder);
        let (partition_bytes, standing_bytes) =
            if self.ledger.partition.is_none() { (DECLARED_PARTITION_BYTES, STANDING_BYTES) } else { (0, 0) };
        self.entry_bytes += json_bytes(self.schema(file_type)) + partition_bytes;
        self.footprint.fixed_bytes += object.footprint().fixed_bytes;
        self.objects.push(object);

        let index = self.objects.len() - 1;
        let hash = |&at: &u32| {
            let object = &self.objects[at as usize];
            self.hasher.hash_one((&*object.folder, object.file_type))
        };
        self.index.insert_unique(hash(&(index as u32)), index as u32, hash);
        // One record can open three objects. The last eighth of an entry is for its layout and dead letters.
        if self.objects.len() + 3 > MAX_OBJECTS || self.entry_bytes + standing_bytes > MAX_ENTRY_BYTES / 8 * 7 {
            cursor.full = Some(FlushReason::Limit);
        }
        index
    }
}

/// The most that the text takes inside a JSON string.
fn json_bytes(text: &str) -> usize {
    text.bytes().map(|byte| if byte < 0x20 || byte == b'"' || byte == b'\\' { 6 } else { 1 }).sum()
}
