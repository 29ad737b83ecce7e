//! Removes old snapshots from the table, and then deletes the files that only they had. It never looks for orphans.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::{TryStreamExt, stream};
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
    /// Returns whether more have expired.
    pub(super) async fn expire(&self) -> Result<bool, Fault> {
        let Some((metadata, mut removed)) = self.remove_snapshots().await? else { return Ok(false) };
        let has_more = removed.len() == MOST_SNAPSHOTS;
        removed.retain(|removed| metadata.snapshots.iter().all(|kept| kept.id != removed.id));
        let kept = self.manifests_of(boundary(&metadata, &removed)).await?;
        drop(metadata);
        let mut dead = self.manifests_of(&removed).await?;
        dead.retain(|path, _| !kept.contains_key(path));

        let (mut files, mut oldest, mut deleted) = (BTreeSet::new(), i64::MAX, 0);
        for manifest in dead.values() {
            for entry in self.read_manifest(manifest).await?.entries()? {
                let entry = entry?;
                if entry.is_live() {
                    oldest = oldest.min(entry.sequence_number.unwrap_or(0));
                    files.insert(entry.file.path);
                }
            }
            if files.len() * PATH_BYTES > self.settings.memory_bytes / 8 {
                deleted += self.delete_unless_kept(std::mem::take(&mut files), oldest, &kept).await?;
            }
        }
        deleted += self.delete_unless_kept(files, oldest, &kept).await?;
        self.delete_all(dead.keys().chain(removed.iter().map(|snapshot| &snapshot.manifest_list))).await?;
        tracing::info!(
            table = self.title(),
            snapshots = removed.len(),
            manifests = dead.len(),
            files = deleted,
            "expired"
        );
        Ok(has_more)
    }

    /// Gives the table after that, and the snapshots. `None` if none has expired.
    async fn remove_snapshots(&self) -> Result<Option<(Metadata, Vec<Snapshot>)>, Fault> {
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
            if let Some(after) = self.commit(CommitKind::Expire, base, requirements, updates).await? {
                return Ok(Some((after, removed)));
            }
        }
        Err(self.contended())
    }

    async fn manifests_of(&self, snapshots: impl IntoIterator<Item = &Snapshot>) -> Result<Manifests, Fault> {
        let mut all = Manifests::new();
        for snapshot in snapshots {
            all.extend(
                self.manifests(Some(snapshot)).await?.into_iter().map(|manifest| (manifest.path.clone(), manifest)),
            );
        }
        Ok(all)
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

/// The kept snapshots that can show a removed one's file to be still needed.
///
/// A file is in an unbroken run of snapshots, so these are the ones next to a gap. Only a cherry-pick or an import
/// brings one back, so those and the heads of the refs count too.
fn boundary<'a>(metadata: &'a Metadata, removed: &[Snapshot]) -> Vec<&'a Snapshot> {
    let kept = HashSet::<_>::from_iter(metadata.snapshots.iter().map(|snapshot| snapshot.id));
    let heads = metadata.refs.values().map(|reference| reference.snapshot_id);
    let named = HashSet::<_>::from_iter(heads.chain(removed.iter().filter_map(|snapshot| snapshot.parent_id)));
    let is_on_boundary = |snapshot: &&Snapshot| {
        named.contains(&snapshot.id)
            || snapshot.parent_id.is_none_or(|parent| !kept.contains(&parent))
            || snapshot.summary().contains_key("source-snapshot-id")
    };
    metadata.snapshots.iter().filter(is_on_boundary).collect()
}
