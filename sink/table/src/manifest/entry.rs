//! One file, as a manifest lists it.

use s3sink_format::avro_encoding::{push_bytes, push_long};
use s3sink_format::table::{PartitionField, Scalar};
use serde_json::{Value as Json, json};

use super::container::Reader;
use super::list::Manifest;
use super::partition;
use super::value::{Record, Value, list, optional, push_list, push_optional, record, required};

/// Each with its id, and that of its keys. The id of its values is the next.
const COUNTS: [(&str, i32, i32); 4] = [
    ("column_sizes", 108, 117),
    ("value_counts", 109, 119),
    ("null_value_counts", 110, 121),
    ("nan_value_counts", 137, 138),
];
const BOUNDS: [(&str, i32, i32); 2] = [("lower_bounds", 125, 126), ("upper_bounds", 128, 129)];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Existing = 0,
    Added = 1,
    Deleted = 2,
}

/// What is `None` comes from the snapshot that adds the manifest. So a commit that is tried again can use the same one.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub status: Status,
    pub snapshot_id: Option<i64>,
    pub sequence_number: Option<i64>,
    pub file_sequence_number: Option<i64>,
    pub file: DataFile,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DataFile {
    pub path: String,
    pub format: String,
    pub partition: Vec<Option<Scalar<'static>>>,
    pub rows: i64,
    pub bytes: i64,
    /// By field id: bytes, values, nulls and NaNs.
    pub counts: [Vec<(i64, i64)>; 4],
    /// By field id: the lower and the upper.
    pub bounds: [Vec<(i64, Vec<u8>)>; 2],
    pub key_metadata: Option<Vec<u8>>,
    pub split_offsets: Option<Vec<i64>>,
    pub sort_order_id: Option<i64>,
}

/// With all that they inherit filled in. A cause is phrased to follow the file's name.
pub fn read_entries(file: &[u8], manifest: &Manifest) -> Result<impl Iterator<Item = Result<Entry, String>>, String> {
    let mut reader = Reader::new(file)?;
    let read = |fields| Entry::read(fields, manifest).ok_or_else(|| "lacks a field that format 2 requires".to_owned());
    Ok(std::iter::from_fn(move || reader.next_record().transpose()).map(move |fields| fields.and_then(read)))
}

impl Entry {
    pub fn added(file: DataFile) -> Self {
        Self { status: Status::Added, snapshot_id: None, sequence_number: None, file_sequence_number: None, file }
    }

    pub fn is_live(&self) -> bool {
        self.status != Status::Deleted
    }

    fn read(mut fields: Record, manifest: &Manifest) -> Option<Self> {
        let status =
            *[Status::Existing, Status::Added, Status::Deleted].get(usize::try_from(fields.take(0).long()?).ok()?)?;
        // In a manifest of format 1, all have the number 0.
        let inherited = Some(manifest.sequence_number).filter(|&number| status == Status::Added || number == 0);
        let mut file = fields.take(2).record()?;
        Some(Self {
            status,
            snapshot_id: fields.take(1).long().or(Some(manifest.snapshot_id)),
            sequence_number: fields.take(3).long().or(inherited),
            file_sequence_number: fields.take(4).long().or(inherited),
            file: DataFile {
                path: file.take(100).text()?,
                format: file.take(101).text()?,
                partition: file
                    .take(102)
                    .record()
                    .into_iter()
                    .flat_map(Record::into_values)
                    .map(Value::scalar)
                    .collect(),
                rows: file.take(103).long()?,
                bytes: file.take(104).long()?,
                counts: COUNTS.map(|(_, id, _)| file.take(id).map(Value::long)),
                bounds: BOUNDS.map(|(_, id, _)| file.take(id).map(Value::bytes)),
                key_metadata: file.take(131).bytes(),
                split_offsets: file.take(132).list(Value::long),
                sort_order_id: file.take(140).long(),
            },
        })
    }

    /// For a file of data, whose partition [`partition::fits`].
    pub(super) fn write(&self, partition: &[PartitionField], out: &mut Vec<u8>) {
        push_long(self.status as i64, out);
        for number in [self.snapshot_id, self.sequence_number, self.file_sequence_number] {
            push_optional(number, out, push_long);
        }
        let file = &self.file;
        push_long(0, out);
        push_bytes(file.path.as_bytes(), out);
        push_bytes(file.format.as_bytes(), out);
        for (field, value) in partition.iter().zip(&file.partition) {
            push_optional(value.as_ref(), out, |value, out| partition::push(&field.kind, value, out));
        }
        push_long(file.rows, out);
        push_long(file.bytes, out);
        file.counts.iter().for_each(|counts| push_map(counts, out, |&count, out| push_long(count, out)));
        file.bounds.iter().for_each(|bounds| push_map(bounds, out, |bound, out| push_bytes(bound, out)));
        push_optional(file.key_metadata.as_deref(), out, push_bytes);
        push_optional(file.split_offsets.as_deref(), out, |all, out| {
            push_list(all, out, |&offset, out| push_long(offset, out))
        });
        // No equality ids.
        push_long(0, out);
        push_optional(file.sort_order_id, out, push_long);
    }

    pub(super) fn schema(partition: &[PartitionField]) -> Json {
        let map = |(name, id, key_id): (&str, i32, i32), kind: &str| {
            let pair = record(
                &format!("k{key_id}_v{}", key_id + 1),
                [required(key_id, "key", "int"), required(key_id + 1, "value", kind)],
            );
            optional(id, name, json!({"type": "array", "items": pair, "logicalType": "map"}))
        };
        let mut file = vec![
            required(134, "content", "int"),
            required(100, "file_path", "string"),
            required(101, "file_format", "string"),
            required(102, "partition", record("r102", partition.iter().map(partition::avro_field))),
            required(103, "record_count", "long"),
            required(104, "file_size_in_bytes", "long"),
        ];
        file.extend(COUNTS.map(|field| map(field, "long")));
        file.extend(BOUNDS.map(|field| map(field, "bytes")));
        file.extend([
            optional(131, "key_metadata", "bytes"),
            optional(132, "split_offsets", list(133, "long")),
            optional(135, "equality_ids", list(136, "int")),
            optional(140, "sort_order_id", "int"),
        ]);
        let fields = [
            required(0, "status", "int"),
            optional(1, "snapshot_id", "long"),
            optional(3, "sequence_number", "long"),
            optional(4, "file_sequence_number", "long"),
            required(2, "data_file", record("r2", file)),
        ];
        record("manifest_entry", fields)
    }
}

fn push_map<T>(pairs: &[(i64, T)], out: &mut Vec<u8>, push: impl Fn(&T, &mut Vec<u8>)) {
    push_optional(Some(pairs), out, |pairs, out| {
        push_list(pairs, out, |(id, value), out| {
            push_long(*id, out);
            push(value, out);
        });
    });
}
