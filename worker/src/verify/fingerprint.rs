//! A digest of an object's records that does not depend on how they were cut into blocks.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead, BufReader, Read};

use s3sink_api::layout::Layout;
use s3sink_api::spec::{Compression, OutputFormat};

use super::fingerprint_typed::{of_avro, of_parquet};

pub fn of_data(layout: &Layout, file: File) -> io::Result<u64> {
    match (layout.format, layout.compression) {
        (OutputFormat::Json | OutputFormat::Bytes, Compression::Gzip) => {
            of_bytes(flate2::read::MultiGzDecoder::new(file))
        }
        (OutputFormat::Json | OutputFormat::Bytes, Compression::Zstd) => of_bytes(zstd::Decoder::new(file)?),
        // Lines allow neither of the last two.
        (OutputFormat::Json | OutputFormat::Bytes, Compression::None | Compression::Deflate | Compression::Snappy) => {
            of_bytes(file)
        }
        (OutputFormat::Avro, compression) => of_avro(file, compression),
        (OutputFormat::Parquet, _) => of_parquet(file),
    }
}

/// Leaves out why each record was refused, since a later release may word that differently.
pub fn of_dead_letters(file: File) -> io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    for line in BufReader::new(file).lines() {
        let letter: serde_json::Value = serde_json::from_str(&line?)?;
        for name in ["topic", "partition", "offset", "timestamp", "key", "value", "headers"] {
            hasher.write(letter[name].to_string().as_bytes());
        }
    }
    Ok(hasher.finish())
}

fn of_bytes(mut reader: impl Read) -> io::Result<u64> {
    let (mut hasher, mut block) = (DefaultHasher::new(), Vec::new());
    // Blocks of one size, because a hasher may depend on how its input is cut.
    while reader.by_ref().take(64 << 10).read_to_end(&mut block)? > 0 {
        hasher.write(&block);
        block.clear();
    }
    Ok(hasher.finish())
}
