//! What a batch needs to know of its Iceberg table, and the terms of `iceberg.partitionBy`.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::spec::Iceberg;

/// The table as it was when a batch opened, so that a replay needs no catalog. The default is a table that does not exist yet.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct TableLayout {
    pub uuid: String,
    /// The URL of the folder of its data files.
    pub location: String,
    /// What goes before the extension of a file's name.
    pub name_suffix: String,
    /// These two are in Iceberg's own JSON.
    pub schema: Value,
    pub partition_spec: Value,
}

/// One item of `iceberg.partitionBy`.
#[derive(Clone, Debug, PartialEq)]
pub struct PartitionTerm {
    pub transform: PartitionTransform,
    /// With dots between the levels of a nested one.
    pub column: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PartitionTransform {
    Identity,
    Year,
    Month,
    Day,
    Hour,
    Bucket(NonZeroU32),
    Truncate(NonZeroU32),
    Void,
}

impl PartitionTransform {
    /// Takes the plurals too, which Spark's DDL has.
    fn named(name: &str, number: Option<&str>) -> Option<Self> {
        let parse = |text: &str| NonZeroU32::new(text.trim().parse::<i32>().ok()?.try_into().ok()?);
        Some(match (&*name.trim().to_ascii_lowercase(), number) {
            ("identity", None) => Self::Identity,
            ("year" | "years", None) => Self::Year,
            ("month" | "months", None) => Self::Month,
            ("day" | "days", None) => Self::Day,
            ("hour" | "hours", None) => Self::Hour,
            ("void", None) => Self::Void,
            ("bucket", Some(count)) => Self::Bucket(parse(count)?),
            ("truncate", Some(width)) => Self::Truncate(parse(width)?),
            _ => return None,
        })
    }

    /// As a table's metadata spells it, such as `bucket[16]`.
    pub fn of_metadata(text: &str) -> Option<Self> {
        match text.strip_suffix(']').and_then(|text| text.split_once('[')) {
            Some((name, number)) => Self::named(name, Some(number)),
            None => Self::named(text, None),
        }
    }

    /// How many values one batch is expected to have. `None` is unbounded.
    pub fn values_per_batch(self) -> Option<u64> {
        match self {
            Self::Identity | Self::Truncate(_) => None,
            // A batch may lie across a boundary.
            Self::Year | Self::Month | Self::Day | Self::Hour => Some(2),
            Self::Bucket(count) => Some(count.get().into()),
            Self::Void => Some(1),
        }
    }
}

/// As in a table's metadata.
impl fmt::Display for PartitionTransform {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bucket(count) => write!(formatter, "bucket[{count}]"),
            Self::Truncate(width) => write!(formatter, "truncate[{width}]"),
            other => formatter.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

impl FromStr for PartitionTerm {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let call = text.trim().strip_suffix(')').and_then(|text| text.split_once('('));
        let (name, arguments) = call.unwrap_or(("identity", text));
        // Trino and Athena put the number last.
        let (number, column) = match arguments.split_once(',') {
            Some((number, column)) if number.trim().parse::<i64>().is_ok() => (Some(number), column),
            Some((column, number)) => (Some(number), column),
            None => (None, arguments),
        };
        let column = column.trim().trim_matches(['`', '"']);
        let is_column = !column.is_empty() && !column.contains(['(', ')', ',', '[', ']']);
        match PartitionTransform::named(name, number).filter(|_| is_column) {
            Some(transform) => Ok(Self { transform, column: column.into() }),
            None => Err(format!(
                "{text:?} is not a column, year(column), month(column), day(column), hour(column), bucket(16, column) \
                 or truncate(4, column); in a list in brackets, put each item in quotes"
            )),
        }
    }
}

/// As in the spec.
impl fmt::Display for PartitionTerm {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = &self.column;
        match self.transform {
            PartitionTransform::Identity => formatter.write_str(column),
            PartitionTransform::Bucket(count) => write!(formatter, "bucket({count}, {column})"),
            PartitionTransform::Truncate(width) => write!(formatter, "truncate({width}, {column})"),
            other => write!(formatter, "{other}({column})"),
        }
    }
}

impl Iceberg {
    pub fn partition_terms(&self) -> Result<Vec<PartitionTerm>, String> {
        self.partition_by.iter().map(|text| text.parse()).collect()
    }

    /// How many of a new table's partitions one batch is expected to touch. `None` is unbounded.
    pub fn partitions_per_batch(&self) -> Option<u64> {
        let terms = self.partition_terms().ok()?;
        terms.iter().try_fold(1, |product: u64, term| Some(product.saturating_mul(term.transform.values_per_batch()?)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_are_read_as_spark_and_trino_spell_them() {
        for (typed, meant) in [
            (" user.country ", "user.country"),
            ("identity(a)", "a"),
            ("DAYS( placed_at )", "day(placed_at)"),
            ("hour(`at`)", "hour(at)"),
            ("bucket(16,id)", "bucket(16, id)"),
            ("truncate(code, 4)", "truncate(4, code)"),
        ] {
            let term: PartitionTerm = typed.parse().unwrap();
            assert_eq!(term.to_string(), meant);
            assert_eq!(PartitionTransform::of_metadata(&term.transform.to_string()), Some(term.transform));
        }
        for slip in
            ["", "bucket(16", "id)", "bucket(id)", "bucket(0, id)", "bucket(-1, id)", "week(at)", "day()", "a, b"]
        {
            assert!(slip.parse::<PartitionTerm>().is_err(), "{slip}");
        }
    }
}
