//! Avro object container files. Rows are datums already, so a block is just framed and compressed.

use std::io;

use bytes::Bytes;

use super::compress::{self, Codec, DEFLATE_END, exact_bytes};
use super::datum::{push_bytes, push_long};
use super::lines::BLOCK_BYTES;
use crate::format::{Encoder, Shape};
use crate::schema::{Schema, avro_text, fingerprint};

pub const EXTENSION: &str = ".avro";

pub struct Avro {
    id: String,
    header: Bytes,
    sync_marker: [u8; 16],
    codec: Codec,
}

impl Avro {
    pub fn new(id: String, schema: &Schema, codec: Codec) -> Result<Self, String> {
        let text = avro_text::write(schema)?;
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
        Ok(Self { id, header: header.into_boxed_slice().into(), sync_marker, codec })
    }
}

impl Shape for Avro {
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
        self.header.len()
    }
}

struct AvroEncoder {
    /// Until it is written.
    header: Option<Bytes>,
    sync_marker: [u8; 16],
    codec: Codec,
}

impl Encoder for AvroEncoder {
    fn write(&mut self, rows: Vec<u8>, count: u64, out: &mut Vec<Bytes>) -> io::Result<()> {
        let block = exact_bytes(|block| {
            match self.codec {
                Codec::None => block.extend_from_slice(&rows),
                Codec::Zstd { level } => compress::zstd(level, &rows, block)?,
                Codec::Deflate { level } => {
                    compress::deflate(level, &rows, block)?;
                    block.extend(DEFLATE_END);
                }
                Codec::Snappy => {
                    compress::snappy(&rows, block)?;
                    block.extend(crc32fast::hash(&rows).to_be_bytes());
                }
            }
            block.extend(self.sync_marker);
            Ok(())
        })?;
        let mut frame = Vec::new();
        push_long(count as i64, &mut frame);
        push_long((block.len() - self.sync_marker.len()) as i64, &mut frame);
        out.extend(self.header.take().into_iter().chain([frame.into(), block]));
        Ok(())
    }

    fn end_block(&mut self, _last: bool, out: &mut Vec<Bytes>) -> io::Result<()> {
        out.extend(self.header.take());
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        size_of::<Self>()
    }
}
