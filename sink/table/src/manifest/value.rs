//! Avro values whose fields are known by Iceberg's ids, and the pieces that their schemas and bytes are written from.

use s3sink_api::spec::InputFormat;
use s3sink_format::avro_encoding::{Kind, NodeId, Schema, ValueError, field_id, push_long, to_i128, translate};
use s3sink_format::table::Scalar;
use s3sink_format::{DatumReader, Document};
use serde_json::{Value as Json, json};

/// A manifest's entry has six levels.
const MOST_DEPTH: usize = 8;
const MOST_TYPES: usize = 10_000;
const MOST_ITEMS: usize = 100_000;

pub enum Shape {
    Leaf(Kind),
    List(Box<Shape>),
    Record(Vec<(Option<i32>, Shape)>),
    Union(Vec<Shape>),
}

#[derive(Default)]
pub enum Value {
    #[default]
    Null,
    Scalar(Scalar<'static>),
    List(Vec<Value>),
    Record(Record),
}

/// Each field can be taken once. One that is absent, null or of another type is `None`.
pub struct Record(Vec<(Option<i32>, Value)>);

impl Shape {
    pub fn of(text: &str) -> Result<Self, String> {
        let document = Document { format: InputFormat::Avro, text: text.into(), references: Vec::new() };
        let schema = translate(&document).map_err(|cause| format!("has a schema that cannot be read, as {cause}"))?;
        Self::of_node(&schema, schema.root, 0, &mut 0).ok_or_else(|| "has a schema that is not Iceberg's".into())
    }

    fn of_node(schema: &Schema, node: NodeId, depth: usize, types: &mut usize) -> Option<Self> {
        *types += 1;
        if depth > MOST_DEPTH || *types > MOST_TYPES {
            return None;
        }
        let mut inner = |node| Self::of_node(schema, node, depth + 1, types);
        Some(match &schema[node] {
            &Kind::Array(items) => Self::List(inner(items)?.into()),
            Kind::Record(record) => Self::Record(
                record.fields.iter().map(|field| Some((field_id(field), inner(field.node)?))).collect::<Option<_>>()?,
            ),
            Kind::Union(branches) => Self::Union(branches.iter().map(|&branch| inner(branch)).collect::<Option<_>>()?),
            Kind::Map(_) => return None,
            plain => {
                let logical = schema.logical(node).and_then(|logical| logical.first_kind.as_ref());
                Self::Leaf(logical.filter(|kind| matches!(kind, Kind::Decimal { .. })).unwrap_or(plain).clone())
            }
        })
    }

    pub fn read(&self, input: &mut DatumReader<'_>) -> Result<Value, ValueError> {
        let bytes = |bytes: &[u8]| Scalar::Bytes(bytes.to_vec().into());
        Ok(Value::Scalar(match self {
            Self::Union(branches) => return input.choice(branches)?.read(input),
            Self::Record(fields) => {
                let fields = fields.iter().map(|(id, shape)| Ok((*id, shape.read(input)?)));
                return Ok(Value::Record(Record(fields.collect::<Result<_, ValueError>>()?)));
            }
            Self::List(shape) => {
                let mut items = Vec::new();
                input.items(|input, index| {
                    items.push(shape.read(input)?);
                    ValueError::unless(index < MOST_ITEMS, "has a list of more than 100,000 items")
                })?;
                return Ok(Value::List(items));
            }
            Self::Leaf(Kind::Null) => return Ok(Value::Null),
            Self::Leaf(Kind::Boolean) => Scalar::Boolean(input.array()? != [0]),
            Self::Leaf(Kind::Float) => Scalar::Double(f32::from_le_bytes(input.array()?).into()),
            Self::Leaf(Kind::Double) => Scalar::Double(f64::from_le_bytes(input.array()?)),
            Self::Leaf(Kind::Bytes | Kind::String | Kind::Json) => bytes(input.bytes()?),
            &Self::Leaf(Kind::Fixed { size }) => bytes(input.take(size)?),
            &Self::Leaf(Kind::Decimal { size, .. }) => {
                Scalar::Decimal(to_i128(input.sized(size)?).ok_or("has a decimal of too many digits")?)
            }
            Self::Leaf(_) => Scalar::Long(input.long()?),
        }))
    }
}

impl Value {
    pub fn scalar(self) -> Option<Scalar<'static>> {
        if let Self::Scalar(scalar) = self { Some(scalar) } else { None }
    }

    pub fn long(self) -> Option<i64> {
        if let Self::Scalar(Scalar::Long(number)) = self { Some(number) } else { None }
    }

    pub fn boolean(self) -> Option<bool> {
        if let Self::Scalar(Scalar::Boolean(value)) = self { Some(value) } else { None }
    }

    pub fn bytes(self) -> Option<Vec<u8>> {
        if let Self::Scalar(Scalar::Bytes(bytes)) = self { Some(bytes.into_owned()) } else { None }
    }

    pub fn text(self) -> Option<String> {
        String::from_utf8(self.bytes()?).ok()
    }

    pub fn record(self) -> Option<Record> {
        if let Self::Record(record) = self { Some(record) } else { None }
    }

    pub fn list<T>(self, item: impl FnMut(Self) -> Option<T>) -> Option<Vec<T>> {
        if let Self::List(items) = self { items.into_iter().map(item).collect() } else { None }
    }

    /// From field ids to values, which Avro has as a list of pairs.
    pub fn map<T>(self, value: impl Fn(Self) -> Option<T>) -> Vec<(i64, T)> {
        let pair = |pair: Self| {
            let mut fields = pair.record()?.into_values();
            Some((fields.next()?.long()?, value(fields.next()?)?))
        };
        self.list(pair).unwrap_or_default()
    }
}

impl Record {
    pub fn take(&mut self, id: i32) -> Value {
        self.0.iter_mut().find(|(own, _)| *own == Some(id)).map(|(_, value)| std::mem::take(value)).unwrap_or_default()
    }

    pub fn into_values(self) -> impl Iterator<Item = Value> {
        self.0.into_iter().map(|(_, value)| value)
    }
}

pub fn required(id: i32, name: &str, kind: impl Into<Json>) -> Json {
    json!({"name": name, "type": kind.into(), "field-id": id})
}

pub fn optional(id: i32, name: &str, kind: impl Into<Json>) -> Json {
    json!({"name": name, "type": ["null", kind.into()], "default": null, "field-id": id})
}

pub fn record(name: &str, fields: impl IntoIterator<Item = Json>) -> Json {
    json!({"type": "record", "name": name, "fields": Vec::from_iter(fields)})
}

pub fn list(element_id: i32, element: impl Into<Json>) -> Json {
    json!({"type": "array", "items": element.into(), "element-id": element_id})
}

pub fn push_optional<T>(value: Option<T>, out: &mut Vec<u8>, push: impl FnOnce(T, &mut Vec<u8>)) {
    push_long(value.is_some().into(), out);
    if let Some(value) = value {
        push(value, out);
    }
}

pub fn push_list<T>(items: &[T], out: &mut Vec<u8>, push: impl Fn(&T, &mut Vec<u8>)) {
    if !items.is_empty() {
        push_long(items.len() as i64, out);
        items.iter().for_each(|item| push(item, out));
    }
    push_long(0, out);
}
