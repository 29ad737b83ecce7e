//! A real Secret changes under a real pod.

use s3sink_tests::load::under_load;
use s3sink_tests::{Bucket, Namespace, wait};
use serde_json::{Value, json};

use crate::access::broker::{Broker, CA_SECRET, Listener, USER_SECRET, sasl, tls};

fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

#[test]
fn a_pod_waits_for_strimzis_secret_and_follows_its_new_password_without_a_restart() {
    let broker = Broker::shared();
    let (topic, bucket, namespace) =
        (broker.topic("rotation", 3), Bucket::create("rotation"), Namespace::create("rotation"));
    let user = &namespace.name;
    let login = json!({"tls": tls(), "sasl": sasl("ScramSha512", user)});
    let sink = broker.connect(&namespace.sink(&topic, &bucket), Listener::SaslTls, login);
    namespace.apply(&secret(CA_SECRET, json!({"ca.crt": broker.cluster_ca.certificate, "ca.password": "unused"})));
    namespace.apply(&sink.manifest);
    // In the order of Strimzi's user operator, though the kubelet's delay decides which the worker meets first.
    let set_password = |password: &str| {
        namespace.apply(&secret(USER_SECRET, json!({"password": password, "sasl.jaas.config": "unused"})));
        broker.set_password(user, "SCRAM-SHA-512", password);
    };
    namespace.wait_status(&sink, "the missing Secret to be named", |status| {
        status["conditions"].to_string().contains("Secret orders-user has no key password")
    });
    set_password("first-password");
    namespace.wait_ready(&sink);
    let pod = namespace.wait_sized_for(&sink, 3).remove(0);
    let wait_storing = || {
        let before = pod.worker_status().totals.records_stored;
        wait::until("more records to be stored", || pod.worker_status().totals.records_stored > before);
    };

    under_load(&topic, 100, || {
        wait_storing();
        set_password("second-password");
        wait::until("the pod to see it", || namespace.kubectl(&["logs", pod.name()]).contains("a Secret has changed"));
        wait_storing();
    });
    topic.send_numbered(10);
    sink.wait_exact(&topic);
    namespace.wait_ready(&sink);
    let pods = namespace.pods();
    assert_eq!(pods.iter().map(|pod| (pod.name(), pod.restarts())).collect::<Vec<_>>(), [(pod.name(), 0)]);
}
