//! Gives each record its verdict: read, edit, write the row, route.

use std::sync::Arc;

use s3sink_api::spec::{OnTombstone, OutputFormat};

use super::cache::Recent;
use super::edits::edit_json;
use super::input::{Buffers, Read};
use super::parts::{ENVELOPE, Parts, push_nullable};
use super::plan::{Plan, Typing};
use super::side_files::SideRows;
use super::{Format, Row, Shape, Verdict};
use crate::decode::datum::Datum;
use crate::decode::from_json::{Converter, Style};
use crate::decode::json::{self, Span};
use crate::decode::{Fields, Misfit, Scratch, Value};
use crate::encode::json_text;
use crate::record::Record;
use crate::registry::Refusal;
use crate::route::Router;

/// Decodes a run of one partition's records, reusing its buffers from one to the next.
pub struct Decoder<'a> {
    format: &'a Format,
    topic: &'a str,
    partition: i32,
    router: Router<'a>,
    scratch: Scratch,
    value: Buffers,
    key: Buffers,
    edited: EditedJson,
    line: Vec<u8>,
    typed: TypedRow,
    sides: SideRows,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(format: &'a Format, topic: &'a str, partition: i32, clock_ms: i64) -> Self {
        Self {
            format,
            topic,
            partition,
            router: Router::new(&format.routes, format.names.room(topic, partition), partition, clock_ms),
            scratch: Scratch::default(),
            value: format.value.buffers(),
            key: format.key.buffers(),
            edited: EditedJson::default(),
            line: Vec::new(),
            typed: TypedRow::default(),
            sides: SideRows::default(),
        }
    }

    /// The same record always gets the same verdict, once its schemas have arrived.
    pub fn decode<'r>(&'r mut self, record: &Record<'r>) -> Verdict<'r> {
        self.store(record).unwrap_or_else(|refusal| match refusal {
            Refusal::Bad(cause) => Verdict::Bad(cause),
            Refusal::Wait(fault) => Verdict::Wait(fault),
        })
    }

    /// Whether the last record had fields that its schema or the columns do not declare, and that were left out.
    pub fn left_out_fields(&self) -> bool {
        self.scratch.saw_undeclared
    }

    #[inline]
    fn store<'r>(&'r mut self, record: &Record<'r>) -> Result<Verdict<'r>, Refusal> {
        let Self { format, scratch, .. } = self;
        let layout = &format.layout;
        scratch.saw_undeclared = false;
        let mut value =
            format.value.read(record.value, &mut self.value, scratch).map_err(|cause| about("value", cause))?;
        let is_tombstone = matches!(value.value, Value::Null);
        if is_tombstone && layout.on_tombstone != OnTombstone::Write {
            return Ok(Verdict::Tombstone);
        }
        let key = format.key.read(record.key.filter(|_| format.reads_key), &mut self.key, scratch);
        let key = key.map_err(|cause| about("key", cause))?;
        if is_tombstone && let (Some(folder), Some(files)) = (layout.tombstone_folder(), &format.side_files) {
            self.router.check_room(folder)?;
            return Ok(Verdict::Store { folder, time_ms: None, rows: self.sides.make(files, None, key, record)? });
        }
        let key_typing = if format.stores_key { Typing::of(layout.key_format, key.source) } else { Typing::Absent };
        let key_has_type = !matches!(key_typing, Typing::Absent);
        let parts = Parts { topic: self.topic, partition: self.partition, record, key: key.value, key_has_type };

        if format.json_edits.is_some() && !(is_tombstone && layout.envelope) {
            value = self.edited.make(format, value.value, &parts).map_err(|cause| about("value", cause))?;
        }
        let row = match layout.format {
            OutputFormat::Bytes => {
                let separator = layout.separator.as_deref().unwrap_or_default();
                Ok((&format.lines, [record.value.unwrap_or_default(), separator.as_bytes()]))
            }
            OutputFormat::Json => {
                let envelope = layout.envelope.then_some(&parts);
                json_line(value.value, envelope, &mut self.line).map(|line| (&format.lines, [line, b"\n"]))
            }
            OutputFormat::Avro | OutputFormat::Parquet => {
                self.typed.make(format, &mut value, key_typing, &parts, scratch).map(|(shape, row)| (shape, [row, b""]))
            }
        };
        let (shape, parts) = row.map_err(|cause| about("value", cause))?;

        let value = Fields { of: value.value, paths: format.routes.value_paths(), found: value.found };
        let key_fields = Fields { of: key.value, paths: format.routes.key_paths(), found: key.found };
        let (folder, time_ms) = self.router.route(record, is_tombstone, value, key_fields)?;
        let row = Some(Row { shape, parts });
        let rows = match &format.side_files {
            Some(files) => self.sides.make(files, row, key, record)?,
            None => [row, None, None],
        };
        Ok(Verdict::Store { folder, time_ms, rows })
    }
}

#[cold]
fn about(side: &str, refusal: impl Into<Refusal>) -> Refusal {
    match refusal.into() {
        Refusal::Bad(cause) => Refusal::Bad(format!("the {side} {cause}")),
        wait => wait,
    }
}

#[inline]
fn json_line<'r>(value: Value<'r>, envelope: Option<&Parts<'_>>, line: &'r mut Vec<u8>) -> Result<&'r [u8], Misfit> {
    line.clear();
    match (value, envelope) {
        (Value::Json(text), None) if !json_text::has_line_break(text) => return Ok(text),
        (_, None) => json_text::push_value(value, line)?,
        (_, Some(parts)) => {
            line.push(b'{');
            for (name, part) in ENVELOPE {
                json_text::push_name(name.as_bytes(), line.len() == 1, line);
                parts.push_json(part, line)?;
            }
            json_text::push_name(b"value", false, line);
            json_text::push_value(value, line)?;
            line.push(b'}');
        }
    }
    Ok(line)
}

#[derive(Default)]
struct EditedJson {
    original: Vec<u8>,
    text: Vec<u8>,
    found: Vec<Span>,
}

impl EditedJson {
    fn make(&mut self, format: &Format, value: Value<'_>, parts: &Parts<'_>) -> Result<Read<'_>, Misfit> {
        let original: &[u8] = match value {
            Value::Null => b"{}",
            Value::Json(text) => text,
            _ => {
                self.original.clear();
                json_text::push_value(value, &mut self.original)?;
                &self.original
            }
        };
        format.json_edits.iter().try_for_each(|edits| edit_json(edits, original, parts, &mut self.text))?;
        self.found.resize(format.routes.value_paths().len(), Span::MISSING);
        // Converting to columns finds the paths anyway.
        if !self.found.is_empty() && format.columns.is_none() {
            json::scan(&self.text, &format.wanted_in_row, &mut self.found)?;
        }
        Ok(Read { value: Value::Json(&self.text), source: None, found: &self.found })
    }
}

#[derive(Default)]
struct TypedRow {
    plans: Recent<Plan>,
    id: String,
    columns: Vec<u8>,
    found: Vec<Span>,
    edited: Vec<u8>,
    envelope: Vec<u8>,
    as_json: Vec<u8>,
}

impl TypedRow {
    /// Leaves in `read` the value that `partitionBy` is to look at.
    fn make<'r>(
        &'r mut self,
        format: &'r Format,
        read: &mut Read<'r>,
        key: Typing<'_>,
        parts: &Parts<'_>,
        scratch: &mut Scratch,
    ) -> Result<(&'r Arc<dyn Shape>, &'r [u8]), Misfit> {
        let (layout, mut value) = (&format.layout, read.value);
        if let (Some(columns), Value::Json(text)) = (&format.columns, value) {
            let (schema, stored_elsewhere) = (&*columns.schema, &format.added_after_columns);
            self.found.resize(format.routes.value_paths().len(), Span::MISSING);
            let finding = Some((&format.wanted_in_row, &mut self.found[..]));
            Converter { schema, style: Style::Columns, stored_elsewhere, finding, scratch, out: &mut self.columns }
                .convert(text)?;
            read.found = &self.found;
            value = columns.value(&self.columns);
        }
        let typing = Typing::of(layout.value_format, format.columns.as_ref().or(read.source));
        Plan::write_id(layout, typing, key, &mut self.id);
        let (id, edits) = (self.id.as_bytes(), format.datum_edits.as_ref());
        let compile = || format.plans.insert(id, Plan::new(layout, edits, &self.id, typing, key));
        let plan = self.plans.get_or(id, || format.plans.get(id).unwrap_or_else(compile)).map_err(Misfit::new)?;

        let is_null_in_envelope = layout.envelope && matches!(value, Value::Null);
        if let (Some(edit), Some(edits), false) = (&plan.edit, edits, is_null_in_envelope) {
            edit.apply(edits, &plan.schema, value, parts, &mut self.edited)?;
            value = Value::Typed(Datum { schema: &plan.schema, node: edit.node, bytes: &self.edited });
            // A folder may be named after a field that is not among the columns.
            if format.columns.is_none() {
                read.value = value;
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
                if !matches!(typing, Typing::Absent) {
                    push_nullable(value, &mut self.envelope);
                }
                &self.envelope
            }
        };
        Misfit::unless(!row.is_empty(), "has nothing in it to store; set output.envelope, or add a field")?;
        Misfit::check_row(row)?;
        if plan.has_nested_json {
            self.as_json.clear();
            let whole = Datum { schema: &plan.schema, node: plan.schema.root, bytes: row };
            json_text::push_value(Value::Typed(whole), &mut self.as_json)?;
        }
        Ok((&plan.shape, row))
    }
}
