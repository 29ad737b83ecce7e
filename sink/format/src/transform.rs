//! `transforms` and `output.fields`, as one list of steps. Also the parts of a record that an envelope holds.
//!
//! A step is written once, for a [`Tree`]. That is JSON text or a datum, opened only as far as the steps look into it, so
//! all else is copied as it is. The same steps find the type of what they make: they run once on a *prototype*, a tree that
//! stands for every value of a schema.

mod cast;
mod condition;
mod debezium;
mod edit;
mod find;
mod guide;
mod hash;
mod mask;
mod parts;
mod reshape;
mod steps;
#[cfg(test)]
mod tests;
mod tree;
mod watch;

pub use self::condition::Subjects;
pub use self::guide::Guide;
pub use self::hash::HashKeys;
pub use self::parts::{ENVELOPE, RecordParts, push_nullable};
pub use self::steps::{Retyped, Run, Steps};
pub use self::tree::{Mode, Storage, Tree};
