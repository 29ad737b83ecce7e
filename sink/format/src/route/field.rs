//! Reads a field as a folder's text or as a time. Problems are phrased to follow the field's name.

use s3sink_api::layout::InputPattern;
use s3sink_api::spec::TimeUnit;

use super::time::{OUT_OF_RANGE, Time};
use crate::datum::{Datum, DatumReader, Value};
use crate::json::{self, JsonReader};
use crate::scalar::{number, timestamp};
use crate::schema::Kind;

const NOT_SINGLE: &str = "is an object or an array; point the path at a single value";
const NOT_A_TIME: &str = "is neither a number nor an ISO 8601 time; for another form, set inputPattern";

/// `None` is null.
#[inline]
pub fn text<'a>(value: Value<'a>, scratch: &'a mut Vec<u8>) -> Result<Option<&'a [u8]>, &'static str> {
    Ok(match value {
        Value::Null | Value::Json([b'n', ..]) => None,
        Value::Bytes(bytes) | Value::Text(bytes) => Some(bytes),
        Value::Typed(datum) if matches!(datum.schema[datum.node], Kind::Record(_) | Kind::Array(_) | Kind::Map(_)) => {
            return Err(NOT_SINGLE);
        }
        // As in JSON output. What is left here has nothing that JSON would escape.
        Value::Typed(_) => {
            scratch.clear();
            json::push_value(value, scratch).map_err(|_| "is too long")?;
            Some(scratch.strip_prefix(b"\"").and_then(|text| text.strip_suffix(b"\"")).unwrap_or(scratch))
        }
        Value::Json([b'{' | b'[', ..]) => return Err(NOT_SINGLE),
        Value::Json([b'"', plain @ .., b'"']) if memchr::memchr(b'\\', plain).is_none() => Some(plain),
        Value::Json(json @ [b'"', ..]) => {
            Some(JsonReader::new(json).string().map_err(|_| "is not JSON")?.text(scratch))
        }
        Value::Json(json) => Some(json),
    })
}

#[inline]
pub fn time(
    value: Value<'_>,
    unit: TimeUnit,
    pattern: Option<&InputPattern>,
    scratch: &mut Vec<u8>,
) -> Result<Time, &'static str> {
    if let Value::Typed(datum) = value
        && let Some(time) = typed_time(datum)
    {
        return Ok(time);
    }
    let text = text(value, scratch).map_err(|_| NOT_A_TIME)?.ok_or("is missing or null")?;
    let parsed = match pattern {
        Some(pattern) => Some(timestamp::IsoDateTime::by_pattern(pattern, text).ok_or("does not match inputPattern")?),
        None => timestamp::parse(text),
    };
    if let Some(parsed) = parsed {
        let local_ms = parsed.local_seconds * 1000 + i64::from(parsed.nanos / 1_000_000);
        return Ok(match parsed.offset_seconds {
            Some(offset) => Time::Instant(local_ms - i64::from(offset) * 1000),
            None => Time::Local(local_ms),
        });
    }
    let scale = match unit {
        TimeUnit::Seconds => 3,
        TimeUnit::Milliseconds => 0,
        TimeUnit::Microseconds => -3,
        TimeUnit::Nanoseconds => -6,
    };
    let ms = number::scaled(text, scale).ok_or(NOT_A_TIME)?.value;
    ms.try_into().map(Time::Instant).map_err(|_| OUT_OF_RANGE)
}

/// Dates and timestamps know their own unit.
fn typed_time(Datum { schema, node, bytes }: Datum<'_>) -> Option<Time> {
    let number = || DatumReader(bytes).long().ok();
    match schema[node] {
        Kind::Date => Some(Time::Local(number()? * timestamp::DAY_SECONDS * 1000)),
        Kind::Timestamp { unit, utc } => {
            let ms = number()?.div_euclid(unit.per_second() / 1000);
            Some(if utc { Time::Instant(ms) } else { Time::Local(ms) })
        }
        _ => None,
    }
}
