//! Iceberg's partition transforms, and their values as text.

use std::borrow::Cow;
use std::fmt::Write;

use percent_encoding::percent_decode_str;
use s3sink_api::layout::PartitionTransform as Transform;

use super::types::Type;
use crate::datum::DatumReader;
use crate::error::ValueError;
use crate::route::push_hive;
use crate::scalar::{decimal, time_text};

const NULL: &str = "null";
const HOUR_MICROS: i64 = 3_600_000_000;

/// A value of a primitive type.
#[derive(Clone, Debug, PartialEq)]
pub enum Scalar<'a> {
    Boolean(bool),
    /// Also days and microseconds.
    Long(i64),
    Double(f64),
    /// Unscaled.
    Decimal(i128),
    /// Also text and UUIDs.
    Bytes(Cow<'a, [u8]>),
}

impl<'a> Scalar<'a> {
    /// From a row in the table's schema.
    #[inline]
    pub(super) fn read(kind: &Type, input: &mut DatumReader<'a>) -> Result<Self, ValueError> {
        Ok(match *kind {
            Type::Boolean => Self::Boolean(input.array()? != [0]),
            Type::Int | Type::Long | Type::Date | Type::Time | Type::Timestamp { .. } => Self::Long(input.long()?),
            Type::Float => Self::Double(f32::from_le_bytes(input.array()?).into()),
            Type::Double => Self::Double(f64::from_le_bytes(input.array()?)),
            Type::Decimal { precision: ..=Type::LONG_PRECISION, .. } => Self::Decimal(input.long()?.into()),
            Type::Decimal { .. } => Self::Decimal(decimal::to_i128(input.bytes()?).ok_or("has too many digits")?),
            Type::Uuid => Self::Bytes(input.take(16)?.into()),
            Type::Fixed(size) => Self::Bytes(input.take(size)?.into()),
            _ => Self::Bytes(input.bytes()?.into()),
        })
    }

    fn hash(&self) -> u32 {
        let hash = |mut bytes: &[u8]| murmur3::murmur3_32(&mut bytes, 0).expect("memory can be read");
        match self {
            Self::Long(number) => hash(&number.to_le_bytes()),
            Self::Decimal(unscaled) => hash(decimal::shortest(&unscaled.to_be_bytes())),
            Self::Bytes(bytes) => hash(bytes),
            Self::Boolean(_) | Self::Double(_) => unreachable!("these types have no buckets"),
        }
    }
}

/// `None` if the transform does not take that type.
pub(super) fn result_type(transform: Transform, source: &Type) -> Option<Type> {
    let is_primitive = source.parts().is_empty() && !matches!(source, Type::Struct(_) | Type::Unknown(_));
    let is_day = matches!(source, Type::Date | Type::Timestamp { .. });
    let (takes_it, result) = match transform {
        Transform::Identity | Transform::Void => (is_primitive, source),
        Transform::Year | Transform::Month => (is_day, &Type::Int),
        Transform::Day => (is_day, &Type::Date),
        Transform::Hour => (matches!(source, Type::Timestamp { .. }), &Type::Int),
        Transform::Bucket(_) => {
            (is_primitive && !matches!(source, Type::Boolean | Type::Float | Type::Double), &Type::Int)
        }
        Transform::Truncate(_) => {
            (matches!(source, Type::Int | Type::Long | Type::Decimal { .. } | Type::String | Type::Binary), source)
        }
    };
    takes_it.then(|| result.clone())
}

/// Appends the text of what the transform makes of a value of a type that it takes.
pub(super) fn push(
    transform: Transform,
    source: Option<(Scalar<'_>, &Type)>,
    out: &mut String,
) -> Result<(), ValueError> {
    let Some((value, kind)) = source.filter(|_| transform != Transform::Void) else {
        out.push_str(NULL);
        return Ok(());
    };
    let value = match (transform, value) {
        (Transform::Bucket(count), value) => Scalar::Long(((value.hash() & 0x7FFF_FFFF) % count).into()),
        (Transform::Truncate(width), value) => truncate(value, kind, width.get())?,
        (Transform::Identity, Scalar::Long(days)) if *kind == Type::Date => {
            return push_time(Transform::Day, days, kind, out);
        }
        (Transform::Identity, value) => value,
        (_, Scalar::Long(time)) => return push_time(transform, time, kind, out),
        _ => unreachable!("a time is a whole number"),
    };
    match value {
        Scalar::Boolean(value) => out.push_str(if value { "true" } else { "false" }),
        Scalar::Long(number) => out.push_str(itoa::Buffer::new().format(number)),
        // A float is spelled as the double that it widens to, so the text holds after its column has.
        Scalar::Double(number) => _ = write!(out, "{number:?}"),
        Scalar::Decimal(unscaled) => {
            let (mut text, &Type::Decimal { scale, .. }) = (Vec::new(), kind) else {
                unreachable!("it was read as one")
            };
            decimal::push_text(&unscaled.to_be_bytes(), scale as i32, &mut text);
            push_hive(&text, out);
        }
        Scalar::Bytes(bytes) if *bytes == *NULL.as_bytes() => out.push_str("%6Eull"),
        Scalar::Bytes(bytes) => push_hive(&bytes, out),
    }
    Ok(())
}

fn truncate<'a>(value: Scalar<'a>, kind: &Type, width: u32) -> Result<Scalar<'a>, ValueError> {
    let floor = |number: i128| number - number.rem_euclid(width.into());
    let truncated = match (value, kind) {
        (Scalar::Long(number), Type::Int) => i32::try_from(floor(number.into())).ok().map(|it| Scalar::Long(it.into())),
        (Scalar::Long(number), _) => floor(number.into()).try_into().ok().map(Scalar::Long),
        (Scalar::Decimal(unscaled), &Type::Decimal { precision, .. }) => {
            Some(floor(unscaled)).filter(|&floor| decimal::i128_fits(floor, precision)).map(Scalar::Decimal)
        }
        (Scalar::Bytes(Cow::Borrowed(bytes)), _) => {
            let begins_item = |&(_, &byte): &(usize, &u8)| *kind != Type::String || byte & 0xC0 != 0x80;
            let end =
                bytes.iter().enumerate().filter(begins_item).nth(width as usize).map_or(bytes.len(), |(at, _)| at);
            Some(Scalar::Bytes(bytes[..end].into()))
        }
        _ => unreachable!("other types are not truncated"),
    };
    Ok(truncated.ok_or("would be below the least of its type")?)
}

/// As in `2027-01-04-05`, up to the transform's unit.
fn push_time(transform: Transform, time: i64, kind: &Type, out: &mut String) -> Result<(), ValueError> {
    let hours = if *kind == Type::Date { time * 24 } else { time.div_euclid(HOUR_MICROS) };
    let (year, month, day) = time_text::civil(hours.div_euclid(24));
    ValueError::unless((1..=9999).contains(&year), "is outside the years 1 to 9999")?;
    let units = [Transform::Year, Transform::Month, Transform::Day, Transform::Hour];
    let digits = |number: i64| [number / 10, number % 10].map(|digit| char::from(b'0' + digit as u8));
    out.extend([year / 100, year % 100].into_iter().flat_map(digits));
    for (_, number) in
        units.into_iter().zip([month, day, hours.rem_euclid(24)]).take_while(|(unit, _)| *unit != transform)
    {
        out.push('-');
        out.extend(digits(number));
    }
    Ok(())
}

/// The way back from [`push`], for the transform's result type. The inner `None` is null.
pub(super) fn parse(transform: Transform, kind: &Type, text: &str) -> Option<Option<Scalar<'static>>> {
    if text == NULL {
        return Some(None);
    }
    let part = |index| text.split('-').nth(index)?.parse::<i64>().ok();
    let days = || {
        let date: jiff::civil::Date = text.get(..10)?.parse().ok()?;
        Some(date.duration_since(jiff::civil::date(1970, 1, 1)).as_hours() / 24)
    };
    Some(Some(match (transform, kind) {
        (Transform::Year, _) => Scalar::Long(part(0)? - 1970),
        (Transform::Month, _) => Scalar::Long((part(0)? - 1970) * 12 + part(1)? - 1),
        (Transform::Hour, _) => Scalar::Long(days()? * 24 + part(3)?),
        (_, Type::Date) => Scalar::Long(days()?),
        (_, Type::Boolean) => Scalar::Boolean(text.parse().ok()?),
        (_, Type::Int | Type::Long | Type::Time | Type::Timestamp { .. }) => Scalar::Long(text.parse().ok()?),
        (_, Type::Float | Type::Double) => Scalar::Double(text.parse().ok()?),
        (_, Type::Decimal { .. }) => Scalar::Decimal(text.replace('.', "").parse().ok()?),
        _ => Scalar::Bytes(percent_decode_str(text).collect()),
    }))
}
