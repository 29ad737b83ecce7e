//! Decimal text as a scaled integer, with no detour through floating point.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scaled {
    pub value: i128,
    /// False if digits other than zero were cut off.
    pub exact: bool,
}

/// The number times 10 to the power of `scale`, cut toward zero. `None` if it is no number, or too large.
pub fn scaled(text: &[u8], scale: i32) -> Option<Scaled> {
    let (negative, text) = split_sign(text);
    let (whole, rest) = split_digits(text)?;
    let (fraction, rest) = match rest {
        [b'.', rest @ ..] => split_digits(rest)?,
        _ => (&rest[..0], rest),
    };
    let exponent = match rest {
        [] => 0,
        [b'e' | b'E', rest @ ..] => exponent(rest)?,
        _ => return None,
    };
    let shift = i64::from(scale) + exponent - fraction.len() as i64;
    let kept = ((whole.len() + fraction.len()) as i64 + shift.min(0)).max(0) as usize;

    let mut digits = whole.iter().chain(fraction).map(|digit| digit - b'0');
    let mut value = if kept <= 19 {
        digits.by_ref().take(kept).fold(0, |value: u64, digit| value * 10 + u64::from(digit)).into()
    } else {
        digits.by_ref().take(kept).try_fold(0, |value: i128, digit| value.checked_mul(10)?.checked_add(digit.into()))?
    };
    if shift > 0 && value != 0 {
        value = value.checked_mul(10_i128.checked_pow(shift.try_into().ok()?)?)?;
    }
    Some(Scaled { value: if negative { -value } else { value }, exact: digits.all(|digit| digit == 0) })
}

/// Whether [`scaled`] would read it, were it not too large.
pub fn is_decimal(text: &[u8]) -> bool {
    scaled(text, i32::MIN).is_some()
}

/// For a JSON number of up to 15 characters, with no sign or exponent. Its digits and its power of ten are then both exact
/// as doubles, so one division rounds rightly.
#[inline]
pub fn short_double(text: &[u8]) -> Option<f64> {
    if text.len() > 15 {
        return None;
    }
    let (mut digits, mut divisor, mut step) = (0_i64, 1_i64, 1);
    for &byte in text {
        match byte {
            b'0'..=b'9' => (digits, divisor) = (digits * 10 + i64::from(byte - b'0'), divisor * step),
            b'.' => step = 10,
            _ => return None,
        }
    }
    Some(digits as f64 / divisor as f64)
}

fn exponent(text: &[u8]) -> Option<i64> {
    let (negative, text) = split_sign(text);
    let (digits, []) = split_digits(text)? else { return None };
    let size = digits.iter().fold(0, |size: i64, digit| (size * 10 + i64::from(digit - b'0')).min(1 << 40));
    Some(if negative { -size } else { size })
}

fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

/// Splits after the leading digits, of which there must be some.
pub fn split_digits(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (count > 0).then(|| text.split_at(count))
}

#[cfg(test)]
mod tests {
    use s3sink_testkit::fuzz;

    use super::*;

    #[test]
    fn short_doubles_are_those_of_the_standard_library() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200_000 {
            let mut text = (random.u64(..) >> random.u32(..64)).to_string();
            if text.len() > 1 && random.bool() {
                text.insert(random.usize(1..text.len()), '.');
            }
            let expected = (text.len() <= 15).then(|| text.parse().unwrap());
            assert_eq!(short_double(text.as_bytes()), expected, "{text}");
        }
        assert_eq!([b"-1.5", b"1e10"].map(|text| short_double(text)), [None; 2]);
    }

    #[test]
    fn every_digit_is_kept_or_reported() {
        let read = |text: &str, scale| scaled(text.as_bytes(), scale).map(|number| (number.value, number.exact));
        assert_eq!(read("123.45", 2), Some((12345, true)));
        assert_eq!(read("-123.450", 2), Some((-12345, true)));
        assert_eq!(read("1.9", 0), Some((1, false)));
        assert_eq!(read("1.7e9", 3), Some((1_700_000_000_000, true)));
        assert_eq!(read("1700000000000999", -3), Some((1_700_000_000_000, false)));
        assert_eq!(read("18446744073709551615", 0), Some((u64::MAX.into(), true)));
        assert_eq!(read("0e99999999999999999999", 0), Some((0, true)));
        assert_eq!(read("1e-99999999999999999999", 0), Some((0, false)));
        for bad in ["", "-", "1.", ".5", "1e", "1x", "1e39", "0x10"] {
            assert_eq!(read(bad, 0), None, "{bad}");
        }
    }

    #[test]
    fn fuzzed_numbers_agree_with_floating_point() {
        fuzz::run(&["-1234.5678e+2", "1700000000000", "0.00025E3", "99999999999999999999.99"], |bytes| {
            let Some(number) = scaled(bytes, 3) else { return };
            let expected = str::from_utf8(bytes).unwrap().parse::<f64>().unwrap() * 1000.0;
            let allowed = expected.abs() * 1e-12 + if number.exact { 0.0 } else { 1.0 };
            assert!((number.value as f64 - expected).abs() <= allowed);
        });
    }
}
