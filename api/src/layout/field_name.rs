//! What a name in `output.fields` stands for.

use super::{array_index, parse_path};
use crate::spec::{FieldEdits, Rename};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PathElement {
    /// A field, a map's key, or a position in an array.
    Name(String),
    /// Every element of an array.
    Each,
    /// Every element of an array, or every member of an object or a map.
    Any,
}

/// Each path that the name may mean. The first is the top-level field of that very name, and the last is the likeliest.
pub(super) fn readings(name: &str) -> Vec<Vec<PathElement>> {
    let mut readings = vec![vec![PathElement::Name(name.into())]];
    let is_pointer = name.starts_with('/');
    if let Ok(steps) = if is_pointer { parse_path(name) } else { parse_path(&from_json_path(name)) } {
        // A pointer can name any field, even one that ends in brackets. With one step, that is all that it names.
        if is_pointer {
            readings.push(steps.iter().cloned().map(PathElement::Name).collect());
        }
        if !is_pointer || steps.len() > 1 {
            readings.extend(with_brackets(&steps));
        }
    }
    readings.retain(|path| !path.is_empty());
    readings.dedup();
    readings
}

/// `$.items[*].tags[0]` as `items.*.tags.0`. Such a name cannot be refused, and a drop must not miss what it means.
fn from_json_path(name: &str) -> String {
    let name = name.strip_prefix("$.").unwrap_or(name).replace("[*]", ".*");
    let mut pieces = name.split('[');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |path, piece| match piece.split_once(']').filter(|(index, _)| array_index(index).is_some()) {
        Some((index, rest)) => format!("{path}.{index}{rest}"),
        None => format!("{path}[{piece}"),
    })
}

pub(super) fn with_brackets(steps: &[String]) -> Option<Vec<PathElement>> {
    let mut path = Vec::new();
    for step in steps {
        let name = step.trim_end_matches("[]");
        if name == "*" && steps.len() > 1 {
            path.push(PathElement::Any);
        } else if !name.is_empty() || step.is_empty() {
            // A name goes through arrays by itself, so `items[].sku` and `items.sku` are one path.
            while array_index(name).is_none() && path.pop_if(|last| *last == PathElement::Each).is_some() {}
            path.push(PathElement::Name(name.into()));
        } else if path.is_empty() {
            return None;
        }
        path.extend(std::iter::repeat_n(PathElement::Each, (step.len() - name.len()) / 2));
    }
    Some(path)
}

fn is_path(name: &str) -> bool {
    readings(name).len() > 1
}

/// The name that a rename gives to a field of the object at `parent`. `None` if `to` lies in another object.
pub(super) fn new_name(parent: &[PathElement], to: &str) -> Option<String> {
    let is_pointer = to.starts_with('/');
    if !is_path(to) || !(is_pointer || (to.contains('.') && !parent.is_empty())) {
        return Some(to.into());
    }
    readings(to).into_iter().skip(1).find_map(|mut path| match path.pop() {
        Some(PathElement::Name(name)) if path == parent => Some(name),
        _ => None,
    })
}

/// The object that a rename's field most likely lies in.
pub(super) fn parent(rename: &Rename) -> Vec<PathElement> {
    let mut path = readings(&rename.from)
        .into_iter()
        .rfind(|path| matches!(path.last(), Some(PathElement::Name(_))))
        .unwrap_or_default();
    path.pop();
    path
}

/// Whether a rename can only be meant as a move. With dots alone, it may be meant for top-level names that have dots.
pub(super) fn is_move(rename: &Rename, names_may_have_dots: bool) -> bool {
    let Rename { from, to } = rename;
    let is_plainly_path = !names_may_have_dots || from.starts_with('/') || from.contains("[]") || to.starts_with('/');
    is_path(from) && is_plainly_path && new_name(&parent(rename), to).is_none()
}

pub(super) fn cannot_move(Rename { from, to }: &Rename) -> String {
    format!("a rename cannot move {from:?} to {to:?}, which is in another object; set to: to the new name alone")
}

/// Why a drop would miss the field that it is plainly meant for.
fn check_drop(name: &str, edits: &FieldEdits) -> Result<(), String> {
    if name.starts_with("$..") {
        return Err(format!("{name:?} looks at every depth, which no path does; list each path to the field"));
    }
    let path = readings(name).pop().unwrap_or_default();
    let [PathElement::Name(first), rest @ ..] = path.as_slice() else { return Ok(()) };
    let Some(Rename { from, .. }) = edits.rename.iter().find(|it| it.to == *first && !is_path(&it.from)) else {
        return Ok(());
    };
    let by_old_name = [&[PathElement::Name(from.clone())], rest].concat();
    let is_renamed_too = edits.rename.iter().any(|rename| rename.from == *first);
    if rest.is_empty() || is_renamed_too || edits.drop.iter().any(|other| readings(other).contains(&by_old_name)) {
        return Ok(());
    }
    Err(format!("{name:?} uses the name that a rename gives; begin the path with {from:?}, as the record has it"))
}

fn pointer(name: &str) -> String {
    format!("/{}", name.replace('~', "~0").replace('/', "~1"))
}

impl FieldEdits {
    /// Spells each name that could be taken for a path so that it means the top-level field of that name.
    pub fn at_top_level(mut self) -> Self {
        for name in self.keep.iter_mut().chain(&mut self.drop).filter(|name| is_path(name)) {
            *name = pointer(name);
        }
        for Rename { from, to } in self.rename.iter_mut().filter(|rename| is_path(&rename.from)) {
            *from = pointer(from);
            if to.starts_with('/') {
                *to = pointer(to);
            }
        }
        self
    }

    /// For a spec, and not for a layout: a batch that was declared with such a drop must still be finished.
    pub(crate) fn check_drops(&self) -> Result<(), String> {
        self.drop.iter().enumerate().try_for_each(|(index, name)| {
            check_drop(name, self).map_err(|problem| format!("spec.output.fields.drop[{index}]: {problem}"))
        })
    }

    pub(super) fn has_paths(&self) -> bool {
        let renamed = self.rename.iter().map(|rename| &rename.from);
        self.keep.iter().chain(&self.drop).chain(renamed).any(|name| is_path(name))
    }
}
