//! Kafka's four codecs, as streams.

use std::io::{self, BufRead, BufReader, Read};

use s3sink_engine::limits::{Indivisible, MIB};
use zstd::zstd_safe::{DCtx, InBuffer, OutBuffer, ResetDirective, get_error_name};

use super::{Halt, MemoryLimit, damaged};

pub const LZ4: u8 = 3;
const BUFFER_BYTES: usize = 64 << 10;
/// Begins the framing of Java's producer. Two version numbers follow.
const SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";
const SNAPPY_HEADER_BYTES: usize = 16;
/// Whatever the memory limit, since several threads may each hold one.
const MAX_SNAPPY_BLOCK_BYTES: usize = 100_000_000;
/// Enough for the window of zstd's levels up to 19.
const KEPT_ZSTD_BYTES: usize = 10 * MIB;

pub struct Inflater {
    pub limit: MemoryLimit,
    zstd: DCtx<'static>,
}

impl Inflater {
    pub fn new(limit: MemoryLimit) -> Self {
        Self { limit, zstd: DCtx::default() }
    }

    /// Gives back what an unusual batch took.
    pub fn shrink(&mut self) {
        if self.zstd.sizeof() > KEPT_ZSTD_BYTES {
            self.zstd = DCtx::default();
        }
    }

    pub fn open<'a>(&'a mut self, codec: u8, bytes: &'a [u8]) -> Result<Box<dyn BufRead + 'a>, Halt> {
        // The buffer is zeroed for each batch, and some producers send one record in each.
        let buffer_bytes = (8 * bytes.len()).clamp(1_024, BUFFER_BYTES);
        let allowance = Allowance { limit: self.limit, stored_bytes: bytes.len() };
        Ok(match codec {
            0 => Box::new(bytes),
            1 => Box::new(BufReader::with_capacity(buffer_bytes, flate2::bufread::MultiGzDecoder::new(bytes))),
            2 => {
                let is_framed = bytes.starts_with(SNAPPY_MAGIC);
                Box::new(Snappy { allowance, is_framed, rest: bytes, block: Vec::new(), at: 0 })
            }
            LZ4 => Box::new(lz4_flex::frame::FrameDecoder::new(bytes)),
            4 => {
                // The last batch may have been left halfway.
                self.zstd.reset(ResetDirective::SessionOnly).map_err(|_| damaged("cannot be inflated"))?;
                let (context, input) = (&mut self.zstd, InBuffer::around(bytes));
                let decoder = Zstd { allowance, context, input, is_in_frame: false, inflated_bytes: 0 };
                Box::new(BufReader::with_capacity(buffer_bytes, decoder))
            }
            _ => return Err(damaged(format_args!("has the unknown codec {codec}"))),
        })
    }
}

/// A codec's memory counts with that of its batch.
struct Allowance {
    limit: MemoryLimit,
    stored_bytes: usize,
}

impl Allowance {
    fn check(&self, codec_bytes: usize) -> io::Result<()> {
        self.limit.check(Indivisible::ProducerBatch, self.stored_bytes + codec_bytes).map_err(io::Error::other)
    }
}

/// Its window, of up to 128 MiB, takes memory only as far as it has been filled.
struct Zstd<'a> {
    allowance: Allowance,
    context: &'a mut DCtx<'static>,
    input: InBuffer<'a>,
    is_in_frame: bool,
    inflated_bytes: usize,
}

impl Read for Zstd<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let mut output = OutBuffer::around(out);
        while output.pos() == 0 && (self.is_in_frame || self.input.pos < self.input.src.len()) {
            let had_input = self.input.pos < self.input.src.len();
            let wanted_bytes = self.context.decompress_stream(&mut output, &mut self.input);
            self.is_in_frame = wanted_bytes.map_err(|code| io::Error::other(get_error_name(code)))? > 0;
            if self.is_in_frame && !had_input && output.pos() == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        self.inflated_bytes += output.pos();
        // The refusal names the whole window, since the rest of the batch may fill it.
        if self.allowance.check(self.inflated_bytes).is_err() {
            self.allowance.check(self.context.sizeof())?;
        }
        Ok(output.pos())
    }
}

/// Java's blocks of 32 KiB, or the one block that librdkafka makes of a batch. A block inflates at most 22-fold.
struct Snappy<'a> {
    allowance: Allowance,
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
            if length > MAX_SNAPPY_BLOCK_BYTES.min(22 * compressed.len()) {
                return Err(io::Error::other(format!("a block of Snappy claims to have {length} bytes")));
            }
            self.allowance.check(length)?;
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
