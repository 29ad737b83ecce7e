//! The one form of a typed value: a datum, which is Avro's binary encoding under a [`Schema`].
//!
//! Every typed input becomes a checked datum, so each format needs one reader or one writer, and nothing can fail on
//! data after a record has its verdict.

mod reader;
mod validate;
mod writer;

pub use self::reader::{DatumReader, unzigzag};
pub use self::validate::{check, check_decimal, check_integer, check_utf8, parse_uuid};
pub use self::writer::{NULL, PRESENT, Prefix, push_bytes, push_decimal, push_long, push_varint};
use crate::schema::{NodeId, Schema};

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

/// A checked value.
#[derive(Clone, Copy)]
pub struct Datum<'a> {
    pub schema: &'a Schema,
    pub node: NodeId,
    /// These begin with the value, and may go on after it.
    pub bytes: &'a [u8],
}

/// Working space that is reused from record to record.
#[derive(Default)]
pub struct Scratch {
    pub text: Vec<u8>,
    /// A stack of ranges in a datum: the fields of open records and the entries of open maps.
    pub spans: Vec<(u32, u32)>,
    /// The types that a valid value of the record did not fit, each once.
    pub misfits: Vec<NodeId>,
    /// For `output.restColumn`, where in the JSON text the values begin that no column has taken.
    pub left: Vec<u32>,
    /// Set when a field is left out because its schema does not declare it.
    pub saw_undeclared: bool,
    pub undeclared: UndeclaredPaths,
}

/// The paths of the record's undeclared fields. Only the first that a decoder meets are kept, which costs next to nothing.
#[derive(Default)]
pub struct UndeclaredPaths {
    pub paths: Vec<String>,
    noted: usize,
}

impl UndeclaredPaths {
    const MOST_NOTED: usize = 256;
    const LONGEST_NAME_BYTES: usize = 200;

    #[inline]
    pub fn wants_more(&self) -> bool {
        self.noted < Self::MOST_NOTED
    }

    #[inline]
    pub fn note(&mut self, name: &[u8]) {
        if self.wants_more() {
            self.noted += 1;
            self.paths.push(String::from_utf8_lossy(&name[..name.len().min(Self::LONGEST_NAME_BYTES)]).into_owned());
        }
    }

    /// The paths from `first` on were found inside this field. An empty one is the field itself.
    #[inline]
    pub fn put_inside(&mut self, first: usize, field: &str) {
        for path in &mut self.paths[first..] {
            *path = if path.is_empty() { field.into() } else { format!("{field}.{path}") };
        }
    }

    /// The names inside a field may be the very data that a step is to hide.
    pub fn hide_inner_names(&mut self) {
        for path in &mut self.paths {
            if let Some((outermost, _)) = path.split_once('.') {
                *path = format!("{outermost}.*");
            }
        }
    }
}
