//! Checks how a sink logs in to Kafka and the store, and the options of its objects.

use super::{ValidationError, is_plain_url, is_word};
use crate::spec::{AssumeRole, EncryptionKind, Kafka, S3, Sasl, SaslMechanism, Tls};

pub(super) fn check(kafka: &Kafka, s3: &S3, found: &mut ValidationError) {
    if let Some(tls) = &kafka.tls {
        check_tls(tls, "spec.kafka.tls", found);
    }
    if let Some(sasl) = &kafka.sasl {
        check_sasl(sasl, found);
    }
    if let Some(role) = &s3.assume_role {
        check_role(role, "spec.s3.assumeRole", found);
    }
    let is_http = s3.endpoint.as_ref().is_some_and(|endpoint| endpoint.starts_with("http://"));
    found.require(s3.tls.is_none() || !is_http, "spec.s3", "tls needs an https:// endpoint");
    check_object_options(s3, found);
}

pub(crate) fn check_tls(tls: &Tls, field: &str, found: &mut ValidationError) {
    let is_paired = tls.certificate.is_some() == tls.key.is_some();
    found.require(is_paired, field, "certificate and key go together; set both or neither");
}

fn check_sasl(sasl: &Sasl, found: &mut ValidationError) {
    let field = "spec.kafka.sasl";
    let names = usize::from(sasl.username.is_some()) + usize::from(sasl.username_from.is_some());
    let has_no_login = names == 0 && sasl.password.is_none();
    let (is_right, rule) = match sasl.mechanism {
        SaslMechanism::AwsMskIam => {
            (has_no_login, "AwsMskIam uses the pod's AWS identity; leave out username and password")
        }
        SaslMechanism::OAuthBearer => (has_no_login, "OAuthBearer uses oauth; leave out username and password"),
        _ => (
            names == 1 && sasl.password.is_some(),
            "this mechanism needs username and password; usernameFrom can stand in place of username",
        ),
    };
    found.require(is_right, field, rule);
    let has_no_aws = sasl.region.is_none() && sasl.assume_role.is_none();
    found.require(
        has_no_aws || sasl.mechanism == SaslMechanism::AwsMskIam,
        field,
        "region and assumeRole are for AwsMskIam only; leave them out",
    );
    found.require(
        sasl.oauth.is_some() == (sasl.mechanism == SaslMechanism::OAuthBearer),
        field,
        "oauth goes with `mechanism: OAuthBearer`; set both or neither",
    );
    if let Some(oauth) = &sasl.oauth {
        let rule = "must be an http:// or https:// URL with no user name or query";
        found.require(is_plain_url(&oauth.token_url), "spec.kafka.sasl.oauth.tokenUrl", rule);
        // As RFC 7628 has it.
        let is_extension = |(name, value): (&String, &String)| {
            !name.is_empty() && name != "auth" && name.bytes().all(|c| c.is_ascii_alphabetic()) && is_token(value)
        };
        found.require(
            oauth.extensions.len() <= 16 && oauth.extensions.iter().all(is_extension),
            "spec.kafka.sasl.oauth.extensions",
            "may have 16, each with a name of letters other than auth, and a value of ASCII with no spaces",
        );
    }
    if let Some(username) = &sasl.username {
        let rule = "must be 1 to 512 characters, none of them a control character";
        found.require(!username.is_empty() && is_plain(username, 512), "spec.kafka.sasl.username", rule);
    }
    if let Some(region) = &sasl.region {
        let message = format_args!("{region:?} is not a region such as eu-west-1");
        found.require(is_word(region, 64), "spec.kafka.sasl.region", message);
    }
    if let Some(role) = &sasl.assume_role {
        check_role(role, "spec.kafka.sasl.assumeRole", found);
    }
}

pub(super) fn check_role(AssumeRole { arn, external_id }: &AssumeRole, field: &str, found: &mut ValidationError) {
    let has_name = arn.split_once(":role/").is_some_and(|(_, name)| !name.is_empty());
    found.require(
        arn.starts_with("arn:") && has_name && is_token(arn),
        &format!("{field}.arn"),
        format_args!("{arn:?} is not a role such as arn:aws:iam::111122223333:role/lake"),
    );
    if let Some(id) = external_id {
        let has_plain_letters = id.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_+=,.@:/".contains(&c));
        found.require(
            (2..=1224).contains(&id.len()) && has_plain_letters,
            &format!("{field}.externalId"),
            "must be 2 to 1224 letters, digits and characters among -_+=,.@:/",
        );
    }
}

fn check_object_options(s3: &S3, found: &mut ValidationError) {
    if let Some(encryption) = &s3.encryption
        && let Some(key_id) = &encryption.key_id
    {
        let is_kms = encryption.kind == EncryptionKind::Kms;
        found.require(is_kms, "spec.s3.encryption", "keyId goes with `type: Kms`; change the one or remove the other");
        found.require(is_token(key_id), "spec.s3.encryption.keyId", "must be a key's id, ARN or alias, with no spaces");
    }
    if let Some(class) = &s3.storage_class {
        found.require(
            is_word(class, 64) && !class.contains(|c: char| c.is_ascii_lowercase()),
            "spec.s3.storageClass",
            format_args!("{class:?} is not a storage class in capitals, such as STANDARD_IA"),
        );
    }
    found.require(s3.tags.len() <= 10, "spec.s3.tags", "may have at most 10 tags, as S3 requires");
    for (key, value) in &s3.tags {
        found.require(
            !key.is_empty() && is_plain(key, 128) && !key.starts_with("aws:") && is_plain(value, 256),
            &format!("spec.s3.tags[{}]", key.escape_debug()),
            "needs a key of 1 to 128 characters outside aws:, a value of at most 256, and no control character",
        );
    }
}

fn is_plain(text: &str, most_characters: usize) -> bool {
    text.chars().count() <= most_characters && !text.contains(char::is_control)
}

/// Fit for an HTTP header as it is.
fn is_token(text: &str) -> bool {
    (1..=2048).contains(&text.len()) && text.bytes().all(|c| c.is_ascii_graphic())
}
