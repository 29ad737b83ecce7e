//! The `s3sink-worker` command.

use std::io::Read;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::{Parser, Subcommand};
use s3sink_api::S3Sink;
use s3sink_api::units::{ByteSize, Interval};
use s3sink_worker::{MIN_MEMORY_BYTES, Options, VerifyOptions, cgroup_limit_bytes};
use tracing_subscriber::EnvFilter;

// It also serves librdkafka's `malloc`, which is called for every record.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// Few arenas and a short decay keep the resident size close to what is in use.
// SAFETY: jemalloc declares this symbol weakly, as a pointer to a C string, for programs to define.
#[allow(unsafe_code)]
#[unsafe(export_name = "malloc_conf")]
static ALLOCATOR_OPTIONS: &[u8; 88] =
    b"narenas:2,background_thread:true,max_background_threads:1,dirty_decay_ms:1000,thp:never\0";

const CONFIG_VARIABLE: &str = "S3SINK_CONFIG";
const MAX_CONFIG_BYTES: u64 = 4 << 20;
const FINDINGS: u8 = 1;
const CANNOT_RUN: u8 = 2;
const UNSETTLED: u8 = 3;

/// Stores Kafka topics in S3, each record exactly once.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// An S3Sink in YAML or JSON [default: the text in S3SINK_CONFIG]
    #[arg(long, value_name = "SINK.yaml", global = true)]
    config: Option<PathBuf>,
    /// Where a secret is read from, as DIR/<name>/<key>
    #[arg(long, value_name = "DIR", default_value = "/var/run/secrets/s3sink", global = true)]
    secrets_dir: PathBuf,
    /// The memory to stay inside, such as 256Mi [default: the cgroup's limit, or sizing.maxMemory if that is less]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// A folder on disk, not tmpfs, for what does not fit in memory [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    spool_dir: Option<PathBuf>,
    /// Where to serve /status, /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// How long the last flush may take after SIGTERM
    #[arg(long, value_name = "N", default_value_t = 25, value_parser = clap::value_parser!(u64).range(..=86_400))]
    shutdown_seconds: u64,
}

#[derive(Subcommand)]
enum Command {
    /// Check the ledger against the bucket and Kafka; exits 1 on a finding
    Verify {
        /// Also read Kafka and the objects, and compare the records
        #[arg(long)]
        deep: bool,
        /// Check only the objects of batches this recent, such as 168h; for buckets that expire objects
        #[arg(long, value_name = "AGE")]
        since: Option<Interval>,
    },
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let filter = if arguments.command.is_some() { "error" } else { "info,aws=error" };
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| filter.into()))
        .with_writer(std::io::stderr)
        .init();
    run(arguments).map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            CANNOT_RUN.into()
        },
        ExitCode::from,
    )
}

fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let sink = read_sink(arguments.config)?;
    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(2).thread_name("io").enable_all().build()?;
    let code = match arguments.command {
        Some(Command::Verify { deep, since }) => {
            let options = VerifyOptions { deep, since: since.map(|age| age.duration()) };
            let findings = s3sink_worker::verify(&sink, &arguments.secrets_dir, &options, tokio.handle())?;
            if findings == 0 { 0 } else { FINDINGS }
        }
        None => {
            let most_bytes = sink.spec.sizing.max_memory.bytes() as usize;
            let by_default = || cgroup_limit_bytes().map_or(most_bytes, |limit| limit.min(most_bytes));
            let memory_bytes = arguments.memory.map_or_else(by_default, |size| size.bytes() as usize);
            ensure!(
                memory_bytes >= MIN_MEMORY_BYTES,
                "a worker needs at least 128Mi of memory, and has {memory_bytes} bytes"
            );
            let options = Options {
                memory_bytes,
                spool_dir: arguments.spool_dir.unwrap_or_else(std::env::temp_dir),
                secrets_dir: arguments.secrets_dir,
                listen: arguments.listen,
                shutdown_grace: Duration::from_secs(arguments.shutdown_seconds),
            };
            if tokio.block_on(s3sink_worker::run(sink, options))? { 0 } else { UNSETTLED }
        }
    };
    // A request that hangs must not hold up the exit.
    tokio.shutdown_background();
    Ok(code)
}

fn read_sink(path: Option<PathBuf>) -> anyhow::Result<S3Sink> {
    let (name, text) = match path {
        Some(path) => {
            let mut text = String::new();
            let read =
                std::fs::File::open(&path).and_then(|file| file.take(MAX_CONFIG_BYTES).read_to_string(&mut text));
            read.with_context(|| format!("cannot read {}", path.display()))?;
            (path.display().to_string(), text)
        }
        None => (
            CONFIG_VARIABLE.to_owned(),
            std::env::var(CONFIG_VARIABLE).ok().context("give the sink with --config SINK.yaml")?,
        ),
    };
    let sink = S3Sink::from_text(&text).with_context(|| name.clone())?;
    sink.validate().context(name)?;
    Ok(sink)
}
