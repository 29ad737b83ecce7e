//! Folds a chain of transforms into `spec.output.fields`, which makes all its edits at once.

use s3sink_api::spec::{AddedField, FieldEdits, RecordPart, Rename};
use serde_json::json;

use super::draft::{Draft, Severity};
use super::formats::StoredParts;

const PACKAGE: &str = "org.apache.kafka.connect.transforms.";

/// Says whether the chain filters out tombstones.
pub fn map(draft: &mut Draft, stored: StoredParts) -> bool {
    let mut edits = FieldEdits::default();
    let mut drops_tombstones = false;
    for alias in draft.list("transforms") {
        let prefix = format!("transforms.{alias}.");
        let key = format!("{prefix}type");
        let Some(class) = draft.required(&key) else { continue };
        let name = class.strip_prefix(PACKAGE).unwrap_or(&class).replace(".Value", "$Value").replace(".Key", "$Key");
        let is_stock = !name.contains('.');
        let is_conditional = draft.peek(&format!("{prefix}predicate")).is_some();
        let edits_key = name.ends_with("$Key") || name == "ValueToKey";
        let edits_headers = matches!(name.as_str(), "InsertHeader" | "DropHeaders");
        let problem = match name.as_str() {
            _ if is_stock
                && ((edits_key && !stored.keys && !name.starts_with("HeaderFrom"))
                    || (edits_headers && !stored.headers)) =>
            {
                draft.report(Severity::Unneeded, &key, "it changes only what is not stored");
                draft.dismiss(&prefix);
                None
            }
            "Filter" if filters_tombstones(draft, &prefix) => {
                drops_tombstones = true;
                None
            }
            _ if !is_stock => Some("is a custom class, which s3sink cannot run"),
            _ if is_conditional => Some("has a predicate, and the only one supported is RecordIsTombstone on a Filter"),
            "InsertField$Value" => {
                insert_fields(draft, &prefix, &mut edits);
                None
            }
            "ReplaceField$Value" => replace_fields(draft, &prefix, &mut edits).err(),
            _ => Some("is not supported; InsertField$Value and ReplaceField$Value are"),
        };
        if let Some(problem) = problem {
            draft.block(
                &key,
                format_args!("{class} {problem}; do its work upstream, or leave it out with --set transforms=…"),
            );
            draft.dismiss(&prefix);
        }
    }
    if edits != FieldEdits::default() {
        // To these transforms a dot is part of a name.
        draft.set("output.fields", json!(edits.at_top_level()));
    }
    drops_tombstones
}

fn filters_tombstones(draft: &mut Draft, prefix: &str) -> bool {
    let Some(alias) = draft.text(&format!("{prefix}predicate")) else { return false };
    let class = draft.text(&format!("predicates.{alias}.type")).unwrap_or_default();
    draft.raw("predicates");
    let name = class.strip_prefix("org.apache.kafka.connect.transforms.predicates.").unwrap_or(&class);
    name == "RecordIsTombstone" && draft.flag(&format!("{prefix}negate")) != Some(true)
}

fn insert_fields(draft: &mut Draft, prefix: &str, edits: &mut FieldEdits) {
    for (option, from) in [
        ("topic.field", Some(RecordPart::Topic)),
        ("partition.field", Some(RecordPart::Partition)),
        ("offset.field", Some(RecordPart::Offset)),
        ("timestamp.field", Some(RecordPart::Timestamp)),
        ("static.field", None),
    ] {
        let Some(name) = draft.text(&format!("{prefix}{option}")) else { continue };
        // A last ! or ? says whether the field is optional.
        let name = name.strip_suffix(['!', '?']).unwrap_or(&name).to_owned();
        let value = from
            .is_none()
            .then(|| draft.verbatim(&format!("{prefix}static.value")).unwrap_or_default().trim().to_owned());
        if edits.rename.iter().any(|rename| rename.to == name) {
            exclude(edits, &name);
        }
        edits.add.retain(|added| added.name != name);
        edits.add.push(AddedField { name, from, value });
    }
}

fn replace_fields(draft: &mut Draft, prefix: &str, edits: &mut FieldEdits) -> Result<(), &'static str> {
    let mut list =
        |new: &str, old: &str| [draft.list(&format!("{prefix}{new}")), draft.list(&format!("{prefix}{old}"))].concat();
    let (included, excluded) = (list("include", "whitelist"), list("exclude", "blacklist"));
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
    if has_keep_list && edits.keep.is_empty() {
        return Err("keeps none of the record's own fields, which is not supported");
    }

    // All renames of one transform see the fields as they were before it.
    let before = edits.clone();
    for pair in draft.list(&format!("{prefix}renames")) {
        let (from, to) = pair.split_once(':').ok_or("has a rename that is not old:new")?;
        let (from, to) = (from.trim(), to.trim().to_owned());
        if let Some(index) = before.add.iter().position(|added| added.name == from) {
            edits.add[index].name = to;
        } else if let Some(original) = origin(&before, from) {
            edits.rename.retain(|rename| rename.from != original);
            edits.rename.extend((original != to).then_some(Rename { from: original, to }));
        }
    }
    // What an added field had replaced stays gone when that field moves on.
    for added in &before.add {
        hide_original(edits, &added.name);
    }
    Ok(())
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
