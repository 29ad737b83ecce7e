//! The operator's flags.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::num::NonZeroUsize;

use s3sink_api::report::WORKER_PORT;
use s3sink_api::sizing::LEAST_MEMORY;
use s3sink_api::spec::Pod;
use s3sink_api::units::{ByteSize, Cpu, Interval};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::annotations::fingerprint;

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// The image that workers run unless their sink names another
    #[arg(long, value_name = "IMAGE")]
    pub worker_image: String,
    /// The workers' image pull policy
    #[arg(long, value_parser = ["Always", "IfNotPresent", "Never"], default_value = "IfNotPresent")]
    pub worker_pull_policy: String,
    /// An image pull Secret for every worker, looked up in the sink's namespace; repeatable
    #[arg(long = "worker-pull-secret", value_name = "NAME")]
    pub worker_pull_secrets: Vec<String>,
    /// Another image that a sink may name, where * stands for any text; repeatable
    #[arg(long = "allow-image", value_name = "PATTERN")]
    pub allowed_images: Vec<String>,
    /// A service account that a sink may name, as NAME or NAMESPACE/NAME, where * stands for any text; repeatable
    #[arg(long = "allow-service-account", value_name = "PATTERN")]
    pub allowed_service_accounts: Vec<String>,
    /// Where sinks may write, as NAMESPACE=BUCKET or NAMESPACE=BUCKET/FOLDER, where * stands for any text and
    /// {namespace} for the sink's own; repeatable [default: anywhere]
    #[arg(long = "allow-location", value_name = "RULE", value_parser = location_rule)]
    pub allowed_locations: Vec<(String, String)>,
    /// The most workers that any sink gets
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(1..=1000))]
    pub max_tasks: Option<i32>,
    /// The highest memory limit that any worker gets
    #[arg(long, value_name = "SIZE", value_parser = memory_ceiling)]
    pub max_memory: Option<ByteSize>,
    /// What workers get unless their sink says otherwise, in JSON: pod, cpuLimit and ephemeralStorage
    #[arg(long, value_name = "JSON", value_parser = worker_defaults)]
    pub worker_defaults: Option<Box<WorkerDefaults>>,
    /// Manage only this namespace; repeatable [default: the whole cluster]
    #[arg(long = "watch-namespace", value_name = "NAME")]
    pub watch_namespaces: Vec<String>,
    /// Manage only the sinks that match this label selector
    #[arg(long, value_name = "SELECTOR")]
    pub sink_selector: Option<String>,
    /// How many sinks move to a new release at a time
    #[arg(long, value_name = "N", default_value = "3")]
    pub upgrade_batch: NonZeroUsize,
    /// How long an upgraded sink's workers must stay ready before the next sink moves
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    pub upgrade_soak: Interval,
    /// The Lease, in the operator's namespace, by which its replicas elect a leader
    #[arg(long, value_name = "NAME", default_value = "s3sink-operator")]
    pub lease: String,
    /// This pod's name, under which it holds the Lease [default: a random name]
    #[arg(long, env = "POD_NAME", value_name = "NAME")]
    pub pod_name: Option<String>,
    /// This pod's address, which tells whether pods should listen on IPv4 or IPv6
    #[arg(long, env = "POD_IP", value_name = "IP")]
    pub pod_ip: Option<IpAddr>,
    /// Where to serve /metrics and /healthz [default: port 8080 of every address]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// What to log: error, warn, info, debug, or a filter such as info,kube=debug
    #[arg(long, value_name = "FILTER", default_value = "info")]
    pub log: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct WorkerDefaults {
    pub pod: Pod,
    pub cpu_limit: Option<Cpu>,
    pub ephemeral_storage: Option<ByteSize>,
}

fn worker_defaults(text: &str) -> anyhow::Result<Box<WorkerDefaults>> {
    let defaults: Box<WorkerDefaults> = serde_json::from_str(text)?;
    defaults.pod.validate()?;
    Ok(defaults)
}

fn memory_ceiling(text: &str) -> anyhow::Result<ByteSize> {
    let ceiling: ByteSize = text.parse()?;
    anyhow::ensure!(ceiling >= LEAST_MEMORY, "a worker needs at least {LEAST_MEMORY}");
    Ok(ceiling)
}

fn location_rule(text: &str) -> Result<(String, String), &'static str> {
    let (namespaces, location) = text.split_once('=').ok_or("write it as NAMESPACE=BUCKET/FOLDER")?;
    let location = location.trim_start_matches("s3://").trim_end_matches("/*").trim_end_matches('/');
    let without_scheme = ["https://", "http://"].into_iter().find_map(|scheme| location.strip_prefix(scheme));
    if namespaces.is_empty() || without_scheme.unwrap_or(location).split('/').any(str::is_empty) {
        return Err("write it as NAMESPACE=BUCKET/FOLDER, with * for any namespace or bucket");
    }
    if namespaces.contains(['{', '}']) || location.replace("{namespace}", "").contains(['{', '}', '$']) {
        return Err("the only placeholder is {namespace}, in the bucket or folder");
    }
    Ok((namespaces.to_owned(), location.to_owned()))
}

impl Settings {
    pub fn listen_address(&self) -> SocketAddr {
        self.listen.unwrap_or(self.worker_address())
    }

    pub fn worker_address(&self) -> SocketAddr {
        let any: IpAddr = match self.pod_ip {
            Some(IpAddr::V6(_)) => Ipv6Addr::UNSPECIFIED.into(),
            _ => Ipv4Addr::UNSPECIFIED.into(),
        };
        SocketAddr::new(any, WORKER_PORT)
    }

    /// All that the operator itself contributes to a worker pod. When this changes, every sink has to roll.
    pub fn release(&self) -> String {
        let mut parts = vec![env!("CARGO_PKG_VERSION"), &self.worker_image, &self.worker_pull_policy];
        parts.extend(self.worker_pull_secrets.iter().map(String::as_str));
        let defaults = self.worker_defaults.as_ref().map(|defaults| fingerprint(&json!(defaults)));
        parts.extend(defaults.as_deref());
        parts.join(" ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_location_that_no_sink_could_match_is_refused() {
        for rule in ["lake", "a=s3://", "=lake", "a=/lake", "a=lake/{team}", "a=lake/${namespace}", "{namespace}=lake"]
        {
            assert!(location_rule(rule).is_err(), "{rule}");
        }
    }
}
