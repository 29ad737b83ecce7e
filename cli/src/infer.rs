//! `infer`: a sink with `output.columns` made from a sample of its records.
//!
//! `sample` has the real engine make the rows, and `seen` counts what they hold, by the kinds in `scalar`. `types` chooses
//! a type from those counts and from what `stated` finds in the spec, `columns` names the columns, and `rewrite` puts them
//! into the manifest's text. Notes hold names and counts, and never a record's values.

mod columns;
mod rewrite;
mod sample;
mod scalar;
mod seen;
mod stated;
#[cfg(test)]
mod tests;
mod types;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use s3sink_api::layout::Layout;
use s3sink_api::report::UnmatchedPaths;
use s3sink_api::spec::{InputFormat, Output, OutputFormat};
use s3sink_api::{S3Sink, S3SinkSpec};

use self::sample::Sample;
use crate::manifest::read_text;
use crate::preview::{Sources, read_records};
use crate::wording::counted;

const REST_COLUMN: &str = "_rest";
const MOST_FIELD_NOTES: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// The S3Sink, as YAML or JSON; - for standard input
    #[arg(short = 'f', long = "filename", value_name = "SINK.yaml")]
    sink: PathBuf,
    /// Records as `kcat -J` prints them; - for standard input
    #[arg(long, value_name = "FILE")]
    records: PathBuf,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    infer(args, &mut io::stdout().lock(), &mut io::stderr()).map(|()| ExitCode::SUCCESS)
}

fn infer(args: &Args, out: &mut impl Write, notes: &mut impl Write) -> Result<()> {
    ensure!(args.sink != Path::new("-") || args.records != Path::new("-"), "only one of -f and --records can be -");
    let file = || args.sink.display().to_string();
    let text = read_text(&args.sink)?;
    let given = S3Sink::from_text(&text).with_context(file)?;
    check_input(&given.spec, notes)?;
    let as_json = sample::as_json(&given);
    as_json.validate().with_context(file)?;
    let partitions = read_records(&args.records, &as_json, notes)?;
    let sample = Sample::take(&as_json, &args.sources, partitions, notes)?;
    let mut said = sample.notes(&given.spec.errors)?;

    let mut sink = given.clone();
    let settings = complete_output(&mut sink.spec.output);
    let (columns, field_notes) = columns::infer(&sink.spec, &sample.rows);
    let added = columns.len();
    sink.spec.output.columns.extend(columns);
    ensure!(!sink.spec.output.columns.is_empty(), "the records have no field that could be a column");
    sink.validate().with_context(file)?;
    let (manifest, keeps_comments) = rewrite::manifest(&text, &given, &sink)?;

    let unsaid = field_notes.len().saturating_sub(MOST_FIELD_NOTES);
    said.extend(field_notes.into_iter().take(MOST_FIELD_NOTES));
    said.extend((unsaid > 0).then(|| format!("and {} on fields", counted(unsaid as u64, "more note"))));
    said.extend(settings);
    said.extend((!keeps_comments).then(|| "the sink is written anew, without comments or other resources".into()));
    for note in said {
        writeln!(notes, "note: {}", note.replace(char::is_control, " "))?;
    }
    let unmatched = sample.unmatched_paths.as_ref().and_then(UnmatchedPaths::advice);
    for warning in sink.spec.warnings().into_iter().chain(Layout::of(&sink.spec).unportable_columns()).chain(unmatched)
    {
        writeln!(notes, "warning: {warning}")?;
    }
    let declared = match given.spec.output.columns.len() {
        0 => String::new(),
        count => format!(", after the {count} already declared"),
    };
    let records = counted(sample.rows.objects, "record");
    writeln!(notes, "{} from {records}{declared}", counted(added as u64, "column"))?;
    Ok(out.write_all(manifest.as_bytes())?)
}

fn check_input(spec: &S3SinkSpec, notes: &mut impl Write) -> Result<()> {
    match Layout::of(spec).transformed_format() {
        InputFormat::Json => Ok(()),
        InputFormat::JsonSchema => Ok(writeln!(
            notes,
            "note: JsonSchema values need no columns, since their schema gives them; these will be used in its place"
        )?),
        format @ (InputFormat::Avro | InputFormat::Protobuf | InputFormat::ConnectJson) => bail!(
            "{format:?} values need no columns, since their schema gives them; set output.format to Parquet or Avro, \
             and see the result with preview"
        ),
        format @ (InputFormat::String | InputFormat::Bytes) => bail!(
            "{format:?} values have no fields to make columns of; set input.value.format to Json if that is what they \
             hold, or else set output.envelope"
        ),
    }
}

/// Sets what goes with columns, and says what it changed.
fn complete_output(output: &mut Output) -> Vec<String> {
    let mut said = Vec::new();
    if !output.format.has_schema() {
        output.format = OutputFormat::Parquet;
        said.push("set output.format to Parquet".into());
    }
    for (name, setting) in [("separator", &mut output.separator), ("extension", &mut output.extension)] {
        said.extend(setting.take().map(|_| format!("removed output.{name}, which is for format: Bytes")));
    }
    if output.coerce.is_none() {
        output.coerce = Some(true);
        said.push("set output.coerce, so that a value of another type is converted where it can be".into());
    }
    if output.rest_column.is_none() {
        let added = output.fields.iter().flat_map(|edits| &edits.add).map(|added| &added.name);
        let taken = output.columns.iter().map(|column| &column.name).chain(added).map(|name| name.to_lowercase());
        let name = columns::free_name(REST_COLUMN, &taken.collect());
        said.push(format!("set output.restColumn, so that new fields and values that do not fit are kept in {name}"));
        output.rest_column = Some(name);
    }
    said
}
