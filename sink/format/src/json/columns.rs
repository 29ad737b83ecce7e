//! What `output.columns` declares: a schema in which everything may be null, and how its times are spelled.

mod paths;
mod rest;
mod row;

use s3sink_api::layout::{ColumnType, InputPattern, Layout};
use s3sink_api::spec::{OutputTypes, TimeUnit};

use self::paths::ColumnPaths;
pub use self::row::ColumnRow;
use crate::error::ValueError;
use crate::scalar::number;
use crate::scalar::timestamp::{self, DAY_SECONDS, FOUR_DIGIT_YEARS, IsoDateTime};
use crate::schema::{Field, Kind, NodeId, Schema, Unit};

pub struct Columns {
    /// The record of the declared columns, which lacks the one for the rest.
    root: NodeId,
    pub coerces: bool,
    pub keeps_rest: bool,
    /// For each column, with the last of its types.
    times: Vec<(NodeId, TimeSpelling)>,
    /// `None` if every column is the top-level field of its name.
    paths: Option<ColumnPaths>,
    /// Top-level members that are stored another way, and so do not count as undeclared.
    pub stored_elsewhere: Vec<String>,
}

/// How the dates and timestamps of one column are written.
pub struct TimeSpelling {
    unit: Option<TimeUnit>,
    pattern: Option<InputPattern>,
    /// Digits finer than microseconds are cut, where the column has no room for them.
    cuts_nanos: bool,
}

pub fn translate(layout: &Layout, stored_elsewhere: Vec<String>) -> Result<(Schema, Columns), String> {
    let mut schema = Schema::default();
    let (mut fields, mut times) = (Vec::new(), Vec::new());
    for column in &layout.columns {
        let node = add(&mut schema, &column.name, &ColumnType::parse(&column.r#type)?)?;
        fields.push(Field::new(&column.name, node));
        let cuts_nanos = layout.types == Some(OutputTypes::Portable);
        times.push((node, TimeSpelling::new(column.unit, column.pattern.as_deref(), cuts_nanos)?));
    }
    let root = schema.add_record("Row", fields.clone())?;
    schema.root = match &layout.rest_column {
        Some(name) => {
            fields.push(Field::new(name, schema.add_nullable(Kind::Json)));
            schema.add_record("Row", fields)?
        }
        None => root,
    };
    let has_paths = layout.columns.iter().any(|column| column.path.is_some());
    let paths = has_paths.then(|| ColumnPaths::new(&layout.columns, &stored_elsewhere)).transpose()?;
    let (coerces, keeps_rest) = (layout.coerce, layout.rest_column.is_some());
    Ok((schema, Columns { root, coerces, keeps_rest, times, paths, stored_elsewhere }))
}

/// The type that it gives is the last that it adds.
fn add(schema: &mut Schema, name: &str, column_type: &ColumnType) -> Result<NodeId, String> {
    let kind = match column_type {
        ColumnType::Boolean => Kind::Boolean,
        &ColumnType::Integer { bits } => Kind::Integer { bits },
        ColumnType::Float => Kind::Float,
        ColumnType::Double => Kind::Double,
        &ColumnType::Decimal { precision, scale } => Kind::Decimal { precision, scale, size: None },
        ColumnType::String => Kind::String,
        ColumnType::Binary => Kind::Bytes,
        ColumnType::Date => Kind::Date,
        ColumnType::Timestamp { digits: 3 } => Kind::Timestamp { unit: Unit::Millis, utc: true },
        ColumnType::Timestamp { digits: 6 } => Kind::Timestamp { unit: Unit::Micros, utc: true },
        ColumnType::Timestamp { .. } => Kind::Timestamp { unit: Unit::Nanos, utc: true },
        ColumnType::Uuid => Kind::Uuid { fixed: false },
        ColumnType::Json => Kind::Json,
        ColumnType::Array(items) => Kind::Array(add(schema, name, items)?),
        ColumnType::Map(values) => Kind::Map(add(schema, name, values)?),
        ColumnType::Struct(members) => {
            let fields =
                members.iter().map(|(name, inner)| add(schema, name, inner).map(|node| Field::new(name, node)));
            let fields = fields.collect::<Result<_, _>>()?;
            return schema.add_record(name, fields).map(|node| schema.nullable(node));
        }
    };
    Ok(schema.add_nullable(kind))
}

impl Columns {
    /// Adds one type to a schema, for a cast to it.
    pub fn coercing_to(schema: &mut Schema, to: &ColumnType, spelling: TimeSpelling) -> Result<(NodeId, Self), String> {
        let root = add(schema, "Struct", to)?;
        let times = vec![(root, spelling)];
        Ok((root, Self { root, coerces: true, keeps_rest: false, times, paths: None, stored_elsewhere: Vec::new() }))
    }

    /// For a type inside some column.
    #[inline]
    pub fn time_spelling(&self, node: NodeId) -> &TimeSpelling {
        &self.times[self.times.partition_point(|(last, _)| *last < node)].1
    }
}

impl TimeSpelling {
    pub fn new(unit: Option<TimeUnit>, pattern: Option<&str>, cuts_nanos: bool) -> Result<Self, String> {
        Ok(Self { unit, pattern: pattern.map(InputPattern::parse).transpose()?, cuts_nanos })
    }

    /// `text` is that of a string, or else of a number.
    pub fn date(&self, text: &[u8], is_string: bool) -> Result<i64, ValueError> {
        let parsed = match &self.pattern {
            Some(pattern) => IsoDateTime::by_pattern(pattern, text).ok_or(NOT_AS_PATTERN)?,
            None if !is_string => return Err("is a number where an ISO 8601 string belongs".into()),
            None => timestamp::parse(text)
                .filter(|_| text.len() == "1970-01-01".len())
                .ok_or("is not a date such as 2024-03-15; for another form, set the column's pattern")?,
        };
        Ok(parsed.local_seconds.div_euclid(DAY_SECONDS))
    }

    /// The same, in seconds and nanoseconds. A time with no offset is taken as UTC.
    #[inline]
    pub fn instant(&self, text: &[u8], is_string: bool) -> Result<(i64, i64), ValueError> {
        let parsed = match &self.pattern {
            Some(pattern) => Some(IsoDateTime::by_pattern(pattern, text).ok_or(NOT_AS_PATTERN)?),
            None if is_string => timestamp::parse(text),
            None => None,
        };
        let (seconds, nanos) = match parsed {
            Some(parsed) => (parsed.utc_seconds(), parsed.nanos.into()),
            None if is_string && self.unit.is_none() => return Err(NOT_A_TIME.into()),
            None => self.since_1970(text, is_string)?,
        };
        ValueError::unless(parsed.is_some() || FOUR_DIGIT_YEARS.contains(&seconds), OUT_OF_RANGE)?;
        Ok((seconds, nanos))
    }

    /// The same, in `unit`.
    #[inline]
    pub fn timestamp(&self, text: &[u8], is_string: bool, unit: Unit) -> Result<i64, ValueError> {
        let (seconds, nanos) = self.instant(text, is_string)?;
        let nanos = if self.cuts_nanos && unit != Unit::Nanos { nanos - nanos % 1000 } else { nanos };
        if nanos % unit.nanos() != 0 {
            return Err(ValueError::new(format_args!(
                "has more digits after the second than its type; {}",
                match unit {
                    Unit::Millis => "declare the column as timestamp, which has 6",
                    _ => "set output.types to Portable to cut them, or declare the column as timestamp(9)",
                }
            )));
        }
        Ok(unit.join(seconds, nanos).ok_or("is outside the years 1678 to 2261, which is all that nanoseconds reach")?)
    }

    fn since_1970(&self, text: &[u8], is_string: bool) -> Result<(i64, i64), ValueError> {
        let digits_to_nanos = timestamp::digits_to_nanos(self.unit.unwrap_or_default()) as i32;
        let cause = || match text.first() {
            _ if is_string => NOT_A_TIME,
            Some(b'-' | b'0'..=b'9') => OUT_OF_RANGE,
            _ => "cannot be a time, which is a string or a finite number",
        };
        let nanos = number::scaled(text, digits_to_nanos).ok_or_else(cause)?.value;
        // Nearly every time fits in 64 bits, in which dividing is several times faster.
        if let Ok(nanos) = i64::try_from(nanos) {
            return Ok(Unit::Nanos.split(nanos));
        }
        let seconds = nanos.div_euclid(1_000_000_000).try_into().map_err(|_| OUT_OF_RANGE)?;
        Ok((seconds, nanos.rem_euclid(1_000_000_000) as i64))
    }
}

const NOT_A_TIME: &str = "is not an ISO 8601 time; for another form, set the column's pattern or unit";
const NOT_AS_PATTERN: &str = "does not match its column's pattern";
const OUT_OF_RANGE: &str =
    "is outside the years 1 to 9999; set the column's unit to Seconds, Milliseconds, Microseconds or Nanoseconds";
