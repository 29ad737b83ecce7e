//! Avro object container files. Rows are datums already, so a block is just framed and compressed.

use std::io;
use std::sync::Arc;

use bytes::Bytes;

use super::schema_writer;
use crate::compression::{self, Codec, DEFLATE_END, exact_bytes, in_parallel};
use crate::datum::{push_bytes, push_long};
use crate::file_type::{BLOCK_BYTES, Encoder, FileType};
use crate::schema::{ColumnTypes, Schema, fingerprint};

pub const EXTENSION: &str = ".avro";

pub struct Avro {
    id: String,
    columns: Arc<ColumnTypes>,
    header: Bytes,
    sync_marker: [u8; 16],
    codec: Codec,
}

impl Avro {
    pub fn new(id: String, schema: &Schema, codec: Codec) -> Result<Self, String> {
        let text = schema_writer::write(schema)?;
        // Not random, so that the same records always make the same bytes.
        let sync_marker = fingerprint(text.as_bytes()).to_le_bytes();
        let codec_name = match codec {
            Codec::None => "null",
            Codec::Deflate { .. } => "deflate",
            Codec::Snappy => "snappy",
            Codec::Zstd { .. } => "zstandard",
        };
        let mut header = b"Obj\x01".to_vec();
        push_long(2, &mut header);
        for text in ["avro.schema", &text, "avro.codec", codec_name] {
            push_bytes(text.as_bytes(), &mut header);
        }
        header.push(0);
        header.extend(sync_marker);
        Ok(Self {
            id,
            columns: ColumnTypes::of(schema).into(),
            header: header.into_boxed_slice().into(),
            sync_marker,
            codec,
        })
    }
}

impl FileType for Avro {
    fn id(&self) -> &str {
        &self.id
    }

    fn extension(&self) -> &str {
        EXTENSION
    }

    fn block_bytes(&self) -> usize {
        BLOCK_BYTES
    }

    fn encoder(&self) -> Box<dyn Encoder> {
        Box::new(AvroEncoder { header: Some(self.header.clone()), sync_marker: self.sync_marker, codec: self.codec })
    }

    fn memory_bytes(&self) -> usize {
        self.header.len() + self.columns.memory_bytes()
    }

    fn columns(&self) -> Option<&Arc<ColumnTypes>> {
        Some(&self.columns)
    }
}

struct AvroEncoder {
    /// Until it is written.
    header: Option<Bytes>,
    sync_marker: [u8; 16],
    codec: Codec,
}

impl AvroEncoder {
    fn block(&self, rows: &[u8]) -> io::Result<Bytes> {
        exact_bytes(|block| {
            match self.codec {
                Codec::None => block.extend_from_slice(rows),
                Codec::Zstd { level } => compression::zstd(level, rows, block)?,
                Codec::Deflate { level } => {
                    compression::deflate(level, rows, block)?;
                    block.extend(DEFLATE_END);
                }
                Codec::Snappy => {
                    compression::snappy(rows, block)?;
                    block.extend(crc32fast::hash(rows).to_be_bytes());
                }
            }
            block.extend(self.sync_marker);
            Ok(())
        })
    }
}

impl Encoder for AvroEncoder {
    fn write(&mut self, rows: Vec<u8>, count: u64, out: &mut Vec<Bytes>) -> io::Result<()> {
        self.write_together(vec![(rows, count)], out)
    }

    fn write_together(&mut self, pieces: Vec<(Vec<u8>, u64)>, out: &mut Vec<Bytes>) -> io::Result<()> {
        for (block, &(_, count)) in in_parallel(&pieces, |rows| self.block(rows))?.into_iter().zip(&pieces) {
            let mut frame = Vec::new();
            push_long(count as i64, &mut frame);
            push_long((block.len() - self.sync_marker.len()) as i64, &mut frame);
            out.extend(self.header.take().into_iter().chain([frame.into(), block]));
        }
        Ok(())
    }

    fn end_block(&mut self, _last: bool, out: &mut Vec<Bytes>) -> io::Result<()> {
        out.extend(self.header.take());
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn fork(&self) -> Option<Box<dyn Encoder>> {
        (!matches!(self.codec, Codec::None)).then(|| Box::new(Self { header: None, ..*self }) as _)
    }

    fn join(&mut self, _fork: Box<dyn Encoder>, out: &mut Vec<Bytes>) -> io::Result<()> {
        self.end_block(false, out)
    }
}
