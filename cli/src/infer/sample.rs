//! The values as the columns will see them: the rows that the engine writes when the sink's output is JSON.

use std::collections::BTreeMap;
use std::io::{self, Write};

use anyhow::{Result, bail};
use s3sink_api::S3Sink;
use s3sink_api::report::{Totals, UnmatchedPaths};
use s3sink_api::spec::{DeadLetterObjects, Errors, OnBadRecord, OnTombstone, Output, Payload};
use s3sink_engine::offline;
use s3sink_format::record::Chunk;
use serde::Deserialize;

use super::seen::Seen;
use crate::preview::Sources;
use crate::wording::counted;

#[derive(Default)]
pub struct Sample {
    /// The rows that are objects.
    pub rows: Seen,
    other_rows: u64,
    first_bad: Option<BadRecord>,
    totals: Totals,
    pub unmatched_paths: Option<UnmatchedPaths>,
}

#[derive(Deserialize)]
struct BadRecord {
    topic: String,
    partition: i32,
    offset: i64,
    cause: String,
}

/// The sink that writes each value as a line of JSON, after its transforms and `output.fields`, and stops for nothing.
pub fn as_json(sink: &S3Sink) -> S3Sink {
    let mut sink = sink.clone();
    let spec = &mut sink.spec;
    let Output { fields, dialect, connect, types, .. } = std::mem::take(&mut spec.output);
    spec.output = Output { fields, dialect, connect, types, ..Output::default() };
    spec.partition_by.clear();
    (spec.markers, spec.iceberg) = (None, None);
    spec.errors = Errors {
        on_bad_record: OnBadRecord::DeadLetter,
        on_tombstone: OnTombstone::Skip,
        dead_letters: Some(DeadLetterObjects { prefix: None, payload: Some(Payload::Omit) }),
        ..Errors::default()
    };
    sink
}

impl Sample {
    /// `sink` is what [`as_json`] gives.
    pub fn take(
        sink: &S3Sink,
        sources: &Sources,
        partitions: BTreeMap<(String, i32), Vec<Chunk>>,
        notes: &mut impl Write,
    ) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let _inside = runtime.enter();
        let (schemas, keys) = sources.open(&sink.spec, notes)?;
        let dead_letters = format!("{}/", sink.spec.dead_letter_prefix());
        let mut sample = Self::default();
        let outcome = offline::run(sink, schemas, keys, partitions, |key, body| {
            let lines = str::from_utf8(body).map_err(io::Error::other)?.lines();
            sample.add(lines, key.starts_with(&dead_letters)).map_err(io::Error::other)
        })?;
        for partition in &outcome.partitions {
            if let Some(stop) = &partition.stopped {
                let (topic, index) = (&partition.topic, partition.partition);
                bail!("topic {topic} partition {index} stopped: {}: {}", stop.reason, stop.message);
            }
        }
        Ok(Self { totals: outcome.totals, unmatched_paths: outcome.unmatched_paths, ..sample })
    }

    fn add<'a>(&mut self, lines: impl Iterator<Item = &'a str>, are_dead_letters: bool) -> serde_json::Result<()> {
        for line in lines {
            match are_dead_letters {
                true if self.first_bad.is_none() => self.first_bad = Some(serde_json::from_str(line)?),
                true => break,
                false if line.starts_with('{') => self.rows.add(line, 0)?,
                false => self.other_rows += 1,
            }
        }
        Ok(())
    }

    /// Accounts for the records that gave no fields, and fails if that is all of them.
    pub fn notes(&self, errors: &Errors) -> Result<Vec<String>> {
        let remedy = |stops: bool, setting: &str| match stops {
            true => format!(". Such a record stops its partition unless you set {setting}"),
            false => String::new(),
        };
        let if_bad = remedy(errors.on_bad_record == OnBadRecord::Stop, "errors.onBadRecord to DeadLetter or Skip");
        let if_tombstone = remedy(errors.on_tombstone == OnTombstone::Stop, "errors.onTombstone to Skip");
        let first = self.first_bad.as_ref().map_or(String::new(), |BadRecord { topic, partition, offset, cause }| {
            format!("; at offset {offset} of topic {topic} partition {partition}, {cause}")
        });
        let notes: Vec<_> = [
            (self.totals.dead_letters, "bad record", format!("{first}{if_bad}")),
            (self.other_rows, "value", format!(" of another kind than a JSON object, which columns need{if_bad}")),
            (self.totals.tombstones_skipped, "tombstone", if_tombstone),
            (self.totals.records_filtered, "record", " that the transforms drop".into()),
        ]
        .into_iter()
        .filter(|(count, ..)| *count > 0)
        .map(|(count, noun, more)| format!("passed over {}{more}", counted(count, noun)))
        .collect();
        if self.rows.objects == 0 {
            bail!("no record gives a JSON object to make columns of:\n{}", notes.join("\n"));
        }
        Ok(notes)
    }
}
