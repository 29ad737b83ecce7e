//! `drop`, `keep`, and the lists of `output.fields`, which are all carried out at once.

use s3sink_api::layout::{EditTree, Fate, Layout, NamesSeen, Place};
use s3sink_api::spec::FieldEdits;

use super::find::{each_match, ensure_no_json_text, root_object};
use super::tree::{At, Shape, Tree};
use super::watch::{Matches, Path, PathWatch};
use crate::error::ValueError;
use crate::schema::Kind;

pub struct Edit {
    edits: EditTree,
    paths: Vec<Path>,
    only_drops: bool,
    /// Unlike a transform, `output.fields` stores JSON inside a string as it is, and refuses a value that is a typed map.
    is_transform: bool,
}

impl Edit {
    /// `place` is that of the lists in the spec, and `version` is their layout's.
    pub fn new(edits: &FieldEdits, version: u32, place: &str, watch: &mut PathWatch) -> Self {
        let renamed = edits.rename.iter().map(|rename| ("rename", &rename.from));
        let paths = (edits.keep.iter().map(|path| ("keep", path)))
            .chain(edits.drop.iter().map(|path| ("drop", path)))
            .chain(renamed)
            .map(|(list, path)| watch.compile(&format!("{place}.{list}"), path));
        // Paths of the first version are read in fewer ways than `paths` reads them.
        let only_drops = version > 1 && edits.keep.is_empty() && edits.rename.is_empty() && edits.add.is_empty();
        Self { edits: EditTree::new(edits, version), paths: paths.collect(), only_drops, is_transform: false }
    }

    pub fn of_transform(edits: &FieldEdits, place: &str, watch: &mut PathWatch) -> Self {
        Self { is_transform: true, ..Self::new(edits, Layout::NEWEST_VERSION, place, watch) }
    }

    /// Its paths, if all that it does is to remove what they lead to.
    pub fn dropped_paths(&self) -> Option<&[Path]> {
        self.only_drops.then_some(&self.paths)
    }

    pub fn apply(&self, tree: &mut Tree<'_>, matches: &Matches) -> Result<(), ValueError> {
        let Some(root) = root_object(tree)? else { return Ok(()) };
        let is_map = matches!(tree.kind(root), Some(Kind::Map(_)));
        ValueError::unless(self.is_transform || !is_map, "is not an object, so output.fields cannot change it")?;
        tree.glance(|tree| {
            for path in self.paths.iter().filter(|path| !matches.has(path.id)) {
                matches.note(path.id, each_match(tree, path, &mut |_, _| Ok(())).unwrap_or(false));
            }
        });
        if tree.is_sparse {
            let remove = |tree: &mut Tree<'_>, at| {
                tree.remove(at);
                Ok(())
            };
            return self.paths.iter().try_for_each(|path| tree.each_found(path.id, remove).map(drop));
        }
        self.inside(tree, root, &self.edits.root())
    }

    fn inside(&self, tree: &mut Tree<'_>, at: At, place: &Place) -> Result<(), ValueError> {
        let shape = tree.open_for(at, self.edits.names(place))?;
        if shape == Shape::Object {
            return self.members(tree, at, place);
        } else if self.is_transform && shape == Shape::Leaf {
            return ensure_no_json_text(tree, at);
        }
        let (mut parts, mut index) = (tree.parts(at), 0);
        while let Some(part) = parts.next(tree) {
            let inner = match shape {
                Shape::Array => self.edits.element(place, tree.position(part, index)),
                _ => Some(place.clone()),
            };
            index += 1;
            let stays = self.settle(tree, part, inner.as_ref())?;
            tree.make_nullable(at, !stays && shape == Shape::Union);
        }
        Ok(())
    }

    fn members(&self, tree: &mut Tree<'_>, at: At, place: &Place) -> Result<(), ValueError> {
        let (edits, mut members, mut seen) = (&self.edits, tree.parts(at), NamesSeen::default());
        let names = edits.only_names(place);
        while let Some(part) = members.next_among(tree, names) {
            // Paths name its entries as they stood in the record: as members of the object itself.
            if tree.is_inline(part) {
                self.inside(tree, part, place)?;
                continue;
            }
            if names.is_none()
                && at == tree.root
                && edits.top_level_fate(|name| tree.is_named(part, name)) == Fate::Untouched
            {
                continue;
            }
            let member = edits.member(place, |name| tree.is_named(part, name));
            if self.settle(tree, part, member.as_ref().map(|member| &member.place))?
                && let Some(member) = member
            {
                seen.note(edits, place, &member, |name| tree.is_named(part, name));
                edits.new_name(&member).map_or(Ok(()), |name| tree.rename(part, name.as_bytes()))?;
            }
        }
        if tree.has_stand_ins(at) { Ok(()) } else { seen.check(edits, place).map_err(ValueError::new) }
    }

    /// Edits a part, or leaves it out if it has no place. Returns whether it stays.
    #[inline]
    fn settle(&self, tree: &mut Tree<'_>, at: At, place: Option<&Place>) -> Result<bool, ValueError> {
        let Some(place) = place else {
            tree.remove(at);
            return Ok(false);
        };
        if place.is_untouched() {
            return Ok(true);
        }
        // Where `keep` names only parts of a value, one that can have none is left out.
        let has_parts = |kind: &Kind| matches!(kind, Kind::Record(_) | Kind::Array(_) | Kind::Map(_) | Kind::Json);
        let is_container = match tree.json_start(at) {
            Some(first) => matches!(first, b'{' | b'[' | b'n'),
            None => tree.kind(at).is_some_and(has_parts),
        };
        let is_typed = tree.declared_kinds(at).next().is_some();
        if place.is_kept() || is_container || (tree.is_null(at) && !is_typed) {
            self.inside(tree, at, place)?;
        } else if !tree.declared_kinds(at).any(has_parts) {
            tree.remove(at);
            return Ok(false);
        } else if tree.open(at)? == Shape::Union {
            self.inside(tree, at, place)?;
        } else {
            tree.set_null(at);
        }
        Ok(true)
    }
}
