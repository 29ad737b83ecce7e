//! `import`: an S3 connector's configuration as an S3Sink that takes over its group, paths and encodings.
//!
//! `source` finds the settings in a file. Each of the other modules reads its own keys into a [`Draft`], and
//! `leftovers` accounts for the keys that none of them read.

mod converters;
mod draft;
mod flush;
mod folders;
mod formats;
mod kafka;
mod leftovers;
mod registries;
mod secrets;
mod source;
mod store;
#[cfg(test)]
mod tests;
mod transforms;
mod vendors;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use s3sink_api::S3Sink;

use self::draft::{Draft, Finding, Severity};
use self::source::{Connector, Settings};
use crate::manifest::read_text;
use crate::yaml;

#[derive(clap::Args)]
pub struct Args {
    /// REST JSON, .properties, a ConfigMap, a Strimzi KafkaConnector or Terraform; - for standard input
    #[arg(value_name = "FILE", default_value = "-")]
    file: PathBuf,
    /// The Connect worker's .properties or Strimzi KafkaConnect, for its brokers, login and default converters
    #[arg(long, value_name = "FILE")]
    worker_config: Option<PathBuf>,
    /// Give a connector key a value, such as one that the file only refers to; KEY= removes the key
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Which connector to import from a file that has several
    #[arg(long, value_name = "NAME")]
    connector: Option<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let mut connector = read(&args.file, |text, file| source::connector(text, file, args.connector.as_deref()))?;
    if let Some(path) = &args.worker_config {
        ensure!(path != "-" || args.file != Path::new("-"), "only one of FILE and --worker-config can be -");
        connector.worker.extend(read(path, source::worker)?);
    }
    override_settings(&mut connector.settings, &args.set)?;

    let Imported { manifest, findings } = import(connector);
    findings.iter().try_for_each(|finding| writeln!(io::stderr(), "{finding}"))?;
    let Some(manifest) = manifest else {
        writeln!(io::stderr(), "No S3Sink was printed, since it would not store what the connector stores.")?;
        return Ok(ExitCode::FAILURE);
    };
    io::stdout().write_all(manifest.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}

fn read<T>(path: &Path, parse: impl FnOnce(&str, &Path) -> Result<T>) -> Result<T> {
    parse(&read_text(path)?, path).with_context(|| format!("cannot import {}", path.display()))
}

fn override_settings(settings: &mut Settings, assignments: &[String]) -> Result<()> {
    for assignment in assignments {
        let (key, value) = assignment.split_once('=').context("--set takes KEY=VALUE")?;
        // For these two, an empty value is not the default.
        if value.is_empty() && !matches!(key, "topics.dir" | "format.bytearray.separator") {
            settings.remove(key);
        } else {
            settings.insert(key.trim().into(), value.into());
        }
    }
    Ok(())
}

struct Imported {
    /// None if a finding is an error.
    manifest: Option<String>,
    /// The gravest first.
    findings: Vec<Finding>,
}

fn import(connector: Connector) -> Imported {
    let mut draft = Draft::new(connector);
    let vendor = vendors::prepare(&mut draft);
    kafka::map(&mut draft);
    let stored = vendor.map_storage(&mut draft);
    let chain = transforms::map(&mut draft, stored);
    vendor.map_batches(&mut draft);
    flush::map_errors(&mut draft, stored, chain.drops_tombstones);
    vendor.finish(&mut draft);
    chain.finish(&mut draft);
    leftovers::report(&mut draft);

    if !draft.is_blocked() {
        let checked = S3Sink::from_value(draft.manifest.clone()).map_err(|error| error.to_string());
        if let Err(problems) = checked.and_then(|sink| sink.validate().map_err(|invalid| invalid.to_string())) {
            problems.lines().for_each(|problem| draft.report(Severity::Error, "the S3Sink would be invalid", problem));
        }
    }
    let manifest = (!draft.is_blocked()).then(|| yaml::write(&draft.manifest, &draft.gaps));
    draft.findings.sort_by_key(|finding| finding.severity);
    Imported { manifest, findings: draft.findings }
}
