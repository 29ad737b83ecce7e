//! Decides which top-level fields get a column, and under which name.

use std::collections::{HashMap, HashSet};

use s3sink_api::S3SinkSpec;
use s3sink_api::layout::{Folder, Layout, parse_path};
use s3sink_api::spec::{Column, FieldSource};

use super::seen::{MOST_TOP_LEVEL_NAMES, Seen};
use super::types::{Chooser, commonest_first};

/// With those that are declared.
const MOST_COLUMNS: usize = 1_000;
const LONGEST_TYPE_BYTES: usize = 32_000;
/// For all structs, maps and arrays. `kubectl apply` copies the sink into an annotation, which holds 256Ki.
const ALL_TYPES_BYTES: usize = 100_000;
/// No type without parts is longer, so each of those always has room.
const PLAIN_TYPE_BYTES: usize = "decimal(38,38)".len();
/// Of the 256 that a name or a path may have, this leaves room for a number.
const LONGEST_RENAMED: usize = 120;

/// The columns that the sink lacks, in the order in which their fields first came, and the notes on them.
pub fn infer(spec: &S3SinkSpec, rows: &Seen) -> (Vec<Column>, Vec<String>) {
    let layout = Layout::of(spec);
    let mut chooser = Chooser::new(spec);
    let mut fields = chooser.nameable("", rows, |_| true);
    fields.retain(|(name, _)| !is_declared(&layout, name));
    fields.retain(|(name, _)| {
        let is_folder = layout.folders.iter().any(|folder| is_folder_of(folder, name));
        if is_folder {
            chooser.note(name, "has no column, since readers make one of its folder");
        }
        !is_folder
    });
    let mut names = column_names(&layout, &fields, &mut chooser);

    let (mut columns, mut room) = (Vec::new(), ALL_TYPES_BYTES);
    for (field, seen) in fields {
        let Some(name) = names.remove(field) else { continue };
        let path = (name != field).then(|| pointer(field));
        let mut column = Column { name, r#type: String::new(), path, unit: None, pattern: None };
        if chooser.is_stated(field) || !read_as_its_folder_does(&layout, field, seen, &mut column) {
            (column.r#type, column.unit) =
                chooser.column(field, seen, room.clamp(PLAIN_TYPE_BYTES, LONGEST_TYPE_BYTES));
        }
        room = room.saturating_sub(column.r#type.len());
        columns.push(column);
    }
    if rows.members.len() >= MOST_TOP_LEVEL_NAMES {
        chooser.note("", format!("only the first {MOST_TOP_LEVEL_NAMES} top-level names were looked at"));
    }
    (columns, chooser.into_notes())
}

/// For each field that gets a column. Readers ignore case, and a commoner field has the better right to its name.
fn column_names<'a>(
    layout: &Layout,
    fields: &[(&'a str, &'a Seen)],
    chooser: &mut Chooser,
) -> HashMap<&'a str, String> {
    let mut fields = commonest_first(fields);
    let room = MOST_COLUMNS.saturating_sub(layout.columns.len());
    let why = format!("only the commonest get one of the {MOST_COLUMNS} columns");
    chooser.leave("", fields.len().saturating_sub(room), &why);
    fields.truncate(room);

    let added = layout.fields.iter().flat_map(|edits| &edits.add).map(|added| &added.name);
    let mut taken: HashSet<_> =
        (layout.columns.iter().map(|column| &column.name).chain(added).chain(&layout.rest_column))
            .cloned()
            .chain(layout.folders.iter().flat_map(Folder::column_names))
            .map(|name| name.to_lowercase())
            .collect();
    let (own, clashing): (Vec<_>, Vec<_>) =
        fields.into_iter().map(|(field, _)| field).partition(|field| taken.insert(field.to_lowercase()));
    let mut names: HashMap<_, _> = own.into_iter().map(|field| (field, field.to_owned())).collect();
    for field in clashing {
        if field.chars().count() > LONGEST_RENAMED {
            chooser.leave("", 1, "a long name differs from another only in case");
            continue;
        }
        let name = free_name(field, &taken);
        chooser.note(
            field,
            format!("is the column {name}, since readers would confuse it with another column or a folder"),
        );
        taken.insert(name.to_lowercase());
        names.insert(field, name);
    }
    names
}

/// `wanted`, or that with a number. `taken` is in lower case.
pub fn free_name(wanted: &str, taken: &HashSet<String>) -> String {
    let (mut name, mut number) = (wanted.to_owned(), 1);
    while taken.contains(&name.to_lowercase()) {
        number += 1;
        name = format!("{wanted}_{number}");
    }
    name
}

fn pointer(field: &str) -> String {
    format!("/{}", field.replace('~', "~0").replace('/', "~1"))
}

fn leads_to(path: &str, field: &str) -> bool {
    parse_path(path).is_ok_and(|steps| steps == [field])
}

/// An added field has a type of its own, and needs no entry.
fn is_declared(layout: &Layout, field: &str) -> bool {
    let takes_it = |column: &Column| column.path.as_ref().map_or(column.name == field, |path| leads_to(path, field));
    layout.columns.iter().any(takes_it) || layout.fields.iter().flat_map(|it| &it.add).any(|added| added.name == field)
}

fn is_folder_of(folder: &Folder, field: &str) -> bool {
    matches!(folder, Folder::Field { from: FieldSource::Value, path, name, .. }
        if leads_to(path, field) && name.to_lowercase() == field.to_lowercase())
}

/// A time folder says what the numbers or the odd texts of its field mean. Returns whether one did.
fn read_as_its_folder_does(layout: &Layout, field: &str, seen: &Seen, column: &mut Column) -> bool {
    let spelling = layout.folders.iter().find_map(|folder| match folder {
        Folder::Time { path: Some(path), unit, input_pattern, .. } if leads_to(path, field) => {
            Some((unit, input_pattern))
        }
        _ => None,
    });
    match spelling {
        Some((_, Some(pattern))) => {
            let has_hour = pattern.split('\'').step_by(2).any(|letters| letters.contains(['H', 'h']));
            column.r#type = if has_hour { "timestamp" } else { "date" }.into();
            column.pattern = Some(pattern.clone());
        }
        Some((unit, None)) if seen.numbers.count + seen.texts.numbers.count > 0 => {
            column.r#type = "timestamp".into();
            column.unit = *unit;
        }
        _ => return false,
    }
    true
}
