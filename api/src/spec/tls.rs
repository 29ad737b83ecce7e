use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SecretRef;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Tls {
    /// The certificate authorities to trust instead of the system's, in PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca: Option<SecretRef>,
    /// The client certificate for mutual TLS, in PEM, followed by any intermediates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<SecretRef>,
    /// The client certificate's private key, in PEM and not encrypted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<SecretRef>,
}

impl Tls {
    pub fn secret_refs(&self) -> impl Iterator<Item = &SecretRef> {
        [&self.ca, &self.certificate, &self.key].into_iter().flatten()
    }
}
