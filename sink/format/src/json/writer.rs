//! Writes JSON on one line.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::plain_run;
use crate::error::MAX_ROW_BYTES;

/// Begins a member of an object.
pub fn push_name(name: &[u8], is_first: bool, out: &mut Vec<u8>) {
    out.extend((!is_first).then_some(b','));
    push_string(name, out);
    out.push(b':');
}

pub fn push_boolean(value: bool, out: &mut Vec<u8>) {
    out.extend_from_slice(if value { b"true" } else { b"false" });
}

pub fn push_integer(value: i64, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

pub fn push_float(value: f32, out: &mut Vec<u8>) {
    match value.is_finite() {
        true => out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes()),
        false => push_double(value.into(), out),
    }
}

/// JSON has no NaN or infinity, so these are strings, spelled as Java and JavaScript read them.
pub fn push_double(value: f64, out: &mut Vec<u8>) {
    match value {
        f64::INFINITY => push_string(b"Infinity", out),
        f64::NEG_INFINITY => push_string(b"-Infinity", out),
        _ if value.is_nan() => push_string(b"NaN", out),
        _ => out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes()),
    }
}

pub fn has_line_break(json: &[u8]) -> bool {
    memchr::memchr2(b'\n', b'\r', json).is_some()
}

/// In valid JSON a line break can stand only between tokens, where it means nothing.
pub fn push_on_one_line(json: &[u8], out: &mut Vec<u8>) {
    let mut start = 0;
    for line_break in memchr::memchr2_iter(b'\n', b'\r', json) {
        out.extend_from_slice(&json[start..line_break]);
        start = line_break + 1;
    }
    out.extend_from_slice(&json[start..]);
}

/// The text must be UTF-8. Escapes can make it six times as long, so this gives up once the row is too large.
pub fn push_string(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    loop {
        let (plain, rest) = text.split_at(plain_run::end(text, 0));
        out.extend_from_slice(plain);
        let Some((&special, rest)) = rest.split_first().filter(|_| out.len() <= MAX_ROW_BYTES) else { break };
        match special {
            b'"' | b'\\' => out.extend_from_slice(&[b'\\', special]),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            b'\t' => out.extend_from_slice(b"\\t"),
            _ => {
                out.extend_from_slice(b"\\u00");
                out.extend_from_slice(&hex(special));
            }
        }
        text = rest;
    }
    out.push(b'"');
}

fn hex(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|nibble| b"0123456789abcdef"[usize::from(nibble)])
}

pub fn push_base64(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    STANDARD.encode_slice(bytes, &mut out[start..]).expect("the room was made to measure");
    out.push(b'"');
}
