//! Folds a run of edits into `spec.output.fields`, which makes them all at once.

use s3sink_api::spec::{AddedField, FieldEdits, Rename};

use super::fields::{Edit, Replacement};

/// `None` if `output.fields` cannot say it.
pub fn fold(run: &[Edit]) -> Option<FieldEdits> {
    let mut edits = FieldEdits::default();
    for edit in run {
        match edit {
            Edit::Insert(fields) => fields.iter().for_each(|field| insert(&mut edits, field)),
            Edit::Replace(replacement) => replace(&mut edits, replacement)?,
            Edit::Steps(_) => return None,
        }
    }
    Some(edits)
}

fn insert(edits: &mut FieldEdits, field: &AddedField) {
    if edits.rename.iter().any(|rename| rename.to == field.name) {
        exclude(edits, &field.name);
    }
    edits.add.retain(|added| added.name != field.name);
    edits.add.push(field.clone());
}

fn replace(edits: &mut FieldEdits, Replacement { included, excluded, renames }: &Replacement) -> Option<()> {
    if !included.is_empty() {
        let mut keep: Vec<_> = included.iter().filter_map(|name| origin(edits, name)).collect();
        keep.dedup();
        edits.add.retain(|added| included.contains(&added.name));
        edits.rename.retain(|rename| keep.contains(&rename.from));
        edits.keep = keep;
        edits.drop.clear();
    }
    let has_keep_list = !included.is_empty() || !edits.keep.is_empty();
    excluded.iter().for_each(|name| exclude(edits, name));
    // An empty list would keep all of the record's own fields.
    if has_keep_list && edits.keep.is_empty() {
        return None;
    }

    // All renames of one transform see the fields as they were before it.
    let before = edits.clone();
    for Rename { from, to } in renames {
        if let Some(index) = before.add.iter().position(|added| added.name == *from) {
            edits.add[index].name = to.clone();
        } else if let Some(original) = origin(&before, from) {
            edits.rename.retain(|rename| rename.from != original);
            edits.rename.extend((original != *to).then(|| Rename { from: original, to: to.clone() }));
        }
    }
    // What an added field had replaced stays gone when that field moves on.
    for added in &before.add {
        hide_original(edits, &added.name);
    }
    Some(())
}

/// The record's own field that has this name after the edits so far.
fn origin(edits: &FieldEdits, name: &str) -> Option<String> {
    if edits.add.iter().any(|added| added.name == name) {
        return None;
    }
    let renamed = edits.rename.iter().find(|rename| rename.to == name).map(|rename| rename.from.clone());
    renamed.or_else(|| is_untouched(edits, name).then(|| name.into()))
}

fn is_untouched(edits: &FieldEdits, name: &str) -> bool {
    let is_listed = |names: &[String]| names.iter().any(|other| other == name);
    (edits.keep.is_empty() || is_listed(&edits.keep))
        && !is_listed(&edits.drop)
        && !edits.rename.iter().any(|rename| rename.from == name)
}

/// Removes whatever has this name after the edits so far.
fn exclude(edits: &mut FieldEdits, name: &str) {
    edits.add.retain(|added| added.name != name);
    hide_original(edits, name);
    if let Some(index) = edits.rename.iter().position(|rename| rename.to == name) {
        let original = edits.rename.remove(index).from;
        drop_original(edits, &original);
    }
}

fn hide_original(edits: &mut FieldEdits, name: &str) {
    if is_untouched(edits, name) && !edits.add.iter().any(|added| added.name == name) {
        drop_original(edits, name);
    }
}

fn drop_original(edits: &mut FieldEdits, name: &str) {
    if edits.keep.is_empty() {
        edits.drop.push(name.into());
    }
    edits.keep.retain(|kept| kept != name);
}
