//! Reaches the cluster through kubectl, so that every kubeconfig and login plugin works as it does there.

use std::io::Write;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, bail};
use s3sink_api::workload::{COMPONENT_LABEL, SINK_LABEL, WORKER};
use serde_json::Value;

pub const SINKS: &str = "s3sinks.s3sink.io";
const NOT_FOUND: &str = "cannot run kubectl; install it, and put it on PATH";

/// The cluster and the namespace, chosen as for kubectl.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Options for the cluster")]
pub struct Kubectl {
    /// The sink's namespace [default: the context's]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig file to use
    #[arg(long, value_name = "FILE", global = true)]
    pub kubeconfig: Option<String>,
}

impl Kubectl {
    /// What kubectl printed, or else its complaint.
    pub fn output(&self, arguments: &[&str], input: &str) -> Result<String> {
        let mut command = self.command(arguments);
        command.stdin(if input.is_empty() { Stdio::inherit() } else { Stdio::piped() });
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().context(NOT_FOUND)?;
        // If kubectl ends before it has read its input, its own complaint says more than a broken pipe.
        let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
        let output = child.wait_with_output()?;
        if !output.status.success() {
            bail!("{}", String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("error: "));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    pub fn get(&self, arguments: &[&str]) -> Result<Value> {
        let text = self.output(&[&["get", "--output=json"], arguments].concat(), "")?;
        serde_json::from_str(&text).context("kubectl printed no JSON")
    }

    pub fn sink(&self, name: &str) -> Result<Value> {
        self.get(&[&sink_reference(name)])
    }

    /// Runs kubectl on the user's own terminal.
    pub fn stream(&self, arguments: &[&str]) -> Result<ExitStatus> {
        self.command(arguments).status().context(NOT_FOUND)
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("kubectl");
        let flags = [("namespace", &self.namespace), ("context", &self.context), ("kubeconfig", &self.kubeconfig)];
        command.args(flags.iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value.as_ref()?))));
        command.args(arguments);
        command
    }
}

pub fn sink_reference(name: &str) -> String {
    // As kubectl itself prints it, the name has its kind in front.
    format!("{SINKS}/{}", name.rsplit_once('/').map_or(name, |(_, name)| name))
}

/// The flag that selects a sink's workers.
pub fn workers_of(sink: &Value) -> String {
    format!("--selector={SINK_LABEL}={},{COMPONENT_LABEL}={WORKER}", text(sink, "/metadata/name"))
}

/// The text at a JSON Pointer; empty if there is none.
pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// The state of a pod's worker container, which a mesh may have given neighbours.
pub fn worker_container(pod: &Value) -> &Value {
    let mut containers = pod["status"]["containerStatuses"].as_array().into_iter().flatten();
    containers.find(|container| container["name"] == WORKER).unwrap_or(&Value::Null)
}
