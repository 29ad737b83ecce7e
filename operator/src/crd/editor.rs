//! The CRD's schema as a plain JSON Schema, which editors can check a manifest against.

use kube::Resource;
use s3sink_api::S3Sink;
use serde_json::{Value, json};

use super::for_each_child;

pub fn json_schema() -> String {
    let mut schema = super::definition()["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
    let fields = &mut schema["properties"];
    fields["apiVersion"] = json!({"const": S3Sink::api_version(&())});
    fields["kind"] = json!({"const": S3Sink::kind(&())});
    fields["metadata"] = json!({"type": "object"});
    fields["status"] = json!({"type": "object"});
    schema["required"] = json!(["apiVersion", "kind", "metadata", "spec"]);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    standardise(&mut schema);
    format!("{schema:#}\n")
}

fn standardise(schema: &mut Value) {
    for_each_child(schema, &mut standardise);
    let Some(keywords) = schema.as_object_mut() else { return };
    if keywords.contains_key("x-kubernetes-int-or-string") {
        keywords.insert("type".to_owned(), json!(["integer", "string"]));
    } else if keywords.contains_key("x-kubernetes-preserve-unknown-fields") {
        keywords.insert("type".to_owned(), json!(["number", "string"]));
    } else if keywords.contains_key("properties") {
        keywords.insert("additionalProperties".to_owned(), false.into());
    }
    keywords.retain(|name, value| !name.starts_with("x-kubernetes-") && (name != "format" || value == "date-time"));
}
