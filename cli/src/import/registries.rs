//! `spec.input.schemaRegistry` from a converter's options. This file has what all kinds of registry share.

mod apicurio;
mod confluent;
mod glue;

use s3sink_api::spec::RegistryKind;
use serde_json::json;

use super::draft::{Draft, split_list};
use super::secrets::{SecretSlot, set_secret, set_username};
use super::vendors::Vendor;

/// Options that are for writing, or for the converter's own caches and retries.
pub const IDLE_OPTIONS: [&str; 2] = [apicurio::IDLE_OPTIONS, glue::IDLE_OPTIONS];

pub fn map(draft: &mut Draft, converter: &str, kind: RegistryKind) {
    match kind {
        RegistryKind::Confluent if draft.vendor == Vendor::Cloud => confluent::map_managed(draft),
        RegistryKind::Confluent => confluent::map(draft, converter),
        RegistryKind::Apicurio => apicurio::map(draft, converter),
        RegistryKind::Glue => glue::map(draft, converter),
    }
}

struct Address {
    url: String,
    /// `user:password`, if the URL had it.
    login: Option<String>,
}

fn read_address(draft: &mut Draft, key: &str) -> Option<Address> {
    // A password may hold a comma, so it is cut off before the list is taken apart.
    let given = Some(split_list(&draft.required(key)?).join(",")).filter(|given| !given.is_empty())?;
    let (scheme, rest) = given.split_once("://").unwrap_or(("http", given.as_str()));
    let (login, rest) = rest.rsplit_once('@').map_or((None, rest), |(login, rest)| (Some(login.into()), rest));
    if rest.contains(',') || given.matches("://").count() > 1 {
        draft.warn(key, "only one of its addresses is used; an outage of that one is waited out");
    }
    let url = format!("{scheme}://{}", rest.split(',').next().unwrap_or_default().trim_end_matches('/'));
    Some(Address { url, login })
}

/// Says whether the registry is new. Keys and values share one, so the second converter only has to agree.
fn set_address(draft: &mut Draft, key: &str, kind: RegistryKind, url: &str) -> bool {
    let kind = (kind != RegistryKind::Confluent).then(|| json!(kind));
    if let Some(known) = draft.get("input.schemaRegistry") {
        if known["url"] != url || known.get("type") != kind.as_ref() {
            block_second(draft, key);
        }
        return false;
    }
    if let Some(kind) = kind {
        draft.set("input.schemaRegistry.type", kind);
    }
    draft.set("input.schemaRegistry.url", url);
    true
}

fn block_second(draft: &mut Draft, key: &str) {
    draft.block(key, "differs from the value's, and a sink reads from one registry");
}

fn set_basic_auth(draft: &mut Draft, name: Option<&str>, password: &str) {
    set_username(draft, "input.schemaRegistry.basicAuth.username", name);
    let field = "input.schemaRegistry.basicAuth.password";
    let slot = SecretSlot { field, suffix: "registry", key: "password", content: "the registry's password" };
    set_secret(draft, &slot, password);
}

fn set_tls(draft: &mut Draft, url: &str, has_authority: bool, has_certificate: bool) {
    for (is_used, field, key, content) in [
        (has_authority, "input.schemaRegistry.tls.ca", "ca.crt", "the trusted certificates in PEM"),
        (has_certificate, "input.schemaRegistry.tls.certificate", "tls.crt", "the client's certificate in PEM"),
        (has_certificate, "input.schemaRegistry.tls.key", "tls.key", "the client's private key in PEM"),
    ] {
        if is_used && url.starts_with("https://") {
            set_secret(draft, &SecretSlot { field, suffix: "registry", key, content }, "");
        }
    }
}
