//! What the engine knows of an output format.
//!
//! To add an output format:
//!
//! 1. Give it a module beside `avro` and `parquet` that implements [`FileType`] and [`Encoder`]. A typed format gets
//!    its rows as datums.
//! 2. Add it to `OutputFormat` in `s3sink-api`, with the codecs that it allows, and to the one in `s3sink-ledger`.
//! 3. Follow the compiler to each `match` on `OutputFormat`. In this crate they are all in `pipeline`.

use std::any::Any;
use std::io;
use std::sync::Arc;

use bytes::Bytes;

use crate::schema::ColumnTypes;

/// The raw size of a block that is compressed as a whole. Smaller blocks compress markedly worse; larger ones
/// gain little.
pub const BLOCK_BYTES: usize = 1 << 20;

/// A kind of object. A batch has one object for each folder and [`FileType::id`].
pub trait FileType: Send + Sync {
    /// Stable across processes and releases; empty when there is no schema.
    fn id(&self) -> &str;
    fn extension(&self) -> &str;
    /// How many raw bytes to gather before encoding them.
    fn block_bytes(&self) -> usize;
    fn encoder(&self) -> Box<dyn Encoder>;
    /// What it keeps of its schema.
    fn memory_bytes(&self) -> usize {
        0
    }
    /// `None` if it has no schema.
    fn columns(&self) -> Option<&Arc<ColumnTypes>> {
        None
    }
}

/// Turns raw rows into the bytes of one object. Between blocks it holds only what the end of the file needs.
pub trait Encoder: Any + Send + Sync {
    /// Takes about 1 MiB of whole rows. A block is one or more calls.
    fn write(&mut self, rows: Vec<u8>, count: u64, out: &mut Vec<Bytes>) -> io::Result<()>;
    /// Stores the same rows as a `write` of each piece, but may take a thread for each.
    fn write_together(&mut self, pieces: Vec<(Vec<u8>, u64)>, out: &mut Vec<Bytes>) -> io::Result<()> {
        pieces.into_iter().try_for_each(|(rows, count)| self.write(rows, count, out))
    }
    /// Ends the block, which may be empty, and with `last` the file.
    fn end_block(&mut self, last: bool, out: &mut Vec<Bytes>) -> io::Result<()>;
    /// What is held between blocks.
    fn memory_bytes(&self) -> usize;
    /// An encoder for one later block of this file, for another thread. `None` if there is too little work in that.
    fn fork(&self) -> Option<Box<dyn Encoder>> {
        None
    }
    /// Takes the block that a fork has ended as the file's next. What the fork wrote must follow `out`.
    fn join(&mut self, _fork: Box<dyn Encoder>, _out: &mut Vec<Bytes>) -> io::Result<()> {
        Err(io::Error::other("the format has no forks"))
    }
}

pub(crate) fn downcast<E: Encoder>(fork: Box<dyn Encoder>) -> io::Result<Box<E>> {
    (fork as Box<dyn Any>).downcast().map_err(|_| io::Error::other("the block is of another format"))
}
