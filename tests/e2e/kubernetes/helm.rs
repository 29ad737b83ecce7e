//! The chart through its life: install, upgrade, rollback and uninstall, its roles, and its leader.

use std::fs;
use std::time::Duration;

use s3sink_tests::cluster::Pod;
use s3sink_tests::command::{run, try_run};
use s3sink_tests::load::under_load;
use s3sink_tests::{Bucket, Namespace, Sink, Topic, wait};
use serde_json::{Value, json};

use super::support::{CHART, Release, condition, metric, names, wait_reason};

/// Any value that reaches the workers' pods makes a new release, as a new image does.
const NEW_RELEASE: &str = "--set=workers.imagePullSecrets={newer}";

#[test]
fn an_upgrade_goes_sink_by_sink_and_halts_on_failure_and_nothing_is_lost() {
    let (topic, bucket) = (Topic::create("upgrade", 3), Bucket::create("upgrade"));
    let release = Release::install("upgrade", json!({"upgrades": {"batch": 1, "soak": "2s"}}));
    let namespace = &release.managed;
    let sinks = ["a", "b"].map(|prefix| release.sink(&topic, &bucket).with(json!({"s3": {"prefix": prefix}})));
    sinks.iter().for_each(|sink| namespace.apply(&sink.manifest));
    let wait_settled = || {
        wait::until_ok("every sink to be ready and past its upgrade", || {
            let (statuses, pods) = (statuses(namespace), namespace.pods());
            let is_settled = |status: &Value| status["conditions"].as_array().is_some_and(|all| all.len() == 1);
            if statuses.iter().all(is_settled) && pods.len() == 2 { Ok(names(&pods)) } else { Err(json!(statuses)) }
        })
    };

    under_load(&topic, 100, || {
        let first_pods = wait_settled();
        // With no room for a new pod even in place of an old one, the first sink fails its trial.
        namespace.kubectl(&["create", "quota", "full", "--hard=pods=1"]);
        wait::until("the quota to count", || namespace.get("quota/full")["status"]["used"]["pods"] == "2");
        release.upgrade(&[NEW_RELEASE]);
        let is_halted =
            || count(namespace, "Ready", "PodsRefused") == 1 && count(namespace, "Upgrading", "UpgradeWaiting") == 1;
        wait::until("the upgrade to halt", is_halted);
        wait::throughout(Duration::from_secs(7), "the upgrade stays halted", is_halted);

        release.helm(&["rollback", "own", "--wait"]);
        assert_eq!(wait_settled(), first_pods, "the old workers ran throughout");

        namespace.kubectl(&["delete", "quota/full"]);
        release.upgrade(&[NEW_RELEASE]);
        namespace.wait_pods("every sink to get new workers", |pods| {
            assert!(deployments_on_trial(namespace) <= 1);
            pods.iter().all(|pod| pod.0["spec"]["imagePullSecrets"][0]["name"] == "newer")
        });
        let upgraded_pods = wait_settled();

        release.helm(&["uninstall", "own", "--wait"]);
        release.home.wait_pods("the operator to go", <[Pod]>::is_empty);
        wait_for_more_records(&sinks[0], &topic);
        release.upgrade(&[NEW_RELEASE]);
        release.leader();
        assert_eq!(wait_settled(), upgraded_pods);
    });
    sinks.iter().for_each(|sink| _ = sink.wait_exact(&topic));
}

#[test]
fn only_the_holder_of_the_lease_acts() {
    let (topic, bucket) = (Topic::create("lease", 1), Bucket::create("lease"));
    let release = Release::install("lease", json!({"replicas": 2}));
    let reconcile_one = || {
        let sink = release.sink(&topic, &bucket).with(json!({"suspend": true}));
        release.managed.apply(&sink.manifest);
        wait_reason(&release.managed, &sink, "Ready", "Suspended");
    };
    let holder = || release.home.get("lease/own-operator")["spec"]["holderIdentity"].take();
    let first = release.leader();
    reconcile_one();
    let standby = release.home.pods().into_iter().find(|pod| pod.name() != first.name()).unwrap();
    assert_eq!(metric(&standby, "s3sink_operator_leader"), Some(0.0));
    assert_eq!(metric(&standby, "s3sink_operator_reconcile_seconds_count"), Some(0.0));

    let process = first.process().unwrap();
    process.freeze();
    wait::until("the standby to take over", || holder() == standby.name());
    process.thaw();
    reconcile_one();
    release.home.wait_pods("the old leader to step down", |pods| {
        pods.iter().any(|pod| pod.name() == first.name() && pod.last_exit() == Some(("Error", 1)))
    });

    release.stop();
    assert!(holder().is_null(), "a leader that is told to stop frees the Lease");
}

#[test]
fn the_roles_give_no_more_than_is_needed() {
    let values = json!({"replicas": 0, "rbac": {"aggregate": true}, "networkPolicy": {"enabled": true}});
    let release = Release::install("roles", values);
    let (home, managed) = (&release.home, &release.managed);
    let may = |namespace: &Namespace, user: &str, verb: &str, what: &str| {
        namespace.try_kubectl(&["auth", "can-i", verb, what, "--as", user], "").is_ok()
    };
    let operator = format!("system:serviceaccount:{}:own-operator", home.name);
    assert!(may(managed, &operator, "patch", "deployments") && !may(home, &operator, "patch", "deployments"));
    for (verb, what) in [("get", "secrets"), ("list", "secrets"), ("create", "pods"), ("patch", "s3sinks")] {
        assert!(!may(managed, &operator, verb, what) && !may(home, &operator, verb, what), "{verb} {what}");
    }

    for role in ["view", "edit"] {
        managed.kubectl(&["create", "rolebinding", role, "--clusterrole", role, "--user", role]);
    }
    wait::until("the built-in roles to cover sinks", || {
        may(managed, "view", "list", "s3sinks") && may(managed, "edit", "create", "s3sinks")
    });
    assert!(!may(managed, "view", "create", "s3sinks"));

    // The lab's network enforces no policy, so this checks whom the policy lets in.
    let policy = managed.get("networkpolicies")["items"][0].take();
    let peer = &policy["spec"]["ingress"][0]["from"][0];
    assert_eq!(peer["podSelector"], home.get("deployment/own-operator")["spec"]["selector"]);
    assert_eq!(peer["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"], home.name);
    release.helm(&["uninstall", "own"]);
}

#[test]
fn the_crd_is_upgraded_with_the_chart_and_outlives_it() {
    // Under a group of its own, since the other tests need the real CRD.
    let namespace = Namespace::create("crd");
    let (copy, group) = (tempfile::tempdir().unwrap(), format!("{}.example.com", namespace.name));
    let chart = copy.path().join("s3sink").display().to_string();
    run(&["cp", "-r", CHART, &chart]);
    let original = fs::read_to_string(format!("{CHART}/files/crd.yaml")).unwrap();
    let renamed =
        original.replace("s3sinks.s3sink.io", "twins.s3sink.io").replace("s3sink.io\n", &format!("{group}\n"));
    let renamed = renamed.replace("plural: s3sinks", "plural: twins").replace("singular: s3sink", "singular: twin");
    let helm = |arguments: &[&str]| try_run(&[&["helm", "--namespace", &namespace.name], arguments].concat(), b"");
    let install = |crd: &str| {
        fs::write(format!("{chart}/files/crd.yaml"), crd.replace("kind: S3Sink", "kind: Twin")).unwrap();
        helm(&["upgrade", "--install", "own", &chart, "--set=replicas=0"]).unwrap();
    };
    install(&renamed);
    install(&renamed.replace("What to read", "What to consume"));
    helm(&["uninstall", "own"]).unwrap();
    let crd = format!("crd/twins.{group}");
    let kept = namespace.get(&crd).to_string();
    namespace.kubectl(&["delete", &crd]);
    assert!(kept.contains("What to consume"));

    assert!(helm(&["template", CHART, "--set=upgrades.bach=1"]).unwrap_err().contains("bach"));
    assert!(helm(&["template", CHART, "--set=upgrades.batch=0"]).unwrap_err().contains("/upgrades/batch"));
    // As after `--reuse-values` from a release that had fewer values.
    helm(&[
        "template",
        CHART,
        "--set=serviceAccount=null,commonLabels=null,podSecurityContext=null,securityContext=null",
    ])
    .unwrap();
    helm(&["lint", "--strict", CHART]).unwrap();
}

fn statuses(namespace: &Namespace) -> Vec<Value> {
    namespace.get("s3sinks")["items"].as_array().unwrap().iter().map(|sink| sink["status"].clone()).collect()
}

fn count(namespace: &Namespace, kind: &str, reason: &str) -> usize {
    statuses(namespace).iter().filter(|status| condition(status, kind)["reason"] == reason).count()
}

fn deployments_on_trial(namespace: &Namespace) -> usize {
    namespace.get("deployments").to_string().matches("\"s3sink.io/upgrading-from\"").count()
}

fn wait_for_more_records(sink: &Sink, topic: &Topic) {
    let (group, ends) = (sink.group(), topic.end_offsets());
    wait::until("the workers to carry on", || {
        group.committed(topic).iter().zip(&ends).all(|(at, end)| *at > Some(*end))
    });
}
