//! Keeps a table compact: few data files, few manifests, and only the snapshots that are to be kept.

mod expire;
mod merge;
mod plan;
mod replace;
mod retention;

use s3sink_ledger::Fault;

use crate::catalog::Catalog;
use crate::files::Files;
use crate::table::Table;

/// So many files or manifests of about one size become one. A row is then rewritten once for each power of this.
pub(crate) const FAN_IN: usize = 8;
/// Merged files wait in memory for their commit, so a round begins no more after this long.
const ROUND_MS: i64 = 60_000;
/// An older one that is still not committed is given up, since users may remove orphans after a day.
const HELD_MS: i64 = 12 * 3_600_000;

impl<C: Catalog, F: Files> Table<C, F> {
    /// One bounded round. Returns whether there may be more to do. A fault in one part does not keep the others undone.
    pub async fn maintain(&self) -> Result<bool, Fault> {
        if !self.settings.iceberg.maintenance.enabled {
            return Ok(false);
        }
        let compacted = self.compact().await;
        Ok(self.expire().await? | compacted?)
    }

    async fn compact(&self) -> Result<bool, Fault> {
        let Some(opened) = self.load().await? else { return Ok(false) };
        let (metadata, ends_ms) = (opened.metadata, self.now_ms() + ROUND_MS);
        let manifests = self.manifests(metadata.current()).await?;
        self.merged_files.borrow_mut().retain(|merged| {
            self.now_ms() < merged.written_ms + HELD_MS
                && self.manifest_layout(&metadata, merged.group.spec_id).is_some()
        });
        let plans = self.settings.iceberg.maintenance.compact && self.merged_files.borrow().is_empty();
        let groups = if plans { self.plan(&metadata, &manifests).await? } else { Vec::new() };
        let (mut merged, mut fault) = (self.merged_files.take(), None);
        for group in groups.into_iter().take_while(|_| self.now_ms() < ends_ms) {
            match self.merge(&metadata, group).await {
                Ok(file) => merged.extend(file),
                Err(failure) => fault = fault.or(Some(failure)),
            }
        }
        let has_more = !merged.is_empty();
        if has_more || !self.small_manifests(&metadata, &manifests).is_empty() {
            drop((metadata, manifests));
            self.replace(&mut merged).await.inspect_err(|_| drop(self.merged_files.replace(merged)))?;
        }
        fault.map_or(Ok(has_more), Err)
    }
}
