//! Reads objects back, to learn from their bytes which records they hold.

use std::error::Error;
use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use s3sink_testkit::parquet::parquet_rows;

/// What an object holds of each of its records.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Part {
    /// Or its dead letter.
    Value,
    Key,
    Headers,
}

pub struct Row {
    pub record: usize,
    /// Empty in a side file, and for a tombstone.
    pub value: Vec<u8>,
}

impl Part {
    pub fn of(key: &str) -> Self {
        if key.contains(".keys.") {
            Self::Key
        } else if key.contains(".headers.") {
            Self::Headers
        } else {
            Self::Value
        }
    }
}

pub fn is_dead_letters(key: &str) -> bool {
    key.contains("/_errors/")
}

pub fn rows(key: &str, mut body: &[u8]) -> Result<Vec<Row>, Box<dyn Error>> {
    let mut text = String::new();
    match key.rsplit('.').next() {
        Some("parquet") => {
            return parquet_rows(body.to_vec().into()).iter().map(|value| row(key, &value.to_string())).collect();
        }
        Some("gz") => flate2::read::GzDecoder::new(body).read_to_string(&mut text)?,
        Some("zst") => zstd::Decoder::new(body)?.read_to_string(&mut text)?,
        _ => body.read_to_string(&mut text)?,
    };
    text.lines().map(|line| row(key, line)).collect()
}

fn row(key: &str, line: &str) -> Result<Row, Box<dyn Error>> {
    if is_dead_letters(key) {
        let letter: serde_json::Value = serde_json::from_str(line)?;
        let bytes = |member: &str| STANDARD.decode(letter[member].as_str().unwrap_or_default());
        return Ok(Row { record: String::from_utf8(bytes("key")?)?.parse()?, value: bytes("value")? });
    }
    let (before, value) = match Part::of(key) {
        Part::Value => (r#"{"id":"#, line),
        Part::Key => ("\"", ""),
        Part::Headers => (r#"{"headers":[{"key":"id","value":""#, ""),
    };
    let digits = line.strip_prefix(before).and_then(|rest| rest.split([',', '"']).next());
    Ok(Row { record: digits.ok_or_else(|| format!("it holds {line}"))?.parse()?, value: value.into() })
}
