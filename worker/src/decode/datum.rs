//! Reads Avro's binary encoding.

use super::json::{self, MAX_DEPTH};
use super::{Misfit, Scratch, Value, decimal, timestamp};
use crate::schema::{Kind, NodeId, Schema, Unit};

/// Nulls and empty records take no bytes, so a short datum could otherwise claim to hold any number of them.
const MAX_VALUES_BEYOND_LENGTH: usize = 1_000_000;
const TRUNCATED: &str = "ends too early for its schema";

/// A checked value.
#[derive(Clone, Copy)]
pub struct Datum<'a> {
    pub schema: &'a Schema,
    pub node: NodeId,
    /// These begin with the value, and may go on after it.
    pub bytes: &'a [u8],
}

impl<'a> Datum<'a> {
    /// Follows a path through records, maps, arrays and embedded JSON.
    pub fn find(self, mut path: &[String]) -> Result<Value<'a>, Misfit> {
        let Self { schema, mut node, bytes } = self;
        let mut input = Input(bytes);
        loop {
            let step = path.first().map(String::as_str);
            let next = match (&schema[node], step) {
                (Kind::Union(branches), _) => {
                    node = *input.choice(branches)?;
                    continue;
                }
                (Kind::Json, _) => return Ok(json::find(input.bytes()?, path)?.map_or(Value::Null, Value::Json)),
                (Kind::Null, _) => None,
                (Kind::String, None) => return input.bytes().map(Value::Text),
                (Kind::Enum(symbols), None) => return Ok(Value::Text(input.choice(symbols)?.as_bytes())),
                (_, None) => return Ok(Value::Typed(Self { schema, node, bytes: input.0 })),
                (Kind::Record(record), Some(step)) => match record.position(step.as_bytes()) {
                    Some(position) => {
                        record.fields[..position].iter().try_for_each(|field| input.skip(schema, field.node))?;
                        Some(record.fields[position].node)
                    }
                    None => None,
                },
                (&Kind::Map(values), Some(step)) => {
                    input.seek(schema, values, |input, _| Ok(input.bytes()? == step.as_bytes()))?
                }
                (&Kind::Array(items), Some(step)) => {
                    let wanted = json::array_index(step);
                    input.seek(schema, items, |_, index| Ok(Some(index) == wanted))?
                }
                _ => None,
            };
            let Some(next) = next else { return Ok(Value::Null) };
            (node, path) = (next, &path[1..]);
        }
    }
}

/// The bytes that are still to be read.
#[derive(Clone, Copy)]
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Misfit> {
        // Lengths and the branches of unions are nearly all one byte.
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok(u64::from(*byte));
        }
        self.long_varint()
    }

    fn long_varint(&mut self) -> Result<u64, Misfit> {
        let mut value = 0;
        for (index, &byte) in self.0.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7F) << (7 * index);
            if byte < 0x80 && (index < 9 || byte < 2) {
                self.0 = &self.0[index + 1..];
                return Ok(value);
            }
        }
        Err(Misfit::new(if self.0.len() < 10 { TRUNCATED } else { "has a number of more than 64 bits" }))
    }

    #[inline]
    pub fn long(&mut self) -> Result<i64, Misfit> {
        self.varint().map(unzigzag)
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], Misfit> {
        self.0.split_off(..length).ok_or_else(|| Misfit::new(TRUNCATED))
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Misfit> {
        let (head, rest) = self.0.split_first_chunk().ok_or(TRUNCATED)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], Misfit> {
        let length = self.long()?;
        self.take(length as usize)
    }

    /// A fixed of this size, or else bytes.
    #[inline]
    pub fn sized(&mut self, size: Option<usize>) -> Result<&'a [u8], Misfit> {
        match size {
            Some(size) => self.take(size),
            None => self.bytes(),
        }
    }

    /// Reads the index of a union's branch or an enum's symbol.
    #[inline]
    pub fn choice<'c, T>(&mut self, choices: &'c [T]) -> Result<&'c T, Misfit> {
        Ok(choices.get(self.long()? as usize).ok_or("names a branch or a symbol that its schema lacks")?)
    }

    /// Calls `item` at the start of each item of an array or a map, with its index. Gives the count.
    #[inline]
    pub fn items(&mut self, mut item: impl FnMut(&mut Self, usize) -> Result<(), Misfit>) -> Result<usize, Misfit> {
        let mut index = 0;
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(index);
            }
            let stated_bytes = if count < 0 { Some(self.long()?) } else { None };
            let before = self.0.len();
            for _ in 0..count.unsigned_abs() {
                item(self, index)?;
                index += 1;
            }
            // Other readers skip by the stated size, so a wrong one would spoil the rest of the file for them.
            let is_true = stated_bytes.is_none_or(|stated| stated == (before - self.0.len()) as i64);
            Misfit::unless(is_true, "has a block whose stated size is wrong")?;
        }
    }

    /// How many items the next block of a checked array or map has.
    #[inline]
    pub fn block_count(&mut self) -> Result<u64, Misfit> {
        let count = self.long()?;
        if count < 0 {
            self.varint()?;
        }
        Ok(count.unsigned_abs())
    }

    /// Moves to the value of the item that `is_it` picks, which reads whatever comes before that value.
    fn seek(
        &mut self,
        schema: &Schema,
        node: NodeId,
        is_it: impl Fn(&mut Self, usize) -> Result<bool, Misfit>,
    ) -> Result<Option<NodeId>, Misfit> {
        let mut found = None;
        self.items(|input, index| {
            found = is_it(input, index)?.then_some(*input).or(found);
            input.skip(schema, node)
        })?;
        *self = found.unwrap_or(*self);
        Ok(found.map(|_| node))
    }

    /// Passes a value that is already checked.
    pub fn skip(&mut self, schema: &Schema, node: NodeId) -> Result<(), Misfit> {
        match &schema[node] {
            Kind::Null => Ok(()),
            Kind::Boolean => self.take(1).map(drop),
            Kind::Float => self.take(4).map(drop),
            Kind::Double => self.take(8).map(drop),
            Kind::Integer { .. } | Kind::Enum(_) | Kind::Date | Kind::Time(_) | Kind::Timestamp { .. } => {
                self.varint().map(drop)
            }
            Kind::Bytes | Kind::String | Kind::Json => self.bytes().map(drop),
            Kind::Fixed { size } => self.take(*size).map(drop),
            Kind::Uuid { fixed } => self.sized(fixed.then_some(16)).map(drop),
            Kind::Decimal { size, .. } => self.sized(*size).map(drop),
            &Kind::Array(items) => self.items(|input, _| input.skip(schema, items)).map(drop),
            &Kind::Map(values) => {
                self.items(|input, _| input.bytes().and_then(|_| input.skip(schema, values))).map(drop)
            }
            Kind::Record(record) => record.fields.iter().try_for_each(|field| self.skip(schema, field.node)),
            Kind::Union(branches) => self.choice(branches).and_then(|&branch| self.skip(schema, branch)),
        }
    }
}

#[inline]
pub fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// The key of the map entry that begins here.
pub fn key_at(datum: &[u8], start: u32) -> &[u8] {
    Input(&datum[start as usize..]).bytes().unwrap_or_default()
}

#[inline]
pub fn check_utf8(bytes: &[u8]) -> Result<(), Misfit> {
    Misfit::unless(bytes.is_ascii() || simdutf8::basic::from_utf8(bytes).is_ok(), "is not UTF-8")
}

pub fn check_integer(value: i64, bits: u8) -> Result<(), Misfit> {
    if matches!(value >> (bits - 1), 0 | -1) {
        Ok(())
    } else {
        Err(Misfit::new(format_args!("does not fit in {bits} bits")))
    }
}

pub fn check_time(value: i64, unit: Unit) -> Result<(), Misfit> {
    Misfit::unless((0..timestamp::DAY_SECONDS * unit.per_second()).contains(&value), "is not a time of day")
}

pub fn check_decimal(fits: bool, precision: u32) -> Result<(), Misfit> {
    if fits { Ok(()) } else { Err(Misfit::new(format_args!("has more than {precision} digits"))) }
}

/// Reads the usual form with its four hyphens, in either case.
pub fn parse_uuid(text: &[u8]) -> Result<[u8; 16], Misfit> {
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
    Misfit::unless(seen < 16 && [8, 13, 18, 23].iter().all(|&at| text[at] == b'-'), "is not a UUID").map(|()| uuid)
}

/// Checks that the bytes are exactly one value of the schema, which every output can then hold.
pub fn check(schema: &Schema, bytes: &[u8], scratch: &mut Scratch) -> Result<(), Misfit> {
    scratch.spans.clear();
    let values_left = 2 * bytes.len() + MAX_VALUES_BEYOND_LENGTH;
    let mut input = Input(bytes);
    Checker { schema, datum: bytes, keys: &mut scratch.spans, values_left }.check(&mut input, schema.root, 0)?;
    Misfit::unless(input.0.is_empty(), "has bytes left over after all that its schema describes")
}

struct Checker<'a> {
    schema: &'a Schema,
    datum: &'a [u8],
    keys: &'a mut Vec<(u32, u32)>,
    values_left: usize,
}

impl Checker<'_> {
    fn check(&mut self, input: &mut Input<'_>, node: NodeId, depth: usize) -> Result<(), Misfit> {
        self.values_left = self.values_left.checked_sub(1).ok_or("claims far more values than it has bytes")?;
        match &self.schema[node] {
            Kind::Null => Ok(()),
            Kind::Boolean => Misfit::unless(input.array::<1>()?[0] <= 1, "is neither true nor false"),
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
            _ if depth >= MAX_DEPTH => Err(Misfit::new(format_args!("is nested more than {MAX_DEPTH} deep"))),
            &Kind::Array(items) => input.items(|input, _| self.check(input, items, depth + 1)).map(drop),
            &Kind::Map(values) => self.check_map(input, values, depth + 1),
            Kind::Record(record) => record.fields.iter().try_for_each(|field| {
                self.check(input, field.node, depth + 1).map_err(|misfit| misfit.inside(&field.name))
            }),
        }
    }

    fn check_map(&mut self, input: &mut Input<'_>, values: NodeId, depth: usize) -> Result<(), Misfit> {
        let base = self.keys.len();
        input.items(|input, _| {
            self.keys.push(((self.datum.len() - input.0.len()) as u32, 0));
            Misfit::check_entries(self.keys.len())?;
            check_utf8(input.bytes()?)?;
            self.check(input, values, depth)
        })?;
        // Some readers refuse a whole Parquet file over one such map.
        let key = |&(start, _): &(u32, u32)| key_at(self.datum, start);
        self.keys[base..].sort_unstable_by_key(key);
        Misfit::unless(self.keys[base..].windows(2).all(|pair| key(&pair[0]) != key(&pair[1])), "has a key twice")?;
        self.keys.truncate(base);
        Ok(())
    }
}
