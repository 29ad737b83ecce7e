//! Taking an object or an array apart.

use super::{At, Content, NONE, Name, Node, Shape, Span, Storage, Tree, push};
use crate::datum::DatumReader;
use crate::error::ValueError;
use crate::json::JsonReader;
use crate::schema::{Kind, NodeId, Schema};

impl Tree<'_> {
    #[inline(always)]
    pub fn open(&mut self, at: At) -> Result<Shape, ValueError> {
        if matches!(self.node(at).content, Content::Object(_)) { Ok(Shape::Object) } else { self.take_apart(at) }
    }

    fn take_apart(&mut self, at: At) -> Result<Shape, ValueError> {
        let Node { content, actual, .. } = *self.node(at);
        let Storage { nodes, made, opened, is_glancing, .. } = &mut *self.storage;
        if *is_glancing && matches!(content, Content::Json(_) | Content::Datum(_)) {
            opened.push((at, content));
        }
        let content = match content {
            Content::Json(span) => open_json(span.and_beyond(self.source, made), span, nodes)?,
            Content::Datum(span) => open_datum(self.schema, actual as NodeId, span.of(self.source, made), span, nodes)?,
            Content::Any => self.open_type(actual as NodeId)?,
            opened => opened,
        };
        self.node_mut(at).content = content;
        Ok(match content {
            Content::Object(_) => Shape::Object,
            Content::Array(_) => Shape::Array,
            Content::Union(_) => Shape::Union,
            _ => Shape::Leaf,
        })
    }
}

/// Adds a node that the next one to be added follows.
#[inline(always)]
fn push_part(nodes: &mut Vec<Node>, node: Node) -> Result<(), ValueError> {
    push(nodes, Node { next: nodes.len() as At + 1, ..node }).map(drop)
}

/// Ends the list of the nodes from `first` on, and gives its head.
fn end_parts(nodes: &mut [Node], first: usize) -> At {
    nodes[first..].last_mut().map_or(NONE, |last| {
        last.next = NONE;
        first as At
    })
}

/// `text` may go on after the value, which lets the reader take its last names and strings in whole blocks.
#[inline(always)]
fn open_json(text: &[u8], span: Span, nodes: &mut Vec<Node>) -> Result<Content, ValueError> {
    match text.first().filter(|_| span.start < span.end) {
        Some(b'{') => json_parts::<b'}'>(text, span, nodes).map(Content::Object),
        Some(b'[') => json_parts::<b']'>(text, span, nodes).map(Content::Array),
        _ => Ok(Content::Json(span)),
    }
}

fn json_parts<const CLOSER: u8>(text: &[u8], span: Span, nodes: &mut Vec<Node>) -> Result<At, ValueError> {
    let (mut reader, first) = (JsonReader::new(text), nodes.len());
    let span_of = |part: &[u8]| {
        let start = span.start + (part.as_ptr().addr() - text.as_ptr().addr()) as u32;
        Span { start, end: start + part.len() as u32 }
    };
    let mut more = reader.open(CLOSER, 0)?;
    while more {
        let name = if CLOSER == b'}' {
            let name = reader.member_name()?;
            Name::Json { raw: span_of(name.raw()), is_escaped: name.is_escaped() }
        } else {
            Name::Other
        };
        push_part(nodes, Node::new(name, Content::Json(span_of(reader.value(1)?))))?;
        more = reader.next(CLOSER)?;
    }
    JsonReader::at(&text[..(span.end - span.start) as usize], reader.position()).finish()?;
    Ok(end_parts(nodes, first))
}

fn open_datum(
    schema: &Schema,
    of: NodeId,
    bytes: &[u8],
    span: Span,
    nodes: &mut Vec<Node>,
) -> Result<Content, ValueError> {
    let (mut input, first) = (DatumReader(bytes), nodes.len());
    match &schema[of] {
        Kind::Record(record) => {
            for (index, field) in (0..).zip(&record.fields) {
                let (name, is_inline) = (Name::Field { record: of as u32, index }, field.takes_unnamed);
                push_part(nodes, Node { name, is_inline, ..next_datum(schema, field.node, &mut input, span.end)? })?;
            }
        }
        &Kind::Map(values) => {
            input.items(|input, _| {
                let name = Name::Text(next_bytes(input, span.end)?);
                push_part(nodes, Node { name, ..next_datum(schema, values, input, span.end)? })
            })?;
        }
        &Kind::Array(items) => {
            input.items(|input, _| push_part(nodes, next_datum(schema, items, input, span.end)?))?;
            return Ok(Content::Array(end_parts(nodes, first)));
        }
        _ => return Ok(Content::Datum(span)),
    }
    Ok(Content::Object(end_parts(nodes, first)))
}

/// For bytes that end where the value does.
pub(super) fn whole_datum(schema: &Schema, of: NodeId, bytes: &[u8], span: Span) -> Result<Node, ValueError> {
    match schema[of] {
        Kind::Record(_) => {
            Ok(Node { declared: of as u32, actual: of as u32, ..Node::new(Name::Other, Content::Datum(span)) })
        }
        _ => next_datum(schema, of, &mut DatumReader(bytes), span.end),
    }
}

/// `end` is where the input ends in the tree's bytes.
#[inline]
fn next_datum(schema: &Schema, declared: NodeId, input: &mut DatumReader<'_>, end: u32) -> Result<Node, ValueError> {
    let mut actual = declared;
    while let Kind::Union(branches) = &schema[actual] {
        actual = *input.choice(branches)?;
    }
    let content = match schema[actual] {
        Kind::Null => Content::Null,
        Kind::Json => Content::Json(next_bytes(input, end)?),
        _ => {
            let start = end - input.0.len() as u32;
            input.skip(schema, actual)?;
            Content::Datum(Span { start, end: end - input.0.len() as u32 })
        }
    };
    Ok(Node { declared: declared as u32, actual: actual as u32, ..Node::new(Name::Other, content) })
}

fn next_bytes(input: &mut DatumReader<'_>, end: u32) -> Result<Span, ValueError> {
    let length = input.bytes()?.len() as u32;
    let end = end - input.0.len() as u32;
    Ok(Span { start: end - length, end })
}
