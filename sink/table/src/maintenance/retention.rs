//! Which snapshots have expired, by Iceberg's rules for refs.

use std::collections::HashSet;

use s3sink_api::spec::Maintenance;

use crate::metadata::{Metadata, Snapshot};

const DEFAULT_AGE_MS: i64 = 86_400_000;

/// The oldest first.
pub fn expired<'a>(metadata: &'a Metadata, maintenance: &Maintenance, now_ms: i64) -> Vec<&'a Snapshot> {
    if metadata.property("gc.enabled") == Some(false) {
        return Vec::new();
    }
    let stated_ms = maintenance.keep_snapshots.map(|keep| keep.millis() as i64);
    let age_ms = stated_ms.or(metadata.property("history.expire.max-snapshot-age-ms")).unwrap_or(DEFAULT_AGE_MS);
    let least = metadata.property("history.expire.min-snapshots-to-keep").unwrap_or(1);
    let is_young = |snapshot: &Snapshot, age_ms: i64| now_ms.saturating_sub(snapshot.timestamp_ms) < age_ms;

    let mut kept = HashSet::<i64>::from_iter(metadata.current().map(|current| current.id));
    let mut in_branch = HashSet::new();
    for reference in metadata.refs.values() {
        kept.insert(reference.snapshot_id);
        let (least, age_ms) = (reference.min_snapshots_to_keep.unwrap_or(least), reference.max_snapshot_age_ms.unwrap_or(age_ms));
        let mut is_kept = true;
        for (place, snapshot) in metadata.ancestry(reference.snapshot_id).enumerate().take_while(|_| reference.is_branch()) {
            is_kept &= place < least || (place < Maintenance::MOST_SNAPSHOTS && is_young(snapshot, age_ms));
            in_branch.insert(snapshot.id);
            kept.extend(is_kept.then_some(snapshot.id));
        }
    }
    let has_expired = |it: &&Snapshot| !kept.contains(&it.id) && (in_branch.contains(&it.id) || !is_young(it, age_ms));
    let mut expired = Vec::from_iter(metadata.snapshots.iter().filter(has_expired));
    expired.sort_by_key(|snapshot| (snapshot.sequence_number, snapshot.timestamp_ms));
    expired
}
