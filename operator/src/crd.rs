//! The CustomResourceDefinition, generated from the Rust types.

mod editor;
mod format_rules;
mod kustomize;
mod marker_rules;
mod reference;
mod rules;

use kube::CustomResourceExt;
use s3sink_api::S3Sink;
use serde_json::{Map, Value, json};

pub use self::editor::json_schema;
pub use self::kustomize::name_references;
pub use self::reference::reference;

/// Fields of `spec.pod` that hold Kubernetes' own types. Their long descriptions are in Kubernetes' reference.
const BORROWED_TYPES: [&str; 12] = [
    "affinity",
    "containerSecurityContext",
    "env",
    "envFrom",
    "imagePullSecrets",
    "securityContext",
    "sidecars",
    "spoolVolume",
    "tolerations",
    "topologySpreadConstraints",
    "volumeMounts",
    "volumes",
];

pub fn yaml() -> anyhow::Result<String> {
    Ok(serde_saphyr::to_string(&explained())?)
}

/// `kubectl explain` shows no default, and calls a field that takes both numbers and text an object.
fn explained() -> Value {
    fn explain(schema: &mut Value) {
        for_each_child(schema, &mut explain);
        let Some(mut description) = schema["description"].as_str().map(str::to_owned) else { return };
        if schema["x-kubernetes-int-or-string"] == true {
            description += " A size such as 25Mi or 1Gi; a bare number is bytes.";
        } else if schema["x-kubernetes-preserve-unknown-fields"] == true {
            description += " A number of cores, such as 250m, 0.5 or 2.";
        }
        match &schema["default"] {
            Value::String(default) => description += &format!(" The default is {default}."),
            Value::Number(default) => description += &format!(" The default is {default}."),
            _ => {}
        }
        schema["description"] = description.into();
    }
    let mut definition = definition();
    explain(&mut definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]);
    definition
}

fn definition() -> Value {
    let mut definition = json!(S3Sink::crd());
    let version = &mut definition["spec"]["versions"][0];
    version["additionalPrinterColumns"] = printer_columns();
    let root = &mut version["schema"]["openAPIV3Schema"];
    tidy(root, false);
    for name in BORROWED_TYPES {
        for_each_child(field(root, &format!("spec.pod.{name}")), &mut drop_descriptions);
    }
    // Without a status, kstatus would take a sink that the operator has never seen for ready.
    field(root, "status")["default"] = json!({"observedGeneration": -1});
    for rule in rules::all().into_iter().chain(format_rules::all()).chain(marker_rules::all()) {
        let rules = &mut field(root, rule.field)["x-kubernetes-validations"];
        let mut list = rules.as_array().cloned().unwrap_or_default();
        list.push(json!({"rule": rule.expression, "message": rule.message}));
        *rules = list.into();
    }
    definition
}

fn printer_columns() -> Value {
    let ready = |field: &str| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    json!([
        {"name": "Ready", "type": "string", "jsonPath": ready("status")},
        {"name": "Reason", "type": "string", "jsonPath": ready("reason")},
        {"name": "Partitions", "type": "integer", "jsonPath": ".status.partitions"},
        {"name": "Tasks", "type": "integer", "jsonPath": ".status.plan.tasks"},
        {"name": "Running", "type": "integer", "jsonPath": ".status.readyTasks"},
        {"name": "Memory", "type": "string", "jsonPath": ".status.plan.memoryLimit"},
        {"name": "Bucket", "type": "string", "jsonPath": ".spec.s3.bucket", "priority": 1},
        {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        {"name": "Message", "type": "string", "jsonPath": ready("message")},
    ])
}

/// The schema at a dotted path, in which `[]` steps into a list's items.
fn field<'a>(root: &'a mut Value, path: &str) -> &'a mut Value {
    let steps = path.split('.').filter(|name| !name.is_empty());
    let pointer: String = steps.map(|name| format!("/properties/{}", name.replace("[]", "/items"))).collect();
    root.pointer_mut(&pointer).unwrap_or_else(|| panic!("the schema has no field {path}"))
}

/// Brings what the derives produce into the form that the API server and GitOps tools do best with.
fn tidy(schema: &mut Value, is_in_list: bool) {
    let is_list = schema["type"] == "array";
    for_each_child(schema, &mut |child| tidy(child, is_in_list || is_list));
    let Some(keywords) = schema.as_object_mut() else { return };
    // Unknown fields are refused by the server's own strict decoding, and a null then counts as absent.
    keywords.retain(|name, value| !(name == "nullable" || name == "additionalProperties" && *value == false));
    if let Some(Value::Array(choices)) = keywords.get_mut("enum") {
        choices.retain(|choice| !choice.is_null());
    }
    for bound in ["minimum", "maximum"] {
        if let Some(whole) = keywords.get(bound).and_then(Value::as_f64).filter(|number| number.fract() == 0.0) {
            keywords.insert(bound.to_owned(), json!(whole as i64));
        }
    }
    if let Some(Value::String(description)) = keywords.get_mut("description") {
        *description = description.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    tidy_default(keywords, is_in_list);
}

fn tidy_default(keywords: &mut Map<String, Value>, is_in_list: bool) {
    let Some(default) = keywords.shift_remove("default").filter(|default| !default.is_null()) else { return };
    if is_in_list {
        // Lists are compared whole, so a default written into an item would leave Argo CD out of sync for good.
        if let Some(Value::String(description)) = keywords.get_mut("description") {
            let default = default.as_str().map_or(default.to_string(), str::to_owned);
            description.push_str(&format!(" The default is {default}."));
        }
    } else {
        // An empty parent is enough for the defaults of its fields to apply.
        keywords.insert("default".to_owned(), if keywords.contains_key("properties") { json!({}) } else { default });
    }
}

fn drop_descriptions(schema: &mut Value) {
    for_each_child(schema, &mut drop_descriptions);
    if let Some(keywords) = schema.as_object_mut() {
        keywords.shift_remove("description");
    }
}

fn for_each_child(schema: &mut Value, visit: &mut dyn FnMut(&mut Value)) {
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(&mut *visit),
            ("items" | "additionalProperties", child @ Value::Object(_)) => visit(child),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_crd_suits_kubectl_apply_and_argo_cd() {
        let definition = explained();
        let text = definition.to_string();
        assert!(text.len() < 200_000, "client-side apply keeps a copy in an annotation of at most 262,144 bytes");
        assert!(!text.contains(":[]"), "the server drops empty lists, which then show as drift");
        assert!(!text.contains("\"uint"), "the server knows no unsigned formats");
        assert_eq!(serde_saphyr::from_str::<Value>(&yaml().unwrap()).unwrap(), definition);
    }

    #[test]
    fn every_field_is_described() {
        let reference = reference();
        let undescribed: Vec<&str> = reference.lines().filter(|row| row.ends_with("|  |")).collect();
        assert!(undescribed.is_empty(), "{undescribed:#?}");
    }
}
