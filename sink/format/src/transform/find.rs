//! Following a path in a tree. A name that an object repeats leads to every one of those members.

use s3sink_api::layout::{EditTree, Fate, Place, array_index};

use super::tree::{At, Mode, Shape, Tree};
use super::watch::Path;
use crate::error::ValueError;
use crate::schema::Kind;

const NOT_AN_OBJECT: &str = "is not an object, so its fields cannot be changed";
const JSON_IN_TEXT: &str =
    "has JSON inside a string where the path goes on; if that is whole JSON, cast the field to json first";
const ONLY_GUIDED: &str = "in a sparse tree, only the paths of its guide lead anywhere";

type Visit<'v> = dyn FnMut(&mut Tree<'_>, At) -> Result<(), ValueError> + 'v;

/// The whole value, open. `None` where there is nothing to change: in a tombstone, or in the prototype of JSON text.
pub fn root_object(tree: &mut Tree<'_>) -> Result<Option<At>, ValueError> {
    match tree.open(tree.root)? {
        Shape::Object => Ok(Some(tree.root)),
        _ if tree.is_tombstone() || is_unknown(tree, tree.root) => Ok(None),
        _ => Err(NOT_AN_OBJECT.into()),
    }
}

/// Whether it stands for JSON text, which may have any parts.
pub fn is_unknown(tree: &Tree<'_>, at: At) -> bool {
    tree.mode == Mode::Prototype && tree.kind(at) == Some(&Kind::Json)
}

/// Visits all that the tree of one path leaves out. Returns whether there is any.
pub fn each_left_out(tree: &mut Tree<'_>, path: &EditTree, visit: &mut Visit<'_>) -> Result<bool, ValueError> {
    assert!(!tree.is_sparse, "{ONLY_GUIDED}");
    Search { path, visit, is_strict: false }.inside(tree, tree.root, &path.root())
}

/// Visits all that a path leads to. Returns whether there is any.
#[inline]
pub fn each_match(tree: &mut Tree<'_>, path: &Path, visit: &mut Visit<'_>) -> Result<bool, ValueError> {
    if tree.is_sparse { tree.each_found(path.id, visit) } else { each_left_out(tree, &path.tree, visit) }
}

/// The same for the values that are not null. In a prototype it visits each branch of a union.
pub fn each_value(tree: &mut Tree<'_>, path: &Path, visit: &mut Visit<'_>) -> Result<bool, ValueError> {
    root_object(tree)?;
    let visit: &mut Visit<'_> = &mut |tree, at| {
        if tree.mode == Mode::Prototype && tree.type_of(at).is_none() && tree.open(at)? == Shape::Union {
            tree.listed(at).into_iter().try_for_each(|branch| visit(tree, branch))?;
            tree.collapse_union(at);
            return Ok(());
        }
        if tree.is_null(at) { Ok(()) } else { visit(tree, at) }
    };
    if tree.is_sparse {
        return tree.each_found(path.id, visit);
    }
    Search { path: &path.tree, visit, is_strict: true }.inside(tree, tree.root, &path.tree.root())
}

struct Search<'s, 'v> {
    path: &'s EditTree,
    visit: &'s mut Visit<'v>,
    /// JSON inside a string on the way makes a bad record.
    is_strict: bool,
}

impl Search<'_, '_> {
    fn inside(&mut self, tree: &mut Tree<'_>, at: At, place: &Place) -> Result<bool, ValueError> {
        let (path, shape) = (self.path, tree.open_for(at, self.path.names(place))?);
        if self.is_strict && shape == Shape::Leaf {
            ensure_no_json_text(tree, at)?;
        }
        let names = path.only_names(place).filter(|_| shape == Shape::Object);
        let is_root = at == tree.root && shape == Shape::Object && names.is_none();
        let (mut parts, mut index, mut has_found) = (tree.parts(at), 0, is_unknown(tree, at));
        while let Some(part) = parts.next_among(tree, names) {
            let is_named = |name: &str| tree.is_named(part, name);
            let inner = match shape {
                _ if shape == Shape::Union || tree.is_inline(part) => Some(place.clone()),
                _ if is_root && path.top_level_fate(is_named) == Fate::Untouched => continue,
                Shape::Array => path.element(place, tree.position(part, index)),
                _ => path.member(place, is_named).map(|member| member.place),
            };
            index += 1;
            has_found |= match inner {
                None => (self.visit)(tree, part).map(|()| true)?,
                Some(inner) => !inner.is_untouched() && self.inside(tree, part, &inner)?,
            };
        }
        Ok(has_found)
    }
}

/// Visits what a path to one field leads to from this node, with whether another value of its type might lack that.
///
/// It enters neither a union of several types nor JSON text inside a datum: what came out of those would have no one type.
pub fn each_at(
    tree: &mut Tree<'_>,
    from: At,
    steps: &[String],
    visit: &mut dyn FnMut(&mut Tree<'_>, At, bool) -> Result<(), ValueError>,
) -> Result<(), ValueError> {
    assert!(!tree.is_sparse, "{ONLY_GUIDED}");
    let Some((step, rest)) = steps.split_first() else { return visit(tree, from, false) };
    let shape = tree.open_for(from, [step.as_str()].into_iter())?;
    let (mut parts, mut index) = (tree.parts(from), 0);
    while let Some(part) = parts.next(tree) {
        let is_it = match shape {
            Shape::Array => array_index(step).is_some_and(|wanted| tree.position(part, index) == Some(wanted)),
            _ => tree.is_named(part, step),
        };
        index += 1;
        let is_optional = tree.has_stand_ins(from) || tree.is_nullable(part);
        let rest = if tree.is_inline(part) { steps } else { rest };
        if (is_it || tree.is_inline(part)) && (rest.is_empty() || can_enter(tree, part)) {
            each_at(tree, part, rest, &mut |tree, at, is_inner_optional| {
                visit(tree, at, is_optional || is_inner_optional)
            })?;
        }
    }
    Ok(())
}

/// The last that [`each_at`] visits.
pub fn last_at(tree: &mut Tree<'_>, from: At, steps: &[String]) -> Result<Option<(At, bool)>, ValueError> {
    let mut last = None;
    each_at(tree, from, steps, &mut |_, at, is_optional| {
        last = Some((at, is_optional));
        Ok(())
    })?;
    Ok(last)
}

/// The last of this name.
pub fn member(tree: &Tree<'_>, object: At, name: &str) -> Option<At> {
    let mut members = tree.parts(object);
    std::iter::from_fn(|| members.next(tree)).filter(|&member| tree.is_named(member, name)).last()
}

/// For a value that a path cannot enter, though it may hold what the path is to hide.
pub fn ensure_no_json_text(tree: &Tree<'_>, at: At) -> Result<(), ValueError> {
    let is_string = tree.json_start(at) == Some(b'"') || tree.kind(at) == Some(&Kind::String);
    if !is_string || tree.mode == Mode::Prototype {
        return Ok(());
    }
    let scratch = &mut Vec::new();
    ValueError::unless(!may_hold_object(tree.text(at, scratch)?), JSON_IN_TEXT)
}

/// It may be broken, or encoded more than once. A log line such as `[INFO] GET /users/{id}` is not taken for JSON.
fn may_hold_object(text: &[u8]) -> bool {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii_start();
    let skipping = |text, passed: &[u8]| {
        let text: &[u8] = text;
        &text[text.iter().take_while(|byte| passed.contains(byte)).count()..]
    };
    // Escaped white space may stand before the quote, and .NET escapes that by its number.
    let begins_with_name =
        |members| matches!(skipping(members, b" \t\r\n\\trn"), [b'"' | b'\'', ..] | [b'u', b'0', b'0', b'2', b'2', ..]);
    skipping(text, b" \t\r\n[").starts_with(b"{")
        || (matches!(text.first(), Some(b'[' | b'"')) && text.split(|&byte| byte == b'{').skip(1).any(begins_with_name))
}

pub fn can_enter(tree: &Tree<'_>, at: At) -> bool {
    tree.kind(at) != Some(&Kind::Json) && tree.declared_kinds(at).count() <= 1
}
