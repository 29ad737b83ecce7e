//! `kubectl s3sink`: plan, try out, inspect and verify sinks.
//!
//! Each command is a module of its name; `kubectl`, `manifest`, `wording` and `yaml` hold what several share. `preview`
//! and `infer` run the real engine in this process, and the cluster is reached only by running `kubectl`.
//!
//! It may use `s3sink-api`, `s3sink-format`, `s3sink-engine` and `s3sink-registry`, but not the worker or its Kafka
//! and S3 clients, so that `cargo install` needs only a C compiler. `scripts/lint` checks that.

mod complete;
mod import;
mod infer;
mod kubectl;
mod lint;
mod logs;
mod manifest;
mod plan;
mod preview;
mod status;
mod suspend;
mod verify;
mod wording;
mod yaml;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::kubectl::Kubectl;

/// Exit code 1 is left to each command, for a finding such as a stopped partition.
const COULD_NOT_RUN: u8 = 2;

/// Plan, try out, inspect and verify S3Sinks.
#[derive(Parser)]
#[command(name = "kubectl-s3sink", version)]
struct Cli {
    #[command(flatten)]
    kubectl: Kubectl,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Check every S3Sink in files or folders; exits 1 on an error
    Lint(lint::Args),
    /// Show how many workers a sink would get, with how much memory, and why
    Plan(plan::Args),
    /// Write the objects that a sink would make of some records, with no Kafka or S3; exits 1 if a partition stops
    Preview(preview::Args),
    /// Print a sink with output.columns made from a sample of its JSON records
    Infer(infer::Args),
    /// Print a Confluent S3 connector's configuration as an S3Sink; exits 1 if it cannot be kept faithfully
    Import(import::Args),
    /// Show a running sink's conditions, workers, partitions, lag and stops; with no name, list the sinks
    Status(status::Args),
    /// Print the logs of a sink's workers
    Logs(logs::Args),
    /// Have a sink's workers store what they hold and stop
    Suspend(suspend::Args),
    /// Have a suspended sink go on
    Resume(suspend::Args),
    /// Check a sink's ledger against its bucket and Kafka; exits 1 on a finding, 2 if it could not check
    Verify(verify::Args),
    /// Print a completion script for kubectl-s3sink
    Completion(complete::Args),
}

fn main() -> ExitCode {
    if let Some(code) = complete::answer_kubectl(Cli::command) {
        return code;
    }
    let Cli { kubectl, command } = Cli::parse();
    let outcome = match command {
        Command::Lint(args) => lint::run(&args),
        Command::Plan(args) => plan::run(&args),
        Command::Preview(args) => preview::run(&args),
        Command::Infer(args) => infer::run(&args),
        Command::Import(args) => import::run(&args),
        Command::Status(args) => status::run(&args, &kubectl),
        Command::Logs(args) => logs::run(&args, &kubectl),
        Command::Suspend(args) => suspend::run(&args, true, &kubectl),
        Command::Resume(args) => suspend::run(&args, false, &kubectl),
        Command::Verify(args) => verify::run(&args, &kubectl),
        Command::Completion(args) => complete::run(&args, Cli::command()),
    };
    outcome.unwrap_or_else(|error| {
        // The reader has seen enough, as with `| head`.
        if error.downcast_ref::<io::Error>().is_none_or(|error| error.kind() != ErrorKind::BrokenPipe) {
            eprintln!("error: {error:#}");
        }
        ExitCode::from(COULD_NOT_RUN)
    })
}
