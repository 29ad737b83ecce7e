//! Compiles steps, and runs them on a value or on its type.

use std::ops::Range;

use s3sink_api::layout::{self, Layout, parse_single_path};
use s3sink_api::spec::{AddedField, Deletes, FieldEdits, FieldSource, Transform};

use super::cast::{Cast, Casting};
use super::condition::{Condition, Subjects, Testing};
use super::debezium::Debezium;
use super::edit::Edit;
use super::find::{each_value, root_object};
use super::guide::Guide;
use super::hash::{HashKeys, Hasher};
use super::mask::Replacement;
use super::parts::{AddedPart, RecordParts};
use super::reshape::{Flattening, Rename, extract, hoist};
use super::tree::{Mode, Storage, Tree};
use super::watch::{Matches, Path, PathId, PathWatch};
use crate::datum::{Scratch, Value};
use crate::error::ValueError;
use crate::schema::{NodeId, Schema};

pub struct Steps {
    list: Vec<Step>,
    /// What steps make, in a value of any type.
    pub types: Schema,
    pub watch: PathWatch,
    /// Whether `add` makes a row of a tombstone.
    pub fills_tombstones: bool,
}

struct Step {
    action: Action,
    when: Option<Condition>,
    /// For a cause. `output.fields` needs none.
    place: Option<String>,
    /// Its own, without those of its `when`.
    paths: Range<PathId>,
}

enum Action {
    /// One that does not test the value is applied before that is read.
    Filter {
        keeps: bool,
        condition: Condition,
        tests_value: bool,
    },
    Debezium(Debezium),
    Edit(Edit),
    Rename(Rename),
    Mask(Path, Replacement),
    Hash(Path, Box<Hasher>),
    Cast(Path, Box<Cast>, String),
    Flatten(String),
    Add(AddedField),
    Extract(Vec<String>),
    Hoist(String),
}

/// A decoder's working space.
#[derive(Default)]
pub struct Run {
    /// For each step, whether it is for the record at hand.
    is_active: Vec<bool>,
    /// The record has been through the steps that leave records out.
    pub has_passed: bool,
    key_storage: Storage,
    scratch: Vec<u8>,
    casting: Casting,
    flattening: Flattening,
}

/// What the steps make of one type.
pub struct Retyped {
    /// It has the original types too. Its root is the new type.
    pub schema: Schema,
    pub original: Option<NodeId>,
    /// For each step, the type of the field that it adds.
    pub added: Vec<Option<NodeId>>,
}

/// What one pass over a tree goes by.
struct Pass<'a> {
    /// A prototype has none.
    parts: Option<&'a RecordParts<'a>>,
    added: &'a [Option<NodeId>],
    matches: &'a Matches,
    stands_for_deletes: bool,
    is_tombstone: bool,
}

impl Steps {
    pub fn new(layout: &Layout, fills_tombstones: bool) -> Self {
        let types = Tree::first_types().in_dialect(layout.connect);
        Self { list: Vec::new(), types, watch: PathWatch::default(), fills_tombstones }
    }

    pub fn push_transform(&mut self, index: usize, transform: &Transform, keys: &HashKeys) -> Result<(), String> {
        let (step, list) = (transform.step()?, format!("transforms[{index}]"));
        let (place, watch) = (format!("{list}.{}", step.name()), &mut self.watch);
        let when =
            transform.when.as_ref().map(|when| Condition::new(when, &format!("{list}.when"), watch)).transpose()?;
        let first_path = watch.count();
        let mut find = |path: &str| watch.compile(&place, path);
        let action = match step {
            layout::Step::Filter { keeps, condition } => {
                let tests_value = condition.tests(&|subject| subject.is_in(FieldSource::Value));
                Action::Filter { keeps, condition: Condition::new(condition, &place, watch)?, tests_value }
            }
            layout::Step::Debezium(debezium) => Action::Debezium(Debezium::new(debezium, &place, watch)?),
            layout::Step::Drop(_) | layout::Step::Keep(_) => {
                let [keep, drop] = [&transform.keep, &transform.drop].map(|paths| paths.clone().unwrap_or_default());
                Action::Edit(Edit::of_transform(&FieldEdits { keep, drop, ..FieldEdits::default() }, &list, watch))
            }
            layout::Step::Rename(rename) => {
                watch.add(&place, &rename.from);
                Action::Rename(Rename::new(rename)?)
            }
            layout::Step::Mask(mask) => Action::Mask(find(&mask.path), Replacement::of(mask)),
            layout::Step::Hash(hash) => Action::Hash(find(&hash.path), Hasher::new(hash.key.as_ref(), keys)?.into()),
            layout::Step::Cast(cast) => {
                Action::Cast(find(&cast.path), Cast::new(cast, &mut self.types)?.into(), cast.path.clone())
            }
            layout::Step::Flatten(flatten) => Action::Flatten(flatten.delimiter.clone().unwrap_or_default()),
            layout::Step::Add(added) => Action::Add(added.clone()),
            layout::Step::Extract(extract) => {
                watch.add(&place, &extract.path);
                Action::Extract(parse_single_path(&extract.path)?)
            }
            layout::Step::Hoist(hoist) => Action::Hoist(hoist.name.clone()),
        };
        for earlier in &mut self.list {
            if let Action::Debezium(debezium) = &mut earlier.action {
                debezium.guards_hidden |= transform.hides();
            }
        }
        self.list.push(Step { action, when, place: Some(place), paths: first_path..self.watch.count() });
        Ok(())
    }

    /// All of `output.fields` but its added fields.
    pub fn push_edits(&mut self, edits: &FieldEdits, version: u32) {
        let first_path = self.watch.count();
        let action = Action::Edit(Edit::new(edits, version, "output.fields", &mut self.watch));
        self.list.push(Step { action, when: None, place: None, paths: first_path..self.watch.count() });
    }

    pub fn push_added(&mut self, added: &AddedField) {
        self.list.push(Step { action: Action::Add(added.clone()), when: None, place: None, paths: 0..0 });
    }

    pub fn count(&self) -> usize {
        self.list.len()
    }

    pub fn read_value(&self) -> bool {
        self.list.iter().any(|step| !matches!(step.action, Action::Filter { tests_value: false, .. }))
    }

    /// Whether any of the first so many is more than a filter.
    pub fn change_value(&self, count: usize) -> bool {
        self.list[..count].iter().any(|step| !matches!(step.action, Action::Filter { .. }))
    }

    /// There is one if every step is for every record, and only tests, removes or replaces what its paths lead to.
    pub fn guide(&self) -> Option<Guide> {
        let mut paths = Vec::new();
        for step in &self.list {
            match &step.action {
                Action::Filter { tests_value: false, .. } => {}
                _ if step.when.is_some() => return None,
                Action::Filter { condition, .. } => paths.extend(condition.value_paths()),
                Action::Edit(edit) => paths.extend(edit.dropped_paths()?.iter().map(Some)),
                Action::Mask(path, _) | Action::Hash(path, _) | Action::Cast(path, ..) => paths.push(Some(path)),
                _ => return None,
            }
        }
        Guide::new(&paths.into_iter().collect::<Option<Vec<_>>>()?)
    }

    /// Finds the steps that are for this record. Returns whether it passes the filters that do not test its value.
    #[inline]
    pub fn begin(&self, subjects: Subjects<'_>, run: &mut Run) -> Result<bool, ValueError> {
        run.has_passed = false;
        let Run { is_active, key_storage, scratch, .. } = run;
        let testing =
            &mut Testing { subjects, types: &self.types, matches: &self.watch.in_records, key_storage, scratch };
        is_active.clear();
        for step in &self.list {
            let mut is_for_it = step.when.as_ref().map_or(Ok(true), |when| when.holds(None, testing))?;
            if let Action::Filter { keeps, condition, tests_value: false } = &step.action
                && std::mem::take(&mut is_for_it)
                && condition.holds(None, testing)? != *keeps
            {
                self.watch.note_record();
                return Ok(false);
            }
            is_active.push(is_for_it);
        }
        Ok(true)
    }

    /// Adds what tells the type that this record gets from those that other records of its schema may get.
    pub fn push_variant(&self, run: &Run, name: &mut String) {
        let may_differ = |step: &Step| step.when.is_some() && !matches!(step.action, Action::Filter { .. });
        for (index, _) in self.list.iter().enumerate().filter(|&(index, step)| may_differ(step) && run.is_active[index])
        {
            name.extend(["#", itoa::Buffer::new().format(index)]);
        }
    }

    /// Returns whether the record stays. `added` is that of its [`Retyped`], unless it is JSON.
    pub fn apply(
        &self,
        steps: Range<usize>,
        tree: &mut Tree<'_>,
        (parts, added): (&RecordParts<'_>, &[Option<NodeId>]),
        run: &mut Run,
    ) -> Result<bool, ValueError> {
        let (matches, is_tombstone) = (&self.watch.in_records, tree.is_tombstone());
        let stays = self.run(
            steps,
            tree,
            &Pass { parts: Some(parts), added, matches, stands_for_deletes: false, is_tombstone },
            run,
        );
        if !is_tombstone {
            self.watch.note_record();
        }
        stays
    }

    /// Works out what the first so many steps make of a type of `schema`, which begins as [`Self::types`]. A tombstone has
    /// no type. `key` is the key's, and `name` is for the report of the paths that the type lacks.
    pub fn retype(
        &self,
        count: usize,
        mut schema: Schema,
        [original, key]: [Option<NodeId>; 2],
        name: &str,
        run: &mut Run,
    ) -> Result<Retyped, ValueError> {
        let add_type = |step: &Step| match &step.action {
            Action::Add(added) => AddedPart::from(added).add_type(&mut schema, key).map_err(ValueError::new),
            _ => Ok(None),
        };
        let added: Vec<_> = self.list[..count].iter().map(add_type).collect::<Result<_, _>>()?;
        let (matches, mut storage, mut roots) = (&self.watch.none_matched(), Storage::default(), Vec::new());
        let mut tree = Tree::of(Value::Null, &schema, Mode::Prototype, &mut storage)?;
        let has_deletes = |step: &Step| matches!(&step.action, Action::Debezium(it) if it.deletes == Deletes::Flag);
        for stands_for_deletes in [false].into_iter().chain(self.list.iter().any(has_deletes).then_some(true)) {
            tree.begin_prototype(original)?;
            let pass =
                Pass { parts: None, added: &added, matches, stands_for_deletes, is_tombstone: original.is_none() };
            if self.run(0..count, &mut tree, &pass, run)? || roots.is_empty() {
                roots.push(tree.root);
            }
        }
        if original.is_some() {
            let active = self.list[..count].iter().zip(&run.is_active).filter(|(_, is_active)| **is_active);
            let paths = active.flat_map(|(step, _)| step.paths.clone());
            self.watch.note_lacked(paths.filter(|&path| !matches.has(path)), name);
        }
        let schema = tree.retype(&roots, if original.is_some() { "Row" } else { "Tombstone" })?;
        Ok(Retyped { schema, original, added })
    }

    fn run(
        &self,
        steps: Range<usize>,
        tree: &mut Tree<'_>,
        pass: &Pass<'_>,
        run: &mut Run,
    ) -> Result<bool, ValueError> {
        for index in steps {
            let place = self.list[index].place.as_deref();
            if run.is_active[index] && !self.run_one(index, tree, pass, run).map_err(|error| error.at_step(place))? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn run_one(&self, index: usize, tree: &mut Tree<'_>, pass: &Pass<'_>, run: &mut Run) -> Result<bool, ValueError> {
        let (step, matches) = (&self.list[index], pass.matches);
        let Run { key_storage, scratch, casting, flattening, .. } = run;
        let has_passed = pass.is_tombstone && (run.has_passed || pass.parts.is_none());
        let has_matched = match &step.action {
            Action::Filter { .. } | Action::Debezium(_) if has_passed => return Ok(true),
            Action::Filter { keeps, condition, .. } => {
                let subjects = pass.parts.map_or(Subjects::NONE, RecordParts::subjects);
                let testing = &mut Testing { subjects, types: &self.types, matches, key_storage, scratch };
                return Ok(condition.holds(Some(tree), testing)? == *keeps || pass.parts.is_none());
            }
            Action::Debezium(debezium) => return debezium.apply(tree, pass.stands_for_deletes, matches, scratch),
            Action::Edit(edit) => return edit.apply(tree, matches).map(|()| true),
            Action::Flatten(delimiter) => return flattening.apply(tree, delimiter).map(|()| true),
            Action::Add(added) => return self.add(index, added, tree, pass, scratch).map(|()| true),
            Action::Hoist(name) => return hoist(tree, name).map(|()| true),
            Action::Rename(rename) => rename.apply(tree)?,
            Action::Extract(steps) => extract(tree, steps)?,
            Action::Mask(path, with) => each_value(tree, path, &mut |tree, at| with.apply(tree, at, scratch))?,
            Action::Hash(path, hasher) => each_value(tree, path, &mut |tree, at| hasher.apply(tree, at, scratch))?,
            Action::Cast(path, cast, spelling) => each_value(tree, path, &mut |tree, at| {
                matches.note(step.paths.start, true);
                cast.apply(tree, at, casting).map_err(|error| error.inside(spelling))
            })?,
        };
        matches.note(step.paths.start, has_matched);
        Ok(true)
    }

    fn add(
        &self,
        index: usize,
        added: &AddedField,
        tree: &mut Tree<'_>,
        pass: &Pass<'_>,
        bytes: &mut Vec<u8>,
    ) -> Result<(), ValueError> {
        // A tombstone's row is the value's outermost object.
        let replaces_root = |step: &Step| matches!(step.action, Action::Extract(_) | Action::Hoist(_));
        let is_outermost = || !self.list[index..].iter().any(replaces_root);
        if pass.is_tombstone && self.fills_tombstones && tree.is_tombstone() && is_outermost() {
            tree.set_empty_object(tree.root);
        }
        let Some(root) = root_object(tree)? else { return Ok(()) };
        let field = tree.new_node()?;
        bytes.clear();
        match (pass.parts, pass.added.get(index)) {
            (Some(parts), None) => parts.push_json(added.into(), bytes)?,
            (Some(parts), Some(_)) => parts.push_datum(added.into(), bytes)?,
            (None, _) => {}
        }
        tree.allow_growth(bytes.len());
        match pass.added.get(index) {
            None => tree.set_json(field, |out| out.extend_from_slice(bytes))?,
            Some(&Some(of)) => tree.set_datum(field, of, |out| out.extend_from_slice(bytes))?,
            // A null key that would have had a schema has no type, and so no field.
            Some(None) => tree.remove(field),
        }
        tree.set_member(root, &added.name, field)
    }
}

impl Run {
    /// Tells of the fields that a cast to a struct has left out.
    #[inline]
    pub fn move_undeclared_to(&mut self, scratch: &mut Scratch) {
        let own = &mut self.casting.scratch;
        if std::mem::take(&mut own.saw_undeclared) {
            scratch.saw_undeclared = true;
            own.undeclared.paths.clear();
            scratch.undeclared.note(b"(a field of a struct that is cast)");
        }
    }
}
