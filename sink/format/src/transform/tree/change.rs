//! What steps do to a tree's nodes.

use super::{At, Content, MADE, Mode, NONE, Name, Node, STRING, Span, Tree, open, push};
use crate::datum::push_bytes;
use crate::error::ValueError;
use crate::schema::{Kind, NodeId};

impl Tree<'_> {
    pub fn remove(&mut self, at: At) {
        self.node_mut(at).content = Content::Removed;
    }

    /// A prototype keeps the type.
    pub fn set_null(&mut self, at: At) {
        let is_prototype = self.mode == Mode::Prototype;
        let node = self.node_mut(at);
        node.is_nullable = true;
        if !is_prototype {
            node.content = Content::Null;
        }
    }

    /// A node inside a datum must be of the type `Json`.
    pub fn set_json(&mut self, at: At, write: impl FnOnce(&mut Vec<u8>)) -> Result<(), ValueError> {
        if self.mode != Mode::Prototype {
            self.node_mut(at).content = Content::Json(self.make(write)?);
        }
        Ok(())
    }

    /// For text in which JSON would escape nothing.
    pub fn set_plain_text(&mut self, at: At, text: &[u8]) -> Result<(), ValueError> {
        if self.mode == Mode::Json
            && self.node(at).declared == NONE
            && matches!(self.node(at).content, Content::Json(_))
        {
            return self.set_json(at, |out| [b"\"", text, b"\""].iter().for_each(|part| out.extend_from_slice(part)));
        }
        self.set_text(at, text)
    }

    pub fn set_text(&mut self, at: At, text: &[u8]) -> Result<(), ValueError> {
        self.set_datum(at, STRING, |out| push_bytes(text, out))
    }

    /// `write` is not called for a prototype.
    pub fn set_datum(&mut self, at: At, of: NodeId, write: impl FnOnce(&mut Vec<u8>)) -> Result<(), ValueError> {
        let mut new = match self.mode {
            Mode::Prototype => self.any(of)?,
            _ => self.make(write).and_then(|span| open::whole_datum(self.schema, of, self.bytes(span), span))?,
        };
        if self.mode == Mode::Json && matches!(new.content, Content::Json(_)) {
            (new.declared, new.actual) = (NONE, NONE);
        }
        // A value of the type `Json` may be the text null, which steps leave null.
        new.is_nullable |= self.is_nullable(at) || self.kind(at) == Some(&Kind::Json);
        *self.node_mut(at) = Node { name: self.node(at).name, next: self.node(at).next, ..new };
        Ok(())
    }

    pub fn set_empty_object(&mut self, at: At) {
        let node = self.node_mut(at);
        *node = Node {
            next: node.next,
            is_nullable: node.is_nullable,
            is_made: true,
            ..Node::new(node.name, Content::Object(NONE))
        };
    }

    pub fn rename(&mut self, at: At, name: &[u8]) -> Result<(), ValueError> {
        let (old, new) = (self.node(at).name, Name::Text(self.make(|out| out.extend_from_slice(name))?));
        if self.mode == Mode::Prototype {
            self.storage.first_names.entry(at).or_insert(old);
        }
        let node = self.node_mut(at);
        (node.name, node.is_inline) = (new, false);
        Ok(())
    }

    /// A null that is in no object yet.
    pub fn new_node(&mut self) -> Result<At, ValueError> {
        push(&mut self.storage.nodes, Node::new(Name::Other, Content::Null))
    }

    /// One that is in no object yet, and shares nothing with the original.
    pub fn copy(&mut self, at: At) -> Result<At, ValueError> {
        let mut node = Node { next: NONE, ..*self.node(at) };
        let (mut parts, mut copies) = (self.parts(at), Vec::new());
        while let Some(part) = parts.next(self) {
            copies.push(self.copy(part)?);
        }
        if let Content::Object(first) | Content::Array(first) | Content::Union(first) = &mut node.content {
            *first = self.chain(&copies);
        }
        push(&mut self.storage.nodes, node)
    }

    /// Takes a node out of its object, and gives it a new place in the tree.
    pub fn detach(&mut self, at: At) -> Result<At, ValueError> {
        let node = Node { next: NONE, ..*self.node(at) };
        self.remove(at);
        push(&mut self.storage.nodes, node)
    }

    /// Makes a node that is in no object the last part of this one, which is open.
    pub fn append(&mut self, parent: At, new: At) {
        match self.parts(parent).0 {
            NONE => self.set_parts(parent, &[new]),
            mut last => {
                while self.node(last).next != NONE {
                    last = self.node(last).next;
                }
                self.node_mut(last).next = new;
            }
        }
    }

    /// The same under this name, in place of any members that have it.
    pub fn set_member(&mut self, object: At, name: &str, new: At) -> Result<(), ValueError> {
        let mut members = self.parts(object);
        while let Some(member) = members.next(self) {
            if self.is_named(member, name) {
                self.remove(member);
            }
        }
        self.append(object, new);
        self.rename(new, name.as_bytes())
    }

    /// For a node that is open.
    pub fn set_parts(&mut self, parent: At, parts: &[At]) {
        let chain = self.chain(parts);
        if let Content::Object(first) | Content::Array(first) | Content::Union(first) =
            &mut self.node_mut(parent).content
        {
            *first = chain;
        }
    }

    /// Null makes a tombstone of the record.
    pub fn set_root(&mut self, at: At) {
        let is_null = self.is_null(at);
        let node = self.node_mut(at);
        (node.declared, node.is_nullable) = (node.actual, false);
        if is_null {
            node.content = Content::Null;
        }
        self.root = at;
    }

    pub(super) fn chain(&mut self, nodes: &[At]) -> At {
        nodes.iter().rfold(NONE, |next, &at| {
            self.node_mut(at).next = next;
            at
        })
    }

    #[inline]
    pub(super) fn make(&mut self, write: impl FnOnce(&mut Vec<u8>)) -> Result<Span, ValueError> {
        let made = &mut self.storage.made;
        let start = MADE + made.len() as u32;
        write(made);
        ValueError::unless(
            made.len() <= self.most_made_bytes,
            "would grow by more than 4 MiB and four times its size",
        )?;
        ValueError::check_row(made).map(|()| Span { start, end: MADE + made.len() as u32 })
    }
}
