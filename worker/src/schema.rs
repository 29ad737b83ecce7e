//! The one type system that every typed input is translated into: Avro's, with a few more logical types.
//!
//! A typed value is an Avro datum of such a [`Schema`], so each input needs one reader and each output one writer.

pub mod avro;
pub mod avro_text;
pub mod columns;
pub mod connect;
pub mod dialect;
pub mod json_schema;
pub mod protobuf;

use std::ops::Index;

use s3sink_api::spec::ConnectOptions;

/// The most types that a schema may be made of.
const MAX_NODES: usize = 100_000;
/// The most levels that a schema's definition may have.
const MAX_DEPTH: usize = 100;

pub type NodeId = usize;

/// Types refer to one another by position, so they may be shared and recursive.
#[derive(Clone, Debug, Default)]
pub struct Schema {
    nodes: Vec<Node>,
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
        10_i64.pow(self.digits())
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
}

impl Field {
    pub fn new(name: &str, node: NodeId) -> Self {
        Self { name: name.into(), node, attributes: String::new(), fallback: None }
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
        self.nodes.push(Node { kind, name: name.into(), attributes: String::new() });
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
        self.nodes
            .iter()
            .map(|node| size_of::<Node>() + node.name.len() + node.attributes.len() + inner(&node.kind))
            .sum()
    }

    /// For translators to call as they go down.
    fn check_limits(&self, depth: usize) -> Result<(), String> {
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
