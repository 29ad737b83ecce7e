//! The parts of `spec.output` that exist to continue a table that Kafka Connect began.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::OutputFormat;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Dialect {
    #[default]
    Standard,
    Connect,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct ConnectOptions {
    /// In JSON a decimal is a number, not base64; Connect's json.decimal.format=NUMERIC.
    pub numeric_decimals: bool,
    /// In JSON a union's named branches have their namespace; the Avro converter's enhanced.avro.schema.support.
    pub full_union_names: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("has(self.keys) || has(self.headers)").message("set keys, headers or both"))]
#[x_kube(validation = Rule::new("!has(self.headers) || self.headers != 'Bytes'").message("headers can be Json, Avro or Parquet"))]
#[x_kube(validation = Rule::new("has(self.keys) || !has(self.tombstoneFolder)").message("tombstoneFolder needs keys"))]
pub struct SideFiles {
    /// The format of the .keys objects: Json, Bytes, Avro or Parquet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<OutputFormat>,
    /// The format of the .headers objects: Json, Avro or Parquet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headers: Option<OutputFormat>,
    /// With errors.onTombstone: Write, the folder under the topic's for the side files of tombstones, unless rows hold
    /// the key anyway. The default is tombstone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), regex(pattern = r"^[-_=a-zA-Z0-9][-._=a-zA-Z0-9]*$"))]
    pub tombstone_folder: Option<String>,
}
