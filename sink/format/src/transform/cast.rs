//! The `cast` step. It converts as `output.coerce` does, and beyond that where something is lost on purpose.

use jiff::Timestamp;
use jiff::tz::Offset;
use s3sink_api::layout::{ColumnType, TimePattern};
use s3sink_api::spec::{self, TimeUnit};

use super::tree::{At, Mode, Tree};
use crate::datum::{Scratch, check_integer, push_bytes, push_long};
use crate::error::ValueError;
use crate::json::columns::{Columns, TimeSpelling};
use crate::json::{self, JsonConverter};
use crate::scalar::number;
use crate::scalar::timestamp::{self, DAY_SECONDS};
use crate::schema::{Kind, NodeId, Schema};

const OUT_OF_RANGE: &str = "is a time that its new type cannot hold";

pub struct Cast {
    target: NodeId,
    columns: Columns,
    unit: Option<TimeUnit>,
    /// For numbers, where there is a pattern too.
    by_unit: TimeSpelling,
    output_pattern: Option<TimePattern>,
    /// For text that is in the output's pattern already, if that is one that can be read.
    as_output: Option<TimeSpelling>,
}

#[derive(Default)]
pub struct Casting {
    pub scratch: Scratch,
    text: Vec<u8>,
    datum: Vec<u8>,
}

impl Cast {
    /// Adds its type to `types`.
    pub fn new(cast: &spec::Cast, types: &mut Schema) -> Result<Self, String> {
        let column_type = ColumnType::parse(&cast.r#type)?;
        let (input_pattern, output_pattern) = match column_type {
            ColumnType::String => (None, cast.pattern.as_deref().map(TimePattern::parse).transpose()?),
            _ => (cast.pattern.as_deref(), None),
        };
        let spelling = TimeSpelling::new(cast.unit, input_pattern, true)?;
        let (target, columns) = Columns::coercing_to(types, &column_type, spelling)?;
        let by_unit = TimeSpelling::new(cast.unit, None, true)?;
        let as_output =
            output_pattern.as_ref().and_then(|_| TimeSpelling::new(None, cast.pattern.as_deref(), true).ok());
        Ok(Self { target: types.not_null(target), columns, unit: cast.unit, by_unit, output_pattern, as_output })
    }

    /// For a value that is not null.
    pub fn apply(&self, tree: &mut Tree<'_>, at: At, casting: &mut Casting) -> Result<(), ValueError> {
        if tree.mode != Mode::Prototype {
            casting.datum.clear();
            self.convert(tree, at, casting)?;
        }
        tree.set_datum(at, self.target, |out| out.extend_from_slice(&casting.datum))
    }

    fn convert(&self, tree: &Tree<'_>, at: At, casting: &mut Casting) -> Result<(), ValueError> {
        let Casting { text, datum, .. } = casting;
        let is_timestamp = matches!(tree.kind(at), Some(Kind::Timestamp { .. }));
        match (&tree.schema[self.target], &self.output_pattern) {
            (_, Some(pattern)) => push_bytes(format_time(pattern, self.instant(tree, at, text)?)?.as_bytes(), datum),
            (Kind::String, _) => tree.push_as_string(at, text, datum)?,
            (Kind::Date, _) => push_long(self.instant(tree, at, text)?.0.div_euclid(DAY_SECONDS), datum),
            (Kind::Timestamp { unit, .. }, _) => {
                let (seconds, nanos) = self.instant(tree, at, text)?;
                push_long(unit.join(seconds, nanos).ok_or(OUT_OF_RANGE)?, datum);
            }
            (&Kind::Integer { bits }, _) => {
                let number = match self.unit.or(is_timestamp.then(TimeUnit::default)) {
                    Some(unit) => count(unit, self.instant(tree, at, text)?)?,
                    None => whole_part(tree, at, text)?,
                };
                check_integer(number, bits).map(|()| push_long(number, datum))?;
            }
            _ => return self.coerce(tree, at, casting),
        }
        Ok(())
    }

    fn coerce(&self, tree: &Tree<'_>, at: At, casting: &mut Casting) -> Result<(), ValueError> {
        let Casting { scratch, text, datum } = casting;
        let (schema, mut unquoted) = (tree.schema, Vec::new());
        text.clear();
        tree.push_standard_json(at, text)?;
        let json: &[u8] = match (&schema[self.target], text[0]) {
            (Kind::Boolean, b'-' | b'0'..=b'9')
                if number::scaled(text, 0).is_some_and(|it| it.value == 0 && it.exact) =>
            {
                b"false"
            }
            (Kind::Boolean, b'-' | b'0'..=b'9') => b"true",
            (Kind::Float | Kind::Double | Kind::Decimal { .. }, b't') => b"1",
            (Kind::Float | Kind::Double | Kind::Decimal { .. }, b'f') => b"0",
            // Text that holds JSON is read as that.
            (Kind::Record(_) | Kind::Array(_) | Kind::Map(_) | Kind::Json, b'"') => {
                let inner = json::checked_text(tree.text(at, &mut unquoted)?).ok();
                let is_json = |inner: &&[u8]| json::scan(inner, &Default::default(), &mut []).is_ok();
                inner.filter(is_json).unwrap_or(text)
            }
            _ => text,
        };
        JsonConverter { schema, columns: Some(&self.columns), finding: None, scratch, out: datum }
            .convert_to(self.target, json)
    }

    /// In seconds since 1970, and nanoseconds.
    fn instant(&self, tree: &Tree<'_>, at: At, scratch: &mut Vec<u8>) -> Result<(i64, i64), ValueError> {
        let is_string = match tree.kind(at).zip(tree.datum(at)) {
            Some((Kind::Timestamp { unit, .. }, mut input)) => return Ok(unit.split(input.long()?)),
            Some((Kind::Date, mut input)) => return Ok((input.long()?.saturating_mul(DAY_SECONDS), 0)),
            Some((kind, _)) => *kind == Kind::String,
            None => tree.json_start(at) == Some(b'"'),
        };
        let spelling =
            if self.unit.is_some() && !is_string { &self.by_unit } else { self.columns.time_spelling(self.target) };
        let text = tree.text(at, scratch)?;
        spelling.instant(text, is_string).or_else(|error| {
            self.as_output.as_ref().filter(|_| is_string).and_then(|own| own.instant(text, true).ok()).ok_or(error)
        })
    }
}

fn whole_part(tree: &Tree<'_>, at: At, scratch: &mut Vec<u8>) -> Result<i64, ValueError> {
    if let Some((Kind::Date | Kind::Time(_), mut input)) = tree.kind(at).zip(tree.datum(at)) {
        return input.long();
    }
    match tree.text(at, scratch)?.trim_ascii() {
        b"true" => Ok(1),
        b"false" => Ok(0),
        text => Ok(number::scaled(text, 0)
            .and_then(|it| it.value.try_into().ok())
            .ok_or("is not a number of at most 64 bits")?),
    }
}

fn count(unit: TimeUnit, (seconds, nanos): (i64, i64)) -> Result<i64, ValueError> {
    let nanos = i128::from(seconds) * 1_000_000_000 + i128::from(nanos);
    Ok(nanos.div_euclid(10_i128.pow(timestamp::digits_to_nanos(unit))).try_into().map_err(|_| OUT_OF_RANGE)?)
}

fn format_time(pattern: &TimePattern, (seconds, nanos): (i64, i64)) -> Result<String, ValueError> {
    let (time, mut text) = (Timestamp::new(seconds, nanos as i32).map_err(|_| OUT_OF_RANGE)?, String::new());
    pattern.format(Offset::UTC.to_datetime(time), Offset::UTC, "UTC", &mut text);
    Ok(text)
}
