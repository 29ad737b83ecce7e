//! `TimestampConverter`, and its `SimpleDateFormat` patterns in the letters that `cast` reads and writes.

use s3sink_api::layout::InputPattern;
use s3sink_api::spec::TimeUnit;
use serde_json::{Value, json};

use super::WAY_OUT;
use super::options::Options;
use super::values::{cast_steps, note_missing_fields};

#[derive(Clone, Copy, PartialEq)]
enum Target {
    Text,
    Unix,
    Date,
    Time,
    Timestamp,
}

const TARGETS: [(&str, Target); 5] = [
    ("string", Target::Text),
    ("unix", Target::Unix),
    ("Date", Target::Date),
    ("Time", Target::Time),
    ("Timestamp", Target::Timestamp),
];
const UNITS: [(&str, TimeUnit); 4] = [
    ("seconds", TimeUnit::Seconds),
    ("milliseconds", TimeUnit::Milliseconds),
    ("microseconds", TimeUnit::Microseconds),
    ("nanoseconds", TimeUnit::Nanoseconds),
];

pub fn convert(options: &mut Options<'_>) -> Option<Vec<Value>> {
    options.read_null_handling();
    options.required("target.type")?;
    let target = options.choice("target.type", &TARGETS)?;
    let column_type = match target {
        Target::Text => "string",
        Target::Date => "date",
        Target::Unix | Target::Timestamp => "timestamp(3)",
        Target::Time => {
            return options.refuse("target.type", format_args!("no step gives a time of day with no date; {WAY_OUT}"));
        }
    };
    let mut casts = vec![json!({"type": column_type})];
    if target == Target::Unix {
        casts.push(json!({"type": "bigint"}));
    }
    if let Some(unit) = options.choice("unix.precision", &UNITS).filter(|unit| *unit != TimeUnit::default()) {
        casts.iter_mut().for_each(|cast| cast["unit"] = json!(unit));
    }
    let format = if target == Target::Text { Some(options.required("format")?) } else { options.text("format") };
    if let Some(format) = format {
        match if target == Target::Text { for_writing(&format) } else { for_reading(&format) } {
            Ok(pattern) => casts[0]["pattern"] = pattern.into(),
            Err(problem) => return options.refuse("format", problem),
        }
        if target != Target::Text && format.contains("yy") && !format.contains("yyy") {
            options.warn(
                "format",
                "yy is a year from 1969 to 2068, where Connect takes the one from 80 years ago to 20 years ahead",
            );
        }
        if target != Target::Text {
            options.note("format", "text must match all of it and be a real date, where Connect ignores what follows and takes 30 February for March");
        }
    }
    let field = options.text("field");
    if field.is_some() {
        note_missing_fields(options, "field");
    }
    Some(cast_steps(field.as_deref(), &casts))
}

enum Piece {
    Text(String),
    Field(char, usize),
}

/// Connect writes in UTC, so a zone is fixed text.
fn for_writing(format: &str) -> Result<String, String> {
    let text = |text: &str| Piece::Text(text.into());
    let mut translated = Vec::new();
    for piece in pieces(format)? {
        let piece = match piece {
            Piece::Text(_) | Piece::Field('G' | 'y' | 'M' | 'd' | 'D' | 'E' | 'a', _) => piece,
            Piece::Field('H' | 'k' | 'K' | 'h' | 'm' | 's', _) => piece,
            Piece::Field('L', width) => Piece::Field('M', width),
            Piece::Field('u', width) => Piece::Field('e', width),
            // The number of milliseconds, padded on the left.
            Piece::Field('S', width @ 3..) => {
                translated.push(text(&"0".repeat(width - 3)));
                Piece::Field('S', 3)
            }
            Piece::Field('Z', _) => text("+0000"),
            Piece::Field('X', _) => text("Z"),
            Piece::Field('z', ..4) => text("UTC"),
            Piece::Field('z', _) => text("Coordinated Universal Time"),
            Piece::Field(letter, width) => return Err(unsupported(letter, width)),
        };
        translated.push(piece);
    }
    Ok(spell(translated))
}

fn for_reading(format: &str) -> Result<String, String> {
    let pieces = pieces(format)?;
    for piece in &pieces {
        match *piece {
            Piece::Text(_) | Piece::Field('S', 3) => {}
            Piece::Field(letter, _) if "yMLdDEaHhmszZX".contains(letter) => {}
            Piece::Field(letter, width) => return Err(unsupported(letter, width)),
        }
    }
    let pattern = spell(pieces);
    InputPattern::parse(&pattern).map(|_| pattern)
}

fn unsupported(letter: char, width: usize) -> String {
    let field = letter.to_string().repeat(width);
    match letter {
        'Y' => format!(
            "{field} is the year of the week in the worker's locale, which is not supported; the calendar's year is yyyy, and differs around New Year"
        ),
        'S' => format!(
            "to Connect, {field} is a count of milliseconds and no fraction, which is not supported; SSS is a fraction of a second"
        ),
        'w' | 'W' | 'F' => format!("{field} counts weeks as the worker's locale does, which is not supported"),
        _ => format!("the letter {letter} is not supported; put literal text in single quotes"),
    }
}

fn pieces(format: &str) -> Result<Vec<Piece>, String> {
    let (mut pieces, mut is_quoted, mut rest) = (Vec::new(), false, format.chars().peekable());
    while let Some(next) = rest.next() {
        match next {
            '\'' if rest.next_if_eq(&'\'').is_none() => is_quoted = !is_quoted,
            letter if letter.is_ascii_alphabetic() && !is_quoted => {
                pieces.push(Piece::Field(letter, 1 + std::iter::from_fn(|| rest.next_if_eq(&letter)).count()));
            }
            literal => pieces.push(Piece::Text(literal.into())),
        }
    }
    if is_quoted { Err("has a quote that is not closed, which Connect refuses too".into()) } else { Ok(pieces) }
}

fn spell(pieces: Vec<Piece>) -> String {
    let (mut pattern, mut text) = (String::new(), String::new());
    let quote = |text: String, is_last: bool| {
        // A pattern's last slash would be dropped.
        let needs_quotes =
            text.contains(|it: char| it.is_ascii_alphabetic() || "[%".contains(it)) || (is_last && text.ends_with('/'));
        let text = text.replace('\'', "''");
        if needs_quotes { format!("'{text}'") } else { text }
    };
    for piece in pieces {
        match piece {
            Piece::Text(more) => text += &more,
            Piece::Field(letter, width) => {
                pattern += &quote(std::mem::take(&mut text), false);
                pattern.extend(std::iter::repeat_n(letter, width));
            }
        }
    }
    pattern + &quote(text, true)
}
