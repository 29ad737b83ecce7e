//! What `dialect: Connect` changes in a schema, so that its values come out as Kafka Connect's converters see them.

use s3sink_api::spec::ConnectOptions;

use super::{Kind, Node, Schema};

/// Connect's name for a struct that has none.
pub const UNNAMED_RECORD: &str = "io.confluent.connect.avro.ConnectDefault";

impl Schema {
    pub fn in_dialect(self, connect: Option<ConnectOptions>) -> Self {
        Self { connect, ..self }
    }

    /// Connect writes Parquet's old two-level lists, unless some list of the file can hold a null.
    pub fn has_two_level_lists(&self) -> bool {
        let needs_three =
            |node: &Node| matches!(node.kind, Kind::Array(items) if matches!(self[items], Kind::Union(_) | Kind::Null));
        self.connect.is_some() && !self.nodes.iter().any(needs_three)
    }
}
