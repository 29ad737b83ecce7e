//! `spec.output`: what the objects hold.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The format of the objects in the bucket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("!has(self.separator) || self.format == 'Bytes'").message("separator needs format: Bytes"))]
#[x_kube(validation = Rule::new("!has(self.compressionLevel) || (has(self.compression) && self.compression != 'None')")
    .message("compressionLevel needs compression: Gzip or Zstd"))]
#[x_kube(validation = Rule::new("!has(self.compressionLevel) || self.compressionLevel <= 9 || (has(self.compression) && self.compression == 'Zstd')")
    .message("only Zstd has levels above 9"))]
pub struct Output {
    /// Json writes one record a line. Bytes writes each value as it is, followed by the separator.
    #[serde(default)]
    pub format: OutputFormat,
    /// None (the default), Gzip or Zstd.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub compression: Option<Compression>,
    /// Higher is smaller and slower: 1 to 9 for Gzip, 1 to 12 for Zstd. The default is 1.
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
}

impl Default for Output {
    fn default() -> Self {
        Self {
            format: OutputFormat::default(),
            compression: None,
            compression_level: None,
            separator: None,
            file_delimiter: default_file_delimiter(),
        }
    }
}

fn default_file_delimiter() -> String {
    "+".into()
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OutputFormat {
    #[default]
    Json,
    Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
}
