//! `spec.s3` from the keys of Confluent's connector. The other connectors have keys of their own for the public parts.

use s3sink_api::units::ByteSize;

use super::draft::{Draft, is_reference};
use super::secrets::{SecretSlot, set_secret};

const DEFAULT_PART_BYTES: i64 = 25 << 20;
const PROVIDER: &str = "s3.credentials.provider.class";

pub fn map(draft: &mut Draft) {
    draft.class("storage.class", &[("io.confluent.connect.s3.storage.S3Storage", ())]);
    if let Some(bucket) = draft.required("s3.bucket.name") {
        draft.set("s3.bucket", bucket);
    }
    map_prefix(draft);
    map_region(draft, "s3.region", Some("us-west-2"));
    if map_endpoint(draft, "store.url") && draft.flag("s3.path.style.access.enabled") == Some(false) {
        draft.set("s3.pathStyle", false);
    }
    map_credentials(draft);
    map_part_size(draft, "s3.part.size");
    map_encryption(draft);
    if let Some(acl) = draft.text("s3.acl.canned") {
        draft.set("s3.acl", acl.to_lowercase());
    }
    map_tags(draft);
}

fn map_prefix(draft: &mut Draft) {
    if let Some(prefix) = draft.verbatim("topics.dir").map(|prefix| prefix.trim().to_owned()) {
        let folders: Vec<_> = prefix.split('/').filter(|name| !name.is_empty()).collect();
        if prefix != folders.join("/") {
            let fix = format!("--set topics.dir={}", folders.join("/"));
            draft.block("topics.dir", format_args!("{prefix:?} gives keys with an empty folder, which s3sink does not write; to move to clean keys, use {fix}"));
        } else if prefix != "topics" {
            draft.set("s3.prefix", prefix);
        }
    }
    if let Some(delimiter) = draft.text("directory.delim").filter(|delimiter| delimiter != "/") {
        draft.block("directory.delim", format_args!("{delimiter:?} is not supported, since folders are always joined by /; to accept that, use --set directory.delim=/"));
    }
}

/// With no default, the connector takes the region of its surroundings, and so does the sink.
pub fn map_region(draft: &mut Draft, key: &str, default: Option<&str>) {
    match (draft.raw(key), default) {
        (Some(region), _) if is_reference(&region) => draft.set_gap("s3.region", "TODO", "give the bucket's region"),
        (Some(region), _) => draft.set("s3.region", region),
        (None, Some(default)) => {
            draft.set("s3.region", default);
            draft.note(key, format_args!("is not set, so Connect's default, {default}, is kept"));
        }
        (None, None) => draft.note(key, "is not set, so the workers take the region from their environment"),
    }
}

/// Says whether there is one.
pub fn map_endpoint(draft: &mut Draft, key: &str) -> bool {
    let Some(url) = draft.text(key) else { return false };
    let scheme = if url.contains("://") { "" } else { "https://" };
    draft.set("s3.endpoint", format!("{scheme}{}", url.trim_end_matches('/')));
    true
}

pub fn map_part_size(draft: &mut Draft, key: &str) {
    if let Some(bytes) = draft.tuning_number(key, "s3.partSize").filter(|&bytes| bytes != DEFAULT_PART_BYTES) {
        draft.set("s3.partSize", ByteSize::from_bytes(bytes.max(0).unsigned_abs()).to_string());
    }
}

fn map_credentials(draft: &mut Draft) {
    match draft.text(PROVIDER).as_deref() {
        Some("io.confluent.connect.s3.auth.AwsAssumeRoleCredentialsProvider") => {
            map_role(draft, "s3.credentials.provider.sts.role.arn", "s3.credentials.provider.sts.role.external.id");
        }
        // Aiven's service gives Confluent's connector its keys in this way.
        Some("io.aiven.kafka.connect.util.AivenAWSCredentialsProvider") => {
            let keys = ["s3.credentials.provider.access_key_id", "s3.credentials.provider.secret_access_key"];
            return map_access_keys(draft, keys);
        }
        _ if check_provider(draft, PROVIDER) => {}
        _ => draft.dismiss("s3.credentials.provider."),
    }
    map_access_keys(draft, ["aws.access.key.id", "aws.secret.access.key"]);
}

/// Says whether the class, if there is one, is the AWS SDK's own.
pub fn check_provider(draft: &mut Draft, key: &str) -> bool {
    let packages = ["com.amazonaws.auth.", "software.amazon.awssdk.auth.", "software.amazon.awssdk.services.sts."];
    let custom = draft.text(key).filter(|class| !packages.iter().any(|package| class.starts_with(package)));
    let Some(class) = custom else { return true };
    draft.block(
        key,
        format_args!(
            "{class} is a custom class, which s3sink cannot run; to use the pod's AWS identity, use --set {key}="
        ),
    );
    false
}

pub fn map_access_keys(draft: &mut Draft, [id_key, secret_key]: [&str; 2]) {
    let (Some(id), Some(secret)) = (draft.raw(id_key), draft.raw(secret_key)) else {
        return note_pod_identity(draft, id_key);
    };
    for (field, key, origin, value) in [
        ("s3.credentials.accessKeyId", "access-key-id", id_key, id),
        ("s3.credentials.secretAccessKey", "secret-access-key", secret_key, secret),
    ] {
        let content = &format!("the value of {origin}");
        set_secret(draft, &SecretSlot { field, suffix: "s3", key, content }, &value);
    }
}

pub fn note_pod_identity(draft: &mut Draft, key: &str) {
    draft
        .note(key, "the workers use their pod's AWS identity; set spec.pod.serviceAccountName, or spec.s3.credentials");
}

pub fn map_role(draft: &mut Draft, arn_key: &str, external_id_key: &str) {
    if let Some(arn) = draft.required(arn_key) {
        draft.set("s3.assumeRole.arn", arn);
    }
    match draft.raw(external_id_key) {
        Some(id) if is_reference(&id) => {
            draft.set_gap("s3.assumeRole.externalId", "TODO", "give the role's external id")
        }
        Some(id) => draft.set("s3.assumeRole.externalId", id),
        None => {}
    }
}

fn map_encryption(draft: &mut Draft) {
    if draft.raw("s3.sse.customer.key").is_some() {
        return draft.block(
            "s3.sse.customer.key",
            "encryption with a customer's key is not supported; move the bucket to aws:kms or AES256",
        );
    }
    match draft.choice("s3.ssea.name", &[("AES256", "S3"), ("aws:kms", "Kms")]) {
        Some("Kms") => match draft.text("s3.sse.kms.key.id") {
            Some(key) => {
                draft.set("s3.encryption.type", "Kms");
                draft.set("s3.encryption.keyId", key);
            }
            None => draft.note(
                "s3.ssea.name",
                "with no key id Connect asks for no encryption, so the bucket's default applies, as before",
            ),
        },
        Some(kind) => draft.set("s3.encryption.type", kind),
        None => {}
    }
}

fn map_tags(draft: &mut Draft) {
    if draft.flag("s3.object.tagging") != Some(true) {
        return;
    }
    draft.warn("s3.object.tagging", "objects do not get the tags startOffset, endOffset and recordCount; the ledger has each batch's offsets and counts");
    for pair in draft.list("s3.object.tagging.key.value.pairs") {
        match pair.split_once(':') {
            Some((key, value)) => draft.manifest["spec"]["s3"]["tags"][key.trim()] = value.trim().into(),
            None => draft.block("s3.object.tagging.key.value.pairs", format_args!("{pair:?} is not key:value")),
        }
    }
}
