use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AssumeRole, OAuth, SecretRef};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Sasl {
    /// `Plain`, `ScramSha256` and `ScramSha512` need `username` and `password`, and `OAuthBearer` needs `oauth`.
    /// `AwsMskIam` logs in as the pod's AWS identity, and always uses TLS.
    pub mechanism: SaslMechanism,
    /// The user's name. With Strimzi, the name of the KafkaUser.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub username: Option<String>,
    /// The Secret key that holds the user's name, in place of `username`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username_from: Option<SecretRef>,
    /// The user's password.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub password: Option<SecretRef>,
    /// For `OAuthBearer`: where tokens come from, by OAuth 2's client credentials grant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oauth: Option<OAuth>,
    /// For `AwsMskIam`: the cluster's region; by default the one in the brokers' names, or else in the environment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64), regex(pattern = r"^[-._a-zA-Z0-9]+$"))]
    pub region: Option<String>,
    /// For `AwsMskIam`: a role that the pod's identity assumes to log in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assume_role: Option<AssumeRole>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SaslMechanism {
    Plain,
    ScramSha256,
    ScramSha512,
    AwsMskIam,
    OAuthBearer,
}

impl Sasl {
    pub fn secret_refs(&self) -> impl Iterator<Item = &SecretRef> {
        self.username_from.iter().chain(&self.password).chain(self.oauth.iter().map(|oauth| &oauth.client_secret))
    }
}
