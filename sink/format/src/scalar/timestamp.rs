//! ISO 8601 dates and times in their extended form.

use std::ops::RangeInclusive;

use jiff::civil::{Date, DateTime, ISOWeekDate, Weekday};
use s3sink_api::layout::InputPattern;
use s3sink_api::spec::TimeUnit;

use super::number::split_digits;

pub const DAY_SECONDS: i64 = 86_400;
/// The years 1 to 9999, in seconds since 1970.
pub const FOUR_DIGIT_YEARS: RangeInclusive<i64> = -62_135_596_800..=253_402_300_799;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct IsoDateTime {
    /// Since 1970-01-01T00:00 on the text's own clock.
    pub local_seconds: i64,
    pub nanos: u32,
    /// How far that clock is ahead of UTC, if the text says.
    pub offset_seconds: Option<i32>,
}

impl IsoDateTime {
    pub fn by_pattern(pattern: &InputPattern, text: &[u8]) -> Option<Self> {
        let (local, offset) = pattern.read(text)?;
        let nanos = local.subsec_nanosecond().unsigned_abs();
        let seconds =
            local.with().subsec_nanosecond(0).build().ok()?.duration_since(DateTime::constant(1970, 1, 1, 0, 0, 0, 0));
        Some(Self { local_seconds: seconds.as_secs(), nanos, offset_seconds: offset.map(|offset| offset.seconds()) })
    }

    /// A time with no offset is taken as UTC.
    pub fn utc_seconds(self) -> i64 {
        self.local_seconds - i64::from(self.offset_seconds.unwrap_or(0))
    }
}

/// Reads a calendar, week or ordinal date, then perhaps a time after a `T` or a space, then perhaps an offset.
pub fn parse(text: &[u8]) -> Option<IsoDateTime> {
    let mut cursor = Cursor(text);
    let days = days_since_1970(cursor.date()?);
    let (seconds, nanos) = if cursor.eat(b"Tt ") { cursor.time()? } else { (0, 0) };
    let offset_seconds = if cursor.0.is_empty() { None } else { Some(cursor.offset()?) };
    // Java adds the zone's name after the offset, which has already settled the instant.
    matches!(cursor.0, [] | [b'[', .., b']']).then_some(IsoDateTime {
        local_seconds: days * DAY_SECONDS + seconds,
        nanos,
        offset_seconds,
    })
}

/// How many more digits a time has in nanoseconds.
pub fn digits_to_nanos(unit: TimeUnit) -> u32 {
    match unit {
        TimeUnit::Seconds => 9,
        TimeUnit::Milliseconds => 6,
        TimeUnit::Microseconds => 3,
        TimeUnit::Nanoseconds => 0,
    }
}

pub fn days_since_1970(date: Date) -> i64 {
    date.duration_since(Date::constant(1970, 1, 1)).as_secs() / DAY_SECONDS
}

/// Nearly every date and time has all its fields in full, and is read in one step.
#[inline(always)]
fn pairs_of_digits<const N: usize>(pairs: [[u8; 2]; N]) -> Option<[u8; N]> {
    let are_digits = pairs.as_flattened().iter().all(u8::is_ascii_digit);
    are_digits.then(|| pairs.map(|[tens, ones]| (tens - b'0') * 10 + (ones - b'0')))
}

struct Cursor<'a>(&'a [u8]);

impl Cursor<'_> {
    fn date(&mut self) -> Option<Date> {
        if let [a, b, c, d, b'-', e, f, b'-', g, h, ref rest @ ..] = *self.0
            && let Some([century, year, month, day]) = pairs_of_digits([[a, b], [c, d], [e, f], [g, h]])
        {
            self.0 = rest;
            return Date::new(i16::from(century) * 100 + i16::from(year), month as i8, day as i8).ok();
        }
        let year = self.number(4, 4)?;
        if !self.eat(b"-") {
            return None;
        }
        if self.eat(b"W") {
            let week = self.number(2, 2)?;
            let day = if self.eat(b"-") { self.number(1, 1)? } else { 1 };
            let weekday = Weekday::from_monday_one_offset(day as i8).ok()?;
            return Some(ISOWeekDate::new(year, week as i8, weekday).ok()?.date());
        }
        if let Some(day) = self.number(3, 3) {
            return Date::new(year, 1, 1).ok()?.with().day_of_year(day).build().ok();
        }
        let month = self.number(1, 2)?;
        let day = if self.eat(b"-") { self.number(1, 2)? } else { 1 };
        Date::new(year, month as i8, day as i8).ok()
    }

    fn time(&mut self) -> Option<(i64, u32)> {
        if let [a, b, b':', c, d, b':', e, f, ref rest @ ..] = *self.0
            && let Some([hour @ ..24, minute @ ..60, second @ ..60]) = pairs_of_digits([[a, b], [c, d], [e, f]])
        {
            self.0 = rest;
            return Some((i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second), self.nanos()?));
        }
        let mut seconds = i64::from(self.number(1, 2).filter(|&hour| hour < 24)?) * 3600;
        for unit in [60, 1] {
            if !self.eat(b":") {
                return Some((seconds, 0));
            }
            seconds += i64::from(self.number(1, 2).filter(|&count| count < 60)?) * unit;
        }
        Some((seconds, self.nanos()?))
    }

    #[inline(always)]
    fn nanos(&mut self) -> Option<u32> {
        if !self.eat(b".,") {
            return Some(0);
        }
        let (digits, rest) = split_digits(self.0)?;
        self.0 = rest;
        let digits = &digits[..digits.len().min(9)];
        let fraction = digits.iter().fold(0, |fraction, digit| fraction * 10 + u32::from(digit - b'0'));
        Some(fraction * 10_u32.pow(9 - digits.len() as u32))
    }

    fn offset(&mut self) -> Option<i32> {
        if self.eat(b"Zz") {
            return Some(0);
        }
        let sign = if self.eat(b"-") { -1 } else { self.eat(b"+").then_some(1)? };
        let hours = self.number(2, 2).filter(|&hours| hours < 24)?;
        let minutes = if self.eat(b":") { self.number(2, 2)? } else { self.number(2, 2).unwrap_or(0) };
        (minutes < 60).then(|| sign * (i32::from(hours) * 3600 + i32::from(minutes) * 60))
    }

    #[inline(always)]
    fn eat<const N: usize>(&mut self, choices: &[u8; N]) -> bool {
        self.0.first().is_some_and(|byte| choices.contains(byte)) && self.0.split_off_first().is_some()
    }

    #[inline(always)]
    fn number(&mut self, fewest_digits: usize, most_digits: usize) -> Option<i16> {
        let count = self.0.iter().take(most_digits).take_while(|byte| byte.is_ascii_digit()).count();
        let digits = (count >= fewest_digits).then(|| self.0.split_off(..count))??;
        Some(digits.iter().fold(0, |number, digit| number * 10 + i16::from(digit - b'0')))
    }
}

#[cfg(test)]
mod tests {
    use s3sink_testkit::fuzz;

    use super::*;

    #[test]
    fn impossible_and_unfinished_times_are_refused() {
        for bad in [
            "2023-02-29",
            "2024-13",
            "2024-W54-1",
            "2023-366",
            "2024-03-15T",
            "2024-03-15T24:00",
            "2024-03-15T10:37:60Z",
        ] {
            assert_eq!(parse(bad.as_bytes()), None, "{bad}");
        }
        for bad in ["2024-03-15T10:37:42[Europe/Paris]", "2024-03-15T10:37+01:6", "2024-03-15T10:37Z ", "15/03/2024"] {
            assert_eq!(parse(bad.as_bytes()), None, "{bad}");
        }
    }

    #[test]
    fn fuzzed_times_agree_with_jiff() {
        let seeds = ["2024-03-15T10:37:42.123456789Z", "1969-12-31 23:59:59,5-08:00", "2024-W11-5T10+0530", "2024-075"];
        let mut compared = 0;
        fuzz::run(&seeds, |bytes| {
            let theirs = str::from_utf8(bytes).ok().and_then(|text| text.parse::<jiff::Timestamp>().ok());
            if let (Some(ours), Some(theirs)) = (parse(bytes), theirs) {
                let seconds = ours.local_seconds - i64::from(ours.offset_seconds.unwrap());
                assert_eq!(i128::from(seconds) * 1_000_000_000 + i128::from(ours.nanos), theirs.as_nanosecond());
                compared += 1;
            }
        });
        assert!(compared > fuzz::rounds() / 200, "only {compared} times were valid");
    }
}
