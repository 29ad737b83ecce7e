//! Edits JSON text. What no path touches is copied as it is.

use s3sink_api::layout::{EditTree, Fate, NamesSeen, Place};

use super::parts::RecordParts;
use super::{Edits, NOT_A_RECORD};
use crate::error::ValueError;
use crate::json::{self, JsonReader, JsonString};

/// Replaces `out`, and checks the text's syntax.
pub fn edit_json(edits: &Edits, text: &[u8], parts: &RecordParts<'_>, out: &mut Vec<u8>) -> Result<(), ValueError> {
    let tree = &edits.tree;
    let root = edits.tree.root();
    let mut reader = JsonReader::new(text);
    if reader.peek() != b'{' {
        reader.skip(0)?;
        return Err(NOT_A_RECORD.into());
    }
    out.clear();
    out.push(b'{');
    let mut seen = NamesSeen::default();
    let mut more = reader.open(b'}', 0)?;
    while more {
        let name = reader.member_name()?;
        match tree.top_level_fate(|other| name.is(other)) {
            Fate::LeftOut => reader.skip(1)?,
            Fate::Untouched => {
                push_same_name(name, out);
                out.extend_from_slice(reader.value(1)?);
            }
            Fate::Other => {
                // A copy is lent, so that the reader itself can stay in registers.
                let mut inner = reader;
                push_member(tree, &root, name, &mut inner, 1, &mut seen, out)?;
                reader = inner;
            }
        }
        more = reader.next(b'}')?;
        ValueError::check_row(out)?;
    }
    reader.finish()?;
    seen.check(tree, &root).map_err(ValueError::new)?;
    for added in &edits.add {
        json::push_name(added.name.as_bytes(), out.len() == 1, out);
        parts.push_json(added.into(), out)?;
    }
    out.push(b'}');
    ValueError::check_row(out)
}

/// `reader` stands before the member's value, and `out` ends in the object so far.
#[inline(never)]
fn push_member(
    tree: &EditTree,
    place: &Place,
    name: JsonString<'_>,
    reader: &mut JsonReader<'_>,
    depth: usize,
    seen: &mut NamesSeen,
    out: &mut Vec<u8>,
) -> Result<(), ValueError> {
    let is_named = |other: &str| name.is(other);
    let Some(member) = tree.member(place, is_named).filter(|member| stays(&member.place, reader)) else {
        return Ok(reader.skip(depth)?);
    };
    seen.note(tree, place, &member, is_named);
    match tree.new_name(&member) {
        Some(new_name) => json::push_name(new_name.as_bytes(), out.ends_with(b"{"), out),
        None => push_same_name(name, out),
    }
    push_value(tree, &member.place, reader, depth, out)
}

#[inline(always)]
fn push_same_name(name: JsonString<'_>, out: &mut Vec<u8>) {
    if !out.ends_with(b"{") {
        out.push(b',');
    }
    out.push(b'"');
    out.extend_from_slice(name.raw());
    out.extend_from_slice(b"\":");
}

/// Where `keep` names only parts of a value, one that can have no parts is left out.
#[inline(always)]
fn stays(place: &Place, reader: &mut JsonReader<'_>) -> bool {
    place.is_kept() || matches!(reader.peek(), b'{' | b'[' | b'n')
}

/// Writes a value that [`stays`].
fn push_value(
    tree: &EditTree,
    place: &Place,
    reader: &mut JsonReader<'_>,
    depth: usize,
    out: &mut Vec<u8>,
) -> Result<(), ValueError> {
    match reader.peek() {
        b'{' if !place.is_untouched() => {
            out.push(b'{');
            let mut seen = NamesSeen::default();
            let mut more = reader.open(b'}', depth)?;
            while more {
                push_member(tree, place, reader.member_name()?, reader, depth + 1, &mut seen, out)?;
                more = reader.next(b'}')?;
                ValueError::check_row(out)?;
            }
            seen.check(tree, place).map_err(ValueError::new)?;
            out.push(b'}');
        }
        b'[' if !place.is_untouched() => {
            out.push(b'[');
            let start = out.len();
            let mut position = 0;
            let mut more = reader.open(b']', depth)?;
            while more {
                match tree.element(place, Some(position)).filter(|element| stays(element, reader)) {
                    None => reader.skip(depth + 1)?,
                    Some(element) => {
                        out.extend((out.len() > start).then_some(b','));
                        push_value(tree, &element, reader, depth + 1, out)?;
                    }
                }
                position += 1;
                more = reader.next(b']')?;
            }
            out.push(b']');
        }
        _ => out.extend_from_slice(reader.value(depth)?),
    }
    Ok(())
}

/// Edits JSON text that lies inside a datum. Null stands in for a value that is left out.
pub fn push_embedded(tree: &EditTree, place: &Place, text: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError> {
    let mut reader = JsonReader::new(text);
    if !stays(place, &mut reader) {
        reader = JsonReader::new(b"null");
    }
    push_value(tree, place, &mut reader, 0, out)
}
