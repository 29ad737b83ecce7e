//! JSON: its reader and its writer, the way to and from a datum, and the three kinds of schema that give it types.
//!
//! The reader is this crate's own so that one strict pass both checks a value and finds the fields that name its
//! folders. The text is then passed through, not rebuilt: its order, its spelling and every digit stay.
//! `serde_json` reads only schemas.

mod coerce;
pub mod columns;
pub mod connect_schema;
mod from_datum;
pub mod json_schema;
mod plain_run;
mod reader;
mod scan;
#[cfg(test)]
mod tests;
mod to_datum;
mod writer;

pub use self::from_datum::{push_datum, push_standard, push_uuid, push_value};
pub use self::reader::{JsonReader, JsonString};
pub use self::scan::{PathTree, Span, checked_text, find, scan};
pub use self::to_datum::JsonConverter;
pub use self::writer::{
    has_line_break, push_boolean, push_double, push_integer, push_name, push_on_one_line, push_string,
};
