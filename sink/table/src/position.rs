//! Whether a table is the one that the sink is bound to, and still has all that it took.

use s3sink_api::report::Reason;
use s3sink_ledger::{Fault, TableFile, TablePosition, TableSnapshot};

use crate::catalog::Catalog;
use crate::ledgers::Heads;
use crate::metadata::Metadata;
use crate::table::Table;

impl<C: Catalog, F> Table<C, F> {
    /// `metadata` must have been loaded after the binding was read.
    pub fn position_in(&self, metadata: &Metadata, bound_uuid: &str) -> Result<TablePosition, Fault> {
        if metadata.table_uuid != bound_uuid {
            let what = format!("has the UUID {}, and the topic was written to {bound_uuid}", metadata.table_uuid);
            return Err(self.diverged(&what, "Restore that table, or the name in spec.iceberg.table"));
        }
        let key = self.position_key();
        let Some(position) = metadata.properties.get(&key).and_then(|text| TablePosition::parse(text)) else {
            let mut history = metadata.current().into_iter().flat_map(|current| metadata.ancestry(current.id));
            let fix = match history.find_map(|snapshot| snapshot.summary().remove(&key)) {
                Some(last) => format!("Set it to '{last}' again"),
                None => "Restore it from an earlier metadata file".into(),
            };
            return Err(self.diverged(&format!("has lost its position, which is the property '{key}'"), &fix));
        };
        match position.snapshot {
            Some(ours) if !is_in_history(metadata, ours) => {
                let what = format!("was rolled back or replaced: its history skips the sink's snapshot {}", ours.id);
                let fix = match metadata.snapshots.iter().any(|snapshot| snapshot.id == ours.id) {
                    true => "Make that snapshot the current one again, which undoes what others have written since",
                    false => "That snapshot has expired, so only a backup has its rows",
                };
                Err(self.diverged(&what, fix))
            }
            _ => Ok(position),
        }
    }

    /// `heads` must have been listed after the position was read. One that is ahead would skip the entries to come.
    pub fn check_not_ahead(&self, position: &TablePosition, heads: &Heads) -> Result<(), Fault> {
        match heads.iter().find(|(id, head)| position.next_of(id) > head.number + 1) {
            Some((id, head)) => {
                let what =
                    format!("has taken {} entries, and the ledger has only {}", position.next_of(id), head.number + 1);
                Err(self.diverged(&what, "Restore the ledger's newest entries"))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn binding_key(&self) -> String {
        TableFile::key(&self.settings.state_prefix, &self.topic)
    }

    /// The binding is read again next time, since deleting it is one of the fixes.
    pub(crate) fn diverged(&self, what: &str, fix: &str) -> Fault {
        self.bound_to.take();
        let message = format!(
            "the table {} {what}. {fix}; or to go on without what it lacks, suspend the sink and delete s3://{}/{}",
            self.title(),
            self.settings.bucket,
            self.binding_key()
        );
        Fault::new(Reason::TableDiverged, message)
    }
}

/// Once `ours` has expired, it counts as there unless the history shows a gap in its place.
fn is_in_history(metadata: &Metadata, ours: TableSnapshot) -> bool {
    let Some(current) = metadata.current() else { return false };
    // Nessie and PyIceberg leave out a parent that has expired.
    let is_kept = metadata.snapshots.iter().any(|snapshot| snapshot.id == ours.id);
    for snapshot in metadata.ancestry(current.id) {
        if snapshot.id == ours.id {
            return true;
        }
        if snapshot.sequence_number <= ours.sequence_number || (snapshot.parent_id.is_none() && is_kept) {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_a_gap_in_the_history_is_a_divergence() {
        // Each is a snapshot and its parent, and the last is the current one. Ours is 5.
        for (history, is_whole) in [
            (&[(5, Some(4)), (6, Some(5))][..], true),
            (&[(7, Some(6))], true),
            (&[(7, None)], true),
            (&[(5, Some(4)), (4, Some(3))], false),
            (&[(4, Some(3)), (6, Some(4))], false),
            (&[(5, Some(4)), (6, None)], false),
            (&[], false),
        ] {
            let snapshot = |&(id, parent): &(i64, Option<i64>)| json!({"snapshot-id": id, "parent-snapshot-id": parent, "sequence-number": id, "timestamp-ms": 0});
            let table = json!({
                "format-version": 2, "table-uuid": "u", "location": "s3://b", "last-column-id": 1,
                "current-snapshot-id": history.last().map(|(id, _)| id), "snapshots": history.iter().map(snapshot).collect::<Value>(),
            });
            let ours = TableSnapshot { id: 5, sequence_number: 5, timestamp_ms: 0 };
            assert_eq!(
                is_in_history(&serde_json::from_str(&table.to_string()).unwrap(), ours),
                is_whole,
                "{history:?}"
            );
        }
    }
}
