//! The registry of Confluent's converters.

use s3sink_api::spec::RegistryKind;

use super::{Address, read_address, set_address, set_basic_auth, set_tls};
use crate::import::draft::Draft;
use crate::import::secrets::{set_api_key, split_login};

pub fn map(draft: &mut Draft, converter: &str) {
    let key = format!("{converter}.schema.registry.url");
    let Some(Address { url, login: login_in_url }) = read_address(draft, &key) else { return };
    let mut option = |name: &str| {
        draft.raw(&format!("{converter}.{name}")).or(draft.raw(&format!("{converter}.schema.registry.{name}")))
    };
    let source = option("basic.auth.credentials.source");
    let login = option("basic.auth.user.info").or(login_in_url);
    let has_token = option("bearer.auth.credentials.source").is_some();
    let trusted = option("ssl.truststore.location");
    let own = option("ssl.keystore.location");
    if !set_address(draft, &key, RegistryKind::Confluent, &url) {
        return;
    }
    if has_token {
        draft.block(
            &format!("{converter}.bearer.auth.credentials.source"),
            "is not supported; a registry takes basic auth or a client certificate",
        );
    }
    if login.is_some() || source.is_some_and(|source| source != "URL") {
        let (name, password) = split_login(login.as_deref().unwrap_or_default());
        set_basic_auth(draft, name, password);
    }
    set_tls(draft, &url, trusted.is_some(), own.is_some());
}

/// Confluent Cloud gives a connector its environment's registry, so the file seldom has the address, and never a login.
pub fn map_managed(draft: &mut Draft) {
    const FIELD: &str = "input.schemaRegistry.url";
    if draft.get(FIELD).is_some() {
        return;
    }
    let context = draft.text("schema.context.name").filter(|name| name != "default");
    let path = context.map(|name| format!("/contexts/.{}", name.trim_start_matches('.'))).unwrap_or_default();
    let key = draft.spelling(&["schema.registry.url", "value.converter.schema.registry.url"]);
    if draft.peek(key).is_none() {
        let task = "give the host of the environment's registry, or import with --set schema.registry.url=URL";
        draft.set_gap(FIELD, format!("https://registry.invalid{path}"), task);
    } else if let Some(Address { url, .. }) = read_address(draft, key) {
        draft.set(FIELD, url + &path);
    }
    set_api_key(draft, "input.schemaRegistry.basicAuth", "registry", [None, None]);
}
