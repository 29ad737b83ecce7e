use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One key of a Secret in the sink's namespace. Outside Kubernetes it is the file `<--secrets-dir>/<name>/<key>`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretRef {
    /// The Secret's name.
    #[schemars(
        length(max = 253),
        regex(pattern = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$")
    )]
    pub name: String,
    /// The key within the Secret.
    #[schemars(length(max = 253), regex(pattern = r"^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$"))]
    pub key: String,
    /// `ConfigMap` takes the key from a ConfigMap instead, as for certificate authorities.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<SourceKind>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
pub enum SourceKind {
    #[default]
    Secret,
    ConfigMap,
}

impl SecretRef {
    /// Its file, from the folder of all secrets. No Secret's name begins with an underscore.
    pub fn path(&self) -> String {
        let folder = if self.kind == Some(SourceKind::ConfigMap) { "_configmaps/" } else { "" };
        format!("{folder}{}/{}", self.name, self.key)
    }
}
