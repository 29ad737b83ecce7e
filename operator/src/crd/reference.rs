//! The API reference, written from the CRD so that the two cannot differ.

use serde_json::Value;

use super::BORROWED_TYPES;

const INTRODUCTION: &str = "\
# API reference

<!-- Generated from the CRD by `make generate`. Edit the doc comments in api/src instead. -->

An `S3Sink` (`s3sink.io/v1alpha1`) is namespaced. `kubectl explain s3sink.spec` shows the same text. Sizes are Kubernetes
quantities such as `25Mi`. Durations are such as `30s`, `10m`, `1h30m` or `1d`. A Secret key is `{name, key}`, in the sink's
namespace; with `kind: ConfigMap` it is a ConfigMap's key. *Required* means required wherever the field's parent is given.
";
const TABLE_HEAD: &str = "| Field | Type | Default | Description |\n|---|---|---|---|\n";

pub fn reference() -> String {
    let definition = super::definition();
    let root = &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
    let spec = &root["spec"];
    let mut page = format!("{INTRODUCTION}\n## spec\n\n{TABLE_HEAD}");
    for (name, schema) in fields(spec) {
        page += &row(name, schema, is_required(spec, name));
    }
    let sections = fields(spec).map(|(name, schema)| (format!("spec.{name}"), schema));
    for (title, schema) in sections.chain([("status".to_owned(), &root["status"])]) {
        let rows = rows("", schema);
        if !rows.is_empty() {
            page += &format!("\n## {title}\n\n{TABLE_HEAD}{rows}");
        }
    }
    page
}

/// The fields of an object or of a list's items, the required ones first.
fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let parent = schema.get("items").unwrap_or(schema);
    let mut fields: Vec<_> = parent["properties"].as_object().into_iter().flatten().collect();
    fields.sort_by_key(|(name, _)| !is_required(parent, name));
    fields.into_iter()
}

fn is_required(parent: &Value, name: &str) -> bool {
    parent["required"].as_array().is_some_and(|required| required.iter().any(|field| field == name))
}

fn rows(prefix: &str, parent: &Value) -> String {
    let mut text = String::new();
    for (name, schema) in fields(parent) {
        let path = format!("{prefix}{name}");
        text += &row(&path, schema, is_required(parent.get("items").unwrap_or(parent), name));
        if !is_secret_key(schema) && !BORROWED_TYPES.contains(&name.as_str()) {
            text += &rows(&format!("{path}{}.", if schema["type"] == "array" { "[]" } else { "" }), schema);
        }
    }
    text
}

fn row(path: &str, schema: &Value, is_required: bool) -> String {
    let default = match &schema["default"] {
        _ if is_required => "*Required*".to_owned(),
        Value::Null | Value::Object(_) => String::new(),
        Value::String(text) => format!("`{text}`"),
        other => format!("`{other}`"),
    };
    format!(
        "| `{path}` | {} | {default} | {} |\n",
        type_name(schema),
        escape(schema["description"].as_str().unwrap_or(""))
    )
}

pub(super) fn is_secret_key(schema: &Value) -> bool {
    schema["properties"].as_object().is_some_and(|fields| fields.keys().eq(["key", "kind", "name"]))
}

fn type_name(schema: &Value) -> String {
    if let Some(choices) = schema["enum"].as_array() {
        return choices.iter().filter_map(Value::as_str).map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
    }
    let is_duration =
        schema["x-kubernetes-validations"][0]["message"].as_str().is_some_and(|text| text.contains("duration"));
    match (schema["type"].as_str(), &schema["minimum"], &schema["maximum"]) {
        (None, ..) if schema["x-kubernetes-preserve-unknown-fields"] == true => "scalar".to_owned(),
        (None, ..) => "quantity".to_owned(),
        (Some("array"), ..) => format!("list of {}s", type_name(&schema["items"])),
        (Some("object"), ..) if is_secret_key(schema) => "Secret key".to_owned(),
        (Some("object"), ..) if schema["additionalProperties"].is_object() => "map of strings".to_owned(),
        (Some("string"), ..) if schema["format"] == "date-time" => "timestamp".to_owned(),
        (Some("string"), ..) if is_duration => "duration".to_owned(),
        (Some(name), Value::Number(least), Value::Number(most)) => format!("{name}, {least} to {most}"),
        (Some(name), Value::Number(least), _) => format!("{name}, at least {least}"),
        (Some(name), ..) => name.to_owned(),
    }
}

/// Keeps text that is outside code spans from being read as HTML, emphasis or a table's border.
fn escape(description: &str) -> String {
    let escape_piece = |(index, piece): (usize, &str)| match index % 2 {
        0 => piece.replace('<', "&lt;").replace("__", "\\_\\_").replace('*', "\\*"),
        _ => piece.to_owned(),
    };
    description.split('`').enumerate().map(escape_piece).collect::<Vec<_>>().join("`").replace('|', "\\|")
}
