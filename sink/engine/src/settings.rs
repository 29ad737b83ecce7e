//! The part of a sink's spec that the engine obeys.

use std::sync::Arc;
use std::time::Duration;

use s3sink_api::S3Sink;
use s3sink_api::layout::{Layout, TableLayout};
use s3sink_api::spec::{Kafka, OnOffsetLoss, Scope};
use s3sink_format::{Format, HashKeys, Periods, SchemaCache, SchemaSource};
use s3sink_ledger::{LedgerId, Offset, PartitionId};
use serde_json::value::RawValue;

use crate::buffer::{BatchConfig, Spool};
use crate::flush::{FlushTriggers, millis};
use crate::limits::Limits;

pub struct Settings {
    pub(crate) group_id: String,
    pub(crate) adopt: Option<String>,
    pub(crate) kafka: Kafka,
    pub(crate) state_prefix: String,
    pub(crate) state_retention: Option<Duration>,
    pub(crate) scope: Scope,
    pub(crate) has_tables: bool,
    /// `None` without `markers`.
    pub(crate) marker_grace_ms: Option<i64>,
    pub(crate) ledger_id: LedgerId,
    pub(crate) new_batches: NewBatches,
    /// For topics that began before there was `output.types`, if its default would change their columns.
    pub(crate) with_first_types: Option<NewBatches>,
    pub(crate) on_offset_loss: OnOffsetLoss,
    pub(crate) schema_cache: SchemaCache,
    schemas: Arc<dyn SchemaSource>,
    pub keys: HashKeys,
}

pub(crate) struct NewBatches {
    pub config: Arc<BatchConfig>,
    pub layout_json: Box<RawValue>,
}

impl Settings {
    pub fn new(
        sink: &S3Sink,
        limits: Limits,
        spool: Arc<Spool>,
        schemas: impl SchemaSource,
        keys: HashKeys,
    ) -> Result<Self, String> {
        let schemas: Arc<dyn SchemaSource> = Arc::new(schemas);
        let schema_cache = SchemaCache::new(limits.schema_bytes);
        let errors = &sink.spec.errors;
        let layout = Layout::of(&sink.spec);
        let mut dead_letter_offsets: Vec<_> = (errors.skip.iter())
            .map(|skip| (PartitionId { topic: skip.topic.as_str().into(), index: skip.partition }, Offset(skip.offset)))
            .collect();
        dead_letter_offsets.sort();
        dead_letter_offsets.dedup();
        let batches_of = |layout: Layout| {
            let layout_json = s3sink_ledger::encode_layout(&layout)?;
            let config = BatchConfig {
                format: Format::with_cache(&layout, &schemas, &keys, &schema_cache)?,
                layout,
                limits: limits.clone(),
                spool: spool.clone(),
                flush: FlushTriggers::new(&sink.spec.flush)?,
                dead_letter_offsets: dead_letter_offsets.clone(),
                forwards_dead_letters: errors.dead_letter_topic.is_some(),
            };
            Ok::<_, String>(NewBatches { config: Arc::new(config), layout_json })
        };
        let has_default_types = layout.types != sink.spec.output.types && sink.spec.iceberg.is_none();
        Ok(Self {
            group_id: sink.group_id(),
            adopt: sink.spec.s3.adopt.clone(),
            kafka: sink.spec.kafka.clone(),
            state_prefix: sink.spec.s3.state_prefix(),
            state_retention: sink.spec.s3.state_retention.map(|retention| retention.duration()),
            scope: sink.spec.scope(),
            has_tables: sink.spec.iceberg.is_some(),
            marker_grace_ms: sink.spec.markers.as_ref().map(|markers| millis(markers.grace)),
            ledger_id: LedgerId::of(&sink.spec.s3),
            with_first_types: has_default_types
                .then(|| batches_of(Layout { types: None, ..layout.clone() }))
                .transpose()?,
            new_batches: batches_of(layout)?,
            on_offset_loss: errors.on_offset_loss,
            schema_cache,
            schemas,
            keys,
        })
    }

    pub(crate) fn periods<'a>(&'a self, topic: &'a str) -> Periods<'a> {
        self.new_batches.config.format.periods(topic)
    }

    /// Those of new batches that are not for a table.
    pub(crate) fn configs(&self) -> impl Iterator<Item = &BatchConfig> {
        self.with_first_types.iter().chain([&self.new_batches]).map(|batches| &*batches.config)
    }

    pub(crate) fn table_config(&self, table: TableLayout) -> Result<Arc<BatchConfig>, String> {
        let spec = &*self.new_batches.config;
        let layout = Layout { table: Some(table), ..spec.layout.clone() };
        Ok(Arc::new(BatchConfig {
            format: Format::with_cache(&layout, &self.schemas, &self.keys, &self.schema_cache)?,
            layout,
            limits: spec.limits.clone(),
            spool: spec.spool.clone(),
            flush: spec.flush.clone(),
            dead_letter_offsets: spec.dead_letter_offsets.clone(),
            forwards_dead_letters: spec.forwards_dead_letters,
        }))
    }

    /// A replay follows its entry's layout, and no flush trigger.
    pub fn replay_config(&self, layout: Layout) -> Result<Arc<BatchConfig>, String> {
        Ok(Arc::new(BatchConfig {
            format: Format::with_cache(&layout, &self.schemas, &self.keys, &self.schema_cache)?.for_replay(),
            layout,
            limits: self.new_batches.config.limits.clone(),
            spool: self.new_batches.config.spool.clone(),
            flush: FlushTriggers::NONE,
            dead_letter_offsets: Vec::new(),
            forwards_dead_letters: false,
        }))
    }
}
