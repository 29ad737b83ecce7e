//! Iceberg's types, and their JSON.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "struct", rename_all = "kebab-case")]
pub struct TableSchema {
    #[serde(rename = "schema-id", default)]
    pub id: i32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub identifier_field_ids: Vec<i32>,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Field {
    pub id: i32,
    pub name: String,
    pub required: bool,
    #[serde(rename = "type")]
    pub kind: Type,
    /// Such as `doc`, which a new schema must keep.
    #[serde(flatten)]
    pub others: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Boolean,
    Int,
    Long,
    Float,
    Double,
    Decimal {
        precision: u32,
        scale: u32,
    },
    Date,
    /// In microseconds, as are timestamps.
    Time,
    Timestamp {
        utc: bool,
    },
    String,
    Uuid,
    Fixed(usize),
    Binary,
    Struct(Vec<Field>),
    List(Box<Field>),
    /// The key and the value.
    Map(Box<[Field; 2]>),
    /// One that format 2 does not have.
    Unknown(String),
}

const NAMED: [(&str, Type); 12] = [
    ("boolean", Type::Boolean),
    ("int", Type::Int),
    ("long", Type::Long),
    ("float", Type::Float),
    ("double", Type::Double),
    ("date", Type::Date),
    ("time", Type::Time),
    ("timestamp", Type::Timestamp { utc: false }),
    ("timestamptz", Type::Timestamp { utc: true }),
    ("string", Type::String),
    ("uuid", Type::Uuid),
    ("binary", Type::Binary),
];

impl Field {
    pub fn new(id: i32, name: &str, required: bool, kind: Type) -> Self {
        Self { id, name: name.into(), required, kind, others: Map::new() }
    }
}

impl Type {
    /// The most digits that a decimal has.
    pub const MAX_PRECISION: u32 = 38;
    /// Up to this precision a decimal is a whole number in Parquet, and in a row on its way there.
    pub(super) const LONG_PRECISION: u32 = 18;

    /// The fields of a struct, the element of a list, or the key and the value of a map.
    pub fn parts(&self) -> &[Field] {
        match self {
            Self::Struct(fields) => fields,
            Self::List(element) => std::slice::from_ref(element),
            Self::Map(entry) => &**entry,
            _ => &[],
        }
    }

    pub(super) fn parts_mut(&mut self) -> &mut [Field] {
        match self {
            Self::Struct(fields) => fields,
            Self::List(element) => std::slice::from_mut(element),
            Self::Map(entry) => &mut **entry,
            _ => &mut [],
        }
    }

    fn named(name: &str) -> Option<Self> {
        if let Some(size) = name.strip_prefix("fixed[") {
            return size
                .strip_suffix(']')?
                .trim()
                .parse::<u16>()
                .ok()
                .filter(|&size| size > 0)
                .map(|size| Self::Fixed(size.into()));
        }
        if let Some(numbers) = name.strip_prefix("decimal(") {
            let (precision, scale) = numbers.strip_suffix(')')?.split_once(',')?;
            let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            let is_valid = (1..=Self::MAX_PRECISION).contains(&precision) && scale <= precision;
            return is_valid.then_some(Self::Decimal { precision, scale });
        }
        NAMED.into_iter().find(|(known, _)| *known == name).map(|(_, kind)| kind)
    }
}

/// As in SQL for a nested type, and otherwise as in the JSON.
impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(formatter, "decimal({precision}, {scale})"),
            Self::Fixed(size) => write!(formatter, "fixed[{size}]"),
            Self::Unknown(name) => formatter.write_str(name),
            Self::List(element) => write!(formatter, "list<{}>", element.kind),
            Self::Map(entry) => write!(formatter, "map<{}, {}>", entry[0].kind, entry[1].kind),
            Self::Struct(fields) => {
                let fields = Vec::from_iter(fields.iter().map(|field| format!("{}: {}", field.name, field.kind)));
                write!(formatter, "struct<{}>", fields.join(", "))
            }
            _ => formatter.write_str(NAMED.into_iter().find(|(_, kind)| kind == self).map_or("", |(name, _)| name)),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Spelled {
    Name(String),
    Nested(Nested),
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "kebab-case")]
enum Nested {
    Struct { fields: Vec<Field> },
    List { element_id: i32, element_required: bool, element: Type },
    Map { key_id: i32, key: Type, value_id: i32, value_required: bool, value: Type },
}

impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.clone() {
            Self::Struct(fields) => Nested::Struct { fields },
            Self::List(it) => Nested::List { element_id: it.id, element_required: it.required, element: it.kind },
            Self::Map(entry) => {
                let [key, Field { id: value_id, required: value_required, kind: value, .. }] = *entry;
                Nested::Map { key_id: key.id, key: key.kind, value_id, value_required, value }
            }
            primitive => return serializer.collect_str(&primitive),
        }
        .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match Spelled::deserialize(deserializer)? {
            Spelled::Name(name) => Self::named(&name).unwrap_or(Self::Unknown(name)),
            Spelled::Nested(Nested::Struct { fields }) => Self::Struct(fields),
            Spelled::Nested(Nested::List { element_id, element_required, element }) => {
                Self::List(Field::new(element_id, "element", element_required, element).into())
            }
            Spelled::Nested(Nested::Map { key_id, key, value_id, value_required, value }) => Self::Map(Box::new([
                Field::new(key_id, "key", true, key),
                Field::new(value_id, "value", value_required, value),
            ])),
        })
    }
}
