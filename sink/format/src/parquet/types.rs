//! Maps a schema to Parquet's types, and to the plan for taking its rows apart.

use std::collections::HashSet;
use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{Type, TypePtr};

use super::shred::{Leaf, Shred};
use crate::schema::{Kind, NodeId, Schema, Unit, type_name, unique};

pub const MAX_COLUMNS: usize = 10_000;
/// What lies deeper than the first of these is JSON text. The others serve schemas that would have too many columns.
pub const DEPTHS: [usize; 6] = [32, 8, 5, 3, 2, 1];
/// The most that Arrow reads. Wider decimals are text.
const MAX_DECIMAL_PRECISION: u32 = 76;

pub struct Mapped {
    pub root: TypePtr,
    pub shred: Shred,
    pub has_nested_json: bool,
}

pub fn map(schema: &Schema) -> Result<Mapped, String> {
    let attempt = |max_depth| {
        Mapper {
            schema,
            max_depth,
            has_two_level_lists: schema.has_two_level_lists(),
            enclosing: Vec::new(),
            lists: 0,
            columns: 0,
            has_nested_json: false,
        }
        .root()
    };
    let mut outcome = attempt(DEPTHS[0]);
    for max_depth in &DEPTHS[1..] {
        outcome = outcome.or_else(|_| attempt(*max_depth));
    }
    outcome.map_err(|error| error.to_string())
}

struct Mapper<'a> {
    schema: &'a Schema,
    max_depth: usize,
    has_two_level_lists: bool,
    /// The records, arrays and maps around the type at hand.
    enclosing: Vec<NodeId>,
    lists: u8,
    columns: usize,
    has_nested_json: bool,
}

impl Mapper<'_> {
    fn root(mut self) -> Result<Mapped> {
        let root = self.schema.root;
        let (root, shred) = match &self.schema[root] {
            Kind::Record(record) if !record.fields.is_empty() => self.field("schema", root, None)?,
            _ => {
                let (value, shred) = self.field("value", root, Some(Repetition::REQUIRED))?;
                (group("schema", None, None, vec![value])?, shred)
            }
        };
        Ok(Mapped { root, shred, has_nested_json: self.has_nested_json })
    }

    /// Only the root has no repetition.
    fn field(&mut self, name: &str, node: NodeId, repetition: Option<Repetition>) -> Result<(TypePtr, Shred)> {
        let kind = &self.schema[node];
        if let Kind::Union(branches) = kind {
            return self.union(name, branches);
        }
        let has_parts = match kind {
            Kind::Record(record) => !record.fields.is_empty(),
            _ => matches!(kind, Kind::Array(_) | Kind::Map(_)),
        };
        // Parquet cannot say that a type contains itself.
        if !has_parts || self.enclosing.contains(&node) || self.enclosing.len() >= self.max_depth {
            self.has_nested_json |= has_parts;
            return self.leaf(name, node, kind, repetition.unwrap_or(Repetition::REQUIRED));
        }
        self.enclosing.push(node);
        let mapped = match kind {
            Kind::Record(record) => {
                let fields =
                    record.fields.iter().map(|field| self.field(&field.name, field.node, Some(Repetition::REQUIRED)));
                let (types, shreds) = fields.collect::<Result<_>>()?;
                (group(name, repetition, None, types)?, Shred::Group(shreds))
            }
            _ => self.list(name, kind, repetition)?,
        };
        self.enclosing.pop();
        Ok(mapped)
    }

    /// The standard three levels, or the two of Connect's dialect. Both give values the same levels.
    fn list(&mut self, name: &str, kind: &Kind, repetition: Option<Repetition>) -> Result<(TypePtr, Shred)> {
        let first = self.columns;
        self.lists += 1;
        let (logical, middle, parts) = match *kind {
            Kind::Map(values) => {
                let key = self.leaf("key", values, &Kind::String, Repetition::REQUIRED)?;
                (LogicalType::Map, "key_value", vec![key, self.field("value", values, Some(Repetition::REQUIRED))?])
            }
            Kind::Array(items) if self.has_two_level_lists => {
                (LogicalType::List, "", vec![self.field("array", items, Some(Repetition::REPEATED))?])
            }
            Kind::Array(items) => {
                (LogicalType::List, "list", vec![self.field("element", items, Some(Repetition::REQUIRED))?])
            }
            _ => return Err(ParquetError::General(format!("{name} is not a list"))),
        };
        let (types, shreds) = parts.into_iter().unzip();
        let shred = Shred::List { item: Shred::Group(shreds).into(), depth: self.lists, columns: first..self.columns };
        self.lists -= 1;
        let inside =
            if middle.is_empty() { types } else { vec![group(middle, Some(Repetition::REPEATED), None, types)?] };
        Ok((group(name, repetition, Some(logical), inside)?, shred))
    }

    fn union(&mut self, name: &str, branches: &[NodeId]) -> Result<(TypePtr, Shred)> {
        let schema = self.schema;
        let first = self.columns;
        let is_null = |branch: &NodeId| schema[*branch] == Kind::Null;
        let null_branch = branches.iter().position(is_null);
        let other = branches.iter().find(|branch| !is_null(branch));
        if branches.len() <= 1 || (branches.len() == 2 && null_branch.is_some() && other.is_some()) {
            let (field, inner) = match other {
                Some(&other) => self.field(name, other, Some(Repetition::OPTIONAL))?,
                None => self.leaf(name, 0, &Kind::Null, Repetition::OPTIONAL)?,
            };
            let null_branch = null_branch.map(|index| index as i64);
            return Ok((field, Shred::Optional { null_branch, inner: inner.into(), columns: first..self.columns }));
        }
        let mut types = Vec::new();
        let mut shreds = Vec::new();
        let mut taken = HashSet::new();
        for branch in branches {
            if is_null(branch) {
                shreds.push(None);
                continue;
            }
            let member = member_name(schema, *branch, &mut taken);
            let member = if schema.connect.is_some() { format!("member{}", types.len()) } else { member };
            let start = self.columns;
            let (field, shred) = self.field(&member, *branch, Some(Repetition::OPTIONAL))?;
            types.push(field);
            shreds.push(Some((shred, start..self.columns)));
        }
        let nullable = null_branch.is_some();
        let repetition = if nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        let shred = Shred::Choice { branches: shreds, nullable, columns: first..self.columns };
        Ok((group(name, Some(repetition), None, types)?, shred))
    }

    fn leaf(&mut self, name: &str, node: NodeId, kind: &Kind, repetition: Repetition) -> Result<(TypePtr, Shred)> {
        self.columns += 1;
        if self.columns > MAX_COLUMNS {
            return Err(ParquetError::General(format!("it has more than {MAX_COLUMNS} columns")));
        }
        let (physical, logical, leaf) = match (kind, self.schema.connect) {
            (Kind::Uuid { fixed: false }, Some(_)) => (Physical::BYTE_ARRAY, Some(LogicalType::String), Leaf::Bytes),
            (Kind::Enum(_), Some(_)) => (Physical::BYTE_ARRAY, Some(LogicalType::Enum), Leaf::Enum(node)),
            (Kind::Time(Unit::Millis), Some(_)) => {
                (Physical::INT32, Some(LogicalType::time(true, TimeUnit::MILLIS)), Leaf::Int32)
            }
            _ => leaf_type(node, kind),
        };
        let repetition = if *kind == Kind::Null { Repetition::OPTIONAL } else { repetition };
        let mut builder =
            Type::primitive_type_builder(name, physical).with_repetition(repetition).with_logical_type(logical);
        builder = match (kind, leaf) {
            (&Kind::Decimal { precision, scale, .. }, Leaf::Decimal { width, .. }) => {
                builder.with_length(width as i32).with_precision(precision as i32).with_scale(scale as i32)
            }
            (Kind::Uuid { .. }, Leaf::Fixed(_) | Leaf::UuidText) => builder.with_length(16),
            (Kind::Fixed { .. }, Leaf::Fixed(size)) => builder.with_length(size as i32),
            _ => builder,
        };
        Ok((Arc::new(builder.build()?), Shred::Leaf { column: self.columns - 1, leaf }))
    }
}

/// The column for one branch of a union.
pub fn member_name(schema: &Schema, branch: NodeId, taken: &mut HashSet<String>) -> String {
    let own_name = schema.node(branch).name.rsplit('.').next().filter(|name| !name.is_empty());
    unique(own_name.unwrap_or(type_name(&schema[branch])).into(), taken)
}

/// The fewest bytes that hold so many digits and a sign.
pub fn decimal_width(precision: u32) -> usize {
    ((f64::from(precision) * 10_f64.log2() + 1.0) / 8.0).ceil() as usize
}

fn leaf_type(node: NodeId, kind: &Kind) -> (Physical, Option<LogicalType>, Leaf) {
    let time_unit = |unit| match unit {
        Unit::Millis => TimeUnit::MILLIS,
        Unit::Micros => TimeUnit::MICROS,
        Unit::Nanos => TimeUnit::NANOS,
    };
    let int32 = |logical| (Physical::INT32, logical, Leaf::Int32);
    let int64 = |logical| (Physical::INT64, logical, Leaf::Int64);
    let text = |leaf| (Physical::BYTE_ARRAY, Some(LogicalType::String), leaf);
    match *kind {
        Kind::Null => (Physical::INT32, Some(LogicalType::Unknown), Leaf::Null),
        Kind::Boolean => (Physical::BOOLEAN, None, Leaf::Fixed(1)),
        Kind::Integer { bits: 64 } => int64(None),
        Kind::Integer { bits } => int32((bits < 32).then(|| LogicalType::integer(bits as i8, true))),
        Kind::Float => (Physical::FLOAT, None, Leaf::Float),
        Kind::Double => (Physical::DOUBLE, None, Leaf::Double),
        Kind::Bytes => (Physical::BYTE_ARRAY, None, Leaf::Bytes),
        Kind::Fixed { size: size @ 1.. } => (Physical::FIXED_LEN_BYTE_ARRAY, None, Leaf::Fixed(size)),
        Kind::String => text(Leaf::Bytes),
        // Arrow reads Parquet's ENUM as bytes, not text.
        Kind::Enum(_) => text(Leaf::Enum(node)),
        Kind::Json => (Physical::BYTE_ARRAY, Some(LogicalType::Json), Leaf::Bytes),
        Kind::Uuid { fixed } => (
            Physical::FIXED_LEN_BYTE_ARRAY,
            Some(LogicalType::Uuid),
            if fixed { Leaf::Fixed(16) } else { Leaf::UuidText },
        ),
        Kind::Decimal { precision: precision @ ..=MAX_DECIMAL_PRECISION, scale, size } => {
            let width = decimal_width(precision);
            let logical = LogicalType::decimal(scale as i32, precision as i32);
            (Physical::FIXED_LEN_BYTE_ARRAY, Some(logical), Leaf::Decimal { size, width })
        }
        Kind::Decimal { .. } => text(Leaf::Json(node)),
        Kind::Date => int32(Some(LogicalType::Date)),
        Kind::Time(Unit::Millis) => int32(Some(LogicalType::time(false, TimeUnit::MILLIS))),
        Kind::Time(unit) => int64(Some(LogicalType::time(false, time_unit(unit)))),
        Kind::Timestamp { unit, utc } => int64(Some(LogicalType::timestamp(utc, time_unit(unit)))),
        Kind::Fixed { .. } | Kind::Array(_) | Kind::Map(_) | Kind::Record(_) | Kind::Union(_) => {
            (Physical::BYTE_ARRAY, Some(LogicalType::Json), Leaf::Json(node))
        }
    }
}

fn group(
    name: &str,
    repetition: Option<Repetition>,
    logical: Option<LogicalType>,
    fields: Vec<TypePtr>,
) -> Result<TypePtr> {
    if fields.is_empty() {
        return Err(ParquetError::General(format!("{name} has no type but null, more than once")));
    }
    let mut builder = Type::group_type_builder(name).with_logical_type(logical).with_fields(fields);
    if let Some(repetition) = repetition {
        builder = builder.with_repetition(repetition);
    }
    builder.build().map(Arc::new)
}
