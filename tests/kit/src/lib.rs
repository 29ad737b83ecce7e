//! What the unit tests of several crates share. Of the product's crates it may use only `s3sink-api`.

pub mod fuzz;
pub mod parquet;

use s3sink_api::S3Sink;
use s3sink_api::layout::Layout;
use serde_json::{Value, json};

/// The layout of a sink with these fields of the spec.
pub fn layout(mut spec: Value) -> Layout {
    spec["kafka"] = json!({"bootstrapServers": ["kafka:9092"], "topics": ["t"]});
    spec["s3"] = json!({"bucket": "lake"});
    let sink = json!({"apiVersion": "s3sink.io/v1alpha1", "kind": "S3Sink", "metadata": {"name": "t"}, "spec": spec});
    Layout::of(&serde_json::from_value::<S3Sink>(sink).unwrap().spec)
}
