//! A table that is in no catalog.

use s3sink_api::layout::{PartitionTerm, TableLayout};
use s3sink_api::spec::Iceberg;
use s3sink_format::table::{Field, PartitionSpec, TableSchema, evolve};
use serde_json::json;

#[derive(Default)]
pub struct NewTable {
    /// The levels of its namespace, and its own name.
    pub name: Vec<String>,
    pub schema: TableSchema,
    pub partition_by: Vec<PartitionTerm>,
    spec: PartitionSpec,
    last_id: i32,
}

impl NewTable {
    /// Is made for the first columns, and evolves for the others.
    pub(crate) fn take(&mut self, columns: &[Field], iceberg: &Iceberg, topic: &str) -> Result<(), String> {
        self.schema.fields = evolve(&self.schema.fields, columns, &mut self.last_id)?;
        if self.name.is_empty() {
            (self.name, self.partition_by) = (iceberg.table_of(topic), iceberg.partition_terms()?);
            self.spec = PartitionSpec::new(&self.partition_by, &self.schema.fields)
                .map_err(|cause| format!("the table {} cannot be made: {cause}", self.name.join(".")))?;
        } else {
            self.schema.id += 1;
        }
        Ok(())
    }

    pub(crate) fn layout(&self) -> TableLayout {
        TableLayout {
            uuid: "offline".into(),
            location: format!("{}/data", self.name.join("/")),
            name_suffix: String::new(),
            schema: json!(self.schema),
            partition_spec: json!(self.spec),
        }
    }
}
