//! Checks `spec.pod`. The operator creates the pods with its own rights, so it must not lend a sink's author privileges.

use std::collections::BTreeSet;
use std::path::{Component, Path};

use k8s_openapi::api::core::v1::{AppArmorProfile, Container, SELinuxOptions, SeccompProfile, SecurityContext};
use serde_json::json;

use super::{ValidationError, check_labels};
use crate::spec::{Pod, Volume};
use crate::workload::{
    CONFIG_VARIABLE, LOADER_VARIABLES, MEMORY_VARIABLE, SECRETS_DIR, SECRETS_VOLUME, SPOOL_DIR, SPOOL_VOLUME, WORKER,
};

const PRIVILEGE: &str = "is beyond the restricted Pod Security level, which workers keep to; remove it";
/// A mount over one of these would replace the image's program, or what the operator mounts.
const OWN_PATHS: [&str; 12] = [
    "/bin",
    "/sbin",
    "/lib",
    "/lib64",
    "/usr",
    "/proc",
    "/sys",
    "/etc/ld.so.cache",
    "/etc/ld.so.preload",
    "/etc/ssl/openssl.cnf",
    SPOOL_DIR,
    SECRETS_DIR,
];

impl Pod {
    pub fn validate(&self) -> Result<(), ValidationError> {
        let mut found = ValidationError::default();
        check(self, &mut found);
        if found.0.is_empty() { Ok(()) } else { Err(found) }
    }
}

pub(super) fn check(pod: &Pod, found: &mut ValidationError) {
    for (field, keys) in [("spec.pod.labels", pod.labels.keys()), ("spec.pod.annotations", pod.annotations.keys())] {
        for key in keys.filter(|key| key.starts_with("s3sink.io/")) {
            found.add(field, format_args!("{key} is the operator's to set; use a key outside s3sink.io/"));
        }
    }
    check_labels(&pod.labels, "spec.pod.labels", found);
    check_labels(&pod.node_selector, "spec.pod.nodeSelector", found);
    let mut names = BTreeSet::new();
    for name in pod.env.iter().map(|variable| &variable.name) {
        found.require(names.insert(name), "spec.pod.env", format_args!("{name} is set twice; keep one"));
        let is_free = ![CONFIG_VARIABLE, MEMORY_VARIABLE].contains(&name.as_str())
            && (pod.volume_mounts.is_empty() || LOADER_VARIABLES.iter().all(|(fixed, _)| fixed != name));
        found.require(is_free, "spec.pod.env", format_args!("{name} is the operator's to set; remove it"));
    }
    for (key, _) in pod.annotations.iter().filter(|(key, value)| key.contains("apparmor") && *value == "unconfined") {
        found.add("spec.pod.annotations", format_args!("{key} {PRIVILEGE}"));
    }
    check_volumes(pod, found);
    check_mounts(pod, found);
    check_pod_security(pod, found);
    if let Some(context) = &pod.container_security_context {
        check_container_security(context, "spec.pod.containerSecurityContext", found);
    }
    let mut names = BTreeSet::from([WORKER]);
    for (index, sidecar) in pod.sidecars.iter().enumerate() {
        let field = format!("spec.pod.sidecars[{index}]");
        let is_free = !sidecar.name.is_empty() && names.insert(&sidecar.name);
        found.require(is_free, &format!("{field}.name"), "needs a name that no other container has");
        check_sidecar(sidecar, &field, found);
    }
    let most_unavailable = pod.disruption_budget.and_then(|budget| budget.max_unavailable);
    found.require(
        most_unavailable.is_none_or(|most| (1..=1000).contains(&most)),
        "spec.pod.disruptionBudget.maxUnavailable",
        "must be from 1 to 1000; with 0 no node could be drained",
    );
}

fn check_volumes(pod: &Pod, found: &mut ValidationError) {
    let members = |value: serde_json::Value| value.as_object().map_or(0, serde_json::Map::len);
    let mut names = BTreeSet::from([SPOOL_VOLUME, SECRETS_VOLUME]);
    for (index, volume @ Volume { name, projected, .. }) in pod.volumes.iter().enumerate() {
        let field = format!("spec.pod.volumes[{index}]");
        found.require(names.insert(name), &field, format_args!("the name {name:?} is taken; choose another"));
        found.require(members(json!(volume)) == 2, &field, "needs exactly one source, and a host path is not allowed");
        let mut sources = projected.iter().flat_map(|projected| projected.sources.iter().flatten());
        found.require(
            sources.all(|source| source.service_account_token.is_none()),
            &field,
            "workers get no service account token; remove serviceAccountToken",
        );
    }
    if let Some(spool) = &pod.spool_volume {
        let field = "spec.pod.spoolVolume";
        found.require(members(json!(spool)) <= 1, field, "may have only one source");
        found.require(
            spool.empty_dir.as_ref().and_then(|dir| dir.medium.as_deref()).is_none_or(str::is_empty),
            field,
            "a spool in memory would count against the worker's limit; remove medium",
        );
    }
}

fn check_mounts(pod: &Pod, found: &mut ValidationError) {
    for (index, mount) in pod.volume_mounts.iter().enumerate() {
        let path = Path::new(&mount.mount_path);
        let is_plain = path.is_absolute() && path.components().all(|step| step != Component::ParentDir);
        found.require(
            is_plain && !OWN_PATHS.iter().any(|own| path.starts_with(own) || Path::new(own).starts_with(path)),
            &format!("spec.pod.volumeMounts[{index}].mountPath"),
            format_args!("{path:?} may cover the worker's own files; choose a folder such as /mnt/NAME"),
        );
    }
}

fn check_pod_security(pod: &Pod, found: &mut ValidationError) {
    let Some(context) = &pod.security_context else { return };
    let privileges = [
        ("runAsUser", context.run_as_user == Some(0)),
        ("runAsNonRoot", context.run_as_non_root == Some(false)),
        ("sysctls", context.sysctls.iter().flatten().next().is_some()),
        ("windowsOptions", context.windows_options.is_some()),
    ];
    let lifted = lifted_profiles(&context.seccomp_profile, &context.app_armor_profile, &context.se_linux_options);
    refuse(privileges.into_iter().chain(lifted), "spec.pod.securityContext", found);
}

fn check_container_security(context: &SecurityContext, field: &str, found: &mut ValidationError) {
    let mut added = context.capabilities.iter().flat_map(|capabilities| capabilities.add.iter().flatten());
    let privileges = [
        ("privileged", context.privileged == Some(true)),
        ("allowPrivilegeEscalation", context.allow_privilege_escalation == Some(true)),
        ("capabilities.add", added.any(|name| name != "NET_BIND_SERVICE")),
        ("procMount", context.proc_mount.as_ref().is_some_and(|mount| mount != "Default")),
        ("runAsUser", context.run_as_user == Some(0)),
        ("runAsNonRoot", context.run_as_non_root == Some(false)),
        ("windowsOptions", context.windows_options.is_some()),
    ];
    let lifted = lifted_profiles(&context.seccomp_profile, &context.app_armor_profile, &context.se_linux_options);
    refuse(privileges.into_iter().chain(lifted), field, found);
}

fn check_sidecar(sidecar: &Container, field: &str, found: &mut ValidationError) {
    found.require(sidecar.image.is_some(), field, "needs an image");
    let has_host_port = sidecar.ports.iter().flatten().any(|port| port.host_port.is_some_and(|number| number != 0));
    found.require(!has_host_port, &format!("{field}.ports"), format_args!("hostPort {PRIVILEGE}"));
    // The kubelet would call that host from the node's network.
    let whole = json!(sidecar);
    for handler in ["livenessProbe", "readinessProbe", "startupProbe", "lifecycle/postStart", "lifecycle/preStop"] {
        let has_host =
            ["httpGet", "tcpSocket"].iter().any(|kind| whole.pointer(&format!("/{handler}/{kind}/host")).is_some());
        found.require(!has_host, &format!("{field}.{}", handler.replace('/', ".")), format_args!("host {PRIVILEGE}"));
    }
    if let Some(context) = &sidecar.security_context {
        check_container_security(context, &format!("{field}.securityContext"), found);
    }
}

fn lifted_profiles(
    seccomp: &Option<SeccompProfile>,
    app_armor: &Option<AppArmorProfile>,
    se_linux: &Option<SELinuxOptions>,
) -> [(&'static str, bool); 3] {
    let is_custom = |options: &SELinuxOptions| {
        options.user.is_some()
            || options.role.is_some()
            || options.type_.as_ref().is_some_and(|name| name != "container_t")
    };
    [
        ("seccompProfile", seccomp.as_ref().is_some_and(|profile| profile.type_ == "Unconfined")),
        ("appArmorProfile", app_armor.as_ref().is_some_and(|profile| profile.type_ == "Unconfined")),
        ("seLinuxOptions", se_linux.as_ref().is_some_and(is_custom)),
    ]
}

fn refuse(privileges: impl Iterator<Item = (&'static str, bool)>, parent: &str, found: &mut ValidationError) {
    for (name, is_asked_for) in privileges {
        found.require(!is_asked_for, &format!("{parent}.{name}"), PRIVILEGE);
    }
}
