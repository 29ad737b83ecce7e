//! `output.fields`: drops, renames and adds top-level fields, in JSON text or in a datum.

use s3sink_api::spec::FieldEdits;

use super::parts::{Part, Parts};
use crate::decode::datum::Input;
use crate::decode::json::Reader;
use crate::decode::{Misfit, Value};
use crate::encode::json_text;
use crate::schema::{Field, Kind, NodeId, Schema};

const NOT_A_RECORD: &str = "is not an object, so output.fields cannot change it";

enum Fate {
    Kept,
    Dropped,
    /// By the rename at this index.
    Renamed(usize),
}

fn fate(edits: &FieldEdits, is_named: impl Fn(&str) -> bool) -> Fate {
    if !edits.keep.is_empty() && !edits.keep.iter().any(|name| is_named(name)) {
        return Fate::Dropped;
    }
    if let Some(index) = edits.rename.iter().position(|rename| is_named(&rename.from)) {
        return Fate::Renamed(index);
    }
    let mut gone = edits.drop.iter().chain(edits.add.iter().map(|added| &added.name));
    if gone.any(|name| is_named(name)) { Fate::Dropped } else { Fate::Kept }
}

fn both_names(edits: &FieldEdits, index: usize) -> Misfit {
    let rename = &edits.rename[index];
    Misfit::new(format_args!(
        "has both {:?} and {:?}, so the one cannot be renamed to the other",
        rename.from, rename.to
    ))
}

/// Replaces `out`, and checks the text's syntax. What is kept is copied as it is.
pub fn edit_json(edits: &FieldEdits, text: &[u8], parts: &Parts<'_>, out: &mut Vec<u8>) -> Result<(), Misfit> {
    const OLD: u8 = 1;
    const NEW: u8 = 2;
    let mut names_seen = [0; 256];
    let mut reader = Reader::new(text);
    if reader.peek() != b'{' {
        reader.skip(0)?;
        return Err(NOT_A_RECORD.into());
    }
    out.clear();
    out.push(b'{');
    let mut more = reader.open(b'}', 0)?;
    while more {
        let (name, value) = (reader.member_name()?, reader.value(1)?);
        more = reader.next(b'}')?;
        match fate(edits, |other| name.is(other)) {
            Fate::Dropped => continue,
            Fate::Renamed(index) => {
                names_seen[index] |= OLD;
                json_text::push_name(edits.rename[index].to.as_bytes(), out.len() == 1, out);
            }
            Fate::Kept => {
                edits
                    .rename
                    .iter()
                    .zip(&mut names_seen)
                    .for_each(|(rename, seen)| *seen |= NEW * u8::from(name.is(&rename.to)));
                out.extend((out.len() > 1).then_some(b','));
                [b"\"", name.raw(), b"\":"].into_iter().for_each(|piece| out.extend_from_slice(piece));
            }
        }
        out.extend_from_slice(value);
        Misfit::check_row(out)?;
    }
    reader.finish()?;
    if let Some(index) = names_seen[..edits.rename.len()].iter().position(|&seen| seen == OLD | NEW) {
        return Err(both_names(edits, index));
    }
    for added in &edits.add {
        json_text::push_name(added.name.as_bytes(), out.len() == 1, out);
        parts.push_json(added.into(), out)?;
    }
    out.push(b'}');
    Misfit::check_row(out)
}

/// The edits, worked out for one record type.
pub struct DatumEdit {
    /// The edited type.
    pub node: NodeId,
    /// Each original field's type, and whether it stays.
    fields: Vec<(NodeId, bool)>,
}

impl DatumEdit {
    /// With no `original`, as for a tombstone, the row has only the added fields.
    pub fn new(
        edits: &FieldEdits,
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
        let (mut edited, mut fields) = (Vec::new(), Vec::new());
        for field in &originals {
            let fate_of = |field: &Field| fate(edits, |other| field.name == other);
            fields.push((field.node, !matches!(fate_of(field), Fate::Dropped)));
            match fate_of(field) {
                Fate::Dropped => {}
                Fate::Kept => edited.push(field.clone()),
                Fate::Renamed(index) => {
                    let name = edits.rename[index].to.clone();
                    if originals.iter().any(|other| other.name == name && matches!(fate_of(other), Fate::Kept)) {
                        return Err(both_names(edits, index).into());
                    }
                    edited.push(Field { name, ..field.clone() });
                }
            }
        }
        for added in &edits.add {
            edited.extend(Part::from(added).add_type(schema, key)?.map(|node| Field::new(&added.name, node)));
        }
        Ok(Self { node: schema.add_record(&name, edited)?, fields })
    }

    /// Replaces `out`.
    pub fn apply(
        &self,
        edits: &FieldEdits,
        schema: &Schema,
        value: Value<'_>,
        parts: &Parts<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), Misfit> {
        out.clear();
        if let Value::Typed(datum) = value {
            let mut input = Input(datum.bytes);
            let after_last_dropped = self.fields.iter().rposition(|(_, stays)| !stays).map_or(0, |last| last + 1);
            for &(node, stays) in &self.fields[..after_last_dropped] {
                let before = input.0;
                input.skip(schema, node)?;
                if stays {
                    out.extend_from_slice(&before[..before.len() - input.0.len()]);
                }
            }
            out.extend_from_slice(input.0);
        }
        edits.add.iter().try_for_each(|added| parts.push_datum(added.into(), out))
    }
}
