//! Memory that follows measurement, and advice where it does not.

use s3sink_tests::events::noise;
use s3sink_tests::load::{under_load, under_load_of};
use s3sink_tests::{Bucket, Namespace, Record, Topic, wait};
use serde_json::json;

use super::support::{Release, event_reasons, names, wait_message};

#[test]
fn quiet_partitions_reserve_little_under_autoscale_and_are_advised_without() {
    let (topic, bucket) = (Topic::create("quiet", 200), Bucket::create("quiet"));
    let namespace = Namespace::create("quiet");
    let hourly = json!({"partitionBy": [{"time": {"pattern": "yyyy/MM/dd/HH"}}], "flush": {"interval": "30s"}});
    let sink = |prefix, sizing| {
        namespace.sink(&topic, &bucket).with(hourly.clone()).with(json!({"s3": {"prefix": prefix}, "sizing": sizing}))
    };
    let (measured, by_formula) = (sink("measured", json!({"autoscale": {}})), sink("formula", json!({"maxTasks": 1})));
    [&measured, &by_formula].iter().for_each(|sink| namespace.apply(&sink.manifest));
    let advice = under_load(&topic, 8, || wait_message(&namespace, &by_formula, "Oversized"));
    assert!(advice.contains("reserve 1.0 GiB") && advice.contains("sizing.maxMemory to 256Mi"), "{advice}");

    let pods = namespace.pods();
    let limits: Vec<_> =
        pods.iter().filter(|pod| pod.name().contains(measured.name())).map(|pod| pod.memory_limit()).collect();
    assert_eq!(limits, ["256Mi"]);
    namespace.wait_ready(&measured);
}

#[test]
fn a_sink_that_spools_steadily_is_given_more_and_stays_exact() {
    let (topic, bucket) = (Topic::create("spools", 1), Bucket::create("spools"));
    let release = Release::install("spools", json!({}));
    let namespace = &release.managed;
    let sizing = json!({"autoscale": {}});
    let changes =
        json!({"partitionBy": [{"field": {"path": "tenant"}}], "flush": {"interval": "1h"}, "sizing": sizing});
    let sink = release.sink(&topic, &bucket).with(changes);
    namespace.apply(&sink.manifest);
    assert_eq!(namespace.wait_sized_for(&sink, 1)[0].memory_limit(), "256Mi");
    assert_eq!(namespace.status(&sink)["plan"]["unboundedHeap"], true);

    let mut random = fastrand::Rng::with_seed(10);
    let mut records = (0..).map(move |index| {
        let (tenant, noise) = (index % 100, noise(&mut random, 20_000));
        Record::with_fields(format!(r#""tenant":"t{tenant}","noise":"{noise}""#)).in_folder(format!("tenant=t{tenant}"))
    });
    topic.send(records.by_ref().take(7_000));
    under_load_of(records, &topic, 2, || {
        wait::within(wait::LIMIT * 2, "more memory", || {
            let limit = namespace.status(&sink)["plan"]["memoryLimit"].take();
            if limit == "512Mi" { Ok(()) } else { Err(limit) }
        });
        namespace.wait_sized_for(&sink, 1);
    });
    assert!(event_reasons(namespace, &sink).contains(&"MemoryChanged".to_owned()));

    let pods = names(&namespace.pods());
    release.stop();
    release.start();
    namespace.apply(&sink.with(json!({"sizing": {"maxTasks": 3}})).manifest);
    super::support::wait_reason(namespace, &sink, "Ready", "Running");
    assert_eq!(names(&namespace.pods()), pods, "a new operator keeps the limit");

    namespace.apply(&sink.with(json!({"flush": {"interval": "1s"}})).manifest);
    sink.wait_exact(&topic);
}
