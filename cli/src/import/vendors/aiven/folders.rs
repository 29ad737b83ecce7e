//! `spec.partitionBy` from the folders of a template.

use s3sink_api::layout::time_zone;
use s3sink_api::spec::TimeSource;
use serde_json::{Value, json};

use super::template::{Piece, Template};
use crate::import::draft::Draft;
use crate::import::vendors::segments;

/// Folders that one segment can give. The topic's and the time's can take in the fixed text around them.
enum Run {
    Topic(Vec<Piece>),
    Time(Vec<Piece>),
    Done(Value),
}

pub fn map(draft: &mut Draft, template: &Template) {
    let runs = match runs(&template.folders[template.constant_folders().len()..]) {
        Ok(runs) => runs,
        Err(problem) => {
            return draft.block(template.key, format_args!("{problem}; to accept other folders, change it with --set"));
        }
    };
    if template.has_key_folder() && draft.get("input.key.format").is_some_and(|format| format != "String") {
        draft.block(
            template.key,
            "has {{key}} in a folder, which is Java's text for the key unless key.converter is StringConverter",
        );
    }
    let segment = |run| match run {
        Run::Topic(pieces) => segments::topic(&pieces.iter().map(replacement).collect::<String>()),
        Run::Time(pieces) => time_segment(draft, template, &pieces),
        Run::Done(segment) => segment,
    };
    let segments = runs.into_iter().map(segment).collect();
    segments::set(draft, segments);
}

fn runs(folders: &[Vec<Piece>]) -> Result<Vec<Run>, &'static str> {
    const STRAY_TEXT: &str = "has a fixed folder with neither the topic nor a time beside it";
    let slash = || Piece::Text("/".into());
    let (mut runs, mut waiting) = (Vec::new(), Vec::new());
    for folder in folders {
        let variables: Vec<_> = folder.iter().filter(|piece| !matches!(piece, Piece::Text(_))).collect();
        let is_topic = variables.iter().all(|piece| matches!(piece, Piece::Topic));
        let is_time = variables.iter().all(|piece| matches!(piece, Piece::Time(_) | Piece::Today { .. }));
        let pieces = folder.iter().cloned();
        match runs.last_mut() {
            Some(Run::Topic(run)) if is_topic => run.extend([slash()].into_iter().chain(pieces)),
            Some(Run::Time(run)) if is_time => run.extend([slash()].into_iter().chain(pieces)),
            _ if variables.is_empty() => waiting.extend(pieces.chain([slash()])),
            _ if is_topic => runs.push(Run::Topic(waiting.drain(..).chain(pieces).collect())),
            _ if is_time => runs.push(Run::Time(waiting.drain(..).chain(pieces).collect())),
            _ if !waiting.is_empty() => return Err(STRAY_TEXT),
            _ => runs.push(Run::Done(labelled_segment(folder)?)),
        }
    }
    if runs.iter().filter(|run| matches!(run, Run::Topic(_))).count() > 1 {
        return Err("has the topic in two folders that are apart, and s3sink puts it in one place");
    }
    if waiting.is_empty() { Ok(runs) } else { Err(STRAY_TEXT) }
}

fn labelled_segment(folder: &[Piece]) -> Result<Value, &'static str> {
    const MIXED: &str = "has a folder that s3sink cannot name: the partition and the key stand alone or after name=, \
                         the topic and a time do not share a folder, and an offset is only in an object's name";
    let (name, variable) = match folder {
        [variable] => ("", variable),
        [Piece::Text(label), variable] => {
            (label.strip_suffix('=').filter(|name| !name.is_empty() && !name.contains('=')).ok_or(MIXED)?, variable)
        }
        _ => return Err(MIXED),
    };
    match variable {
        Piece::Partition { is_padded: false } => Ok(segments::partition(name)),
        Piece::Partition { is_padded: true } => Err("pads the partition's folder with zeros, which s3sink does not"),
        Piece::Key => Ok(json!({"field": {"from": "Key", "name": name, "escape": "None"}})),
        _ => Err(MIXED),
    }
}

fn replacement(piece: &Piece) -> String {
    match piece {
        Piece::Text(text) => {
            let escaped = text.replace('\\', "\\\\").replace('$', "\\$");
            // A digit after $0 would be read as part of the group's number.
            if text.starts_with(|first: char| first.is_ascii_digit()) { format!("\\{escaped}") } else { escaped }
        }
        _ => "$0".into(),
    }
}

fn time_segment(draft: &mut Draft, template: &Template, pieces: &[Piece]) -> Value {
    let (mut pattern, mut text) = (String::new(), String::new());
    for piece in pieces {
        let letters = match piece {
            Piece::Text(more) => {
                text += more;
                continue;
            }
            Piece::Time(letters) => letters,
            _ => "yyyy-MM-dd",
        };
        if text.is_empty() && pattern.ends_with(&letters[..1]) {
            draft.block(template.key, "has one unit of time twice in a row, which a time pattern cannot say");
        }
        pattern += &(segments::quote(&std::mem::take(&mut text)) + letters);
    }
    let mut time = json!({"pattern": pattern + &segments::quote(&text)});

    let has_configured_time = pieces.iter().any(|piece| matches!(piece, Piece::Time(_)));
    let (source, zone) = if has_configured_time { clock(draft, template) } else { (TimeSource::Wallclock, None) };
    if pieces.iter().any(|piece| matches!(piece, Piece::Today { .. }))
        && (source != TimeSource::Wallclock || zone.is_some())
    {
        draft
            .block(template.key, "has times of two clocks or zones side by side, and such folders share one in s3sink");
    }
    if pieces.contains(&Piece::Today { is_local: true }) {
        draft.warn(
            template.key,
            "local_date is in the zone of Connect's process; if that is not UTC, set the folder's timeZone",
        );
    }
    if let Some(zone) = zone {
        time["timeZone"] = zone.into();
    }
    time["source"] = json!(source);
    json!({"time": time})
}

/// The zone is None for UTC.
fn clock(draft: &mut Draft, template: &Template) -> (TimeSource, Option<String>) {
    let prefix = if template.is_prefix() { "timestamp" } else { "file.name.timestamp" };
    let (source_key, zone_key) = (format!("{prefix}.source"), format!("{prefix}.timezone"));
    let sources = [("wallclock", TimeSource::Wallclock), ("event", TimeSource::Record)];
    let source = draft.choice(&source_key, &sources).unwrap_or(TimeSource::Wallclock);
    if source == TimeSource::Record && template.is_prefix() {
        draft.note(
            &source_key,
            "each record goes to its own time's folder, where the connector goes by an object's first record",
        );
    }
    let zone = draft.text(&zone_key).filter(|zone| !matches!(zone.as_str(), "UTC" | "Z"));
    if let Some(Err(problem)) = zone.as_deref().map(time_zone) {
        draft.block(&zone_key, problem);
    }
    (source, zone)
}
