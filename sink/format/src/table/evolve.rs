//! How a table's schema grows to take a row: by optional columns, and by the three widenings that Iceberg allows.

use std::collections::{HashMap, HashSet};

use super::types::{Field, Type};
use crate::parquet::MAX_COLUMNS;

/// The table's fields once they can hold the `wanted` ones. New ones are numbered on from `last_id`.
///
/// A cause is phrased to follow "has a schema that".
pub fn evolve(table: &[Field], wanted: &[Field], last_id: &mut i32) -> Result<Vec<Field>, String> {
    let mut evolved = table.to_vec();
    grow_struct(&mut evolved, wanted, "", last_id)?;
    if evolved != table && count_leaves(&evolved, "", &mut HashSet::new())? > MAX_COLUMNS {
        return Err(format!("would give the table more than {MAX_COLUMNS} columns"));
    }
    Ok(evolved)
}

/// Finds a field by its name, or else by that in another case, since Spark and Glue take those for the same.
pub(super) struct Names(HashMap<String, usize>, HashMap<String, usize>);

impl Names {
    pub fn of(fields: &[Field]) -> Self {
        let mut names = Self(HashMap::new(), HashMap::new());
        fields.iter().enumerate().for_each(|(index, field)| names.add(&field.name, index));
        names
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.0.get(name).or_else(|| self.1.get(&name.to_lowercase())).copied()
    }

    fn add(&mut self, name: &str, index: usize) {
        self.0.insert(name.into(), index);
        self.1.entry(name.to_lowercase()).or_insert(index);
    }
}

fn grow_struct(fields: &mut Vec<Field>, wanted: &[Field], parent: &str, last_id: &mut i32) -> Result<(), String> {
    let (mut names, mut takers) = (Names::of(fields), HashMap::new());
    for field in wanted {
        let path = format!("{parent}{}", field.name);
        if field.name.is_empty() {
            return Err("has a field with no name, which no table can; rename or drop it".into());
        }
        let index = names.find(&field.name).unwrap_or(fields.len());
        if let Some(other) = takers.insert(index, &field.name) {
            return Err(format!("has {parent}{other} and {path}, which a table takes for one column; rename one"));
        }
        match fields.get_mut(index) {
            Some(column) => grow(&mut column.kind, &field.kind, &path, last_id)?,
            None => {
                names.add(&field.name, index);
                fields.push(field.clone());
                number(&mut fields[index], last_id);
            }
        }
    }
    Ok(())
}

fn grow(column: &mut Type, wanted: &Type, path: &str, last_id: &mut i32) -> Result<(), String> {
    match (&mut *column, wanted) {
        (Type::Struct(fields), Type::Struct(wanted)) => grow_struct(fields, wanted, &format!("{path}."), last_id)?,
        (Type::List(element), Type::List(wanted)) => {
            grow(&mut element.kind, &wanted.kind, &format!("{path}[]"), last_id)?
        }
        (Type::Map(entry), Type::Map(wanted)) if entry[0].kind == Type::String => {
            grow(&mut entry[1].kind, &wanted[1].kind, &format!("{path}[]"), last_id)?;
        }
        (Type::Int, Type::Long) | (Type::Float, Type::Double) => *column = wanted.clone(),
        (Type::Decimal { precision, scale }, Type::Decimal { precision: needed, scale: same }) if scale == same => {
            *precision = *needed.max(precision);
        }
        (Type::Long, Type::Int)
        | (Type::Double, Type::Float)
        | (Type::Timestamp { .. }, Type::Timestamp { .. })
        | (Type::Uuid, Type::String)
        | (Type::String, Type::Uuid)
        | (Type::Binary, Type::Fixed(_))
        | (Type::Fixed(_), Type::Binary) => {}
        (column, wanted) if column == wanted => {}
        (column, wanted) => {
            let [has, needs] = [&*column, wanted].map(|kind| format!("{:.60}", kind.to_string()));
            return Err(format!(
                "has {path} as {needs}, where the table has {has}; cast or rename it, with transforms or in output.columns"
            ));
        }
    }
    Ok(())
}

fn number(field: &mut Field, last_id: &mut i32) {
    *last_id += 1;
    field.id = *last_id;
    field.kind.parts_mut().iter_mut().for_each(|part| number(part, last_id));
}

/// Also refuses a name with a dot that is another column's path, as every catalog would.
fn count_leaves(fields: &[Field], parent: &str, paths: &mut HashSet<String>) -> Result<usize, String> {
    let mut count = 0;
    for field in fields {
        let path = format!("{parent}{}", field.name);
        count += count_leaves(field.kind.parts(), &format!("{path}."), paths)?.max(1);
        if let Some(path) = paths.replace(path) {
            return Err(format!("would give the table two columns with the path {path}; rename one"));
        }
    }
    Ok(count)
}
