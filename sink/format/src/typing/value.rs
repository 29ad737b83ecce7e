//! Rewrites one logical value as its stored type. Each function says whether the value fits that type.

use super::{decimal, time};
use crate::datum::{DatumReader, Prefix, check_integer, parse_uuid, push_bytes, push_long};
use crate::error::ValueError;
use crate::json;
use crate::schema::{Kind, Logical, Meaning, NodeId, Schema};

#[inline]
pub fn convert(
    source: &Schema,
    node: NodeId,
    input: &mut DatumReader<'_>,
    stored: &Kind,
    has_four_digit_years: bool,
    out: &mut Vec<u8>,
) -> Result<bool, ValueError> {
    let (plain, logical) = (&source[node], source.logical(node).ok_or("has no logical type")?);
    match logical.meaning {
        Meaning::Decimal { precision, scale } => {
            decimal::read(source, plain, scale, input)?.push(precision, stored, out)
        }
        Meaning::Date => time::date(plain, input, stored, has_four_digit_years, out),
        Meaning::TimeOfDay(unit) => time::time_of_day(plain, (unit, logical.first_kind.is_none()), input, stored, out),
        Meaning::Timestamp { unit, utc } => {
            time::timestamp(plain, (unit, utc), input, stored, has_four_digit_years, out)
        }
        Meaning::Duration => time::duration(input, stored, out),
        Meaning::Uuid => uuid(plain, input, stored, out),
        Meaning::SmallInteger { .. } | Meaning::Enum(_) => Ok(integer(input.long()?, logical, stored, out)),
    }
}

/// Writes a string, which holds any value.
pub fn push_text(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) -> bool {
    let prefix = Prefix::reserve(out);
    write(out);
    prefix.end_bytes(out);
    true
}

/// `None` does not fit.
#[inline]
pub fn push_number(number: Option<i64>, out: &mut Vec<u8>) -> bool {
    number.map(|number| push_long(number, out)).is_some()
}

fn uuid(plain: &Kind, input: &mut DatumReader<'_>, stored: &Kind, out: &mut Vec<u8>) -> Result<bool, ValueError> {
    if *plain == Kind::String {
        let text = input.bytes()?;
        push_bytes(text, out);
        return Ok(*stored == Kind::String || parse_uuid(text).is_ok());
    }
    let bytes = input.array()?;
    if *stored == Kind::String {
        return Ok(push_text(out, |out| json::push_uuid(bytes, out)));
    }
    out.extend(bytes);
    Ok(true)
}

/// An enum is open: a producer may send a number that the schema has no symbol for.
fn integer(number: i64, logical: &Logical, stored: &Kind, out: &mut Vec<u8>) -> bool {
    let position = match &logical.meaning {
        Meaning::Enum(positions) => {
            positions.binary_search_by_key(&number, |pair| pair.0.into()).ok().map(|at| positions[at].1)
        }
        _ => None,
    };
    match (stored, position, &logical.first_kind) {
        (&Kind::Integer { bits }, ..) => push_number(check_integer(number, bits).is_ok().then_some(number), out),
        (Kind::Enum(_), ..) => push_number(position.map(i64::from), out),
        (_, Some(position), Some(Kind::Enum(symbols))) => {
            push_text(out, |out| out.extend(symbols[position as usize].bytes()))
        }
        _ => push_text(out, |out| json::push_integer(number, out)),
    }
}
