//! A snapshot's list of manifests.

use s3sink_format::avro_encoding::{push_bytes, push_long};

use super::container::{Reader, Writer};
use super::value::{Record, Value, list, optional, push_list, push_optional, record, required};

/// What a list says of one manifest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Manifest {
    pub path: String,
    pub bytes: i64,
    pub spec_id: i32,
    pub has_deletes: bool,
    pub sequence_number: i64,
    /// Of its live files. `i64::MAX` in a new manifest whose files are all new.
    pub min_sequence_number: i64,
    pub snapshot_id: i64,
    /// These two count what is added, existing and deleted.
    pub files: [i64; 3],
    pub rows: [i64; 3],
    pub partitions: Option<Vec<FieldSummary>>,
    pub key_metadata: Option<Vec<u8>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct FieldSummary {
    pub has_null: bool,
    pub has_nan: Option<bool>,
    pub bounds: [Option<Vec<u8>>; 2],
}

impl Manifest {
    pub fn live_files(&self) -> i64 {
        self.files[0].saturating_add(self.files[1])
    }

    fn read(mut fields: Record) -> Option<Self> {
        let summary = |summary: Value| {
            let mut fields = summary.record()?;
            let (has_null, has_nan) = (fields.take(509).boolean()?, fields.take(518).boolean());
            Some(FieldSummary { has_null, has_nan, bounds: [510, 511].map(|id| fields.take(id).bytes()) })
        };
        let (path, key_metadata) = (fields.take(500).text()?, fields.take(519).bytes());
        let partitions = fields.take(507).list(summary);
        let mut long = |id| fields.take(id).long();
        Some(Self {
            path,
            bytes: long(501)?,
            spec_id: long(502)?.try_into().ok()?,
            has_deletes: long(517).is_some_and(|content| content != 0),
            sequence_number: long(515).unwrap_or(0),
            min_sequence_number: long(516).unwrap_or(0),
            snapshot_id: long(503)?,
            files: [long(504)?, long(505)?, long(506)?],
            rows: [long(512)?, long(513)?, long(514)?],
            partitions,
            key_metadata,
        })
    }

    fn write(&self, out: &mut Vec<u8>) {
        push_bytes(self.path.as_bytes(), out);
        let Self { bytes, sequence_number, min_sequence_number, snapshot_id, .. } = *self;
        let numbers =
            [bytes, self.spec_id.into(), self.has_deletes.into(), sequence_number, min_sequence_number, snapshot_id];
        numbers.iter().chain(&self.files).chain(&self.rows).for_each(|&number| push_long(number, out));
        let push_summary = |summary: &FieldSummary, out: &mut Vec<u8>| {
            out.push(summary.has_null.into());
            push_optional(summary.has_nan, out, |has_nan, out| out.push(has_nan.into()));
            summary.bounds.iter().for_each(|bound| push_optional(bound.as_deref(), out, push_bytes));
        };
        push_optional(self.partitions.as_deref(), out, |summaries, out| push_list(summaries, out, push_summary));
        push_optional(self.key_metadata.as_deref(), out, push_bytes);
    }
}

/// A cause is phrased to follow the file's name.
pub fn read_list(file: &[u8]) -> Result<Vec<Manifest>, String> {
    let (mut reader, mut manifests) = (Reader::new(file)?, Vec::new());
    while let Some(fields) = reader.next_record()? {
        manifests.push(Manifest::read(fields).ok_or("lacks a field that format 2 requires")?);
    }
    Ok(manifests)
}

pub fn write_list(manifests: &[Manifest], snapshot_id: i64, parent_id: Option<i64>, sequence_number: i64) -> Vec<u8> {
    let summary = [
        required(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    let fields = [
        required(500, "manifest_path", "string"),
        required(501, "manifest_length", "long"),
        required(502, "partition_spec_id", "int"),
        required(517, "content", "int"),
        required(515, "sequence_number", "long"),
        required(516, "min_sequence_number", "long"),
        required(503, "added_snapshot_id", "long"),
        required(504, "added_files_count", "int"),
        required(505, "existing_files_count", "int"),
        required(506, "deleted_files_count", "int"),
        required(512, "added_rows_count", "long"),
        required(513, "existing_rows_count", "long"),
        required(514, "deleted_rows_count", "long"),
        optional(507, "partitions", list(508, record("r508", summary))),
        optional(519, "key_metadata", "bytes"),
    ];
    let metadata = [
        ("snapshot-id", snapshot_id.to_string()),
        ("parent-snapshot-id", parent_id.map_or("null".into(), |id| id.to_string())),
        ("sequence-number", sequence_number.to_string()),
    ];
    let mut writer = Writer::new(&record("manifest_file", fields), &metadata);
    manifests.iter().for_each(|manifest| writer.add(|out| manifest.write(out)));
    writer.finish()
}
