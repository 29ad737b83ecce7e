//! Where a sink names a Secret, a ConfigMap or another object, so that Kustomize can follow a change of its name.

use serde_json::{Value, json};

use super::reference::is_secret_key;

/// The fields of `spec.pod` that hold such a name.
const IN_POD: [(&str, &str); 13] = [
    ("Secret", "env/valueFrom/secretKeyRef/name"),
    ("Secret", "envFrom/secretRef/name"),
    ("Secret", "imagePullSecrets/name"),
    ("Secret", "volumes/secret/secretName"),
    ("Secret", "volumes/projected/sources/secret/name"),
    ("ConfigMap", "env/valueFrom/configMapKeyRef/name"),
    ("ConfigMap", "envFrom/configMapRef/name"),
    ("ConfigMap", "volumes/configMap/name"),
    ("ConfigMap", "volumes/projected/sources/configMap/name"),
    ("PersistentVolumeClaim", "volumes/persistentVolumeClaim/claimName"),
    ("PersistentVolumeClaim", "spoolVolume/persistentVolumeClaim/claimName"),
    ("ServiceAccount", "serviceAccountName"),
    ("PriorityClass", "priorityClassName"),
];

pub fn name_references() -> anyhow::Result<String> {
    let mut secret_keys = Vec::new();
    let definition = super::definition();
    find_secret_keys(
        &definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"],
        "spec",
        &mut secret_keys,
    );
    let references_to = |kind: &str| {
        let in_pod = || IN_POD.iter().filter(move |(target, _)| *target == kind).map(|(_, path)| path);
        let may_name = |path: &&String| kind == "Secret" || (kind == "ConfigMap" && path.ends_with("/ca/name"));
        let paths = (secret_keys.iter().filter(may_name).cloned())
            .chain(in_pod().map(|path| format!("spec/pod/{path}")))
            .chain(in_pod().filter(|path| path.starts_with("env")).map(|path| format!("spec/pod/sidecars/{path}")));
        json!({"kind": kind, "fieldSpecs": Vec::from_iter(paths.map(|path| json!({"kind": "S3Sink", "path": path})))})
    };
    let mut kinds = Vec::from(IN_POD.map(|(kind, _)| kind));
    kinds.dedup();
    Ok(serde_saphyr::to_string(&json!({"nameReference": Vec::from_iter(kinds.into_iter().map(references_to))}))?)
}

fn find_secret_keys(schema: &Value, path: &str, found: &mut Vec<String>) {
    if is_secret_key(schema) {
        return found.push(format!("{path}/name"));
    }
    for (name, field) in schema.get("items").unwrap_or(schema)["properties"].as_object().into_iter().flatten() {
        find_secret_keys(field, &format!("{path}/{name}"), found);
    }
}
