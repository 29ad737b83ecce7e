//! `spec.input`: the formats and the registry.

use super::{ValidationError, access, is_plain_url};
use crate::spec::{Input, InputFormat, OAuth, RegistryKind, SchemaRegistry};

const REGISTRY: &str = "spec.input.schemaRegistry";

pub(super) fn check(input: &Input, found: &mut ValidationError) {
    let kind = input.schema_registry.as_ref().and_then(|registry| registry.kind).unwrap_or_default();
    for (field, format, indexes) in [
        ("spec.input.value.messageIndexes", input.value.format, input.value.message_indexes),
        ("spec.input.key.messageIndexes", input.key.format, input.key.message_indexes),
    ] {
        let is_used = format == InputFormat::Protobuf && kind == RegistryKind::Confluent;
        found.require(indexes.is_none() || is_used, field, "is only for Protobuf in Confluent's wire format");
    }
    match &input.schema_registry {
        Some(registry) => check_registry(registry, kind, found),
        None => {
            let is_needed = input.value.format.needs_registry() || input.key.format.needs_registry();
            found.require(!is_needed, REGISTRY, "is needed for Avro, Protobuf and JsonSchema");
        }
    }
}

fn check_registry(registry: &SchemaRegistry, kind: RegistryKind, found: &mut ValidationError) {
    let url = "spec.input.schemaRegistry.url";
    found.require(
        is_plain_url(&registry.url) && !registry.url.contains(','),
        url,
        "must be one http:// or https:// URL with no user name or query, such as http://registry:8081",
    );
    if let Some(tls) = &registry.tls {
        let field = "spec.input.schemaRegistry.tls";
        found.require(registry.url.starts_with("https://"), field, "needs an https:// url");
        access::check_tls(tls, field, found);
    }
    let (is_apicurio, is_glue) = (kind == RegistryKind::Apicurio, kind == RegistryKind::Glue);
    let logins = [registry.basic_auth.is_some(), registry.token.is_some(), registry.oauth.is_some(), is_glue];
    found.require(
        logins.into_iter().filter(|&is_set| is_set).count() <= 1,
        REGISTRY,
        "set at most one of basicAuth, token and oauth, and none for Glue",
    );
    found.require(
        registry.basic_auth.as_ref().is_none_or(|auth| auth.username.is_empty() == auth.username_from.is_some()),
        "spec.input.schemaRegistry.basicAuth",
        "set exactly one of username and usernameFrom",
    );
    if let Some(oauth) = &registry.oauth {
        check_oauth(oauth, found);
    }

    found.require(
        is_apicurio || registry.apicurio_version().is_none(),
        "spec.input.schemaRegistry.type",
        "must be Apicurio, since the url is that of Apicurio's own API",
    );
    found.require(
        !is_apicurio || registry.apicurio_version().is_some(),
        url,
        "must end in /apis/registry/v3 or /apis/registry/v2, as that of the producers does; \
         for /apis/ccompat, use type: Confluent",
    );
    found.require(
        registry.apicurio.is_none() || is_apicurio,
        "spec.input.schemaRegistry.apicurio",
        "needs type: Apicurio",
    );
    found.require(
        matches!(registry.apicurio.and_then(|options| options.id_bytes), None | Some(4 | 8)),
        "spec.input.schemaRegistry.apicurio.idBytes",
        "must be 4 or 8",
    );
    if let Some(role) = registry.glue.as_ref().and_then(|glue| glue.assume_role.as_ref()) {
        access::check_role(role, "spec.input.schemaRegistry.glue.assumeRole", found);
    }
    found.require(registry.glue.is_none() || is_glue, "spec.input.schemaRegistry.glue", "needs type: Glue");
    found.require(
        !is_glue || registry.glue_region().is_some(),
        "spec.input.schemaRegistry.glue.region",
        "is needed unless the url is like https://glue.eu-west-1.amazonaws.com",
    );
}

fn check_oauth(oauth: &OAuth, found: &mut ValidationError) {
    found.require(
        is_plain_url(&oauth.token_url),
        "spec.input.schemaRegistry.oauth.tokenUrl",
        "must be an http:// or https:// URL with no user name or query",
    );
    let is_sent = |(name, value): (&String, &String)| {
        matches!(name.as_str(), "logicalCluster" | "identityPoolId")
            && (1..=1024).contains(&value.len())
            && value.bytes().all(|byte| byte.is_ascii_graphic())
    };
    found.require(
        oauth.extensions.iter().all(is_sent),
        "spec.input.schemaRegistry.oauth.extensions",
        "may have logicalCluster and identityPoolId, each of 1 to 1024 printable ASCII characters",
    );
}
