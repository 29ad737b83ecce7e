//! Turns credentials, and references to them, into references to Secrets. Their values go nowhere.

use serde_json::{Value, json};

use super::draft::{Draft, is_reference};

/// Where a credential goes if the connector does not name a Secret for it.
pub struct SecretSlot<'a> {
    pub field: &'a str,
    /// Follows the sink's name in the Secret's.
    pub suffix: &'a str,
    pub key: &'a str,
    pub content: &'a str,
}

pub fn set_secret(draft: &mut Draft, slot: &SecretSlot<'_>, value: &str) {
    let Some((namespace, reference)) = kubernetes_secret(value) else {
        let name = format!("{}-{}", draft.name(), slot.suffix);
        let task = format!("create the Secret {name} with {} under the key {}", slot.content, slot.key);
        return draft.set_gap(slot.field, json!({"name": name, "key": slot.key}), task);
    };
    match namespace.filter(|&namespace| draft.manifest["metadata"]["namespace"] != namespace) {
        Some(namespace) => {
            draft.set_gap(
                slot.field,
                reference,
                format_args!("put the sink in the namespace {namespace}, or copy this Secret"),
            );
        }
        None => draft.set(slot.field, reference),
    }
}

/// A user's name is no secret, but the spec has to hold it as text.
pub fn set_username(draft: &mut Draft, field: &str, name: Option<&str>) {
    match name.filter(|name| !name.is_empty() && !is_reference(name)) {
        Some(name) => draft.set(field, name),
        None => draft.set_gap(field, "TODO", "give the user's name"),
    }
}

/// For a name that is half of an API key, and so is kept in a Secret too.
pub fn set_api_key(draft: &mut Draft, login: &str, suffix: &str, [key, secret]: [Option<String>; 2]) {
    for (field, name, content, value) in
        [("usernameFrom", "api-key", "the API key", key), ("password", "api-secret", "the API key's secret", secret)]
    {
        let slot = SecretSlot { field: &format!("{login}.{field}"), suffix, key: name, content };
        set_secret(draft, &slot, &value.unwrap_or_default());
    }
}

/// Reads `${secrets:namespace/name:key}`, as Strimzi's config provider has it. The namespace may be left out.
fn kubernetes_secret(value: &str) -> Option<(Option<&str>, Value)> {
    let (place, key) = value.strip_prefix("${secrets:")?.strip_suffix('}')?.split_once(':')?;
    let (namespace, name) = place.split_once('/').map_or((None, place), |(namespace, name)| (Some(namespace), name));
    let is_plain = |text: &str| {
        !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
    };
    (is_plain(name) && is_plain(key) && namespace.is_none_or(is_plain))
        .then(|| (namespace, json!({"name": name, "key": key})))
}

/// Splits `user:password` at the first colon that is not inside a reference.
pub fn split_login(login: &str) -> (Option<&str>, &str) {
    let from = if login.starts_with("${") { login.find('}').unwrap_or(login.len()) } else { 0 };
    match login[from..].find(':') {
        Some(colon) => (Some(&login[..from + colon]), &login[from + colon + 1..]),
        None => (None, ""),
    }
}
