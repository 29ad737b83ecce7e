//! A digest of each of an object's rows, which does not depend on its neighbours or on how they were cut into blocks.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Seek};

use s3sink_api::layout::Layout;
use s3sink_api::spec::{Compression, OutputFormat};
use s3sink_engine::buffer::DEAD_LETTER_SCHEMA;
use s3sink_format::side_files;

use super::fingerprint_typed::{of_avro, of_parquet};

const PIECE_BYTES: u64 = 64 << 10;

/// Is given each digest in turn.
pub type OnRow<'a> = &'a mut dyn FnMut(u64) -> io::Result<()>;

/// How an object's rows are found.
#[derive(Clone, Copy)]
pub enum Reading {
    DeadLetters,
    Lines(Compression, Cut),
    Avro(Compression),
    Parquet,
}

#[derive(Clone, Copy)]
pub enum Cut {
    /// After the separator's last byte. A value that has it too is several rows here, wherever it stands.
    After(u8),
    /// One partition's values with no separator are one long row.
    Nowhere,
    /// Those of several partitions cannot be told apart.
    EveryByte,
}

impl Reading {
    /// For an object with this `schema`, which several partitions may share.
    pub fn of(layout: &Layout, schema: &str, is_shared: bool) -> Self {
        if schema == DEAD_LETTER_SCHEMA {
            return Self::DeadLetters;
        }
        let of_side_file = side_files::layout_of(layout, schema);
        let Layout { format, compression, separator, .. } = of_side_file.as_ref().unwrap_or(layout);
        match (format, separator.as_deref().unwrap_or("\n").bytes().last()) {
            (OutputFormat::Avro, _) => Self::Avro(*compression),
            (OutputFormat::Parquet, _) => Self::Parquet,
            (OutputFormat::Json, _) => Self::Lines(*compression, Cut::After(b'\n')),
            (OutputFormat::Bytes, Some(last)) => Self::Lines(*compression, Cut::After(last)),
            (OutputFormat::Bytes, None) => {
                Self::Lines(*compression, if is_shared { Cut::EveryByte } else { Cut::Nowhere })
            }
        }
    }

    pub fn shows_order(self) -> bool {
        !matches!(self, Self::Lines(_, Cut::EveryByte))
    }

    pub fn rows(self, mut file: File, on_row: OnRow<'_>) -> io::Result<()> {
        file.rewind()?;
        match self {
            Self::DeadLetters => of_dead_letters(file, on_row),
            Self::Lines(Compression::Gzip, cut) => of_lines(flate2::read::MultiGzDecoder::new(file), cut, on_row),
            Self::Lines(Compression::Zstd, cut) => of_lines(zstd::Decoder::new(file)?, cut, on_row),
            // Lines allow neither of the last two.
            Self::Lines(Compression::None | Compression::Deflate | Compression::Snappy, cut) => {
                of_lines(file, cut, on_row)
            }
            Self::Avro(compression) => of_avro(file, compression, on_row),
            Self::Parquet => of_parquet(file, on_row),
        }
    }
}

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Leaves out why each record was refused, since a later release may word that differently.
fn of_dead_letters(file: File, on_row: OnRow<'_>) -> io::Result<()> {
    for line in BufReader::new(file).lines() {
        let letter: serde_json::Value = serde_json::from_str(&line?)?;
        let members = ["topic", "partition", "offset", "timestamp", "key", "value", "headers"];
        on_row(digest(members.map(|name| letter[name].to_string())))?;
    }
    Ok(())
}

fn of_lines(reader: impl Read, cut: Cut, on_row: OnRow<'_>) -> io::Result<()> {
    let (mut reader, mut piece, mut row) = (BufReader::new(reader), Vec::new(), None);
    loop {
        piece.clear();
        let mut limited = reader.by_ref().take(PIECE_BYTES);
        match cut {
            Cut::After(last) => limited.read_until(last, &mut piece)?,
            Cut::Nowhere | Cut::EveryByte => limited.read_to_end(&mut piece)?,
        };
        match cut {
            _ if piece.is_empty() => return row.map_or(Ok(()), on_row),
            Cut::After(last) if piece.ends_with(&[last]) => on_row(digest((row.take(), &piece)))?,
            Cut::After(_) | Cut::Nowhere => row = Some(digest((row, &piece))),
            Cut::EveryByte => piece.iter().try_for_each(|byte| on_row(digest(byte)))?,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::io::Write;

    use s3sink_api::S3Sink;
    use s3sink_format::NoRegistry;
    use s3sink_format::record::{Chunk, Record};
    use serde_json::{Value, json};

    use super::*;

    /// The digests of the one object that a worker makes of these values.
    fn digests(spec: &Value, values: &[String]) -> Vec<u64> {
        let mut spec = spec.clone();
        (spec["kafka"], spec["s3"]) =
            (json!({"bootstrapServers": ["kafka:9092"], "topics": ["a"]}), json!({"bucket": "lake"}));
        let (sink, mut chunk) = (S3Sink::new("a", serde_json::from_value(spec).unwrap()), Chunk::default());
        for (offset, value) in (0..).zip(values) {
            chunk.push(&Record { offset, value: Some(value.as_bytes()), ..Record::default() });
        }
        let (mut file, mut rows) = (tempfile::tempfile().unwrap(), Vec::new());
        let partitions = [(("a".to_owned(), 0), vec![chunk])].into();
        s3sink_engine::offline::run(&sink, NoRegistry, Default::default(), partitions, |_, body| file.write_all(body))
            .unwrap();
        let mut add = |row| {
            rows.push(row);
            Ok(())
        };
        Reading::of(&Layout::of(&sink.spec), "", false).rows(file, &mut add).unwrap();
        rows
    }

    #[test]
    fn a_row_has_a_digest_of_its_own_whatever_its_neighbours_in_every_format() {
        let odd = [r#"{}"#, r#"{"tags":[]}"#, r#"{"tags":[null]}"#, r#"{"tags":["a","b"]}"#, r#"{"tags":["b","a"]}"#];
        let mut values = Vec::from_iter(odd.map(str::to_owned));
        values.push(json!({"tags": ["long".repeat(50_000)]}).to_string());
        values.extend((0..3_000).map(|n| json!({"n": n, "tags": vec!["t"; n % 4]}).to_string()));
        let columns = json!([{"name": "n", "type": "bigint"}, {"name": "tags", "type": "array<string>"}]);
        for spec in [
            json!({"output": {"compression": "Gzip"}}),
            json!({"input": {"value": {"format": "Bytes"}}, "output": {"format": "Bytes", "separator": "<>"}}),
            json!({"output": {"format": "Avro", "compression": "Snappy", "columns": columns}}),
            json!({"output": {"format": "Parquet", "compression": "Zstd", "columns": columns}}),
        ] {
            let whole = digests(&spec, &values);
            assert_eq!((whole.len(), BTreeSet::from_iter(&whole).len()), (values.len(), values.len()), "{spec}");
            let parts = [&values[..2], &values[2..1_500], &values[1_500..]].map(|part| digests(&spec, part));
            assert!(whole == parts.concat(), "{spec}");
        }
    }

    #[test]
    fn one_partition_with_no_separator_is_compared_in_order() {
        let spec = json!({"input": {"value": {"format": "Bytes"}}, "output": {"format": "Bytes", "separator": ""}});
        let of = |values: [&str; 2]| digests(&spec, &values.map(str::to_owned));
        assert_eq!(of(["ab", "c"]), of(["a", "bc"]));
        assert_ne!(of(["ab", "c"]), of(["c", "ab"]));
    }
}
