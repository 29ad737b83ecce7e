//! `output.fields`, which keeps, drops, renames and adds fields in JSON text or in a datum, and the envelope.

mod datum;
mod json;
mod parts;
mod retype;
#[cfg(test)]
mod tests;

use s3sink_api::layout::EditTree;
use s3sink_api::spec::{AddedField, FieldEdits};

pub use self::datum::{DatumEdit, NestedEdit};
pub use self::json::edit_json;
pub use self::parts::{ENVELOPE, RecordParts, push_nullable};

const NOT_A_RECORD: &str = "is not an object, so output.fields cannot change it";

pub struct Edits {
    tree: EditTree,
    pub add: Vec<AddedField>,
}

impl Edits {
    pub fn new(edits: &FieldEdits, version: u32) -> Self {
        Self { tree: EditTree::new(edits, version), add: edits.add.clone() }
    }
}
