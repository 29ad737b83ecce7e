//! Reads the files that a user names on the command line.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use s3sink_api::S3Sink;

const LONGEST_TEXT_BYTES: u64 = 8 << 20;

/// Reads and validates the sink in a file, or on standard input for `-`.
pub fn read_sink(path: &Path) -> Result<S3Sink> {
    let sink = S3Sink::from_text(&read_text(path)?).with_context(|| path.display().to_string())?;
    sink.validate().with_context(|| path.display().to_string())?;
    Ok(sink)
}

/// Reads a small text file, or standard input for `-`, without its byte-order mark.
pub fn read_text(path: &Path) -> Result<String> {
    let read = || -> Result<String> {
        let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        source.take(LONGEST_TEXT_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= LONGEST_TEXT_BYTES, "it is larger than 8Mi; check that this is the right file");
        decode(&bytes)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// PowerShell's `>` writes UTF-16, which kubectl reads too.
pub fn decode(bytes: &[u8]) -> Result<String> {
    let utf16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok().filter(|_| rest.is_empty())
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    let Some(text) = text else { bail!("it is not UTF-8 or UTF-16 text; save it as UTF-8") };
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_read_in_the_encodings_that_kubectl_reads() {
        let units = || "\u{feff}é: 1".encode_utf16();
        for bytes in [
            "é: 1".into(),
            "\u{feff}é: 1".into(),
            units().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
            units().flat_map(u16::to_be_bytes).collect(),
        ] {
            assert_eq!(decode(&bytes).unwrap(), "é: 1");
        }
        assert!(decode(b"\xe9: 1").is_err());
    }
}
