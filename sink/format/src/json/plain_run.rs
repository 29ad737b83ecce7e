//! Finds the end of a run of string bytes that need no attention, many bytes at a time.

/// The position of the first quote, backslash or control character at or after `at`, or the length if there is none.
#[inline(always)]
pub fn end(bytes: &[u8], mut at: usize) -> usize {
    while let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let plain = plain_bytes(block);
        at += plain;
        if plain < block.len() {
            return at;
        }
    }
    while bytes.get(at).is_some_and(|&byte| !is_special(byte)) {
        at += 1;
    }
    at
}

fn is_special(byte: u8) -> bool {
    byte == b'"' || byte == b'\\' || byte < b' '
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[inline(always)]
fn plain_bytes(block: &[u8; 16]) -> usize {
    use std::arch::x86_64::{
        _mm_cmpeq_epi8, _mm_loadu_si128, _mm_min_epu8, _mm_movemask_epi8, _mm_or_si128, _mm_set1_epi8,
    };
    // SAFETY: every x86-64 processor has SSE2, and the unaligned load reads exactly the 16 bytes of `block`.
    let special = unsafe {
        let block = _mm_loadu_si128(block.as_ptr().cast());
        let quote = _mm_cmpeq_epi8(block, _mm_set1_epi8(b'"' as i8));
        let backslash = _mm_cmpeq_epi8(block, _mm_set1_epi8(b'\\' as i8));
        let control = _mm_cmpeq_epi8(block, _mm_min_epu8(block, _mm_set1_epi8(0x1F)));
        _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(quote, backslash), control))
    };
    (special | 1 << 16).trailing_zeros() as usize
}

#[cfg(not(target_arch = "x86_64"))]
use self::plain_bytes_portably as plain_bytes;

#[cfg(any(test, not(target_arch = "x86_64")))]
#[inline(always)]
fn plain_bytes_portably(block: &[u8; 8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    // Sets the top bit of each byte below the limit. A borrow can mark later bytes too, but only the first mark counts.
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    let word = u64::from_le_bytes(*block);
    let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    (below(word, b' ') | equal(b'"') | equal(b'\\')).trailing_zeros() as usize / 8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_is_judged_rightly_in_every_position() {
        for (filler, byte) in
            [b'a', b' ', b'#', 0xFF].into_iter().flat_map(|filler| (0..=255).map(move |byte| (filler, byte)))
        {
            for position in 0..40 {
                let mut bytes = [filler; 40];
                bytes[position] = byte;
                let expected = if is_special(byte) { position } else { bytes.len() };
                assert_eq!(end(&bytes, 0), expected);
                assert_eq!(plain_bytes_portably(bytes.first_chunk().unwrap()), expected.min(8));
            }
        }
    }
}
