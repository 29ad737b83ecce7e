//! Writes Avro's binary encoding.

use super::reader::key_at;
use crate::scalar::decimal;

/// The branches of a union that [`crate::schema::Schema::nullable`] made.
pub const NULL: u8 = 0;
pub const PRESENT: u8 = 2;

#[inline]
pub fn push_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub fn push_long(value: i64, out: &mut Vec<u8>) {
    push_varint((value << 1 ^ value >> 63) as u64, out);
}

#[inline]
pub fn push_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    push_long(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

pub fn push_decimal(unscaled: i128, out: &mut Vec<u8>) {
    push_bytes(decimal::shortest(&unscaled.to_be_bytes()), out);
}

/// The place of a length or a count that is known only after what follows it is written.
#[must_use]
pub struct Prefix(usize);

impl Prefix {
    #[inline]
    pub fn reserve(out: &mut Vec<u8>) -> Self {
        out.push(0);
        Self(out.len() - 1)
    }

    pub fn end_bytes(self, out: &mut Vec<u8>) {
        let length = out.len() - self.0 - 1;
        self.set(length, out);
    }

    #[inline]
    pub fn end_items(self, count: usize, out: &mut Vec<u8>) {
        // With no items, the reserved zero is itself the end.
        if count > 0 {
            self.set(count, out);
            out.push(0);
        }
    }

    /// Ends a map whose entries lie at these ranges. Of entries with one key, the last stays.
    pub fn end_map(self, entries: &mut [(u32, u32)], out: &mut Vec<u8>) {
        let key = |&(start, _): &(u32, u32)| key_at(out, start);
        entries.sort_unstable_by_key(|entry| (key(entry), entry.0));
        if entries.windows(2).all(|pair| key(&pair[0]) != key(&pair[1])) {
            return self.end_items(entries.len(), out);
        }
        let mut kept: Vec<_> = entries.chunk_by(|a, b| key(a) == key(b)).filter_map(<[_]>::last).copied().collect();
        kept.sort_unstable();
        let mut end = self.0 + 1;
        for &(from, to) in &kept {
            out.copy_within(from as usize..to as usize, end);
            end += (to - from) as usize;
        }
        out.truncate(end);
        self.end_items(kept.len(), out);
    }

    #[inline]
    fn set(self, value: usize, out: &mut Vec<u8>) {
        if value < 64 {
            out[self.0] = 2 * value as u8;
            return;
        }
        let end = out.len();
        push_long(value as i64, out);
        let length = out.len() - end;
        let mut varint = [0; 10];
        varint[..length].copy_from_slice(&out[end..]);
        out.truncate(end);
        out.splice(self.0..=self.0, varint.into_iter().take(length));
    }
}
