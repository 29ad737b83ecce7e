//! Finding the table of each ledger. Topics that share a table are checked against one snapshot of it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use s3sink_api::S3Sink;
use s3sink_api::report::Reason;
use s3sink_credentials::Secrets;
use s3sink_engine::limits::MIB;
use s3sink_ledger::{Fault, TablePosition};
use s3sink_s3::Store;
use s3sink_table::catalog::RestCatalog;
use s3sink_table::{Settings, Table};

use super::ledgers::Ledger;
use super::table::{TableCheck, Taken};
use super::tally::Tally;

/// As much as the largest worker has for its tables.
const MEMORY_BYTES: usize = 256 * MIB;

pub struct Tables {
    settings: Arc<Settings>,
    catalog: Arc<RestCatalog>,
    store: Arc<Store>,
    since_ms: i64,
    is_deep: bool,
    by_name: BTreeMap<String, Rc<TableCheck>>,
    /// The properties that were looked at.
    position_keys: BTreeSet<String>,
}

impl Tables {
    /// `None` for a sink without `iceberg`.
    pub async fn connect(
        sink: &S3Sink,
        secrets: &Secrets,
        store: &Arc<Store>,
        since_ms: i64,
        is_deep: bool,
    ) -> Result<Option<Self>, Fault> {
        let Some((settings, iceberg)) = Settings::of(sink, MEMORY_BYTES).zip(sink.spec.iceberg.as_ref()) else {
            return Ok(None);
        };
        let catalog = RestCatalog::new(sink, &iceberg.catalog, secrets, settings.file_bytes(), drop).await?.into();
        let (by_name, position_keys) = Default::default();
        Ok(Some(Self {
            settings: settings.into(),
            catalog,
            store: store.clone(),
            since_ms,
            is_deep,
            by_name,
            position_keys,
        }))
    }

    /// Must be called before the ledger is listed. `None` if it has no table, or one that has diverged.
    pub async fn of(&mut self, ledger: &Ledger, tally: &mut Tally) -> anyhow::Result<Option<Taken>> {
        if ledger.name.partition.is_some() {
            return Ok(None);
        }
        self.find(ledger, tally).await.or_else(|error| match error.downcast_ref::<Fault>() {
            Some(fault) if matches!(fault.reason, Reason::TableDiverged | Reason::TableFileMissing) => {
                tally.finding(&ledger.name, fault);
                Ok(None)
            }
            _ => Err(error),
        })
    }

    pub async fn judge(self, tally: &mut Tally) -> anyhow::Result<()> {
        for table in self.by_name.values() {
            let positions = table.metadata.properties.iter().filter(|(_, value)| TablePosition::parse(value).is_some());
            if positions.into_iter().any(|(key, _)| !self.position_keys.contains(key)) {
                table.is_all_known.set(false);
            }
            table.judge(&self.store, tally).await?;
        }
        Ok(())
    }

    async fn find(&mut self, ledger: &Ledger, tally: &mut Tally) -> anyhow::Result<Option<Taken>> {
        let new_table =
            || Table::new(ledger.name.topic.clone(), self.settings.clone(), self.catalog.clone(), self.store.clone());
        let table = new_table();
        let Some(binding) = table.read_binding().await? else { return Ok(None) };
        if !self.by_name.contains_key(&table.title()) {
            let Some(opened) = table.load().await? else { return Ok(None) };
            let check = TableCheck::new(new_table(), opened.metadata, self.since_ms, self.is_deep, tally).await?;
            self.by_name.insert(table.title(), check.into());
        }
        let check = self.by_name[&table.title()].clone();
        let position = table.position_in(&check.metadata, &binding.table_uuid)?;
        table.check_not_ahead(&position, &table.heads().await?)?;
        check.is_all_known.set(check.is_all_known.get() && binding.was_empty);
        self.position_keys.insert(table.position_key());
        Ok(Some(Taken {
            table: check,
            first: None.into(),
            earlier_records: 0.into(),
            next: position.next_of(&ledger.topic_id.0),
        }))
    }
}
