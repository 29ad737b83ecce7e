//! Whether old workers must make room for new ones, and whether that would be enough. If not, they are better kept.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Container, LimitRange, PodSpec, ResourceQuota};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use s3sink_api::units::{ByteSize, Cpu};

/// The replacement of some old pods by new ones.
pub struct Swap<'a> {
    pub old: &'a PodSpec,
    pub new: &'a PodSpec,
    pub count: usize,
    /// Other sinks' pods that the quota refuses, and that may get the room first.
    pub rivals: &'a [Pods],
}

pub struct Pods {
    pub spec: PodSpec,
    pub count: usize,
}

impl Swap<'_> {
    /// `refusal` is the API server's message. Of the quotas that apply only to some pods, it names the one that matters.
    pub fn is_needed_and_fits(&self, quotas: &[ResourceQuota], refusal: &str) -> bool {
        let applies = |quota: &&ResourceQuota| {
            let is_scoped = quota.spec.as_ref().is_some_and(|it| it.scopes.is_some() || it.scope_selector.is_some());
            !is_scoped || quota.metadata.name.as_ref().is_some_and(|name| refusal.contains(&format!("quota: {name},")))
        };
        let mut is_needed = false;
        for status in quotas.iter().filter(applies).filter_map(|quota| quota.status.as_ref()) {
            for resource in status.hard.iter().flat_map(BTreeMap::keys).filter(|resource| is_of_pods(resource)) {
                let room = || Some(amount(&status.hard, resource)? - amount(&status.used, resource)?);
                let Some((room, growth)) = room().zip(self.growth(resource)) else { return false };
                let old_need = pod_need(self.old, resource);
                let claim = |rival: &Pods| {
                    let need = pod_need(&rival.spec, resource);
                    if need > room + old_need * self.count as i128 { 0 } else { need * rival.count as i128 }
                };
                // If pods grow, the last one must fit; if they shrink, the first.
                if growth.max(growth * self.count as i128) + self.rivals.iter().map(claim).sum::<i128>() > room {
                    return false;
                }
                is_needed |= old_need + growth > room;
            }
        }
        is_needed
    }

    /// What the new template leaves out, admission is taken to fill in as it did for the old pod. `None` is not known.
    /// A container that only the old pod has gives nothing back, since a mesh may add it again.
    fn growth(&self, resource: &str) -> Option<i128> {
        let of_container = |container: &Container| {
            let before = containers(self.old).find(|other| other.name == container.name);
            match need(container, resource) {
                Some(now) => Some(now - before.and_then(|before| need(before, resource)).unwrap_or(0)),
                None => (before.is_some() || resource.ends_with("pods")).then_some(0),
            }
        };
        containers(self.new).map(of_container).sum()
    }
}

/// The pod as a quota counts it, which is after the LimitRanges have given their defaults.
pub fn with_defaults(pod: &PodSpec, ranges: &[Arc<LimitRange>]) -> PodSpec {
    let mut pod = pod.clone();
    let items = ranges.iter().flat_map(|range| &range.spec).flat_map(|spec| &spec.limits);
    for item in items.filter(|item| item.type_ == "Container") {
        for container in pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten()) {
            let resources = container.resources.get_or_insert_default();
            let (requests, limits) =
                (resources.requests.get_or_insert_default(), resources.limits.get_or_insert_default());
            // A container's own limit is its request before any default is.
            for (name, amount) in limits.iter().chain(item.default_request.iter().flatten()) {
                requests.entry(name.clone()).or_insert_with(|| amount.clone());
            }
            for (name, amount) in item.default.iter().flatten() {
                limits.entry(name.clone()).or_insert_with(|| amount.clone());
            }
        }
    }
    pod
}

fn is_of_pods(resource: &str) -> bool {
    ["pods", "cpu", "memory", "ephemeral-storage"].contains(&resource.rsplit(['.', '/']).next().unwrap_or(resource))
}

fn pod_need(pod: &PodSpec, resource: &str) -> i128 {
    if resource.ends_with("pods") { 1_000 } else { containers(pod).filter_map(|it| need(it, resource)).sum() }
}

fn containers(pod: &PodSpec) -> impl Iterator<Item = &Container> {
    pod.containers.iter().chain(pod.init_containers.iter().flatten())
}

fn need(container: &Container, resource: &str) -> Option<i128> {
    let resources = container.resources.as_ref()?;
    let name = resource.trim_start_matches("limits.").trim_start_matches("requests.");
    let request = amount(&resources.requests, name).filter(|_| !resource.starts_with("limits."));
    request.or(amount(&resources.limits, name))
}

/// In thousandths.
fn amount(amounts: &Option<BTreeMap<String, Quantity>>, resource: &str) -> Option<i128> {
    let Quantity(text) = amounts.as_ref()?.get(resource)?;
    let as_cpu = text.parse::<Cpu>().map(|cpu| i128::from(cpu.millicores()));
    as_cpu.or_else(|_| text.parse::<ByteSize>().map(|size| i128::from(size.bytes()) * 1_000)).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(memory: &str) -> PodSpec {
        let resources = json!({"requests": {"cpu": "250m", "memory": memory}, "limits": {"memory": memory}});
        serde_json::from_value(json!({"containers": [{"name": "worker", "resources": resources}]})).unwrap()
    }

    #[test]
    fn a_new_sidecar_counts_with_the_defaults_of_a_limit_range() {
        let item = json!({"type": "Container", "default": {"memory": "64Mi"}, "defaultRequest": {"memory": "32Mi"}});
        let range = Arc::new(serde_json::from_value(json!({"metadata": {}, "spec": {"limits": [item]}})).unwrap());
        let sidecar = Container { name: "agent".into(), ..Container::default() };
        let new = with_defaults(&PodSpec { init_containers: Some(vec![sidecar]), ..pod("384Mi") }, &[range]);
        for (resource, hard, is_swapped) in [
            ("limits.memory", "448Mi", true),
            ("limits.memory", "447Mi", false),
            ("requests.memory", "416Mi", true),
            ("requests.memory", "415Mi", false),
        ] {
            let status = json!({"used": {resource: "384Mi"}, "hard": {resource: hard}});
            let quotas = [serde_json::from_value(json!({"metadata": {"name": "team"}, "status": status})).unwrap()];
            let swap = Swap { old: &pod("384Mi"), new: &new, count: 1, rivals: &[] };
            assert_eq!(swap.is_needed_and_fits(&quotas, ""), is_swapped, "{resource} of {hard}");
        }
    }

    #[test]
    fn room_is_left_for_the_refused_workers_of_other_sinks_that_could_take_it() {
        let status = json!({"used": {"memory": "1Gi"}, "hard": {"memory": "1Gi"}});
        let quotas = [serde_json::from_value(json!({"metadata": {"name": "team"}, "status": status})).unwrap()];
        for (memory, count, is_swapped) in
            [("512Mi", 1, true), ("512Mi", 2, false), ("1Gi", 1, false), ("2Gi", 1, true)]
        {
            let swap =
                Swap { old: &pod("1Gi"), new: &pod("512Mi"), count: 1, rivals: &[Pods { spec: pod(memory), count }] };
            assert_eq!(swap.is_needed_and_fits(&quotas, ""), is_swapped, "{count} of {memory}");
        }
    }

    #[test]
    fn old_workers_go_first_only_if_they_must_and_all_new_ones_then_fit() {
        for (count, resource, used, hard, is_swapped) in [
            (1, "limits.memory", "256Mi", "512Mi", true),
            (1, "limits.memory", "320Mi", "512Mi", true),
            (1, "memory", "321Mi", "512Mi", false),
            (1, "limits.memory", "256Mi", "704Mi", false),
            (2, "limits.memory", "512Mi", "768Mi", false),
            (2, "limits.memory", "512Mi", "896Mi", true),
            (1, "requests.memory", "256Mi", "400M", false),
            (1, "requests.cpu", "1", "1", true),
            (1, "requests.cpu", "1100m", "1", false),
            (2, "count/pods", "2", "2", true),
            (2, "pods", "2", "1", false),
        ] {
            let status = json!({"used": {resource: used, "secrets": "9"}, "hard": {resource: hard, "secrets": "1"}});
            let quotas = [serde_json::from_value(json!({"metadata": {"name": "team"}, "status": status})).unwrap()];
            let swap = Swap { old: &pod("256Mi"), new: &pod("448Mi"), count, rivals: &[] };
            assert_eq!(swap.is_needed_and_fits(&quotas, ""), is_swapped, "{count} in {resource} {used} of {hard}");
        }
    }
}
