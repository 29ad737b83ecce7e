//! The registry of Apicurio's converters, versions 2 and 3.

use s3sink_api::spec::RegistryKind;
use serde_json::{Map, Value};

use super::{Address, block_second, read_address, set_address, set_basic_auth, set_tls};
use crate::import::draft::{Draft, is_reference};
use crate::import::secrets::{SecretSlot, set_secret, split_login};

pub const IDLE_OPTIONS: &str = "apicurio.";

const ID_BYTES: [(&str, u8); 4] = [
    ("io.apicurio.registry.serde.DefaultIdHandler", 8),
    ("io.apicurio.registry.serde.Legacy4ByteIdHandler", 4),
    ("io.apicurio.registry.serde.Default4ByteIdHandler", 4),
    ("io.apicurio.registry.serde.Legacy8ByteIdHandler", 8),
];
/// Options that change how a record is read: each with the only value that the sink follows, and what others do.
const FIXED_OPTIONS: [(&str, &str, &str); 6] = [
    ("avro.encoding", "BINARY", "Avro's JSON encoding is not read"),
    ("serde.read-indexes", "false", "Protobuf's message indexes are not read in Apicurio's wire format"),
    ("use-schema-from-headers", "false", "a schema in a record's header is not read"),
    ("headers.handler", "io.apicurio.registry.serde.headers.DefaultHeadersHandler", "a custom class cannot be run"),
    ("schema-resolver", "io.apicurio.registry.resolver.DefaultSchemaResolver", "a custom class cannot be run"),
    ("serde.contract-rules.enabled", "false", "contract rules are not run"),
];

pub fn map(draft: &mut Draft, converter: &str) {
    let key = |option: &str| format!("{converter}.apicurio.registry.{option}");
    check_options(draft, &key(""));
    let ids = read_ids(draft, &key(""));
    let Some(Address { mut url, login }) = read_address(draft, &key("url")) else { return };
    if !url.contains("/apis/") {
        let Some(version) = draft.choice(&key("url.version"), &[("2", 2), ("3", 3)]) else {
            let message = "does not show the API's version, on which the wire format depends; add /apis/registry/v2 or \
                           /apis/registry/v3 to it with --set";
            return draft.block(&key("url"), message);
        };
        url += &format!("/apis/registry/v{version}");
    }
    if !set_address(draft, &key("url"), RegistryKind::Apicurio, &url) {
        if draft.get("input.schemaRegistry.apicurio") != ids.as_ref() {
            block_second(draft, &key("use-id"));
        }
        return;
    }
    if let Some(ids) = ids {
        draft.set("input.schemaRegistry.apicurio", ids);
    }
    map_login(draft, converter, login.as_deref());
    let has = |options: [&str; 2]| options.iter().any(|option| draft.peek(&key(option)).is_some());
    let has_authority = has(["tls.truststore.location", "tls.certificates"]);
    let has_certificate = has(["tls.keystore.location", "tls.client-certificate"]);
    set_tls(draft, &url, has_authority, has_certificate);
}

fn check_options(draft: &mut Draft, prefix: &str) {
    for (option, only, problem) in FIXED_OPTIONS {
        let key = format!("{prefix}{option}");
        if draft.text(&key).is_some_and(|value| !value.eq_ignore_ascii_case(only)) {
            draft.block(&key, format_args!("must be {only}, since {problem}"));
        }
    }
    for key in draft.unread() {
        let Some(option) = key.strip_prefix(prefix) else { continue };
        let warning = match option {
            _ if option.starts_with("headers.") && option.ends_with("Id.name") => {
                "only Apicurio's usual headers are read, so a record with its id in this one is a bad record"
            }
            _ if option.starts_with("fallback.") => "is not supported, so a record with no id is a bad record",
            "proxy.host" => "is not supported; the workers need their own way to the registry",
            "tls.trust-all" | "tls.verify-host" => "the sink always checks the registry's certificate and its name",
            _ => continue,
        };
        draft.raw(&key);
        draft.warn(&key, warning);
    }
}

/// None if the defaults of the API's version hold.
fn read_ids(draft: &mut Draft, prefix: &str) -> Option<Value> {
    let kind = draft.choice(&format!("{prefix}use-id"), &[("contentId", "ContentId"), ("globalId", "GlobalId")]);
    let handler = format!("{prefix}id-handler");
    let bytes = if draft.flag(&format!("{prefix}as-confluent")) == Some(true) {
        Some(4)
    } else if draft.peek(&handler).is_some_and(|class| class.ends_with(".OptimisticFallbackIdHandler")) {
        draft.block(&handler, "takes ids of both 4 and 8 bytes, and a sink takes one length; name the handler that the producers use with --set");
        None
    } else {
        draft.class(&handler, &ID_BYTES)
    };
    let mut ids = Map::new();
    ids.extend(kind.map(|kind| ("useId".to_owned(), Value::from(kind))));
    ids.extend(bytes.map(|bytes| ("idBytes".to_owned(), Value::from(bytes))));
    (!ids.is_empty()).then(|| ids.into())
}

fn map_login(draft: &mut Draft, converter: &str, login_in_url: Option<&str>) {
    // Version 3 moved these options.
    let mut option = |name: &str| {
        let new = draft.raw(&format!("{converter}.apicurio.registry.auth.{name}"));
        new.or(draft.raw(&format!("{converter}.apicurio.auth.{name}")))
    };
    let keycloak = option("service.url").zip(option("realm"));
    let keycloak = keycloak
        .map(|(url, realm)| format!("{}/realms/{realm}/protocol/openid-connect/token", url.trim_end_matches('/')));
    let token_url = option("service.token.endpoint").or(keycloak);
    let [client, secret, scope, user, password] =
        ["client.id", "client.secret", "client.scope", "username", "password"].map(option);

    let Some(token_url) = token_url else {
        if user.is_some() {
            set_basic_auth(draft, user.as_deref(), &password.unwrap_or_default());
        } else if let Some((user, password)) = login_in_url.map(split_login) {
            set_basic_auth(draft, user, password);
        }
        return;
    };
    for (field, value, stand_in, task) in [
        ("tokenUrl", Some(token_url), "https://login.invalid", "give the token endpoint"),
        ("clientId", client, "TODO", "give the client's id"),
    ] {
        let field = format!("input.schemaRegistry.oauth.{field}");
        match value.filter(|value| !is_reference(value)) {
            Some(value) => draft.set(&field, value),
            None => draft.set_gap(&field, stand_in, task),
        }
    }
    let field = "input.schemaRegistry.oauth.clientSecret";
    let slot = SecretSlot { field, suffix: "registry", key: "client-secret", content: "the client's secret" };
    set_secret(draft, &slot, &secret.unwrap_or_default());
    match scope {
        Some(scope) if is_reference(&scope) => {
            draft.set_gap("input.schemaRegistry.oauth.scope", "TODO", "give the scopes")
        }
        Some(scope) => draft.set("input.schemaRegistry.oauth.scope", scope),
        None => {}
    }
}
