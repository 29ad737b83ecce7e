//! A table's partition spec, and the folder that it gives a row.
//!
//! The folder spells the partition's values without loss. So the ledger, which has each object's folder, is all that a
//! commit needs.

use s3sink_api::layout::{PartitionTerm, PartitionTransform};
use serde::{Deserialize, Serialize};

use super::evolve::Names;
use super::partition_value::{self as value, Scalar};
use super::types::{Field, Type};
use crate::datum::DatumReader;
use crate::error::ValueError;
use crate::route::{MAX_SEGMENT_BYTES, push_hive};

const FIRST_FIELD_ID: i32 = 1_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct PartitionSpec {
    #[serde(rename = "spec-id", default)]
    pub id: i32,
    pub fields: Vec<SpecField>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct SpecField {
    pub name: String,
    pub transform: String,
    pub source_id: i32,
    pub field_id: i32,
}

/// A spec that is bound to a schema.
#[derive(Default)]
pub struct Partitioning {
    pub fields: Vec<PartitionField>,
    columns: Vec<Field>,
}

pub struct PartitionField {
    pub id: i32,
    pub name: String,
    pub term: PartitionTerm,
    /// That of its values.
    pub kind: Type,
    /// Its name as a folder has it, with the `=`.
    label: String,
    /// The place of its column in each struct on the way there.
    path: Vec<usize>,
}

impl PartitionSpec {
    /// For a new table, with the names that Spark would give.
    pub fn new(terms: &[PartitionTerm], columns: &[Field]) -> Result<Self, String> {
        let mut spec = Self::default();
        for (PartitionTerm { transform, column }, field_id) in terms.iter().zip(FIRST_FIELD_ID..) {
            let lacking = || {
                let names = Vec::from_iter(columns.iter().take(50).map(|column| &*column.name)).join(", ");
                format!(
                    "iceberg.partitionBy names {column}, and the first row has only {names}; correct it, or make the table yourself"
                )
            };
            let (source, path) = find_by_name(columns, column).ok_or_else(lacking)?;
            let name = path + &name_suffix(*transform);
            let is_column =
                |name: &str| *transform != PartitionTransform::Identity && find_by_name(columns, name).is_some();
            let is_free = |name: &String| !is_column(name) && spec.fields.iter().all(|field| field.name != *name);
            let numbered = (2..).map(|number| format!("{name}_{number}"));
            let name = std::iter::once(name.clone()).chain(numbered).find(is_free).unwrap_or_default();
            spec.fields.push(SpecField { name, transform: transform.to_string(), source_id: source.id, field_id });
        }
        Partitioning::new(&spec, columns).map(|_| spec)
    }
}

impl Partitioning {
    pub fn new(spec: &PartitionSpec, columns: &[Field]) -> Result<Self, String> {
        let bind = |SpecField { name, transform, source_id, field_id }: &SpecField| {
            let transform = PartitionTransform::of_metadata(transform).ok_or_else(|| {
                format!("the partition {name} has the transform {transform}, which the sink does not know")
            })?;
            let (path, column, source) = match find_by_id(columns, *source_id) {
                Some(found) => found,
                // Format 1 leaves such a field behind when a partition is dropped.
                None if transform == PartitionTransform::Void => (Vec::new(), name.clone(), &Type::Int),
                None => return Err(format!("the partition {name} has no column outside lists and maps")),
            };
            let term = PartitionTerm { transform, column };
            let kind = value::result_type(transform, source).ok_or_else(|| {
                format!("the partition {term} cannot be made of {:.60}; choose another transform", source.to_string())
            })?;
            let mut label = String::new();
            push_hive(name.as_bytes(), &mut label);
            Ok(PartitionField { id: *field_id, name: name.clone(), term, kind, label: label + "=", path })
        };
        Ok(Self { fields: spec.fields.iter().map(bind).collect::<Result<_, _>>()?, columns: columns.to_vec() })
    }

    /// A partition keeps its name when its column is renamed. Rows that still have the old name would all get null.
    pub(super) fn check_new_column(&self, name: &str) -> Result<(), String> {
        for PartitionField { name: own, term, .. } in &self.fields {
            let was_its_column =
                own.strip_prefix(name).is_some_and(|rest| rest.starts_with(name_suffix(term.transform).as_str()));
            if own == name && term.transform != PartitionTransform::Identity {
                return Err(format!("has {name}, which is the name of the table's partition {term}; rename it"));
            } else if own == name || (was_its_column && term.transform != PartitionTransform::Identity) {
                return Err(format!(
                    "has {name}, which by the name of the partition {own} is the old name of the table's column {0}; \
                     rename it to {0} too, or if it is another column, add it to the table yourself",
                    term.column
                ));
            }
        }
        Ok(())
    }

    /// Replaces `folder` with that of a row in the table's schema.
    pub(crate) fn write_folder(&self, row: &[u8], folder: &mut String) -> Result<(), String> {
        folder.clear();
        for field in &self.fields {
            folder.extend((!folder.is_empty()).then_some('/'));
            let start = folder.len();
            folder.push_str(&field.label);
            let outcome = self.read(field, row).and_then(|found| {
                value::push(field.term.transform, found, folder)?;
                let problem = "is too long for a folder's name of 255 bytes; partition by truncate or bucket";
                ValueError::unless(folder.len() - start <= MAX_SEGMENT_BYTES, problem)
            });
            outcome.map_err(|problem| format!("the value for the partition {} {problem}", field.term))?;
        }
        Ok(())
    }

    /// The values that a folder spells, of which any may be null. `None` if it is not of this spec.
    pub fn parse_folder(&self, folder: &str) -> Option<Vec<Option<Scalar<'static>>>> {
        let mut names = folder.split_terminator('/');
        let parse =
            |field: &PartitionField| value::parse(field.term.transform, &field.kind, names.next()?.split_once('=')?.1);
        self.fields.iter().map(parse).collect::<Option<_>>().filter(|_| names.next().is_none())
    }

    fn read<'a>(&'a self, field: &PartitionField, row: &'a [u8]) -> Result<Option<(Scalar<'a>, &'a Type)>, ValueError> {
        let (mut input, mut columns, mut kind) = (DatumReader(row), &self.columns[..], None);
        for &place in &field.path {
            columns[..place].iter().try_for_each(|column| skip(column, &mut input))?;
            let column = &columns[place];
            if !column.required && input.long()? == 0 {
                return Ok(None);
            }
            (columns, kind) = (column.kind.parts(), Some(&column.kind));
        }
        kind.map(|kind| Ok((Scalar::read(kind, &mut input)?, kind))).transpose()
    }
}

fn name_suffix(transform: PartitionTransform) -> String {
    match transform {
        PartitionTransform::Identity => String::new(),
        PartitionTransform::Bucket(_) => "_bucket".into(),
        PartitionTransform::Truncate(_) => "_trunc".into(),
        PartitionTransform::Void => "_null".into(),
        time => format!("_{time}"),
    }
}

fn skip(column: &Field, input: &mut DatumReader<'_>) -> Result<(), ValueError> {
    if !column.required && input.long()? == 0 {
        return Ok(());
    }
    let parts = |input: &mut DatumReader<'_>| column.kind.parts().iter().try_for_each(|part| skip(part, input));
    match &column.kind {
        Type::Struct(_) => parts(input),
        Type::List(_) | Type::Map(_) => input.items(|input, _| parts(input)).map(drop),
        primitive => Scalar::read(primitive, input).map(drop),
    }
}

/// With its path as the table spells it.
fn find_by_name<'a>(columns: &'a [Field], path: &str) -> Option<(&'a Field, String)> {
    let find = |name| Names::of(columns).find(name).map(|index| &columns[index]);
    if let Some(column) = find(path) {
        return Some((column, column.name.clone()));
    }
    let (outer, inner) = path.split_once('.')?;
    let outer = find(outer).filter(|column| matches!(column.kind, Type::Struct(_)))?;
    find_by_name(outer.kind.parts(), inner).map(|(column, path)| (column, format!("{}.{path}", outer.name)))
}

/// The places on the way to the column, its path, and its type.
fn find_by_id(columns: &[Field], id: i32) -> Option<(Vec<usize>, String, &Type)> {
    columns.iter().enumerate().find_map(|(place, column)| match &column.kind {
        kind if column.id == id => Some((vec![place], column.name.clone(), kind)),
        Type::Struct(inner) => find_by_id(inner, id)
            .map(|(places, path, kind)| ([vec![place], places].concat(), format!("{}.{path}", column.name), kind)),
        _ => None,
    })
}
