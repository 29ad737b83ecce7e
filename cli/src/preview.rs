//! `preview`: the real engine on records from a file, with a folder for a bucket.

mod kcat;
#[cfg(test)]
mod tests;

use std::fs;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use s3sink_api::layout::Layout;
use s3sink_api::report::{TypeChange, UnmatchedPaths};
use s3sink_api::spec::{GlueOptions, RegistryKind, SchemaRegistry};
use s3sink_api::{S3Sink, S3SinkSpec};
use s3sink_credentials::Secrets;
use s3sink_engine::offline::{self, NewTable, Outcome};
use s3sink_format::HashKeys;
use s3sink_format::table::Field;
use s3sink_registry::Schemas;

use crate::manifest::read_sink;
use crate::wording::counted;

const MOST_OBJECTS_LISTED: u64 = 50;

#[derive(clap::Args)]
pub struct Args {
    /// The S3Sink, as YAML or JSON; - for standard input
    #[arg(short = 'f', long = "filename", value_name = "SINK.yaml")]
    sink: PathBuf,
    /// Records as `kcat -J` prints them; - for standard input
    #[arg(long, value_name = "FILE")]
    records: PathBuf,
    /// Each object is written to DIR/<key>
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    #[command(flatten)]
    sources: Sources,
}

/// Where schemas and Secrets come from.
#[derive(clap::Args, Default)]
pub struct Sources {
    /// The schema registry, in place of the sink's; it may hold user:password@
    #[arg(
        long,
        visible_alias = "registry-url",
        value_name = "URL",
        env = "S3SINK_REGISTRY_URL",
        hide_env_values = true
    )]
    registry: Option<String>,
    /// Where the Secrets of the registry and of hash steps are, as DIR/<name>/<key>
    #[arg(long, value_name = "DIR")]
    secrets_dir: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let all_stored = preview(args, &mut io::stdout().lock(), &mut io::stderr())?;
    Ok(if all_stored { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Says whether no partition stopped.
fn preview(args: &Args, out: &mut impl Write, notes: &mut impl Write) -> Result<bool> {
    ensure!(args.sink != Path::new("-") || args.records != Path::new("-"), "only one of -f and --records can be -");
    let sink = read_sink(&args.sink)?;
    let partitions = read_records(&args.records, &sink, notes)?;
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let _inside = runtime.enter();
    let (schemas, keys) = args.sources.open(&sink.spec, notes)?;

    fs::create_dir_all(&args.out).with_context(|| format!("cannot create {}", args.out.display()))?;
    // Listed afterwards, so that a closed pipe does not cut the run short.
    let mut listing = Vec::new();
    let mut objects = 0;
    let outcome = offline::run(&sink, schemas, keys, partitions, |key, body| {
        write_object(&args.out, key, body)?;
        objects += 1;
        if objects <= MOST_OBJECTS_LISTED { writeln!(listing, "{:>10}  {key}", body.len()) } else { Ok(()) }
    })?;
    out.write_all(&listing)?;
    if objects > MOST_OBJECTS_LISTED {
        writeln!(out, "{:>10}  and {} more", "", objects - MOST_OBJECTS_LISTED)?;
    }
    for table in outcome.tables.values() {
        describe(table, out)?;
    }
    for warning in (sink.spec.warnings().into_iter())
        .chain(Layout::of(&sink.spec).unportable_columns())
        .chain(outcome.type_changes.iter().map(TypeChange::advice))
        .chain(outcome.unmatched_paths.as_ref().and_then(UnmatchedPaths::advice))
    {
        writeln!(notes, "warning: {warning}")?;
    }
    summarise(&outcome, &sink.spec, &args.out, out, notes)
}

fn describe(table: &NewTable, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "\nIf the table {} does not exist, it is made with these columns:", table.name.join("."))?;
    let name = |field: &Field| field.name.escape_debug().to_string();
    let width = table.schema.fields.iter().map(|field| name(field).chars().count()).max().unwrap_or(0);
    for field in &table.schema.fields {
        writeln!(out, "  {:width$}  {}", name(field), field.kind.to_string().escape_debug())?;
    }
    match &Vec::from_iter(table.partition_by.iter().map(ToString::to_string))[..] {
        [] => writeln!(out, "It has no partitions.\n"),
        terms => writeln!(out, "It is partitioned by {}.\n", terms.join(", ")),
    }
}

pub fn read_records(path: &Path, sink: &S3Sink, notes: &mut impl Write) -> Result<kcat::Partitions> {
    let default_topic = sink.spec.kafka.topics.first().map(String::as_str);
    let mut partitions = kcat::read(path, default_topic).with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(!partitions.is_empty(), "{} has no records; make it with kcat -C -J -e", path.display());
    let matcher = sink.spec.kafka.topic_matcher()?;
    let mut others: Vec<_> =
        partitions.extract_if(.., |(topic, _), _| !matcher.matches(topic)).map(|(id, _)| id.0).collect();
    others.dedup();
    if partitions.is_empty() {
        bail!("the records are of {}, which this sink does not read; check spec.kafka", others.join(", "));
    }
    if !others.is_empty() {
        writeln!(notes, "note: the records of {} are left out, since this sink does not read them", others.join(", "))?;
    }
    Ok(partitions)
}

impl Sources {
    /// Call it inside a Tokio runtime.
    pub fn open(&self, spec: &S3SinkSpec, notes: &mut impl Write) -> Result<(Schemas, HashKeys)> {
        let mut keys = HashKeys::default();
        if let Some(folder) = &self.secrets_dir {
            let secrets = Secrets::read(spec.hash_keys(), folder)?;
            for secret in spec.hash_keys() {
                keys.insert(secret, secrets.text(secret)?.as_bytes());
            }
        } else if spec.hash_keys().next().is_some() {
            writeln!(notes, "note: hashes are made with a stand-in key; for the sink's own, give --secrets-dir")?;
            spec.hash_keys().for_each(|secret| keys.insert(secret, b"stand-in"));
        }
        Ok((open_registry(spec, self)?, keys))
    }
}

fn open_registry(spec: &S3SinkSpec, args: &Sources) -> Result<Schemas> {
    let Some(registry) = &spec.input.schema_registry else { return Ok(Schemas::default()) };
    let mut registry = registry.clone();
    if let Some(url) = &args.registry {
        // The sink's URL may have been what said the region.
        if let (Some(RegistryKind::Glue), Some(region)) = (registry.kind, registry.glue_region()) {
            registry.glue = Some(GlueOptions { region: Some(region.into()), assume_role: None });
        }
        registry.url = url.clone();
        if args.secrets_dir.is_none() {
            registry = SchemaRegistry { basic_auth: None, token: None, oauth: None, tls: None, ..registry };
        }
    }
    let has_secrets = args.secrets_dir.is_some() || registry.secret_refs().next().is_none();
    ensure!(
        has_secrets,
        "the sink's registry needs Secrets; give --secrets-dir, or --registry with a URL that needs none"
    );
    Ok(Schemas::open(&registry, args.secrets_dir.as_deref().unwrap_or(Path::new("")))?)
}

fn write_object(folder: &Path, key: &str, body: &[u8]) -> io::Result<()> {
    let path = folder.join(key);
    let write = || {
        // On Windows, a backslash or a drive in a record's value could lead out of the folder.
        if !Path::new(key).components().all(|component| matches!(component, Component::Normal(_))) {
            return Err(io::Error::other("its key is not a plain path"));
        }
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(&path, body)
    };
    write().map_err(|error| io::Error::other(format!("cannot write {}: {error}", path.display())))
}

fn summarise(
    outcome: &Outcome,
    spec: &S3SinkSpec,
    folder: &Path,
    out: &mut impl Write,
    notes: &mut impl Write,
) -> Result<bool> {
    let totals = &outcome.totals;
    writeln!(
        out,
        "{} in {} under {}",
        counted(totals.records_stored, "record"),
        counted(totals.objects_stored, "object"),
        folder.display()
    )?;
    let own_prefix = spec.errors.dead_letters.as_ref().and_then(|letters| letters.prefix.as_deref());
    let undeclared = match &spec.output.rest_column {
        Some(rest) => format!("had fields that went to the column {rest}"),
        None => "had undeclared fields, which were left out".to_owned(),
    };
    for (number, thing, fate) in [
        (totals.dead_letters, "dead letter", &*format!("under {}", own_prefix.unwrap_or("_errors"))),
        (totals.records_filtered, "record", "left out by transforms"),
        (totals.records_skipped, "bad record", "skipped"),
        (totals.tombstones_skipped, "tombstone", "skipped"),
        (totals.records_with_undeclared_fields, "record", &undeclared),
    ] {
        if number > 0 {
            writeln!(out, "{} {fate}", counted(number, thing))?;
        }
    }
    let mut all_stored = true;
    for (partition, stop) in
        outcome.partitions.iter().filter_map(|partition| Some((partition, partition.stopped.as_ref()?)))
    {
        let offset = stop.offset.map(|offset| format!(" at offset {offset}")).unwrap_or_default();
        writeln!(
            notes,
            "topic {} partition {} stopped{offset}: {}: {}",
            partition.topic, partition.partition, stop.reason, stop.message
        )?;
        all_stored = false;
    }
    Ok(all_stored)
}
