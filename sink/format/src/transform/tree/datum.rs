//! Writes a tree as a datum of the type that its prototype has come to.

use super::{At, Content, NONE, Shape, Tree};
use crate::datum::{Prefix, push_bytes, push_long};
use crate::error::ValueError;
use crate::schema::{Kind, NodeId, RecordType, Schema};
use crate::short::same_bytes;

const UNFORESEEN: &str = "does not fit the type that the steps make of its schema; have paths name all elements alike";

impl Tree<'_> {
    /// Replaces `out`.
    pub fn write_datum(&mut self, target: NodeId, out: &mut Vec<u8>) -> Result<(), ValueError> {
        out.clear();
        self.push_datum(self.root, target, out)
    }

    /// A node of `NONE` is missing.
    fn push_datum(&mut self, at: At, mut target: NodeId, out: &mut Vec<u8>) -> Result<(), ValueError> {
        let schema = self.schema;
        let at = Some(at).filter(|&at| at != NONE && !matches!(self.node(at).content, Content::Null));
        if let Kind::Union(branches) = &schema[target] {
            let index = self.branch_for(at, branches).ok_or(UNFORESEEN)?;
            push_long(index as i64, out);
            target = branches[index];
        }
        let Some(at) = at else {
            return match schema[target] {
                Kind::Null => Ok(()),
                Kind::Json => {
                    push_bytes(b"null", out);
                    Ok(())
                }
                _ => Err(UNFORESEEN.into()),
            };
        };
        if let (Content::Datum(span), Some(own)) = (self.node(at).content, self.type_of(at))
            && (own == target || schema[own] == schema[target])
        {
            out.extend_from_slice(self.bytes(span));
            return Ok(());
        }
        match (&schema[target], self.open(at)?) {
            (Kind::Record(record), Shape::Object) => self.push_record(at, record, out)?,
            (&Kind::Map(inner), shape @ Shape::Object) | (&Kind::Array(inner), shape @ Shape::Array) => {
                let (prefix, mut parts, mut count) = (Prefix::reserve(out), self.parts(at), 0);
                while let Some(part) = parts.next(self) {
                    if shape == Shape::Object {
                        push_bytes(self.plain_name(self.node(part).name), out);
                    }
                    self.push_datum(part, inner, out)?;
                    count += 1;
                }
                prefix.end_items(count, out);
            }
            (Kind::Json, _) => {
                let prefix = Prefix::reserve(out);
                self.push_json(at, out)?;
                prefix.end_bytes(out);
            }
            // Values that share a column and have come to different types.
            (Kind::String, _) => self.push_as_string(at, &mut Vec::new(), out)?,
            _ => return Err(UNFORESEEN.into()),
        }
        ValueError::check_row(out)
    }

    /// Bytes are base64 in it.
    pub fn push_as_string(&self, at: At, scratch: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<(), ValueError> {
        if matches!(self.kind(at), Some(Kind::Bytes | Kind::Fixed { .. })) {
            scratch.clear();
            self.push_standard_json(at, scratch)?;
            push_bytes(&scratch[1..scratch.len() - 1], out);
        } else {
            push_bytes(self.text(at, scratch)?, out);
        }
        Ok(())
    }

    fn push_record(&mut self, at: At, record: &RecordType, out: &mut Vec<u8>) -> Result<(), ValueError> {
        let base = self.storage.slots.len();
        self.storage.slots.resize(base + record.fields.len(), NONE);
        let (mut members, mut next) = (self.parts(at), 0);
        while let Some(member) = members.next(self) {
            let name = self.plain_name(self.node(member).name);
            let is_next = record.fields.get(next).is_some_and(|field| same_bytes(field.name.as_bytes(), name));
            if let Some(position) = is_next.then_some(next).or_else(|| record.position(name)) {
                self.storage.slots[base + position] = member;
                next = position + 1;
            } else {
                // Only a null can be of a type that the steps have left out.
                ValueError::unless(self.is_null(member), UNFORESEEN)?;
            }
        }
        for (position, field) in record.fields.iter().enumerate() {
            let member = self.storage.slots[base + position];
            self.push_datum(member, field.node, out).map_err(|error| error.inside(&field.name))?;
        }
        self.storage.slots.truncate(base);
        Ok(())
    }

    #[inline]
    fn branch_for(&self, at: Option<At>, branches: &[NodeId]) -> Option<usize> {
        let is_null = |&branch: &NodeId| matches!(self.schema[branch], Kind::Null);
        let Some(own) = at.map(|at| self.type_of(at)) else { return branches.iter().position(is_null) };
        (branches.iter().position(|&branch| Some(branch) == own))
            .or_else(|| branches.iter().position(|&branch| is_same_branch(self.schema, own, Some(branch))))
            .or_else(|| branches.iter().position(|branch| !is_null(branch)))
    }
}

/// Whether two types would be one branch of a union. `None` is an object that a step has made.
pub(super) fn is_same_branch(schema: &Schema, one: Option<NodeId>, other: Option<NodeId>) -> bool {
    let Some((one, other)) = one.zip(other).map(|(one, other)| (schema.node(one), schema.node(other))) else {
        return one.or(other).is_none_or(|node| matches!(schema[node], Kind::Record(_)));
    };
    one.name == other.name
        && match (&one.kind, &other.kind) {
            (Kind::Record(_), Kind::Record(_)) | (Kind::Array(_), Kind::Array(_)) | (Kind::Map(_), Kind::Map(_)) => {
                true
            }
            (one, other) => one == other,
        }
}
