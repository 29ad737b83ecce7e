//! Gives each record its verdict: read, edit, write the row, route.

use std::sync::Arc;

use s3sink_api::spec::{InputFormat, OnTombstone, OutputFormat};

use super::editor::{Edited, Editing};
use super::input::{DecodedValue, InputBuffers, Shared};
use super::row_type::{Destination, InputType, RowType};
use super::side_files::SideRows;
use super::{Format, Row, Verdict};
use crate::cache::Recent;
use crate::datum::{Datum, Scratch, Value};
use crate::error::{DecodeError, ValueError};
use crate::file_type::FileType;
use crate::json::columns::ColumnRow;
use crate::json::{self, Span};
use crate::record::Record;
use crate::route::{FieldLookup, Router};
use crate::table::{Fit, Projected, Table};
use crate::transform::{ENVELOPE, RecordParts, Subjects, push_nullable};

const DROPPED: Verdict<'static> = Verdict::Store { folder: "", time_ms: None, rows: [None, None, None] };

/// Decodes a run of one partition's records, reusing its buffers from one to the next.
pub struct Decoder<'a> {
    inner: Decoding<'a>,
    blames_schema: bool,
}

struct Decoding<'a> {
    format: &'a Format,
    topic: &'a str,
    partition: i32,
    router: Router<'a>,
    shared: Shared<'a>,
    value: InputBuffers,
    key: InputBuffers,
    editing: Editing,
    line: Vec<u8>,
    typed: TypedRow,
    sides: SideRows,
    table_folder: String,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(format: &'a Format, topic: &'a str, partition: i32, clock_ms: i64) -> Self {
        let inner = Decoding {
            format,
            topic,
            partition,
            router: Router::new(&format.routes, topic, format.names.room(topic, partition), partition, clock_ms),
            shared: Shared { topic, scratch: Scratch::default(), lacked_schema: false },
            value: format.value.buffers(),
            key: format.key.buffers(),
            editing: Editing::default(),
            line: Vec::new(),
            typed: TypedRow::default(),
            sides: SideRows::default(),
            table_folder: String::new(),
        };
        Self { inner, blames_schema: false }
    }

    /// Goes on with a run of this partition of the same topic, and keeps its buffers and schemas at hand.
    pub fn turn_to(&mut self, partition: i32) {
        let inner = &mut self.inner;
        inner.shared.lacked_schema = false;
        if inner.partition != partition {
            inner.partition = partition;
            inner.router.turn_to(partition, inner.format.names.room(inner.topic, partition));
        }
    }

    /// The same record always gets the same verdict, once its schemas have arrived.
    pub fn decode<'r>(&'r mut self, record: &Record<'r>) -> Verdict<'r> {
        self.blames_schema = false;
        self.inner.store(record).unwrap_or_else(|error| {
            self.blames_schema = matches!(error, DecodeError::Unusable(_));
            match error {
                DecodeError::Bad(cause) | DecodeError::Unusable(cause) => Verdict::Bad(cause),
                DecodeError::Wait(fault) => Verdict::Wait(fault),
            }
        })
    }

    /// Whether the last record was bad because of its schema, as all others of that schema are.
    pub fn blames_schema(&self) -> bool {
        self.blames_schema
    }

    /// Whether the last record had fields that its schema or the columns do not declare, and that were left out
    /// or are in the column for the rest.
    #[inline]
    pub fn left_out_fields(&self) -> bool {
        self.inner.shared.scratch.saw_undeclared
    }

    /// The paths of those fields, or their numbers in Protobuf. A decoder names only the first that it meets.
    #[inline]
    pub fn left_out_paths(&self) -> &[String] {
        &self.inner.shared.scratch.undeclared.paths
    }

    /// Whether any record of the run has lacked its schema.
    #[inline]
    pub fn has_lacked_schema(&self) -> bool {
        self.inner.shared.lacked_schema
    }
}

impl Decoding<'_> {
    #[inline]
    fn store<'r>(&'r mut self, record: &Record<'r>) -> Result<Verdict<'r>, DecodeError> {
        let Self { format, shared, .. } = self;
        let layout = &format.layout;
        shared.scratch.saw_undeclared = false;
        shared.scratch.undeclared.paths.clear();
        if let Some(editor) = &format.editor {
            let key = format.key.read(record.key.filter(|_| format.tests_key), record.headers, &mut self.key, shared);
            let key = key.map_err(|cause| about("key", cause))?.value;
            let subjects = Subjects { topic: self.topic, headers: record.headers, key };
            if !editor.steps.begin(subjects, &mut self.editing.run).map_err(|cause| about("record", cause))? {
                return Ok(DROPPED);
            }
        }
        let mut value = format
            .value
            .read(record.value, record.headers, &mut self.value, shared)
            .map_err(|cause| about("value", cause))?;
        let mut is_tombstone = matches!(value.value, Value::Null);
        let is_unwritten = layout.on_tombstone != OnTombstone::Write;
        if is_tombstone && is_unwritten && !format.has_transforms {
            return Ok(Verdict::Tombstone);
        }
        let key = format.key.read(record.key.filter(|_| format.reads_key), record.headers, &mut self.key, shared);
        let key = key.map_err(|cause| about("key", cause))?;
        let key_type = match key.value {
            _ if !format.stores_key => InputType::Absent,
            Value::Json(_) => InputType::Plain(InputFormat::Json),
            _ => InputType::of(layout.key_format, key.stored_type),
        };
        let key_has_type = !matches!(key_type, InputType::Absent);
        let parts = RecordParts { topic: self.topic, partition: self.partition, record, key: key.value, key_has_type };

        if let Some(editor) = format.editor.as_ref().filter(|editor| editor.reads_value) {
            if format.hides_fields {
                shared.scratch.undeclared.hide_inner_names();
            }
            let (edited, run) =
                self.editing.apply(editor, value, key_type, &parts).map_err(|cause| about("value", cause))?;
            run.move_undeclared_to(&mut shared.scratch);
            let Some(edited) = edited else {
                shared.scratch.saw_undeclared = false;
                shared.scratch.undeclared.paths.clear();
                return Ok(DROPPED);
            };
            Edited { value, is_tombstone } = edited;
        }
        if is_tombstone && is_unwritten {
            return Ok(Verdict::Tombstone);
        }
        if is_tombstone && let (Some(folder), Some(files)) = (layout.tombstone_folder(), &format.side_files) {
            return Ok(Verdict::Store {
                folder: self.router.under_topic(folder)?,
                time_ms: None,
                rows: self.sides.make(files, self.topic, None, key, record)?,
            });
        }
        let row = match layout.format {
            OutputFormat::Bytes => {
                let separator = layout.separator.as_deref().unwrap_or_default();
                Ok((&format.lines, [record.value.unwrap_or_default(), separator.as_bytes()]))
            }
            OutputFormat::Json => {
                let envelope = layout.envelope.then_some(&parts);
                json_line(value.value, envelope, &mut self.line)
                    .map(|line| (&format.lines, [line, b"\n"]))
                    .map_err(Into::into)
            }
            OutputFormat::Avro | OutputFormat::Parquet => self
                .typed
                .make(format, &mut value, key_type, &parts, &mut shared.scratch)
                .map(|(file_type, row)| (file_type, [row, b""])),
        };
        let (file_type, parts) = row.map_err(|cause| about("value", cause))?;
        if let Some(table) = &format.table {
            table.partitioning.write_folder(parts[0], &mut self.table_folder)?;
            let (folder, row) = (self.router.under_topic(&self.table_folder)?, Row { shape: file_type, parts });
            return Ok(Verdict::Store { folder, time_ms: record.timestamp_ms, rows: [Some(row), None, None] });
        }

        let value = FieldLookup { of: value.value, paths: format.routes.value_paths(), found: value.found };
        let key_fields = FieldLookup { of: key.value, paths: format.routes.key_paths(), found: key.found };
        let (folder, time_ms) = self.router.route(record, is_tombstone, value, key_fields)?;
        let row = Some(Row { shape: file_type, parts });
        let rows = match &format.side_files {
            Some(files) => self.sides.make(files, self.topic, row, key, record)?,
            None => [row, None, None],
        };
        Ok(Verdict::Store { folder, time_ms, rows })
    }
}

#[cold]
fn about(part: &str, error: impl Into<DecodeError>) -> DecodeError {
    match error.into() {
        DecodeError::Bad(cause) => DecodeError::Bad(format!("the {part} {cause}")),
        DecodeError::Unusable(cause) => DecodeError::Unusable(format!("the {part} {cause}")),
        wait => wait,
    }
}

#[inline]
fn json_line<'r>(
    value: Value<'r>,
    envelope: Option<&RecordParts<'_>>,
    line: &'r mut Vec<u8>,
) -> Result<&'r [u8], ValueError> {
    line.clear();
    match (value, envelope) {
        (Value::Json(text), None) if !json::has_line_break(text) => return Ok(text),
        (_, None) => json::push_value(value, line)?,
        (_, Some(parts)) => {
            line.push(b'{');
            for (name, part) in ENVELOPE {
                json::push_name(name.as_bytes(), line.len() == 1, line);
                parts.push_json(part, line)?;
            }
            json::push_name(b"value", false, line);
            json::push_value(value, line)?;
            line.push(b'}');
        }
    }
    Ok(line)
}

#[derive(Default)]
struct TypedRow {
    row_types: Recent<RowType>,
    cache_key: String,
    columns: ColumnRow,
    editing: Editing,
    envelope: Vec<u8>,
    as_json: Vec<u8>,
    projected: Projected,
}

impl TypedRow {
    /// Leaves in `decoded` where the paths of `partitionBy` lead.
    fn make<'r>(
        &'r mut self,
        format: &'r Format,
        decoded: &mut DecodedValue<'r>,
        key: InputType<'_>,
        parts: &RecordParts<'_>,
        scratch: &mut Scratch,
    ) -> Result<(&'r Arc<dyn FileType>, &'r [u8]), DecodeError> {
        let layout = &format.layout;
        let DecodedValue { mut value, mut stored_type, .. } = *decoded;
        if let Some((stored, columns)) = &format.columns {
            stored_type = Some(stored);
            if let Value::Json(text) = value {
                self.columns.found.resize(format.routes.value_paths().len(), Span::MISSING);
                self.columns.make((&stored.schema, columns), &format.paths_in_row, text, scratch)?;
                decoded.found = &self.columns.found;
                value = stored.value(&self.columns.datum);
            }
            if let Some(editor) = &format.after_columns {
                editor.steps.begin(parts.subjects(), &mut self.editing.run)?;
                if matches!(value, Value::Null) {
                    stored_type = Some(self.editing.type_for(editor, stored, key, parts.topic)?);
                } else if let (Some(edited), _) =
                    self.editing.apply(editor, DecodedValue { value, stored_type, found: &[] }, key, parts)?
                {
                    DecodedValue { value, stored_type, .. } = edited.value;
                }
            }
        }
        let input_type = InputType::of(layout.transformed_format(), stored_type);
        RowType::write_name(layout, input_type.cache_key(), key.cache_key(), &mut self.cache_key);
        let cache_key = self.cache_key.as_bytes();
        let compile = || RowType::new(layout, input_type, key, format.table.as_ref());
        let row_type = self.row_types.get_or(cache_key, || format.row_types.get_or(cache_key, compile))?;

        let row = match value {
            Value::Typed(datum) if !layout.envelope => datum.bytes,
            Value::Null if !layout.envelope && !layout.writes_plain_avro() => {
                let cause = "is a tombstone to which no step adds a field; add the key last and with no when, or set output.envelope";
                return Err(ValueError::from(cause).into());
            }
            // Plain text or bytes, in Connect's dialect.
            _ if !layout.envelope => {
                self.envelope.clear();
                push_nullable(value, &mut self.envelope);
                &self.envelope
            }
            _ => {
                self.envelope.clear();
                ENVELOPE.into_iter().try_for_each(|(_, part)| parts.push_datum(part, &mut self.envelope))?;
                if !matches!(input_type, InputType::Absent) {
                    push_nullable(value, &mut self.envelope);
                }
                &self.envelope
            }
        };
        ValueError::unless(!row.is_empty(), "has nothing in it to store; set output.envelope, or add a field")?;
        ValueError::check_row(row)?;
        if row_type.has_nested_json {
            self.as_json.clear();
            let whole = Datum { schema: &row_type.schema, node: row_type.schema.root, bytes: row };
            json::push_value(Value::Typed(whole), &mut self.as_json)?;
        }
        match (&row_type.destination, &format.table) {
            (Destination::Objects(file_type), _) => Ok((file_type, row)),
            (Destination::Table(Fit::Now(projection)), Some(Table { file_type: Some(file_type), .. })) => {
                Ok((file_type, projection.apply(row, &mut self.projected)?))
            }
            (Destination::Table(Fit::Lacks(columns)), Some(table)) => Err(table.wait_for(columns)),
            (Destination::Table(_), _) => unreachable!("a row fits only a table that exists"),
        }
    }
}
