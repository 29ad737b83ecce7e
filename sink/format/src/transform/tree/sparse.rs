//! A tree of JSON text with nodes only for the values that a [`Guide`] finds. It is written by copying the text around them.
//!
//! It gives the same bytes as a whole tree, in far less time. Whatever is unusual, errors included, is left to that.

use super::{At, Content, Mode, NONE, Name, Node, Span, Storage, Tree};
use crate::error::ValueError;
use crate::json::{self, JsonReader, PathTree};
use crate::schema::Schema;
use crate::transform::guide::{Guide, Next, PathSet};
use crate::transform::watch::PathId;

/// A shorter text cannot have more nodes than a whole tree may.
const MAX_TEXT_BYTES: usize = 256 << 10;

/// A place at which the text is not simply copied. They are in the text's order.
#[derive(Clone, Copy)]
pub(super) struct Cut {
    span: Span,
    cause: Cause,
}

#[derive(Clone, Copy)]
enum Cause {
    WhiteSpace,
    /// A member begins that `partitionBy` needs.
    Routed,
    /// The span is an element, or a member with its name.
    Found(At, PathSet),
}

impl<'a> Tree<'a> {
    /// Prepares `storage` for [`Self::sparse`], and says whether the text allows that.
    pub fn scan(text: &[u8], guide: &Guide, routes: &PathTree, storage: &mut Storage) -> bool {
        if text.len() > MAX_TEXT_BYTES || !text.starts_with(b"{") {
            return false;
        }
        storage.reset(Content::Object(NONE));
        Scan { text, guide, routes, storage }.parts::<b'}'>(0, 0, 0) == Some(text.len())
    }

    pub fn sparse(text: &'a [u8], schema: &'a Schema, storage: &'a mut Storage) -> Self {
        let most_made_bytes = super::most_made_bytes(text.len());
        Self { root: 0, schema, mode: Mode::Json, is_sparse: true, source: text, most_made_bytes, storage }
    }

    /// Visits what a path of the guide leads to, and no step has removed. Returns whether there is any.
    #[inline]
    pub fn each_found(
        &mut self,
        path: PathId,
        mut visit: impl FnMut(&mut Self, At) -> Result<(), ValueError>,
    ) -> Result<bool, ValueError> {
        let mut has_found = false;
        for index in 0..self.storage.cuts.len() {
            if let Cause::Found(at, paths) = self.storage.cuts[index].cause
                && paths >> path & 1 == 1
                && !matches!(self.node(at).content, Content::Removed)
            {
                visit(self, at)?;
                has_found = true;
            }
        }
        Ok(has_found)
    }

    pub(super) fn write_sparse(
        &mut self,
        routes: &PathTree,
        found: &mut [json::Span],
        out: &mut Vec<u8>,
    ) -> Result<(), ValueError> {
        let mut copied = 0;
        for index in 0..self.storage.cuts.len() {
            let Cut { span, cause } = self.storage.cuts[index];
            push_piece(&self.source[copied..span.start as usize], out);
            copied = span.end as usize;
            match cause {
                Cause::WhiteSpace => {}
                Cause::Routed => self.storage.routed.push(out.len()),
                Cause::Found(at, _) if matches!(self.node(at).content, Content::Removed) => {
                    self.storage.routed.pop_if(|start| *start == out.len());
                    out.pop_if(|last| *last == b',');
                }
                Cause::Found(at, _) => {
                    if let Name::Json { raw, .. } = self.node(at).name {
                        out.extend_from_slice(&self.source[span.start as usize..=raw.end as usize]);
                        out.push(b':');
                    }
                    self.push_json(at, out)?;
                }
            }
        }
        push_piece(&self.source[copied..], out);
        for &start in &self.storage.routed {
            let mut reader = JsonReader::at(out, start);
            let name = reader.member_name()?;
            routes.find_in_member(|step| name.is(step), reader, found)?;
        }
        ValueError::check_row(out)
    }
}

/// Leaves out the comma that followed a first part that is removed.
#[inline(always)]
fn push_piece(piece: &[u8], out: &mut Vec<u8>) {
    match (piece, out.last()) {
        ([], _) => {}
        ([b',', rest @ ..], Some(b'{' | b'[')) => out.extend_from_slice(rest),
        _ => out.extend_from_slice(piece),
    }
}

struct Scan<'s> {
    text: &'s [u8],
    guide: &'s Guide,
    routes: &'s PathTree,
    storage: &'s mut Storage,
}

impl Scan<'_> {
    /// Gives the end of the object or array that begins at `start`.
    fn parts<const CLOSER: u8>(&mut self, start: usize, state: usize, depth: usize) -> Option<usize> {
        let (state, mut reader) = (self.guide.state(state), JsonReader::at(self.text, start));
        let mut more = reader.open(CLOSER, depth).ok()?;
        self.leave_out(start + 1, reader.position() - usize::from(!more));
        while more {
            let after_comma = reader.position();
            reader.peek();
            let part_start = reader.position();
            self.leave_out(after_comma, part_start);

            let (mut name, mut next, mut after_name) = (Name::Other, state.element, part_start);
            if CLOSER == b'}' {
                let own = reader.member_name().ok()?;
                after_name = part_start + own.raw().len() + 2;
                name = Name::Json { raw: span(part_start + 1, after_name - 1), is_escaped: own.is_escaped() };
                next = state.member(own);
                if depth == 0 && self.routes.member(|step| own.is(step)).is_some() {
                    self.cut(part_start, part_start, Cause::Routed);
                }
            }
            let after_colon = reader.position();
            let first = reader.peek();
            let value_start = reader.position();
            if value_start > after_name + 1 && !matches!(next, Next::Found(_)) {
                self.leave_out(after_name, after_colon - 1);
                self.leave_out(after_colon, value_start);
            }

            match (next, first) {
                (Next::Enter(inner), b'{') => {
                    reader = JsonReader::at(self.text, self.parts::<b'}'>(value_start, inner, depth + 1)?);
                }
                (Next::Enter(inner), b'[') => {
                    reader = JsonReader::at(self.text, self.parts::<b']'>(value_start, inner, depth + 1)?);
                }
                // A string may hold JSON, which some steps refuse.
                (Next::Enter(_), b'"') | (Next::GiveUp, _) => return None,
                _ => reader.skip(depth + 1).ok()?,
            }
            let end = reader.position();
            if let Next::Found(paths) = next {
                self.cut(part_start, end, Cause::Found(self.storage.nodes.len() as At, paths));
                self.storage.nodes.push(Node::new(name, Content::Json(span(value_start, end))));
            }
            more = reader.next(CLOSER).ok()?;
            self.leave_out(end, reader.position() - 1);
        }
        Some(reader.position())
    }

    #[inline(always)]
    fn leave_out(&mut self, start: usize, end: usize) {
        if start < end {
            std::hint::cold_path();
            self.cut(start, end, Cause::WhiteSpace);
        }
    }

    #[inline(always)]
    fn cut(&mut self, start: usize, end: usize, cause: Cause) {
        self.storage.cuts.push(Cut { span: span(start, end), cause });
    }
}

#[inline(always)]
fn span(start: usize, end: usize) -> Span {
    Span { start: start as u32, end: end as u32 }
}
