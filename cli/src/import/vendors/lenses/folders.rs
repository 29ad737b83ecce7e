//! `spec.partitionBy` from `PARTITIONBY`.

use serde_json::{Value, json};

use super::KCQL;
use super::kcql::Statement;
use crate::import::draft::Draft;
use crate::import::formats::StoredParts;
use crate::import::vendors::segments;

pub fn parts_used(statement: &Statement) -> StoredParts {
    let uses =
        |part: &str| statement.partition_by.iter().flatten().any(|path| path.first().is_some_and(|it| it == part));
    StoredParts { keys: uses("_key"), headers: uses("_header") }
}

pub fn map(draft: &mut Draft, statement: &Statement) {
    let default = [vec!["_topic".to_owned()], vec!["_partition".to_owned()]];
    let paths = statement.partition_by.as_deref().unwrap_or(&default);
    let has_names = statement.flag("partition.include.keys").unwrap_or(statement.partition_by.is_some());
    let mut found = Vec::<Value>::new();
    for path in paths {
        let path: Vec<_> = path.iter().map(String::as_str).collect();
        let segment = match segment(draft, statement, &path, has_names) {
            Ok(segment) => segment,
            Err(problem) => return draft.block(KCQL, problem),
        };
        let last_pattern = found.last_mut().and_then(|last| last.pointer_mut("/time/pattern"));
        match (last_pattern, segment["time"]["pattern"].as_str()) {
            (Some(Value::String(outer)), Some(inner)) => *outer += &format!("/{inner}"),
            _ => found.push(segment),
        }
    }
    segments::set(draft, found);
}

fn segment(draft: &mut Draft, statement: &Statement, path: &[&str], has_names: bool) -> Result<Value, String> {
    let name = |name: &str| if has_names { name.to_owned() } else { String::new() };
    let label = |name: &str| if has_names { format!("{name}=") } else { String::new() };
    Ok(match path {
        ["_topic"] => segments::topic(&(label("topic") + "$0")),
        ["_partition"] => {
            check_padding(draft, statement)?;
            segments::partition(&name("partition"))
        }
        ["_date", format] => {
            draft
                .note(KCQL, "_date is in the zone of Connect's process; if that is not UTC, set the folder's timeZone");
            json!({"time": {"pattern": segments::quote(&label("date")) + &time_pattern(format)?}})
        }
        ["_header", key] if has_names => json!({"header": {"key": key, "escape": "None"}}),
        ["_header", key] => json!({"header": {"key": key, "name": "", "escape": "None"}}),
        ["_key"] => json!({"field": {"from": "Key", "name": name("key"), "escape": "None"}}),
        ["_key", steps @ ..] => field(draft, json!({"from": "Key"}), steps, has_names),
        ["_header", _, ..] => return Err("PARTITIONBY looks inside a header, and s3sink takes only a whole one".into()),
        [] | ["_header" | "_value"] | ["_topic" | "_partition" | "_date", ..] => {
            return Err(format!("PARTITIONBY has {:?}, which the connector refuses too", path.join(".")));
        }
        ["_value", steps @ ..] | steps => field(draft, json!({}), steps, has_names),
    })
}

fn field(draft: &mut Draft, mut field: Value, steps: &[&str], has_names: bool) -> Value {
    draft.warn(KCQL, "a field that is null or missing names its folder null, where the connector has [missing]");
    let dotted = steps.join(".");
    let needs_pointer = steps.iter().any(|step| step.contains(['.', '/']));
    let pointer = || steps.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect();
    field["path"] = Value::String(if needs_pointer { pointer() } else { dotted.clone() });
    if needs_pointer || !has_names {
        field["name"] = if has_names { dotted.into() } else { "".into() };
    }
    field["escape"] = "None".into();
    json!({"field": field})
}

fn check_padding(draft: &mut Draft, statement: &Statement) -> Result<(), String> {
    const STRATEGY: &str = "connect.s3.padding.strategy";
    let is_off = |strategy: &str| strategy.eq_ignore_ascii_case("NoOp");
    if draft.raw(STRATEGY).is_some_and(|strategy| !is_off(&strategy)) {
        draft.warn(STRATEGY, "releases before 5.0 also pad the partition's folder with it, and the sink does not");
    }
    let property = |name: &str| statement.properties.get(name);
    let width = property("padding.length.partition").and_then(|width| width.parse::<i64>().ok()).unwrap_or(0);
    if width > 1 && !property("padding.type").is_some_and(|strategy| is_off(strategy)) {
        return Err("padding.length.partition pads the partition's folder, which s3sink does not; to accept other folders, remove it with --set".into());
    }
    Ok(())
}

/// From the letters of Java's DateTimeFormatter to Joda-Time's. Only those for numbers are the same in every locale.
fn time_pattern(format: &str) -> Result<String, String> {
    let (mut pattern, mut is_quoted) = (String::new(), false);
    let mut rest = format.chars().peekable();
    while let Some(next) = rest.next() {
        is_quoted ^= next == '\'';
        if is_quoted || !(next.is_ascii_alphabetic() || "[]".contains(next)) {
            pattern.push(next);
            continue;
        }
        let width = 1 + std::iter::from_fn(|| rest.next_if_eq(&next)).count();
        let letter = match (next, width) {
            ('u' | 'y', _) => 'y',
            ('L' | 'M', 1 | 2) => 'M',
            ('d' | 'D' | 'H' | 'h' | 'K' | 'k' | 'm' | 's', _) => next,
            _ => {
                return Err(format!(
                    "_date.{format} has {next}, which is not supported; u, y, M, L, d, D, H, h, K, k, m and s are, as numbers"
                ));
            }
        };
        pattern.extend(std::iter::repeat_n(letter, width));
    }
    Ok(pattern)
}
