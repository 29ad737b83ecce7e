//! The files that compaction makes one of.

use s3sink_format::table::Scalar;

use crate::manifest::DataFile;

/// Files of one partition and one schema.
pub struct Group {
    pub spec_id: i32,
    pub partition: Vec<Option<Scalar<'static>>>,
    /// A new file's name comes between these two.
    pub folder: String,
    pub name_suffix: String,
    pub sources: Vec<Source>,
}

pub struct Source {
    pub path: String,
    pub bytes: i64,
    pub rows: i64,
    pub sequence_number: i64,
    pub added_ms: i64,
}

pub struct Merged {
    pub group: Group,
    pub file: DataFile,
    pub written_ms: i64,
    /// A request has named it, so it may be in the table whatever the reply was.
    pub was_sent: bool,
}
