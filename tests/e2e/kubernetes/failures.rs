//! Each failure names itself in `kubectl get`, `describe` and Events, says what to do, and clears when mended.

use s3sink_tests::env::{kafka_bootstrap, lab_var, unique};
use s3sink_tests::proxy::{Action, When};
use s3sink_tests::servers::free_port;
use s3sink_tests::{Bucket, Namespace, Proxy, Sink, Store, Topic, wait};
use serde_json::{Value, json};

use super::support::{apply_core, condition, names, stand_in_image, wait_reason};
use crate::access::broker::{Broker, CA_SECRET, Listener, PLAIN_PASSWORD, PLAIN_USER, USER_SECRET, sasl, tls};
use crate::argo_cd::assert_health;

/// A sink that is broken in one way.
struct Case {
    sink: Sink,
    reason: &'static str,
    /// Parts of the message: what is wrong, and what to do.
    says: Vec<String>,
}

impl Case {
    fn apply(namespace: &Namespace, sink: Sink, reason: &'static str, says: &[&str]) -> Self {
        let sink = sink.named(&namespace.name, &reason.to_lowercase());
        let sink = sink.with(json!({"s3": {"prefix": sink.name()}}));
        namespace.apply(&sink.manifest);
        Self { sink, reason, says: says.iter().map(|part| part.to_lowercase()).collect() }
    }

    fn assert_explained(&self, namespace: &Namespace) -> Value {
        let stored = wait_reason(namespace, &self.sink, "Ready", self.reason);
        assert_eq!(condition(&stored["status"], "Ready")["status"], "False");
        let says_it =
            |text: &&str| text.contains(self.reason) && self.says.iter().all(|part| text.to_lowercase().contains(part));
        wait::until_ok(&format!("{} to be explained with {:?}", self.reason, self.says), || {
            let row = namespace.kubectl(&["get", "s3sink", self.sink.name(), "--no-headers"]);
            let description = namespace.kubectl(&["describe", "s3sink", self.sink.name()]);
            let has_event = description.lines().filter(says_it).any(|line| line.trim_start().starts_with("Warning"));
            if says_it(&row.as_str()) && has_event { Ok(()) } else { Err(row + &description) }
        });
        stored
    }

    fn edit(&self, namespace: &Namespace, spec: Value) {
        namespace.apply(&self.sink.with(spec).manifest);
    }

    fn assert_cleared(&self, namespace: &Namespace) {
        let stored = wait_reason(namespace, &self.sink, "Ready", "Running");
        assert_eq!(stored["status"]["conditions"].as_array().unwrap().len(), 1, "{stored}");
    }
}

#[test]
fn what_workers_cannot_reach_is_explained_and_clears() {
    let (topic, bucket) = (Topic::create("reach", 3), Bucket::create("reach"));
    let namespace = Namespace::create("reach");
    let apply =
        |spec, reason, says: &[&str]| Case::apply(&namespace, namespace.sink(&topic, &bucket).with(spec), reason, says);
    let keys_in =
        |name| json!({"s3": {"credentials": {"accessKeyId": {"name": name}, "secretAccessKey": {"name": name}}}});
    let save_keys = |name: &str, secret: &str| {
        save_secret(&namespace, name, json!({"id": lab_var("AWS_ACCESS_KEY_ID"), "secret": secret}));
    };
    let (later, nowhere) = (unique("later"), format!("{}:{}", lab_var("S3SINK_LAB_HOST"), free_port()));
    save_keys("mistyped", "not-the-secret-key");
    let proxy = Proxy::start(&bucket);
    let refusal = proxy.inject(When::always(), Action::Refuse);

    let cases = [
        apply(json!({"kafka": {"bootstrapServers": [nowhere]}}), "BrokerUnreachable", &["bootstrapServers"]),
        apply(json!({"kafka": {"topics": [later]}}), "UnknownTopic", &[&later, "create"]),
        apply(json!({"s3": {"bucket": later}}), "BucketNotFound", &[&later, "create"]),
        apply(keys_in("absent"), "SecretUnreadable", &["absent", "create"]),
        apply(keys_in("mistyped"), "StoreCredentialsFailed", &["spec.s3.credentials"]),
        apply(json!({"s3": {"endpoint": proxy.endpoint}}), "StoreAccessDenied", &["403", "allow s3:PutObject"]),
    ];
    let stored = cases.each_ref().map(|case| case.assert_explained(&namespace));
    assert_health(&stored[2], "waiting-for-bucket", "Progressing");
    assert!(!namespace.kubectl(&["get", "s3sinks,events", "--output=json"]).contains("not-the-secret-key"));

    cases[0].edit(&namespace, json!({"kafka": {"bootstrapServers": [kafka_bootstrap()]}}));
    refusal.lift();
    let _topic = Topic::create_on(&kafka_bootstrap(), &later, 3, 1, &[]);
    let _bucket = Bucket::create_on(Store::minio(), &later);
    ["absent", "mistyped"].iter().for_each(|name| save_keys(name, &lab_var("AWS_SECRET_ACCESS_KEY")));
    cases.iter().for_each(|case| case.assert_cleared(&namespace));
    assert!(namespace.pods().iter().all(|pod| pod.restarts() == 0));
}

#[test]
fn a_wrong_password_is_explained_and_clears_with_an_authority_and_a_user_by_reference() {
    let broker = Broker::shared();
    let (topic, bucket) = (broker.topic("password", 3), Bucket::create("password"));
    let namespace = Namespace::create("password");
    apply_core(&namespace, "ConfigMap", CA_SECRET, json!({"data": {"ca.crt": broker.cluster_ca.certificate}}));
    save_secret(&namespace, "login", json!({"user": PLAIN_USER}));
    save_secret(&namespace, USER_SECRET, json!({"password": "not-the-password"}));
    let login = json!({"tls": tls(), "sasl": sasl("Plain", PLAIN_USER)});
    let sink = broker.connect(&namespace.sink(&topic, &bucket), Listener::SaslTls, login);
    let user = json!({"username": null, "usernameFrom": {"name": "login", "key": "user"}});
    let sink = sink.with(json!({"kafka": {"tls": {"ca": {"kind": "ConfigMap"}}, "sasl": user}}));
    let case = Case::apply(&namespace, sink, "KafkaAuthenticationFailed", &["refused the login", USER_SECRET]);
    case.assert_explained(&namespace);
    assert!(!namespace.kubectl(&["get", "s3sinks,events", "--output=json"]).contains("not-the-password"));

    save_secret(&namespace, USER_SECRET, json!({"password": PLAIN_PASSWORD}));
    case.assert_cleared(&namespace);
}

#[test]
fn what_keeps_a_pod_from_running_is_explained_and_clears() {
    let (topic, bucket) = (Topic::create("pods", 3), Bucket::create("pods"));
    let namespace = Namespace::create("pods");
    let apply = |pod, reason, says: &[&str]| {
        Case::apply(&namespace, namespace.sink(&topic, &bucket).with(json!({"pod": pod})), reason, says)
    };
    let glutton = stand_in_image("glutton", "dd if=/dev/zero of=/dev/null bs=400M count=1");
    let variable = json!([{"name": "A", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "a"}}}]);
    let quitter = json!([{"name": "agent", "image": stand_in_image("quitter", "false"), "command": ["s3sink-worker"]}]);
    let cases = [
        apply(json!({"sidecars": quitter}), "SidecarCrashed", &["agent keeps exiting", "-c agent"]),
        apply(json!({"nodeSelector": {"disk": "none"}}), "Unschedulable", &["node affinity/selector", "Add nodes"]),
        apply(json!({"image": glutton}), "OOMKilled", &["exceeding its memory limit", "Raise sizing.minMemory"]),
        apply(json!({"image": "localhost/s3sink:absent"}), "ImageUnavailable", &["s3sink:absent", "imagePullSecrets"]),
        apply(json!({"image": "localhost/busybox:1"}), "ImageNotAllowed", &["busybox", "workers.allowedImages"]),
        apply(json!({"serviceAccountName": "absent"}), "PodsRefused", &["\"absent\" not found", "service accounts"]),
        apply(json!({"env": variable}), "ContainerNotCreated", &["\"absent\" not found", "Create what is missing"]),
        apply(
            json!({"volumeMounts": [{"name": "absent", "mountPath": "/mnt/a"}]}),
            "DeploymentRefused",
            &["absent", "spec.pod"],
        ),
    ];
    cases.iter().for_each(|case| _ = case.assert_explained(&namespace));
    cases.iter().for_each(|case| case.edit(&namespace, json!({"pod": null})));
    cases.iter().for_each(|case| case.assert_cleared(&namespace));
}

#[test]
fn neither_a_foreign_deployment_nor_running_workers_are_harmed_by_a_bad_sink() {
    let (topic, bucket) = (Topic::create("harm", 3), Bucket::create("harm"));
    let namespace = Namespace::create("harm");
    let foreign = "deployment/s3sink-nametaken";
    namespace.kubectl(&["create", "deployment", "s3sink-nametaken", "--image=theirs", "--replicas=0"]);
    let case = Case::apply(&namespace, namespace.sink(&topic, &bucket), "NameTaken", &["rename the sink"]);
    case.assert_explained(&namespace);
    assert_eq!(namespace.get(foreign)["metadata"]["generation"], 1);
    namespace.kubectl(&["delete", foreign]);
    case.assert_cleared(&namespace);

    let pods = names(&namespace.pods());
    case.edit(&namespace, json!({"kafka": {"topics": null, "topicPattern": "("}}));
    assert_health(&wait_reason(&namespace, &case.sink, "Stalled", "InvalidSpec"), "invalid-spec", "Degraded");
    topic.send_numbered(30);
    case.sink.wait_exact(&topic);
    case.edit(&namespace, json!({}));
    case.assert_cleared(&namespace);
    assert_eq!(names(&namespace.pods()), pods);
}

fn save_secret(namespace: &Namespace, name: &str, data: Value) {
    apply_core(namespace, "Secret", name, json!({"stringData": data}));
}
