//! The codecs. Compressors belong to threads, not to objects, so that an open object costs next to nothing.
//!
//! `docs/architecture.md` lists the steps to add one.

#[cfg(feature = "isal")]
mod isal;

use std::cell::RefCell;
use std::io::{self, Cursor};

use bytes::Bytes;
use s3sink_api::layout::Layout;
use s3sink_api::spec::Compression;

use crate::file_type::BLOCK_BYTES;
use crate::parallel;

/// Deflate, no name, no time, an unknown system.
pub const GZIP_HEADER: [u8; 10] = [0x1F, 0x8B, 8, 0, 0, 0, 0, 0, 0, 0xFF];
/// An empty block marked final.
pub const DEFLATE_END: [u8; 2] = [3, 0];
/// A scratch buffer that a rare huge record has grown past this is given back.
const MAX_KEPT_SCRATCH_BYTES: usize = 3 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Codec {
    None,
    /// As gzip, except in Avro.
    Deflate {
        level: i32,
    },
    Snappy,
    Zstd {
        level: i32,
    },
}

impl Codec {
    pub fn of(layout: &Layout) -> Self {
        let level = layout.compression_level.unwrap_or(1);
        match layout.compression {
            Compression::None => Self::None,
            Compression::Gzip | Compression::Deflate => Self::Deflate { level },
            Compression::Snappy => Self::Snappy,
            Compression::Zstd => Self::Zstd { level },
        }
    }
}

thread_local! {
    static SCRATCH: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
    static ZLIB: RefCell<Option<(i32, flate2::Compress)>> = const { RefCell::new(None) };
    static SNAPPY: RefCell<snap::raw::Encoder> = RefCell::new(snap::raw::Encoder::new());
    static ZSTD: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
}

/// What `fill` writes, in an allocation of exactly that size.
pub fn exact_bytes(fill: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> io::Result<Bytes> {
    let mut scratch = SCRATCH.take();
    scratch.clear();
    fill(&mut scratch)?;
    if scratch.capacity() > MAX_KEPT_SCRATCH_BYTES {
        return Ok(scratch.into_boxed_slice().into());
    }
    let bytes = Bytes::copy_from_slice(&scratch);
    SCRATCH.set(scratch);
    Ok(bytes)
}

/// What `compress` makes of each piece's rows. It may take a thread for each.
pub fn in_parallel<T: Send>(
    pieces: &[(Vec<u8>, u64)],
    compress: impl Fn(&[u8]) -> io::Result<T> + Sync,
) -> io::Result<Vec<T>> {
    parallel::map(parallel::threads_for_pieces(pieces), pieces.iter(), |(rows, _)| compress(rows)).into_iter().collect()
}

/// Appends deflate blocks that can follow, and be followed by, any others. [`DEFLATE_END`] ends the stream.
pub fn deflate(level: i32, input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    if input.is_empty() {
        return Ok(());
    }
    #[cfg(feature = "isal")]
    if level == 1 {
        return isal::deflate(input, out);
    }
    deflate_with_zlib(level, input, out)
}

fn deflate_with_zlib(level: i32, input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    // Level 2 compresses as well as ISA-L does. Level 1 would give objects about a third larger.
    let level = level.max(2);
    ZLIB.with_borrow_mut(|held| {
        if held.as_ref().is_some_and(|(held_level, _)| *held_level != level) {
            *held = None;
        }
        let (_, deflater) =
            held.get_or_insert_with(|| (level, flate2::Compress::new(flate2::Compression::new(level as u32), false)));
        deflater.reset();
        loop {
            let rest = &input[deflater.total_in() as usize..];
            out.reserve(rest.len() / 2 + 1024);
            deflater.compress_vec(rest, out, flate2::FlushCompress::Sync)?;
            if out.len() < out.capacity() && deflater.total_in() as usize == input.len() {
                return Ok(());
            }
        }
    })
}

/// Ends the deflate stream and the gzip member, whose content has this checksum and length.
pub fn push_gzip_end(crc: u32, length: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(&DEFLATE_END);
    out.extend_from_slice(&crc.to_le_bytes());
    out.extend_from_slice(&(length as u32).to_le_bytes());
}

/// Appends one raw block.
pub fn snappy(input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    let start = out.len();
    out.resize(start + snap::raw::max_compress_len(input.len()), 0);
    let length = SNAPPY.with_borrow_mut(|encoder| encoder.compress(input, &mut out[start..]))?;
    out.truncate(start + length);
    Ok(())
}

/// Appends one frame.
pub fn zstd(level: i32, input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
    out.reserve(zstd::zstd_safe::compress_bound(input.len()));
    let end = out.len() as u64;
    let mut cursor = Cursor::new(out);
    cursor.set_position(end);
    ZSTD.with_borrow_mut(|compressor| {
        compressor.set_parameter(zstd::zstd_safe::CParameter::CompressionLevel(level))?;
        // The tables grow with the window, and for a large record they would take tens of megabytes. Level 1 has a smaller one.
        compressor.set_parameter(zstd::zstd_safe::CParameter::WindowLog(if level > 1 {
            BLOCK_BYTES.ilog2()
        } else {
            0
        }))?;
        compressor.compress_to_buffer(input, &mut cursor).map(drop)
    })
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    /// A build of the whole workspace has the feature `isal`, so no other test asks zlib for level 1.
    #[test]
    fn without_isal_blocks_of_level_1_join_into_one_stream() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut content = Vec::new();
        let mut object = GZIP_HEADER.to_vec();
        for length in [1, 7, 300, 65_535, 65_536, 1 << 20] {
            // Noise outruns the room that is reserved for it.
            for bytes in [0..=0xFF, b'a'..=b'd', 0..=0] {
                let block: Vec<u8> = (0..length).map(|_| rng.u8(bytes.clone())).collect();
                let mut compressed = Vec::new();
                deflate_with_zlib(1, &block, &mut compressed).unwrap();
                object.extend(compressed);
                content.extend(block);
            }
        }
        push_gzip_end(crc32fast::hash(&content), content.len() as u64, &mut object);

        let mut rest = &object[..];
        let mut inflated = Vec::new();
        flate2::bufread::GzDecoder::new(&mut rest).read_to_end(&mut inflated).unwrap();
        assert!(rest.is_empty() && inflated == content);
    }
}
