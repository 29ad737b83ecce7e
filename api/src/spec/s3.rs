use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Acl, AssumeRole, Encryption, S3Tls, SecretRef};
use crate::units::{ByteSize, Interval};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct S3 {
    /// The bucket's name. Cannot be changed.
    #[schemars(length(min = 1, max = 255))]
    pub bucket: String,
    /// Objects go under `<prefix>/<topic>/`. May be empty. Cannot be changed.
    #[serde(default = "default_prefix")]
    #[schemars(length(max = 512))]
    pub prefix: String,
    /// Where the ledger is kept; by default `<prefix>/_s3sink`. Keep it out of lifecycle rules. Cannot be changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub state_prefix: Option<String>,
    /// How long ledger entries are kept, such as `30d`; at least `7d`, and by default for ever. Needs `s3:DeleteObject`
    /// on the ledger. Data objects are never deleted, but `verify` checks only those whose entries are left.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_retention: Option<Interval>,
    /// A consumer group, such as `s3sink.old-namespace.orders`, whose ledger this sink goes on with once that group has
    /// no members. For a sink that was renamed or moved, or whose topic another sink has taken a part of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub adopt: Option<String>,
    /// The bucket's region; by default the one in the worker's environment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub region: Option<String>,
    /// The URL of a store other than AWS, such as `http://minio:9000`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 2048))]
    pub endpoint: Option<String>,
    /// Whether the bucket goes in the path instead of the host name; by default, only when `endpoint` is set.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path_style: Option<bool>,
    /// Access keys from a Secret. Without them the worker uses the AWS default chain, as for IRSA and Pod Identity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credentials: Option<S3Credentials>,
    /// A role to write as. It is assumed with `credentials`, or else with the pod's identity.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub assume_role: Option<AssumeRole>,
    /// For an `https://` endpoint with a private certificate authority.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls: Option<S3Tls>,
    /// The largest part of a multipart upload, from 5Mi to 5Gi. A worker with little memory uses smaller parts, so that several are in flight.
    #[serde(default = "default_part_size")]
    pub part_size: ByteSize,
    /// Server-side encryption of the objects and the ledger; by default the bucket's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encryption: Option<Encryption>,
    /// The storage class of the objects, such as `STANDARD_IA`. The ledger keeps the default one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), regex(pattern = r"^[-._A-Z0-9]+$"))]
    pub storage_class: Option<String>,
    /// A canned ACL for the objects and the ledger, such as `bucket-owner-full-control`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acl: Option<Acl>,
    /// Up to 10 tags for the objects. The ledger gets none, so that no lifecycle rule selects it by them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 10, "additionalProperties" = {"type": "string", "maxLength": 256}))]
    pub tags: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct S3Credentials {
    /// The access key's id.
    pub access_key_id: SecretRef,
    /// The secret access key.
    pub secret_access_key: SecretRef,
}

impl S3 {
    /// The ledger's folder, with no slash at either end.
    pub fn state_prefix(&self) -> String {
        match &self.state_prefix {
            Some(state_prefix) => state_prefix.clone(),
            None if self.prefix.is_empty() => "_s3sink".to_owned(),
            None => format!("{}/_s3sink", self.prefix),
        }
    }
}

fn default_prefix() -> String {
    "topics".to_owned()
}

fn default_part_size() -> ByteSize {
    ByteSize::from_mib(25)
}
