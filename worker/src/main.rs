//! The `s3sink-worker` command.

use std::io::{Read, Write};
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

// It also serves the `malloc` of librdkafka and the codecs.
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

const DEFAULT_LOG_FILTER: &str = "info,aws=error";
/// A log target is a module's path. In `RUST_LOG`, `s3sink_worker` also covers these crates.
const LOGGING_CRATES: [&str; 3] = ["s3sink_engine", "s3sink_kafka", "s3sink_s3"];
/// Targets that `RUST_LOG` takes as names for modules of those crates. The first that fits counts.
const LOG_ALIASES: [(&str, &str); 9] = [
    ("s3sink_worker::engine", "s3sink_engine"),
    ("s3sink_worker::identity", "s3sink_s3::identity"),
    ("s3sink_worker::store", "s3sink_s3::store"),
    ("s3sink_worker::source::client", "s3sink_kafka::connect"),
    ("s3sink_worker::source::dead_letter_topic", "s3sink_kafka::produce"),
    ("s3sink_worker::source::member", "s3sink_kafka::group"),
    ("s3sink_worker::source::reader", "s3sink_kafka::fetch"),
    ("s3sink_worker::source::turns", "s3sink_kafka::fetch::turns"),
    ("s3sink_worker::source", "s3sink_kafka"),
];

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
        /// Check only the batches this recent, such as 168h; for long ledgers, and buckets that expire objects
        #[arg(long, value_name = "AGE")]
        since: Option<Interval>,
    },
    /// Print the worker's rows of the metrics reference as Markdown
    #[command(hide = true)]
    MetricsReference,
}

fn main() -> ExitCode {
    let arguments = Arguments::parse();
    let by_default = if arguments.command.is_some() { "error" } else { DEFAULT_LOG_FILTER };
    let filter = std::env::var(EnvFilter::DEFAULT_ENV).ok().and_then(|text| log_filter(&text));
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_env_filter(filter.unwrap_or_else(|| by_default.into()))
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

/// Of two directives for one target the later wins, so the broadest go first and the user's own words last.
fn log_filter(text: &str) -> Option<EnvFilter> {
    let (mut whole_crates, mut aliased) = (Vec::new(), Vec::new());
    for directive in text.split(',').map(str::trim) {
        if let Some(rest) = directive.strip_prefix("s3sink_worker").filter(|rest| !rest.starts_with(':')) {
            whole_crates.extend(LOGGING_CRATES.map(|name| format!("{name}{rest}")));
        }
        let alias = LOG_ALIASES.iter().find(|(alias, _)| directive.starts_with(alias));
        aliased.extend(alias.map(|(alias, target)| directive.replacen(alias, target, 1)));
    }
    EnvFilter::builder().parse([whole_crates, aliased, vec![text.to_owned()]].concat().join(",")).ok()
}

fn run(arguments: Arguments) -> anyhow::Result<u8> {
    let tokio = tokio::runtime::Builder::new_multi_thread().worker_threads(2).thread_name("io").enable_all().build()?;
    let code = match arguments.command {
        Some(Command::MetricsReference) => {
            std::io::stdout().write_all(s3sink_worker::metrics_reference()?.as_bytes())?;
            0
        }
        Some(Command::Verify { deep, since }) => {
            let sink = read_sink(arguments.config)?;
            let options = VerifyOptions { deep, since: since.map(|age| age.duration()) };
            let findings = s3sink_worker::verify(&sink, &arguments.secrets_dir, &options, tokio.handle())?;
            if findings == 0 { 0 } else { FINDINGS }
        }
        None => {
            let sink = read_sink(arguments.config)?;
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

#[cfg(test)]
mod tests {
    use tracing::Level;
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    /// The most detailed level that the filter lets through: for the worker, the engine, Kafka, the store and the AWS SDK.
    fn levels(filter: &str) -> [&'static str; 5] {
        macro_rules! levels_of {
            ($($target:literal),*) => {[$(
                if tracing::enabled!(target: $target, Level::DEBUG) {
                    "debug"
                } else if tracing::enabled!(target: $target, Level::INFO) {
                    "info"
                } else {
                    "less"
                }
            ),*]};
        }
        let subscriber = tracing_subscriber::registry().with(log_filter(filter).unwrap());
        tracing::subscriber::with_default(subscriber, || {
            levels_of!(
                "s3sink_worker::runtime",
                "s3sink_engine::writer",
                "s3sink_kafka::fetch::turns",
                "s3sink_s3::store::retry",
                "aws_config"
            )
        })
    }

    #[test]
    fn a_log_filter_for_the_worker_covers_the_crates_below_it() {
        for (filter, expected) in [
            (DEFAULT_LOG_FILTER, ["info", "info", "info", "info", "less"]),
            ("s3sink_worker=debug", ["debug", "debug", "debug", "debug", "less"]),
            ("s3sink_worker", ["debug", "debug", "debug", "debug", "less"]),
            ("info,s3sink_worker::source=debug", ["info", "info", "debug", "info", "info"]),
            ("s3sink_worker::source::turns=debug", ["less", "less", "debug", "less", "less"]),
            ("s3sink_worker::store::retry=debug", ["less", "less", "less", "debug", "less"]),
            ("s3sink_worker::engine=debug,s3sink_worker=info", ["info", "debug", "info", "info", "less"]),
            ("s3sink_kafka=warn,s3sink_worker=debug", ["debug", "debug", "less", "debug", "less"]),
        ] {
            assert_eq!(levels(filter), expected, "{filter}");
        }
        assert!(log_filter("s3sink_worker=loud").is_none());
    }
}
