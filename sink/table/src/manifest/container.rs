//! Avro's container file, one block at a time.

use std::collections::HashMap;
use std::io::{Read, Write};

use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use s3sink_format::DatumReader;
use s3sink_format::avro_encoding::{push_bytes, push_long};

use super::value::{Record, Shape, Value};

const MAGIC: &[u8] = b"Obj\x01";
const SYNC: [u8; 16] = *b"\x9c\x1f\xe3s3sink\x07\xb5\xd2\x48\xfa\x66\x81";
const BLOCK_BYTES: usize = 256 << 10;
/// Java's blocks have 64 kB, and PyIceberg writes a whole manifest as one.
const MOST_BLOCK_BYTES: usize = 16 << 20;

pub struct Reader<'a> {
    rest: DatumReader<'a>,
    shape: Shape,
    codec: &'a [u8],
    block: Vec<u8>,
    read_bytes: usize,
    records_left: i64,
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a [u8]) -> Result<Self, String> {
        let mut rest = DatumReader(file.strip_prefix(MAGIC).ok_or("is not an Avro file")?);
        let mut header = HashMap::new();
        rest.items(|input, _| {
            header.insert(input.bytes()?, input.bytes()?);
            Ok(())
        })?;
        rest.take(SYNC.len())?;
        let shape = Shape::of(&String::from_utf8_lossy(header.get(&b"avro.schema"[..]).ok_or("has no schema")?))?;
        let codec = header.get(&b"avro.codec"[..]).copied().unwrap_or(b"null");
        Ok(Self { rest, shape, codec, block: Vec::new(), read_bytes: 0, records_left: 0 })
    }

    pub fn next_record(&mut self) -> Result<Option<Record>, String> {
        while self.records_left <= 0 {
            if self.rest.0.is_empty() {
                return Ok(None);
            }
            self.records_left = self.rest.long()?;
            let stored = self.rest.bytes()?;
            (self.block, self.read_bytes) = (decompress(self.codec, stored)?, 0);
            self.rest.take(SYNC.len())?;
        }
        let mut input = DatumReader(&self.block[self.read_bytes..]);
        let value = self.shape.read(&mut input)?;
        (self.read_bytes, self.records_left) = (self.block.len() - input.0.len(), self.records_left - 1);
        match value {
            Value::Record(record) => Ok(Some(record)),
            _ => Err("does not hold records".into()),
        }
    }
}

fn decompress(codec: &[u8], stored: &[u8]) -> Result<Vec<u8>, String> {
    let too_large = || format!("has a block of more than {} MiB", MOST_BLOCK_BYTES >> 20);
    let damaged = |error: &dyn std::fmt::Display| format!("has a damaged block: {error}");
    let reader: Box<dyn Read> = match codec {
        b"null" => Box::new(stored),
        b"deflate" => Box::new(DeflateDecoder::new(stored)),
        b"zstandard" => Box::new(zstd::Decoder::with_buffer(stored).map_err(|error| damaged(&error))?),
        b"snappy" => {
            let without_checksum = &stored[..stored.len().saturating_sub(size_of::<u32>())];
            if snap::raw::decompress_len(without_checksum).is_ok_and(|length| length > MOST_BLOCK_BYTES) {
                return Err(too_large());
            }
            return snap::raw::Decoder::new().decompress_vec(without_checksum).map_err(|error| damaged(&error));
        }
        other => {
            return Err(format!("has the codec {:.20}, which the sink cannot read", other.escape_ascii().to_string()));
        }
    };
    let mut block = Vec::new();
    reader.take(MOST_BLOCK_BYTES as u64 + 1).read_to_end(&mut block).map_err(|error| damaged(&error))?;
    if block.len() > MOST_BLOCK_BYTES { Err(too_large()) } else { Ok(block) }
}

pub struct Writer {
    file: Vec<u8>,
    block: Vec<u8>,
    records: i64,
}

impl Writer {
    pub fn new(schema: &serde_json::Value, metadata: &[(&str, String)]) -> Self {
        let own =
            [("avro.schema", schema.to_string()), ("avro.codec", "deflate".into()), ("format-version", "2".into())];
        let mut file = MAGIC.to_vec();
        push_long((own.len() + metadata.len()) as i64, &mut file);
        for (name, value) in own.iter().chain(metadata) {
            push_bytes(name.as_bytes(), &mut file);
            push_bytes(value.as_bytes(), &mut file);
        }
        push_long(0, &mut file);
        file.extend(SYNC);
        Self { file, block: Vec::new(), records: 0 }
    }

    pub fn add(&mut self, write_record: impl FnOnce(&mut Vec<u8>)) {
        write_record(&mut self.block);
        self.records += 1;
        if self.block.len() >= BLOCK_BYTES {
            self.end_block();
        }
    }

    /// Without the open block.
    pub fn bytes(&self) -> usize {
        self.file.len()
    }

    pub fn finish(mut self) -> Vec<u8> {
        if self.records > 0 {
            self.end_block();
        }
        self.file
    }

    fn end_block(&mut self) {
        let mut encoder = DeflateEncoder::new(Vec::new(), Compression::new(3));
        let stored = encoder.write_all(&self.block).and_then(|()| encoder.finish()).expect("memory can be written");
        push_long(std::mem::take(&mut self.records), &mut self.file);
        push_bytes(&stored, &mut self.file);
        self.file.extend(SYNC);
        self.block.clear();
    }
}
