//! Decimals as Avro and Parquet have them: the unscaled value in big-endian two's complement.

use num_bigint::BigInt;

/// PostgreSQL's limit for a declared `numeric`.
pub const MAX_PRECISION: u32 = 1000;
/// The most that Spark, Athena and Snowflake take.
pub const PORTABLE_PRECISION: u32 = 38;
/// Above PostgreSQL's limit for any `numeric`, which is 147,455. Spelling a number takes more than linear time.
pub const MAX_TEXT_DIGITS: u32 = 150_000;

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
        None => may_have(bytes, precision) && with_digits(bytes, |digits| digits.len() <= precision as usize),
    }
}

/// By its length alone: a byte is more than 2.4 digits.
fn may_have(bytes: &[u8], digits: u32) -> bool {
    shortest(bytes).len() <= digits as usize * 5 / 12 + 2
}

pub fn can_be_text(bytes: &[u8], scale: i64) -> bool {
    may_have(bytes, MAX_TEXT_DIGITS) && scale.unsigned_abs() <= MAX_TEXT_DIGITS.into()
}

/// Appends the number with `scale` digits after the point. See [`can_be_text`].
pub fn push_text(bytes: &[u8], scale: i32, out: &mut Vec<u8>) {
    out.extend((sign_byte(bytes) != 0).then_some(b'-'));
    with_digits(bytes, |digits| {
        let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale.max(0) as usize));
        out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
        out.extend((scale > 0).then_some(b'.'));
        if scale > 0 || digits != b"0" {
            out.resize(out.len() + scale.unsigned_abs() as usize - fraction.len(), b'0');
        }
        out.extend_from_slice(fraction);
    });
}

/// The number times 10 to this power, if that is whole and could fit some type.
pub fn shifted(bytes: &[u8], power: i64) -> Option<Vec<u8>> {
    let size = u32::try_from(power.unsigned_abs()).ok().filter(|&size| size <= 2 * MAX_PRECISION)?;
    let number = may_have(bytes, 3 * MAX_PRECISION).then(|| BigInt::from_signed_bytes_be(bytes))?;
    let factor = BigInt::from(10).pow(size);
    let shifted =
        if power >= 0 { number * factor } else { (&number % &factor == BigInt::ZERO).then(|| number / factor)? };
    Some(shifted.to_signed_bytes_be())
}

/// The unscaled value of a JSON number, if it needs no rounding at this scale.
pub fn from_json(token: &[u8], scale: i32) -> Option<Vec<u8>> {
    let text = str::from_utf8(token).ok().filter(|text| text.len() <= 3 * MAX_PRECISION as usize)?;
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits: BigInt = [whole, fraction].concat().parse().ok()?;
    let power = i64::from(scale) + i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64;
    shifted(&digits.to_signed_bytes_be(), power)
}

/// Gives the decimal digits of the magnitude.
fn with_digits<T>(bytes: &[u8], take: impl FnOnce(&[u8]) -> T) -> T {
    match to_i128(bytes) {
        Some(value) => take(itoa::Buffer::new().format(value.unsigned_abs()).as_bytes()),
        None => take(BigInt::from_signed_bytes_be(bytes).magnitude().to_string().as_bytes()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(bytes: &[u8], scale: i32) -> String {
        let mut out = Vec::new();
        push_text(bytes, scale, &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn decimals_of_any_width_keep_every_digit() {
        assert_eq!(text(&[0x30, 0x39], 2), "123.45");
        assert_eq!(text(&[0xFF, 0xFF, 0xFB], 3), "-0.005");
        assert_eq!([text(&[], 2), text(&[], -2), text(&[0xFB], -2)], ["0.00", "0", "-500"]);
        let power = |first: u8| [&[first][..], &[0; 20]].concat();
        assert_eq!(text(&power(1), 0), "1461501637330902918203684832716283019655932542976");
        assert_eq!(text(&power(0xFF), 9), "-1461501637330902918203684832716283019655.932542976");
        assert!(fits(&power(0xFF), 49) && !fits(&power(0xFF), 48));
        assert!(fits(&[0, 99], 2) && !fits(&[100], 2) && !fits(&[1; 5000], MAX_PRECISION));
    }
}
