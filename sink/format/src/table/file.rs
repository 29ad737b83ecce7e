//! A table's schema as Parquet has it, with the field ids and the types that Iceberg prescribes.

use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::{Type as ParquetType, TypePtr};

use super::types::{Field, Type};
use crate::compression::Codec;
use crate::parquet::{Leaf, MAX_COLUMNS, Parquet, Shred, decimal_width};

/// The most digits in 32 bits.
const INT_PRECISION: u32 = 9;

/// Without the columns that no row can fill, which readers then take for null.
pub fn storable(fields: &[Field]) -> Result<Vec<Field>, String> {
    let mut kept = Vec::new();
    for field in fields {
        match storable_type(&field.kind)? {
            Some(kind) => kept.push(Field::new(field.id, &field.name, field.required, kind)),
            None if field.required => {
                return Err(format!(
                    "requires {}, and the sink cannot write {:.60}",
                    field.name,
                    field.kind.to_string()
                ));
            }
            None => {}
        }
    }
    Ok(kept)
}

fn storable_type(kind: &Type) -> Result<Option<Type>, String> {
    let with = |part: &Field| {
        Ok::<_, String>(storable_type(&part.kind)?.map(|kind| Field::new(part.id, &part.name, part.required, kind)))
    };
    Ok(match kind {
        Type::Unknown(_) => None,
        Type::Struct(fields) => Some(storable(fields)?).filter(|fields| !fields.is_empty()).map(Type::Struct),
        Type::List(element) => with(element)?.map(|element| Type::List(element.into())),
        Type::Map(entry) if entry[0].kind != Type::String => None,
        Type::Map(entry) => with(&entry[1])?.map(|value| Type::Map(Box::new([entry[0].clone(), value]))),
        primitive => Some(primitive.clone()),
    })
}

/// For fields that are [`storable`].
pub fn file_type(schema_id: i32, fields: &[Field], codec: Codec, name_suffix: &str) -> Result<Parquet, String> {
    let mapped = Mapper { lists: 0, columns: 0 }.fields(fields).and_then(|(types, shreds)| {
        Ok((Arc::new(ParquetType::group_type_builder("table").with_fields(types).build()?), Shred::Group(shreds)))
    });
    let (root, shred) = mapped.map_err(|error| error.to_string())?;
    Ok(Parquet::of_table(format!("table.{schema_id}"), root, shred, codec, name_suffix))
}

struct Mapper {
    lists: u8,
    columns: usize,
}

impl Mapper {
    fn fields(&mut self, fields: &[Field]) -> Result<(Vec<TypePtr>, Vec<Shred>)> {
        fields.iter().map(|field| self.field(field)).collect()
    }

    fn field(&mut self, field: &Field) -> Result<(TypePtr, Shred)> {
        let first = self.columns;
        let repetition = if field.required { Repetition::REQUIRED } else { Repetition::OPTIONAL };
        let group = ParquetType::group_type_builder(&field.name).with_repetition(repetition).with_id(Some(field.id));
        let (built, shred) = match &field.kind {
            Type::Struct(fields) => {
                let (types, shreds) = self.fields(fields)?;
                (group.with_fields(types).build()?, Shred::Group(shreds))
            }
            kind @ (Type::List(_) | Type::Map(_)) => {
                let (logical, middle) = if matches!(kind, Type::List(_)) {
                    (LogicalType::List, "list")
                } else {
                    (LogicalType::Map, "key_value")
                };
                self.lists += 1;
                let (types, shreds) = self.fields(kind.parts())?;
                let shred =
                    Shred::List { item: Shred::Group(shreds).into(), depth: self.lists, columns: first..self.columns };
                self.lists -= 1;
                let middle =
                    ParquetType::group_type_builder(middle).with_repetition(Repetition::REPEATED).with_fields(types);
                (group.with_logical_type(Some(logical)).with_fields(vec![middle.build()?.into()]).build()?, shred)
            }
            _ => self.leaf(field, repetition)?,
        };
        let optional =
            |inner: Shred| Shred::Optional { null_branch: Some(0), inner: inner.into(), columns: first..self.columns };
        Ok((built.into(), if field.required { shred } else { optional(shred) }))
    }

    fn leaf(&mut self, field: &Field, repetition: Repetition) -> Result<(ParquetType, Shred)> {
        self.columns += 1;
        if self.columns > MAX_COLUMNS {
            return Err(ParquetError::General(format!("it has more than {MAX_COLUMNS} columns")));
        }
        let (leaf, logical) = match field.kind {
            Type::Boolean => (Leaf::Fixed(1), None),
            Type::Int => (Leaf::Int32, None),
            Type::Long => (Leaf::Int64, None),
            Type::Float => (Leaf::Float, None),
            Type::Double => (Leaf::Double, None),
            Type::Date => (Leaf::Int32, Some(LogicalType::Date)),
            Type::Time => (Leaf::Int64, Some(LogicalType::time(false, TimeUnit::MICROS))),
            Type::Timestamp { utc } => (Leaf::Int64, Some(LogicalType::timestamp(utc, TimeUnit::MICROS))),
            Type::String => (Leaf::Bytes, Some(LogicalType::String)),
            Type::Uuid => (Leaf::Fixed(16), Some(LogicalType::Uuid)),
            Type::Fixed(size) => (Leaf::Fixed(size), None),
            Type::Decimal { precision, scale } => {
                let leaf = match precision {
                    ..=INT_PRECISION => Leaf::Int32,
                    _ if precision <= Type::LONG_PRECISION => Leaf::Int64,
                    _ => Leaf::Decimal { size: None, width: decimal_width(precision) },
                };
                (leaf, Some(LogicalType::decimal(scale as i32, precision as i32)))
            }
            _ => (Leaf::Bytes, None),
        };
        let (physical, length) = match leaf {
            _ if field.kind == Type::Boolean => (Physical::BOOLEAN, None),
            Leaf::Int32 => (Physical::INT32, None),
            Leaf::Int64 => (Physical::INT64, None),
            Leaf::Float => (Physical::FLOAT, None),
            Leaf::Double => (Physical::DOUBLE, None),
            Leaf::Fixed(width) | Leaf::Decimal { width, .. } => (Physical::FIXED_LEN_BYTE_ARRAY, Some(width as i32)),
            _ => (Physical::BYTE_ARRAY, None),
        };
        let mut builder = ParquetType::primitive_type_builder(&field.name, physical)
            .with_repetition(repetition)
            .with_logical_type(logical)
            .with_length(length.unwrap_or(-1))
            .with_id(Some(field.id));
        if let Type::Decimal { precision, scale } = field.kind {
            builder = builder.with_precision(precision as i32).with_scale(scale as i32);
        }
        Ok((builder.build()?, Shred::Leaf { column: self.columns - 1, leaf }))
    }
}
