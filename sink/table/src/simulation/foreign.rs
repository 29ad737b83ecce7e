//! What other engines do to the table. Each change is made at one instant, as if it had won its race.

use std::collections::BTreeSet;

use s3sink_api::layout::TableLayout;
use s3sink_format::table::Footer;
use serde_json::json;

use super::world::{SimulatedTable, State};
use super::writer::{layout_for, objects_of};
use crate::manifest::{Entry, Manifest, ManifestLayout, ManifestWriter, Statistics, write_list};
use crate::metadata::Metadata;

impl State {
    pub fn act_as_other_engine(&mut self, table: &SimulatedTable) -> Result<(), String> {
        let Some(metadata) = self.metadata() else { return Ok(()) };
        let Some(current) = metadata.current() else { return Ok(()) };
        let mut manifests = self.manifests(current)?;
        let event = match self.random.u8(..12) {
            0..4 => {
                let row = self.published.first().map_or(0, |&least| least.min(0)) - 1;
                self.published.insert(row);
                manifests.push(self.write_manifest(table, &metadata, [row].into()));
                "foreign append"
            }
            4..6 => {
                manifests = vec![self.write_manifest(table, &metadata, self.rows()?)];
                "foreign compaction"
            }
            6 => {
                let manifest = Manifest {
                    has_deletes: true,
                    files: [1, 0, 0],
                    ..self.write_manifest(table, &metadata, [].into())
                };
                let files = self.live_files(current)?.into_iter().map(|file| file.path).collect();
                self.deleted_from.insert(manifest.path.clone(), files);
                manifests.push(manifest);
                "foreign deletes"
            }
            10.. => {
                manifests = vec![self.write_manifest(table, &metadata, self.rows()?)];
                "branch"
            }
            7 => {
                self.events.insert("tag");
                self.set_ref("audit", "tag", current.id);
                return Ok(());
            }
            // With the history goes the evidence of a rollback, which the manual states as a limit.
            _ if self.rolled_back.is_some() => return Ok(()),
            _ => return self.expire_all_but_refs(&metadata),
        };
        self.events.insert(event);
        let (id, number) = (next_id(&metadata), metadata.last_sequence_number + 1);
        let list = format!("s3://lake/t/metadata/foreign-list-{number}.avro");
        self.create(&list, write_list(&manifests, id, Some(current.id), number).into(), None);
        let snapshot = json!({
            "snapshot-id": id, "parent-snapshot-id": current.id, "sequence-number": number,
            "timestamp-ms": self.now_ms, "manifest-list": list, "summary": {"operation": "overwrite"},
        });
        self.apply(&json!({"updates": [{"action": "add-snapshot", "snapshot": snapshot}]}));
        if event == "branch" {
            self.set_ref("long", "branch", id);
            self.table["refs"]["long"]["min-snapshots-to-keep"] = 5.into();
        } else {
            self.set_ref("main", "branch", id);
        }
        Ok(())
    }

    /// To before the sink's last append, if the table still has such a snapshot.
    pub fn roll_back(&mut self) -> Result<(), String> {
        let Some(metadata) = self.metadata() else { return Ok(()) };
        let history = metadata.current().into_iter().flat_map(|current| metadata.ancestry(current.id));
        if let Some(earlier) =
            history.skip_while(|it| it.summary()["operation"] != "append").nth(1 + self.random.usize(..3))
        {
            let before = self.rows()?;
            self.set_ref("main", "branch", earlier.id);
            self.rolled_back = Some(&before - &self.rows()?);
        }
        Ok(())
    }

    fn set_ref(&mut self, name: &str, kind: &str, id: i64) {
        self.apply(
            &json!({"updates": [{"action": "set-snapshot-ref", "ref-name": name, "type": kind, "snapshot-id": id}]}),
        );
    }

    fn write_manifest(&mut self, table: &SimulatedTable, metadata: &Metadata, rows: BTreeSet<i64>) -> Manifest {
        let sequence_number = metadata.last_sequence_number + 1;
        let named =
            TableLayout { name_suffix: format!("-foreign{sequence_number}"), ..table.layout(metadata).unwrap() };
        let layout = ManifestLayout::new(&metadata.schema().unwrap(), metadata.spec(0).unwrap()).unwrap();
        let mut writer = ManifestWriter::new(&layout);
        for object in objects_of(&layout_for(named), rows) {
            let (partition, footer) =
                (layout.partitioning.parse_folder(&object.folder).unwrap(), Footer::parse(&object.bytes).unwrap());
            let file = Statistics(metadata).describe(object.key.clone(), object.bytes.len() as u64, partition, &footer);
            writer.add(&Entry::added(file)).unwrap();
            self.create(&object.key, object.bytes, None);
        }
        let (manifest, bytes) = writer.finish(format!("s3://lake/t/metadata/foreign-{sequence_number}.avro"));
        self.create(&manifest.path, bytes.into(), None);
        Manifest { snapshot_id: next_id(metadata), sequence_number, min_sequence_number: sequence_number, ..manifest }
    }

    fn expire_all_but_refs(&mut self, metadata: &Metadata) -> Result<(), String> {
        let (mut ids, mut dead, mut kept) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for snapshot in &metadata.snapshots {
            let is_kept = metadata.refs.values().any(|reference| reference.snapshot_id == snapshot.id);
            let paths = if is_kept { &mut kept } else { &mut dead };
            paths.extend(self.manifests(snapshot)?.into_iter().map(|manifest| manifest.path));
            paths.extend(self.live_files(snapshot)?.into_iter().map(|file| file.path));
            paths.insert(snapshot.manifest_list.clone());
            ids.extend((!is_kept).then_some(snapshot.id));
        }
        self.files.retain(|path, _| kept.contains(path) || !dead.contains(path));
        self.events.insert("foreign expiry");
        self.apply(&json!({"updates": [{"action": "remove-snapshots", "snapshot-ids": ids}]}));
        Ok(())
    }
}

fn next_id(metadata: &Metadata) -> i64 {
    metadata.last_sequence_number + 1
}
