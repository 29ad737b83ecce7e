//! Gives each record its verdict: read, edit, write the row, route.

use std::sync::Arc;

use s3sink_api::spec::{OnTombstone, OutputFormat};

use super::input::{DecodedValue, InputBuffers, Shared};
use super::row_type::{InputType, RowType};
use super::side_files::SideRows;
use super::{Format, Row, Verdict};
use crate::cache::Recent;
use crate::datum::{Datum, Scratch, Value};
use crate::error::{DecodeError, ValueError};
use crate::file_type::FileType;
use crate::json::{self, JsonConverter, Span};
use crate::record::Record;
use crate::route::{FieldLookup, Router};
use crate::transform::{ENVELOPE, NestedEdit, RecordParts, edit_json, push_nullable};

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
    edited: EditedJson,
    line: Vec<u8>,
    typed: TypedRow,
    sides: SideRows,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(format: &'a Format, topic: &'a str, partition: i32, clock_ms: i64) -> Self {
        let inner = Decoding {
            format,
            topic,
            partition,
            router: Router::new(&format.routes, format.names.room(topic, partition), partition, clock_ms),
            shared: Shared { topic, scratch: Scratch::default(), lacked_schema: false },
            value: format.value.buffers(),
            key: format.key.buffers(),
            edited: EditedJson::default(),
            line: Vec::new(),
            typed: TypedRow::default(),
            sides: SideRows::default(),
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

    /// Whether the last record had fields that its schema or the columns do not declare, and that were left out.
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
        let mut value = format
            .value
            .read(record.value, record.headers, &mut self.value, shared)
            .map_err(|cause| about("value", cause))?;
        let is_tombstone = matches!(value.value, Value::Null);
        if is_tombstone && layout.on_tombstone != OnTombstone::Write {
            return Ok(Verdict::Tombstone);
        }
        let key = format.key.read(record.key.filter(|_| format.reads_key), record.headers, &mut self.key, shared);
        let key = key.map_err(|cause| about("key", cause))?;
        if is_tombstone && let (Some(folder), Some(files)) = (layout.tombstone_folder(), &format.side_files) {
            self.router.check_room(folder)?;
            return Ok(Verdict::Store {
                folder,
                time_ms: None,
                rows: self.sides.make(files, self.topic, None, key, record)?,
            });
        }
        let key_type =
            if format.stores_key { InputType::of(layout.key_format, key.stored_type) } else { InputType::Absent };
        let key_has_type = !matches!(key_type, InputType::Absent);
        let parts = RecordParts { topic: self.topic, partition: self.partition, record, key: key.value, key_has_type };

        if format.json_edits.is_some() && !(is_tombstone && layout.envelope) {
            value = self.edited.make(format, value, &parts).map_err(|cause| about("value", cause))?;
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
struct EditedJson {
    nested_edits: Recent<NestedEdit>,
    datum: Vec<u8>,
    original: Vec<u8>,
    text: Vec<u8>,
    found: Vec<Span>,
}

impl EditedJson {
    fn make(
        &mut self,
        format: &Format,
        decoded: DecodedValue<'_>,
        parts: &RecordParts<'_>,
    ) -> Result<DecodedValue<'_>, DecodeError> {
        let mut value = decoded.value;
        let mut edits = format.json_edits.as_ref();
        if let (Some(added), Some(all), Some(stored), Value::Typed(datum)) =
            (&format.added_after_paths, edits, decoded.stored_type, value)
        {
            let key = stored.cache_key.as_bytes();
            let compile = || Ok(NestedEdit::new(all, datum)?);
            let edit = self.nested_edits.get_or(key, || format.nested_edits.get_or(key, compile))?;
            value = Value::Typed(edit.apply(all, datum, &mut self.datum)?);
            edits = Some(added);
        }
        let original: &[u8] = match value {
            Value::Null => b"{}",
            Value::Json(text) => text,
            _ => {
                self.original.clear();
                json::push_value(value, &mut self.original)?;
                &self.original
            }
        };
        if let Some(edits) = edits {
            edit_json(edits, original, parts, &mut self.text)?;
        }
        self.found.resize(format.routes.value_paths().len(), Span::MISSING);
        // Converting to columns finds the paths anyway.
        if !self.found.is_empty() && format.columns.is_none() {
            json::scan(&self.text, &format.paths_in_row, &mut self.found)?;
        }
        Ok(DecodedValue { value: Value::Json(&self.text), stored_type: None, found: &self.found })
    }
}

#[derive(Default)]
struct TypedRow {
    row_types: Recent<RowType>,
    cache_key: String,
    gathered: Vec<u8>,
    found_for_columns: Vec<Span>,
    columns: Vec<u8>,
    found: Vec<Span>,
    edited: Vec<u8>,
    envelope: Vec<u8>,
    as_json: Vec<u8>,
}

impl TypedRow {
    /// Leaves in `decoded` the value that `partitionBy` is to look at.
    fn make<'r>(
        &'r mut self,
        format: &'r Format,
        decoded: &mut DecodedValue<'r>,
        key: InputType<'_>,
        parts: &RecordParts<'_>,
        scratch: &mut Scratch,
    ) -> Result<(&'r Arc<dyn FileType>, &'r [u8]), DecodeError> {
        let layout = &format.layout;
        let mut value = decoded.value;
        if let (Some((stored, columns)), Value::Json(mut text)) = (&format.columns, value) {
            self.found.resize(format.routes.value_paths().len(), Span::MISSING);
            let mut finding = Some((&format.paths_in_row, &mut self.found[..]));
            if let Some(paths) = &columns.paths {
                paths.gather(text, &mut self.found_for_columns, &mut self.gathered)?;
                scratch.saw_undeclared |= paths.leaves_out(text, &mut scratch.undeclared)?;
                if let Some((paths, found)) = finding.take().filter(|(_, found)| !found.is_empty()) {
                    json::scan(text, paths, found)?;
                }
                text = &self.gathered;
            }
            let out = &mut self.columns;
            JsonConverter { schema: &stored.schema, columns: Some(columns), finding, scratch, out }.convert(text)?;
            decoded.found = &self.found;
            value = stored.value(&self.columns);
        }
        let stored_type = format.columns.as_ref().map(|(stored, _)| stored).or(decoded.stored_type);
        let input_type = InputType::of(layout.value_format, stored_type);
        RowType::write_name(layout, input_type.cache_key(), key.cache_key(), &mut self.cache_key);
        let (cache_key, edits) = (self.cache_key.as_bytes(), format.datum_edits.as_ref());
        let compile = || RowType::new(layout, edits, input_type, key);
        let row_type = self.row_types.get_or(cache_key, || format.row_types.get_or(cache_key, compile))?;

        let is_null_in_envelope = layout.envelope && matches!(value, Value::Null);
        if let (Some(edit), Some(edits), false) = (&row_type.edit, edits, is_null_in_envelope) {
            edit.apply(edits, &row_type.schema, value, parts, &mut self.edited)?;
            value = Value::Typed(Datum { schema: &row_type.schema, node: edit.node, bytes: &self.edited });
            // A folder may be named after a field that is not among the columns.
            if format.columns.is_none() {
                decoded.value = value;
            }
        }
        let row = match value {
            Value::Typed(datum) if !layout.envelope => datum.bytes,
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
        Ok((&row_type.file_type, row))
    }
}
