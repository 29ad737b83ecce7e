//! Finds a connector's settings, or a worker's, in the files that people keep them in.
//!
//! No error here quotes the file, since it may hold secrets.

mod syntax;
mod terraform;
mod worker;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

pub use self::worker::worker;

/// A connector has some dozens, or a few hundred with many transforms.
const MOST_SETTINGS: usize = 10_000;
/// A ConfigMap's entries are files too, but theirs are not.
const MOST_NESTED_FILES: usize = 1;

pub type Settings = BTreeMap<String, String>;

#[derive(Clone, Debug, Default)]
pub struct Connector {
    pub settings: Settings,
    /// What the same file says about the Connect worker, under the keys of a worker's properties.
    pub worker: Settings,
    pub namespace: Option<String>,
    pub defaulted_variables: BTreeSet<String>,
}

#[derive(Default)]
struct ParsedFile {
    documents: Vec<Value>,
    /// Terraform variables whose defaults stand in for their values.
    defaulted_variables: BTreeSet<String>,
}

pub fn connector(text: &str, file: &Path, wanted: Option<&str>) -> Result<Connector> {
    let ParsedFile { documents, defaulted_variables } = syntax::parse(text, file)?;
    let mut found = Vec::new();
    documents.iter().try_for_each(|document| find(document, &Surroundings::default(), &mut found))?;
    if let (true, [document]) = (found.is_empty(), &documents[..]) {
        found.extend(fragment(document));
    }
    let mut connector = choose(found, wanted)?;
    ensure!(
        connector.settings.len() <= MOST_SETTINGS,
        "it has more than {MOST_SETTINGS} keys; check that this is the right file"
    );
    if let [cluster] = &documents.iter().filter(|document| document["kind"] == "KafkaConnect").collect::<Vec<_>>()[..] {
        connector.worker = worker::of_strimzi(&cluster["spec"]);
    }
    Ok(Connector { defaulted_variables, ..connector })
}

/// What lies around a map of settings.
#[derive(Clone, Copy, Default)]
struct Surroundings<'a> {
    parent: Option<&'a Value>,
    metadata: Option<&'a Value>,
    /// Confluent Cloud's id for the connector, after which its group is named.
    cloud_id: Option<&'a str>,
    nested_files: usize,
}

/// Every wrapper puts the settings in a map of their own, with the connector's name beside it or in the metadata.
fn find(value: &Value, around: &Surroundings<'_>, found: &mut Vec<Connector>) -> Result<()> {
    let cloud_id = value["id"].as_str().or(value["id"]["id"].as_str()).filter(|id| id.starts_with("lcc-"));
    let around = Surroundings {
        metadata: value.get("metadata").or(around.metadata),
        cloud_id: cloud_id.or(around.cloud_id),
        ..*around
    };
    match value {
        Value::Object(_) if value["kind"] == "KafkaConnector" => {
            let mut connector = around.connector(&value["spec"]["config"]);
            // Strimzi's own fields win over the same keys in the config.
            for (key, field) in
                [("name", "/metadata/name"), ("connector.class", "/spec/class"), ("tasks.max", "/spec/tasksMax")]
            {
                connector.settings.extend(value.pointer(field).and_then(scalar).map(|text| (key.into(), text)));
            }
            found.push(connector);
        }
        Value::Object(members) if members.contains_key("connector.class") => found.push(around.connector(value)),
        Value::Object(members) => {
            // Annotations hold an earlier copy, and tasks a copy each.
            for (name, member) in members.iter().filter(|(name, _)| !matches!(name.as_str(), "metadata" | "tasks")) {
                match member {
                    Value::String(text) => find_in_file(name, text, &around, found)?,
                    _ => find(member, &Surroundings { parent: Some(value), ..around }, found)?,
                }
            }
        }
        Value::Array(items) => {
            items.iter().try_for_each(|item| find(item, &Surroundings { parent: None, ..around }, found))?
        }
        _ => {}
    }
    Ok(())
}

fn find_in_file(name: &str, text: &str, around: &Surroundings<'_>, found: &mut Vec<Connector>) -> Result<()> {
    if around.nested_files == MOST_NESTED_FILES || !text.contains("connector.class") || name.ends_with(".sh") {
        return Ok(());
    }
    let parsed = syntax::parse(text, Path::new(name)).map_err(|error| error.context(format!("its entry {name:?}")))?;
    let around = Surroundings { parent: None, nested_files: around.nested_files + 1, ..*around };
    parsed.documents.iter().try_for_each(|document| find(document, &around, found))
}

impl Surroundings<'_> {
    fn connector(&self, config: &Value) -> Connector {
        let mut settings = settings_of(config);
        let parent = self.parent.unwrap_or(&Value::Null);
        let name_keys = ["name", "connectorName", "ConnectorName", "connector_name"];
        if let Some(name) = name_keys.iter().find_map(|key| scalar(&parent[key])) {
            settings.entry("name".into()).or_insert(name);
        }
        // Terraform's confluent_connector has its settings in two maps.
        for half in ["config_nonsensitive", "config_sensitive"] {
            settings.extend(settings_of(&parent[half]));
        }
        if let Some(id) = self.cloud_id {
            settings.entry("consumer.override.group.id".into()).or_insert(format!("connect-{id}"));
        }
        let namespace = self.metadata.and_then(|metadata| scalar(&metadata["namespace"]));
        Connector { settings, worker: worker::of_msk(parent), namespace, defaulted_variables: BTreeSet::new() }
    }
}

/// Settings that do not say which connector they are for.
fn fragment(document: &Value) -> Option<Connector> {
    let is_config = |config: &Value| {
        ["topics", "topics.regex", "format.class", "s3.bucket.name"].iter().any(|key| config.get(key).is_some())
    };
    let candidates = [(&document["config"], Some(document)), (document, None)];
    let (config, parent) = candidates.into_iter().find(|(config, _)| is_config(config))?;
    Some(Surroundings { parent, ..Surroundings::default() }.connector(config))
}

fn choose(mut found: Vec<Connector>, wanted: Option<&str>) -> Result<Connector> {
    let name = |connector: &Connector| connector.settings.get("name").map_or("", |name| name.trim()).to_owned();
    let is_s3 = |connector: &Connector| {
        connector
            .settings
            .get("connector.class")
            .is_some_and(|class| class.contains("S3Sink") || class.trim() == "S3_SINK")
    };
    if found.iter().any(is_s3) {
        found.retain(is_s3);
    }
    ensure!(
        !found.is_empty(),
        "it has no connector's configuration, which is known by the key connector.class; give REST JSON, .properties, \
         a ConfigMap, a KafkaConnector or Terraform with the settings as a literal map"
    );
    let names: Vec<_> = found.iter().take(50).map(name).collect();
    found.retain(|connector| wanted.is_none_or(|wanted| name(connector) == wanted));
    match <[_; 1]>::try_from(found) {
        Ok([connector]) => Ok(connector),
        Err(_) => bail!("choose one of its connectors with --connector: {names:?}"),
    }
}

fn settings_of(config: &Value) -> Settings {
    let mut settings = Settings::new();
    for (key, value) in config.as_object().into_iter().flatten() {
        let key = key.trim();
        if value.is_object() {
            settings.extend(settings_of(value).into_iter().map(|(inner, value)| (format!("{key}.{inner}"), value)));
        }
        settings.extend(scalar(value).map(|value| (key.to_owned(), value)));
    }
    settings
}

/// A value as Connect would get it: as text, with a list joined by commas.
fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::Null | Value::Object(_) => None,
        Value::String(text) => Some(text.clone()),
        Value::Array(items) => Some(items.iter().filter_map(scalar).collect::<Vec<_>>().join(",")),
        // Helm and jq write large whole numbers as 3.6e+06.
        Value::Number(number) if number.is_f64() => number.as_f64().map(|number| number.to_string()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
    }
}
