//! Writes a tree, or a part of it, as JSON or as text.

use super::{At, Content, Name, Span, Tree};
use crate::datum::DatumReader;
use crate::error::ValueError;
use crate::json::{self, JsonReader, PathTree};
use crate::schema::{Kind, NodeId};

impl Tree<'_> {
    /// Replaces `out`, and notes in `found` where each path leads in it.
    pub fn write_json(
        &mut self,
        paths: &PathTree,
        found: &mut [json::Span],
        out: &mut Vec<u8>,
    ) -> Result<(), ValueError> {
        out.clear();
        if !matches!(self.node(self.root).content, Content::Object(_)) {
            self.push_json(self.root, out)?;
            return Ok(json::scan(out, paths, found)?);
        }
        found.fill(json::Span::MISSING);
        if self.is_sparse {
            return self.write_sparse(paths, found, out);
        }
        self.push_object(self.root, out, |member| paths.member(|name| self.is_named(member, name)), found)
    }

    pub fn push_json(&self, at: At, out: &mut Vec<u8>) -> Result<(), ValueError> {
        let node = self.node(at);
        match node.content {
            Content::Json(span) => out.extend_from_slice(self.bytes(span)),
            Content::Datum(span) => {
                json::push_datum(self.schema, node.actual as NodeId, &mut DatumReader(self.bytes(span)), out)?;
            }
            Content::Object(_) => self.push_object(at, out, |_| None, &mut [])?,
            Content::Array(_) => {
                out.push(b'[');
                let (mut elements, start) = (self.parts(at), out.len());
                while let Some(element) = elements.next(self) {
                    out.extend((out.len() > start).then_some(b','));
                    self.push_json(element, out)?;
                }
                out.push(b']');
            }
            _ => out.extend_from_slice(b"null"),
        }
        ValueError::check_row(out)
    }

    /// `paths_in` gives the paths that go through a member.
    #[inline]
    fn push_object<'p>(
        &self,
        at: At,
        out: &mut Vec<u8>,
        paths_in: impl Fn(At) -> Option<&'p PathTree>,
        found: &mut [json::Span],
    ) -> Result<(), ValueError> {
        let (mut members, mut separator) = (self.parts(at), b'{');
        // Members that stand as they were, one after another, are copied in one piece.
        let mut unwritten = Span { start: 0, end: 0 };
        while let Some(member) = members.next(self) {
            let (node, paths) = (self.node(member), paths_in(member));
            let start = match (node.name, node.content) {
                (Name::Json { raw, .. }, Content::Json(value)) if value.start == raw.end + "\":".len() as u32 => {
                    if unwritten.start == unwritten.end || raw.start != unwritten.end + ",\"".len() as u32 {
                        self.flush(&mut unwritten, out);
                        out.push(std::mem::replace(&mut separator, b','));
                        unwritten.start = raw.start - 1;
                    }
                    unwritten.end = value.end;
                    if paths.is_none() {
                        continue;
                    }
                    self.flush(&mut unwritten, out);
                    out.len() - (value.end - value.start) as usize
                }
                (name, _) => {
                    self.flush(&mut unwritten, out);
                    out.push(std::mem::replace(&mut separator, b','));
                    match name {
                        Name::Json { raw, .. } => {
                            out.extend_from_slice(self.bytes(Span { start: raw.start - 1, end: raw.end + 1 }))
                        }
                        plain => json::push_string(self.plain_name(plain), out),
                    }
                    out.push(b':');
                    let start = out.len();
                    self.push_json(member, out)?;
                    start
                }
            };
            paths.map_or(Ok(()), |paths| paths.find_in_value(JsonReader::at(out, start), found))?;
        }
        self.flush(&mut unwritten, out);
        if separator == b'{' {
            out.push(b'{');
        }
        out.push(b'}');
        ValueError::check_row(out)
    }

    #[inline(always)]
    fn flush(&self, unwritten: &mut Span, out: &mut Vec<u8>) {
        if unwritten.start != unwritten.end {
            out.extend_from_slice(self.bytes(*unwritten));
            unwritten.start = unwritten.end;
        }
    }

    /// The same in every dialect, where the value is a single one.
    pub fn push_standard_json(&self, at: At, out: &mut Vec<u8>) -> Result<(), ValueError> {
        match self.type_of(at).zip(self.datum(at)) {
            Some((of, mut input)) => json::push_standard(self.schema, of, &mut input, out),
            None => self.push_json(at, out),
        }
    }

    /// A string or bytes as they are, and anything else as in JSON, without quotes.
    pub fn text<'t>(&'t self, at: At, scratch: &'t mut Vec<u8>) -> Result<&'t [u8], ValueError> {
        match (self.node(at).content, self.kind(at).zip(self.datum(at))) {
            (Content::Json(span), _) => {
                let text = self.bytes(span);
                return Ok(if text.starts_with(b"\"") { JsonReader::new(text).string()?.text(scratch) } else { text });
            }
            (_, Some((Kind::String | Kind::Bytes | Kind::Uuid { fixed: false }, mut input))) => return input.bytes(),
            (_, Some((&Kind::Fixed { size }, mut input))) => return input.take(size),
            (_, Some((Kind::Enum(symbols), mut input))) => return Ok(input.choice(symbols)?.as_bytes()),
            _ => {}
        }
        scratch.clear();
        self.push_standard_json(at, scratch)?;
        Ok(scratch.strip_prefix(b"\"").and_then(|text| text.strip_suffix(b"\"")).unwrap_or(scratch))
    }
}
