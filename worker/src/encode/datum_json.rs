//! Writes a datum as JSON. Numbers keep every digit, times are ISO 8601, and a union is just its value.

use super::json_text::{self, push_base64, push_string};
use super::{connect_json, time_text};
use crate::decode::datum::Input;
use crate::decode::{Misfit, decimal};
use crate::schema::{Kind, NodeId, Schema};

pub fn push(schema: &Schema, node: NodeId, input: &mut Input<'_>, out: &mut Vec<u8>) -> Result<(), Misfit> {
    if let Some(options) = schema.connect
        && connect_json::push(schema, options, node, input, out)?
    {
        return Misfit::check_row(out);
    }
    match &schema[node] {
        Kind::Null => out.extend_from_slice(b"null"),
        Kind::Boolean => json_text::push_boolean(input.array()? != [0], out),
        Kind::Integer { .. } => json_text::push_integer(input.long()?, out),
        Kind::Float => json_text::push_float(f32::from_le_bytes(input.array()?), out),
        Kind::Double => json_text::push_double(f64::from_le_bytes(input.array()?), out),
        Kind::Bytes => push_base64(input.bytes()?, out),
        Kind::Fixed { size } => push_base64(input.take(*size)?, out),
        Kind::String | Kind::Uuid { fixed: false } => push_string(input.bytes()?, out),
        Kind::Json => out.extend_from_slice(input.bytes()?),
        Kind::Enum(symbols) => push_string(input.choice(symbols)?.as_bytes(), out),
        &Kind::Decimal { scale, size, .. } => decimal::push_text(input.sized(size)?, scale, out),
        kind @ (Kind::Uuid { .. } | Kind::Date | Kind::Time(_) | Kind::Timestamp { .. }) => {
            out.push(b'"');
            push_spelled(kind, input, out)?;
            out.push(b'"');
        }
        Kind::Union(branches) => return push(schema, *input.choice(branches)?, input, out),
        &Kind::Array(items) => {
            out.push(b'[');
            input.items(|input, index| {
                out.extend((index > 0).then_some(b','));
                push(schema, items, input, out)
            })?;
            out.push(b']');
        }
        &Kind::Map(values) => {
            out.push(b'{');
            input.items(|input, index| {
                json_text::push_name(input.bytes()?, index == 0, out);
                push(schema, values, input, out)
            })?;
            out.push(b'}');
        }
        Kind::Record(record) => {
            out.push(b'{');
            for (index, field) in record.fields.iter().enumerate() {
                json_text::push_name(field.name.as_bytes(), index == 0, out);
                push(schema, field.node, input, out)?;
            }
            out.push(b'}');
        }
    }
    Misfit::check_row(out)
}

/// The types that are numbers or bytes in a datum, and text in JSON.
fn push_spelled(kind: &Kind, input: &mut Input<'_>, out: &mut Vec<u8>) -> Result<(), Misfit> {
    match *kind {
        Kind::Date => time_text::push_date(input.long()?, out),
        Kind::Time(unit) => {
            let time = input.long()?;
            time_text::push_time(time / unit.per_second(), time % unit.per_second(), unit.digits(), out);
        }
        Kind::Timestamp { unit, utc } => {
            let (time, per_second) = (input.long()?, unit.per_second());
            time_text::push_date_time(time.div_euclid(per_second), time.rem_euclid(per_second), unit.digits(), out);
            out.extend(utc.then_some(b'Z'));
        }
        _ => {
            for (index, byte) in input.array::<16>()?.into_iter().enumerate() {
                out.extend(matches!(index, 4 | 6 | 8 | 10).then_some(b'-'));
                out.extend(json_text::hex(byte));
            }
        }
    }
    Ok(())
}
