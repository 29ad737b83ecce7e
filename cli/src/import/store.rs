//! `spec.s3`, and the names of objects.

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
    map_address(draft);
    map_credentials(draft);
    if let Some(bytes) = draft.tuning_number("s3.part.size", "s3.partSize").filter(|&bytes| bytes != DEFAULT_PART_BYTES)
    {
        draft.set("s3.partSize", ByteSize::from_bytes(bytes.max(0).unsigned_abs()).to_string());
    }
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

fn map_address(draft: &mut Draft) {
    match draft.raw("s3.region") {
        Some(region) if is_reference(&region) => draft.set_gap("s3.region", "TODO", "give the bucket's region"),
        Some(region) => draft.set("s3.region", region),
        None => {
            draft.set("s3.region", "us-west-2");
            draft.note("s3.region", "is not set, so Connect's default, us-west-2, is kept");
        }
    }
    let Some(url) = draft.text("store.url") else { return };
    let scheme = if url.contains("://") { "" } else { "https://" };
    draft.set("s3.endpoint", format!("{scheme}{}", url.trim_end_matches('/')));
    if draft.flag("s3.path.style.access.enabled") == Some(false) {
        draft.set("s3.pathStyle", false);
    }
}

fn map_credentials(draft: &mut Draft) {
    let (id, secret) = (draft.raw("aws.access.key.id"), draft.raw("aws.secret.access.key"));
    let provider = draft.text(PROVIDER).unwrap_or_default();
    let is_of_aws = ["com.amazonaws.auth.", "software.amazon.awssdk.auth.", "software.amazon.awssdk.services.sts."];
    if provider == "io.confluent.connect.s3.auth.AwsAssumeRoleCredentialsProvider" {
        map_role(draft);
    } else if !provider.is_empty() && !is_of_aws.iter().any(|package| provider.starts_with(package)) {
        draft.block(PROVIDER, format_args!("{provider} is a custom class, which s3sink cannot run; to use the pod's AWS identity, use --set {PROVIDER}="));
        draft.dismiss("s3.credentials.provider.");
    }
    let (Some(id), Some(secret)) = (id, secret) else {
        let message =
            "the workers use their pod's AWS identity; set spec.pod.serviceAccountName, or spec.s3.credentials";
        return draft.note("aws.access.key.id", message);
    };
    for (field, key, content, value) in [
        ("s3.credentials.accessKeyId", "access-key-id", "the value of aws.access.key.id", id),
        ("s3.credentials.secretAccessKey", "secret-access-key", "the value of aws.secret.access.key", secret),
    ] {
        set_secret(draft, &SecretSlot { field, suffix: "s3", key, content }, &value);
    }
}

fn map_role(draft: &mut Draft) {
    if let Some(arn) = draft.required("s3.credentials.provider.sts.role.arn") {
        draft.set("s3.assumeRole.arn", arn);
    }
    match draft.raw("s3.credentials.provider.sts.role.external.id") {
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
