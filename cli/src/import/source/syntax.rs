//! Tells JSON, YAML, HCL and Java properties apart, and reads each into the same tree.

use std::path::Path;

use anyhow::{Result, anyhow};
use java_properties::PropertiesIter;
use serde_json::{Map, Value};

use super::{ParsedFile, terraform};

/// Goes by the content, since standard input has no name. The name settles only what could be YAML or properties.
pub fn parse(text: &str, file: &Path) -> Result<ParsedFile> {
    let text = &text.trim_start_matches('\u{FEFF}').replace("\r\n", "\n").replace('\r', "\n");
    let is_comment = |line: &str| ["#", "!", "//", "/*", "*"].iter().any(|mark| line.starts_with(mark));
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !is_comment(line));
    let first = lines.clone().next().unwrap_or_default();
    let is_named =
        |extensions: &[&str]| file.extension().is_some_and(|given| extensions.iter().any(|one| given == *one));

    let is_surely_yaml = is_named(&["yaml", "yml"]) || text.lines().any(|line| line.starts_with("kind:"));

    let documents = if first.starts_with(['{', '[']) || is_named(&["json"]) {
        json(text).or_else(|error| yaml(text).map_err(|_| error))?
    } else if is_named(&["tf"]) || lines.any(begins_terraform) {
        return terraform::parse(text);
    } else if is_named(&["properties"]) || !(is_surely_yaml || could_begin_yaml(first)) {
        properties(text)?
    } else {
        yaml(text).or_else(|error| if is_surely_yaml { Err(error) } else { properties(text) })?
    };
    Ok(ParsedFile { documents, ..ParsedFile::default() })
}

fn begins_terraform(line: &str) -> bool {
    let is_assigned = |rest: &str| rest.trim_start().starts_with('=');
    ["connector_configuration", "config_nonsensitive"]
        .iter()
        .any(|name| line.strip_prefix(name).is_some_and(is_assigned))
        || (line.starts_with("resource \"") && line.contains('{'))
}

fn could_begin_yaml(line: &str) -> bool {
    let word = line.split_whitespace().next().unwrap_or_default();
    matches!(word, "---" | "-" | "%YAML") || (word.ends_with(':') && !word.contains('='))
}

fn json(text: &str) -> Result<Vec<Value>> {
    let plain = without_comments(text);
    let documents = serde_json::Deserializer::from_slice(&plain).into_iter().collect::<Result<_, _>>();
    documents.map_err(|error| anyhow!("it is not valid JSON: {error}"))
}

/// Blanks out comments and trailing commas, so that everything else keeps its line and column.
fn without_comments(text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    let mut at = 0;
    let mut last_comma = None;
    while at < bytes.len() {
        let rest = &text.as_bytes()[at..];
        let through = |end: &[u8]| {
            rest.windows(end.len()).position(|window| window == end).map_or(rest.len(), |found| found + end.len())
        };
        let comment = match rest {
            [b'#', ..] | [b'/', b'/', ..] => through(b"\n"),
            [b'/', b'*', ..] => through(b"*/"),
            _ => 0,
        };
        bytes[at..at + comment].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
        if comment == 0 && !rest[0].is_ascii_whitespace() {
            if let (Some(comma), b'}' | b']') = (last_comma, rest[0]) {
                bytes[comma] = b' ';
            }
            last_comma = (rest[0] == b',').then_some(at);
        }
        at += if rest[0] == b'"' { string_length(rest) } else { comment.max(1) };
    }
    bytes
}

fn string_length(string: &[u8]) -> usize {
    let mut at = 1;
    while at < string.len() && string[at] != b'"' {
        at += if string[at] == b'\\' { 2 } else { 1 };
    }
    at + 1
}

fn yaml(text: &str) -> Result<Vec<Value>> {
    serde_saphyr::from_multiple(text).map_err(|error| {
        let line = error.location().map(|place| format!(" at line {}", place.line())).unwrap_or_default();
        let hint = if text.contains("{{") {
            "render the template first"
        } else {
            "look for a wrong indent, a key given twice or a value that needs quotes"
        };
        anyhow!("it is not valid YAML{line}; {hint}")
    })
}

fn properties(text: &str) -> Result<Vec<Value>> {
    let mut settings = Map::new();
    let read = PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8).read_into(|key, value| {
        settings.insert(key, value.into());
    });
    read.map_err(|error| {
        let line = error.line_number().map(|line| format!(" at line {line}")).unwrap_or_default();
        anyhow!("it is not a valid properties file{line}; a \\u must give one character in four hex digits")
    })?;
    Ok(vec![settings.into()])
}
