//! Finds the end of a run of string bytes that need no attention, many bytes at a time.

use std::num::NonZero;

/// The position of the first quote, backslash or control character at or after `at`, or the length if there is none.
#[inline(always)]
pub fn end(bytes: &[u8], mut at: usize) -> usize {
    while let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        if let Some(plain) = first_special(block, 0) {
            return at + plain;
        }
        // By a constant, so that the next block is loaded before this one is judged.
        at += block.len();
    }
    if let Some(block) = bytes.last_chunk().filter(|_| at < bytes.len()) {
        return first_special(block, at + size_of_val(block) - bytes.len()).map_or(bytes.len(), |plain| at + plain);
    }
    while bytes.get(at).is_some_and(|&byte| !IS_SPECIAL[usize::from(byte)]) {
        at += 1;
    }
    at
}

/// The same for a name, a byte at a time. Names repeat from record to record, so the processor predicts where each ends
/// and reads on at once. With [`end`] it would wait for the result.
#[inline(always)]
pub fn end_of_name<const N: usize>(block: &[u8; N]) -> Option<usize> {
    block.iter().position(|&byte| IS_SPECIAL[usize::from(byte)])
}

static IS_SPECIAL: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < table.len() {
        table[byte] = matches!(byte as u8, b'"' | b'\\' | ..b' ');
        byte += 1;
    }
    table
};

/// Counts from `from`, which is inside the block.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[inline(always)]
fn first_special(block: &[u8; 32], from: usize) -> Option<usize> {
    use std::arch::x86_64::{
        _mm_cmpeq_epi8, _mm_loadu_si128, _mm_min_epu8, _mm_movemask_epi8, _mm_or_si128, _mm_set1_epi8,
    };
    // SAFETY: every x86-64 processor has SSE2, and each unaligned load reads exactly one half of `block`.
    let [low, high] = [&block[..16], &block[16..]].map(|half| unsafe {
        let half = _mm_loadu_si128(half.as_ptr().cast());
        let quote = _mm_cmpeq_epi8(half, _mm_set1_epi8(b'"' as i8));
        let backslash = _mm_cmpeq_epi8(half, _mm_set1_epi8(b'\\' as i8));
        let control = _mm_cmpeq_epi8(half, _mm_min_epu8(half, _mm_set1_epi8(0x1F)));
        _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(quote, backslash), control)) as u32
    });
    NonZero::new((low | high << 16) >> from).map(|special| special.trailing_zeros() as usize)
}

#[cfg(not(target_arch = "x86_64"))]
use self::first_special_portably as first_special;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn first_special_portably(block: &[u8; 8], from: usize) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    // Sets the top bit of each byte below the limit. A borrow can mark later bytes too, but only the first mark counts.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let word = u64::from_le_bytes(*block) >> (8 * from) | !(u64::MAX >> (8 * from));
    let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    NonZero::new(below(word, b' ') | equal(b'"') | equal(b'\\')).map(|special| special.trailing_zeros() as usize / 8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_judged_rightly_in_every_position() {
        for (filler, byte) in
            [b'a', b' ', b'#', 0xFF].into_iter().flat_map(|filler| (0..=255).map(move |byte| (filler, byte)))
        {
            for position in 0..80 {
                let mut bytes = [filler; 80];
                bytes[position] = byte;
                let expected = if byte == b'"' || byte == b'\\' || byte < b' ' { position } else { bytes.len() };
                for at in 0..=bytes.len() {
                    assert_eq!(end(&bytes, at), if at <= expected { expected } else { bytes.len() });
                }
                assert_eq!(end(&bytes[..20], 0), expected.min(20));
                assert_eq!(end_of_name(&bytes).unwrap_or(bytes.len()), expected);
                for from in 0..8 {
                    let found = first_special_portably(bytes.first_chunk().unwrap(), from);
                    assert_eq!(found, (from..8).contains(&expected).then(|| expected - from));
                }
            }
        }
    }
}
