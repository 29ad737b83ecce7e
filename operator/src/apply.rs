//! Writes the children and the status, and only when they differ from what is there.

use std::fmt::Debug;

use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use s3sink_api::status::{S3SinkStatus, not_applied};
use s3sink_api::workload::SINK_LABEL;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::annotations::{ON_TRIAL, PARTITIONS, fingerprint};
use crate::health::{Cause, Health};
use crate::observe::{StoredSink, replicas};

pub const MANAGER: &str = "s3sink-operator";

/// What the operator last wrote to a Deployment, and the generation that came of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LastWrite {
    fingerprint: String,
    uid: Option<String>,
    generation: Option<i64>,
}

impl LastWrite {
    pub fn new(desired: &Deployment, written: &Deployment) -> Self {
        Self { fingerprint: fingerprint(&json!(desired)), uid: written.uid(), generation: written.metadata.generation }
    }

    /// Whether the watch has yet to show this write.
    pub fn is_newer_than(&self, cached: &Deployment) -> bool {
        self.uid == cached.uid() && self.generation > cached.metadata.generation
    }
}

/// A forced apply would seize any Deployment of the same name, so ownership is checked first.
pub fn check_owner(sink: &StoredSink, live: &Deployment) -> Result<(), Health> {
    let name = live.name_any();
    let is_labelled = live.labels().get(SINK_LABEL) == sink.metadata.name.as_ref();
    let is_going = live.metadata.deletion_timestamp.is_some();
    match live.owner_references().iter().find(|owner| owner.controller == Some(true)) {
        Some(owner) if !is_going && Some(&owner.uid) == sink.metadata.uid.as_ref() => Ok(()),
        // Left by `--cascade=orphan`, or restored from a backup.
        None if !is_going && is_labelled => Ok(()),
        _ if is_labelled => {
            Err(Health::Working(Cause::new("Replacing", format!("Waiting for the earlier Deployment {name} to go."))))
        }
        _ => {
            let message =
                format!("The Deployment {name} exists and is not this sink's. Delete it, or rename the sink.");
            Err(Health::Stalled(Cause::new(not_applied::NAME_TAKEN, message)))
        }
    }
}

/// The last write covers what the server or a webhook writes its own way, such as `100M` for `100000000`.
pub fn is_in_sync(desired: &Deployment, live: &Deployment, last_write: Option<&LastWrite>) -> bool {
    // A field that was dropped from the template changes the template's hash; the mark is the only other that can go.
    let has_same_mark = desired.annotations().get(ON_TRIAL) == live.annotations().get(ON_TRIAL);
    let has_same_metadata = has_same_mark && contains(&json!(live.metadata), &json!(desired.metadata));
    has_same_metadata
        && (contains(&json!(live.spec), &json!(desired.spec)) || last_write == Some(&LastWrite::new(desired, live)))
}

pub fn contains(live: &Value, desired: &Value) -> bool {
    match (live, desired) {
        (Value::Object(live), Value::Object(desired)) => {
            desired.iter().all(|(name, field)| live.get(name).is_some_and(|live| contains(live, field)))
        }
        (Value::Array(live), Value::Array(desired)) => {
            live.len() == desired.len() && live.iter().zip(desired).all(|(live, item)| contains(live, item))
        }
        _ => live == desired,
    }
}

pub async fn child<K>(api: &Api<K>, desired: &K) -> kube::Result<K>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
{
    api.patch(&desired.name_any(), &PatchParams::apply(MANAGER).force(), &Patch::Apply(desired)).await
}

pub fn has_same_scale(desired: &Deployment, live: &Deployment) -> bool {
    replicas(desired) == replicas(live) && desired.annotations().get(PARTITIONS) == live.annotations().get(PARTITIONS)
}

/// Sets the task count alone, for a sink that keeps its pods while it waits for its upgrade.
pub async fn scale(api: &Api<Deployment>, desired: &Deployment) -> kube::Result<Deployment> {
    let patch = json!({
        "metadata": {"annotations": {PARTITIONS: desired.annotations().get(PARTITIONS)}},
        "spec": {"replicas": replicas(desired)},
    });
    let params = PatchParams { field_manager: Some(MANAGER.to_owned()), ..PatchParams::default() };
    api.patch(&desired.name_any(), &params, &Patch::Merge(patch)).await
}

/// Fails with a conflict if the sink has changed since it was read, so that each transition is seen exactly once.
pub async fn status(api: &Api<StoredSink>, sink: &StoredSink, status: &S3SinkStatus) -> kube::Result<()> {
    let patch = json!({
        "apiVersion": StoredSink::api_version(&()),
        "kind": StoredSink::kind(&()),
        "metadata": {"resourceVersion": sink.metadata.resource_version},
        "status": status,
    });
    api.patch_status(&sink.name_any(), &PatchParams::apply(MANAGER).force(), &Patch::Apply(patch)).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{self, settings, sink};

    #[test]
    fn drift_is_told_from_what_others_may_add() {
        let desired = testing::deployment(&sink(json!({})), 3, &settings(&[]));
        let mut live = desired.clone();
        live.annotations_mut().insert("deployment.kubernetes.io/revision".into(), "1".into());
        live.spec.as_mut().unwrap().progress_deadline_seconds = Some(600);
        assert!(is_in_sync(&desired, &live, None));

        live.spec.as_mut().unwrap().template.spec.as_mut().unwrap().containers[0].image =
            Some("mirror/s3sink:1".into());
        assert!(!is_in_sync(&desired, &live, None));
        let last_write = LastWrite::new(&desired, &live);
        assert!(is_in_sync(&desired, &live, Some(&last_write)), "a webhook made this of the operator's own write");
        live.metadata.generation = Some(2);
        assert!(!is_in_sync(&desired, &live, Some(&last_write)));
    }

    #[test]
    fn only_the_sinks_own_deployment_or_its_orphan_is_taken() {
        let stored: StoredSink = serde_json::from_value(json!(sink(json!({})))).unwrap();
        let mut live = testing::deployment(&sink(json!({})), 3, &settings(&[]));
        assert_eq!(check_owner(&stored, &live), Ok(()));
        live.owner_references_mut()[0].uid = "an earlier sink".into();
        assert!(matches!(check_owner(&stored, &live), Err(Health::Working(_))));
        live.owner_references_mut().clear();
        assert_eq!(check_owner(&stored, &live), Ok(()));
        live.labels_mut().clear();
        assert!(matches!(check_owner(&stored, &live), Err(Health::Stalled(_))));
    }
}
