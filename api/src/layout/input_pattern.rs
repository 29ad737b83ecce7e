//! Reads times by a pattern in the letters of Java's `DateTimeFormatter`, which are also Joda-Time's.

use jiff::civil::{DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{AmbiguousOffset, Offset};

use super::time_pattern::{Token, time_zone, tokens};

const LETTERS: &str = "yuYMLdDEHhamsSZXxVz";
/// Producers of one pattern differ in how they spell a zone, so any of these is taken for any zone letter.
const ZONE_SPELLINGS: [&str; 4] = ["Z", "%z", "%:::z", "%Q"];

/// The same pattern in `strptime`'s letters, once for each spelling of its zone.
#[derive(Clone, Debug, PartialEq)]
pub struct InputPattern {
    formats: Vec<String>,
    has_zone: bool,
}

impl InputPattern {
    pub fn parse(pattern: &str) -> Result<Self, String> {
        if pattern.chars().count() > 256 {
            return Err("at most 256 characters are allowed".into());
        }
        let tokens = tokens(pattern);
        let letters: String = tokens.iter().filter_map(Token::letter).collect();
        let has = |any: &str| letters.contains(|letter| any.contains(letter));
        let mistake = match letters.chars().find(|&letter| !LETTERS.contains(letter)) {
            _ if pattern.starts_with('%') => {
                Some("is in strftime's letters; write it as yyyy-MM-dd HH:mm:ss is".into())
            }
            _ if pattern.split('\'').step_by(2).any(|unquoted| unquoted.contains('[')) => {
                Some("has an optional part, which is not read; put a literal [ in single quotes".into())
            }
            Some(letter) => {
                Some(format!("has the letter {letter}, which is not read; put literal text in single quotes"))
            }
            None if !has("yuY") => Some("has no year; write it as yyyy, as in yyyy-MM-dd HH:mm:ss".into()),
            None if has("d") && !has("ML") => Some("has a day but no month; MM is the month, and mm the minute".into()),
            None if has("D") && has("ML") => Some("has D, the day of the year; the day of the month is dd".into()),
            None if has("m") && !has("Hh") => {
                Some("has minutes but no hour; MM is the month, and mm the minute".into())
            }
            None if has("S") && !has("s") => Some("has S, a fraction of a second; the second is ss".into()),
            None if has("s") && !has("m") => {
                Some("has seconds but no minutes; MM is the month, and mm the minute".into())
            }
            None if has("h") && !has("a") => {
                Some("has h, the hour from 1 to 12, but no a for AM or PM; HH is 0 to 23".into())
            }
            None => None,
        };
        if let Some(mistake) = mistake {
            return Err(format!("{pattern:?} {mistake}"));
        }
        let has_zone = has("ZXxVz");
        let spellings = &ZONE_SPELLINGS[..if has_zone { ZONE_SPELLINGS.len() } else { 1 }];
        Ok(Self { formats: spellings.iter().map(|zone| strptime(&tokens, zone)).collect(), has_zone })
    }

    /// The time on the text's own clock, and that clock's offset if the text has a zone.
    pub fn read(&self, text: &[u8]) -> Option<(DateTime, Option<Offset>)> {
        let mut parts = self.formats.iter().find_map(|format| BrokenDownTime::parse(format, text).ok())?;
        // Otherwise yyyy would take 26 for the year 26.
        if let Some(year @ ..1000) = parts.year() {
            text.windows(4).find(|digits| *digits == format!("{year:04}").as_bytes())?;
        }
        if parts.day_of_year().is_none() {
            parts.set_month(parts.month().or(Some(1))).ok()?;
            parts.set_day(parts.day().or(Some(1))).ok()?;
        }
        let time = if parts.hour().is_some() { parts.to_time().ok()? } else { Time::midnight() };
        let local = parts.to_date().ok()?.to_datetime(time);
        let offset = match (parts.offset(), parts.iana_time_zone()) {
            (None, Some(name)) => {
                // An abbreviation is ambiguous, and CET is also the name of a zone that has summer time.
                let zone = time_zone(name).ok().filter(|_| name.contains('/') || matches!(name, "UTC" | "GMT"))?;
                Some(match zone.to_ambiguous_timestamp(local).offset() {
                    AmbiguousOffset::Unambiguous { offset } => offset,
                    // As Java has it.
                    AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => before,
                })
            }
            (offset, _) => offset.or(self.has_zone.then_some(Offset::UTC)),
        };
        Some((local, offset))
    }
}

fn strptime(tokens: &[Token], zone: &str) -> String {
    let mut format = String::new();
    for token in tokens {
        match *token {
            Token::Literal('%') => format.push_str("%%"),
            Token::Literal(literal) => format.push(literal),
            Token::Field { letter, width } => format.push_str(match (letter, width) {
                ('y' | 'u' | 'Y', 2) => "%y",
                ('y' | 'u' | 'Y', _) => "%Y",
                ('M' | 'L', ..3) => "%m",
                ('M' | 'L', 3) => "%b",
                ('M' | 'L', _) => "%B",
                ('d', _) => "%d",
                ('D', _) => "%j",
                ('E', ..4) => "%a",
                ('E', _) => "%A",
                ('H', _) => "%H",
                ('h', _) => "%I",
                ('a', _) => "%p",
                ('m', _) => "%M",
                ('s', _) => "%S",
                ('S', _) => "%f",
                _ => zone,
            }),
        }
    }
    format
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pattern: &str, text: &str) -> Option<String> {
        let (local, offset) = InputPattern::parse(pattern).unwrap().read(text.as_bytes())?;
        Some(format!("{local}{}", offset.map(|offset| offset.to_string()).unwrap_or_default()))
    }

    #[test]
    fn times_are_read_as_producers_write_them() {
        for (pattern, text, expected) in [
            ("MM/dd/yyyy HH:mm:ss", "04/26/2017 14:59:50", "2017-04-26T14:59:50"),
            ("M/d/yy h:mm a", "4/6/17 12:05 AM", "2017-04-06T00:05:00"),
            ("M/d/yy h:mm a", "4/6/17 2:05 pm", "2017-04-06T14:05:00"),
            ("yyyyMMddHHmmssSSS", "20170426145950120", "2017-04-26T14:59:50.12"),
            ("dd/MMM/yyyy:HH:mm:ss Z", "10/Oct/2000:13:55:36 -0700", "2000-10-10T13:55:36-07"),
            ("EEE, dd MMM yyyy HH:mm:ss z", "Wed, 26 Apr 2017 14:59:50 GMT", "2017-04-26T14:59:50+00"),
            ("yyyy-MM-dd'T'HH:mm:ssXXX", "2017-04-26T14:59:50Z", "2017-04-26T14:59:50+00"),
            ("yyyy-MM-dd'T'HH:mm:ssXXX", "2017-04-26T14:59:50+05:30", "2017-04-26T14:59:50+05:30"),
            ("yyyy-MM-dd HH:mm:ssX", "2017-04-26 14:59:50+02", "2017-04-26T14:59:50+02"),
            ("yyyy-MM-dd HH:mm VV", "2017-07-01 12:00 Europe/Oslo", "2017-07-01T12:00:00+02"),
            ("MMMM yyyy '100%'", "March 2027 100%", "2027-03-01T00:00:00"),
            ("yyyy-MM-dd HH:mm VV", "2026-03-29 02:30 Europe/Oslo", "2026-03-29T02:30:00+01"),
            ("dd/MM/yyyy", "01/01/0001", "0001-01-01T00:00:00"),
            ("yyyy.DDD", "2024.060", "2024-02-29T00:00:00"),
        ] {
            assert_eq!(read(pattern, text).as_deref(), Some(expected), "{pattern}");
        }
        assert_eq!([read("MM/dd/yyyy", "03/15/26"), read("yyyy z", "2026 CET")], [None, None]);
        for text in ["02/30/2017 14:59:50", "04/26/2017", "04/26/2017 14:59:50 and more", "2017-04-26T14:59:50", ""] {
            assert_eq!(read("MM/dd/yyyy HH:mm:ss", text), None, "{text}");
        }
    }

    #[test]
    fn a_pattern_that_would_misread_times_is_refused() {
        for (pattern, expected) in [
            ("yyyy-mm-dd", "MM is the month"),
            ("yyyy-MM-DD", "the day of the month is dd"),
            ("yyyy-MM-dd hh:mm", "HH is 0 to 23"),
            ("yyyy-MM-dd HH:MM:ss", "mm the minute"),
            ("yyyy-MM-dd HH:mm:SS", "the second is ss"),
            ("yyyy-MM-ddTHH", "single quotes"),
            ("HH:mm", "no year"),
            ("%Y-%m-%d", "strftime"),
            ("yyyy-MM-dd HH:mm:ss[.SSS]", "optional part"),
        ] {
            assert!(InputPattern::parse(pattern).unwrap_err().contains(expected), "{pattern}");
        }
    }
}
