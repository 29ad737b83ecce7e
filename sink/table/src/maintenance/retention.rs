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
    let stated_ms = maintenance.keep_snapshots.map(|keep| keep.millis());
    let age_ms = stated_ms.or(metadata.property("history.expire.max-snapshot-age-ms")).unwrap_or(DEFAULT_AGE_MS);
    let least = metadata.property("history.expire.min-snapshots-to-keep").unwrap_or(1);
    let is_young = |snapshot: &Snapshot, age_ms: i64| now_ms.saturating_sub(snapshot.timestamp_ms) < age_ms;

    let mut kept = HashSet::<i64>::from_iter(metadata.current().map(|current| current.id));
    let mut in_branch = HashSet::new();
    for reference in metadata.refs.values() {
        kept.insert(reference.snapshot_id);
        let (least, age_ms) =
            (reference.min_snapshots_to_keep.unwrap_or(least), reference.max_snapshot_age_ms.unwrap_or(age_ms));
        let mut is_kept = true;
        for (place, snapshot) in
            metadata.ancestry(reference.snapshot_id).enumerate().take_while(|_| reference.is_branch())
        {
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

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The snapshots are one a day up to today, and each follows the one before it.
    fn expired_of(count: i64, properties: Value, mut refs: Value, maintenance: Value) -> Vec<i64> {
        let snapshot = |id: i64| json!({"snapshot-id": id, "parent-snapshot-id": id - 1, "sequence-number": id, "timestamp-ms": id * DEFAULT_AGE_MS});
        refs["main"] = json!({"snapshot-id": count, "type": "branch"});
        let table = json!({
            "format-version": 2, "table-uuid": "u", "location": "s3://b", "last-column-id": 1,
            "properties": properties, "refs": refs, "snapshots": (1..=count).map(snapshot).collect::<Value>(),
        });
        let (metadata, maintenance) =
            (serde_json::from_str(&table.to_string()).unwrap(), serde_json::from_value(maintenance).unwrap());
        expired(&metadata, &maintenance, count * DEFAULT_AGE_MS).iter().map(|snapshot| snapshot.id).collect()
    }

    #[test]
    fn the_spec_the_tables_properties_and_its_refs_each_keep_their_own() {
        let none = || json!({});
        assert_eq!(expired_of(5, none(), none(), none()), [1, 2, 3, 4]);
        assert_eq!(expired_of(5, json!({"gc.enabled": "FALSE"}), none(), none()), [0; 0]);
        assert_eq!(expired_of(5, json!({"history.expire.min-snapshots-to-keep": "3"}), none(), none()), [1, 2]);
        let four_days = json!({"history.expire.max-snapshot-age-ms": (4 * DEFAULT_AGE_MS).to_string()});
        assert_eq!(expired_of(5, four_days.clone(), none(), none()), [1]);
        assert_eq!(expired_of(5, four_days, none(), json!({"keepSnapshots": "2d"})), [1, 2, 3]);
        let refs = json!({"a": {"snapshot-id": 1, "type": "tag"}, "b": {"snapshot-id": 4, "type": "branch", "min-snapshots-to-keep": 2}});
        assert_eq!(expired_of(6, none(), refs, none()), [2, 5]);
        assert_eq!(
            expired_of(5_002, json!({"history.expire.max-snapshot-age-ms": i64::MAX.to_string()}), none(), none()),
            [1, 2]
        );
    }
}
