//! The types that Kafka Connect's JSON spells in a way of its own.

use s3sink_api::spec::ConnectOptions;

use super::{datum_json, json_text};
use crate::decode::datum::Input;
use crate::decode::{Misfit, decimal};
use crate::schema::{Kind, NodeId, Schema, avro_text};

/// Says whether the value was of such a type, and so has been written.
pub fn push(
    schema: &Schema,
    options: ConnectOptions,
    node: NodeId,
    input: &mut Input<'_>,
    out: &mut Vec<u8>,
) -> Result<bool, Misfit> {
    match &schema[node] {
        Kind::Date | Kind::Time(_) | Kind::Timestamp { .. } => json_text::push_integer(input.long()?, out),
        &Kind::Decimal { size, .. } if !options.numeric_decimals => {
            json_text::push_base64(decimal::shortest(input.sized(size)?), out);
        }
        Kind::Union(branches) if !is_optional(schema, branches) => push_union(schema, options, branches, input, out)?,
        Kind::Record(entry) if entry.positional => {
            for (index, field) in entry.fields.iter().enumerate() {
                out.push(if index == 0 { b'[' } else { b',' });
                datum_json::push(schema, field.node, input, out)?;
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
    input: &mut Input<'_>,
    out: &mut Vec<u8>,
) -> Result<(), Misfit> {
    let chosen = *input.choice(branches)?;
    if schema[chosen] == Kind::Null {
        out.extend_from_slice(b"null");
        return Ok(());
    }
    let (mut is_first, mut is_written) = (true, false);
    out.push(b'{');
    for &branch in branches.iter().filter(|&&branch| schema[branch] != Kind::Null) {
        json_text::push_name(member_name(schema, options, branch).as_bytes(), std::mem::take(&mut is_first), out);
        if branch == chosen && !std::mem::replace(&mut is_written, true) {
            datum_json::push(schema, branch, input, out)?;
        } else {
            out.extend_from_slice(b"null");
        }
    }
    out.push(b'}');
    Ok(())
}

fn member_name(schema: &Schema, options: ConnectOptions, branch: NodeId) -> &str {
    match schema.node(branch).name.as_str() {
        "" => avro_text::type_name(&schema[branch]),
        full if options.full_union_names => full,
        full => full.rsplit('.').next().unwrap_or(full),
    }
}
