//! The operator: turns each `S3Sink` into a right-sized Deployment of workers.
//!
//! `controller` runs the watches, and `reconcile` takes one sink through five layers, none of which uses a later one:
//!
//! 1. `observe` reads the sink, its pods and the workers' reports.
//! 2. `plan` decides whether the sink may run, with how many workers, and on which release.
//! 3. `build` makes the Deployment and its disruption budget.
//! 4. `apply` writes to the API server, and only what differs.
//! 5. `status` derives the conditions and the Events.
//!
//! `annotations`, `health` and `settings` lie below them all, and `context` holds what lasts from one pass to the next.
//! Of the project's crates the operator may use only `s3sink-api`. It reads no Secret and dials no broker or store: what
//! it knows of them, the workers report.

mod annotations;
mod apply;
mod build;
mod context;
mod controller;
mod crd;
mod health;
mod leader;
mod metrics;
mod observe;
mod plan;
mod reconcile;
mod settings;
mod status;
#[cfg(test)]
mod testing;

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use axum::Router;
use axum::extract::State;
use axum::routing::get;
use clap::{Parser, Subcommand};
use kube::Client;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing::info;
use tracing_subscriber::EnvFilter;

use crate::leader::Election;
use crate::metrics::Metrics;
use crate::settings::Settings;

/// The Kubernetes operator for S3Sink resources.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Manage S3Sinks until stopped
    Run(Box<Settings>),
    /// Print the CustomResourceDefinition as YAML
    Crd,
    /// Print a JSON Schema of an S3Sink, for editors
    Schema,
    /// Print the API reference as Markdown
    Reference,
    /// Print the operator's rows of the metrics reference as Markdown
    #[command(hide = true)]
    MetricsReference,
    /// Print the fields in which Kustomize is to follow a changed name
    #[command(hide = true)]
    NameReferences,
}

fn main() -> Result<()> {
    let text = match Cli::parse().command {
        Command::Run(settings) => return run(*settings),
        Command::Crd => crd::yaml()?,
        Command::Schema => crd::json_schema(),
        Command::NameReferences => crd::name_references()?,
        Command::Reference => crd::reference(),
        Command::MetricsReference => Metrics::new()?.reference()?,
    };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

// A fixed thread count, so that memory does not grow with the node's cores.
#[tokio::main(worker_threads = 2)]
async fn run(settings: Settings) -> Result<()> {
    let filter = EnvFilter::try_new(&settings.log).context("--log is not a filter such as info or debug")?;
    tracing_subscriber::fmt().json().flatten_event(true).with_env_filter(filter).with_writer(io::stderr).init();
    let mut terminate = signal(SignalKind::terminate())?;
    let client = Client::try_default().await.context("found no Kubernetes cluster; run in a pod or set KUBECONFIG")?;
    controller::check_access(&client, &settings).await?;

    let metrics = Arc::new(Metrics::new()?);
    let listener = TcpListener::bind(settings.listen_address()).await.context("cannot listen; change --listen")?;
    info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/metrics", get(async |State(metrics): State<Arc<Metrics>>| metrics.render()))
        .with_state(metrics.clone());

    let election = Election::new(client.clone(), &settings);
    let lead = async {
        let won = election.win().await;
        metrics.leader.set(1);
        tokio::select! {
            // After a pause, the Lease is checked before anything else is done.
            biased;
            () = election.hold(won) => bail!("lost the Lease; stopping, so that two operators never act at once"),
            outcome = controller::run(client, settings, metrics.clone()) => outcome,
        }
    };
    tokio::select! {
        outcome = lead => return outcome,
        outcome = axum::serve(listener, routes).into_future() => return outcome.context("the metrics server failed"),
        _ = terminate.recv() => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    // The controller has been dropped by now, so the next leader can start at once.
    election.resign().await;
    Ok(())
}
