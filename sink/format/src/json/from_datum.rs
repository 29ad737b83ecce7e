//! Writes a datum as JSON. Numbers keep every digit, times are ISO 8601, and a union is just its value.

use s3sink_api::spec::ConnectOptions;
use uuid::Uuid;

use super::writer::{self, push_base64, push_string};
use crate::datum::{Datum, DatumReader, Value};
use crate::error::ValueError;
use crate::scalar::{decimal, time_text};
use crate::schema::{Kind, NodeId, Schema, type_name};

/// Bytes become a base64 string.
pub fn push_value(value: Value<'_>, out: &mut Vec<u8>) -> Result<(), ValueError> {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Bytes(bytes) => push_base64(bytes, out),
        Value::Text(text) => push_string(text, out),
        Value::Json(json) => writer::push_on_one_line(json, out),
        Value::Typed(Datum { schema, node, bytes }) => push_datum(schema, node, &mut DatumReader(bytes), out)?,
    }
    ValueError::check_row(out)
}

pub fn push_datum(
    schema: &Schema,
    node: NodeId,
    input: &mut DatumReader<'_>,
    out: &mut Vec<u8>,
) -> Result<(), ValueError> {
    if let Some(options) = schema.connect
        && push_as_connect(schema, options, node, input, out)?
    {
        return ValueError::check_row(out);
    }
    push_standard(schema, node, input, out)
}

/// The dialect counts only for what lies inside the value.
#[inline]
pub fn push_standard(
    schema: &Schema,
    node: NodeId,
    input: &mut DatumReader<'_>,
    out: &mut Vec<u8>,
) -> Result<(), ValueError> {
    match &schema[node] {
        Kind::Null => out.extend_from_slice(b"null"),
        Kind::Boolean => writer::push_boolean(input.array()? != [0], out),
        Kind::Integer { .. } => writer::push_integer(input.long()?, out),
        Kind::Float => writer::push_float(f32::from_le_bytes(input.array()?), out),
        Kind::Double => writer::push_double(f64::from_le_bytes(input.array()?), out),
        Kind::Bytes => push_base64(input.bytes()?, out),
        Kind::Fixed { size } => push_base64(input.take(*size)?, out),
        Kind::String | Kind::Uuid { fixed: false } => push_string(input.bytes()?, out),
        Kind::Json => out.extend_from_slice(input.bytes()?),
        Kind::Enum(symbols) => push_string(input.choice(symbols)?.as_bytes(), out),
        &Kind::Decimal { scale, size, .. } => decimal::push_text(input.sized(size)?, scale as i32, out),
        kind @ (Kind::Uuid { .. } | Kind::Date | Kind::Time(_) | Kind::Timestamp { .. }) => {
            out.push(b'"');
            push_spelled(kind, input, out)?;
            out.push(b'"');
        }
        Kind::Union(branches) => return push_datum(schema, *input.choice(branches)?, input, out),
        &Kind::Array(items) => {
            out.push(b'[');
            input.items(|input, index| {
                out.extend((index > 0).then_some(b','));
                push_datum(schema, items, input, out)
            })?;
            out.push(b']');
        }
        &Kind::Map(values) => {
            out.push(b'{');
            input.items(|input, index| {
                writer::push_name(input.bytes()?, index == 0, out);
                push_datum(schema, values, input, out)
            })?;
            out.push(b'}');
        }
        Kind::Record(record) => {
            out.push(b'{');
            for (index, field) in record.fields.iter().enumerate() {
                writer::push_name(field.name.as_bytes(), index == 0, out);
                push_datum(schema, field.node, input, out)?;
            }
            out.push(b'}');
        }
    }
    ValueError::check_row(out)
}

/// The types that are numbers or bytes in a datum, and text in JSON.
fn push_spelled(kind: &Kind, input: &mut DatumReader<'_>, out: &mut Vec<u8>) -> Result<(), ValueError> {
    match *kind {
        Kind::Date => time_text::push_date(input.long()?, out),
        Kind::Time(unit) => {
            let time = input.long()?;
            time_text::push_time(time / unit.per_second(), time % unit.per_second(), unit.digits(), out);
        }
        Kind::Timestamp { unit, utc } => {
            let time = input.long()?;
            let per_second = unit.per_second();
            time_text::push_date_time(time.div_euclid(per_second), time.rem_euclid(per_second), unit.digits(), out);
            out.extend(utc.then_some(b'Z'));
        }
        _ => push_uuid(input.array()?, out),
    }
    Ok(())
}

/// With no quotes.
pub fn push_uuid(uuid: [u8; 16], out: &mut Vec<u8>) {
    out.extend_from_slice(Uuid::from_bytes(uuid).hyphenated().encode_lower(&mut Uuid::encode_buffer()).as_bytes());
}

/// Writes the types that Kafka Connect's JSON spells in a way of its own, and says whether this is one.
fn push_as_connect(
    schema: &Schema,
    options: ConnectOptions,
    node: NodeId,
    input: &mut DatumReader<'_>,
    out: &mut Vec<u8>,
) -> Result<bool, ValueError> {
    match &schema[node] {
        Kind::Date | Kind::Time(_) | Kind::Timestamp { .. } => writer::push_integer(input.long()?, out),
        &Kind::Decimal { size, .. } if !options.numeric_decimals => {
            writer::push_base64(decimal::shortest(input.sized(size)?), out);
        }
        Kind::Union(branches) if !is_optional(schema, branches) => push_union(schema, options, branches, input, out)?,
        Kind::Record(entry) if entry.positional => {
            for (index, field) in entry.fields.iter().enumerate() {
                out.push(if index == 0 { b'[' } else { b',' });
                push_datum(schema, field.node, input, out)?;
            }
            out.push(b']');
        }
        _ => return Ok(false),
    }
    Ok(true)
}

fn is_optional(schema: &Schema, branches: &[NodeId]) -> bool {
    branches.len() <= 2 && branches.iter().any(|&branch| schema[branch] == Kind::Null)
}

/// An object with a member for each branch but null, of which only the chosen one has a value.
fn push_union(
    schema: &Schema,
    options: ConnectOptions,
    branches: &[NodeId],
    input: &mut DatumReader<'_>,
    out: &mut Vec<u8>,
) -> Result<(), ValueError> {
    let chosen = *input.choice(branches)?;
    if schema[chosen] == Kind::Null {
        out.extend_from_slice(b"null");
        return Ok(());
    }
    let mut is_first = true;
    let mut is_written = false;
    out.push(b'{');
    for &branch in branches.iter().filter(|&&branch| schema[branch] != Kind::Null) {
        writer::push_name(member_name(schema, options, branch).as_bytes(), std::mem::take(&mut is_first), out);
        if branch == chosen && !std::mem::replace(&mut is_written, true) {
            push_datum(schema, branch, input, out)?;
        } else {
            out.extend_from_slice(b"null");
        }
    }
    out.push(b'}');
    Ok(())
}

fn member_name(schema: &Schema, options: ConnectOptions, branch: NodeId) -> &str {
    match schema.node(branch).name.as_str() {
        "" => type_name(&schema[branch]),
        full if options.full_union_names => full,
        full => full.rsplit('.').next().unwrap_or(full),
    }
}
