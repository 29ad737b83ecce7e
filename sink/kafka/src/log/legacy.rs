//! Message formats 0 and 1, which a log that was begun before Kafka 0.11 still holds.
//!
//! A message is one record, or else a wrapper whose value is the compressed messages of a batch.

use std::borrow::Cow;

use s3sink_engine::limits::Indivisible;
use s3sink_format::record::Record;

use super::inflate::{Inflater, LZ4};
use super::walk::{append, malformed, unreadable};
use super::{Batch, CODEC_BITS, Halt, LOG_APPEND_TIME, MAGIC_AT, PREFIX_BYTES, damaged};

/// A message of format 0 with a null key and a null value.
pub const LEAST_BYTES: usize = 26;

pub fn walk(
    wrapper: Batch<'_>,
    inflater: &mut Inflater,
    buffer: &mut Vec<u8>,
    mut visit: impl FnMut(&Record<'_>) -> Result<(), Halt>,
) -> Result<(), Halt> {
    let (outer, codec) = (parse(wrapper)?, wrapper.attributes() & CODEC_BITS);
    if codec == 0 {
        inflater.limit.check(Indivisible::Record, wrapper.size())?;
        return visit(&outer);
    }
    let is_format_0 = wrapper.0[MAGIC_AT] == 0;
    let mut compressed = Cow::Borrowed(outer.value.unwrap_or_default());
    if is_format_0 && codec == LZ4 {
        mend_lz4_header(compressed.to_mut());
    }
    // In format 1 the inner offsets are relative, and the wrapper has the last one's true offset.
    let mut shift = 0;
    if !is_format_0 {
        each_inner(inflater, codec, &compressed, buffer, |inner| {
            shift = outer.offset.wrapping_sub(inner.offset);
            Ok(())
        })?;
    }
    let mut least_offset = 0;
    each_inner(inflater, codec, &compressed, buffer, |inner| {
        let offset = inner.offset.wrapping_add(shift);
        if !(least_offset..=outer.offset).contains(&offset) {
            return Err(damaged("has a record whose offset is out of order"));
        }
        least_offset = offset.saturating_add(1);
        let timestamp_ms = if wrapper.has(LOG_APPEND_TIME) { outer.timestamp_ms } else { inner.timestamp_ms };
        visit(&Record { offset, timestamp_ms, ..*inner })
    })
}

fn each_inner(
    inflater: &mut Inflater,
    codec: u8,
    compressed: &[u8],
    buffer: &mut Vec<u8>,
    mut visit: impl FnMut(&Record<'_>) -> Result<(), Halt>,
) -> Result<(), Halt> {
    let limit = inflater.limit;
    let mut input = inflater.open(codec, compressed)?;
    while !input.fill_buf().map_err(unreadable)?.is_empty() {
        buffer.clear();
        append(&mut input, PREFIX_BYTES as i64, limit, buffer)?;
        append(&mut input, i32::from_be_bytes(Batch(buffer).field(8)).into(), limit, buffer)?;
        let inner = Batch::first_of(buffer)?.filter(|inner| inner.is_legacy() && !inner.has(CODEC_BITS));
        visit(&parse(inner.ok_or_else(malformed)?)?)?;
    }
    Ok(())
}

fn parse(message: Batch<'_>) -> Result<Record<'_>, Halt> {
    let has_time = message.0[MAGIC_AT] == 1;
    let timestamp_ms = has_time.then(|| i64::from_be_bytes(message.field(18))).filter(|&ms| ms != -1);
    let mut rest = &message.0[if has_time { 26 } else { 18 }..];
    let mut field = || match usize::try_from(i32::from_be_bytes(*rest.split_off(..4)?.first_chunk()?)) {
        Ok(length) => rest.split_off(..length).map(Some),
        Err(_) => Some(None),
    };
    let (key, value) = field().zip(field()).ok_or_else(malformed)?;
    Ok(Record { offset: message.offset(), timestamp_ms, key, value, ..Record::default() })
}

/// Kafka computed this checksum over the wrong bytes until format 1. The message's own checksum covers the header.
fn mend_lz4_header(frame: &mut [u8]) {
    const HAS_CONTENT_SIZE: u8 = 0x08;
    let end = if frame.get(4).is_some_and(|flags| flags & HAS_CONTENT_SIZE != 0) { 14 } else { 6 };
    if frame.len() > end {
        frame[end] = (twox_hash::XxHash32::oneshot(0, &frame[4..end]) >> 8) as u8;
    }
}
