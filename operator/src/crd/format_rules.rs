//! The CEL rules that tie input, output and errors together. `Layout::validate` checks the same.

use super::rules::{Rule, client_certificate, rule};

const VALUE: &str = "self.?input.?value.?format.orValue('Json')";
const KEY: &str = "self.?input.?key.?format.orValue('String')";
const OUTPUT: &str = "(has(self.iceberg) ? 'Parquet' : self.?output.?format.orValue('Json'))";
const HAS_COLUMNS: &str = "size(self.?output.?columns.orValue([])) > 0";
const HAS_ENVELOPE: &str = "self.?output.?envelope.hasValue()";
const NO_FIELDS: &str = "in ['Bytes', 'String']";

pub fn all() -> Vec<Rule> {
    vec![
        client_certificate("spec.input.schemaRegistry.tls"),
        rule(
            "spec",
            format!(
                "self.?output.?compression.orValue('None') in ['None', 'Zstd'] || self.output.compression in \
                 ({OUTPUT} == 'Avro' ? ['Deflate', 'Snappy'] : {OUTPUT} == 'Parquet' ? ['Gzip', 'Snappy'] : ['Gzip'])"
            ),
            "output.compression: Json and Bytes take None, Gzip or Zstd; Avro takes None, Deflate, Snappy or Zstd; \
             Parquet takes None, Gzip, Snappy or Zstd",
        ),
        rule(
            "spec",
            format!("!({HAS_COLUMNS}) || {OUTPUT} in ['Avro', 'Parquet']"),
            "output.columns need format: Avro or Parquet",
        ),
        rule(
            "spec",
            format!(
                "{OUTPUT} in ['Json', 'Bytes'] || !({VALUE} in ['Json', 'Bytes', 'String']) || {HAS_COLUMNS} || {HAS_ENVELOPE} \
                 || (self.?output.?dialect.orValue('Standard') == 'Connect' && {OUTPUT} == 'Avro' && {VALUE} {NO_FIELDS})"
            ),
            "Avro and Parquet need a schema, and Json, Bytes and String values have none; declare output.columns for \
             JSON, set output.envelope, or correct input.value.format",
        ),
        rule(
            "spec",
            format!("!({HAS_COLUMNS}) || {VALUE} in ['Json', 'JsonSchema']"),
            "output.columns are for Json or JsonSchema values",
        ),
        rule(
            "spec",
            format!("!self.?output.?fields.hasValue() || !({VALUE} {NO_FIELDS})"),
            "Bytes and String values have no fields for output.fields to change; use output.envelope",
        ),
        rule(
            "spec",
            format!(
                "self.?errors.?onTombstone.orValue('Stop') != 'Write' || {HAS_ENVELOPE} || (self.?output.?fields.?add.hasValue() \
                 && self.output.fields.add.exists(a, has(a.from) && a.from == 'Key')) || self.?output.?sideFiles.?keys.hasValue()"
            ),
            "errors.onTombstone: Write needs somewhere to put the key; set output.envelope, or add a field from Key, or set output.sideFiles.keys",
        ),
        rule(
            "spec",
            format!(
                "!has(self.partitionBy) || self.partitionBy.all(s, !(s.?field.?path.hasValue() || s.?time.?path.hasValue()) \
                 || !((s.?field.?from.orValue('Value') == 'Key' ? {KEY} : {VALUE}) {NO_FIELDS}))"
            ),
            "partitionBy has a path into a key or value whose format has no fields; set its real format in input",
        ),
    ]
}
