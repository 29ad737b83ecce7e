//! Objects that are just their rows, perhaps compressed: the Json and Bytes formats.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use s3sink_api::layout::Layout;
use s3sink_api::spec::OutputFormat;

use crate::compression::{self, Codec, GZIP_HEADER, exact_bytes, in_parallel};
use crate::file_type::{BLOCK_BYTES, Encoder, FileType, downcast};

/// Uncompressed JSON lines, for dead letters.
pub fn plain_lines() -> Arc<dyn FileType> {
    Arc::new(Lines::new(".json", Codec::None))
}

pub struct Lines {
    extension: String,
    codec: Codec,
}

impl Lines {
    pub fn of(layout: &Layout) -> Self {
        let usual = if layout.format == OutputFormat::Bytes { ".bin" } else { ".json" };
        Self::new(layout.extension.as_deref().unwrap_or(usual), Codec::of(layout))
    }

    pub fn new(plain_extension: &str, codec: Codec) -> Self {
        let suffix = match codec {
            Codec::Deflate { .. } => ".gz",
            Codec::Zstd { .. } => ".zst",
            // Validation keeps Snappy to Avro and Parquet.
            Codec::None | Codec::Snappy => "",
        };
        Self { extension: format!("{plain_extension}{suffix}"), codec }
    }
}

impl FileType for Lines {
    fn id(&self) -> &str {
        ""
    }

    fn extension(&self) -> &str {
        &self.extension
    }

    fn block_bytes(&self) -> usize {
        BLOCK_BYTES
    }

    fn encoder(&self) -> Box<dyn Encoder> {
        Box::new(LinesEncoder::new(self.codec))
    }
}

/// Gzip comes out as one member, because some readers stop after the first. Zstd is a frame for each write.
struct LinesEncoder {
    codec: Codec,
    begun: bool,
    crc: crc32fast::Hasher,
    raw_bytes: u64,
}

impl LinesEncoder {
    fn new(codec: Codec) -> Self {
        Self { codec, begun: false, crc: crc32fast::Hasher::new(), raw_bytes: 0 }
    }

    fn begin_gzip(&mut self, out: &mut Vec<Bytes>) {
        if !std::mem::replace(&mut self.begun, true) {
            out.push(Bytes::from_static(&GZIP_HEADER));
        }
    }
}

impl Encoder for LinesEncoder {
    fn write(&mut self, rows: Vec<u8>, count: u64, out: &mut Vec<Bytes>) -> io::Result<()> {
        self.write_together(vec![(rows, count)], out)
    }

    fn write_together(&mut self, pieces: Vec<(Vec<u8>, u64)>, out: &mut Vec<Bytes>) -> io::Result<()> {
        match self.codec {
            Codec::Zstd { level } => {
                out.extend(in_parallel(&pieces, |rows| exact_bytes(|block| compression::zstd(level, rows, block)))?);
            }
            Codec::Deflate { level } => {
                let deflate = |rows: &[u8]| {
                    let mut crc = crc32fast::Hasher::new();
                    crc.update(rows);
                    Ok((exact_bytes(|block| compression::deflate(level, rows, block))?, crc, rows.len() as u64))
                };
                for (block, crc, raw_bytes) in in_parallel(&pieces, deflate)? {
                    self.begin_gzip(out);
                    self.crc.combine(&crc);
                    self.raw_bytes += raw_bytes;
                    out.push(block);
                }
            }
            Codec::None | Codec::Snappy => {
                for (mut rows, _) in pieces {
                    // Blocks are charged by their length.
                    if rows.capacity() - rows.len() > rows.len() / 32 {
                        rows.shrink_to_fit();
                    }
                    out.push(rows.into());
                }
            }
        }
        Ok(())
    }

    fn end_block(&mut self, last: bool, out: &mut Vec<Bytes>) -> io::Result<()> {
        if last && matches!(self.codec, Codec::Deflate { .. }) {
            let mut end = Vec::new();
            self.begin_gzip(out);
            compression::push_gzip_end(self.crc.clone().finalize(), self.raw_bytes, &mut end);
            out.push(end.into());
        }
        Ok(())
    }

    fn memory_bytes(&self) -> usize {
        size_of::<Self>()
    }

    fn fork(&self) -> Option<Box<dyn Encoder>> {
        let fork = || Box::new(Self { begun: true, ..Self::new(self.codec) }) as _;
        (!matches!(self.codec, Codec::None)).then(fork)
    }

    fn join(&mut self, fork: Box<dyn Encoder>, out: &mut Vec<Bytes>) -> io::Result<()> {
        if matches!(self.codec, Codec::Deflate { .. }) {
            let fork = downcast::<Self>(fork)?;
            self.begin_gzip(out);
            self.crc.combine(&fork.crc);
            self.raw_bytes += fork.raw_bytes;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    fn blocks(rng: &mut fastrand::Rng) -> Vec<Vec<u8>> {
        let block = |rng: &mut fastrand::Rng| {
            let length = rng.choice([0, 1, 7, 300, 65_535, 65_536, 200_000]).unwrap();
            match rng.u8(..3) {
                0 => (0..length).map(|_| rng.u8(..)).collect(),
                1 => (0..length).map(|_| rng.u8(b'a'..b'e')).collect(),
                // ISA-L has a path of its own for runs of these two bytes.
                _ => vec![rng.choice([0, 0xFF]).unwrap(); length],
            }
        };
        (0..rng.usize(1..5)).map(|_| block(rng)).collect()
    }

    #[test]
    fn blocks_of_any_size_and_content_join_into_one_stream() {
        let gzip = [1, 2, 9].map(|level| Codec::Deflate { level });
        let codecs = [Codec::None, Codec::Zstd { level: 1 }, Codec::Zstd { level: 12 }].into_iter().chain(gzip);
        for (codec, seed) in codecs.flat_map(|codec| (0..40).map(move |seed| (codec, seed))) {
            let blocks = blocks(&mut fastrand::Rng::with_seed(seed));
            let (mut encoder, mut out) = (Lines::new(".bin", codec).encoder(), Vec::new());
            for block in &blocks {
                encoder.write(block.clone(), 1, &mut out).unwrap();
                encoder.end_block(false, &mut out).unwrap();
            }
            encoder.end_block(true, &mut out).unwrap();

            let object = out.concat();
            let (mut encoder, mut out) = (Lines::new(".bin", codec).encoder(), Vec::new());
            encoder.write_together(blocks.iter().map(|block| (block.clone(), 1)).collect(), &mut out).unwrap();
            encoder.end_block(true, &mut out).unwrap();
            assert!(out.concat() == object, "{codec:?}, seed {seed}: threads change the bytes");

            let (mut rest, mut content) = (&object[..], Vec::new());
            match codec {
                // This decoder reads only the first member.
                Codec::Deflate { .. } => flate2::bufread::GzDecoder::new(&mut rest).read_to_end(&mut content),
                Codec::Zstd { .. } => zstd::Decoder::with_buffer(&mut rest).unwrap().read_to_end(&mut content),
                _ => rest.read_to_end(&mut content),
            }
            .unwrap();
            assert!(rest.is_empty() && content == blocks.concat(), "{codec:?}, seed {seed}");
        }
    }
}
