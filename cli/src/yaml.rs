//! Writes a manifest as a person would, with a comment on each gap. Serialisers drop comments.

use std::collections::BTreeMap;

use serde_json::Value;

const WIDEST_LIST: usize = 80;

pub fn write(manifest: &Value, gaps: &BTreeMap<String, String>) -> String {
    let mut out = String::new();
    block(manifest, "", 0, gaps, &mut out);
    out
}

fn block(map: &Value, path: &str, depth: usize, gaps: &BTreeMap<String, String>, out: &mut String) {
    let indent = "  ".repeat(depth);
    for (name, value) in map.as_object().into_iter().flatten() {
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        let gap = gaps.get(&path);
        let line = inline(value);
        *out += &format!("{indent}{}:", text(name));
        match value {
            Value::Object(members) if gap.is_none() && !members.is_empty() && (depth < 2 || !is_small(value)) => {
                out.push('\n');
                block(value, &path, depth + 1, gaps, out);
            }
            Value::Array(items)
                if gap.is_none() && (line.len() > WIDEST_LIST || items.iter().any(Value::is_object)) =>
            {
                out.push('\n');
                items.iter().for_each(|item| *out += &format!("{indent}  - {}\n", list_item(item)));
            }
            _ => *out += &format!(" {line}{}\n", gap.map(|task| format!(" # TODO: {task}")).unwrap_or_default()),
        }
    }
}

/// One plain field, or a reference to a Secret.
fn is_small(map: &Value) -> bool {
    let is_flat = |members: &serde_json::Map<_, Value>| members.values().all(Value::is_string);
    map.as_object().is_some_and(|members| is_flat(members) && (members.len() == 1 || members.contains_key("key")))
}

/// A segment of `partitionBy` needs no outer braces.
fn list_item(item: &Value) -> String {
    let line = inline(item);
    if item.as_object().is_some_and(|members| members.len() == 1) { line[1..line.len() - 1].into() } else { line }
}

fn inline(value: &Value) -> String {
    match value {
        Value::String(string) => text(string),
        Value::Array(items) => format!("[{}]", items.iter().map(inline).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => {
            let members: Vec<_> =
                members.iter().map(|(name, value)| format!("{}: {}", text(name), inline(value))).collect();
            format!("{{{}}}", members.join(", "))
        }
        _ => value.to_string(),
    }
}

/// Quotes all that either version of YAML could take for anything but this text.
fn text(string: &str) -> String {
    let is_word = string.starts_with(|first: char| first.is_ascii_alphabetic())
        && string.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._/".contains(&byte))
        && !["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf", "infinity"]
            .contains(&&*string.to_lowercase());
    let unit = string.trim_start_matches(|letter: char| letter.is_ascii_digit());
    if is_word || matches!(unit, "Ki" | "Mi" | "Gi" | "ms" | "s" | "m" | "h") {
        return string.into();
    }
    let escape = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        '\n' => "\\n".into(),
        _ if letter.is_control()
            || matches!(letter, '\u{2028}' | '\u{2029}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}') =>
        {
            format!("\\u{:04X}", u32::from(letter))
        }
        _ => letter.into(),
    };
    format!("\"{}\"", string.chars().map(escape).collect::<String>())
}
