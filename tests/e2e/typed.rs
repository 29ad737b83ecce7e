//! Typed inputs and outputs, written by Confluent's serializers and read by other people's readers.

mod debezium;
mod other_registries;
mod parquet;
mod registry;
mod serializers;

use std::path::Path;

use s3sink_tests::python::python;
use s3sink_tests::{Bucket, Registry, Sink, Topic};
use serde_json::{Value, json};

/// A sink into a new bucket, with the usual long session so that a busy machine causes no rebalance.
fn sink(topic: &Topic, spec: Value) -> Sink {
    Sink::new(topic, &Bucket::create("typed")).with(json!({"kafka": {"config": null}})).with(spec)
}

fn wait_stored(sink: &Sink, topic: &Topic) {
    sink.group().wait_committed(topic, &topic.end_offsets());
}

/// Copies the topic's objects into a folder, and gives its path.
fn download(sink: &Sink, topic: &Topic, folder: &Path) -> String {
    for object in sink.objects(topic) {
        let path = folder.join(object.key.splitn(3, '/').last().unwrap());
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, sink.bucket.get(&object.key)).unwrap();
    }
    folder.display().to_string()
}
