//! A catalog of one table, which checks requirements and applies updates as the REST specification says.

use s3sink_api::report::Reason::CatalogUnavailable;
use s3sink_ledger::Fault;
use serde_json::{Value, json};

use super::world::{State, World};
use crate::catalog::Catalog;
use crate::manifest::{read_list, write_list};
use crate::metadata::Metadata;

/// The ways of other sinks, which the simulation must catch. They are put between the committer and the catalog.
#[derive(Clone, Copy, PartialEq)]
pub enum Slip {
    /// An append that lost a race is put on top of the winner.
    Rebase,
    /// The position is that of the newest snapshot that has one.
    PositionInSummaries,
    /// An append that lost a race moves the position all the same.
    PositionWithoutRows,
    /// A new snapshot lists only manifests of data.
    ForgottenDeletes,
    /// An expiry goes by age alone.
    ExpiredTag,
}

impl Catalog for World {
    async fn load(&self, _: &[String]) -> Result<Option<Metadata>, Fault> {
        let mut metadata = self.request(CatalogUnavailable, |state| state.metadata()).await?;
        if let Some(metadata) = metadata.as_mut().filter(|_| self.slip == Some(Slip::PositionInSummaries)) {
            let summaries = Vec::from_iter(metadata.snapshots.iter().rev().map(|snapshot| snapshot.summary()));
            for (key, position) in metadata.properties.iter_mut().filter(|(key, _)| key.starts_with("s3sink.")) {
                let newest = summaries.iter().find_map(|summary| summary.get(key));
                *position = newest.map_or(r#"{"version":1,"next":{}}"#, String::as_str).into();
            }
        }
        Ok(metadata)
    }

    async fn create(&self, _: &[String], request: &Value) -> Result<(), Fault> {
        let table = json!({
            "format-version": 2, "table-uuid": "uuid", "location": "s3://lake/t", "last-sequence-number": 0,
            "last-column-id": request["schema"]["fields"].as_array().unwrap().len(),
            "current-schema-id": 0, "schemas": [request["schema"]], "partition-specs": [request["partition-spec"]],
            "properties": request["properties"], "snapshots": [], "refs": {},
        });
        self.request(CatalogUnavailable, |state| {
            state.table = if state.table.is_null() { table } else { state.table.take() }
        })
        .await
    }

    async fn commit(&self, _: &[String], request: &Value) -> Result<Option<Metadata>, Fault> {
        let rate = self.state().fault_rate * 2.0;
        let (is_late, is_repeated, is_lost) = (self.chance(rate), self.chance(rate), self.chance(rate));
        let serve = |state: &mut State| {
            if is_late {
                state.late.push(request.clone());
                return None;
            }
            let request = &state.with_slip(request.clone(), self.slip);
            let mut is_applied = state.apply(request);
            if is_applied && is_repeated {
                state.events.insert("repeated request");
                is_applied = state.apply(request);
            }
            if !is_applied && self.slip == Some(Slip::Rebase) {
                is_applied = state.rebased(request).is_some_and(|request| state.apply(&request));
            }
            if !is_applied && self.slip == Some(Slip::PositionWithoutRows) {
                let updates =
                    request["updates"].as_array().unwrap().iter().filter(|it| it["action"] == "set-properties");
                state.apply(&json!({"updates": Vec::from_iter(updates)}));
            }
            state.events.extend((!is_applied).then_some("conflict").or(is_lost.then_some("lost reply")));
            (!is_lost).then(|| state.metadata().filter(|_| is_applied))
        };
        self.request(CatalogUnavailable, serve).await?.ok_or_else(|| Fault::new(CatalogUnavailable, "injected"))
    }
}

impl State {
    /// Returns whether its requirements held.
    pub fn apply(&mut self, request: &Value) -> bool {
        let items = |name: &str| request[name].as_array().into_iter().flatten();
        let mut table = self.table.clone();
        let is_valid =
            items("requirements").all(|it| holds(it, &table)) && items("updates").all(|it| update(it, &mut table));
        if is_valid {
            // Other engines change the table at one instant, and so need no requirement.
            let before = self.others_work().filter(|_| items("requirements").next().is_some());
            self.table = table;
            self.audit_commit(before);
        }
        is_valid
    }

    fn with_slip(&mut self, mut request: Value, slip: Option<Slip>) -> Value {
        let update = &mut request["updates"][0];
        match (slip, update["action"].as_str()) {
            (Some(Slip::ForgottenDeletes), Some("add-snapshot")) => {
                let snapshot = &update["snapshot"];
                let [id, number] = ["snapshot-id", "sequence-number"].map(|name| snapshot[name].as_i64().unwrap());
                if let Some(list) = self.files.get_mut(snapshot["manifest-list"].as_str().unwrap()) {
                    let mut manifests = read_list(&list.bytes).unwrap();
                    manifests.retain(|manifest| !manifest.has_deletes);
                    list.bytes = write_list(&manifests, id, None, number).into();
                }
            }
            (Some(Slip::ExpiredTag), Some("remove-snapshots")) => {
                update["snapshot-ids"].as_array_mut().unwrap().push(self.table["refs"]["audit"]["snapshot-id"].clone())
            }
            _ => {}
        }
        request
    }

    fn rebased(&mut self, request: &Value) -> Option<Value> {
        let (mut request, metadata) = (request.clone(), self.metadata()?);
        let (snapshot, parent) = (request["updates"][0].get_mut("snapshot")?, metadata.current()?);
        let list = |url: &str| read_list(&self.files.get(url)?.bytes).ok();
        let (id, number) = (snapshot["snapshot-id"].as_i64()?, metadata.last_sequence_number + 1);
        let mut manifests =
            list(snapshot["manifest-list"].as_str().filter(|_| snapshot["summary"]["operation"] == "append")?)?;
        manifests.retain(|manifest| manifest.snapshot_id == id && metadata.snapshots.iter().all(|it| it.id != id));
        manifests.first()?;
        manifests.extend(list(&parent.manifest_list)?);
        let url = format!("s3://lake/t/metadata/rebased-{id}.avro");
        self.create(&url, write_list(&manifests, id, Some(parent.id), number).into(), None);
        for (name, value) in [
            ("manifest-list", json!(url)),
            ("sequence-number", json!(number)),
            ("parent-snapshot-id", json!(parent.id)),
        ] {
            snapshot[name] = value;
        }
        request["requirements"] = json!([]);
        Some(request)
    }
}

fn holds(requirement: &Value, table: &Value) -> bool {
    match requirement["type"].as_str().unwrap() {
        "assert-table-uuid" => requirement["uuid"] == table["table-uuid"],
        "assert-ref-snapshot-id" => {
            requirement["snapshot-id"] == table["refs"][requirement["ref"].as_str().unwrap()]["snapshot-id"]
        }
        "assert-current-schema-id" => requirement["current-schema-id"] == table["current-schema-id"],
        "assert-last-assigned-field-id" => requirement["last-assigned-field-id"] == table["last-column-id"],
        other => unimplemented!("{other}"),
    }
}

/// Returns whether it could be applied.
fn update(update: &Value, table: &mut Value) -> bool {
    match update["action"].as_str().unwrap() {
        "add-snapshot" => {
            let number = &update["snapshot"]["sequence-number"];
            if number.as_i64() <= table["last-sequence-number"].as_i64() {
                return false;
            }
            table["last-sequence-number"] = number.clone();
            table["snapshots"].as_array_mut().unwrap().push(update["snapshot"].clone());
        }
        "set-snapshot-ref" => table["refs"][update["ref-name"].as_str().unwrap()] = update.clone(),
        "remove-snapshots" => {
            let is_kept = |it: &Value| !update["snapshot-ids"].as_array().unwrap().contains(&it["snapshot-id"]);
            table["snapshots"].as_array_mut().unwrap().retain(is_kept);
            table["refs"].as_object_mut().unwrap().retain(|_, it| is_kept(it));
        }
        "set-properties" => {
            table["properties"].as_object_mut().unwrap().extend(update["updates"].as_object().unwrap().clone())
        }
        "add-schema" => {
            table["last-column-id"] = update["last-column-id"].clone();
            table["schemas"].as_array_mut().unwrap().push(update["schema"].clone());
        }
        "set-current-schema" => {
            table["current-schema-id"] = table["schemas"].as_array().unwrap().last().unwrap()["schema-id"].clone()
        }
        other => unimplemented!("{other}"),
    }
    true
}
