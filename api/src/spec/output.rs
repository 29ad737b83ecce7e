//! `spec.output`: what the objects hold.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Compression, ConnectOptions, Dialect, OutputFormat, OutputTypes, SideFiles, TimeUnit};

/// Catches a wrong name at apply. The operator checks the rest.
pub(super) const COLUMN_TYPE_START: &str = r"(?i)^\s*(boolean|tinyint|smallint|int|integer|bigint|float|real|double|decimal|string|varchar|char|binary|varbinary|date|timestamp|uuid|json|array|map|struct)\s*([(<]|$)";

/// The format of the objects in the bucket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("!has(self.separator) || self.?format.orValue('Json') == 'Bytes'").message("separator needs format: Bytes"))]
#[x_kube(validation = Rule::new("!has(self.compressionLevel) || (has(self.compression) && self.compression in ['Gzip', 'Deflate', 'Zstd'])")
    .message("compressionLevel needs compression: Gzip, Deflate or Zstd"))]
#[x_kube(validation = Rule::new("self.?format.orValue('Json') != 'Bytes' || !(has(self.fields) || has(self.envelope))")
    .message("format: Bytes writes values untouched, so it cannot have fields or an envelope"))]
#[x_kube(validation = Rule::new("!has(self.compressionLevel) || self.compressionLevel <= 9 || (has(self.compression) && self.compression == 'Zstd')")
    .message("only Zstd has levels above 9"))]
#[x_kube(validation = Rule::new("!has(self.extension) || self.?format.orValue('Json') == 'Bytes'").message("extension needs format: Bytes"))]
#[x_kube(validation = Rule::new("!has(self.connect) || self.?dialect.orValue('Standard') == 'Connect'").message("connect needs dialect: Connect"))]
#[x_kube(validation = Rule::new("(has(self.columns) && size(self.columns) > 0) || !(has(self.restColumn) || self.?coerce.orValue(false))").message("coerce and restColumn need columns"))]
pub struct Output {
    /// Json writes one record a line. Bytes writes each value as it is, followed by the separator. Avro and
    /// Parquet need an input with a schema, or columns, or an envelope.
    #[serde(default)]
    pub format: OutputFormat,
    /// For Json and Bytes: None, Gzip or Zstd. For Avro: None, Deflate, Snappy or Zstd. For Parquet: None, Gzip, Snappy
    /// or Zstd. The default is Snappy for Parquet, and otherwise None.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compression: Option<Compression>,
    /// Higher is smaller and slower: 1 to 9 for Gzip and Deflate, 1 to 12 for Zstd. The default is 1, or 6 for
    /// Parquet with Gzip.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 12))]
    pub compression_level: Option<i32>,
    /// What follows each record in the Bytes format. The default is a newline; it may be empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64))]
    pub separator: Option<String>,
    /// What stands between topic, partition and offset in an object's name.
    #[serde(default = "default_file_delimiter")]
    #[schemars(length(min = 1, max = 8), regex(pattern = r"^[ -.:-~]+$"))]
    pub file_delimiter: String,
    /// The fewest digits that the offset has in an object's name. The default is 10.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 20))]
    pub offset_digits: Option<i32>,
    /// How the names of objects in the Bytes format end, before any .gz or .zst. The default is .bin.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), regex(pattern = r"^([-._=a-zA-Z][-._=a-zA-Z0-9]*)?$"))]
    pub extension: Option<String>,
    /// Connect writes decimals, unions, times, lists and defaults as Confluent's S3 connector does, to share a table with it.
    #[serde(default)]
    pub dialect: Dialect,
    /// The choices within dialect: Connect.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connect: Option<ConnectOptions>,
    /// Connect's .keys and .headers objects beside each object of values, with a row for each of its rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub side_files: Option<SideFiles>,
    /// Portable writes only types that Spark, Athena and Snowflake read: times are cut to microseconds, UUIDs and times
    /// of day are text, and decimals have at most 38 digits. Exact writes the source's own types. If it is not set, a
    /// topic is Portable, unless the dialect is Connect or the topic was begun by a release without this field.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub types: Option<OutputTypes>,
    /// The columns of Avro or Parquet made from JSON. Each may be null or missing. Other fields are counted, and left out unless there is a restColumn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 4096))]
    pub columns: Vec<Column>,
    /// Converts a value that has another type than its column, such as "7" to 7, and rounds decimals to their scale.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub coerce: Option<bool>,
    /// The name of one more column, with a JSON object of all that no column took: other fields, and values that did not fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub rest_column: Option<String>,
    /// Changes to the value's fields, made before partitionBy and columns look at it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fields: Option<FieldEdits>,
    /// Set it to {} to store whole records: kafka_topic, kafka_partition, kafka_offset, kafka_timestamp, key, headers and value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub envelope: Option<Envelope>,
}

impl Default for Output {
    fn default() -> Self {
        Self {
            format: OutputFormat::default(),
            compression: None,
            compression_level: None,
            separator: None,
            file_delimiter: default_file_delimiter(),
            offset_digits: None,
            extension: None,
            dialect: Dialect::default(),
            connect: None,
            side_files: None,
            types: None,
            columns: Vec::new(),
            coerce: None,
            rest_column: None,
            fields: None,
            envelope: None,
        }
    }
}

fn default_file_delimiter() -> String {
    "+".into()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Column {
    /// The name of the column, and of the JSON field unless there is a path. Case matters.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,
    /// A type as in Athena's DDL, such as bigint, decimal(10,2), timestamp or `array<struct<sku:string>>`; or json or uuid.
    #[schemars(length(min = 1, max = 65536), regex(pattern = COLUMN_TYPE_START))]
    pub r#type: String,
    /// The field that fills the column: a path such as user.id or `items[].sku`, or a JSON Pointer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub path: Option<String>,
    /// For timestamps, what a number counts since 1970. The default is Milliseconds; it is never guessed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<TimeUnit>,
    /// For timestamps and dates that are not ISO 8601, their pattern in Java's letters, such as MM/dd/yyyy HH:mm:ss.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256))]
    pub pattern: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FieldEdits {
    /// If any are listed, all the record's other fields are left out. Each is a name or a path, as in drop.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 256)))]
    pub keep: Vec<String>,
    /// Fields to leave out: names, or paths such as user.email, `items[].sku` or the JSON Pointer /user/email.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 256)))]
    pub drop: Vec<String>,
    /// Fields to store under another name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub rename: Vec<Rename>,
    /// Fields to add at the end. Each replaces any field of the same name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub add: Vec<AddedField>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rename {
    /// The field's name or path in the record.
    #[schemars(length(min = 1, max = 256))]
    pub from: String,
    /// The field's new name, in the same object. A record that has both names there is a bad record.
    #[schemars(length(min = 1, max = 256))]
    pub to: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(deny_unknown_fields)]
#[x_kube(validation = Rule::new("has(self.from) != has(self.value)").message("set exactly one of from and value"))]
pub struct AddedField {
    /// The new top-level field's name.
    #[schemars(length(min = 1, max = 256))]
    pub name: String,
    /// The part of the Kafka record that the field holds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<RecordPart>,
    /// A fixed text for the field to hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub value: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RecordPart {
    Topic,
    Partition,
    Offset,
    Timestamp,
    Key,
    Headers,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Envelope {}
