//! Gives each record its verdict: read, route, write the row.

use s3sink_api::spec::{InputFormat, OutputFormat};

use super::{Format, Row, Verdict};
use crate::decode::json::{self, Span, Wanted};
use crate::decode::{Fields, Value};
use crate::encode::json_text;
use crate::record::Record;
use crate::route::Router;

/// Decodes a run of one partition's records, reusing its buffers from one to the next.
pub struct Decoder<'a> {
    format: &'a Format,
    router: Router<'a>,
    found_in_value: Vec<Span>,
    found_in_key: Vec<Span>,
    row: Vec<u8>,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(format: &'a Format, topic: &'a str, partition: i32, clock_ms: i64) -> Self {
        Self {
            format,
            router: Router::new(&format.routes, format.names.room(topic, partition), partition, clock_ms),
            found_in_value: vec![Span::MISSING; format.routes.value_paths().len()],
            found_in_key: vec![Span::MISSING; format.routes.key_paths().len()],
            row: Vec::new(),
        }
    }

    /// The same record always gets the same verdict.
    pub fn decode<'r>(&'r mut self, record: &Record<'r>) -> Verdict<'r> {
        match record.value {
            Some(bytes) => self.store(record, bytes).unwrap_or_else(Verdict::Bad),
            None => Verdict::Tombstone,
        }
    }

    fn store<'r>(&'r mut self, record: &Record<'r>, bytes: &'r [u8]) -> Result<Verdict<'r>, String> {
        let Format { layout, wanted_in_value, wanted_in_key, lines, .. } = self.format;
        let value = read(layout.value_format, bytes, wanted_in_value, &mut self.found_in_value)
            .map_err(|cause| format!("the value {cause}"))?;
        let key = match record.key.filter(|_| !self.found_in_key.is_empty()) {
            Some(key) => read(layout.key_format, key, wanted_in_key, &mut self.found_in_key)
                .map_err(|cause| format!("the key {cause}"))?,
            None => Value::Null,
        };
        let value_fields = Fields { of: value, found: &self.found_in_value };
        let (folder, time_ms) =
            self.router.route(record, value_fields, Fields { of: key, found: &self.found_in_key })?;

        let parts: [&[u8]; 2] = match (layout.format, value) {
            (OutputFormat::Bytes, _) => [bytes, layout.separator.as_deref().unwrap_or_default().as_bytes()],
            (OutputFormat::Json, Value::Json(text)) if !json_text::has_line_break(text) => [text, b"\n"],
            (OutputFormat::Json, _) => {
                self.row.clear();
                json_text::push_value(value, &mut self.row);
                [&self.row, b"\n"]
            }
        };
        Ok(Verdict::Store { folder, time_ms, rows: [Some(Row { shape: lines, parts }), None, None] })
    }
}

fn read<'r>(format: InputFormat, bytes: &'r [u8], wanted: &Wanted, found: &mut [Span]) -> Result<Value<'r>, String> {
    match format {
        InputFormat::Bytes => Ok(Value::Bytes(bytes)),
        InputFormat::String => match simdutf8::basic::from_utf8(bytes) {
            Ok(text) => Ok(Value::Text(text)),
            Err(_) => Err("is not UTF-8 text; for binary data use format: Bytes".into()),
        },
        InputFormat::Json => {
            let text = json::checked_text(bytes)?;
            json::scan(text, wanted, found)?;
            Ok(Value::Json(text))
        }
    }
}
