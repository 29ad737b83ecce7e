//! The scripts in `tests/python`.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::command::run;

const TESTS: &str = env!("CARGO_MANIFEST_DIR");

static PYTHON: LazyLock<String> =
    LazyLock::new(|| format!("{}/python", run(&[&format!("{TESTS}/../scripts/venv")]).trim()));

#[track_caller]
pub fn python(script: &str, arguments: &[&str]) -> String {
    run(&[&[PYTHON.as_str(), &format!("{TESTS}/python/{script}")], arguments].concat())
}

/// A script that serves until it is ended, and the port that it has printed.
pub(crate) fn serve(script: &str, arguments: &[&str], stderr: Stdio) -> (Child, u16) {
    let mut command = Command::new(&*PYTHON);
    command.arg(format!("{TESTS}/python/{script}")).args(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr);
    let (mut process, mut port) = (command.spawn().expect("start a script"), String::new());
    BufReader::new(process.stdout.take().expect("a pipe")).read_line(&mut port).expect("read its port");
    (process, port.trim().parse().unwrap_or_else(|_| panic!("{script} printed no port")))
}

pub struct Registry {
    pub url: String,
    process: Child,
}

impl Registry {
    /// The stand-in for Confluent's registry.
    pub fn start(arguments: &[&str]) -> Self {
        Self::serve("registry.py", arguments)
    }

    /// `Apicurio` or `Glue`.
    pub fn other(kind: &str) -> Self {
        Self::serve("other_registry.py", &[kind])
    }

    fn serve(script: &str, arguments: &[&str]) -> Self {
        let (process, port) = serve(script, arguments, Stdio::inherit());
        let scheme = if arguments.contains(&"--tls") { "https" } else { "http" };
        Self { url: format!("{scheme}://127.0.0.1:{port}"), process }
    }

    pub fn input(&self, format: &str) -> Value {
        json!({"value": {"format": format}, "schemaRegistry": {"url": self.url}})
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
