//! Reads keys and values: checks them, and finds the fields that name folders.

pub mod json;
pub mod number;
pub mod timestamp;

use self::json::Span;

/// A checked key or value, or a part of one.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Null,
    Bytes(&'a [u8]),
    Text(&'a str),
    /// One valid JSON text with nothing around it.
    Json(&'a [u8]),
}

/// A value and where the wanted paths were found in it.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub of: Value<'a>,
    pub found: &'a [Span],
}

impl<'a> Fields<'a> {
    /// What the path of this number leads to. A missing field is null.
    pub fn get(self, path: usize) -> Value<'a> {
        match self.of {
            Value::Json(text) => self.found[path].of(text).map_or(Value::Null, Value::Json),
            // Only the empty path is allowed where there are no fields.
            whole => whole,
        }
    }
}
