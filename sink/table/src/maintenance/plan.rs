//! Which of the sink's own files are worth merging.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use s3sink_ledger::Fault;

use super::FAN_IN;
use crate::catalog::Catalog;
use crate::files::Files;
use crate::group::{Group, Source};
use crate::manifest::{Entry, Manifest};
use crate::metadata::Metadata;
use crate::table::Table;

const MOST_GROUPS: usize = 500;
const MOST_GROUP_FILES: usize = 1_000;
const DEFAULT_TARGET_BYTES: i64 = 128 << 20;
/// The upload's parts are small, and it may have only 10,000.
const MOST_TARGET_BYTES: i64 = 4 << 30;
/// Small files are in the newest manifests, so a round costs no more on a large table.
const SCANNED_BYTES: i64 = 16 << 20;
const SOURCE_BYTES: usize = 512;
/// A partition that has had no file for so long is not expected to get more.
const COLD_AFTER_MS: i64 = 3_600_000;

/// A file may have deletes unless its sequence number is above this.
pub fn last_deletion(manifests: &[Manifest]) -> i64 {
    let of_deletes = manifests.iter().filter(|manifest| manifest.has_deletes && manifest.live_files() > 0);
    of_deletes.map(|manifest| manifest.sequence_number).max().unwrap_or(0)
}

impl<C: Catalog, F: Files> Table<C, F> {
    pub(super) async fn plan(&self, metadata: &Metadata, manifests: &[Manifest]) -> Result<Vec<Group>, Fault> {
        let target =
            metadata.property("write.target-file-size-bytes").unwrap_or(DEFAULT_TARGET_BYTES).min(MOST_TARGET_BYTES);
        let (mark, last_deletion) = (self.file_mark(), last_deletion(manifests));
        let times: HashMap<_, _> =
            metadata.snapshots.iter().map(|snapshot| (snapshot.id, snapshot.timestamp_ms)).collect();
        // A file whose snapshot has expired is no newer than the oldest that has not.
        let oldest_ms = times.values().copied().min().unwrap_or(0);
        let is_writable =
            |manifest: &&Manifest| !manifest.has_deletes && self.manifest_layout(metadata, manifest.spec_id).is_some();
        let mut newest_first =
            Vec::from_iter(manifests.iter().filter(|it| it.sequence_number > last_deletion && it.live_files() > 0));
        newest_first.sort_by_key(|manifest| Reverse(manifest.sequence_number));

        let (mut groups, mut unscanned) = (BTreeMap::new(), SCANNED_BYTES);
        let mut room = self.settings.memory_bytes / 8 / SOURCE_BYTES;
        for manifest in newest_first.into_iter().filter(is_writable) {
            if unscanned <= 0 || room == 0 {
                break;
            }
            unscanned -= manifest.bytes;
            for entry in self.read_manifest(manifest).await?.entries()? {
                let entry = entry?;
                let is_small = entry.is_live() && entry.file.bytes < target / 4 && room > 0;
                let Entry { sequence_number, snapshot_id, file, .. } = entry;
                let sequence_number = sequence_number.filter(|&number| is_small && number > last_deletion);
                let Some((sequence_number, (folder, name_suffix))) = sequence_number.zip(split_own(&file.path, &mark))
                else {
                    continue;
                };
                let group =
                    groups.entry((manifest.spec_id, folder.clone(), name_suffix.clone())).or_insert_with(|| Group {
                        spec_id: manifest.spec_id,
                        partition: file.partition,
                        folder,
                        name_suffix,
                        sources: Vec::new(),
                    });
                let added_ms = snapshot_id.and_then(|id| times.get(&id)).copied().unwrap_or(oldest_ms);
                group.sources.push(Source {
                    path: file.path,
                    bytes: file.bytes,
                    rows: file.rows,
                    sequence_number,
                    added_ms,
                });
                room -= 1;
            }
        }
        let mut groups = Vec::from_iter(groups.into_values());
        groups.iter_mut().for_each(|group| choose(&mut group.sources, target, self.now_ms()));
        groups.retain(|group| !group.sources.is_empty());
        groups.sort_by_key(|group| Reverse(group.sources.len()));
        groups.truncate(MOST_GROUPS);
        Ok(groups)
    }
}

/// The folder, and the mark with the schema's id. `None` for another writer's file.
fn split_own(path: &str, mark: &str) -> Option<(String, String)> {
    let (folder, name) = path.rsplit_once('/')?;
    let (schema_id, _) = name.rsplit_once(mark)?.1.split_once('.')?;
    schema_id.parse::<i32>().is_ok().then(|| (folder.into(), format!("{mark}{schema_id}")))
}

/// Keeps the most of the smallest files that are worth merging, oldest first. A large file is not rewritten for a few rows.
fn choose(files: &mut Vec<Source>, target_bytes: i64, now_ms: i64) {
    let is_cold = files.iter().all(|file| file.added_ms + COLD_AFTER_MS < now_ms);
    files.sort_by_key(|file| (file.rows, file.sequence_number));
    let (mut chosen, mut bytes, mut other_rows) = (0, 0, 0);
    for (count, largest) in (1..=MOST_GROUP_FILES).zip(&*files) {
        bytes += largest.bytes;
        if bytes > target_bytes {
            break;
        }
        let is_even = count >= FAN_IN && 3 * largest.rows <= other_rows;
        let is_last = bytes >= target_bytes / 2 || (is_cold && largest.rows <= 4 * other_rows);
        if count > 1 && (is_even || is_last) {
            chosen = count;
        }
        other_rows += largest.rows;
    }
    files.truncate(chosen);
    files.sort_by_key(|file| file.sequence_number);
}

#[cfg(test)]
mod tests {
    use super::*;

    const TARGET: i64 = 1 << 27;

    fn file(rows: i64) -> Source {
        Source { path: String::new(), bytes: 1_000 + 10 * rows, rows, sequence_number: 0, added_ms: 0 }
    }

    fn chosen(rows: &[i64], now_ms: i64) -> Vec<i64> {
        let mut files = rows.iter().copied().map(file).collect();
        choose(&mut files, TARGET, now_ms);
        files.iter().map(|file| file.rows).collect()
    }

    #[test]
    fn a_cold_partition_is_merged_unless_that_rewrites_much_for_little() {
        assert!(chosen(&[10, 30], 0).is_empty());
        assert_eq!(chosen(&[10, 30], 2 * COLD_AFTER_MS), [10, 30]);
        assert_eq!(chosen(&[10, 10_000, 30], 2 * COLD_AFTER_MS), [10, 30]);
    }

    #[test]
    fn files_stay_few_and_rows_are_rewritten_few_times() {
        for seed in 0..20 {
            let (mut random, mut live) = (fastrand::Rng::with_seed(seed), Vec::new());
            let (most, mut stored, mut rewritten) = (10_i64.pow(random.u32(1..6)), 0, 0);
            for _ in 0..2_000 {
                live.push(random.i64(1..most));
                stored += live[live.len() - 1];
                live.retain(|&rows| file(rows).bytes < TARGET / 4);
                live.sort_unstable();
                let merged: i64 = live.drain(..chosen(&live, 0).len()).sum();
                live.extend((merged > 0).then_some(merged));
                rewritten += merged;
                assert!(live.len() <= 40, "seed {seed}: {live:?}");
            }
            assert!(rewritten <= 5 * stored, "seed {seed}: {rewritten} for {stored}");
        }
    }

    #[test]
    fn only_names_with_the_mark_and_a_schema_are_our_own() {
        let split = |path| split_own(path, "-0badf00d-");
        assert_eq!(
            split("s3://b/a=1/my.topic+0+07-0badf00d-3.snappy.parquet"),
            Some(("s3://b/a=1".into(), "-0badf00d-3".into()))
        );
        assert_eq!(split("s3://b/x-0badf00d-3.d/00000-1.parquet"), None);
        assert_eq!(split("s3://b/00000-0badf00d-4f52-0-00001.parquet"), None);
    }
}
