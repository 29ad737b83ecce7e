//! Chooses the type that each logical value is stored as, and rewrites datums to it.
//!
//! A value that is valid but does not fit the chosen type is a *misfit*. Its record is converted again with that type
//! as text, and so goes to an object of its own.

mod choice;
mod decimal;
#[cfg(test)]
pub mod tests;
mod time;
mod value;

use std::sync::Arc;

pub use self::choice::Typing;
use crate::datum::{DatumReader, push_long};
use crate::error::ValueError;
use crate::schema::{Kind, NodeId, Schema, type_name, without};

/// The way from the datums of one schema to those of the schema that is stored. A type has the same id in both.
pub struct Conversion {
    source: Arc<Schema>,
    pub stored: Arc<Schema>,
    steps: Vec<Step>,
    typing: Typing,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Copy,
    /// Some type inside it is converted.
    Descend,
    Convert,
}

impl Conversion {
    /// The logical types among `as_text`, which is sorted, become text.
    pub fn new(source: Arc<Schema>, typing: Typing, as_text: &[NodeId]) -> Self {
        let mut stored = Schema::clone(&source);
        let (mut converted, mut respelled) = (Vec::new(), Vec::new());
        for (id, node) in stored.nodes.iter_mut().enumerate() {
            let Some(logical) = node.logical.take() else { continue };
            let chosen = if as_text.binary_search(&id).is_ok() {
                Some(Kind::String)
            } else {
                typing.choose(&node.kind, &logical)
            };
            let Some(kind) = chosen else { continue };
            converted.push(id);
            node.attributes = without(&node.attributes, &["logicalType", "precision", "scale"]);
            if !choice::keeps_bytes(&node.kind, &logical.meaning, &kind) {
                respelled.push(id);
                // Kafka Connect would take these to describe the new type.
                let outdated = ["connect.name", "connect.parameters", "connect.default", "connect.version"];
                node.attributes = without(&node.attributes, &outdated);
            }
            if type_name(&kind) != type_name(&node.kind) && !matches!(kind, Kind::Enum(_)) {
                node.name.clear();
            }
            node.kind = kind;
        }
        drop_defaults(&mut stored, &source.holders(&respelled));

        let mut steps: Vec<_> = source
            .holders(&converted)
            .into_iter()
            .map(|holds| if holds { Step::Descend } else { Step::Copy })
            .collect();
        converted.into_iter().for_each(|id| steps[id] = Step::Convert);
        Self { source, stored: stored.into(), steps, typing }
    }

    /// Whether the datums of the source are those to store.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.steps[self.source.root] == Step::Copy
    }

    /// Replaces `out`, which is of no use if this adds any types to `misfits`.
    pub fn apply(&self, datum: &[u8], out: &mut Vec<u8>, misfits: &mut Vec<NodeId>) -> Result<(), ValueError> {
        out.clear();
        let mut converter = Converter { conversion: self, input: DatumReader(datum), uncopied: datum, out, misfits };
        converter.value(self.source.root)?;
        converter.copy();
        Ok(())
    }

    pub fn memory_bytes(&self) -> usize {
        self.source.memory_bytes() + self.stored.memory_bytes() + self.steps.len()
    }
}

/// A default of the old type need not be a value of the new one, and readers refuse a schema over that.
fn drop_defaults(schema: &mut Schema, is_changed: &[bool]) {
    for node in &mut schema.nodes {
        let Kind::Record(record) = &mut node.kind else { continue };
        for field in record.fields.iter_mut().filter(|field| is_changed[field.node]) {
            field.attributes = without(&field.attributes, &["default"]);
        }
    }
}

struct Converter<'a> {
    conversion: &'a Conversion,
    input: DatumReader<'a>,
    /// What lies between here and `input` stays as it is, and is copied in one piece.
    uncopied: &'a [u8],
    out: &'a mut Vec<u8>,
    misfits: &'a mut Vec<NodeId>,
}

impl Converter<'_> {
    #[inline]
    fn value(&mut self, node: NodeId) -> Result<(), ValueError> {
        match self.conversion.steps[node] {
            Step::Copy => self.input.skip(&self.conversion.source, node),
            Step::Descend => self.descend(node),
            Step::Convert => self.convert(node),
        }
    }

    fn descend(&mut self, node: NodeId) -> Result<(), ValueError> {
        match &self.conversion.source[node] {
            Kind::Record(record) => record
                .fields
                .iter()
                .try_for_each(|field| self.value(field.node).map_err(|error| error.inside(&field.name))),
            Kind::Union(branches) => self.input.choice(branches).and_then(|&branch| self.value(branch)),
            kind @ &(Kind::Array(inner) | Kind::Map(inner)) => loop {
                // A block may state its size, which will no longer be true.
                self.copy();
                let count = self.input.block_count()?;
                push_long(count as i64, self.out);
                self.uncopied = self.input.0;
                if count == 0 {
                    return Ok(());
                }
                for _ in 0..count {
                    if matches!(kind, Kind::Map(_)) {
                        self.input.bytes()?;
                    }
                    self.value(inner)?;
                }
            },
            _ => self.input.skip(&self.conversion.source, node),
        }
    }

    fn convert(&mut self, node: NodeId) -> Result<(), ValueError> {
        self.copy();
        let Conversion { source, stored, typing, .. } = self.conversion;
        let fits =
            value::convert(source, node, &mut self.input, &stored[node], typing.has_four_digit_years(), self.out)?;
        if !fits && !self.misfits.contains(&node) {
            self.misfits.push(node);
        }
        self.uncopied = self.input.0;
        ValueError::check_row(self.out)
    }

    #[inline]
    fn copy(&mut self) {
        self.out.extend_from_slice(&self.uncopied[..self.uncopied.len() - self.input.0.len()]);
    }
}
