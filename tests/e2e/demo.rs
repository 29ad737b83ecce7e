//! What `make demo` prints.

use s3sink_tests::command::run;
use s3sink_tests::env::binary;

/// Runs the demo to its end, which must show an exact bucket before and after the topic grows.
pub fn run_demo(has_node: &str) -> String {
    let output = run(&["env", &format!("S3SINK_LAB_NODE={has_node}"), &binary("s3sink-demo").to_string_lossy()]);
    assert!(output.contains("produced 100000 = stored 100000"), "{output}");
    assert_eq!(output.matches("none lost, none twice").count(), 2, "{output}");
    output
}

#[test]
fn without_kubernetes_the_demo_runs_a_plain_worker_and_says_so() {
    let output = run_demo("no");
    assert!(output.contains("runs as a plain worker process") && output.contains("48 partitions, at most"), "{output}");
}
