//! Whether the input can be made into the rows that the output asks for.

use std::collections::{BTreeMap, BTreeSet};

use super::edit_tree::MAX_EDITS;
use super::{EditTree, Layout, Step, ensure, field_name};
use crate::spec::{AddedField, FieldEdits, InputFormat, OnTombstone, OutputFormat, RecordPart};

impl Layout {
    pub(super) fn validate_rows(&self) -> Result<(), String> {
        let (input, output) = (self.transformed_format(), self.format);
        ensure(
            !output.has_schema()
                || input.has_schema()
                || !self.columns.is_empty()
                || self.envelope
                || self.writes_plain_avro(),
            &format!(
                "spec.output.format: {output:?} needs a schema, and {input:?} values have none; declare output.columns \
                 for JSON (kubectl s3sink infer writes them), set output.envelope, or correct input.value.format"
            ),
        )?;
        ensure(
            output != OutputFormat::Bytes || (self.fields.is_none() && !self.envelope),
            "spec.output.format: Bytes writes values untouched, so it cannot have fields or an envelope",
        )?;
        ensure(
            self.on_tombstone != OnTombstone::Write
                || self.stores(RecordPart::Key)
                || self.tombstone_folder().is_some(),
            "spec.errors.onTombstone: Write needs somewhere to put the key; set output.envelope, or add a field from Key, \
             or set output.sideFiles.keys",
        )?;
        if let Some(edits) = &self.fields {
            ensure(
                input.has_fields(),
                &format!("spec.output.fields: {input:?} values have no fields; use output.envelope"),
            )?;
            validate_edits(edits, self.version, input).map_err(|problem| format!("spec.output.fields{problem}"))?;
        }
        self.validate_columns().map_err(|problem| format!("spec.output.columns{problem}"))
    }

    /// The edits after which nothing moves or adds a field, each with its place in the spec.
    pub(super) fn last_edits(&self) -> Vec<(String, EditTree)> {
        if let Some(edits) = &self.fields {
            return vec![("spec.output.fields".into(), EditTree::new(edits, self.version))];
        }
        let mut found = Vec::new();
        for (index, transform) in self.transforms.iter().enumerate().rev() {
            let edits = match transform.step() {
                Ok(Step::Drop(paths)) => FieldEdits { drop: paths.into(), ..FieldEdits::default() },
                Ok(Step::Keep(paths)) => FieldEdits { keep: paths.into(), ..FieldEdits::default() },
                Ok(Step::Filter { .. } | Step::Mask(_) | Step::Hash(_)) => continue,
                _ => break,
            };
            if transform.when.is_none() {
                found.push((format!("spec.transforms[{index}]"), EditTree::new(&edits, Self::NEWEST_VERSION)));
            }
        }
        found
    }
}

/// Fails if no value has this field once it is edited.
pub(super) fn ensure_stays(edits: &[(String, EditTree)], path: &[String]) -> Result<(), String> {
    let Some((place, gone)) = edits.iter().find_map(|(place, edits)| Some((place, edits.removed_part(path)?))) else {
        return Ok(());
    };
    Err(format!("{:?} is dropped or renamed by {place}, which comes first", gone.join(".")))
}

fn validate_edits(edits: &FieldEdits, version: u32, input: InputFormat) -> Result<(), String> {
    let longest = edits.keep.len().max(edits.drop.len()).max(edits.rename.len()).max(edits.add.len());
    ensure(longest <= MAX_EDITS, &format!(": each list may have at most {MAX_EDITS} items"))?;
    let old_names = edits.drop.iter().chain(edits.rename.iter().map(|rename| &rename.from)).collect();
    // Fields of different objects may get one name.
    let mut new_names = BTreeMap::from([(Vec::new(), edits.add.iter().map(|added| &added.name).collect::<Vec<_>>())]);
    for (index, rename) in edits.rename.iter().enumerate() {
        if version > 1 && field_name::is_move(rename, !matches!(input, InputFormat::Avro | InputFormat::Protobuf)) {
            return Err(format!(".rename[{index}].to: {}", field_name::cannot_move(rename)));
        }
        let parent = if version > 1 { field_name::parent(rename) } else { Vec::new() };
        new_names.entry(parent).or_default().push(&rename.to);
    }
    for names in [old_names, edits.keep.iter().collect()].into_iter().chain(new_names.into_values()) {
        let mut seen = BTreeSet::new();
        names
            .into_iter()
            .try_for_each(|name| validate_name(name, &mut seen))
            .map_err(|problem| format!(": {problem}"))?;
    }
    for (index, added) in edits.add.iter().enumerate() {
        validate_added(added).map_err(|problem| format!(".add[{index}]{problem}"))?;
    }
    Ok(())
}

pub(super) fn validate_added(added: &AddedField) -> Result<(), String> {
    ensure(added.from.is_some() != added.value.is_some(), ": set exactly one of from and value")?;
    let fits = added.value.as_ref().is_none_or(|value| value.chars().count() <= 1024);
    ensure(fits, ".value: at most 1024 characters are allowed")
}

pub(super) fn validate_name<'a>(name: &'a str, seen: &mut BTreeSet<&'a str>) -> Result<(), String> {
    ensure((1..=256).contains(&name.chars().count()), "a name has 1 to 256 characters")?;
    ensure(seen.insert(name), &format!("{name:?} is named twice; keep one"))
}
