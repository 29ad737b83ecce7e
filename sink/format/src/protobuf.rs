//! Protobuf, as an input: a registered schema is parsed and translated, and each message becomes a datum.
//!
//! The parser is this crate's own because no Rust compiler of Protobuf reads editions, and each refuses schemas that
//! registries hold, over options and imports that have no bearing on the data.

mod built_in;
mod descriptor;
mod files;
mod parser;
mod reader;
mod schema;
mod selector;
#[cfg(test)]
pub mod tests;

pub use self::files::Files;
pub use self::reader::{Messages, Occurrence};
pub use self::schema::translate;
pub use self::selector::Selector;
