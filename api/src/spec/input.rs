//! `spec.input`: how the bytes of a record are read.

use kube::KubeSchema;
use serde::{Deserialize, Serialize};

use super::SchemaRegistry;

/// How keys and values are encoded in Kafka.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("has(self.schemaRegistry) || ![self.?value.?format.orValue('Json'), self.?key.?format.orValue('String')].exists(f, f in ['Avro', 'Protobuf', 'JsonSchema'])")
    .message("Avro, Protobuf and JsonSchema need schemaRegistry.url"))]
pub struct Input {
    /// How values are encoded.
    #[serde(default)]
    pub value: ValueInput,
    /// How keys are encoded. A key is decoded only if the sink uses it; one that does not decode is a bad record.
    #[serde(default)]
    pub key: KeyInput,
    /// Where the schemas of Avro, Protobuf and JsonSchema records are kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schema_registry: Option<SchemaRegistry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("!has(self.messageIndexes) || self.?format.orValue('') == 'Protobuf'").message("messageIndexes needs format: Protobuf"))]
pub struct ValueInput {
    /// Json is one JSON text, String is UTF-8 text, and Bytes is anything. ConnectJson is Kafka Connect's JSON with
    /// schema and payload. Avro, Protobuf and JsonSchema name a schema in schemaRegistry.
    #[serde(default)]
    pub format: InputFormat,
    /// Whose Protobuf serializer wrote the records. It matters only for a nested message that is declared after a map.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message_indexes: Option<MessageIndexes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("!has(self.messageIndexes) || self.?format.orValue('') == 'Protobuf'").message("messageIndexes needs format: Protobuf"))]
pub struct KeyInput {
    /// The same choices as for values.
    #[serde(default = "default_key_format")]
    pub format: InputFormat,
    /// As for values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message_indexes: Option<MessageIndexes>,
}

impl Default for KeyInput {
    fn default() -> Self {
        Self { format: default_key_format(), message_indexes: None }
    }
}

fn default_key_format() -> InputFormat {
    InputFormat::String
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub enum InputFormat {
    #[default]
    Json,
    Bytes,
    String,
    ConnectJson,
    Avro,
    Protobuf,
    JsonSchema,
}

/// Python's serializer counts the hidden entry type of a `map<>` among a message's nested types, and Java's does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub enum MessageIndexes {
    Java,
    Python,
}

impl InputFormat {
    /// Whether a path can point into data of this format.
    pub fn has_fields(self) -> bool {
        !matches!(self, Self::Bytes | Self::String)
    }

    /// Whether each record carries or names its schema.
    pub fn has_schema(self) -> bool {
        self == Self::ConnectJson || self.needs_registry()
    }

    pub fn needs_registry(self) -> bool {
        matches!(self, Self::Avro | Self::Protobuf | Self::JsonSchema)
    }
}
