//! What the engine knows of each topic's Iceberg table, and what it tells the one who commits to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use s3sink_api::layout::TableLayout;
use s3sink_format::table::Columns;
use s3sink_ledger::TopicId;

use crate::buffer::BatchConfig;
use crate::settings::Settings;

/// A topic of which the worker owns partitions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableDemand {
    /// The id under which the topic's ledger is, once that is known.
    pub ledger: Option<TopicId>,
    /// The newest entry that the worker knows to be published.
    pub head: Option<u64>,
    /// The worker owns partition 0, and so commits without waiting for another to.
    pub leads: bool,
    /// A time, and how many partitions the topic had after it.
    pub counted: Option<(i64, i32)>,
    /// A record waits for the table to have these.
    pub lacking: Option<Columns>,
}

#[derive(Default)]
pub(crate) struct Tables(BTreeMap<Arc<str>, Table>);

struct Table {
    config: Arc<BatchConfig>,
    is_paused: bool,
}

impl Tables {
    /// With no layout the topic is not read, until one comes again.
    pub fn set(&mut self, topic: Arc<str>, layout: Option<TableLayout>, settings: &Settings) {
        let known = self.0.get_mut(&topic);
        match (known, layout) {
            (Some(known), layout) if layout.is_none() || layout == known.config.layout.table => {
                known.is_paused = layout.is_none();
            }
            (_, None) => {}
            (_, Some(layout)) => match settings.table_config(layout) {
                Ok(config) => drop(self.0.insert(topic, Table { config, is_paused: false })),
                Err(cause) => {
                    tracing::error!(topic = &*topic, cause, "no batch can be written for the table");
                    self.0.remove(&topic);
                }
            },
        }
    }

    /// For a new batch. `None` while the topic is not to be read.
    pub fn config(&self, topic: &str) -> Option<&Arc<BatchConfig>> {
        self.0.get(topic).filter(|table| !table.is_paused).map(|table| &table.config)
    }

    pub fn lacking(&self, topic: &str) -> Option<Columns> {
        self.0.get(topic)?.config.format.lacking_columns()
    }

    pub fn configs(&self) -> impl Iterator<Item = &BatchConfig> {
        self.0.values().map(|table| &*table.config)
    }

    pub fn forget(&mut self, topic: &str) {
        self.0.remove(topic);
    }
}
