//! Drains one preloaded topic from real Kafka into MinIO with each contender in turn. See docs/benchmark.md.

mod check;
mod contender;
mod event;
mod http;
mod load;
mod probe;
mod process;
mod report;
mod results;
mod schedule;
mod shop;
mod stage;
mod transforms;
mod workload;

use std::collections::{HashMap, hash_map};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use s3sink_tests::procfs;

use self::contender::Trial;
use self::load::Load;
use self::results::Results;
use self::schedule::{Slot, schedule};
use self::stage::Stage;
use self::workload::{Contender, EVENTS_UNIT, Way, Workload};

/// The name under which the figures of a worker with next to nothing to do are asked for.
const SMALL: &str = "small";

/// Measures s3sink beside other sinks. Run it with `make bench`.
#[derive(Parser)]
struct Arguments {
    /// The plugin folder of Confluent's S3 connector, with its Avro converter; without it, that peer is left out
    #[arg(long, value_name = "DIR")]
    confluent: Option<PathBuf>,
    /// Another build of s3sink-worker, such as the last release, to run beside this one
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// The heaps, in MiB, with which that connector tries the 1,000 folders until it finishes
    #[arg(long, value_name = "MIB", value_delimiter = ',', default_value = "512,1024,2048,4096,8192")]
    heaps: Vec<usize>,
    /// Only these workloads
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = workload_names())]
    only: Vec<String>,
    /// Leave out every peer
    #[arg(long)]
    no_peers: bool,
    /// How often each contender drains the topic
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=100))]
    runs: u16,
    /// Events in the topic, of about 500 bytes each; rounded up to a multiple of 2,000
    #[arg(long, value_name = "N", default_value_t = 4_400_000, value_parser = clap::value_parser!(u32).range(1..=100_000_000))]
    events: u32,
    /// Where results.json, report.md and chart.svg go
    #[arg(long, value_name = "DIR", default_value = "dist/bench")]
    out: PathBuf,
    /// Keep the results that are in --out, and do not measure again a peer that finished the same data
    #[arg(long)]
    keep: bool,
}

fn workload_names() -> PossibleValuesParser {
    let workloads = workload::all(EVENTS_UNIT).into_iter().map(|workload| workload.name);
    PossibleValuesParser::new(workloads.chain([SMALL]).chain(probe::ALL.map(|(name, _)| name)))
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    match &arguments.confluent {
        Some(folder) => {
            ensure!(folder.is_dir(), "{} is not a folder; --confluent takes the unpacked plugin", folder.display())
        }
        None if !arguments.no_peers => {
            println!("Confluent's connector is left out; to include it, give --confluent DIR")
        }
        None => {}
    }
    if let Some(program) = &arguments.baseline {
        ensure!(program.is_file(), "{} is not a file; --baseline takes a worker's binary", program.display());
    }
    let is_wanted = |name: &str| arguments.only.is_empty() || arguments.only.iter().any(|wanted| wanted == name);
    let mut results =
        if arguments.keep { Results::read(&arguments.out.join("results.json"))? } else { Results::default() };
    let machine = describe_machine()?;
    ensure!(
        !arguments.keep || results.machine == machine,
        "the results in {} are from another machine ({}); leave out --keep",
        arguments.out.display(),
        results.machine
    );
    results.machine = machine;

    let mut stage = Stage::start();
    let mut workloads = workload::all((arguments.events as usize).next_multiple_of(EVENTS_UNIT));
    workloads.retain(|workload| is_wanted(workload.name));
    let (direct, over_tls): (Vec<_>, Vec<_>) = workloads.iter().partition(|workload| workload.way == Way::Direct);
    measure(&direct, &stage, &arguments, &mut results)?;
    if is_wanted(SMALL) {
        println!("A worker with next to nothing to do");
        results.small = Some(contender::s3sink::run_small(&stage, arguments.runs.into())?);
        save(&results, &arguments.out)?;
    }
    for (name, probe) in probe::ALL.into_iter().filter(|(name, _)| is_wanted(name)) {
        let finding = probe(&stage).context(name)?;
        println!("{finding}");
        results.probes.insert(name.to_owned(), finding);
        save(&results, &arguments.out)?;
    }
    // Last, so that three more brokers do not run beside the others.
    if !over_tls.is_empty() {
        stage.add_network()?;
        measure(&over_tls, &stage, &arguments, &mut results)?;
    }
    println!("\n{}\nThis and a chart are in {}", report::markdown(&results), arguments.out.display());
    Ok(())
}

fn measure(workloads: &[Workload], stage: &Stage, arguments: &Arguments, results: &mut Results) -> Result<()> {
    let (confluent_plugin, baseline) = (arguments.confluent.as_deref(), arguments.baseline.as_deref());
    let takes_part = |contender: Contender| match contender {
        Contender::S3sink | Contender::TopicScope | Contender::Transforms => true,
        Contender::Baseline => baseline.is_some(),
        Contender::Confluent(_) if confluent_plugin.is_none() => false,
        _ => !arguments.no_peers,
    };
    let mut loads = HashMap::new();
    for workload in workloads {
        if let hash_map::Entry::Vacant(slot) = loads.entry(workload.shape) {
            println!("Filling a topic for: {}", workload.title);
            slot.insert(Load::fill(workload.shape, stage)?);
        }
    }
    for Slot { workload, contender, runs, adds } in schedule(workloads, arguments.runs.into(), takes_part) {
        let load = &loads[&workload.shape];
        let name = format!("{}, {} MB: {}", workload.title, load.json_bytes / 1_000_000, contender.name());
        let earlier = results.finished(workload.name, contender).filter(|entry| entry.json_bytes == load.json_bytes);
        if contender.is_peer() && earlier.is_some() {
            continue;
        }
        println!("{name}");
        let trial = Trial { stage, workload, load, runs, confluent_plugin, baseline, heaps_mib: &arguments.heaps };
        results.put(trial.run(contender).context(name)?, adds);
        save(results, &arguments.out)?;
    }
    Ok(())
}

/// After every contender, so that a failure late in a long run loses little.
fn save(results: &Results, folder: &Path) -> Result<()> {
    let files = [
        ("results.json", serde_json::to_string_pretty(results)?),
        ("report.md", report::markdown(results)),
        ("chart.svg", report::chart::svg(results)),
    ];
    std::fs::create_dir_all(folder)
        .and_then(|()| files.into_iter().try_for_each(|(name, text)| std::fs::write(folder.join(name), text)))
        .with_context(|| format!("cannot write in {}; choose another --out", folder.display()))
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn describe_machine() -> Result<String> {
    let processors = std::fs::read_to_string("/proc/cpuinfo")?;
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    let model = model.map_or(std::env::consts::ARCH, |(_, name)| name.trim());
    let memory = procfs::first_number(&std::fs::read_to_string("/proc/meminfo")?, "MemTotal").unwrap_or_default();
    Ok(format!("Measured on {} cores of {model} with {} GiB of memory.", cores(), memory >> 20))
}
