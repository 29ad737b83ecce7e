//! Removes old snapshots from the table, and then deletes the files that only they had. It never looks for orphans.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::{TryStreamExt, stream};
use s3sink_api::report::Reason;
use s3sink_ledger::Fault;
use s3sink_s3::split_url;
use serde_json::json;

use super::retention::expired;
use crate::catalog::Catalog;
use crate::files::Files;
use crate::manifest::Manifest;
use crate::metadata::{Metadata, Snapshot};
use crate::table::{ATTEMPTS, CommitKind, Table, ref_is_at};

const MOST_SNAPSHOTS: usize = 100;
const DELETES_AT_ONCE: usize = 8;
const PATH_BYTES: usize = 256;

/// By their paths.
type Manifests = BTreeMap<String, Manifest>;

impl<C: Catalog, F: Files> Table<C, F> {
    /// Returns whether more have expired. None is removed until the files of the last ones are deleted, so a fault shows.
    pub(super) async fn expire(&self) -> Result<bool, Fault> {
        let has_unfinished = !self.removed_snapshots.borrow().1.is_empty();
        if has_unfinished && let Some(opened) = self.load().await? {
            self.clean_up(opened.metadata).await?;
        }
        let Some(metadata) = self.remove_snapshots().await? else { return Ok(false) };
        Ok(self.clean_up(metadata).await? == MOST_SNAPSHOTS)
    }

    /// Returns how many snapshots have gone. Another table's metadata says nothing of which files are still needed.
    async fn clean_up(&self, metadata: Metadata) -> Result<usize, Fault> {
        let (uuid, mut removed) = self.removed_snapshots.borrow().clone();
        removed.retain(|it| uuid == metadata.table_uuid && metadata.snapshots.iter().all(|kept| kept.id != it.id));
        if !removed.is_empty() {
            self.delete_files(metadata, &removed).await?;
        }
        self.removed_snapshots.take();
        Ok(removed.len())
    }

    /// What leads to a file is deleted after it, so that a second try finds the rest.
    async fn delete_files(&self, metadata: Metadata, removed: &[Snapshot]) -> Result<(), Fault> {
        let kept_ids = HashSet::<_>::from_iter(metadata.snapshots.iter().map(|snapshot| snapshot.id));
        let (mut kept, mut dead) = (Manifests::new(), Manifests::new());
        for snapshot in boundary(&metadata, &kept_ids) {
            kept.extend(self.manifests(Some(snapshot)).await?.into_iter().map(by_path));
        }
        drop(metadata);
        for snapshot in removed {
            let listed = unless_gone(self.manifests(Some(snapshot)).await)?.into_iter().flatten();
            dead.extend(
                listed.filter(|it| !kept_ids.contains(&it.snapshot_id) && !kept.contains_key(&it.path)).map(by_path),
            );
        }
        let (mut files, mut oldest, mut deleted) = (BTreeSet::new(), i64::MAX, 0);
        for manifest in dead.values() {
            let Some(file) = unless_gone(self.read_manifest(manifest).await)? else { continue };
            for entry in file.entries()? {
                let entry = entry?;
                if entry.is_live() && entry.snapshot_id.is_some_and(|id| !kept_ids.contains(&id)) {
                    oldest = oldest.min(entry.sequence_number.unwrap_or(0));
                    files.insert(entry.file.path);
                }
            }
            if files.len() * PATH_BYTES > self.settings.memory_bytes / 8 {
                deleted += self.delete_unless_kept(std::mem::take(&mut files), oldest, &kept).await?;
            }
        }
        deleted += self.delete_unless_kept(files, oldest, &kept).await?;
        self.delete_all(dead.keys()).await?;
        self.delete_all(removed.iter().map(|snapshot| &snapshot.manifest_list)).await?;
        tracing::info!(
            table = self.title(),
            snapshots = removed.len(),
            manifests = dead.len(),
            files = deleted,
            "expired"
        );
        Ok(())
    }

    /// Gives the table after that. `None` if none has expired.
    async fn remove_snapshots(&self) -> Result<Option<Metadata>, Fault> {
        let _turn = self.turn.lock().await;
        for _ in 0..ATTEMPTS {
            let Some(opened) = self.load().await? else { return Ok(None) };
            let base = &opened.metadata;
            let removed = expired(base, &self.settings.iceberg.maintenance, self.now_ms());
            let removed = Vec::from_iter(removed.into_iter().take(MOST_SNAPSHOTS).cloned());
            if removed.is_empty() {
                return Ok(None);
            }
            let requirements = base.refs.iter().map(|(name, it)| ref_is_at(name, Some(it.snapshot_id))).collect();
            // Catalogs before Iceberg 1.9 take only one snapshot in an update.
            let updates =
                removed.iter().map(|it| json!({"action": "remove-snapshots", "snapshot-ids": [it.id]})).collect();
            // Before the request, whose reply may be lost.
            self.removed_snapshots.replace((base.table_uuid.clone(), removed));
            if let Some(after) = self.commit(CommitKind::Expire, base, requirements, updates).await? {
                return Ok(Some(after));
            }
        }
        Err(self.contended())
    }

    /// A manifest from before `oldest` can list none of the files. Returns how many it deleted.
    async fn delete_unless_kept(
        &self,
        mut files: BTreeSet<String>,
        oldest: i64,
        kept: &Manifests,
    ) -> Result<usize, Fault> {
        for manifest in kept.values().filter(|manifest| manifest.sequence_number >= oldest && manifest.live_files() > 0)
        {
            if files.is_empty() {
                break;
            }
            for entry in self.read_manifest(manifest).await?.entries()? {
                let entry = entry?;
                if entry.is_live() {
                    files.remove(&entry.file.path);
                }
            }
        }
        self.delete_all(files.iter()).await.map(|()| files.len())
    }

    /// A path that is no URL would be taken for a key in the sink's own bucket.
    async fn delete_all(&self, paths: impl Iterator<Item = &String>) -> Result<(), Fault> {
        let urls = stream::iter(paths.filter(|path| split_url(path).is_some()).map(Ok));
        urls.try_for_each_concurrent(DELETES_AT_ONCE, |url| self.files.delete(url)).await
    }
}

/// A kept snapshot that has a file either added it, or has it from its parent. So unless the one that added it is
/// kept, one after a gap has it. A cherry-pick or an import can also bring a file back, so those and the refs count too.
fn boundary<'a>(metadata: &'a Metadata, kept_ids: &HashSet<i64>) -> Vec<&'a Snapshot> {
    let is_on_boundary = |snapshot: &&Snapshot| {
        snapshot.parent_id.is_none_or(|parent| !kept_ids.contains(&parent))
            || metadata.refs.values().any(|reference| reference.snapshot_id == snapshot.id)
            || snapshot.summary().contains_key("source-snapshot-id")
    };
    metadata.snapshots.iter().filter(is_on_boundary).collect()
}

fn by_path(manifest: Manifest) -> (String, Manifest) {
    (manifest.path.clone(), manifest)
}

fn unless_gone<T>(outcome: Result<T, Fault>) -> Result<Option<T>, Fault> {
    outcome.map(Some).or_else(|fault| if fault.reason == Reason::TableFileMissing { Ok(None) } else { Err(fault) })
}
