//! The one type system that every typed input is translated into: Avro's, with a few more logical types.
//!
//! A typed value is an Avro datum of such a [`Schema`], so each input needs one reader and each output one writer.

mod attributes;
mod columns;
pub mod connect;
pub mod dialect;
mod edited;
mod logical;
mod names;

use std::ops::Index;

use s3sink_api::spec::ConnectOptions;

pub use self::attributes::{attributes, field_id, without};
pub use self::columns::ColumnTypes;
pub use self::logical::{Logical, Meaning};
pub use self::names::{type_name, unique};
use crate::scalar::decimal::MAX_PRECISION;

/// The most types that a schema may be made of.
pub const MAX_NODES: usize = 100_000;
/// The most levels that a schema's definition may have.
pub const MAX_DEPTH: usize = 100;

pub type NodeId = usize;

/// Types refer to one another by position, so they may be shared and recursive.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub nodes: Vec<Node>,
    pub root: NodeId,
    /// Set for `dialect: Connect`, which the writers follow.
    pub connect: Option<ConnectOptions>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub kind: Kind,
    /// The full name of a record, an enum or a fixed.
    pub name: String,
    /// The Avro attributes that mean nothing here, such as `doc`: JSON members, each after a comma.
    pub attributes: String,
    /// Only in the schema that a record is read with, not in the one that it is stored with.
    pub logical: Option<Box<Logical>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Null,
    Boolean,
    /// Of 8, 16, 32 or 64 bits.
    Integer {
        bits: u8,
    },
    Float,
    Double,
    Bytes,
    Fixed {
        size: usize,
    },
    String,
    /// A string that holds one line of JSON.
    Json,
    /// A string, or a fixed of 16 bytes.
    Uuid {
        fixed: bool,
    },
    Enum(Vec<String>),
    /// Bytes, or a fixed of this size.
    Decimal {
        precision: u32,
        scale: u32,
        size: Option<usize>,
    },
    Date,
    Time(Unit),
    Timestamp {
        unit: Unit,
        utc: bool,
    },
    Array(NodeId),
    Map(NodeId),
    Record(RecordType),
    Union(Vec<NodeId>),
}

impl Kind {
    /// The narrowest type for numbers of these digits, whose scale may be negative or above the precision.
    pub fn decimal(precision: u32, scale: i32, size: Option<usize>) -> Self {
        let precision = precision.saturating_add(scale.min(0).unsigned_abs()).max(scale.max(1).unsigned_abs());
        Self::Decimal { precision: precision.min(MAX_PRECISION), scale: scale.max(0).unsigned_abs(), size }
    }

    fn parts(&self) -> Vec<NodeId> {
        match self {
            &Self::Array(inner) | &Self::Map(inner) => vec![inner],
            Self::Union(branches) => branches.clone(),
            Self::Record(record) => record.fields.iter().map(|field| field.node).collect(),
            _ => Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Millis,
    Micros,
    Nanos,
}

impl Unit {
    /// Digits after the second.
    pub fn digits(self) -> u32 {
        match self {
            Self::Millis => 3,
            Self::Micros => 6,
            Self::Nanos => 9,
        }
    }

    pub fn per_second(self) -> i64 {
        1_000_000_000 / self.nanos()
    }

    #[inline]
    pub fn nanos(self) -> i64 {
        match self {
            Self::Millis => 1_000_000,
            Self::Micros => 1_000,
            Self::Nanos => 1,
        }
    }

    /// A number of these as seconds, and the nanoseconds after them.
    #[inline]
    pub fn split(self, number: i64) -> (i64, i64) {
        (number.div_euclid(self.per_second()), number.rem_euclid(self.per_second()) * self.nanos())
    }

    /// The way back, if 64 bits reach that far. What is finer than the unit is cut.
    #[inline]
    pub fn join(self, seconds: i64, nanos: i64) -> Option<i64> {
        (i128::from(seconds) * i128::from(self.per_second()) + i128::from(nanos / self.nanos())).try_into().ok()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RecordType {
    pub fields: Vec<Field>,
    by_name: Vec<usize>,
    /// In JSON it is an array of its fields, as an entry of one of Connect's maps is.
    pub positional: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: String,
    pub node: NodeId,
    /// As for a [`Node`].
    pub attributes: String,
    /// The JSON that stands in for a missing member.
    pub fallback: Option<String>,
    /// It is a map of the JSON members that no other field names. As a record is read, it is the last field.
    pub takes_unnamed: bool,
}

impl Field {
    pub fn new(name: &str, node: NodeId) -> Self {
        Self { name: name.into(), node, attributes: String::new(), fallback: None, takes_unnamed: false }
    }
}

impl RecordType {
    pub fn new(fields: Vec<Field>) -> Result<Self, String> {
        let mut by_name: Vec<usize> = (0..fields.len()).collect();
        by_name.sort_by_key(|&index| &fields[index].name);
        match by_name.windows(2).find(|pair| fields[pair[0]].name == fields[pair[1]].name) {
            Some(pair) => Err(format!("two fields are named {:?}", fields[pair[0]].name)),
            None => Ok(Self { fields, by_name, positional: false }),
        }
    }

    pub fn position(&self, name: &[u8]) -> Option<usize> {
        let found = self.by_name.binary_search_by(|&index| self.fields[index].name.as_bytes().cmp(name));
        found.ok().map(|at| self.by_name[at])
    }

    /// The field that a JSON member of this name goes to.
    pub fn named_position(&self, name: &[u8]) -> Option<usize> {
        self.position(name).filter(|&position| !self.fields[position].takes_unnamed)
    }
}

impl Index<NodeId> for Schema {
    type Output = Kind;

    #[inline]
    fn index(&self, node: NodeId) -> &Kind {
        &self.nodes[node].kind
    }
}

impl Schema {
    pub fn node(&self, node: NodeId) -> &Node {
        &self.nodes[node]
    }

    pub fn add(&mut self, kind: Kind) -> NodeId {
        self.add_named("", kind)
    }

    pub fn add_named(&mut self, name: &str, kind: Kind) -> NodeId {
        self.nodes.push(Node { kind, name: name.into(), attributes: String::new(), logical: None });
        self.nodes.len() - 1
    }

    pub fn add_record(&mut self, name: &str, fields: Vec<Field>) -> Result<NodeId, String> {
        Ok(self.add_named(name, Kind::Record(RecordType::new(fields)?)))
    }

    /// The union of null, as its first branch, and this type.
    pub fn nullable(&mut self, node: NodeId) -> NodeId {
        let branches = match &self[node] {
            Kind::Null => return node,
            Kind::Union(branches) if branches.iter().any(|&branch| self[branch] == Kind::Null) => return node,
            Kind::Union(branches) => branches.clone(),
            _ => vec![node],
        };
        let null = self.add(Kind::Null);
        self.add(Kind::Union([null].into_iter().chain(branches).collect()))
    }

    /// The other branch of a union of null and one type. Any other type is itself.
    pub fn not_null(&self, node: NodeId) -> NodeId {
        let Kind::Union(branches) = &self[node] else { return node };
        let mut others = branches.iter().filter(|&&branch| self[branch] != Kind::Null);
        if let (Some(&only), None) = (others.next(), others.next()) { only } else { node }
    }

    /// For each type, whether it is one of these or has one inside it.
    pub fn holders(&self, held: &[NodeId]) -> Vec<bool> {
        let mut parents = vec![Vec::new(); self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            node.kind.parts().into_iter().for_each(|part| parents[part].push(id));
        }
        let (mut holds, mut waiting) = (vec![false; self.nodes.len()], held.to_vec());
        while let Some(node) = waiting.pop() {
            holds[node] = true;
            waiting.append(&mut parents[node]);
        }
        holds
    }

    /// The types in an order that depends on the schema's shape alone, and not on how it was translated.
    pub fn depth_first(&self) -> Vec<NodeId> {
        let (mut order, mut is_seen, mut waiting) = (Vec::new(), vec![false; self.nodes.len()], vec![self.root]);
        while let Some(node) = waiting.pop() {
            if !std::mem::replace(&mut is_seen[node], true) {
                order.push(node);
                waiting.extend(self[node].parts().into_iter().rev());
            }
        }
        order
    }

    pub fn add_nullable(&mut self, kind: Kind) -> NodeId {
        let node = self.add(kind);
        self.nullable(node)
    }

    /// Copies in all of another schema, and gives the new place of one of its types.
    pub fn import(&mut self, other: &Schema, node: NodeId) -> NodeId {
        let shift = self.nodes.len();
        self.nodes.extend_from_slice(&other.nodes);
        for node in &mut self.nodes[shift..] {
            match &mut node.kind {
                Kind::Array(inner) | Kind::Map(inner) => *inner += shift,
                Kind::Union(branches) => branches.iter_mut().for_each(|branch| *branch += shift),
                Kind::Record(record) => record.fields.iter_mut().for_each(|field| field.node += shift),
                _ => {}
            }
        }
        node + shift
    }

    /// Roughly.
    pub fn memory_bytes(&self) -> usize {
        let field = |field: &Field| size_of::<Field>() + 16 + field.name.len() + field.attributes.len();
        let inner = |kind: &Kind| match kind {
            Kind::Record(record) => record.fields.iter().map(field).sum(),
            Kind::Enum(symbols) => symbols.iter().map(|symbol| size_of::<String>() + symbol.len()).sum(),
            _ => 0,
        };
        let logical = |logical: &Logical| size_of::<Logical>() + logical.first_kind.as_ref().map_or(0, inner);
        let node = |node: &Node| {
            node.name.len() + node.attributes.len() + inner(&node.kind) + node.logical.as_deref().map_or(0, logical)
        };
        size_of_val(&self.nodes[..]) + self.nodes.iter().map(node).sum::<usize>()
    }

    /// For translators to call as they go down.
    pub fn check_limits(&self, depth: usize) -> Result<(), String> {
        if depth > MAX_DEPTH || self.nodes.len() > MAX_NODES {
            return Err(format!("it has more than {MAX_DEPTH} levels or {MAX_NODES} types"));
        }
        Ok(())
    }
}

/// FNV-1a in 128 bits: a name for a schema's text that every release computes alike.
pub fn fingerprint(text: &[u8]) -> u128 {
    const BASIS: u128 = 0x6C62_272E_07BB_0142_62B8_2175_6295_C58D;
    const PRIME: u128 = (1 << 88) + 0x13B;
    text.iter().fold(BASIS, |hash, &byte| (hash ^ u128::from(byte)).wrapping_mul(PRIME))
}
