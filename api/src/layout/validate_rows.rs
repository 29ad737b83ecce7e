//! Whether the input can be made into the rows that the output asks for.

use std::collections::BTreeSet;

use super::validate::ensure;
use super::{ColumnType, Layout};
use crate::spec::{FieldEdits, InputFormat, OnTombstone, OutputFormat, RecordPart};

const MAX_COLUMNS: usize = 4096;
const MAX_EDITS: usize = 256;

impl Layout {
    pub(super) fn validate_rows(&self) -> Result<(), String> {
        let (input, output) = (self.value_format, self.format);
        ensure(
            !output.has_schema()
                || input.has_schema()
                || !self.columns.is_empty()
                || self.envelope
                || self.writes_plain_avro(),
            &format!(
                "spec.output.format: {output:?} needs a schema, and {input:?} values have none; declare output.columns \
                 for JSON, set output.envelope, or correct input.value.format"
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
            validate_edits(edits).map_err(|problem| format!("spec.output.fields{problem}"))?;
        }
        self.validate_columns().map_err(|problem| format!("spec.output.columns{problem}"))
    }

    fn validate_columns(&self) -> Result<(), String> {
        if self.columns.is_empty() {
            return Ok(());
        }
        ensure(self.format.has_schema(), ": these need format: Avro or Parquet")?;
        ensure(
            matches!(self.value_format, InputFormat::Json | InputFormat::JsonSchema),
            &format!(": these are for Json or JsonSchema values, not {:?}", self.value_format),
        )?;
        ensure(self.columns.len() <= MAX_COLUMNS, &format!(": at most {MAX_COLUMNS} are allowed"))?;
        let mut names = BTreeSet::new();
        for (index, column) in self.columns.iter().enumerate() {
            let name = &column.name;
            validate_name(name, &mut names).map_err(|problem| format!("[{index}].name: {problem}"))?;
            ensure(
                !self.removes(name),
                &format!("[{index}].name: {name:?} is dropped or renamed by spec.output.fields, which comes first"),
            )?;
            ColumnType::parse(&column.r#type).map_err(|problem| format!("[{index}].type: {problem}"))?;
        }
        Ok(())
    }

    /// Whether no value has this top-level field once it is edited.
    pub(super) fn removes(&self, name: &str) -> bool {
        self.fields.as_ref().is_some_and(|edits| {
            let is_unlisted = !edits.keep.is_empty() && !edits.keep.iter().any(|kept| kept == name);
            (is_unlisted || old_names(edits).any(|old| old == name)) && !new_names(edits).any(|new| new == name)
        })
    }
}

fn old_names(edits: &FieldEdits) -> impl Iterator<Item = &String> {
    edits.drop.iter().chain(edits.rename.iter().map(|rename| &rename.from))
}

fn new_names(edits: &FieldEdits) -> impl Iterator<Item = &String> {
    edits.rename.iter().map(|rename| &rename.to).chain(edits.add.iter().map(|added| &added.name))
}

fn validate_edits(edits: &FieldEdits) -> Result<(), String> {
    let longest = edits.keep.len().max(edits.drop.len()).max(edits.rename.len()).max(edits.add.len());
    ensure(longest <= MAX_EDITS, &format!(": each list may have at most {MAX_EDITS} items"))?;
    for names in [old_names(edits).collect::<Vec<_>>(), new_names(edits).collect(), edits.keep.iter().collect()] {
        let mut seen = BTreeSet::new();
        names
            .into_iter()
            .try_for_each(|name| validate_name(name, &mut seen))
            .map_err(|problem| format!(": {problem}"))?;
    }
    for (index, added) in edits.add.iter().enumerate() {
        ensure(
            added.from.is_some() != added.value.is_some(),
            &format!(".add[{index}]: set exactly one of from and value"),
        )?;
        let fits = added.value.as_ref().is_none_or(|value| value.chars().count() <= 1024);
        ensure(fits, &format!(".add[{index}].value: at most 1024 characters are allowed"))?;
    }
    Ok(())
}

fn validate_name<'a>(name: &'a str, seen: &mut BTreeSet<&'a str>) -> Result<(), String> {
    ensure((1..=256).contains(&name.chars().count()), "a name has 1 to 256 characters")?;
    ensure(seen.insert(name), &format!("{name:?} is named twice; keep one"))
}
