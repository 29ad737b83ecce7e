//! The schema that `output.columns` declares. Everything in it may be null.

use s3sink_api::layout::ColumnType;
use s3sink_api::spec::Column;

use super::{Field, Kind, NodeId, Schema, Unit};

pub fn translate(columns: &[Column]) -> Result<Schema, String> {
    let types = columns.iter().map(|column| Ok((column.name.clone(), ColumnType::parse(&column.r#type)?)));
    let mut schema = Schema::default();
    schema.root = add(&mut schema, "Row", &ColumnType::Struct(types.collect::<Result<_, String>>()?))?;
    Ok(schema)
}

fn add(schema: &mut Schema, name: &str, column_type: &ColumnType) -> Result<NodeId, String> {
    let mut nullable = |name: &str, inner| add(schema, name, inner).map(|node| schema.nullable(node));
    let kind = match column_type {
        ColumnType::Boolean => Kind::Boolean,
        &ColumnType::Integer { bits } => Kind::Integer { bits },
        ColumnType::Float => Kind::Float,
        ColumnType::Double => Kind::Double,
        &ColumnType::Decimal { precision, scale } => Kind::Decimal { precision, scale, size: None },
        ColumnType::String => Kind::String,
        ColumnType::Binary => Kind::Bytes,
        ColumnType::Date => Kind::Date,
        ColumnType::Timestamp { digits: 3 } => Kind::Timestamp { unit: Unit::Millis, utc: true },
        ColumnType::Timestamp { digits: 6 } => Kind::Timestamp { unit: Unit::Micros, utc: true },
        ColumnType::Timestamp { .. } => Kind::Timestamp { unit: Unit::Nanos, utc: true },
        ColumnType::Uuid => Kind::Uuid { fixed: false },
        ColumnType::Json => Kind::Json,
        ColumnType::Array(items) => Kind::Array(nullable(name, items)?),
        ColumnType::Map(values) => Kind::Map(nullable(name, values)?),
        ColumnType::Struct(members) => {
            let fields = members.iter().map(|(name, inner)| nullable(name, inner).map(|node| Field::new(name, node)));
            let fields = fields.collect::<Result<_, _>>()?;
            return schema.add_record(name, fields);
        }
    };
    Ok(schema.add(kind))
}
