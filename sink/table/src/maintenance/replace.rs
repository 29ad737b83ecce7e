//! The snapshot that swaps files for their merged ones, and small manifests for larger ones. It changes no row.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use s3sink_ledger::Fault;

use super::FAN_IN;
use super::plan::last_deletion;
use crate::catalog::Catalog;
use crate::files::Files;
use crate::group::Merged;
use crate::manifest::{DataFile, Entry, Manifest, ManifestLayout, Status};
use crate::metadata::Metadata;
use crate::snapshot::NewSnapshot;
use crate::stored::{MANIFEST_BYTES, NewManifests};
use crate::table::{ATTEMPTS, Table};

const MOST_MERGED_MANIFESTS: usize = 256;
const MOST_MERGED_BYTES: i64 = 8 * MANIFEST_BYTES as i64;

impl<C: Catalog, F: Files> Table<C, F> {
    /// `None` for a spec that the sink cannot write, as when its column has been dropped.
    pub(super) fn manifest_layout(&self, metadata: &Metadata, spec_id: i32) -> Option<ManifestLayout> {
        ManifestLayout::new(&metadata.schema()?, metadata.spec(spec_id)?).ok()
    }

    /// The paths of those that have enough others of their spec and of about their number of files.
    pub(super) fn small_manifests<'a>(&self, metadata: &Metadata, manifests: &'a [Manifest]) -> BTreeSet<&'a str> {
        let mut tiers = BTreeMap::<_, Vec<_>>::new();
        for manifest in manifests
            .iter()
            .filter(|it| !it.has_deletes && it.key_metadata.is_none() && it.bytes < MANIFEST_BYTES as i64 / 2)
        {
            if let Some(tier) = manifest.live_files().checked_ilog(FAN_IN as i64) {
                tiers.entry((tier, manifest.spec_id)).or_default().push(manifest);
            }
        }
        tiers.retain(|&(_, spec_id), tier| tier.len() >= FAN_IN && self.manifest_layout(metadata, spec_id).is_some());
        let mut room = MOST_MERGED_BYTES;
        let fitting = tiers.into_values().flatten().take(MOST_MERGED_MANIFESTS).take_while(|manifest| {
            room -= manifest.bytes;
            room >= 0
        });
        fitting.map(|manifest| &*manifest.path).collect()
    }

    pub(super) async fn replace(&self, merged: &mut Vec<Merged>) -> Result<(), Fault> {
        let _turn = self.turn.lock().await;
        for _ in 0..ATTEMPTS {
            let Some(opened) = self.load().await? else { return Ok(()) };
            let (metadata, manifests) = (&opened.metadata, self.manifests(opened.metadata.current()).await?);
            let (outdated, mut rewritten) = self.drop_outdated(merged, &manifests).await?;
            for Merged { file, .. } in outdated.iter().filter(|merged| !merged.was_sent) {
                self.files.delete(&file.path).await?;
            }
            rewritten.extend(self.small_manifests(metadata, &manifests));
            if rewritten.is_empty() {
                return Ok(());
            }
            let (old, kept): (Vec<_>, _) =
                manifests.iter().cloned().partition(|manifest| rewritten.contains(&*manifest.path));
            let mut snapshot = NewSnapshot { kept, ..NewSnapshot::default() };
            for spec_id in BTreeSet::from_iter(old.iter().map(|manifest| manifest.spec_id)) {
                self.rewrite(metadata, spec_id, &old, merged, &mut snapshot).await?;
            }
            merged.iter_mut().for_each(|merged| merged.was_sent = true);
            let (files, into) = (snapshot.deleted.files, snapshot.added.files);
            if self.commit_snapshot(metadata, snapshot).await?.is_some() {
                tracing::info!(table = self.title(), files, into, manifests = old.len(), "compacted");
                return Ok(());
            }
        }
        Err(self.contended())
    }

    /// Takes out the groups of which a file is no longer live, or may have deletes. Also gives the others' manifests.
    async fn drop_outdated<'a>(
        &self,
        merged: &mut Vec<Merged>,
        manifests: &'a [Manifest],
    ) -> Result<(Vec<Merged>, BTreeSet<&'a str>), Fault> {
        let sources = || merged.iter().flat_map(|merged| &merged.group.sources);
        let oldest = sources().map(|source| source.sequence_number).min().unwrap_or(i64::MAX);
        let (wanted, last_deletion) =
            (HashSet::<_>::from_iter(sources().map(|source| &*source.path)), last_deletion(manifests));
        let mut listed_in = BTreeMap::new();
        for manifest in
            manifests.iter().filter(|it| !it.has_deletes && it.sequence_number >= oldest && it.live_files() > 0)
        {
            if listed_in.len() == wanted.len() {
                break;
            }
            for entry in self.read_manifest(manifest).await?.entries()? {
                let entry = entry?;
                if entry.is_live() && entry.sequence_number > Some(last_deletion) && wanted.contains(&*entry.file.path)
                {
                    listed_in.insert(entry.file.path, &*manifest.path);
                }
            }
        }
        let is_outdated =
            |merged: &mut Merged| merged.group.sources.iter().any(|source| !listed_in.contains_key(&source.path));
        let outdated = merged.extract_if(.., is_outdated).collect();
        Ok((
            outdated,
            merged.iter().flat_map(|merged| &merged.group.sources).map(|source| listed_in[&source.path]).collect(),
        ))
    }

    async fn rewrite(
        &self,
        metadata: &Metadata,
        spec_id: i32,
        old: &[Manifest],
        merged: &[Merged],
        snapshot: &mut NewSnapshot,
    ) -> Result<(), Fault> {
        let layout =
            self.manifest_layout(metadata, spec_id).ok_or_else(|| self.unusable("its partitions have just changed"))?;
        let merged = Vec::from_iter(merged.iter().filter(|merged| merged.group.spec_id == spec_id));
        let replaced: HashSet<_> =
            merged.iter().flat_map(|merged| &merged.group.sources).map(|source| &*source.path).collect();
        let mut new = NewManifests::new(self, metadata, &layout);
        for Merged { file, .. } in merged {
            snapshot.added.count(file);
            new.add(&Entry::added(file.clone())).await?;
        }
        for manifest in old.iter().filter(|manifest| manifest.spec_id == spec_id) {
            let file = self.read_manifest(manifest).await?;
            for entry in file.entries()? {
                match entry? {
                    entry if !entry.is_live() => {}
                    entry if replaced.contains(&*entry.file.path) => {
                        snapshot.deleted.count(&entry.file);
                        let file = DataFile { counts: Default::default(), bounds: Default::default(), ..entry.file };
                        new.add(&Entry { status: Status::Deleted, snapshot_id: None, file, ..entry }).await?;
                    }
                    entry => new.add(&Entry { status: Status::Existing, ..entry }).await?,
                }
            }
        }
        snapshot.written.extend(new.finish().await?);
        Ok(())
    }
}
