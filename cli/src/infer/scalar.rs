//! What a number's digits need, and what a text could be read as.

use std::ops::Range;

use jiff::civil::{Date, Time};
use s3sink_api::spec::TimeUnit;

/// Each with how many of it make a second.
pub const UNITS: [(TimeUnit, f64); 4] = [
    (TimeUnit::Seconds, 1.0),
    (TimeUnit::Milliseconds, 1e3),
    (TimeUnit::Microseconds, 1e6),
    (TimeUnit::Nanoseconds, 1e9),
];
/// The years 2000 to 2099, in seconds since 1970.
const THIS_CENTURY: Range<f64> = 946_684_800.0..4_102_444_800.0;
/// As many as C's `%.17g` prints of a double.
const DOUBLE_DIGITS: usize = 17;

/// What some numbers have in common.
#[derive(Clone, Copy, Default)]
pub struct Numbers {
    pub count: u64,
    /// Written with a point, even if only zeros follow it.
    pub with_point: u64,
    pub zero_or_one: u64,
    pub beyond_bigint: u64,
    pub beyond_double: u64,
    /// How many would be a time of this century, in each of [`UNITS`].
    as_time: [u64; 4],
    /// The most digits before the point.
    pub whole_digits: u64,
    /// The most digits after the point, without zeros at the end.
    pub scale: u64,
}

impl Numbers {
    /// `text` is a JSON number.
    pub fn of(text: &str) -> Self {
        let (digits, point) = significant(text);
        let scale = (digits.len() as i64 - point).max(0).unsigned_abs();
        let double = text.parse::<f64>().unwrap_or(f64::INFINITY);
        let is_printed_as = |printed: String| significant(&printed) == (digits.clone(), point);
        let fits_double = double.is_finite()
            && ((digits.len() <= f64::DIGITS as usize && double.is_normal())
                || is_printed_as(format!("{double:e}"))
                || (scale > 0 && is_printed_as(format!("{double:.*e}", DOUBLE_DIGITS - 1))));
        let sign = if text.starts_with('-') { "-" } else { "" };
        let fits_bigint =
            scale == 0 && (point < 19 || (point == 19 && format!("{sign}{digits:0<19}").parse::<i64>().is_ok()));
        Self {
            count: 1,
            with_point: text.contains('.').into(),
            zero_or_one: matches!(text, "0" | "1").into(),
            beyond_bigint: (!fits_bigint).into(),
            beyond_double: (!fits_double).into(),
            as_time: UNITS.map(|(_, per_second)| THIS_CENTURY.contains(&(double / per_second)).into()),
            whole_digits: point.max(0).unsigned_abs(),
            scale,
        }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            with_point: self.with_point + other.with_point,
            zero_or_one: self.zero_or_one + other.zero_or_one,
            beyond_bigint: self.beyond_bigint + other.beyond_bigint,
            beyond_double: self.beyond_double + other.beyond_double,
            as_time: std::array::from_fn(|unit| self.as_time[unit] + other.as_time[unit]),
            whole_digits: self.whole_digits.max(other.whole_digits),
            scale: self.scale.max(other.scale),
        }
    }

    /// The unit in which every one of them is a time of this century.
    pub fn time_unit(&self) -> Option<TimeUnit> {
        let position = self.as_time.iter().position(|&count| count > 0 && count == self.count)?;
        Some(UNITS[position].0)
    }
}

/// A number's digits with no zero at either end, and how far to the right of their start its point is.
fn significant(number: &str) -> (String, i64) {
    let number = number.trim_start_matches('-');
    let (mantissa, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all = [whole, fraction].concat();
    let digits = all.trim_start_matches('0');
    let exponent = exponent.parse::<i32>().unwrap_or(i32::MAX);
    match digits {
        "" => (String::new(), 0),
        _ => (digits.trim_end_matches('0').into(), digits.len() as i64 - fraction.len() as i64 + i64::from(exponent)),
    }
}

#[derive(Debug, PartialEq)]
pub enum Text {
    /// A number that reads the same when it is stored as one.
    Number,
    /// Digits that do not, such as a postal code with a zero first or a telephone number with its plus.
    Code,
    Boolean,
    /// What Jackson writes for a double that is not a number.
    NotFinite,
    Date,
    Time {
        has_offset: bool,
        has_nanos: bool,
    },
    Other,
}

impl Text {
    pub fn of(text: &str) -> Self {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
        if is_digits(whole) && is_digits(fraction) {
            let is_padded = text.starts_with('+') || (whole.len() > 1 && whole.starts_with('0'));
            return if is_padded { Self::Code } else { Self::Number };
        }
        match text {
            "NaN" | "Infinity" | "-Infinity" => Self::NotFinite,
            _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => Self::Boolean,
            _ => time(text).unwrap_or(Self::Other),
        }
    }
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether the text is this pattern, with a digit for each 0.
fn has_shape(text: &str, shape: &str) -> bool {
    let agree = |(byte, wanted): (u8, u8)| if wanted == b'0' { byte.is_ascii_digit() } else { byte == wanted };
    text.len() == shape.len() && text.bytes().zip(shape.bytes()).all(agree)
}

/// Only the full forms. A column also reads `2026-03` and `2026-075`, but such a text is more often something else.
fn time(text: &str) -> Option<Text> {
    let (date, rest) = text.split_at_checked("0000-00-00".len())?;
    if !has_shape(date, "0000-00-00") || date.parse::<Date>().is_err() {
        return None;
    }
    if rest.is_empty() {
        return Some(Text::Date);
    }
    let rest = rest.strip_prefix(['T', 't', ' '])?;
    let (clock, offset) = rest.split_at(rest.find(['Z', 'z', '+', '-']).unwrap_or(rest.len()));
    let (seconds, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, "0"));
    let is_clock = (has_shape(seconds, "00:00:00") || has_shape(clock, "00:00")) && is_digits(fraction);
    // Java adds the zone's name after the offset.
    let offset = offset.split_once('[').filter(|(_, zone)| zone.ends_with(']')).map_or(offset, |(offset, _)| offset);
    let is_offset = matches!(offset, "" | "Z" | "z")
        || offset.strip_prefix(['+', '-']).is_some_and(|it| ["00", "0000", "00:00"].iter().any(|to| has_shape(it, to)));
    (is_clock && is_offset && seconds.parse::<Time>().is_ok())
        .then(|| Text::Time { has_offset: !offset.is_empty(), has_nanos: fraction.trim_end_matches('0').len() > 6 })
}
