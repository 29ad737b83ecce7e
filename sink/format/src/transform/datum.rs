//! Edits a datum. What no path touches is copied as it is.

use s3sink_api::layout::{EditTree, NamesSeen, array_index};

use super::parts::{AddedPart, RecordParts};
use super::retype::{Items, Retyper, Rewrite};
use super::{Edits, NOT_A_RECORD, json};
use crate::cache::MemorySize;
use crate::datum::{Datum, DatumReader, Prefix, Value, push_bytes, push_long};
use crate::error::ValueError;
use crate::schema::{Field, Kind, NodeId, Schema};

/// The edits, worked out for one record type.
pub struct DatumEdit {
    /// The edited type.
    pub node: NodeId,
    /// For the original fields, up to the last that changes.
    fields: Vec<Rewrite>,
    memory_bytes: usize,
}

impl DatumEdit {
    /// With no `original`, as for a tombstone, the row has only the added fields.
    pub fn new(
        edits: &Edits,
        schema: &mut Schema,
        original: Option<NodeId>,
        key: Option<NodeId>,
    ) -> Result<Self, String> {
        let (name, originals) = match original.map(|node| schema.node(node)) {
            None => ("Tombstone".into(), Vec::new()),
            Some(node) => match &node.kind {
                Kind::Record(record) => (node.name.clone(), record.fields.clone()),
                _ => return Err(NOT_A_RECORD.into()),
            },
        };
        let mut retyper = Retyper::new(&edits.tree, schema);
        let (mut edited, mut rewrites) = retyper.fields(&originals, &[Some(edits.tree.root())])?;
        let mut fields = rewrites.pop().unwrap_or_default();
        let memory_bytes = retyper.memory_bytes();
        while fields.pop_if(|last| last.is_copy()).is_some() {}
        for added in &edits.add {
            edited.extend(AddedPart::from(added).add_type(schema, key)?.map(|node| Field::new(&added.name, node)));
        }
        Ok(Self { node: schema.add_record(&name, edited)?, fields, memory_bytes })
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    /// Replaces `out`.
    pub fn apply(
        &self,
        edits: &Edits,
        schema: &Schema,
        value: Value<'_>,
        parts: &RecordParts<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), ValueError> {
        out.clear();
        if let Value::Typed(datum) = value {
            let mut input = DatumReader(datum.bytes);
            let rewriter = Rewriter { tree: &edits.tree, schema };
            self.fields.iter().try_for_each(|field| rewriter.push(field, &mut input, out))?;
            out.extend_from_slice(input.0);
        }
        edits.add.iter().try_for_each(|added| parts.push_datum(added.into(), out))
    }
}

/// All edits but the added fields, for a typed value that is to become JSON.
pub struct NestedEdit {
    schema: Schema,
    rewrite: Rewrite,
    memory_bytes: usize,
}

impl NestedEdit {
    /// For all values of this one's type.
    pub fn new(edits: &Edits, like: Datum<'_>) -> Result<Self, String> {
        let mut schema = like.schema.clone();
        let mut retyper = Retyper::new(&edits.tree, &mut schema);
        let mut retyped = retyper.retype(like.node, &[Some(edits.tree.root())])?;
        let memory_bytes = retyper.memory_bytes() + schema.memory_bytes();
        let (root, rewrite) = retyped.node.zip(retyped.rewrites.pop()).ok_or(NOT_A_RECORD)?;
        schema.root = root;
        Ok(Self { schema, rewrite, memory_bytes })
    }

    /// Replaces `out`.
    pub fn apply<'a>(&'a self, edits: &Edits, datum: Datum<'_>, out: &'a mut Vec<u8>) -> Result<Datum<'a>, ValueError> {
        let schema = &self.schema;
        out.clear();
        Rewriter { tree: &edits.tree, schema }.push(&self.rewrite, &mut DatumReader(datum.bytes), out)?;
        Ok(Datum { schema, node: schema.root, bytes: out })
    }
}

impl MemorySize for NestedEdit {
    fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }
}

struct Rewriter<'a> {
    tree: &'a EditTree,
    schema: &'a Schema,
}

impl Rewriter<'_> {
    #[inline(always)]
    fn push(&self, rewrite: &Rewrite, input: &mut DatumReader<'_>, out: &mut Vec<u8>) -> Result<(), ValueError> {
        match *rewrite {
            Rewrite::Skip(node) => input.skip(self.schema, node),
            Rewrite::Copy(node) => {
                let before = input.0;
                input.skip(self.schema, node)?;
                out.extend_from_slice(&before[..before.len() - input.0.len()]);
                Ok(())
            }
            _ => self.push_changed(rewrite, input, out),
        }
    }

    #[inline(never)]
    fn push_changed(
        &self,
        rewrite: &Rewrite,
        input: &mut DatumReader<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), ValueError> {
        match rewrite {
            Rewrite::Copy(_) | Rewrite::Skip(_) => self.push(rewrite, input, out),
            Rewrite::Branch(index, value) => {
                push_long(*index, out);
                self.push(value, input, out)
            }
            Rewrite::Union(branches) => self.push(input.choice(branches)?, input, out),
            Rewrite::Record(fields) => fields.iter().try_for_each(|field| self.push(field, input, out)),
            Rewrite::Items(items) => self.push_items(items, input, out),
            Rewrite::Json(place) => {
                let prefix = Prefix::reserve(out);
                json::push_embedded(self.tree, place, input.bytes()?, out)?;
                prefix.end_bytes(out);
                Ok(())
            }
        }
    }

    fn push_items(&self, items: &Items, input: &mut DatumReader<'_>, out: &mut Vec<u8>) -> Result<(), ValueError> {
        let tree = self.tree;
        let place = &items.place;
        let prefix = Prefix::reserve(out);
        let mut count = 0;
        let mut seen = NamesSeen::default();
        input.items(|input, index| {
            let key = items.is_map.then(|| input.bytes()).transpose()?;
            let is_named =
                |name: &str| key.map_or_else(|| array_index(name) == Some(index), |key| key == name.as_bytes());
            let rewrite = items.named.iter().find(|(name, _)| is_named(name)).map_or(&items.rest, |(_, named)| named);
            if !matches!(rewrite, Rewrite::Skip(_)) {
                count += 1;
                if let Some(key) = key {
                    let member = tree.member(place, is_named);
                    if let Some(member) = &member {
                        seen.note(tree, place, member, is_named);
                    }
                    push_bytes(member.and_then(|member| tree.new_name(&member)).map_or(key, str::as_bytes), out);
                }
            }
            self.push(rewrite, input, out)?;
            ValueError::check_row(out)
        })?;
        prefix.end_items(count, out);
        seen.check(tree, place).map_err(ValueError::new)
    }
}
