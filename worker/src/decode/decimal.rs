//! Decimals as Avro and Parquet have them: the unscaled value in big-endian two's complement.

use std::io::Write;

/// PostgreSQL's limit for a declared `numeric`.
pub const MAX_PRECISION: u32 = 1000;
/// Enough for [`MAX_PRECISION`] digits.
const MAX_BYTES: usize = 416;

/// Without the leading bytes that only repeat the sign.
pub fn shortest(mut bytes: &[u8]) -> &[u8] {
    while let [0, 0..0x80, ..] | [0xFF, 0x80..=0xFF, ..] = bytes {
        bytes = &bytes[1..];
    }
    bytes
}

/// The byte that extends the number to the left.
pub fn sign_byte(bytes: &[u8]) -> u8 {
    if matches!(bytes, [0x80..=0xFF, ..]) { 0xFF } else { 0 }
}

pub fn to_i128(bytes: &[u8]) -> Option<i128> {
    let bytes = shortest(bytes);
    let sign = i128::from(sign_byte(bytes) as i8);
    (bytes.len() <= 16).then(|| bytes.iter().fold(sign, |value, &byte| value << 8 | i128::from(byte)))
}

pub fn i128_fits(value: i128, precision: u32) -> bool {
    value.unsigned_abs().checked_ilog10().is_none_or(|log| log < precision)
}

pub fn fits(bytes: &[u8], precision: u32) -> bool {
    match to_i128(bytes) {
        Some(value) => i128_fits(value, precision),
        None => with_digits(bytes, |digits| digits.len() <= precision as usize).unwrap_or(false),
    }
}

/// Appends the number with `scale` digits after the point. It must have at most [`MAX_PRECISION`] digits.
pub fn push_text(bytes: &[u8], scale: u32, out: &mut Vec<u8>) {
    out.extend((sign_byte(bytes) != 0).then_some(b'-'));
    with_digits(bytes, |digits| {
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale as usize));
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        if scale > 0 {
            out.push(b'.');
            out.resize(out.len() + scale as usize - fraction.len(), b'0');
            out.extend_from_slice(fraction);
        }
    });
}

/// Gives the decimal digits of the magnitude, unless there are far too many.
fn with_digits<T>(bytes: &[u8], take: impl FnOnce(&[u8]) -> T) -> Option<T> {
    if let Some(value) = to_i128(bytes) {
        return Some(take(itoa::Buffer::new().format(value.unsigned_abs()).as_bytes()));
    }
    const GROUP: u64 = 10_u64.pow(16);
    let (bytes, sign) = (shortest(bytes), sign_byte(bytes));
    let mut magnitude = [0; MAX_BYTES];
    let magnitude = magnitude.get_mut(..bytes.len())?;
    let mut carry = sign != 0;
    for (target, byte) in magnitude.iter_mut().zip(bytes).rev() {
        (*target, carry) = (byte ^ sign).overflowing_add(carry.into());
    }
    let mut digits = [b'0'; 1008];
    for mut group in digits.rchunks_exact_mut(16) {
        let remainder = magnitude.iter_mut().fold(0, |remainder, byte| {
            let dividend = remainder << 8 | u64::from(*byte);
            *byte = (dividend / GROUP) as u8;
            dividend % GROUP
        });
        write!(group, "{remainder:016}").ok()?;
    }
    Some(take(&digits[digits.iter().position(|&digit| digit != b'0')?..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(bytes: &[u8], scale: u32) -> String {
        let mut out = Vec::new();
        push_text(bytes, scale, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn decimals_of_any_width_keep_every_digit() {
        assert_eq!(text(&[0x30, 0x39], 2), "123.45");
        assert_eq!(text(&[0xFF, 0xFF, 0xFB], 3), "-0.005");
        assert_eq!(text(&[], 2), "0.00");
        let power = |first: u8| [&[first][..], &[0; 20]].concat();
        assert_eq!(text(&power(1), 0), "1461501637330902918203684832716283019655932542976");
        assert_eq!(text(&power(0xFF), 9), "-1461501637330902918203684832716283019655.932542976");
        assert!(fits(&power(0xFF), 49) && !fits(&power(0xFF), 48));
        assert!(fits(&[0, 99], 2) && !fits(&[100], 2) && !fits(&[1; 5000], MAX_PRECISION));
    }
}
