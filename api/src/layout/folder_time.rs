//! Reads back the time that a [`TimePattern`] has written.

use std::collections::BTreeMap;

use jiff::ToSpan;
use jiff::civil::{Date, DateTime, ISOWeekDate, Time, Weekday};

use super::time_pattern::{MONTHS, TimePattern, Token, WEEKDAYS};

/// By their letters.
type Fields = BTreeMap<char, i16>;

impl TimePattern {
    /// Local times of which one is in the period that `text` names, or just before it. It checks little, so write each
    /// again and compare.
    pub fn read(&self, text: &str, zone_name: &str) -> Vec<DateTime> {
        let mut fields = Fields::new();
        let time = read_fields(self.tokens(), text, zone_name, &mut fields).then(|| time_of(&fields)).flatten();
        time.into_iter()
            .flat_map(|time| dates_of(&fields).into_iter().map(move |date| date.to_datetime(time)))
            .collect()
    }
}

fn read_fields(tokens: &[Token], text: &str, zone_name: &str, fields: &mut Fields) -> bool {
    let Some((token, tokens)) = tokens.split_first() else { return text.is_empty() };
    let (letter, width) = match *token {
        Token::Literal(literal) => {
            return text.strip_prefix(literal).is_some_and(|rest| read_fields(tokens, rest, zone_name, fields));
        }
        Token::Field { letter, width } => (letter, width),
    };
    let one_of = |names: &[&str]| {
        let written = names.iter().map(|name| if width >= 4 { name } else { &name[..name.len().min(3)] });
        (1..).zip(written).find(|(_, name)| text.starts_with(name)).map(|(number, name)| (number, name.len()))
    };
    let mut go_on = |(value, length): (i16, usize)| {
        fields.insert(letter, value);
        text.get(length..).is_some_and(|rest| read_fields(tokens, rest, zone_name, fields))
    };
    match letter {
        'G' => go_on((0, "AD".len())),
        'Z' if width >= 3 => go_on((0, zone_name.len())),
        'Z' => go_on((0, "+0000".len() + width - 1)),
        // Periods are whole seconds.
        'S' => go_on((0, width)),
        'a' => one_of(&["AM", "PM"]).is_some_and(go_on),
        'E' => one_of(&WEEKDAYS).is_some_and(go_on),
        'M' if width >= 3 => one_of(&MONTHS).is_some_and(go_on),
        _ => {
            let is_year = "yYx".contains(letter);
            let (century, most_digits) = match letter {
                _ if is_year && width == 2 => (2_000, 2),
                _ if is_year => (0, 4),
                'D' => (0, 3),
                _ => (0, 2),
            };
            let mut lengths = (width..=width.max(most_digits)).rev();
            lengths.any(|length| {
                let digits = text.get(..length).filter(|digits| digits.bytes().all(|it| it.is_ascii_digit()));
                digits.and_then(|it| it.parse::<i16>().ok()).is_some_and(|number| go_on((century + number, length)))
            })
        }
    }
}

fn first_of(fields: &Fields, letters: &str) -> Option<i16> {
    letters.chars().find_map(|letter| fields.get(&letter).copied())
}

fn dates_of(fields: &Fields) -> Vec<Date> {
    let field = |letters| first_of(fields, letters).map(|value| value as i8);
    let date = match (first_of(fields, "yY"), first_of(fields, "D"), field("M").zip(field("d")), field("w")) {
        (Some(year), Some(day), ..) => Date::new(year, 1, 1).and_then(|date| date.with().day_of_year(day).build()),
        (Some(year), _, Some((month, day)), _) => Date::new(year, month, day),
        (Some(year), .., None) => Date::new(year, field("M").unwrap_or(1), 1),
        // Around New Year, a week belongs to another year than some of its days.
        (.., week) => {
            let years = first_of(fields, "xyY").into_iter().flat_map(|year| [year, year - 1, year.saturating_add(1)]);
            let mondays = years.flat_map(|year| ISOWeekDate::new(year, week.unwrap_or(1), Weekday::Monday));
            return mondays.flat_map(|monday| monday.date().series(1.day()).take(7)).collect();
        }
    };
    date.into_iter().collect()
}

fn time_of(fields: &Fields) -> Option<Time> {
    let field = |letters| first_of(fields, letters).map(|value| value as i8);
    let of_half_day = field("hK").unwrap_or(0) % 12 + if field("a") == Some(2) { 12 } else { 0 };
    let hour = field("Hk").map_or(of_half_day, |hour| hour % 24);
    Time::new(hour, field("m").unwrap_or(0), field("s").unwrap_or(0), 0).ok()
}
