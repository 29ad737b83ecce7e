//! `spec.input`: how the bytes of a record are read.

use kube::KubeSchema;
use serde::{Deserialize, Serialize};

use super::{SecretRef, Tls};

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

/// A registry with Confluent's REST API. An outage is waited out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("!has(self.tls) || self.url.startsWith('https://')").message("tls needs an https:// url"))]
pub struct SchemaRegistry {
    /// Such as http://registry:8081, or http://apicurio:8080/apis/ccompat/v7.
    #[schemars(length(max = 2048), regex(pattern = r"^https?://[^@?#,\s]+$"))]
    pub url: String,
    /// A user name and password, or an API key and its secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basic_auth: Option<BasicAuth>,
    /// A private certificate authority, or a client certificate. Without it, https trusts the system's roots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
}

impl SchemaRegistry {
    pub fn secret_refs(&self) -> impl Iterator<Item = &SecretRef> {
        self.basic_auth.iter().map(|auth| &auth.password).chain(self.tls.iter().flat_map(Tls::secret_refs))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct BasicAuth {
    /// The user's name.
    #[schemars(length(min = 1, max = 256))]
    pub username: String,
    /// The Secret key that holds the password.
    pub password: SecretRef,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ValueInput {
    /// Json is one JSON text, String is UTF-8 text, and Bytes is anything. ConnectJson is Kafka Connect's JSON with
    /// schema and payload. Avro, Protobuf and JsonSchema are in Confluent's wire format, and need schemaRegistry.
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
    ConnectJson,
    Avro,
    Protobuf,
    JsonSchema,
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
