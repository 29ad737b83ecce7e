//! The records of a batch in the format of Kafka 0.11 and later.

use std::io::{self, BufRead, Read};

use s3sink_engine::limits::Indivisible;
use s3sink_format::record::{HeaderList, Record};

use super::inflate::Inflater;
use super::{
    Aborted, Batch, CODEC_BITS, CONTROL, HEADER_BYTES, Halt, LOG_APPEND_TIME, MAX_RECORD_BYTES, MemoryLimit, damaged,
    legacy,
};

/// What is kept of the working space after a large record.
const KEPT_BYTES: usize = 256 << 10;
/// A header's two lengths take this much more in a chunk than they may in a batch.
const HEADER_GROWTH_BYTES: usize = 6;
const NO_TIMESTAMP: i64 = -1;
/// The key of the control record that ends an aborted transaction, after its version.
const ABORT: [u8; 2] = [0, 0];

pub struct Walker {
    inflater: Inflater,
    /// A record that the codec does not give in one piece.
    record: Vec<u8>,
    headers: HeaderList,
}

impl Walker {
    pub fn new(limit: MemoryLimit) -> Self {
        Self { inflater: Inflater::new(limit), record: Vec::new(), headers: HeaderList::default() }
    }

    /// Visits the records that a consumer sees, which are neither control records nor aborted.
    pub fn walk(
        &mut self,
        batch: Batch<'_>,
        aborted: &mut Aborted,
        with_headers: bool,
        mut visit: impl FnMut(&Record<'_>) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        self.inflater.limit.check(Indivisible::ProducerBatch, batch.size())?;
        batch.check()?;
        let outcome = if batch.is_legacy() {
            legacy::walk(batch, &mut self.inflater, &mut self.record, visit)
        } else if batch.has(CONTROL) {
            aborted.includes(batch);
            self.records(batch, false, |marker| {
                if marker.key.and_then(|key| key.get(2..4)) == Some(&ABORT) {
                    aborted.end(batch);
                }
                Ok(())
            })
        } else if aborted.includes(batch) {
            Ok(())
        } else {
            self.records(batch, with_headers, &mut visit)
        };
        if self.record.capacity() > KEPT_BYTES || self.headers.memory_bytes() > KEPT_BYTES {
            (self.record, self.headers) = Default::default();
        }
        self.inflater.shrink();
        outcome
    }

    fn records(
        &mut self,
        batch: Batch<'_>,
        with_headers: bool,
        mut visit: impl FnMut(&Record<'_>) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        let mut left = u32::from_be_bytes(batch.field(57));
        let body = &batch.0[HEADER_BYTES..];
        // Compaction leaves such a batch, whatever its codec was.
        if left == 0 && body.is_empty() {
            return Ok(());
        }
        let (first_offset, last_offset) = (batch.offset(), batch.last_offset());
        let first_ms = i64::from_be_bytes(batch.field(27));
        let appended_ms = batch.has(LOG_APPEND_TIME).then(|| i64::from_be_bytes(batch.field(35)));
        let (mut least_offset, limit) = (first_offset, self.inflater.limit);
        let most_bytes = Indivisible::Record.most_bytes(limit.0);
        let mut take = |bytes: &[u8]| {
            let (mut record, headers) = parse(bytes).ok_or_else(malformed)?;
            // Headers count even if they are not wanted, since a replay reads them.
            let held_bytes = bytes.len() + count_of(headers).ok_or_else(malformed)? * HEADER_GROWTH_BYTES;
            if held_bytes > most_bytes {
                return Err(Halt::TooLarge(Indivisible::Record, held_bytes));
            }
            if with_headers {
                copy_headers(headers, &mut self.headers).ok_or_else(malformed)?;
                record.headers = self.headers.headers();
            }
            record.offset = first_offset.saturating_add(record.offset);
            if !(least_offset..=last_offset).contains(&record.offset) {
                return Err(damaged("has a record whose offset is out of order"));
            }
            least_offset = record.offset.saturating_add(1);
            let created_ms = record.timestamp_ms.map(|delta_ms| first_ms.wrapping_add(delta_ms));
            record.timestamp_ms = appended_ms.or(created_ms).filter(|&ms| ms != NO_TIMESTAMP);
            visit(&record)
        };

        let mut input = self.inflater.open(batch.attributes() & CODEC_BITS, body)?;
        while left > 0 {
            let buffer = input.fill_buf().map_err(unreadable)?;
            let mut rest = buffer;
            while left > 0
                && let Some((Some(bytes), after)) = peek_field(rest)
            {
                take(bytes)?;
                (rest, left) = (after, left - 1);
            }
            let used_bytes = buffer.len() - rest.len();
            input.consume(used_bytes);
            if left > 0 && used_bytes == 0 {
                let length = read_varint(&mut input)?;
                self.record.clear();
                append(&mut input, length, limit, &mut self.record)?;
                take(&self.record)?;
                left -= 1;
            }
        }
        match input.fill_buf().map_err(unreadable)? {
            [] => Ok(()),
            _ => Err(damaged("has more records than it states")),
        }
    }
}

/// A record, and the bytes of its headers. The offset and the timestamp are still relative to the batch's.
#[inline(always)]
fn parse(bytes: &[u8]) -> Option<(Record<'_>, &[u8])> {
    let mut rest = bytes.get(1..)?;
    let (timestamp_ms, offset) = (Some(varint(&mut rest)?), varint(&mut rest)?);
    let (key, value) = (field(&mut rest)?, field(&mut rest)?);
    Some((Record { offset, timestamp_ms, key, value, ..Record::default() }, rest))
}

#[inline]
fn count_of(mut headers: &[u8]) -> Option<usize> {
    usize::try_from(varint(&mut headers)?).ok().filter(|&count| count <= headers.len())
}

#[inline]
fn copy_headers(mut headers: &[u8], list: &mut HeaderList) -> Option<()> {
    list.clear();
    for _ in 0..varint(&mut headers)? {
        list.push(field(&mut headers)??, field(&mut headers)?);
    }
    headers.is_empty().then_some(())
}

#[inline(always)]
fn varint(input: &mut &[u8]) -> Option<i64> {
    let zigzag;
    (zigzag, *input) = match **input {
        [byte @ ..0x80, ref rest @ ..] => (byte.into(), rest),
        [low, high @ ..0x80, ref rest @ ..] => (u64::from(low & 0x7F) | u64::from(high) << 7, rest),
        _ => (prost::encoding::decode_varint(input).ok()?, *input),
    };
    Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// Bytes after their length, or null.
#[inline(always)]
fn field<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(varint(input)?) {
        Ok(length) => input.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

#[inline]
fn peek_field(mut input: &[u8]) -> Option<(Option<&[u8]>, &[u8])> {
    Some((field(&mut input)?, input))
}

fn read_varint(input: &mut impl Read) -> Result<i64, Halt> {
    let mut bytes = [0; 5];
    for byte in &mut bytes {
        input.read_exact(std::slice::from_mut(byte)).map_err(unreadable)?;
        if *byte < 0x80 {
            break;
        }
    }
    varint(&mut &bytes[..]).ok_or_else(malformed)
}

pub(super) fn append(input: &mut impl Read, length: i64, limit: MemoryLimit, out: &mut Vec<u8>) -> Result<(), Halt> {
    let length = usize::try_from(length).ok().filter(|&length| length <= MAX_RECORD_BYTES).ok_or_else(|| {
        damaged(format_args!("has a record of {length} bytes, and the limit is {} MB", MAX_RECORD_BYTES / 1_000_000))
    })?;
    limit.check(Indivisible::Record, length)?;
    out.reserve_exact(length);
    if input.take(length as u64).read_to_end(out).map_err(unreadable)? < length {
        return Err(unreadable(io::ErrorKind::UnexpectedEof.into()));
    }
    Ok(())
}

pub(super) fn unreadable(error: io::Error) -> Halt {
    error.downcast().unwrap_or_else(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => damaged("ends before its last record does"),
        _ => damaged(format_args!("cannot be inflated: {error}")),
    })
}

pub(super) fn malformed() -> Halt {
    damaged("has a malformed record")
}
