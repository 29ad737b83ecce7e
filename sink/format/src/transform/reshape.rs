//! The steps that move fields: `rename`, `flatten`, `extract` and `hoist`.

use s3sink_api::layout::{MovePaths, array_index};
use s3sink_api::spec::Move;

use super::find::{can_enter, each_at, each_left_out, is_unknown, last_at, member, root_object};
use super::tree::{At, Mode, Shape, Tree};
use crate::error::{MAX_DEPTH, ValueError};
use crate::schema::Kind;

pub struct Rename {
    spelling: Move,
    paths: MovePaths,
}

impl Rename {
    pub fn new(spelling: &Move) -> Result<Self, String> {
        Ok(Self { spelling: spelling.clone(), paths: MovePaths::of(spelling)? })
    }

    /// Returns whether the value has the field.
    pub fn apply(&self, tree: &mut Tree<'_>) -> Result<bool, ValueError> {
        let Some(root) = root_object(tree)? else { return Ok(is_unknown(tree, tree.root)) };
        let Some(shared) = &self.paths.shared else { return self.inside(tree, root) };
        let mut has_found = false;
        each_left_out(tree, shared, &mut |tree, at| self.inside(tree, at).map(|is_there| has_found |= is_there))?;
        Ok(has_found)
    }

    /// Moves the field in an object, or in each object of an array.
    fn inside(&self, tree: &mut Tree<'_>, at: At) -> Result<bool, ValueError> {
        if tree.open(at)? != Shape::Object {
            let (mut parts, mut has_found) = (tree.parts(at), is_unknown(tree, at));
            while let Some(part) = parts.next(tree) {
                has_found |= self.inside(tree, part)?;
            }
            return Ok(has_found);
        }
        let MovePaths { from, to, .. } = &self.paths;
        self.ensure_no_list(tree, at)?;
        let Some((last, is_optional)) = last_at(tree, at, from)? else { return Ok(false) };
        if let ([old], [new]) = (&from[..], &to[..])
            && member(tree, at, old) == Some(last)
        {
            self.ensure_free(tree, at, new)?;
            return each_at(tree, at, from, &mut |tree, at, _| tree.rename(at, new.as_bytes())).map(|()| true);
        }
        let moved = tree.copy(last)?;
        each_at(tree, at, from, &mut |tree, at, _| {
            tree.remove(at);
            Ok(())
        })?;
        tree.make_nullable(moved, is_optional);
        self.put(tree, at, moved, is_optional).map(|()| true)
    }

    /// `drop`, `mask` and `hash` look for a name in a list's objects. One that is left there would escape them.
    fn ensure_no_list(&self, tree: &mut Tree<'_>, object: At) -> Result<(), ValueError> {
        let from = &self.paths.from;
        for length in (1..from.len()).filter(|&length| array_index(&from[length]).is_none()) {
            each_at(tree, object, &from[..length], &mut |tree, at, _| {
                let is_list = tree.mode != Mode::Prototype && can_enter(tree, at) && tree.open(at)? == Shape::Array;
                if is_list && tree.parts(at).next(tree).is_some() {
                    let problem = format_args!(
                        "has a list on the way to {:?}, and a field cannot move out of one",
                        self.spelling.from
                    );
                    return Err(ValueError::new(problem));
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn put(&self, tree: &mut Tree<'_>, mut object: At, moved: At, is_optional: bool) -> Result<(), ValueError> {
        let (name, parents) = self.paths.to.split_last().expect("a path has a step");
        for step in parents {
            let inner = match member(tree, object, step) {
                Some(inner) => inner,
                None => tree.new_node().and_then(|new| tree.set_member(object, step, new).map(|()| new))?,
            };
            if tree.is_null(inner) {
                tree.set_empty_object(inner);
                tree.make_nullable(inner, is_optional);
            } else if !can_enter(tree, inner) || tree.open(inner)? != Shape::Object {
                let problem = format_args!("is not an object, so {:?} cannot be moved into it", self.spelling.from);
                return Err(ValueError::new(problem).inside(step));
            } else if tree.mode == Mode::Prototype && tree.is_nullable(inner) {
                // Where it is null, it is made with the moved field alone.
                tree.listed(inner).into_iter().for_each(|sibling| tree.make_nullable(sibling, true));
            }
            object = inner;
        }
        // A field may take the place of the object that held nothing else.
        let is_emptied = member(tree, object, name).is_some_and(|old| tree.parts(old).next(tree).is_none());
        if !(is_emptied && self.paths.from.starts_with(&self.paths.to)) {
            self.ensure_free(tree, object, name)?;
        }
        tree.set_member(object, name, moved)
    }

    fn ensure_free(&self, tree: &Tree<'_>, object: At, name: &str) -> Result<(), ValueError> {
        let Move { from, to } = &self.spelling;
        if tree.has_stand_ins(object) || member(tree, object, name).is_none() {
            return Ok(());
        }
        Err(ValueError::new(format_args!("has both {from:?} and {to:?}, so the one cannot be renamed to the other")))
    }
}

/// Working space for `flatten`.
#[derive(Default)]
pub struct Flattening {
    name: Vec<u8>,
    leaves: Vec<At>,
    /// The leaves' names, one after another.
    names: Vec<u8>,
    /// Each name's place among those, and a digest of its steps' lengths. That tells a repeated member from a collision.
    keys: Vec<(usize, usize, u64)>,
}

impl Flattening {
    pub fn apply(&mut self, tree: &mut Tree<'_>, delimiter: &str) -> Result<(), ValueError> {
        let Some(root) = root_object(tree)? else { return Ok(()) };
        if tree.kind(root).is_some_and(|kind| matches!(kind, Kind::Map(_))) {
            return Ok(());
        }
        self.name.clear();
        self.leaves.clear();
        self.names.clear();
        self.keys.clear();
        self.lift(tree, root, delimiter, 0, 0)?;
        tree.set_parts(root, &self.leaves);

        let name = |&(start, end, _): &(usize, usize, u64)| &self.names[start..end];
        self.keys.sort_unstable_by_key(name);
        match self.keys.windows(2).find(|pair| name(&pair[0]) == name(&pair[1]) && pair[0].2 != pair[1].2) {
            None => Ok(()),
            Some(pair) => Err(ValueError::new(format_args!(
                "has two fields that would both be named \"{:.200}\"; use another delimiter, or rename one first",
                String::from_utf8_lossy(name(&pair[0])).escape_debug().to_string()
            ))),
        }
    }

    fn lift(
        &mut self,
        tree: &mut Tree<'_>,
        object: At,
        delimiter: &str,
        digest: u64,
        depth: usize,
    ) -> Result<(), ValueError> {
        ValueError::unless(
            depth < MAX_DEPTH,
            "has a type that holds itself, and so cannot be flattened; drop that field first",
        )?;
        let (mut members, prefix_bytes) = (tree.parts(object), self.name.len());
        while let Some(member) = members.next(tree) {
            self.name.truncate(prefix_bytes);
            tree.push_name(member, &mut self.name);
            tree.make_nullable(member, tree.is_nullable(object));
            let digest = digest.wrapping_mul(0x100_0000_01B3).wrapping_add(self.name.len() as u64 + 1);
            let is_record = tree.declared_kinds(member).any(|kind| matches!(kind, Kind::Record(_)));
            if can_enter(tree, member) && (is_record || tree.json_start(member) == Some(b'{')) {
                tree.open(member)?;
                self.name.extend_from_slice(delimiter.as_bytes());
                self.lift(tree, member, delimiter, digest, depth + 1)?;
                continue;
            }
            if depth > 0 {
                tree.rename(member, &self.name)?;
            }
            self.leaves.push(member);
            self.keys.push((self.names.len(), self.names.len() + self.name.len(), digest));
            self.names.extend_from_slice(&self.name);
        }
        Ok(())
    }
}

/// Returns whether the value has the field.
pub fn extract(tree: &mut Tree<'_>, steps: &[String]) -> Result<bool, ValueError> {
    if tree.is_tombstone() {
        return Ok(false);
    }
    let root = root_object(tree)?;
    let found = root.map_or(Ok(None), |root| last_at(tree, root, steps))?.map(|(at, _)| at);
    // Every record would be a tombstone.
    if tree.mode == Mode::Prototype && found.is_none_or(|at| tree.declared_kinds(at).count() > 1) {
        return Err("has a schema in which that field is missing, or has several types".into());
    }
    let root = found.map_or_else(|| tree.new_node(), Ok)?;
    tree.set_root(root);
    Ok(found.is_some())
}

pub fn hoist(tree: &mut Tree<'_>, name: &str) -> Result<(), ValueError> {
    if tree.is_tombstone() {
        return Ok(());
    }
    let (value, object) = (tree.detach(tree.root)?, tree.new_node()?);
    tree.set_empty_object(object);
    tree.set_root(object);
    tree.set_member(object, name, value)
}
