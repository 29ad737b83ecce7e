//! `kubectl s3sink`: plan, try out, inspect and verify sinks.

mod manifest;
mod plan;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Exit code 1 is left to each command, for a finding such as a stopped partition.
const COULD_NOT_RUN: u8 = 2;

/// Plan, try out, inspect and verify S3Sinks.
#[derive(Parser)]
#[command(name = "kubectl-s3sink", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show how many workers a sink would get, with how much memory, and why
    Plan(plan::Args),
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Plan(args) => plan::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        // The reader has seen enough, as with `| head`.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
            eprintln!("error: {error:#}");
        }
        ExitCode::from(COULD_NOT_RUN)
    })
}
