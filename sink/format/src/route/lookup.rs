//! Finds the fields that name folders.

use s3sink_api::layout::array_index;

use crate::datum::{Datum, DatumReader, Value};
use crate::error::ValueError;
use crate::json::{self, Span};
use crate::schema::Kind;

/// A value and the paths to look up in it.
#[derive(Clone, Copy)]
pub struct FieldLookup<'a> {
    pub of: Value<'a>,
    pub paths: &'a [Vec<String>],
    /// Where each path was found, if the value is JSON.
    pub found: &'a [Span],
}

impl<'a> FieldLookup<'a> {
    /// What the path of this number leads to. A missing field is null.
    #[inline]
    pub fn get(self, path: usize) -> Value<'a> {
        match self.of {
            Value::Json(text) => self.found[path].of(text).map_or(Value::Null, Value::Json),
            Value::Typed(datum) => find(datum, &self.paths[path]).unwrap_or(Value::Null),
            // Only the empty path is allowed where there are no fields.
            whole => whole,
        }
    }
}

/// Follows a path through records, maps, arrays and embedded JSON.
fn find<'a>(datum: Datum<'a>, mut path: &[String]) -> Result<Value<'a>, ValueError> {
    let Datum { schema, mut node, bytes } = datum;
    let mut input = DatumReader(bytes);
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
            (_, None) => return Ok(Value::Typed(Datum { schema, node, bytes: input.0 })),
            (Kind::Record(record), Some(step)) => match record.named_position(step.as_bytes()) {
                Some(position) => {
                    record.fields[..position].iter().try_for_each(|field| input.skip(schema, field.node))?;
                    Some(record.fields[position].node)
                }
                None if let Some(unnamed) = record.fields.iter().position(|field| field.takes_unnamed) => {
                    record.fields[..unnamed].iter().try_for_each(|field| input.skip(schema, field.node))?;
                    node = record.fields[unnamed].node;
                    continue;
                }
                None => None,
            },
            (&Kind::Map(values), Some(step)) => {
                input.seek(schema, values, |input, _| Ok(input.bytes()? == step.as_bytes()))?
            }
            (&Kind::Array(items), Some(step)) => {
                let wanted = array_index(step);
                input.seek(schema, items, |_, index| Ok(Some(index) == wanted))?
            }
            _ => None,
        };
        let Some(next) = next else { return Ok(Value::Null) };
        node = next;
        path = &path[1..];
    }
}
