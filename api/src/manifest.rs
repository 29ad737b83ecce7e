//! Reads an `S3Sink` from the text of a manifest.

use serde_json::Value;
use serde_saphyr::UserMessageFormatter;

use crate::{S3Sink, S3SinkSpec};

const API_VERSION: &str = "s3sink.io/v1alpha1";
/// More than the API server stores for one object.
const LONGEST_MANIFEST_BYTES: usize = 4 << 20;
/// More numbers than a sink can have. Each one in quotes costs another reading.
const MOST_QUOTED_NUMBERS: usize = 2500;

/// Text that does not hold one well-formed `S3Sink`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ManifestError(String);

impl S3Sink {
    /// Reads YAML or JSON that holds exactly one `S3Sink`, alone or among other resources. Unknown fields are refused.
    pub fn from_text(text: &str) -> Result<Self, ManifestError> {
        let mut sinks: Vec<Value> = documents(text)?.into_iter().filter(|item| item["kind"] == "S3Sink").collect();
        match (sinks.pop(), sinks.len()) {
            (Some(sink), 0) => Self::from_value(sink),
            (Some(_), others) => Err(ManifestError(format!("found {} S3Sinks; give one at a time", others + 1))),
            (None, _) => {
                Err(ManifestError(format!("found no resource with `kind: S3Sink` and `apiVersion: {API_VERSION}`")))
            }
        }
    }

    /// Reads one resource that is already parsed. Its status is ignored.
    pub fn from_value(resource: Value) -> Result<Self, ManifestError> {
        let Value::Object(mut fields) = resource else {
            return Err(ManifestError("an S3Sink is a map with apiVersion, kind, metadata and spec".to_owned()));
        };
        if fields.get("apiVersion").and_then(Value::as_str) != Some(API_VERSION) {
            return Err(ManifestError(format!("apiVersion: must be {API_VERSION}")));
        }
        let known = ["apiVersion", "kind", "metadata", "spec", "status"];
        if let Some(unknown) = fields.keys().find(|key| !known.contains(&key.as_str())) {
            return Err(ManifestError(format!("{unknown}: unknown field; check that it is indented under `spec`")));
        }
        fields.retain(|_, field| !field.is_null());
        let mut take = |name: &str| fields.remove(name).ok_or_else(|| ManifestError(format!("{name}: is required")));
        let metadata = read_field("metadata", take("metadata")?)?;
        let spec: S3SinkSpec = read_field("spec", take("spec")?)?;
        Ok(Self { metadata, spec, status: None })
    }

    /// The namespace, which is `default` for a manifest that names none.
    pub fn namespace_or_default(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or("default")
    }

    pub fn group_id(&self) -> String {
        let name = self.metadata.name.as_deref().unwrap_or_default();
        self.spec.kafka.group_id.clone().unwrap_or_else(|| format!("s3sink.{}.{name}", self.namespace_or_default()))
    }
}

fn documents(text: &str) -> Result<Vec<Value>, ManifestError> {
    if text.len() > LONGEST_MANIFEST_BYTES {
        return Err(ManifestError("the manifest is larger than 4Mi; check that this is the right file".to_owned()));
    }
    let text = text.trim_start_matches('\u{feff}');
    let documents = match serde_json::from_str(text) {
        Ok(document) => vec![document],
        Err(_) => serde_saphyr::from_multiple(text).map_err(|error| {
            ManifestError(format!("not YAML or JSON: {}", error.render_with_formatter(&UserMessageFormatter)))
        })?,
    };
    // `kubectl get` wraps its results in a List.
    let unwrap_list = |mut document: Value| match document.get_mut("items").map(Value::take) {
        Some(Value::Array(items)) => items,
        _ => vec![document],
    };
    Ok(documents.into_iter().flat_map(unwrap_list).collect())
}

fn read_field<T: serde::de::DeserializeOwned>(name: &str, mut value: Value) -> Result<T, ManifestError> {
    drop_nulls(&mut value);
    let mut outcome: Result<T, _> = serde_path_to_error::deserialize(&value);
    for _ in 0..MOST_QUOTED_NUMBERS {
        let Err(error) = &outcome else { break };
        if !wants_number(&error.inner().to_string()) || !unquote(&mut value, error.path()) {
            break;
        }
        outcome = serde_path_to_error::deserialize(&value);
    }
    outcome.map_err(|error| {
        let path = error.path().to_string();
        let field = if path == "." { name.to_owned() } else { format!("{name}.{path}") };
        ManifestError(format!("{field}: {}", explain(&error.inner().to_string())))
    })
}

fn wants_number(message: &str) -> bool {
    message.starts_with("invalid type: string") && (message.ends_with("i32") || message.ends_with("i64"))
}

/// Makes `"9"` at this path into 9, and returns whether it could.
fn unquote(root: &mut Value, path: &serde_path_to_error::Path) -> bool {
    let field = path.iter().try_fold(root, |parent, step| match step {
        serde_path_to_error::Segment::Map { key } => parent.get_mut(key),
        serde_path_to_error::Segment::Seq { index } => parent.get_mut(index),
        _ => None,
    });
    let Some(field) = field else { return false };
    let Some(number) = field.as_str().and_then(|text| text.trim().parse::<i64>().ok()) else { return false };
    *field = number.into();
    true
}

/// A key with no value counts as absent, as it does for `kubectl apply`.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Adds the likely fix to serde's message.
fn explain(message: &str) -> String {
    if let Some((found, expected)) = message.rsplit_once(", expected ").filter(|_| message.starts_with("invalid type"))
    {
        let is_nested = found.ends_with(": map") || found.ends_with(": sequence");
        match expected {
            "a string" if is_nested => return format!("{message}; give one text, in quotes if it has [ ] or {{ }}"),
            "a string" => return format!("{message}; put the value in quotes"),
            "a sequence" => return format!("{message}; write a list as [a, b], and check the indentation"),
            _ if expected.starts_with("struct ") => {
                return format!("{found}, expected a map of the fields in the API reference, or {{}} for none");
            }
            _ => {}
        }
    }
    if message.starts_with("unknown field `hostPath`") {
        return "workers get no host paths; use an emptyDir, a persistentVolumeClaim or a csi volume".to_owned();
    }
    let names = |word: &str| {
        message.starts_with("unknown field")
            && message.split('`').nth(1).is_some_and(|it| it.to_lowercase().contains(word))
    };
    if ["upsert", "identifier", "idcolumns"].into_iter().any(names) {
        return "the sink only appends to a table, and has no upserts; merge its rows with your query engine"
            .to_owned();
    }
    if ["vended", "delegation"].into_iter().any(names) {
        return "the sink takes no credentials from a catalog; give spec.s3 access to the table's location".to_owned();
    }
    if wants_number(message) {
        return format!(
            "{}, expected a whole number with no quotes",
            message.rsplit_once(", ").map_or(message, |parts| parts.0)
        );
    }
    let mut quoted = message.split('`').skip(1).step_by(2);
    let Some(given) = quoted.next().filter(|_| message.starts_with("unknown ")) else {
        return message.to_owned();
    };
    let distance = |known: &str| strsim::damerau_levenshtein(&given.to_lowercase(), &known.to_lowercase());
    // Two changes make any short word of another.
    let is_near = |known: &&str| distance(known) <= if given.len() > 4 { 2 } else { 1 };
    match quoted.min_by_key(|known| distance(known)).filter(is_near) {
        Some(known) => format!("{}; did you mean `{known}`?", message.split(", expected").next().unwrap_or(message)),
        None => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ORDERS: &str = "\
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: orders
spec:
  kafka:
    bootstrapServers: [\"kafka:9092\"]
    topics: [orders]
  s3:
    bucket: lake
";

    fn refusal(text: &str) -> String {
        S3Sink::from_text(text).unwrap_err().to_string()
    }

    #[test]
    fn the_same_sink_reads_alike_however_it_was_saved() {
        let plain = S3Sink::from_text(ORDERS).unwrap();
        assert_eq!(plain.group_id(), "s3sink.default.orders");
        assert_eq!(plain.spec.s3.state_prefix(), "topics/_s3sink");
        let json = serde_json::to_string_pretty(&plain).unwrap();
        for text in [
            format!("\u{feff}{}", ORDERS.replace('\n', "\r\n")),
            format!("# orders\n---\nkind: Secret\n---\n{ORDERS}---\n"),
            format!("{ORDERS}  flush:\n"),
            format!("{ORDERS}  flush: {{records: '1000000'}}\n  sizing: {{minTasks: ' 1'}}\n"),
            format!("{{\"kind\": \"List\", \"items\": [{json}]}}"),
            json.replace("  ", "\t"),
        ] {
            assert_eq!(S3Sink::from_text(&text).as_ref(), Ok(&plain), "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_fix() {
        let cases = [
            ("  flush: {intervall: 1m}", "spec.flush.intervall: unknown field `intervall`; did you mean `interval`?"),
            ("  errors: {onBadRecord: skip}", "spec.errors.onBadRecord: unknown variant `skip`; did you mean `Skip`?"),
            ("    partSize: 25MB", "spec.s3.partSize: \"25MB\" is not a size such as 25Mi, 1.5Gi or 1048576"),
            (
                "    region: [a]",
                "spec.s3.region: invalid type: sequence, expected a string; give one text, in quotes if it has [ ] or { }",
            ),
            ("    region: 1", "spec.s3.region: invalid type: integer `1`, expected a string; put the value in quotes"),
            (
                "  flush: {records: '9k'}",
                "spec.flush.records: invalid type: string \"9k\", expected a whole number with no quotes",
            ),
            (
                "  iceberg: {upsert: true}",
                "spec.iceberg.upsert: the sink only appends to a table, and has no upserts; merge its rows with your query engine",
            ),
            (
                "  iceberg: {catalog: {vendedCredentials: true}}",
                "spec.iceberg.catalog.vendedCredentials: the sink takes no credentials from a catalog; give spec.s3 access to the table's location",
            ),
            ("flush: {}", "flush: unknown field; check that it is indented under `spec`"),
        ];
        for (line, message) in cases {
            assert_eq!(refusal(&format!("{ORDERS}{line}\n")), message);
        }
        assert!(refusal("").starts_with("found no resource"));
        assert!(refusal(&format!("{ORDERS}---\n{ORDERS}")).starts_with("found 2 S3Sinks"));
        assert!(refusal("a: [").starts_with("not YAML or JSON"));
    }
}
