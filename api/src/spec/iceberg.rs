//! `spec.iceberg`: the table that each topic is appended to.

use std::collections::BTreeMap;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{AssumeRole, OAuth, SecretRef, Tls};
use crate::units::Interval;

const TOPIC: &str = "{topic}";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Iceberg {
    /// The REST catalog. An outage is waited out.
    pub catalog: Catalog,
    /// The namespace and the name, such as `analytics.orders` or `analytics.{topic}`. Both are made if they are missing.
    /// In `{topic}`, all but letters and digits become `_`.
    #[schemars(length(max = 512), regex(pattern = r"^[^./\s]+(\.[^./\s]+)+$"))]
    pub table: String,
    /// How a new table is partitioned: a column, or year, month, day or hour of one, as in `day(placed_at)`, or
    /// `bucket(16, id)` or `truncate(4, code)`. A table that exists keeps its own partitions.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 16), inner(length(min = 1, max = 512)))]
    pub partition_by: Vec<String>,
    /// Table properties, which are set again within minutes if the table has other values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 100, "additionalProperties" = {"type": "string", "maxLength": 4096}))]
    pub properties: BTreeMap<String, String>,
    /// How the workers keep the table compact.
    #[serde(default)]
    pub maintenance: Maintenance,
}

impl Iceberg {
    /// The levels of the namespace, and last the table's own name.
    pub fn table_of(&self, topic: &str) -> Vec<String> {
        let mut topic = topic.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if self.catalog.is_glue() {
            topic.make_ascii_lowercase();
        }
        self.table.split('.').map(|level| level.replace(TOPIC, &topic)).collect()
    }

    pub fn has_table_per_topic(&self) -> bool {
        self.table.contains(TOPIC)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, KubeSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[x_kube(validation = Rule::new("!has(self.tls) || self.url.startsWith('https://')").message("tls needs an https:// url"))]
#[x_kube(validation = Rule::new("[has(self.token), has(self.oauth), has(self.sigv4)].filter(set, set).size() <= 1")
    .message("set at most one of token, oauth and sigv4"))]
pub struct Catalog {
    /// What comes before /v1/, such as http://catalog:8181 or https://glue.eu-west-1.amazonaws.com/iceberg.
    #[schemars(length(max = 2048), regex(pattern = r"^https?://[^@?#,\s]+$"))]
    pub url: String,
    /// The warehouse or catalog to ask the server for, if it has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub warehouse: Option<String>,
    /// The Secret key that holds a bearer token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub token: Option<SecretRef>,
    /// Bearer tokens from an OAuth 2 server, by the client credentials grant.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oauth: Option<OAuth>,
    /// Signs requests with the pod's AWS identity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sigv4: Option<SigV4>,
    /// A private certificate authority, or a client certificate. Without it, https trusts the system's roots.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<Tls>,
}

impl Catalog {
    pub fn secret_refs(&self) -> impl Iterator<Item = &SecretRef> {
        let client_secret = self.oauth.iter().map(|oauth| &oauth.client_secret);
        self.token.iter().chain(client_secret).chain(self.tls.iter().flat_map(Tls::secret_refs))
    }

    pub fn is_glue(&self) -> bool {
        self.sigv4.as_ref().is_some_and(|sigv4| sigv4.service == "glue")
    }

    /// As stated, or as it follows the service's name in the URL's host.
    pub fn signing_region(&self) -> Option<&str> {
        let sigv4 = self.sigv4.as_ref()?;
        let in_url = || {
            let host = self.url.split('/').nth(2).filter(|host| host.contains(".amazonaws.com"))?;
            host.split('.').skip_while(|label| label.trim_end_matches("-fips") != sigv4.service).nth(1)
        };
        sigv4.region.as_deref().or_else(in_url)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SigV4 {
    /// The service's signing name, such as glue or execute-api.
    #[schemars(length(max = 64), regex(pattern = r"^[-a-z0-9]+$"))]
    pub service: String,
    /// The catalog's region. The default is the one in the URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), regex(pattern = r"^[-a-z0-9]+$"))]
    pub region: Option<String>,
    /// A role to assume, as for a catalog in another account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assume_role: Option<AssumeRole>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Maintenance {
    /// Whether the workers merge manifests, compact files and expire snapshots. Set it to false where the catalog does that.
    pub enabled: bool,
    /// Whether they merge the sink's small data files.
    pub compact: bool,
    /// How long a snapshot can be read, such as `7d`. The default is the table's `history.expire.max-snapshot-age-ms`,
    /// or else 1d. Beyond 5,000 snapshots the oldest go sooner.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep_snapshots: Option<Interval>,
}

impl Maintenance {
    /// Every commit reads the whole list of snapshots.
    pub const MOST_SNAPSHOTS: usize = 5_000;
}

impl Default for Maintenance {
    fn default() -> Self {
        Self { enabled: true, compact: true, keep_snapshots: None }
    }
}
