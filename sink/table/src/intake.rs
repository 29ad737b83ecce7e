//! Turns a ledger's entry into manifests. Sizes and statistics come from the published files, since a replay may have
//! stored fewer records under the same key.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use s3sink_api::layout::TableLayout;
use s3sink_api::report::Reason;
use s3sink_engine::buffer::DEAD_LETTER_SCHEMA;
use s3sink_format::table::{PartitionSpec, TableSchema};
use s3sink_ledger::{self as ledger, Declaration, DeclaredObject, Fault, Standing};
use serde::Deserialize;

use crate::catalog::Catalog;
use crate::files::{Files, Piece};
use crate::manifest::{Entry, Manifest, ManifestLayout, Statistics};
use crate::metadata::Metadata;
use crate::snapshot::Amount;
use crate::stored::{NewManifests, parse_footer};
use crate::table::Table;

const FOOTERS_AT_ONCE: usize = 8;
/// Enough for the footer of most files.
const TAIL_BYTES: u64 = 64 << 10;

#[derive(Clone, Default)]
pub(crate) struct Taken {
    pub manifests: Vec<Manifest>,
    pub amount: Amount,
}

pub(crate) struct Intake<'a, C, F> {
    pub table: &'a Table<C, F>,
    pub metadata: &'a Metadata,
    pub topic_id: &'a str,
    pub entry: &'a Declaration,
    /// Its topic has gone, so nobody can finish the entry.
    pub is_abandoned: bool,
}

/// What may be said of the objects that an entry lacks.
enum Absence {
    NotYetPublished,
    /// These will never exist. All others were published before this was found out.
    Excused(BTreeSet<usize>),
}

impl<C: Catalog, F: Files> Intake<'_, C, F> {
    /// `None` while some of its objects are not published.
    pub async fn take(&self) -> Result<Option<Taken>, Fault> {
        let objects = self.entry.contents.objects.iter().enumerate();
        let objects = Vec::from_iter(objects.filter(|(_, object)| *object.schema != *DEAD_LETTER_SCHEMA));
        let layout = if objects.is_empty() { None } else { self.manifest_layout()? };
        let Some(layout) = layout else {
            let records: u64 = objects.iter().map(|(_, object)| object.records).sum();
            if records > 0 {
                tracing::warn!(
                    entry = self.key(),
                    records,
                    "a batch that was written for folders or for an earlier table stays out of the table"
                );
            }
            return Ok(Some(Taken::default()));
        };

        let awaited = self.table.awaited_object.take();
        let mut absence = None;
        if let Some(&(index, object)) = objects.iter().find(|(_, object)| Some(&object.key) == awaited.as_ref())
            && self.read(object).await?.is_none()
            && self.read_again(index, object, &mut absence).await?.is_none()
        {
            return Ok(None);
        }
        let (mut manifests, mut amount) = (NewManifests::new(self.table, self.metadata, &layout), Amount::default());
        let tails = stream::iter(objects)
            .map(async |(index, object)| Ok::<_, Fault>((index, object, self.read(object).await?)));
        let mut tails = tails.buffered(FOOTERS_AT_ONCE);
        while let Some((index, object, mut tail)) = tails.try_next().await? {
            if tail.is_none() {
                let Some(found) = self.read_again(index, object, &mut absence).await? else { return Ok(None) };
                tail = found;
            }
            let Some(tail) = tail else { continue };
            let partition = layout.partitioning.parse_folder(&object.folder);
            let partition =
                partition.ok_or_else(|| self.unreadable(format!("{} is in no partition of its table", object.key)))?;
            let footer = parse_footer(&object.key, &tail)?;
            let file = Statistics(self.metadata).describe(object.key.to_string(), tail.size, partition, &footer);
            amount.count(&file);
            manifests.add(&Entry::added(file)).await?;
        }
        Ok(Some(Taken { manifests: manifests.finish().await?, amount }))
    }

    /// `None` if the entry was written for folders, or for another table.
    fn manifest_layout(&self) -> Result<Option<ManifestLayout>, Fault> {
        let layout = self.entry.contents.parse_layout().map_err(|cause| self.unreadable(cause))?;
        let bind = |table: TableLayout| {
            let schema = TableSchema::deserialize(&table.schema).map_err(|error| error.to_string())?;
            ManifestLayout::new(
                &schema,
                &PartitionSpec::deserialize(&table.partition_spec).map_err(|error| error.to_string())?,
            )
        };
        let table = layout.table.filter(|table| table.uuid == self.metadata.table_uuid);
        table.map(bind).transpose().map_err(|cause| self.unreadable(cause))
    }

    /// An object without the batch's token is not the batch's.
    async fn read(&self, object: &DeclaredObject) -> Result<Option<Piece>, Fault> {
        let tail = self.table.read_tail(&object.key, TAIL_BYTES).await?;
        Ok(tail.filter(|tail| tail.token.as_ref() == Some(&self.entry.standing.token)))
    }

    /// For an object that was not found. `None` if it may still come, and `Some(None)` if it never will.
    async fn read_again(
        &self,
        index: usize,
        object: &DeclaredObject,
        absence: &mut Option<Absence>,
    ) -> Result<Option<Option<Piece>>, Fault> {
        if absence.is_none() {
            *absence = Some(self.explain_absence().await?);
        }
        let Some(Absence::Excused(excused)) = absence else {
            self.table.awaited_object.replace(Some(object.key.clone()));
            return Ok(None);
        };
        match self.read(object).await? {
            None if !excused.contains(&index) => {
                let fix = "if it cannot be, see the runbook for how to pass it over";
                Err(Fault::new(
                    Reason::TableFileMissing,
                    format!("{}, as entry {} declares it; {fix}", self.table.missing(&object.key), self.key()),
                ))
            }
            None => {
                tracing::warn!(
                    key = &*object.key,
                    "the table goes on without an object whose records Kafka no longer had"
                );
                Ok(Some(None))
            }
            found => Ok(Some(found)),
        }
    }

    async fn explain_absence(&self) -> Result<Absence, Fault> {
        let (table, id, number) = (self.table, self.topic_id, self.entry.standing.number);
        let head = table.head(id).await?.map_or(number, |head| head.number);
        let standing = table.read_entry(id, head, Standing::parse).await?;
        if head <= number || standing.is_none_or(|standing| standing.unfinished.contains(&number)) {
            let all = (0..self.entry.contents.objects.len()).collect();
            return Ok(if self.is_abandoned { Absence::Excused(all) } else { Absence::NotYetPublished });
        }
        let mut excused = BTreeSet::new();
        for later in number + 1..=head {
            let Some(later) = table.read_entry(id, later, |key, bytes| Declaration::parse(key, bytes, None)).await?
            else {
                break;
            };
            let shortfall = later.contents.shortfall.filter(|shortfall| shortfall.entry == number);
            excused
                .extend(shortfall.iter().flat_map(|it| &it.objects).filter(|it| it.records == 0).map(|it| it.object));
            // Only the owner of a partition that still names the entry can note a shortfall of it.
            if !later.standing.unfinished.contains(&number)
                && later.standing.positions.values().all(|it| it.entry != number)
            {
                break;
            }
        }
        Ok(Absence::Excused(excused))
    }

    fn key(&self) -> String {
        self.table.entry_key(self.topic_id, self.entry.standing.number)
    }

    fn unreadable(&self, cause: String) -> Fault {
        ledger::unreadable(&self.key(), cause)
    }
}
