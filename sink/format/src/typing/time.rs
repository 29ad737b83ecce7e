//! Dates, times of day, timestamps and durations. Digits finer than the stored unit are cut.

use std::io::Write;
use std::ops::RangeInclusive;

use super::value::{push_number, push_text};
use crate::datum::DatumReader;
use crate::error::ValueError;
use crate::scalar::time_text;
use crate::scalar::timestamp::{self, DAY_SECONDS, FOUR_DIGIT_YEARS};
use crate::schema::{Kind, Unit};

const NANOS_PER_SECOND: i64 = 1_000_000_000;
const FOUR_DIGIT_DAYS: RangeInclusive<i64> =
    *FOUR_DIGIT_YEARS.start() / DAY_SECONDS..=*FOUR_DIGIT_YEARS.end() / DAY_SECONDS;
/// PostgreSQL's `-infinity` and `infinity`, as Debezium sends them in any unit.
const INFINITE_TIMESTAMPS: [i64; 2] = [-9_223_372_036_832_400_000, 9_223_372_036_825_200_000];
const INFINITE_DAYS: [i64; 2] = [-2_147_472_691, -2_147_472_692];
const INFINITE_TEXTS: [&[u8]; 2] = [b"-infinity", b"infinity"];
/// Seconds and nanoseconds that stand in for the two.
const FIRST_AND_LAST: [(i64, i64); 2] =
    [(*FOUR_DIGIT_YEARS.start(), 0), (*FOUR_DIGIT_YEARS.end(), NANOS_PER_SECOND - 1)];

pub fn date(
    plain: &Kind,
    input: &mut DatumReader<'_>,
    stored: &Kind,
    has_four_digit_years: bool,
    out: &mut Vec<u8>,
) -> Result<bool, ValueError> {
    let is_text = *stored == Kind::String;
    let infinite = |side: Option<usize>| Some(FIRST_AND_LAST[side.filter(|_| has_four_digit_years)?].0 / DAY_SECONDS);
    let days = match plain {
        Kind::String => {
            let text = input.bytes()?;
            // Debezium puts a Z after a date.
            let parsed = timestamp::parse(text).filter(|_| matches!(text.get(10..), Some(b"" | b"Z")));
            ValueError::unless(parsed.is_some() || has_rare_date(text), "is not a date such as 2024-03-15")?;
            if is_text {
                return Ok(push_text(out, |out| out.extend_from_slice(text)));
            }
            parsed.map(|parsed| parsed.local_seconds / DAY_SECONDS).or_else(|| infinite(infinite_text(text)))
        }
        // Zero leaves a part out, as the day of a card's expiry or the year of a birthday.
        Kind::Record(_) => {
            let [year, month, day] = [input.long()?, input.long()?, input.long()?];
            let is_valid = (0..=9999).contains(&year) && (0..=12).contains(&month) && (0..=31).contains(&day);
            let whole = jiff::civil::Date::new(year as i16, month.max(1) as i8, day.max(1) as i8).ok();
            let whole = whole.filter(|_| is_valid).ok_or("is not a date")?;
            if is_text {
                return Ok(push_text(out, |out| _ = write!(out, "{year:04}-{month:02}-{day:02}")));
            }
            (![year, month, day].contains(&0)).then(|| timestamp::days_since_1970(whole))
        }
        _ => {
            let days = input.long()?;
            if is_text {
                return Ok(push_text(out, |out| time_text::push_date(days, out)));
            }
            infinite(INFINITE_DAYS.iter().position(|&other| other == days)).or(Some(days))
        }
    };
    Ok(push_number(days.filter(|days| !has_four_digit_years || FOUR_DIGIT_DAYS.contains(days)), out))
}

#[inline]
pub fn timestamp(
    plain: &Kind,
    (unit, utc): (Unit, bool),
    input: &mut DatumReader<'_>,
    stored: &Kind,
    has_four_digit_years: bool,
    out: &mut Vec<u8>,
) -> Result<bool, ValueError> {
    let infinite = |side: Option<usize>| Some(FIRST_AND_LAST[side.filter(|_| has_four_digit_years)?]);
    let (seconds, nanos) = match plain {
        Kind::String => {
            let text = input.bytes()?;
            let parsed = timestamp::parse(text).map(|parsed| (parsed.utc_seconds(), parsed.nanos.into()));
            ValueError::unless(
                parsed.is_some() || has_rare_date(text) || has_rare_time(text),
                "is not an ISO 8601 time",
            )?;
            if *stored == Kind::String {
                return Ok(push_text(out, |out| out.extend_from_slice(text)));
            }
            let Some(time) = parsed.or_else(|| infinite(infinite_text(text))) else { return Ok(false) };
            time
        }
        Kind::Record(_) => {
            let (seconds, nanos) = (input.long()?, input.long()?);
            // Some producers give a time before 1970 a negative fraction.
            ValueError::unless(nanos.abs() < NANOS_PER_SECOND, "is not a valid timestamp")?;
            (seconds.saturating_add(nanos.div_euclid(NANOS_PER_SECOND)), nanos.rem_euclid(NANOS_PER_SECOND))
        }
        _ => {
            let number = input.long()?;
            infinite(INFINITE_TIMESTAMPS.iter().position(|&other| other == number))
                .unwrap_or_else(|| unit.split(number))
        }
    };
    Ok(match stored {
        Kind::Timestamp { unit, .. } => push_number(
            unit.join(seconds, nanos).filter(|_| !has_four_digit_years || FOUR_DIGIT_YEARS.contains(&seconds)),
            out,
        ),
        _ => push_text(out, |out| {
            time_text::push_date_time(seconds, nanos / unit.nanos(), unit.digits(), out);
            out.extend(utc.then_some(b'Z'));
        }),
    })
}

/// PostgreSQL has 24:00:00, and Debezium sends MySQL's times, which run from -838 to 838 hours. Those fit only as text.
pub fn time_of_day(
    plain: &Kind,
    (unit, may_exceed_day): (Unit, bool),
    input: &mut DatumReader<'_>,
    stored: &Kind,
    out: &mut Vec<u8>,
) -> Result<bool, ValueError> {
    let number = match plain {
        Kind::Record(_) => {
            let parts = [input.long()?, input.long()?, input.long()?, input.long()?];
            let is_valid = parts.iter().zip([25, 60, 61, NANOS_PER_SECOND]).all(|(part, end)| (0..end).contains(part));
            ValueError::unless(is_valid, "is not a time of day")?;
            let [hours, minutes, seconds, nanos] = parts;
            ((hours * 60 + minutes) * 60 + seconds) * NANOS_PER_SECOND + nanos
        }
        _ => input.long()?,
    };
    let is_valid = may_exceed_day || (0..=DAY_SECONDS * unit.per_second()).contains(&number);
    ValueError::unless(is_valid, "is not a time of day")?;
    if let Kind::Time(stored) = stored {
        let (seconds, nanos) = unit.split(number);
        return Ok(push_number(stored.join(seconds, nanos).filter(|_| (0..DAY_SECONDS).contains(&seconds)), out));
    }
    Ok(push_text(out, |out| {
        out.extend((number < 0).then_some(b'-'));
        let (seconds, fraction) = (number / unit.per_second(), number % unit.per_second());
        time_text::push_time(seconds.abs(), fraction.abs(), unit.digits(), out);
    }))
}

/// Nanoseconds reach 292 years. As text it is spelled as in Protobuf's JSON.
pub fn duration(input: &mut DatumReader<'_>, stored: &Kind, out: &mut Vec<u8>) -> Result<bool, ValueError> {
    let total = i128::from(input.long()?) * i128::from(NANOS_PER_SECOND) + i128::from(input.long()?);
    if *stored != Kind::String {
        return Ok(push_number(total.try_into().ok(), out));
    }
    let (sign, size, second) = (if total < 0 { "-" } else { "" }, total.abs(), i128::from(NANOS_PER_SECOND));
    Ok(push_text(out, |out| _ = write!(out, "{sign}{}.{:09}s", size / second, size % second)))
}

fn infinite_text(text: &[u8]) -> Option<usize> {
    INFINITE_TEXTS.iter().position(|infinite| infinite.eq_ignore_ascii_case(text))
}

/// An infinity, a year with a sign or five digits, or MySQL's zero date.
fn has_rare_date(text: &[u8]) -> bool {
    let unsigned = if let [b'+' | b'-', rest @ ..] = text { rest } else { text };
    let year_digits = unsigned.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let in_a_leap_year = || timestamp::parse(&[b"2000", &unsigned[year_digits..]].concat()).is_some();
    let is_far = year_digits >= 4 && (year_digits > 4 || unsigned != text) && in_a_leap_year();
    is_far || infinite_text(text).is_some() || text.starts_with(b"0000-00-00")
}

/// A leap second, or an offset with seconds, as zones had before there were standard ones.
fn has_rare_time(text: &[u8]) -> bool {
    let is_leap =
        text.get(17..19) == Some(b"60") && timestamp::parse(&[&text[..17], b"59", &text[19..]].concat()).is_some();
    is_leap
        || matches!(text, [rest @ .., b':', b'0'..=b'5', b'0'..=b'9'] if timestamp::parse(rest).is_some_and(|time| time.offset_seconds.is_some()))
}
