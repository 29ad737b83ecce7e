//! The `mask` step.

use s3sink_api::spec::Mask;

use super::condition::text_of;
use super::tree::{At, Tree};
use crate::datum::{Scratch, push_decimal};
use crate::error::ValueError;
use crate::json::JsonConverter;
use crate::schema::Kind;

pub enum Replacement {
    Null,
    Empty,
    /// With whether it is a JSON number.
    Fixed(String, bool),
}

impl Replacement {
    pub fn of(mask: &Mask) -> Self {
        match mask.with.as_ref().map(text_of) {
            Some(text) => {
                let is_number = text.trim() == text && text.parse::<serde_json::Number>().is_ok();
                Self::Fixed(text, is_number)
            }
            None if mask.empty == Some(true) => Self::Empty,
            None => Self::Null,
        }
    }

    /// For a value that is not null. Only its type decides, so that a prototype comes to the same.
    pub fn apply(&self, tree: &mut Tree<'_>, at: At, datum: &mut Vec<u8>) -> Result<(), ValueError> {
        match self {
            Self::Fixed(text, is_number) => fixed(tree, at, text, *is_number, datum),
            // A record has no empty value.
            Self::Empty if !tree.is_record(at) => empty(tree, at),
            _ => {
                tree.set_null(at);
                Ok(())
            }
        }
    }
}

fn fixed(tree: &mut Tree<'_>, at: At, text: &str, is_number: bool, datum: &mut Vec<u8>) -> Result<(), ValueError> {
    let is_boolean = matches!(text, "true" | "false");
    let Some(of) = tree.type_of(at) else {
        return match tree.json_start(at) {
            Some(b'-' | b'0'..=b'9') if is_number => tree.set_json(at, |out| out.extend(text.bytes())),
            Some(b't' | b'f') if is_boolean => tree.set_json(at, |out| out.extend(text.bytes())),
            _ => tree.set_text(at, text.as_bytes()),
        };
    };
    let may_fit = match tree.schema[of] {
        Kind::Integer { .. } | Kind::Float | Kind::Double | Kind::Decimal { size: None, .. } => is_number,
        Kind::Boolean => is_boolean,
        _ => false,
    };
    let scratch = &mut Scratch::default();
    let converter = JsonConverter { schema: tree.schema, columns: None, finding: None, scratch, out: datum };
    if may_fit && converter.convert_to(of, text.as_bytes()).is_ok() && scratch.misfits.is_empty() {
        return tree.set_datum(at, of, |out| out.extend_from_slice(datum));
    }
    tree.set_text(at, text.as_bytes())
}

fn empty(tree: &mut Tree<'_>, at: At) -> Result<(), ValueError> {
    let Some(of) = tree.type_of(at).filter(|&of| tree.schema[of] != Kind::Json) else {
        let text = match tree.json_start(at) {
            Some(b'{') => "{}",
            Some(b'[') => "[]",
            Some(b'"') => "\"\"",
            Some(b't' | b'f') => "false",
            _ => "0",
        };
        return tree.set_json(at, |out| out.extend(text.bytes()));
    };
    // Zero bytes are the zero, the epoch or the empty one of nearly every type.
    let zeros = match tree.schema[of] {
        Kind::Enum(_) | Kind::Uuid { .. } => return tree.set_text(at, b""),
        Kind::Decimal { size: None, .. } => return tree.set_datum(at, of, |out| push_decimal(0, out)),
        Kind::Fixed { size } | Kind::Decimal { size: Some(size), .. } => size,
        Kind::Float => size_of::<f32>(),
        Kind::Double => size_of::<f64>(),
        _ => 1,
    };
    tree.set_datum(at, of, |out| out.resize(out.len() + zeros, 0))
}
