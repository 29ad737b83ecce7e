//! Writes one manifest of data files, and sums it up for the list.

use s3sink_format::table::{PartitionSpec, Partitioning, TableSchema};
use serde_json::json;

use super::container::Writer;
use super::entry::{Entry, Status};
use super::list::Manifest;
use super::partition::{self, ValueRange};

/// What all files of a manifest share.
pub struct ManifestLayout {
    pub partitioning: Partitioning,
    spec_id: i32,
    header: [(&'static str, String); 5],
}

impl ManifestLayout {
    pub fn new(schema: &TableSchema, spec: &PartitionSpec) -> Result<Self, String> {
        let header = [
            ("schema", json!(schema).to_string()),
            ("schema-id", schema.id.to_string()),
            ("partition-spec", json!(spec.fields).to_string()),
            ("partition-spec-id", spec.id.to_string()),
            ("content", "data".into()),
        ];
        Ok(Self { partitioning: Partitioning::new(spec, &schema.fields)?, spec_id: spec.id, header })
    }
}

pub struct ManifestWriter<'a> {
    layout: &'a ManifestLayout,
    file: Writer,
    ranges: Vec<ValueRange>,
    summary: Manifest,
}

impl<'a> ManifestWriter<'a> {
    pub fn new(layout: &'a ManifestLayout) -> Self {
        let fields = &layout.partitioning.fields;
        Self {
            layout,
            file: Writer::new(&Entry::schema(fields), &layout.header),
            ranges: vec![ValueRange::default(); fields.len()],
            summary: Manifest { spec_id: layout.spec_id, min_sequence_number: i64::MAX, ..Manifest::default() },
        }
    }

    pub fn add(&mut self, entry: &Entry) -> Result<(), String> {
        let (fields, values) = (&self.layout.partitioning.fields, &entry.file.partition);
        let fit = fields
            .iter()
            .zip(values)
            .all(|(field, value)| value.as_ref().is_none_or(|it| partition::fits(&field.kind, it)));
        if !fit || fields.len() != values.len() {
            return Err(format!("lists {} with a partition that is not of its spec", entry.file.path));
        }
        self.file.add(|out| entry.write(fields, out));
        self.ranges.iter_mut().zip(values).for_each(|(range, value)| range.include(value.as_ref()));
        let Manifest { files, rows, min_sequence_number, .. } = &mut self.summary;
        let place = match entry.status {
            Status::Added => 0,
            Status::Existing => 1,
            Status::Deleted => 2,
        };
        files[place] += 1;
        rows[place] = rows[place].saturating_add(entry.file.rows);
        if let Some(number) = entry.sequence_number.filter(|_| entry.is_live()) {
            *min_sequence_number = number.min(*min_sequence_number);
        }
        Ok(())
    }

    pub fn bytes(&self) -> usize {
        self.file.bytes()
    }

    /// The summary still lacks what the snapshot gives it.
    pub fn finish(self, path: String) -> (Manifest, Vec<u8>) {
        let (file, fields) = (self.file.finish(), &self.layout.partitioning.fields);
        let partitions = self.ranges.iter().zip(fields).map(|(range, field)| range.summary(&field.kind)).collect();
        (Manifest { path, bytes: file.len() as i64, partitions, ..self.summary }, file)
    }
}
