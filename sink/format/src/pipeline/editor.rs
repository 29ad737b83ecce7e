//! Takes a value through its steps, as JSON or as a datum, and gives the value that is stored.

use std::sync::Arc;

use s3sink_api::layout::Layout;
use s3sink_api::spec::{AddedField, OnTombstone, RecordPart};

use super::input::DecodedValue;
use super::reading::StoredType;
use super::row_type::InputType;
use crate::cache::{Cache, MemorySize, Recent, SchemaCache};
use crate::datum::{Datum, Value};
use crate::error::{DecodeError, ValueError};
use crate::json::{self, PathTree, Span};
use crate::schema::{Kind, NodeId};
use crate::transform::{Guide, HashKeys, Mode, RecordParts, Retyped, Run, Steps, Storage, Tree};

pub struct Editor {
    pub steps: Steps,
    guide: Option<Guide>,
    /// A typed value goes through so many steps as it is, and through the others as JSON.
    typed_steps: usize,
    changes_typed: bool,
    pub changes_value: bool,
    pub reads_value: bool,
    /// Whether a tombstone's row needs a type.
    has_typed_rows: bool,
    adds_key: bool,
    has_transforms: bool,
    /// Those of `partitionBy`.
    paths: PathTree,
    path_count: usize,
    types: Cache<EditedType>,
}

struct EditedType {
    stored: StoredType,
    original: Option<NodeId>,
    added: Vec<Option<NodeId>>,
}

/// A decoder's buffers.
#[derive(Default)]
pub struct Editing {
    pub run: Run,
    storage: Storage,
    types: Recent<EditedType>,
    name: String,
    datum: Vec<u8>,
    original: Vec<u8>,
    text: Vec<u8>,
    found: Vec<Span>,
}

/// Where the steps have left a value.
#[derive(Clone, Copy, PartialEq)]
enum Made {
    Dropped,
    Same,
    Tombstone,
    Json,
    Datum,
}

pub struct Edited<'r> {
    pub value: DecodedValue<'r>,
    /// It came as one, or a step has made one of it. It may have a row all the same.
    pub is_tombstone: bool,
}

impl Editor {
    /// For `transforms` and `output.fields`, if there are any. `is_typed`: a typed value is stored as such.
    pub fn of_values(
        layout: &Layout,
        is_typed: bool,
        paths: &[Vec<String>],
        keys: &HashKeys,
        cache: &SchemaCache,
    ) -> Result<Option<Self>, String> {
        let is_written = layout.on_tombstone == OnTombstone::Write && layout.tombstone_folder().is_none();
        let mut steps = Steps::new(layout, is_written && !layout.envelope);
        layout.transforms.iter().enumerate().try_for_each(|(index, it)| steps.push_transform(index, it, keys))?;
        let mut typed_steps = steps.count();
        if let Some(fields) = &layout.fields {
            steps.push_edits(fields, layout.version);
            // Connect's JSON wraps a union's value in an object, which a path does not name.
            if layout.connect.is_some() && layout.version > 1 {
                typed_steps = steps.count();
            }
            fields.add.iter().for_each(|added| steps.push_added(added));
        }
        let typed_steps = if is_typed { steps.count() } else { typed_steps };
        let has_typed_rows = is_typed && layout.value_format.has_schema();
        Ok(Self::new(layout, steps, typed_steps, paths, cache).map(|editor| Self { has_typed_rows, ..editor }))
    }

    /// For the added fields that `output.columns` lacks, which follow those columns.
    pub fn after_columns(layout: &Layout, added: &[AddedField], cache: &SchemaCache) -> Option<Self> {
        let mut steps = Steps::new(layout, false);
        added.iter().for_each(|added| steps.push_added(added));
        Self::new(layout, steps, added.len(), &[], cache)
    }

    fn new(
        layout: &Layout,
        steps: Steps,
        typed_steps: usize,
        paths: &[Vec<String>],
        cache: &SchemaCache,
    ) -> Option<Self> {
        (steps.count() > 0).then(|| Self {
            typed_steps,
            changes_typed: steps.change_value(typed_steps),
            changes_value: steps.change_value(steps.count()),
            reads_value: steps.read_value(),
            guide: steps.guide(),
            steps,
            has_typed_rows: false,
            adds_key: layout.stores(RecordPart::Key),
            has_transforms: !layout.transforms.is_empty(),
            paths: PathTree::new(paths),
            path_count: paths.len(),
            types: cache.section(),
        })
    }

    #[cold]
    fn retype(
        &self,
        of: Option<&StoredType>,
        key: InputType<'_>,
        cache_key: &str,
        topic: &str,
        run: &mut Run,
    ) -> Result<EditedType, DecodeError> {
        let mut schema = self.steps.types.clone();
        let original = of.map(|of| schema.import(&of.schema, of.root));
        let key_has_misfit = key.has_misfit();
        let key = if self.adds_key { key.add_type(&mut schema) } else { None };
        let mut id = of.map_or(InputType::Absent, InputType::Schema).id().to_owned();
        let name = format!("the schema {id} of topic {topic}");
        let Retyped { schema, original, added } =
            self.steps.retype(self.typed_steps, schema, [original, key], &name, run).map_err(|error| {
                // Earlier releases let `onBadRecord: Skip` pass over a schema that `output.fields` cannot change.
                if self.has_transforms { DecodeError::Unusable(error.into()) } else { error.into() }
            })?;
        self.steps.push_variant(run, &mut id);
        let has_misfit = of.is_some_and(|of| of.has_misfit) || (self.adds_key && key_has_misfit);
        let stored =
            StoredType { id, cache_key: cache_key.into(), root: schema.root, schema: Arc::new(schema), has_misfit };
        Ok(EditedType { stored, original, added })
    }
}

impl MemorySize for EditedType {
    fn memory_bytes(&self) -> usize {
        self.stored.schema.memory_bytes() + size_of_val(&self.added[..])
    }
}

impl Editing {
    /// After [`Steps::begin`]. `None` if a step drops the record.
    pub fn apply<'r>(
        &'r mut self,
        editor: &Editor,
        decoded: DecodedValue<'r>,
        key: InputType<'_>,
        parts: &RecordParts<'_>,
    ) -> Result<(Option<Edited<'r>>, &'r mut Run), DecodeError> {
        let came_as_tombstone = matches!(decoded.value, Value::Null);
        let mut made = self.make(editor, decoded, key, parts)?;
        let is_tombstone = came_as_tombstone || made == Made::Tombstone;
        if made == Made::Tombstone && !came_as_tombstone && editor.steps.fills_tombstones {
            self.run.has_passed = true;
            made = self.make(editor, DecodedValue::NULL, key, parts)?;
        }
        let value = match made {
            Made::Dropped => return Ok((None, &mut self.run)),
            Made::Same => decoded,
            Made::Tombstone => DecodedValue::NULL,
            Made::Json => DecodedValue { value: Value::Json(&self.text), stored_type: None, found: &self.found },
            Made::Datum => {
                let stored = &self.types.get_or(self.name.as_bytes(), || unreachable!("it has just been used"))?.stored;
                DecodedValue { value: stored.value(&self.datum), stored_type: Some(stored), found: &[] }
            }
        };
        Ok((Some(Edited { value, is_tombstone }), &mut self.run))
    }

    /// What the steps make of a type, for a row in which the value is null.
    pub fn type_for(
        &mut self,
        editor: &Editor,
        of: &StoredType,
        key: InputType<'_>,
        topic: &str,
    ) -> Result<&StoredType, DecodeError> {
        let Self { types, name, run, .. } = self;
        Ok(&edited_type(editor, (Some(of), key), topic, types, name, run)?.stored)
    }

    fn make(
        &mut self,
        editor: &Editor,
        decoded: DecodedValue<'_>,
        key: InputType<'_>,
        parts: &RecordParts<'_>,
    ) -> Result<Made, DecodeError> {
        let Self { run, storage, types, name, datum, original, text, found } = self;
        let (steps, mut value, mut first_step) = (&editor.steps, decoded.value, 0);
        let is_typed = match value {
            Value::Null => editor.has_typed_rows,
            _ => decoded.stored_type.is_some(),
        };
        if is_typed && editor.typed_steps > 0 {
            let edited = edited_type(editor, (decoded.stored_type, key), parts.topic, types, name, run)?;
            let StoredType { schema, root, .. } = &edited.stored;
            let input = match (value, edited.original) {
                (Value::Typed(Datum { bytes, .. }), Some(node)) => Value::Typed(Datum { schema, node, bytes }),
                _ => Value::Null,
            };
            let mut tree = Tree::of(input, schema, Mode::Typed, storage)?;
            if !steps.apply(0..editor.typed_steps, &mut tree, (parts, &edited.added), run)? {
                return Ok(Made::Dropped);
            } else if tree.is_tombstone() || schema[*root] == Kind::Null {
                return Ok(Made::Tombstone);
            } else if editor.changes_typed {
                tree.write_datum(*root, datum)?;
                value = edited.stored.value(datum);
            }
            first_step = editor.typed_steps;
            if first_step == steps.count() {
                return Ok(if editor.changes_typed { Made::Datum } else { Made::Same });
            }
        }
        if matches!(value, Value::Typed(_)) {
            original.clear();
            json::push_value(value, original)?;
            value = Value::Json(original);
        }
        let mut tree = match (value, editor.guide.as_ref().filter(|_| first_step == 0)) {
            (Value::Json(text), Some(guide)) if Tree::scan(text, guide, &editor.paths, storage) => {
                Tree::sparse(text, &steps.types, storage)
            }
            _ => Tree::of(value, &steps.types, Mode::Json, storage)?,
        };
        if !steps.apply(first_step..steps.count(), &mut tree, (parts, &[]), run)? {
            return Ok(Made::Dropped);
        } else if tree.is_tombstone() {
            return Ok(Made::Tombstone);
        } else if !editor.changes_value {
            return Ok(Made::Same);
        }
        found.resize(editor.path_count, Span::MISSING);
        tree.write_json(&editor.paths, found, text)?;
        ValueError::check_row(text)?;
        Ok(Made::Json)
    }
}

/// For a value's type and its key's. Leaves its cache key in `name`.
#[inline]
fn edited_type<'t>(
    editor: &Editor,
    (of, key): (Option<&StoredType>, InputType<'_>),
    topic: &str,
    recent: &'t mut Recent<EditedType>,
    name: &mut String,
    run: &mut Run,
) -> Result<&'t EditedType, DecodeError> {
    name.clear();
    name.push_str(of.map_or(InputType::Absent, InputType::Schema).cache_key());
    editor.steps.push_variant(run, name);
    if editor.adds_key {
        name.extend([" ", key.cache_key()]);
    }
    let compile = || editor.retype(of, key, name, topic, run);
    recent.get_or(name.as_bytes(), || editor.types.get_or(name.as_bytes(), compile))
}
