//! Makes `name=value` folders, and those of a value alone, from users' text.

use s3sink_api::spec::Escape;

use super::names::MAX_SEGMENT_BYTES;

pub const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";
const TOO_LONG: &str = "is too long: a folder's name may have 255 bytes";

/// The folder's name up to its value.
pub fn label(name: &str, escape: Escape) -> String {
    if name.is_empty() {
        return String::new();
    }
    let mut label = String::new();
    match escape {
        Escape::Hive => push_hive(name.as_bytes(), &mut label),
        Escape::None => label.push_str(name),
    }
    label + "="
}

pub fn push_folder(label: &str, value: Option<&[u8]>, escape: Escape, out: &mut String) -> Result<(), &'static str> {
    let start = out.len();
    out.push_str(label);
    match (escape, value) {
        // Query engines pass over a folder that begins with an underscore or a dot, unless it has a name.
        (Escape::Hive, None | Some([])) if label.is_empty() => out.push_str("null"),
        (Escape::Hive, Some(value @ [b'_' | b'.', ..])) if label.is_empty() && value.len() <= MAX_SEGMENT_BYTES => {
            push_percent(&value[..1], out);
            push_hive(&value[1..], out);
        }
        (Escape::Hive, None | Some([])) => out.push_str(HIVE_NULL),
        // This text must not pass for null.
        (Escape::Hive, Some(value)) if value == HIVE_NULL.as_bytes() => out.extend(["%5F", &HIVE_NULL[1..]]),
        (Escape::Hive, Some(value)) if value.len() > MAX_SEGMENT_BYTES => return Err(TOO_LONG),
        (Escape::Hive, Some(value)) => push_hive(value, out),
        (Escape::None, None) => out.push_str("null"),
        (Escape::None, Some(value)) => {
            let text = str::from_utf8(value).ok().filter(|text| !text.contains(breaks_listings));
            out.push_str(text.ok_or("has a control character or is not UTF-8; escape: Hive would allow that")?);
            return out[start..].split('/').try_for_each(|name| match name {
                "" | "." | ".." => Err("makes a folder that is empty, . or ..; escape: Hive would allow that"),
                _ if name.len() > MAX_SEGMENT_BYTES => Err(TOO_LONG),
                _ => Ok(()),
            });
        }
    }
    if out.len() - start > MAX_SEGMENT_BYTES { Err(TOO_LONG) } else { Ok(()) }
}

/// For the folders of a layout that places the topic's, and so may have users' text right under the prefix.
pub fn check_placed(topic_folder: &str, folder: &str) -> Result<(), String> {
    let is_usable = |name: &str| !matches!(name, "" | "." | "..") && name.len() <= MAX_SEGMENT_BYTES;
    if !topic_folder.is_empty() && !topic_folder.split('/').all(is_usable) {
        return Err("the topic's folder would be empty, . or .., or too long; correct the topic segment's to".into());
    }
    if folder.starts_with('_') && !folder.split('/').next().is_some_and(|first| first.contains('=')) {
        return Err(
            "the record's first folder begins with _, as only the sink's own do; use escape: Hive, or another to"
                .into(),
        );
    }
    Ok(())
}

/// S3 lists keys in XML, which cannot carry these.
fn breaks_listings(character: char) -> bool {
    character.is_ascii_control() || matches!(character, '\u{FFFE}' | '\u{FFFF}')
}

fn hive_escapes(character: char) -> bool {
    matches!(character, '"' | '#' | '%' | '\'' | '*' | '/' | ':' | '=' | '?' | '\\' | '{' | '[' | ']' | '^')
        || breaks_listings(character)
}

pub fn push_hive(value: &[u8], out: &mut String) {
    for chunk in value.utf8_chunks() {
        for character in chunk.valid().chars() {
            if hive_escapes(character) {
                push_percent(character.encode_utf8(&mut [0; 4]).as_bytes(), out);
            } else {
                out.push(character);
            }
        }
        push_percent(chunk.invalid(), out);
    }
}

fn push_percent(bytes: &[u8], out: &mut String) {
    let digit = |nibble: u8| char::from(b"0123456789ABCDEF"[usize::from(nibble)]);
    bytes.iter().for_each(|byte| out.extend(['%', digit(byte >> 4), digit(byte & 15)]));
}
