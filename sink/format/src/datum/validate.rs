//! Checks values against their types, so that no writer can fail on one later.

use super::Scratch;
use super::reader::{DatumReader, key_at};
use crate::error::{MAX_DEPTH, ValueError};
use crate::scalar::{decimal, timestamp};
use crate::schema::{Kind, NodeId, Schema, Unit};

/// Nulls and empty records take no bytes, so a short datum could otherwise claim to hold any number of them.
const MAX_VALUES_BEYOND_LENGTH: usize = 1_000_000;

#[inline]
pub fn check_utf8(bytes: &[u8]) -> Result<(), ValueError> {
    ValueError::unless(bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok(), "is not UTF-8")
}

pub fn check_integer(value: i64, bits: u8) -> Result<(), ValueError> {
    if matches!(value >> (bits - 1), 0 | -1) {
        Ok(())
    } else {
        Err(ValueError::new(format_args!("does not fit in {bits} bits")))
    }
}

fn check_time(value: i64, unit: Unit) -> Result<(), ValueError> {
    ValueError::unless((0..timestamp::DAY_SECONDS * unit.per_second()).contains(&value), "is not a time of day")
}

pub fn check_decimal(fits: bool, precision: u32) -> Result<(), ValueError> {
    if fits { Ok(()) } else { Err(ValueError::new(format_args!("has more than {precision} digits"))) }
}

/// Reads the usual form with its four hyphens, in either case.
pub fn parse_uuid(text: &[u8]) -> Result<[u8; 16], ValueError> {
    const PAIRS: [usize; 16] = [0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34];
    const NIBBLES: [u8; 256] = {
        let (mut table, mut byte) = ([0xFF; 256], 0);
        while byte < 256 {
            if let Some(nibble) = (byte as u8 as char).to_digit(16) {
                table[byte] = nibble as u8;
            }
            byte += 1;
        }
        table
    };
    let text: &[u8; 36] = text.try_into().map_err(|_| "is not a UUID")?;
    let mut seen = 0;
    let uuid = PAIRS.map(|at| {
        let (high, low) = (NIBBLES[usize::from(text[at])], NIBBLES[usize::from(text[at + 1])]);
        seen |= high | low;
        high << 4 | low
    });
    ValueError::unless(seen < 16 && [8, 13, 18, 23].iter().all(|&at| text[at] == b'-'), "is not a UUID").map(|()| uuid)
}

/// Checks that the bytes are exactly one value of the schema, which every output can then hold.
pub fn check(schema: &Schema, bytes: &[u8], scratch: &mut Scratch) -> Result<(), ValueError> {
    scratch.spans.clear();
    let values_left = 2 * bytes.len() + MAX_VALUES_BEYOND_LENGTH;
    let mut input = DatumReader(bytes);
    Checker { schema, datum: bytes, keys: &mut scratch.spans, values_left }.check(&mut input, schema.root, 0)?;
    ValueError::unless(input.0.is_empty(), "has bytes left over after all that its schema describes")
}

struct Checker<'a> {
    schema: &'a Schema,
    datum: &'a [u8],
    keys: &'a mut Vec<(u32, u32)>,
    values_left: usize,
}

impl Checker<'_> {
    fn check(&mut self, input: &mut DatumReader<'_>, node: NodeId, depth: usize) -> Result<(), ValueError> {
        self.values_left = self.values_left.checked_sub(1).ok_or("claims far more values than it has bytes")?;
        match &self.schema[node] {
            Kind::Null => Ok(()),
            Kind::Boolean => ValueError::unless(input.array::<1>()?[0] <= 1, "is neither true nor false"),
            Kind::Integer { bits: 64 } | Kind::Timestamp { .. } => input.varint().map(drop),
            Kind::Integer { bits } => check_integer(input.long()?, *bits),
            Kind::Date => check_integer(input.long()?, 32),
            Kind::Time(unit) => check_time(input.long()?, *unit),
            Kind::Float | Kind::Double | Kind::Bytes | Kind::Fixed { .. } | Kind::Uuid { fixed: true } => {
                input.skip(self.schema, node)
            }
            Kind::String | Kind::Json => check_utf8(input.bytes()?),
            Kind::Uuid { .. } => parse_uuid(input.bytes()?).map(drop),
            Kind::Enum(symbols) => input.choice(symbols).map(drop),
            &Kind::Decimal { precision, size, .. } => {
                check_decimal(decimal::fits(input.sized(size)?, precision), precision)
            }
            Kind::Union(branches) => input.choice(branches).and_then(|&branch| self.check(input, branch, depth)),
            _ if depth >= MAX_DEPTH => Err(ValueError::new(format_args!("is nested more than {MAX_DEPTH} deep"))),
            &Kind::Array(items) => input.items(|input, _| self.check(input, items, depth + 1)).map(drop),
            &Kind::Map(values) => self.check_map(input, values, depth + 1),
            Kind::Record(record) => record.fields.iter().try_for_each(|field| {
                self.check(input, field.node, depth + 1).map_err(|error| error.inside(&field.name))
            }),
        }
    }

    fn check_map(&mut self, input: &mut DatumReader<'_>, values: NodeId, depth: usize) -> Result<(), ValueError> {
        let base = self.keys.len();
        input.items(|input, _| {
            self.keys.push(((self.datum.len() - input.0.len()) as u32, 0));
            ValueError::check_entries(self.keys.len())?;
            check_utf8(input.bytes()?)?;
            self.check(input, values, depth)
        })?;
        // Some readers refuse a whole Parquet file over one such map.
        let key = |&(start, _): &(u32, u32)| key_at(self.datum, start);
        self.keys[base..].sort_unstable_by_key(key);
        ValueError::unless(self.keys[base..].windows(2).all(|pair| key(&pair[0]) != key(&pair[1])), "has a key twice")?;
        self.keys.truncate(base);
        Ok(())
    }
}
