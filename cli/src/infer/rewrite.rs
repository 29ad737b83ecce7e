//! Puts the new `output` into the text of a manifest, so that comments, order and other resources stay.
//!
//! The lines are found by their indentation alone. So the result is read again, and if it is not the sink that was meant,
//! the sink is written anew.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result};
use s3sink_api::S3Sink;
use serde_json::{Map, Value, json};

use crate::yaml;

/// What `infer` may change besides `columns`, in the order in which it adds them.
const SETTINGS: [&str; 5] = ["format", "separator", "extension", "coerce", "restColumn"];

/// `text` holds `given`. Returns the text for `wanted`, and whether it has all else that `text` has.
pub fn manifest(text: &str, given: &S3Sink, wanted: &S3Sink) -> Result<(String, bool)> {
    let (old, new) = (json!(given.spec.output), json!(wanted.spec.output));
    let settings = SETTINGS.into_iter().filter(|&name| old[name] != new[name]).map(|name| (name, new[name].clone()));
    let columns = wanted.spec.output.columns[given.spec.output.columns.len()..].iter().map(|it| json!(it)).collect();
    let change = Change { settings: settings.collect(), columns };

    if let Ok(mut document) = serde_json::from_str::<Value>(text) {
        change.apply(sink_in(&mut document).context("found no S3Sink")?);
        return Ok((serde_json::to_string_pretty(&document)? + "\n", true));
    }
    let mut documents: Vec<Value> = serde_saphyr::from_multiple(text)?;
    let sink = documents.iter_mut().find_map(sink_in).context("found no S3Sink")?;
    change.apply(sink);
    let lines: Vec<_> = text.lines().map(String::from).collect();
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let edited = (0..lines.len())
        .filter(|&at| has_key(&lines[at], "spec"))
        .filter_map(|spec| change.edit(lines.clone(), spec, &sink["spec"]["output"]))
        .map(|lines| lines.join(line_end) + line_end)
        .find(|edited| S3Sink::from_text(edited).is_ok_and(|read| read == *wanted));
    Ok(edited.map_or_else(|| (yaml::write(sink, &BTreeMap::new()), false), |edited| (edited, true)))
}

/// `kubectl get` wraps its results in a List.
fn sink_in(document: &mut Value) -> Option<&mut Value> {
    if document["kind"] == "S3Sink" {
        return Some(document);
    }
    document.get_mut("items")?.as_array_mut()?.iter_mut().find(|item| item["kind"] == "S3Sink")
}

struct Change {
    /// Null for one that is removed.
    settings: Vec<(&'static str, Value)>,
    /// To go after those that are declared.
    columns: Vec<Value>,
}

impl Change {
    fn apply(&self, sink: &mut Value) {
        let output = &mut sink["spec"]["output"];
        let mut members = output.as_object().cloned().unwrap_or_else(Map::new);
        for (name, value) in &self.settings {
            match value {
                Value::Null => members.shift_remove(*name),
                _ => members.insert((*name).into(), value.clone()),
            };
        }
        let declared = members.get("columns").and_then(Value::as_array).into_iter().flatten();
        let columns = declared.chain(&self.columns).cloned().collect();
        members.insert("columns".into(), columns);
        *output = members.into();
    }

    /// `spec` is the line of that key, and `output` the whole of the new one.
    fn edit(&self, mut lines: Vec<String>, spec: usize, output: &Value) -> Option<Vec<String>> {
        let spec_indent = inner_indent(&lines, spec)?;
        let Some(at) = child(&lines, spec, "output").filter(|&at| inner_indent(&lines, at).is_some()) else {
            set(&mut lines, spec, spec_indent, "output", output);
            return Some(lines);
        };
        let output_indent = inner_indent(&lines, at)?;
        for (name, value) in &self.settings {
            set(&mut lines, at, output_indent, name, value);
        }
        let list = child(&lines, at, "columns").and_then(|list| Some((list, inner_indent(&lines, list)?)));
        match list {
            _ if self.columns.is_empty() => {}
            Some((list, item_indent)) => {
                let end = extent(&lines, list).end;
                let items = written("columns", &json!(self.columns), 0).split_off(1);
                lines.splice(end..end, items.iter().map(|item| " ".repeat(item_indent) + item.trim_start()));
            }
            None => set(&mut lines, at, output_indent, "columns", &output["columns"]),
        }
        Some(lines)
    }
}

/// Replaces a member of the map at the line `parent`, or adds it at the end. Null removes it.
fn set(lines: &mut Vec<String>, parent: usize, indent: usize, name: &str, value: &Value) {
    let end = extent(lines, parent).end;
    let old = child(lines, parent, name).map_or(end..end, |at| extent(lines, at));
    let mut new = if value.is_null() { Vec::new() } else { written(name, value, indent) };
    if let (Some(first), Some(comment)) = (new.first_mut(), lines[old.clone()].first().and_then(|it| comment(it))) {
        first.push_str(comment);
    }
    lines.splice(old, new);
}

fn written(name: &str, value: &Value, indent: usize) -> Vec<String> {
    let text = yaml::write(&json!({name: value}), &BTreeMap::new());
    text.lines().map(|line| " ".repeat(indent) + line).collect()
}

/// The comment at the end of a line, with the space before it.
fn comment(line: &str) -> Option<&str> {
    let start = line[..line.find(" #")?].trim_end().len();
    let is_in_quotes = ['"', '\''].into_iter().any(|quote| line[..start].matches(quote).count() % 2 == 1);
    (!is_in_quotes).then(|| &line[start..])
}

/// `None` for a line that is empty or a comment.
fn indent(line: &str) -> Option<usize> {
    let content = line.trim_start();
    (!content.is_empty() && !content.starts_with('#')).then_some(line.len() - content.len())
}

fn has_key(line: &str, name: &str) -> bool {
    let after = line.trim_start().trim_start_matches(['"', '\'']).strip_prefix(name);
    after.is_some_and(|after| after.trim_start_matches(['"', '\'', ' ']).starts_with(':'))
}

/// The line of a key, and those of its value. A list's dashes and a closing bracket may be as far left as the key.
fn extent(lines: &[String], key: usize) -> Range<usize> {
    let own = indent(&lines[key]);
    let is_inside = |&at: &usize| {
        let content = lines[at].trim();
        let goes_on = content == "-" || content.starts_with("- ") || content.starts_with([']', '}']);
        indent(&lines[at]) > own || (indent(&lines[at]) == own && goes_on)
    };
    let last = (key + 1..lines.len()).filter(|&at| indent(&lines[at]).is_some()).take_while(is_inside).last();
    key..last.unwrap_or(key) + 1
}

/// How far the members or items of this key's value are indented, unless that is empty or in brackets.
fn inner_indent(lines: &[String], key: usize) -> Option<usize> {
    let is_bracketed = |text: &str| text.trim_start().starts_with(['[', '{']);
    let first = lines[extent(lines, key)][1..].iter().find(|line| indent(line).is_some())?;
    indent(first).filter(|_| !is_bracketed(first) && !lines[key].split_once(':').is_some_and(|it| is_bracketed(it.1)))
}

fn child(lines: &[String], parent: usize, name: &str) -> Option<usize> {
    let inner = inner_indent(lines, parent)?;
    extent(lines, parent).skip(1).find(|&at| indent(&lines[at]) == Some(inner) && has_key(&lines[at], name))
}
