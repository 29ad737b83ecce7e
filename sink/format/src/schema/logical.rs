//! What a plain value stands for, such as a time or a decimal.
//!
//! A reader gives such a value as the producer wrote it, so that every valid one can be read. `typing` then chooses
//! the type that it is stored as.

use super::{Kind, NodeId, Schema, Unit};

#[derive(Clone, Debug)]
pub struct Logical {
    pub meaning: Meaning,
    /// The type that the first release stored, where that was not the plain one.
    pub first_kind: Option<Kind>,
    /// Kafka Connect stores it as the plain type, as it does all of Debezium's.
    pub is_plain_to_connect: bool,
    /// A decimal whose JSON Schema says that it is a number, and not that Connect has it as bytes.
    pub is_json_number: bool,
}

/// Each variant says which plain types can have it.
#[derive(Clone, Debug, PartialEq)]
pub enum Meaning {
    /// Bytes or a fixed with the unscaled number, or a record with the fields `value` and `scale`. A bound is `None`
    /// if the schema does not state it.
    Decimal { precision: Option<u32>, scale: Option<i32> },
    /// A number of days, ISO 8601 text, or a record of year, month and day.
    Date,
    /// A number of units, or a record of hours, minutes, seconds and nanoseconds.
    TimeOfDay(Unit),
    /// A number of units, ISO 8601 text, or a record of seconds and nanoseconds.
    Timestamp { unit: Unit, utc: bool },
    /// A record of seconds and nanoseconds.
    Duration,
    /// A string, or a fixed of 16 bytes.
    Uuid,
    /// An integer that the source has with this many bits.
    SmallInteger { bits: u8 },
    /// An integer. Each number that has a symbol, with that symbol's position in `first_kind`, sorted.
    Enum(Vec<(i32, u32)>),
}

impl Logical {
    /// One that the first release stored as this type.
    pub fn known(meaning: Meaning, first_kind: Kind) -> Self {
        Self { first_kind: Some(first_kind), ..Self::new(meaning) }
    }

    /// One that the first release stored as its plain type.
    pub fn new(meaning: Meaning) -> Self {
        Self { meaning, first_kind: None, is_plain_to_connect: false, is_json_number: false }
    }

    pub fn date() -> Self {
        Self::known(Meaning::Date, Kind::Date)
    }

    pub fn time_of_day(unit: Unit) -> Self {
        Self::known(Meaning::TimeOfDay(unit), Kind::Time(unit))
    }

    pub fn timestamp(unit: Unit, utc: bool) -> Self {
        Self::known(Meaning::Timestamp { unit, utc }, Kind::Timestamp { unit, utc })
    }
}

impl Schema {
    pub fn logical(&self, node: NodeId) -> Option<&Logical> {
        self.nodes[node].logical.as_deref()
    }

    pub fn set_logical(&mut self, node: NodeId, logical: Option<Logical>) {
        self.nodes[node].logical = logical.map(Box::new);
    }

    pub fn add_logical(&mut self, plain: Kind, logical: Option<Logical>) -> NodeId {
        let node = self.add(plain);
        self.set_logical(node, logical);
        node
    }
}
