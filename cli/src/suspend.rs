//! `suspend` and `resume`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use s3sink_api::status::{Condition, S3SinkStatus, not_applied};
use serde_json::{Value, json};

use crate::kubectl::{Kubectl, sink_reference, text};

#[derive(clap::Args)]
pub struct Args {
    /// The S3Sink's name
    name: String,
    /// Wait up to five minutes, until the workers have stopped cleanly or are reading again
    #[arg(long)]
    wait: bool,
}

pub fn run(args: &Args, suspend: bool, kubectl: &Kubectl) -> Result<ExitCode> {
    let (sink, patch) = (sink_reference(&args.name), json!({"spec": {"suspend": suspend}}).to_string());
    let patched = kubectl.output(&["patch", &sink, "--type=merge", "--patch", &patch, "--output=json"], "")?;
    let patched: Value = serde_json::from_str(&patched)?;
    let status: S3SinkStatus = serde_json::from_value(patched["status"].clone()).unwrap_or_default();
    // The patch has made a new generation. A status that is older than the one before may be of a spec that is mended.
    if let Some(Condition { reason, message, observed_generation, .. }) = status.condition(Condition::READY)
        && not_applied::ALL.contains(&reason.as_str())
        && patched["metadata"]["generation"].as_i64() <= Some(observed_generation + 1)
    {
        eprintln!("warning: this takes effect only once this is resolved: {message}");
    }
    let (done, condition) = if suspend { ("suspended", "Drained") } else { ("resumed", "Ready") };
    writeln!(io::stdout(), "s3sink.s3sink.io/{} {done}", text(&patched, "/metadata/name"))?;
    let is_done = !args.wait
        || kubectl.stream(&["wait", &sink, &format!("--for=condition={condition}"), "--timeout=5m"])?.success();
    Ok(if is_done { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
