//! Reads back the time that a [`TimePattern`] has written.

use std::collections::BTreeMap;

use jiff::civil::{Date, DateTime, ISOWeekDate, Weekday};

use super::time_pattern::{MONTHS, TimePattern, Token, WEEKDAYS};

/// By their letters.
type Fields = BTreeMap<char, i16>;

impl TimePattern {
    /// The first local time that `text` can stand for. It checks little, so write the result again and compare.
    pub fn read(&self, text: &str, zone_name: &str) -> Option<DateTime> {
        let mut fields = Fields::new();
        read_fields(self.tokens(), text, zone_name, &mut fields).then(|| time_of(&fields))?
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

fn time_of(fields: &Fields) -> Option<DateTime> {
    let wide = |letters: &str| letters.chars().find_map(|letter| fields.get(&letter).copied());
    let field = |letters: &str| wide(letters).map(|value| value as i8);
    let date = match (wide("yY"), wide("D"), field("M").zip(field("d")), field("w")) {
        (Some(year), Some(day), ..) => Date::new(year, 1, 1).ok()?.with().day_of_year(day).build().ok()?,
        (Some(year), _, Some((month, day)), _) => Date::new(year, month, day).ok()?,
        (Some(year), .., None) => Date::new(year, field("M").unwrap_or(1), 1).ok()?,
        (.., week) => {
            let weekday = Weekday::from_monday_one_offset(field("eE").unwrap_or(1)).ok()?;
            ISOWeekDate::new(wide("xyY")?, week.unwrap_or(1), weekday).ok()?.date()
        }
    };
    let of_half_day = field("hK").unwrap_or(0) % 12 + if field("a") == Some(2) { 12 } else { 0 };
    let hour = field("Hk").map_or(of_half_day, |hour| hour % 24);
    DateTime::new(date.year(), date.month(), date.day(), hour, field("m").unwrap_or(0), field("s").unwrap_or(0), 0).ok()
}
