//! Narrows a sink's sizing to the operator's ceilings and the namespace's LimitRanges, so that the plan keeps to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::LimitRange;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::ResourceExt;
use s3sink_api::S3SinkSpec;
use s3sink_api::sizing::LEAST_MEMORY;
use s3sink_api::spec::{Sizing, SpoolVolume};
use s3sink_api::units::ByteSize;

use crate::settings::Settings;

const EPHEMERAL_STORAGE: &str = "ephemeral-storage";

/// Returns a sentence for each bound that it has moved.
pub fn narrow(spec: &mut S3SinkSpec, settings: &Settings, ranges: &[Arc<LimitRange>]) -> Vec<String> {
    let S3SinkSpec { sizing, pod, .. } = spec;
    let mut notes = Vec::new();
    let sidecar_bytes = (pod.sidecars.iter())
        .filter_map(|sidecar| size_of(&sidecar.resources.as_ref()?.limits, "memory"))
        .fold(0, |sum: u64, size| sum.saturating_add(size.bytes()));
    let mut disk = sizing.ephemeral_storage.map(|size| (size, "sizing.ephemeralStorage".to_owned()));

    if let Some(ceiling) = settings.max_tasks.filter(|&ceiling| ceiling < sizing.max_tasks()) {
        notes.push(format!("The operator's ceiling lowers maxTasks from {} to {ceiling}.", sizing.max_tasks()));
        (sizing.min_tasks, sizing.max_tasks) = (sizing.min_tasks.min(ceiling), Some(ceiling));
    }
    for range in ranges {
        let source = format!("The LimitRange {}", range.name_any());
        let items = range.spec.iter().flat_map(|spec| &spec.limits);
        for item in items.filter(|item| matches!(item.type_.as_str(), "Container" | "Pod")) {
            let others_bytes = if item.type_ == "Pod" { sidecar_bytes } else { 0 };
            let share = |size: ByteSize| ByteSize::from_bytes(size.bytes().saturating_sub(others_bytes));
            if let Some(least) = size_of(&item.min, "memory").map(share)
                && least > sizing.min_memory.unwrap_or(LEAST_MEMORY)
            {
                notes.push(format!("{source} raises minMemory to {least}."));
                (sizing.min_memory, sizing.max_memory) = (Some(least), sizing.max_memory.max(least));
            }
            notes.extend(size_of(&item.max, "memory").and_then(|most| lower_memory(sizing, share(most), &source)));
            disk = disk.or_else(|| Some((size_of(&item.default, EPHEMERAL_STORAGE)?, source.clone())));
        }
    }
    notes.extend(settings.max_memory.and_then(|ceiling| lower_memory(sizing, ceiling, "The operator's ceiling")));

    // The kubelet evicts a pod whose emptyDirs outgrow its ephemeral storage.
    let has_own_disk = pod.spool_volume.as_ref().is_some_and(|it| it.empty_dir.is_none() && *it != Default::default());
    let volume = pod.spool_volume.as_ref().and_then(volume_size).map(|size| (size, "pod.spoolVolume".to_owned()));
    let smallest = disk.filter(|_| !has_own_disk).into_iter().chain(volume).min();
    if let Some((most, source)) = smallest.filter(|(most, _)| *most < sizing.spool) {
        notes.push(format!("{source} lowers the spool from {} to {most}.", sizing.spool));
        sizing.spool = most;
    }
    notes
}

fn volume_size(volume: &SpoolVolume) -> Option<ByteSize> {
    let of_claim = || {
        let claim = &volume.ephemeral.as_ref()?.volume_claim_template.as_ref()?.spec;
        size_of(&claim.resources.as_ref()?.requests, "storage")
    };
    volume.empty_dir.as_ref().and_then(|dir| dir.size_limit.as_ref()?.0.parse().ok()).or_else(of_claim)
}

/// Below the least that a worker needs, its pod is left to be refused, which the status then explains.
fn lower_memory(sizing: &mut Sizing, most: ByteSize, source: &str) -> Option<String> {
    let (before, most) = (sizing.max_memory, most.max(LEAST_MEMORY));
    sizing.max_memory = before.min(most);
    let also = if sizing.min_memory.is_some_and(|least| least > most) { ", and minMemory with it" } else { "" };
    (most < before).then(|| format!("{source} lowers maxMemory from {before} to {most}{also}."))
}

fn size_of(amounts: &Option<BTreeMap<String, Quantity>>, resource: &str) -> Option<ByteSize> {
    amounts.as_ref()?.get(resource)?.0.parse().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{settings, sink};

    fn narrowed(fields: Value, flags: &[&str], limits: Value) -> (Value, String) {
        let range = serde_json::from_value(json!({"metadata": {"name": "team"}, "spec": {"limits": limits}})).unwrap();
        let mut spec = sink(fields).spec;
        let notes = narrow(&mut spec, &settings(flags), &[Arc::new(range)]);
        let Sizing { min_tasks, max_tasks, min_memory, max_memory, spool, .. } = spec.sizing;
        (json!([min_tasks, max_tasks, min_memory, max_memory, spool]), notes.join(" "))
    }

    #[test]
    fn each_bound_that_is_moved_is_told() {
        let wide = json!([{"type": "Container", "max": {"memory": "8Gi"}}, {"type": "PersistentVolumeClaim"}]);
        assert_eq!(narrowed(json!({}), &["--max-tasks=9"], wide), (json!([1, null, null, "1Gi", "10Gi"]), "".into()));

        let flags = ["--max-tasks=2", "--max-memory=512Mi"];
        let (sizing, notes) = narrowed(json!({"sizing": {"minTasks": 3}}), &flags, json!([]));
        assert_eq!(sizing, json!([2, 2, null, "512Mi", "10Gi"]));
        assert!(notes.contains("maxTasks from 4 to 2.") && notes.contains("maxMemory from 1Gi to 512Mi."), "{notes}");

        let (_, notes) = narrowed(json!({"sizing": {"minMemory": "768Mi"}}), &flags, json!([]));
        assert!(notes.ends_with("from 1Gi to 512Mi, and minMemory with it."), "{notes}");

        let small_volume = json!({"pod": {"spoolVolume": {"emptyDir": {"sizeLimit": "3Gi"}}}});
        assert_eq!(narrowed(small_volume, &[], json!([])).0[4], "3Gi");

        let sidecar = json!({"name": "a", "resources": {"limits": {"memory": "64Mi"}}});
        let limits = json!([
            {"type": "Container", "min": {"memory": "200Mi"}, "default": {"ephemeral-storage": "2Gi"}},
            {"type": "Pod", "max": {"memory": "512Mi"}},
        ]);
        let (sizing, notes) = narrowed(json!({"pod": {"sidecars": [sidecar]}}), &[], limits);
        assert_eq!(sizing, json!([1, null, "200Mi", "448Mi", "2Gi"]));
        assert_eq!(notes.matches("The LimitRange team ").count(), 3, "{notes}");
    }
}
