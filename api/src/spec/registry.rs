//! `spec.input.schemaRegistry`: where schemas are kept, and how records name them.

use std::collections::BTreeMap;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AssumeRole, SecretRef, Tls};

/// A schema registry. An outage is waited out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("!has(self.tls) || self.url.startsWith('https://')").message("tls needs an https:// url"))]
#[x_kube(validation = Rule::new("[has(self.basicAuth), has(self.token), has(self.oauth), self.?type.orValue('') == 'Glue'].filter(set, set).size() <= 1")
    .message("set at most one of basicAuth, token and oauth, and none for Glue"))]
#[x_kube(validation = Rule::new("self.?type.orValue('') == 'Apicurio' || !has(self.apicurio)").message("apicurio needs type: Apicurio"))]
#[x_kube(validation = Rule::new("self.?type.orValue('') == 'Glue' || !has(self.glue)").message("glue needs type: Glue"))]
pub struct SchemaRegistry {
    /// The registry's API, and the wire format of its serializers. The default is Confluent.
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<RegistryKind>,
    /// Such as http://registry:8081, http://apicurio:8080/apis/registry/v3, or https://glue.eu-west-1.amazonaws.com.
    #[schemars(length(max = 2048), regex(pattern = r"^https?://[^@?#,\s]+$"))]
    pub url: String,
    /// A user name and password, or an API key and its secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub basic_auth: Option<BasicAuth>,
    /// The Secret key that holds a bearer token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<SecretRef>,
    /// Bearer tokens from an OAuth 2 server, by the client credentials grant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oauth: Option<OAuth>,
    /// A private certificate authority, or a client certificate. Without it, https trusts the system's roots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
    /// For Apicurio's serializers that put the id before the data, if they do not use their defaults.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub apicurio: Option<ApicurioOptions>,
    /// For Glue, which is called with the pod's AWS identity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub glue: Option<GlueOptions>,
}

impl SchemaRegistry {
    pub fn secret_refs(&self) -> impl Iterator<Item = &SecretRef> {
        let password = self.basic_auth.iter().flat_map(|auth| auth.username_from.iter().chain([&auth.password]));
        let client_secret = self.oauth.iter().map(|oauth| &oauth.client_secret);
        password.chain(&self.token).chain(client_secret).chain(self.tls.iter().flat_map(Tls::secret_refs))
    }

    /// 2 or 3, if the URL is that of Apicurio's own API.
    pub fn apicurio_version(&self) -> Option<u8> {
        let url = self.url.trim_end_matches('/');
        [2, 3].into_iter().find(|version| url.ends_with(&format!("/apis/registry/v{version}")))
    }

    /// As stated, or as in `https://glue.eu-west-1.amazonaws.com` and the names of VPC endpoints.
    pub fn glue_region(&self) -> Option<&str> {
        let in_url = || {
            let host = self.url.split('/').nth(2)?;
            let mut labels = host.split('.').skip_while(|label| !matches!(*label, "glue" | "glue-fips"));
            labels.nth(1).filter(|_| host.contains(".amazonaws.com") || host.ends_with(".api.aws"))
        };
        self.glue.as_ref().and_then(|glue| glue.region.as_deref()).or_else(in_url)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RegistryKind {
    #[default]
    Confluent,
    Apicurio,
    Glue,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("has(self.username) != has(self.usernameFrom)").message("set exactly one of username and usernameFrom"))]
pub struct BasicAuth {
    /// The user's name.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    #[schemars(length(min = 1, max = 256))]
    pub username: String,
    /// The Secret key that holds the user's name, in place of `username`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username_from: Option<SecretRef>,
    /// The Secret key that holds the password.
    pub password: SecretRef,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct OAuth {
    /// The token endpoint, such as https://login.example.com/oauth2/token.
    #[schemars(length(max = 2048), regex(pattern = r"^https?://[^@?#,\s]+$"))]
    pub token_url: String,
    /// The client's id.
    #[schemars(length(min = 1, max = 256))]
    pub client_id: String,
    /// The Secret key that holds the client's secret.
    pub client_secret: SecretRef,
    /// The scopes to ask for, with spaces between them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub scope: Option<String>,
    /// For Confluent Cloud: logicalCluster and identityPoolId. Kafka is sent any others too, as SASL extensions.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub extensions: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ApicurioOptions {
    /// The serializer's apicurio.registry.use-id. The default is ContentId with the v3 API, and GlobalId with v2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub use_id: Option<ApicurioId>,
    /// The length of the id: 4 or 8. The default is 4 with the v3 API, and 8 with v2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 4, max = 8), extend("multipleOf" = 4))]
    pub id_bytes: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ApicurioId {
    ContentId,
    GlobalId,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GlueOptions {
    /// The registry's region. The default is the one in the URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), regex(pattern = r"^[-a-z0-9]+$"))]
    pub region: Option<String>,
    /// A role to assume, as for a registry in another account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assume_role: Option<AssumeRole>,
}
