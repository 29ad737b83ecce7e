//! Reads keys and values: checks them, makes typed ones into Avro datums, and finds the fields that name folders.

pub mod datum;
pub mod decimal;
pub mod from_json;
pub mod json;
mod misfit;
pub mod number;
pub mod protobuf;
pub mod timestamp;

use self::datum::Datum;
use self::json::Span;
pub use self::misfit::Misfit;

/// A row can be much larger than its record. Writers give up soon after this size, and the record is bad.
pub const MAX_ROW_BYTES: usize = 32 << 20;
/// The most entries of a map, or fields of a Protobuf message, since they are listed while it is read.
pub const MAX_ENTRIES: usize = 1_000_000;

/// A checked key or value, or a part of one.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Null,
    Bytes(&'a [u8]),
    /// UTF-8.
    Text(&'a [u8]),
    /// One valid JSON text with nothing around it.
    Json(&'a [u8]),
    Typed(Datum<'a>),
}

/// A value and the paths that are wanted in it.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub of: Value<'a>,
    pub paths: &'a [Vec<String>],
    /// Where each path was found, if the value is JSON.
    pub found: &'a [Span],
}

impl<'a> Fields<'a> {
    /// What the path of this number leads to. A missing field is null.
    pub fn get(self, path: usize) -> Value<'a> {
        match self.of {
            Value::Json(text) => self.found[path].of(text).map_or(Value::Null, Value::Json),
            Value::Typed(datum) => datum.find(&self.paths[path]).unwrap_or(Value::Null),
            // Only the empty path is allowed where there are no fields.
            whole => whole,
        }
    }
}

/// Working space that is reused from record to record.
#[derive(Default)]
pub struct Scratch {
    text: Vec<u8>,
    /// A stack of ranges in a datum: the fields of open records and the entries of open maps.
    spans: Vec<(u32, u32)>,
    wire: Vec<protobuf::Entry>,
    /// Set when a field is left out because its schema does not declare it.
    pub saw_undeclared: bool,
}
