//! Loading a table. The first time, it is made if it is missing, and given its position.

use std::collections::BTreeMap;

use s3sink_api::layout::TableLayout;
use s3sink_format::table::{Field, PartitionSpec, TableSchema, check, evolve};
use s3sink_ledger::{self as ledger, FORMAT_VERSION, Fault, TableFile, TablePosition};
use s3sink_s3::split_url;
use serde_json::json;

use crate::catalog::Catalog;
use crate::files::{Files, Span};
use crate::metadata::Metadata;
use crate::table::{ATTEMPTS, CommitKind, Table, main_is_unchanged};

const MOST_BINDING_BYTES: u64 = 4_096;
/// Without it, a catalog keeps a metadata file for every commit.
const DELETE_OLD_METADATA: &str = "write.metadata.delete-after-commit.enabled";

/// A table that has all that its position says.
pub struct Opened {
    pub metadata: Metadata,
    pub position: TablePosition,
}

impl<C: Catalog, F: Files> Table<C, F> {
    /// Changes nothing. `None` if the sink is not bound to a table yet.
    pub async fn load(&self) -> Result<Option<Opened>, Fault> {
        let Some(uuid) = self.binding().await? else { return Ok(None) };
        let Some(metadata) = self.catalog.load(&self.name).await? else {
            return Err(self.diverged(
                "is not in the catalog, and the topic is bound to a table",
                "Restore it, or correct spec.iceberg",
            ));
        };
        self.check_usable(&metadata)?;
        Ok(Some(Opened { position: self.position_in(&metadata, &uuid)?, metadata }))
    }

    /// Gives the table with these columns, where it can take them. `None` if it does not exist and there are none.
    pub async fn open(&self, columns: Option<&[Field]>) -> Result<Option<Opened>, Fault> {
        for _ in 0..ATTEMPTS {
            match (self.load().await?, columns) {
                (Some(opened), _) => {
                    self.probe(&opened.metadata).await?;
                    if !self.try_to_evolve(&opened.metadata, columns.unwrap_or_default()).await? {
                        return Ok(Some(opened));
                    }
                }
                (None, columns) => match (self.catalog.load(&self.name).await?, columns) {
                    (Some(metadata), _) => self.try_to_bind(&metadata).await?,
                    (None, Some(columns)) => self.create(columns).await?,
                    (None, None) => return Ok(None),
                },
            }
        }
        Err(self.contended())
    }

    /// What new batches are written for.
    pub fn layout(&self, metadata: &Metadata) -> Result<TableLayout, Fault> {
        let schema = self.schema(metadata)?;
        let spec = metadata.spec(metadata.default_spec_id).ok_or_else(|| self.unusable("it has no partition spec"))?;
        let layout = TableLayout {
            uuid: metadata.table_uuid.clone(),
            location: metadata.data_location(),
            name_suffix: format!("{}{}", self.file_mark(), schema.id),
            schema: json!(schema),
            partition_spec: json!(spec),
        };
        check(&layout, &self.settings.layout).map_err(|cause| self.unusable(cause))?;
        Ok(layout)
    }

    /// Those of the spec, and what maintenance needs.
    pub async fn set_properties(&self) -> Result<(), Fault> {
        let _turn = self.turn.lock().await;
        for _ in 0..ATTEMPTS {
            let Some(Opened { metadata, .. }) = self.load().await? else { return Ok(()) };
            let mut wanted = self.properties(&metadata.properties);
            wanted.retain(|name, value| metadata.properties.get(name) != Some(value));
            let updates = vec![json!({"action": "set-properties", "updates": wanted})];
            if wanted.is_empty() || self.commit(CommitKind::Properties, &metadata, Vec::new(), updates).await?.is_some()
            {
                return Ok(());
            }
        }
        Err(self.contended())
    }

    pub async fn read_binding(&self) -> Result<Option<TableFile>, Fault> {
        let key = self.binding_key();
        let file = self.files.read(&key, Span::Range(0..MOST_BINDING_BYTES)).await?;
        file.map(|file| TableFile::parse(&key, &file.bytes)).transpose()
    }

    /// The table's UUID.
    pub(crate) async fn binding(&self) -> Result<Option<String>, Fault> {
        if self.bound_to.borrow().is_none()
            && let Some(file) = self.read_binding().await?
        {
            self.bound_to.replace(Some(file.table_uuid));
        }
        Ok(self.bound_to.borrow().clone())
    }

    pub(crate) fn schema(&self, metadata: &Metadata) -> Result<TableSchema, Fault> {
        metadata.schema().ok_or_else(|| self.unusable("its current schema cannot be read"))
    }

    fn properties(&self, existing: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let mut properties = self.settings.iceberg.properties.clone();
        if self.settings.iceberg.maintenance.enabled && !existing.contains_key(DELETE_OLD_METADATA) {
            properties.entry(DELETE_OLD_METADATA.into()).or_insert("true".into());
        }
        properties
    }

    fn check_usable(&self, metadata: &Metadata) -> Result<(), Fault> {
        let elsewhere =
            [metadata.data_location(), metadata.metadata_location()].into_iter().find(|url| split_url(url).is_none());
        Err(self.unusable(match (metadata.format_version, elsewhere) {
            (2, None) => return Ok(()),
            (2, Some(url)) => format!("its files are under {url:?}, and the sink writes only to s3:// locations"),
            (1, _) => "it has format 1; set its property format-version to 2".into(),
            (version, _) => format!("it has format {version}, and the sink writes only 2; use another table"),
        }))
    }

    /// The sink's own bucket was probed at the start.
    async fn probe(&self, metadata: &Metadata) -> Result<(), Fault> {
        let location = metadata.data_location();
        let is_elsewhere = split_url(&location).is_some_and(|(bucket, _)| bucket != self.settings.bucket);
        if is_elsewhere && self.probed_location.borrow().as_ref() != Some(&location) {
            self.files.probe(&location).await?;
            self.probed_location.replace(Some(location));
        }
        Ok(())
    }

    async fn create(&self, columns: &[Field]) -> Result<(), Fault> {
        let (iceberg, name) = (&self.settings.iceberg, &self.name[self.name.len() - 1]);
        let impossible = |cause: String| Fault {
            message: format!("the table {} cannot be made: {cause}", self.title()),
            ..self.unusable("")
        };
        let schema =
            TableSchema { fields: evolve(&[], columns, &mut 0).map_err(impossible)?, ..TableSchema::default() };
        let spec = iceberg
            .partition_terms()
            .and_then(|terms| PartitionSpec::new(&terms, &schema.fields))
            .map_err(impossible)?;
        let mut properties = self.properties(&BTreeMap::new());
        properties.insert("format-version".into(), "2".into());
        let mut request = json!({"name": name, "schema": schema, "partition-spec": spec, "properties": properties, "stage-create": false});
        // Glue chooses no location itself.
        if iceberg.catalog.is_glue() {
            let parts = [&self.settings.bucket, &self.settings.layout.prefix, name];
            let parts = Vec::from_iter(parts.into_iter().map(String::as_str).filter(|part| !part.is_empty()));
            request["location"] = format!("s3://{}", parts.join("/")).into();
        }
        tracing::info!(table = self.title(), "making the table");
        self.catalog.create(&self.name, &request).await
    }

    /// No batch is written for a table before it is bound. So heads that were listed before the binding was found to be
    /// absent come before all its entries.
    async fn try_to_bind(&self, metadata: &Metadata) -> Result<(), Fault> {
        self.check_usable(metadata)?;
        self.probe(metadata).await?;
        let heads = self.heads().await?;
        if self.binding().await?.is_some() {
            return Ok(());
        }
        let key = self.position_key();
        let earlier = metadata.properties.get(&key).and_then(|text| TablePosition::parse(text));
        let next = |id: &str, end: u64| earlier.as_ref().map_or(end, |earlier| earlier.next_of(id).min(end));
        let next = heads.iter().map(|(id, head)| (id.clone(), next(id, head.number + 1))).collect();
        let position = TablePosition { version: FORMAT_VERSION, next, snapshot: None, watermark_ms: None };
        let updates = vec![json!({"action": "set-properties", "updates": {key: position.to_text()}})];
        if self.commit(CommitKind::Properties, metadata, vec![main_is_unchanged(metadata)], updates).await?.is_some() {
            let file = TableFile {
                version: FORMAT_VERSION,
                table_uuid: metadata.table_uuid.clone(),
                was_empty: metadata.current().is_none(),
            };
            self.files.create(&self.binding_key(), ledger::to_bytes(&file, 0)).await?;
            tracing::info!(
                table = self.title(),
                uuid = file.table_uuid,
                position = position.to_text(),
                "bound to the table"
            );
        }
        Ok(())
    }

    /// Returns whether the table must be loaded again. Columns that conflict with it make their rows bad records.
    async fn try_to_evolve(&self, metadata: &Metadata, columns: &[Field]) -> Result<bool, Fault> {
        if columns.is_empty() {
            return Ok(false);
        }
        let (current, mut last_id) = (self.schema(metadata)?, metadata.last_column_id);
        let Some(fields) =
            evolve(&current.fields, columns, &mut last_id).ok().filter(|fields| *fields != current.fields)
        else {
            return Ok(false);
        };
        let requirements = vec![
            json!({"type": "assert-current-schema-id", "current-schema-id": current.id}),
            json!({"type": "assert-last-assigned-field-id", "last-assigned-field-id": metadata.last_column_id}),
        ];
        let added =
            Vec::from_iter(fields[current.fields.len()..].iter().take(20).map(|column| &*column.name)).join(", ");
        let schema = TableSchema { id: metadata.unused_schema_id(), fields, ..current };
        let updates = vec![
            json!({"action": "add-schema", "schema": schema, "last-column-id": last_id}),
            json!({"action": "set-current-schema", "schema-id": -1}),
        ];
        if self.commit(CommitKind::Schema, metadata, requirements, updates).await?.is_some() {
            tracing::info!(table = self.title(), added, "changed the table's schema");
        }
        Ok(true)
    }
}
