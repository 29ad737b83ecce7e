//! Joda-Time patterns and zone names, as Kafka Connect's `path.format` and `timezone` have them.

use std::fmt::Write;
use std::sync::LazyLock;

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};

pub(super) const SECOND_MS: i64 = 1000;
const HOUR_MS: i64 = 3600 * SECOND_MS;
pub(super) const DAY_MS: i64 = 24 * HOUR_MS;

pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// Finds a zone by IANA name or as `+05:30`.
///
/// Only the rules built into the program count, so that every worker of a release gives a record the same folder.
pub fn time_zone(name: &str) -> Result<TimeZone, String> {
    static ZONES: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);
    fixed_offset(name)
        .map(TimeZone::fixed)
        .or_else(|| ZONES.get(name).ok().filter(|zone| !zone.is_unknown()))
        .ok_or_else(|| {
            format!("{name:?} is not a time zone; use a name such as Europe/Oslo or UTC, or an offset such as +05:30")
        })
}

fn fixed_offset(text: &str) -> Option<Offset> {
    let (sign, rest) = text.strip_prefix('+').map(|rest| (1, rest)).or_else(|| Some((-1, text.strip_prefix('-')?)))?;
    let digits = match *rest.as_bytes() {
        [h1, h2] => [h1, h2, b'0', b'0'],
        [h1, h2, m1, m2] | [h1, h2, b':', m1, m2] => [h1, h2, m1, m2],
        _ => return None,
    };
    let [h1, h2, m1, m2] = digits.map(|digit| i32::from(digit) - i32::from(b'0'));
    let (hours, minutes) = (h1 * 10 + h2, m1 * 10 + m2);
    let valid = digits.iter().all(u8::is_ascii_digit) && hours < 24 && minutes < 60;
    Offset::from_seconds(sign * (hours * 3600 + minutes * 60)).ok().filter(|_| valid)
}

/// A parsed pattern. Names of months and days are English.
#[derive(Clone, Debug, PartialEq)]
pub struct TimePattern(Vec<Token>);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Literal(char),
    Field { letter: char, width: usize },
}

impl Token {
    pub(super) fn letter(&self) -> Option<char> {
        if let Self::Field { letter, .. } = self { Some(*letter) } else { None }
    }
}

pub(super) fn tokens(pattern: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut quoted = false;
    let mut chars = pattern.chars().peekable();
    while let Some(next) = chars.next() {
        match next {
            '\'' if chars.next_if_eq(&'\'').is_some() => tokens.push(Token::Literal('\'')),
            '\'' => quoted = !quoted,
            letter if letter.is_ascii_alphabetic() && !quoted => {
                let width = 1 + std::iter::from_fn(|| chars.next_if_eq(&letter)).count();
                tokens.push(Token::Field { letter, width });
            }
            literal => tokens.push(Token::Literal(literal)),
        }
    }
    tokens
}

impl TimePattern {
    /// One slash at the very end is dropped, as Connect drops it.
    pub fn parse(pattern: &str) -> Result<Self, String> {
        let tokens = tokens(pattern.strip_suffix('/').unwrap_or(pattern));
        match tokens.iter().filter_map(Token::letter).find(|&letter| !"GCYyxweEDMdaKhHkmsSZ".contains(letter)) {
            Some(letter) => Err(unknown_letter(pattern, letter)),
            None => Ok(Self(tokens)),
        }
    }

    /// The pattern of these folders, each inside the one before.
    pub fn nested<'a>(patterns: impl Iterator<Item = &'a Self>) -> Self {
        Self(Vec::from_iter(patterns.map(Self::tokens)).join(&Token::Literal('/')))
    }

    pub(super) fn tokens(&self) -> &[Token] {
        &self.0
    }

    /// The longest span, up to a day, within which the text cannot change.
    pub fn finest_unit_ms(&self) -> i64 {
        let unit = |token: &Token| match *token {
            Token::Field { letter: 'S', width } => [100, 10, 1][width.min(3) - 1],
            Token::Field { letter: 's', .. } => SECOND_MS,
            Token::Field { letter: 'm', .. } => 60 * SECOND_MS,
            Token::Field { letter: 'K' | 'h' | 'H' | 'k', .. } => HOUR_MS,
            Token::Field { letter: 'a', .. } => 12 * HOUR_MS,
            _ => DAY_MS,
        };
        self.0.iter().map(unit).min().unwrap_or(DAY_MS)
    }

    /// The letters that mean something else here than their author most likely thinks.
    pub fn likely_slip(&self) -> Option<String> {
        let is_strftime = self.0.windows(2).any(|pair| pair[0] == Token::Literal('%') && pair[1].letter().is_some());
        if is_strftime {
            return Some(
                "% is plain text and the letters are Joda-Time's; %Y/%m/%d is yyyy/MM/dd, and %H is HH".into(),
            );
        }
        let words = self.0.split_inclusive(|token| token.letter().is_none());
        let (names, fields): (Vec<_>, Vec<_>) = words.partition(|word| matches!(word, [.., _, Token::Literal('=')]));
        let letters: String = fields.into_iter().flatten().filter_map(Token::letter).collect();
        let has = |any: &str| letters.contains(|letter| any.contains(letter));
        let before_hour = letters.split(['H', 'h', 'K', 'k']).next().unwrap_or_default();
        let slips = [
            (!names.is_empty(), "the letters before = are time fields; a name needs quotes, as in 'day'=dd"),
            (letters.is_empty(), "there is no time field, so the folder never changes; a day is yyyy/MM/dd"),
            (has("w") && has("yY") && !has("xMdD"), "a week around New Year gets two years; the week's year is xxxx"),
            (before_hour.contains('m') || has("m") && has("d") && !has("M"), "mm is the minute; the month is MM"),
            (has("D") && has("M"), "DD is the day of the year; the day of the month is dd"),
            (has("hK") && !has("a"), "hh counts to 12, so two hours share a folder; the hour of the day is HH"),
            (has("x") && !has("w"), "xxxx is the year of the week, which differs around New Year; the year is yyyy"),
            (has("S") && !has("s"), "SS is a fraction of a second; the second is ss"),
            (letters.contains("HM"), "MM is the month; the minute is mm"),
        ];
        let slips: Vec<_> = slips.into_iter().filter_map(|(is_there, slip)| is_there.then_some(slip)).collect();
        (!slips.is_empty()).then(|| slips.join(". Also, "))
    }

    /// Appends a local time, which is `offset` ahead of UTC in the zone of that name.
    pub fn format(&self, time: DateTime, offset: Offset, zone_name: &str, out: &mut String) {
        for token in &self.0 {
            match *token {
                Token::Literal(literal) => out.push(literal),
                Token::Field { letter: 'Z', width: 3.. } => out.push_str(zone_name),
                Token::Field { letter: 'Z', width } => {
                    out.push(if offset.is_negative() { '-' } else { '+' });
                    let minutes = offset.seconds().abs() / 60;
                    push_number(minutes / 60, 2, out);
                    out.push_str(if width == 2 { ":" } else { "" });
                    push_number(minutes % 60, 2, out);
                }
                Token::Field { letter, width } => push_field(time, letter, width, out),
            }
        }
    }
}

fn unknown_letter(pattern: &str, letter: char) -> String {
    let fix = match letter {
        'z' => "for the zone use Z (+0100) or ZZZ (Europe/Oslo)",
        'u' => "for the year use yyyy, and put literal text in single quotes",
        _ => "put literal text in single quotes, as in 'year'=yyyy",
    };
    format!("{pattern:?} has the letter {letter}, which is not a time field; {fix}")
}

fn push_field(time: DateTime, letter: char, width: usize, out: &mut String) {
    let name = |name: &'static str| if width >= 4 { name } else { &name[..3] };
    let year = |year: i16| if width == 2 { i32::from(year) % 100 } else { i32::from(year) };
    let hour = i32::from(time.hour());
    let number = match letter {
        'G' => return out.push_str("AD"),
        'a' => return out.push_str(if hour < 12 { "AM" } else { "PM" }),
        'E' => return out.push_str(name(WEEKDAYS[time.weekday().to_monday_zero_offset() as usize])),
        'M' if width >= 3 => return out.push_str(name(MONTHS[time.month() as usize - 1])),
        'S' => {
            let digits = width.min(3);
            push_number(i32::from(time.millisecond()) / [100, 10, 1][digits - 1], digits, out);
            return out.extend(std::iter::repeat_n('0', width - digits));
        }
        'C' => i32::from(time.year()) / 100,
        'Y' | 'y' => year(time.year()),
        'x' => year(time.date().iso_week_date().year()),
        'w' => time.date().iso_week_date().week().into(),
        'e' => time.weekday().to_monday_one_offset().into(),
        'D' => time.day_of_year().into(),
        'M' => time.month().into(),
        'd' => time.day().into(),
        'K' => hour % 12,
        'h' => (hour + 11) % 12 + 1,
        'H' => hour,
        'k' => (hour + 23) % 24 + 1,
        'm' => time.minute().into(),
        _ => time.second().into(),
    };
    push_number(number, width, out);
}

fn push_number(number: i32, width: usize, out: &mut String) {
    let push_pair =
        |pair: i32, out: &mut String| out.extend([pair / 10, pair % 10].map(|digit| char::from(b'0' + digit as u8)));
    match (number, width) {
        // The usual fields, since `write!` is slow enough to show when folders are many.
        (0..100, 2) => push_pair(number, out),
        (0..10_000, 4) => [number / 100, number % 100].into_iter().for_each(|pair| push_pair(pair, out)),
        // Writing to a string cannot fail.
        _ => _ = write!(out, "{number:0width$}"),
    }
}
