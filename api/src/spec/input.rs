//! `spec.input`: how the bytes of a record are read.

use kube::KubeSchema;
use serde::{Deserialize, Serialize};

/// How keys and values are encoded in Kafka.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Input {
    /// How values are encoded.
    #[serde(default)]
    pub value: ValueInput,
    /// How keys are encoded. A key is decoded only if the sink uses it; one that does not decode is a bad record.
    #[serde(default)]
    pub key: KeyInput,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ValueInput {
    /// Json is one JSON text, String is UTF-8 text, and Bytes is anything.
    #[serde(default)]
    pub format: InputFormat,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct KeyInput {
    /// The same choices as for values.
    #[serde(default = "default_key_format")]
    pub format: InputFormat,
}

impl Default for KeyInput {
    fn default() -> Self {
        Self { format: default_key_format() }
    }
}

fn default_key_format() -> InputFormat {
    InputFormat::String
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum InputFormat {
    #[default]
    Json,
    Bytes,
    String,
}

impl InputFormat {
    /// Whether a path can point into data of this format.
    pub fn has_fields(self) -> bool {
        !matches!(self, Self::Bytes | Self::String)
    }
}
