//! `lint`: every error and warning in the S3Sinks of files and folders, with no cluster.

mod document;
#[cfg(test)]
mod tests;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use s3sink_api::S3Sink;
use s3sink_api::layout::Layout;
use s3sink_api::spec::Pod;
use s3sink_api::workload::{SECRETS_VOLUME, SPOOL_VOLUME};
use serde_json::{Value, json};
use serde_saphyr::{Location, Spanned, UserMessageFormatter};
use walkdir::{DirEntry, WalkDir};

use self::document::Node;
use crate::manifest::read_text;
use crate::wording::counted;

const KIND: &str = "S3Sink";
const KUSTOMIZATION: &str = "kustomization.yaml";
/// No other kind has this API group, so it tells a sink whose kind is misspelt.
const API_VERSION_START: &str = "s3sink.io/v1";

#[derive(clap::Args)]
pub struct Args {
    /// Manifests, folders that are searched for .yaml, .yml and .json files, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Exit with 1 on a warning too
    #[arg(long)]
    strict: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    Ok(if lint(args, &mut io::stdout().lock())? { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Says whether the sinks pass.
fn lint(args: &Args, out: &mut impl Write) -> Result<bool> {
    let mut linter = Linter::default();
    for path in &args.paths {
        if !path.is_dir() {
            linter.check_file(path, &read_text(path)?);
            continue;
        }
        let is_shown = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
        for entry in WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_shown) {
            let path = entry?.into_path();
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            if !path.is_file() || !["yaml", "yml", "json"].iter().any(|known| extension == *known) {
                continue;
            }
            // A folder also holds files that are not manifests, such as templates.
            match read_text(&path) {
                Ok(text) if text.contains(KIND) || text.contains(API_VERSION_START) => linter.check_file(&path, &text),
                Ok(_) => {}
                Err(error) => linter.warnings.push(format!("{}: warning: {error:#}", place(&path, None))),
            }
        }
    }
    let Linter { found, errors, warnings, .. } = linter;
    ensure!(found + errors.len() > 0, "found no resource with `kind: {KIND}`; check the paths");
    for line in errors.iter().chain(&warnings) {
        writeln!(out, "{}", line.replace(char::is_control, " "))?;
    }
    let [sinks, error_count, warning_count] = [(found, KIND), (errors.len(), "error"), (warnings.len(), "warning")]
        .map(|(count, noun)| counted(count as u64, noun));
    writeln!(out, "{sinks}: {error_count}, {warning_count}")?;
    Ok(errors.is_empty() && (warnings.is_empty() || !args.strict))
}

#[derive(Default)]
struct Linter {
    found: usize,
    errors: Vec<String>,
    warnings: Vec<String>,
    /// Each with its place.
    valid: Vec<(S3Sink, String)>,
}

impl Linter {
    fn check_file(&mut self, path: &Path, text: &str) {
        let documents = match serde_saphyr::from_multiple::<Spanned<Node>>(text) {
            Ok(documents) => documents,
            Err(error) => {
                let cause = error.without_snippet().render_with_formatter(&UserMessageFormatter);
                let place = place(path, error.location());
                return self.errors.push(format!("{place}: error: not YAML or JSON: {cause}"));
            }
        };
        for document in &documents {
            // `kubectl get` wraps its results in a List.
            let resources = match document.value.field("items") {
                Some(Node::List(items)) => &items[..],
                _ => std::slice::from_ref(document),
            };
            let is_sink = |resource: &&Spanned<Node>| {
                let text = |name: &str| resource.value.field(name).and_then(Node::as_str).unwrap_or_default();
                text("kind") == KIND || text("apiVersion").starts_with(API_VERSION_START)
            };
            resources.iter().filter(is_sink).for_each(|resource| self.check_sink(path, resource));
        }
    }

    fn check_sink(&mut self, path: &Path, resource: &Spanned<Node>) {
        self.found += 1;
        let place_of = |finding: &str| place(path, resource.value.locate(finding).or(Some(resource.referenced)));
        let line = |severity: &str, finding: &str| format!("{}: {severity}: {finding}", place_of(finding));
        let written = resource.value.to_value();
        let sink = match S3Sink::from_value(written.clone()) {
            Ok(sink) => sink,
            Err(error) => {
                let is_patch =
                    error.to_string().contains("missing field") && path.with_file_name(KUSTOMIZATION).exists();
                let hint = if is_patch { "; if this is a patch, pipe `kubectl kustomize` to `lint -`" } else { "" };
                return self.errors.push(line("error", &format!("{error}{hint}")));
            }
        };
        let mut errors = Vec::from_iter((written["kind"] != KIND).then(|| format!("kind: must be {KIND}")));
        compare("metadata", &written["metadata"], &json!(sink.metadata), &mut errors);
        compare("spec", &written["spec"], &json!(sink.spec), &mut errors);
        errors.extend(
            sink.validate().err().iter().flat_map(|it| Vec::from_iter(it.to_string().lines().map(str::to_owned))),
        );
        self.errors.extend(errors.iter().map(|error| line("error", error)));

        let columns = Layout::of(&sink.spec).unportable_columns().map(|it| format!("spec.output.columns: {it}"));
        let clashes = self.valid.iter().filter_map(|(other, place)| clash(&sink, other, place));
        let warnings =
            sink.spec.warnings().into_iter().chain(columns).chain(unknown_volumes(&sink.spec.pod)).chain(clashes);
        self.warnings.extend(warnings.map(|warning| line("warning", &warning)));
        if errors.is_empty() {
            self.valid.push((sink, place_of("spec.s3:")));
        }
    }
}

fn place(path: &Path, location: Option<Location>) -> String {
    let (line, column) = location.map_or((1, 1), |location| (location.line(), location.column()));
    format!("{}:{line}:{column}", path.display())
}

/// Finds what the API server refuses although it can be read.
fn compare(path: &str, written: &Value, read: &Value, errors: &mut Vec<String>) {
    // Kubernetes' own types pass over unknown fields.
    let is_lenient = path.starts_with("spec.pod.") || path.starts_with("metadata.");
    match (written, read) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().for_each(|(name, field)| compare(&format!("{path}.{name}"), field, &read[name], errors));
        }
        (Value::Array(items), Value::Array(_)) => {
            items.iter().enumerate().for_each(|(at, item)| compare(&format!("{path}[{at}]"), item, &read[at], errors));
        }
        (Value::String(_), Value::Number(_)) => errors.push(format!("{path}: is a number; remove the quotes")),
        (Value::Number(number), Value::String(_))
            if number.as_f64().is_some_and(|it| it.fract() != 0.0) && !path.starts_with("spec.sizing.cpu") =>
        {
            errors.push(format!("{path}: has a fraction; put it in quotes, with its unit"));
        }
        (_, Value::Null) if is_lenient && ![Value::Null, json!([]), json!({})].contains(written) => {
            errors.push(format!("{path}: unknown field"));
        }
        _ => {}
    }
}

/// Only a warning, since the operator's defaults may add the volume.
fn unknown_volumes(pod: &Pod) -> Vec<String> {
    let mut lists = vec![("volumeMounts".to_owned(), &pod.volume_mounts)];
    for (index, sidecar) in pod.sidecars.iter().enumerate() {
        lists.extend(sidecar.volume_mounts.as_ref().map(|mounts| (format!("sidecars[{index}].volumeMounts"), mounts)));
    }
    let names: Vec<_> = pod.volumes.iter().map(|it| it.name.as_str()).chain([SPOOL_VOLUME, SECRETS_VOLUME]).collect();
    let mut warnings = Vec::new();
    for (field, mounts) in lists {
        for (index, mount) in mounts.iter().enumerate().filter(|(_, mount)| !names.contains(&mount.name.as_str())) {
            let fix = "add it to spec.pod.volumes, unless the operator's defaults have it";
            warnings.push(format!("spec.pod.{field}[{index}].name: there is no volume {:?}; {fix}", mount.name));
        }
    }
    warnings
}

/// Two manifests for one group are versions of one sink, and one that is suspended or adopts is part of a move.
fn clash(sink: &S3Sink, other: &S3Sink, others_place: &str) -> Option<String> {
    let location =
        |sink: &S3Sink| (sink.spec.s3.endpoint.clone(), sink.spec.s3.bucket.clone(), sink.spec.s3.prefix.clone());
    let takes_over = |new: &S3Sink, old: &S3Sink| old.spec.suspend || new.spec.s3.adopt == Some(old.group_id());
    let is_move = sink.group_id() == other.group_id() || takes_over(sink, other) || takes_over(other, sink);
    if location(sink) != location(other) || is_move {
        return None;
    }
    let read_by = |reader: &S3Sink, named: &S3Sink| {
        let matcher = reader.spec.kafka.topic_matcher().ok()?;
        named.spec.kafka.topics.iter().find(|topic| matcher.matches(topic)).cloned()
    };
    let same_pattern =
        sink.spec.kafka.topic_pattern.clone().filter(|it| other.spec.kafka.topic_pattern.as_ref() == Some(it));
    let topic = read_by(sink, other).or_else(|| read_by(other, sink)).or(same_pattern)?;
    Some(format!(
        "spec.s3.prefix: the sink {} ({others_place}) also stores {topic} here, so one of the two will stop; \
         give one another prefix",
        other.metadata.name.as_deref().unwrap_or_default(),
    ))
}
