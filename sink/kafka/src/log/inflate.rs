//! Kafka's four codecs, as streams.

use std::io::{self, BufRead, BufReader, Read};

use zstd::zstd_safe::{DCtx, ResetDirective};

use super::{Halt, MAX_BYTES, damaged};

pub const LZ4: u8 = 3;
const BUFFER_BYTES: usize = 64 << 10;
/// Begins the framing of Java's producer. Two version numbers follow.
const SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";
const SNAPPY_HEADER_BYTES: usize = 16;

#[derive(Default)]
pub struct Inflater {
    zstd: DCtx<'static>,
}

impl Inflater {
    pub fn open<'a>(&'a mut self, codec: u8, bytes: &'a [u8]) -> Result<Box<dyn BufRead + 'a>, Halt> {
        // The buffer is zeroed for each batch, and some producers send one record in each.
        let buffer_bytes = (8 * bytes.len()).clamp(1_024, BUFFER_BYTES);
        Ok(match codec {
            0 => Box::new(bytes),
            1 => Box::new(BufReader::with_capacity(buffer_bytes, flate2::bufread::MultiGzDecoder::new(bytes))),
            2 => Box::new(Snappy { is_framed: bytes.starts_with(SNAPPY_MAGIC), rest: bytes, block: Vec::new(), at: 0 }),
            LZ4 => Box::new(lz4_flex::frame::FrameDecoder::new(bytes)),
            4 => {
                // The last batch may have been left halfway.
                self.zstd.reset(ResetDirective::SessionOnly).map_err(|_| damaged("cannot be inflated"))?;
                let decoder = zstd::stream::read::Decoder::with_context(bytes, &mut self.zstd);
                Box::new(BufReader::with_capacity(buffer_bytes, decoder))
            }
            _ => return Err(damaged(format_args!("has the unknown codec {codec}"))),
        })
    }
}

/// Java's blocks of 32 KiB, or the one block that librdkafka makes of a batch. A block inflates at most 22-fold.
struct Snappy<'a> {
    is_framed: bool,
    rest: &'a [u8],
    block: Vec<u8>,
    at: usize,
}

impl<'a> Snappy<'a> {
    fn next_block(&mut self) -> Option<&'a [u8]> {
        if !self.is_framed {
            return Some(std::mem::take(&mut self.rest));
        }
        let length = u32::from_be_bytes(*self.rest.split_off(..4)?.first_chunk()?);
        self.rest.split_off(..length as usize)
    }
}

impl BufRead for Snappy<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.at == self.block.len() && !self.rest.is_empty() {
            if self.is_framed && self.rest.starts_with(SNAPPY_MAGIC) {
                self.rest.split_off(..SNAPPY_HEADER_BYTES).ok_or(io::ErrorKind::UnexpectedEof)?;
                continue;
            }
            let compressed = self.next_block().ok_or(io::ErrorKind::UnexpectedEof)?;
            let length = snap::raw::decompress_len(compressed)?;
            if length > MAX_BYTES.min(22 * compressed.len()) {
                return Err(io::Error::other(format!("a block of Snappy claims to have {length} bytes")));
            }
            self.block.resize(length, 0);
            self.at = 0;
            snap::raw::Decoder::new().decompress(compressed, &mut self.block)?;
        }
        Ok(&self.block[self.at..])
    }

    fn consume(&mut self, bytes: usize) {
        self.at += bytes;
    }
}

impl Read for Snappy<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let bytes = self.fill_buf()?.read(out)?;
        self.consume(bytes);
        Ok(bytes)
    }
}
