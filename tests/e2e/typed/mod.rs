//! Typed inputs and outputs, written by Confluent's serializers and read by other people's readers.

mod parquet;
mod registry;
mod serializers;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use s3sink_tests::command::run;
use s3sink_tests::{Bucket, Sink, Topic};
use serde_json::{Value, json};

const TESTS: &str = env!("CARGO_MANIFEST_DIR");

static PYTHON: LazyLock<String> =
    LazyLock::new(|| format!("{}/python", run(&[&format!("{TESTS}/../scripts/venv")]).trim()));

#[track_caller]
fn python(script: &str, arguments: &[&str]) -> String {
    run(&[&[PYTHON.as_str(), &format!("{TESTS}/python/{script}")], arguments].concat())
}

/// The stand-in of `tests/python/registry.py`.
struct Registry {
    url: String,
    process: Child,
}

impl Registry {
    fn start(arguments: &[&str]) -> Self {
        let mut command = Command::new(&*PYTHON);
        command.arg(format!("{TESTS}/python/registry.py")).args(arguments).stdout(Stdio::piped());
        let (mut process, mut port) = (command.spawn().expect("start the registry"), String::new());
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut port).unwrap();
        let scheme = if arguments.contains(&"--tls") { "https" } else { "http" };
        Self {
            url: format!("{scheme}://127.0.0.1:{}", port.trim().parse::<u16>().expect("the registry's port")),
            process,
        }
    }

    fn input(&self, format: &str) -> Value {
        json!({"value": {"format": format}, "schemaRegistry": {"url": self.url}})
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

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
