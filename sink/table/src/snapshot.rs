//! The one request that adds a snapshot, makes it `main`, and moves the position.
//!
//! The files of an attempt that seems to have failed are never deleted, since a request may take effect late or twice.

use std::collections::BTreeMap;

use jiff::Timestamp;
use s3sink_ledger::{Fault, TablePosition, TableSnapshot};
use serde_json::{Value, json};

use crate::catalog::Catalog;
use crate::files::Files;
use crate::manifest::{DataFile, Manifest, write_list};
use crate::metadata::{MAIN, Metadata};
use crate::table::{CommitKind, Table, main_is_unchanged};

#[derive(Clone, Copy, Default)]
pub(crate) struct Amount {
    pub files: i64,
    pub rows: i64,
    pub bytes: i64,
}

impl Amount {
    pub fn count(&mut self, file: &DataFile) {
        self.add(Self { files: 1, rows: file.rows, bytes: file.bytes });
    }

    pub fn add(&mut self, other: Self) {
        *self = Self { files: self.files + other.files, rows: self.rows + other.rows, bytes: self.bytes + other.bytes };
    }
}

#[derive(Default)]
pub(crate) struct NewSnapshot {
    pub written: Vec<Manifest>,
    /// Of the current snapshot's.
    pub kept: Vec<Manifest>,
    pub added: Amount,
    pub deleted: Amount,
    /// `None` for a snapshot that changes no row.
    pub position: Option<TablePosition>,
}

impl<C: Catalog, F: Files> Table<C, F> {
    /// `None` if `main` has moved. The caller must then begin again from the table as it is.
    pub(crate) async fn commit_snapshot(&self, base: &Metadata, new: NewSnapshot) -> Result<Option<Metadata>, Fault> {
        let parent = base.current();
        let (id, sequence_number) = (self.new_id(), base.last_sequence_number + 1);
        // Time travel needs the times in order, whatever the writers' clocks say.
        let timestamp_ms = self.now_ms().max(parent.map_or(0, |parent| parent.timestamp_ms.saturating_add(1)));
        let mut summary = summary(&new, parent.map(|parent| parent.summary()));

        let written = new.written.into_iter().map(|manifest| Manifest {
            snapshot_id: id,
            sequence_number,
            min_sequence_number: manifest.min_sequence_number.min(sequence_number),
            ..manifest
        });
        let manifests =
            Vec::from_iter(written.chain(new.kept.into_iter().filter(|manifest| manifest.live_files() > 0)));
        let (list, parent_id) =
            (format!("{}/snap-{id}-1-{}.avro", base.metadata_location(), self.new_name()), parent.map(|it| it.id));
        self.files.create(&list, write_list(&manifests, id, parent_id, sequence_number).into()).await?;

        let (mut kind, mut updates) = (CommitKind::Compact, vec![move_main(base, id)]);
        if let Some(position) = new.position {
            let position =
                TablePosition { snapshot: Some(TableSnapshot { id, sequence_number, timestamp_ms }), ..position };
            let watermark = position.watermark_ms.and_then(|ms| Timestamp::from_millisecond(ms).ok());
            summary.extend(watermark.map(|time| ("s3sink.watermark".into(), time.to_string())));
            // A copy for people, who may have to restore the property.
            summary.insert(self.position_key(), position.to_text());
            updates.push(json!({"action": "set-properties", "updates": {self.position_key(): position.to_text()}}));
            kind = CommitKind::Append;
        }
        let mut snapshot = json!({
            "snapshot-id": id,
            "sequence-number": sequence_number,
            "timestamp-ms": timestamp_ms,
            "manifest-list": list,
            "summary": summary,
            "schema-id": base.current_schema_id,
        });
        if let Some(parent_id) = parent_id {
            snapshot["parent-snapshot-id"] = parent_id.into();
        }
        updates.insert(0, json!({"action": "add-snapshot", "snapshot": snapshot}));
        self.commit(kind, base, vec![main_is_unchanged(base)], updates).await
    }
}

/// The update replaces the whole ref, so it repeats the ref's retention.
fn move_main(base: &Metadata, id: i64) -> Value {
    let mut update = json!({"action": "set-snapshot-ref", "ref-name": MAIN, "type": "branch", "snapshot-id": id});
    if let Some(main) = base.refs.get(MAIN) {
        for (name, value) in [
            ("min-snapshots-to-keep", main.min_snapshots_to_keep.map(Value::from)),
            ("max-snapshot-age-ms", main.max_snapshot_age_ms.map(Value::from)),
            ("max-ref-age-ms", main.max_ref_age_ms.map(Value::from)),
        ] {
            value.into_iter().for_each(|value| update[name] = value);
        }
    }
    update
}

/// A total that the parent lacks stays unknown.
fn summary(new: &NewSnapshot, parent: Option<BTreeMap<String, String>>) -> BTreeMap<String, String> {
    let operation = if new.position.is_some() { "append" } else { "replace" };
    let own = [("operation", operation), ("engine-name", "s3sink"), ("engine-version", env!("CARGO_PKG_VERSION"))];
    let mut summary = BTreeMap::from(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
    for (name, removal, added, deleted) in [
        ("data-files", "deleted", new.added.files, new.deleted.files),
        ("records", "deleted", new.added.rows, new.deleted.rows),
        ("files-size", "removed", new.added.bytes, new.deleted.bytes),
        ("delete-files", "removed", 0, 0),
        ("position-deletes", "removed", 0, 0),
        ("equality-deletes", "removed", 0, 0),
    ] {
        let total = format!("total-{name}");
        let before = parent.as_ref().map_or(Some(0), |parent| parent.get(&total)?.parse::<i64>().ok());
        summary.extend(before.map(|before| (total, before.saturating_add(added - deleted).to_string())));
        let changes = [("added", added), (removal, deleted)].into_iter().filter(|&(_, count)| count > 0);
        summary.extend(changes.map(|(verb, count)| (format!("{verb}-{name}"), count.to_string())));
    }
    summary
}
