//! The way of a row into an Iceberg table: its columns, its partition, and the Parquet that readers of tables expect.
//!
//! A batch is written for the table as it was when the batch opened. A row that needs other columns waits until the
//! table has them, and goes into the next batch.

mod evolve;
mod file;
mod partition;
mod partition_value;
mod project;
mod shape;
#[cfg(test)]
mod tests;
mod types;

use std::sync::Arc;

use parking_lot::Mutex;
use s3sink_api::layout::{Layout, TableLayout};
use serde::Deserialize;

pub use self::evolve::evolve;
pub use self::partition::{PartitionField, PartitionSpec, Partitioning};
pub use self::partition_value::Scalar;
pub(crate) use self::project::{Projected, Projection};
use self::shape::Shape;
pub use self::types::{Field, TableSchema, Type};
use crate::compression::Codec;
use crate::error::DecodeError;
use crate::file_type::FileType;
pub use crate::parquet::{ColumnSummary, Footer, Merger, RowGroup, decimal_width};
use crate::schema::Schema;

/// The columns that some row needs, with no ids.
pub type Columns = Arc<[Field]>;

/// Whether batches can be written for this table. A cause is phrased to follow "as".
pub fn check(table: &TableLayout, layout: &Layout) -> Result<(), String> {
    Table::new(table, Codec::of(layout)).map(drop)
}

/// A compiled [`TableLayout`].
pub(crate) struct Table {
    /// `None` while the table does not exist.
    pub file_type: Option<Arc<dyn FileType>>,
    pub partitioning: Partitioning,
    fields: Vec<Field>,
    /// Unset for a replay, which must not wait for anything.
    pub may_evolve: bool,
    /// Those of the first row that had to wait.
    pub lacking: Mutex<Option<Columns>>,
}

/// How the rows of one schema go into the table.
pub(crate) enum Fit {
    Now(Projection),
    Lacks(Columns),
}

impl Table {
    pub fn new(layout: &TableLayout, codec: Codec) -> Result<Self, String> {
        let mut table = Self {
            file_type: None,
            partitioning: Partitioning::default(),
            fields: Vec::new(),
            may_evolve: true,
            lacking: Mutex::default(),
        };
        if *layout != TableLayout::default() {
            let schema = TableSchema::deserialize(&layout.schema)
                .map_err(|error| format!("its schema is not valid: {error}"))?;
            let spec = PartitionSpec::deserialize(&layout.partition_spec)
                .map_err(|error| format!("its partitions are not valid: {error}"))?;
            let stored = file::storable(&schema.fields)?;
            table.partitioning = Partitioning::new(&spec, &stored)?;
            table.file_type = Some(Arc::new(file::file_type(schema.id, &stored, codec, &layout.name_suffix)?));
            table.fields = schema.fields;
        }
        Ok(table)
    }

    /// The cause is phrased to follow "has a schema that".
    pub fn fit(&self, schema: Arc<Schema>) -> Result<Fit, String> {
        let shape = Shape::of_row(&schema)?;
        let columns = shape.columns(&schema);
        let evolved = evolve(&self.fields, &columns, &mut 0)?;
        evolved[self.fields.len()..].iter().try_for_each(|column| self.partitioning.check_new_column(&column.name))?;
        // Before any column is asked for, since a row that cannot be stored must not change the table.
        let projection = Projection::new(schema, &shape, &file::storable(&evolved)?)?;
        Ok(if evolved == self.fields { Fit::Now(projection) } else { Fit::Lacks(columns.into()) })
    }

    #[cold]
    pub fn wait_for(&self, columns: &Columns) -> DecodeError {
        if !self.may_evolve {
            return "has columns that the table lacked".into();
        }
        self.lacking.lock().get_or_insert_with(|| columns.clone());
        DecodeError::Wait(None)
    }
}
