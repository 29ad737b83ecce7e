//! `logs`: the logs of all of a sink's workers, each line with its pod's name.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use s3sink_api::workload::WORKER;

use crate::kubectl::{Kubectl, workers_of};

#[derive(clap::Args)]
pub struct Args {
    /// The S3Sink's name
    name: String,
    /// Keep printing, for the workers that run now
    #[arg(short, long)]
    follow: bool,
    /// Print the logs from before each worker's last restart
    #[arg(short, long)]
    previous: bool,
    /// Only lines this recent, such as 10m
    #[arg(long, value_name = "AGE")]
    since: Option<String>,
    /// Only so many of each worker's last lines; -1 is all
    #[arg(long, value_name = "N", default_value_t = -1, allow_negative_numbers = true)]
    tail: i64,
}

pub fn run(args: &Args, kubectl: &Kubectl) -> Result<ExitCode> {
    let workers = workers_of(&kubectl.sink(&args.name)?);
    ensure!(
        !kubectl.output(&["get", "pods", &workers, "--output=name"], "")?.is_empty(),
        "the sink has no workers, and so no logs; `kubectl s3sink status {}` says why",
        args.name
    );
    let flags = [
        workers,
        format!("--container={WORKER}"),
        format!("--follow={}", args.follow),
        format!("--previous={}", args.previous),
        format!("--since={}", args.since.as_deref().unwrap_or("0s")),
        format!("--tail={}", args.tail),
    ];
    // A worker that has yet to start must not hide the others' logs.
    let fixed = ["logs", "--prefix", "--ignore-errors", "--max-log-requests=2000"];
    let status = kubectl.stream(&Vec::from_iter(fixed.into_iter().chain(flags.iter().map(String::as_str))))?;
    // With no code it was ended by a signal, as by `| head`.
    ensure!(status.code().is_none_or(|code| code == 0), "kubectl could not print the logs");
    Ok(ExitCode::SUCCESS)
}
