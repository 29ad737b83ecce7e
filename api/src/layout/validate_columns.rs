//! Whether `output.columns` can be filled, and whether every query engine reads what they declare.

use std::collections::BTreeSet;

use super::validate_rows::{ensure_stays, validate_name};
use super::{ColumnType, EditTree, InputPattern, Layout, ensure, parse_column_path};
use crate::spec::{Column, InputFormat, OutputFormat, OutputTypes};

const MAX_COLUMNS: usize = 4096;

impl Layout {
    pub(super) fn validate_columns(&self) -> Result<(), String> {
        if self.columns.is_empty() {
            let is_unused = !self.coerce && self.rest_column.is_none();
            return ensure(is_unused, ": coerce and restColumn need these; kubectl s3sink infer writes them");
        }
        ensure(self.format.has_schema(), ": these need format: Avro or Parquet")?;
        ensure(
            matches!(self.transformed_format(), InputFormat::Json | InputFormat::JsonSchema),
            &format!(": these are for Json or JsonSchema values, not {:?}", self.value_format),
        )?;
        ensure(self.columns.len() <= MAX_COLUMNS, &format!(": at most {MAX_COLUMNS} are allowed"))?;
        let (mut names, edits) = (BTreeSet::new(), self.last_edits());
        for (index, column) in self.columns.iter().enumerate() {
            validate_name(&column.name, &mut names)
                .map_err(|problem| format!("name: {problem}"))
                .and_then(|()| validate_column(column, &edits))
                .map_err(|problem| format!("[{index}].{problem}"))?;
        }
        let Some(rest) = &self.rest_column else { return Ok(()) };
        let added = self.fields.iter().flat_map(|edits| &edits.add);
        names.extend(added.map(|added| added.name.as_str()));
        validate_name(rest, &mut names).map_err(|problem| format!(": with restColumn, {problem}"))
    }

    /// Declared columns are obeyed, even those that `types: Portable` would not have chosen.
    pub fn unportable_columns(&self) -> Option<String> {
        if self.types != Some(OutputTypes::Portable) {
            return None;
        }
        let mut found = self.columns.iter().filter_map(|column| {
            let parsed = ColumnType::parse(&column.r#type).ok()?;
            let (declared, fix) = match self.format {
                _ if parsed.holds(&|inner| *inner == ColumnType::Timestamp { digits: 9 }) => {
                    ("timestamp(9)", "timestamp")
                }
                OutputFormat::Parquet if parsed.holds(&|inner| *inner == ColumnType::Uuid) => ("uuid", "string"),
                _ => return None,
            };
            Some((&column.name, declared, fix))
        });
        let (name, declared, fix) = found.next()?;
        let others = match found.count() {
            0 => String::new(),
            count => format!(" The same goes for {count} more."),
        };
        Some(format!(
            "The column {name:?} is written as {declared}, which Spark 3.5 and some other engines do not read as such.\
             {others} Declare it as {fix}, or set output.types to Exact if all your readers take it."
        ))
    }
}

fn validate_column(column: &Column, edits: &[(String, EditTree)]) -> Result<(), String> {
    let parsed = ColumnType::parse(&column.r#type).map_err(|problem| format!("type: {problem}"))?;
    match &column.path {
        None => {
            ensure_stays(edits, std::slice::from_ref(&column.name)).map_err(|problem| format!("name: {problem}"))?
        }
        Some(path) => validate_path(path, &parsed, edits).map_err(|problem| format!("path: {problem}"))?,
    }
    let has_timestamp = parsed.holds(&|inner| matches!(inner, ColumnType::Timestamp { .. }));
    ensure(column.unit.is_none() || has_timestamp, "unit: needs a timestamp in the column's type")?;
    let Some(pattern) = &column.pattern else { return Ok(()) };
    ensure(column.unit.is_none(), "pattern: set unit for numbers or pattern for text, not both")?;
    let has_time = has_timestamp || parsed.holds(&|inner| *inner == ColumnType::Date);
    ensure(has_time, "pattern: needs a timestamp or a date in the column's type")?;
    InputPattern::parse(pattern).map(drop).map_err(|problem| format!("pattern: {problem}"))
}

fn validate_path(path: &str, mut column_type: &ColumnType, edits: &[(String, EditTree)]) -> Result<(), String> {
    ensure((1..=256).contains(&path.chars().count()), "use 1 to 256 characters")?;
    let legs = parse_column_path(path)?;
    for _ in &legs[1..] {
        column_type = match column_type {
            ColumnType::Array(items) => items,
            ColumnType::Json => break,
            _ => return Err(format!("{path:?} gives a list, so the column needs an array<...> for each []")),
        };
    }
    ensure_stays(edits, &legs[0])
}
