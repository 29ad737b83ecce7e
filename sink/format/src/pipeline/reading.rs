//! One schema, compiled: the way from a record's bytes to the datum that is stored.

use std::collections::HashSet;
use std::sync::Arc;

use crate::avro::Defaults;
use crate::cache::MemorySize;
use crate::datum::{self, Datum, DatumReader, Scratch, Value, push_bytes};
use crate::error::ValueError;
use crate::json::{self, JsonConverter};
use crate::protobuf::{Messages, Occurrence};
use crate::schema::{self, Kind, Meaning, NodeId, Schema};
use crate::typing::{Conversion, Typing};

/// The type that a key or a value is stored as.
pub struct StoredType {
    /// Names it in the ledger.
    pub id: String,
    /// Names it among all topics, in which one id may mean different schemas.
    pub cache_key: String,
    pub schema: Arc<Schema>,
    pub root: NodeId,
    /// It has text in place of another type, for a value that does not fit.
    pub has_misfit: bool,
}

impl StoredType {
    pub fn value<'a>(&'a self, bytes: &'a [u8]) -> Value<'a> {
        Value::Typed(Datum { schema: &self.schema, node: self.root, bytes })
    }
}

#[derive(Clone)]
pub enum Encoding {
    Avro,
    /// Confluent's serializers write a value that is only bytes with no length before it.
    BareBytes,
    Protobuf(Arc<Messages>),
    Json,
    /// JSON that stays text, so its schema is not looked at.
    JsonText,
}

pub struct Reading {
    pub encoding: Encoding,
    /// The other message that a Protobuf record's indexes may mean.
    pub rival: Option<Box<Reading>>,
    source: Arc<Schema>,
    defaults: Defaults,
    typing: Typing,
    conversion: Conversion,
    fingerprint: u128,
    pub whole: StoredType,
    /// An Avro schema that is a union at the top stands for several kinds of record, each stored as a type of its own.
    branches: Vec<StoredType>,
}

/// Working space for a datum as it is read, and as it is stored.
#[derive(Default)]
pub struct Datums {
    read: Vec<u8>,
    stored: Vec<u8>,
    protobuf: Vec<Occurrence>,
}

impl Reading {
    /// `fingerprint` tells the schema from others of this `id`.
    pub fn new(id: String, fingerprint: u128, source: Schema, encoding: Encoding, typing: Typing) -> Self {
        Self::build(id, fingerprint, source.in_dialect(typing.connect), encoding, typing, &[])
    }

    /// Sorts the misfits. Several of them take in all types of their kinds, since each set has objects of its own, and
    /// there could otherwise be one for every combination. Plain numbers are left alone: two unsigned hashes must not turn
    /// every id and count into text.
    pub fn widen(&self, misfits: &mut Vec<NodeId>) {
        if misfits.len() > 1 {
            let kind = |node| self.source.logical(node).map(|logical| std::mem::discriminant(&logical.meaning));
            let kinds: HashSet<_> = misfits.iter().filter_map(|&node| kind(node)).collect();
            misfits.extend(
                (0..self.source.nodes.len()).filter(|&node| kind(node).is_some_and(|own| kinds.contains(&own))),
            );
        }
        misfits.sort_unstable();
        misfits.dedup();
    }

    /// The same with these types, which are sorted, as text.
    pub fn with_text(&self, misfits: &[NodeId]) -> Self {
        let mut source = Schema::clone(&self.source);
        let order =
            source.depth_first().into_iter().enumerate().filter(|(_, node)| misfits.binary_search(node).is_ok());
        let places: Vec<u8> = order.flat_map(|(place, _)| (place as u32).to_le_bytes()).collect();
        let id = format!("{}{MISFIT_MARK}{:016x}", self.whole.id, schema::fingerprint(&places) as u64);
        // A plain type has misfits only as a JSON number, which is then kept as it is spelled.
        for &node in misfits.iter().filter(|&&node| self.source.logical(node).is_none()) {
            source.nodes[node].kind = Kind::Json;
        }
        Self::build(id, self.fingerprint, source, self.encoding.clone(), self.typing, misfits)
    }

    fn build(
        id: String,
        fingerprint: u128,
        source: Schema,
        encoding: Encoding,
        typing: Typing,
        as_text: &[NodeId],
    ) -> Self {
        let source = Arc::new(source);
        let conversion = Conversion::new(source.clone(), typing, as_text);
        // An enum is text anyway.
        let has_misfit =
            as_text.iter().any(|&node| source.logical(node).is_none_or(|it| !matches!(it.meaning, Meaning::Enum(_))));
        let stored = |id: String, root| {
            let cache_key = format!("{id}@{fingerprint:x}");
            StoredType { id, cache_key, schema: conversion.stored.clone(), root, has_misfit }
        };
        let branches = match &source[source.root] {
            Kind::Union(roots) => {
                roots.iter().enumerate().map(|(index, &root)| stored(format!("{id}.{index}"), root)).collect()
            }
            _ => Vec::new(),
        };
        let (whole, defaults) = (stored(id, source.root), Defaults::of(&source));
        Self { encoding, rival: None, defaults, source, typing, conversion, fingerprint, whole, branches }
    }

    /// The name of the record or the message.
    pub fn name(&self) -> &str {
        &self.source.node(self.source.root).name
    }

    /// Checks the body and converts it, for [`Self::stored`] to give. That is of no use if this leaves any misfits.
    #[inline]
    pub fn decode(&self, body: &[u8], datums: &mut Datums, scratch: &mut Scratch) -> Result<(), ValueError> {
        let (schema, out) = (&*self.source, &mut datums.read);
        scratch.misfits.clear();
        out.clear();
        match &self.encoding {
            Encoding::Avro => {
                datum::check(schema, body, scratch)?;
                if !self.defaults.is_empty() {
                    self.defaults.fill(schema, schema.root, &mut DatumReader(body), out)?;
                }
            }
            Encoding::BareBytes => push_bytes(body, out),
            Encoding::Protobuf(messages) => messages.convert(body, scratch, &mut datums.protobuf, out)?,
            Encoding::Json | Encoding::JsonText => {
                JsonConverter { schema, columns: None, finding: None, scratch, out }
                    .convert(json::checked_text(body).map_err(ValueError::new)?)?;
            }
        }
        if self.conversion.is_empty() {
            return Ok(());
        }
        self.conversion.apply(self.as_read(body, &datums.read), &mut datums.stored, &mut scratch.misfits)
    }

    #[inline]
    pub fn stored<'r>(&'r self, body: &'r [u8], datums: &'r Datums) -> Result<(&'r StoredType, &'r [u8]), ValueError> {
        let mut input =
            DatumReader(if self.conversion.is_empty() { self.as_read(body, &datums.read) } else { &datums.stored });
        let stored = if self.branches.is_empty() { &self.whole } else { input.choice(&self.branches)? };
        Ok((stored, input.0))
    }

    #[inline]
    fn as_read<'r>(&self, body: &'r [u8], read: &'r [u8]) -> &'r [u8] {
        if matches!(self.encoding, Encoding::Avro) && self.defaults.is_empty() { body } else { read }
    }
}

/// In the id of a type that has text in place of some of its schema's types.
pub const MISFIT_MARK: char = '~';

impl MemorySize for Reading {
    fn memory_bytes(&self) -> usize {
        let messages = if let Encoding::Protobuf(messages) = &self.encoding { messages.memory_bytes() } else { 0 };
        self.conversion.memory_bytes() + messages + self.rival.as_deref().map_or(0, Self::memory_bytes)
    }
}
