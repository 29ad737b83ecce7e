//! Sinks for unit tests.

use serde_json::{Value, json};

use crate::S3Sink;

/// The smallest valid sink, with `changes` merged into its spec.
pub fn sink_with(changes: Value) -> S3Sink {
    let mut spec =
        json!({"kafka": {"bootstrapServers": ["kafka:9092"], "topics": ["orders"]}, "s3": {"bucket": "lake"}});
    merge(&mut spec, changes);
    S3Sink::from_value(json!({"apiVersion": "s3sink.io/v1alpha1", "metadata": {"name": "orders"}, "spec": spec}))
        .unwrap()
}

fn merge(target: &mut Value, changes: Value) {
    match changes {
        Value::Object(fields) if target.is_object() => {
            fields.into_iter().for_each(|(name, value)| merge(&mut target[name], value));
        }
        value => *target = value,
    }
}
