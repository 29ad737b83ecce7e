//! A value whose objects and arrays are taken apart on demand.

mod change;
mod datum;
mod json;
mod open;
mod prototype;
mod sparse;

use std::collections::HashMap;

use crate::datum::{DatumReader, Value, push_bytes};
use crate::error::ValueError;
use crate::json::{JsonReader, JsonString};
use crate::schema::{Kind, NodeId, Schema};
use crate::short::same_bytes;

/// A node's place in its tree.
pub type At = u32;

/// The types that every tree's schema begins with.
pub const STRING: NodeId = 0;
pub const BYTES: NodeId = 1;
pub const BOOLEAN: NodeId = 2;

/// No node, or no type.
const NONE: u32 = u32::MAX;
/// Nodes take 20 MiB by then.
const MAX_NODES: usize = 500_000;
/// What steps may make beyond four times the value's size. It keeps a small record from taking a large one's memory.
const GROWTH_BYTES: usize = 4 << 20;
/// Spans from here on lie in the bytes that steps have made.
const MADE: u32 = 1 << 31;

pub struct Tree<'a> {
    pub root: At,
    /// It has the value's types and those that steps make.
    pub schema: &'a Schema,
    pub mode: Mode,
    /// Its nodes are reached only through [`Self::each_found`].
    pub is_sparse: bool,
    source: &'a [u8],
    most_made_bytes: usize,
    storage: &'a mut Storage,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Json,
    Typed,
    Prototype,
}

/// What is reused from one tree to the next.
#[derive(Default)]
pub struct Storage {
    nodes: Vec<Node>,
    is_glancing: bool,
    /// What the nodes held that a glance has opened.
    opened: Vec<(At, Content)>,
    made: Vec<u8>,
    /// For each field of the records that are being written, its node.
    slots: Vec<At>,
    /// In a prototype, the names that renamed fields had.
    first_names: HashMap<At, Name>,
    cuts: Vec<sparse::Cut>,
    /// Where the members that `partitionBy` needs begin, in what a sparse tree has written.
    routed: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Node {
    name: Name,
    content: Content,
    next: At,
    /// Its type, which may be a union, and its branch of that. Plain JSON and the objects that steps make have neither.
    declared: u32,
    actual: u32,
    /// In a prototype, whether it may be null or missing.
    is_nullable: bool,
    /// It is the map of those members of a JSON object that its record does not name.
    is_inline: bool,
    /// It is an object that a step has made.
    is_made: bool,
}

#[derive(Clone, Copy)]
enum Name {
    Json {
        raw: Span,
        is_escaped: bool,
    },
    Text(Span),
    Field {
        record: u32,
        index: u32,
    },
    /// In a prototype, an element that some path names.
    Position(u32),
    /// An element, or in a prototype all the entries that no path names.
    Other,
}

#[derive(Clone, Copy)]
enum Content {
    /// It stays in its parent's list, and is passed over.
    Removed,
    Null,
    Json(Span),
    Datum(Span),
    /// In a prototype, any value of its type.
    Any,
    /// These have their first part.
    Object(At),
    Array(At),
    /// Only in a prototype. A value is one of the branches.
    Union(At),
}

#[derive(Clone, Copy)]
struct Span {
    start: u32,
    end: u32,
}

/// What an opened node is.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Object,
    Array,
    Union,
    Leaf,
}

/// Goes through the parts of a node, which may change meanwhile.
pub struct Parts(At);

impl Parts {
    #[inline]
    pub fn next(&mut self, tree: &Tree<'_>) -> Option<At> {
        loop {
            let (at, node) = (self.0, tree.storage.nodes.get(self.0 as usize)?);
            self.0 = node.next;
            if !matches!(node.content, Content::Removed) {
                return Some(at);
            }
        }
    }

    /// Passes over the members that have none of these names. With no names given, it passes over none.
    #[inline(always)]
    pub fn next_among(&mut self, tree: &Tree<'_>, names: Option<&[String]>) -> Option<At> {
        let Some(names) = names else { return self.next(tree) };
        loop {
            let (at, node) = (self.0, tree.storage.nodes.get(self.0 as usize)?);
            self.0 = node.next;
            let is_among = names.iter().any(|name| tree.has_name(node, name)) || node.is_inline;
            if is_among && !matches!(node.content, Content::Removed) {
                return Some(at);
            }
        }
    }
}

impl Node {
    #[inline(always)]
    fn new(name: Name, content: Content) -> Self {
        Self {
            name,
            content,
            next: NONE,
            declared: NONE,
            actual: NONE,
            is_nullable: false,
            is_inline: false,
            is_made: false,
        }
    }
}

impl<'a> Tree<'a> {
    pub fn first_types() -> Schema {
        let mut schema = Schema::default();
        [Kind::String, Kind::Bytes, Kind::Boolean].into_iter().for_each(|kind| _ = schema.add(kind));
        schema
    }

    /// Checks the syntax of JSON. A datum must be one of `schema`, which is otherwise one that has the first types.
    pub fn of(value: Value<'a>, schema: &'a Schema, mode: Mode, storage: &'a mut Storage) -> Result<Self, ValueError> {
        storage.reset(Content::Null);
        let mut tree =
            Self { root: 0, schema, mode, is_sparse: false, source: &[], most_made_bytes: usize::MAX, storage };
        match value {
            Value::Null => {}
            Value::Text(text) => tree.set_text(0, text)?,
            Value::Bytes(bytes) => tree.set_datum(0, BYTES, |out| push_bytes(bytes, out))?,
            Value::Json(text) => {
                tree.source = text;
                tree.node_mut(0).content = Content::Json(Span { start: 0, end: text.len() as u32 });
                if tree.open(0)? == Shape::Leaf {
                    let mut reader = JsonReader::new(text);
                    reader.skip(0).and_then(|()| reader.finish())?;
                }
            }
            Value::Typed(datum) => {
                tree.source = datum.bytes;
                let whole = Span { start: 0, end: datum.bytes.len() as u32 };
                *tree.node_mut(0) = open::whole_datum(schema, datum.node, datum.bytes, whole)?;
            }
        }
        tree.most_made_bytes = most_made_bytes(tree.source.len() + tree.storage.made.len());
        Ok(tree)
    }

    /// For what comes from the record's key or headers.
    pub fn allow_growth(&mut self, bytes: usize) {
        self.most_made_bytes += bytes;
    }

    #[inline]
    fn node(&self, at: At) -> &Node {
        &self.storage.nodes[at as usize]
    }

    #[inline]
    fn node_mut(&mut self, at: At) -> &mut Node {
        &mut self.storage.nodes[at as usize]
    }

    #[inline]
    fn bytes(&self, span: Span) -> &[u8] {
        span.of(self.source, &self.storage.made)
    }

    /// `None` for plain JSON, for null, and for an object that a step has made.
    #[inline]
    pub fn type_of(&self, at: At) -> Option<NodeId> {
        let node = self.node(at);
        (node.actual != NONE && !matches!(node.content, Content::Null)).then_some(node.actual as NodeId)
    }

    #[inline]
    pub fn kind(&self, at: At) -> Option<&'a Kind> {
        self.type_of(at).map(|node| &self.schema[node])
    }

    /// The types that it may have, but for null. Plain JSON has none.
    pub fn declared_kinds(&self, at: At) -> impl Iterator<Item = &'a Kind> + use<'a> {
        let (schema, declared) = (self.schema, self.node(at).declared);
        let own = schema.nodes.get(declared as usize).map(|node| &node.kind);
        let branches = if let Some(Kind::Union(branches)) = own { &branches[..] } else { &[] };
        let kinds = own.into_iter().chain(branches.iter().map(move |&branch| &schema[branch]));
        kinds.filter(|kind| !matches!(kind, Kind::Null | Kind::Union(_)))
    }

    /// The first byte of its JSON text, if it is JSON.
    #[inline]
    pub fn json_start(&self, at: At) -> Option<u8> {
        let is_json = || self.kind(at).is_none_or(|kind| *kind == Kind::Json);
        match self.node(at).content {
            Content::Json(span) => self.bytes(span).first().copied(),
            Content::Object(_) if is_json() => Some(b'{'),
            Content::Array(_) if is_json() => Some(b'['),
            _ => None,
        }
    }

    #[inline]
    pub fn is_null(&self, at: At) -> bool {
        matches!(self.node(at).content, Content::Null) || self.json_start(at) == Some(b'n')
    }

    /// The value is null as that of a tombstone is, and not as the JSON text `null`.
    pub fn is_tombstone(&self) -> bool {
        matches!(self.node(self.root).content, Content::Null)
    }

    /// Whether it is an object with a type, or one that a step has made and that is to get one.
    pub fn is_record(&self, at: At) -> bool {
        let node = self.node(at);
        (node.is_made && self.mode != Mode::Json) || matches!(self.kind(at), Some(Kind::Record(_)))
    }

    pub fn is_inline(&self, at: At) -> bool {
        self.node(at).is_inline
    }

    pub fn is_nullable(&self, at: At) -> bool {
        self.node(at).is_nullable
    }

    pub fn make_nullable(&mut self, at: At, is_nullable: bool) {
        self.node_mut(at).is_nullable |= is_nullable;
    }

    pub fn datum(&self, at: At) -> Option<DatumReader<'_>> {
        if let Content::Datum(span) = self.node(at).content { Some(DatumReader(self.bytes(span))) } else { None }
    }

    /// Those of a node that is not open are none.
    #[inline]
    pub fn parts(&self, at: At) -> Parts {
        match self.node(at).content {
            Content::Object(first) | Content::Array(first) | Content::Union(first) => Parts(first),
            _ => Parts(NONE),
        }
    }

    #[inline(always)]
    pub fn is_named(&self, at: At, name: &str) -> bool {
        self.has_name(self.node(at), name)
    }

    /// Nearly always the lengths decide.
    #[inline(always)]
    fn has_name(&self, node: &Node, name: &str) -> bool {
        match node.name {
            Name::Json { raw, is_escaped: false } if (raw.end - raw.start) as usize != name.len() => false,
            _ => self.spells(&node.name, name),
        }
    }

    fn spells(&self, own: &Name, name: &str) -> bool {
        match *own {
            Name::Json { raw, is_escaped } => JsonString::new(self.bytes(raw), is_escaped).is(name),
            Name::Position(_) | Name::Other => false,
            plain => same_bytes(self.plain_name(plain), name.as_bytes()),
        }
    }

    pub fn push_name(&self, at: At, out: &mut Vec<u8>) {
        match self.node(at).name {
            Name::Json { raw, is_escaped } => JsonString::new(self.bytes(raw), is_escaped).push_text(out),
            plain => out.extend_from_slice(self.plain_name(plain)),
        }
    }

    /// Of any member but one of JSON text.
    #[inline]
    fn plain_name(&self, name: Name) -> &[u8] {
        match name {
            Name::Text(span) => self.bytes(span),
            Name::Field { record, index } => match &self.schema[record as NodeId] {
                Kind::Record(record) => record.fields[index as usize].name.as_bytes(),
                _ => &[],
            },
            _ => &[],
        }
    }

    /// The position of the element that is found after `index` others. In a prototype, one may stand for many.
    #[inline]
    pub fn position(&self, at: At, index: usize) -> Option<usize> {
        match self.node(at).name {
            Name::Position(position) => Some(position as usize),
            _ => (self.mode != Mode::Prototype).then_some(index),
        }
    }

    /// Calls `look`, and forgets what that has opened, since an opened object is written without its white space.
    pub fn glance<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        let count = self.storage.nodes.len();
        self.storage.is_glancing = self.mode != Mode::Prototype;
        let seen = look(self);
        let Storage { nodes, opened, is_glancing, .. } = &mut *self.storage;
        if std::mem::take(is_glancing) {
            opened.drain(..).rev().for_each(|(at, content)| nodes[at as usize].content = content);
            nodes.truncate(count);
        }
        seen
    }
}

impl Storage {
    #[inline]
    fn reset(&mut self, root: Content) {
        self.nodes.clear();
        self.made.clear();
        self.slots.clear();
        self.opened.clear();
        self.cuts.clear();
        self.routed.clear();
        self.nodes.push(Node::new(Name::Other, root));
    }
}

fn most_made_bytes(value_bytes: usize) -> usize {
    GROWTH_BYTES + 4 * value_bytes
}

impl Span {
    /// With all the bytes after it.
    #[inline]
    fn and_beyond<'b>(self, source: &'b [u8], made: &'b [u8]) -> &'b [u8] {
        self.start.checked_sub(MADE).map_or_else(|| &source[self.start as usize..], |start| &made[start as usize..])
    }

    #[inline]
    fn of<'b>(self, source: &'b [u8], made: &'b [u8]) -> &'b [u8] {
        match self.start.checked_sub(MADE) {
            None => &source[self.start as usize..self.end as usize],
            Some(start) => &made[start as usize..(self.end - MADE) as usize],
        }
    }
}

#[inline(always)]
fn push(nodes: &mut Vec<Node>, node: Node) -> Result<At, ValueError> {
    if nodes.len() >= MAX_NODES {
        std::hint::cold_path();
        return Err(ValueError::new(format_args!("has more than {MAX_NODES} fields and elements where paths lead")));
    }
    nodes.push(node);
    Ok(nodes.len() as At - 1)
}
