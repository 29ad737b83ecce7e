//! A Connect worker's settings, under the keys of its properties file whatever form they come in.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::{Settings, scalar, settings_of, syntax};

pub fn worker(text: &str, file: &Path) -> Result<Settings> {
    let found = syntax::parse(text, file)?.documents.iter().find_map(|document| find(document, true));
    found.context("it has no worker's configuration, which is known by bootstrap.servers or value.converter")
}

fn find(value: &Value, opens_files: bool) -> Option<Settings> {
    if value["kind"] == "KafkaConnect" {
        return Some(of_strimzi(&value["spec"]));
    }
    let is_telling = |key: &str| matches!(key, "bootstrap.servers" | "value.converter" | "key.converter");
    match value {
        Value::Object(members) if members.keys().any(|key| is_telling(&property_name(key))) => {
            Some(settings_of(value).into_iter().map(|(key, value)| (property_name(&key), value)).collect())
        }
        Value::Object(members) => {
            members.iter().filter(|(name, _)| *name != "metadata").find_map(|(name, member)| match member {
                Value::String(text) if opens_files && !text.contains("connector.class") => {
                    syntax::parse(text, Path::new(name))
                        .ok()?
                        .documents
                        .iter()
                        .find_map(|document| find(document, false))
                }
                _ => find(member, opens_files),
            })
        }
        Value::Array(items) => items.iter().find_map(|item| find(item, opens_files)),
        _ => None,
    }
}

/// Confluent's image takes `value.converter` as the variable `CONNECT_VALUE_CONVERTER`.
fn property_name(key: &str) -> String {
    key.strip_prefix("CONNECT_").map_or_else(|| key.into(), |rest| rest.to_lowercase().replace('_', "."))
}

pub fn of_strimzi(spec: &Value) -> Settings {
    let mut settings = settings_of(&spec["config"]);
    let mut set = |key: &str, value: Option<String>| settings.extend(value.map(|value| (key.to_owned(), value)));
    let secret = |holder: &Value, key: &str| {
        Some(format!("${{secrets:{}:{}}}", holder["secretName"].as_str()?, holder[key].as_str()?))
    };
    let login = &spec["authentication"];
    let trusted = &spec["tls"]["trustedCertificates"][0];
    let mechanism = login["type"].as_str().filter(|kind| *kind != "tls").map(str::to_uppercase);
    let transport = if spec.get("tls").is_some() { "SSL" } else { "PLAINTEXT" };

    set("bootstrap.servers", scalar(&spec["bootstrapServers"]));
    set("security.protocol", Some(format!("{}{transport}", if mechanism.is_some() { "SASL_" } else { "" })));
    set("sasl.mechanism", mechanism);
    // With a pattern in place of one key, the user has to pick the key.
    set("ssl.truststore.certificates", secret(trusted, "certificate").or(scalar(&trusted["pattern"])));
    set("ssl.keystore.certificate.chain", secret(&login["certificateAndKey"], "certificate"));
    set("ssl.keystore.key", secret(&login["certificateAndKey"], "key"));
    let user = login["username"].as_str().zip(secret(&login["passwordSecret"], "password"));
    set("sasl.jaas.config", user.map(|(name, password)| format!("username=\"{name}\" password=\"{password}\";")));
    // Strimzi gives its workers these unless the config says otherwise.
    for key in ["key.converter", "value.converter"] {
        settings.entry(key.into()).or_insert_with(|| "org.apache.kafka.connect.json.JsonConverter".into());
    }
    settings
}

/// From MSK Connect's description of a connector, as Terraform, CloudFormation or the AWS CLI spell it.
pub fn of_msk(connector: &Value) -> Settings {
    let field = |path: &[&str]| scalar(path.iter().try_fold(connector, |parent, name| member(parent, name))?);
    let mut settings = Settings::new();
    let servers = field(&["kafkacluster", "apachekafkacluster", "bootstrapservers"]);
    settings.extend(servers.map(|servers| ("bootstrap.servers".into(), servers)));
    if field(&["kafkaclusterclientauthentication", "authenticationtype"]).as_deref() == Some("IAM") {
        settings.insert("security.protocol".into(), "SASL_SSL".into());
        settings.insert("sasl.mechanism".into(), "AWS_MSK_IAM".into());
    } else if field(&["kafkaclusterencryptionintransit", "encryptiontype"]).as_deref() == Some("TLS") {
        settings.insert("security.protocol".into(), "SSL".into());
    }
    settings
}

fn member<'a>(parent: &'a Value, name: &str) -> Option<&'a Value> {
    // Terraform's JSON makes a list of each block.
    let members = parent.get(0).unwrap_or(parent).as_object()?;
    members.iter().find(|(key, _)| key.replace('_', "").eq_ignore_ascii_case(name)).map(|(_, member)| member)
}
