//! The engine's `offline`, as this crate exported it before the two were split.

use std::collections::BTreeMap;
use std::io;

use s3sink_api::S3Sink;
use s3sink_api::report::{PartitionReport, Totals};
use s3sink_format::record::Chunk;
use s3sink_registry::Schemas;

pub struct Outcome {
    pub totals: Totals,
    pub partitions: Vec<PartitionReport>,
}

/// [`s3sink_engine::offline::run`] for one source of schemas, so that a caller's `Default::default()` has a type.
pub fn run(
    sink: &S3Sink,
    schemas: Schemas,
    partitions: BTreeMap<(String, i32), Vec<Chunk>>,
    write: impl FnMut(&str, &[u8]) -> io::Result<()>,
) -> io::Result<Outcome> {
    let outcome = s3sink_engine::offline::run(sink, schemas, Default::default(), partitions, write)?;
    Ok(Outcome { totals: outcome.totals, partitions: outcome.partitions })
}
