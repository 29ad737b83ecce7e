use std::fs;

use super::*;

fn sink(name: &str, more: &str) -> String {
    format!(
        "apiVersion: s3sink.io/v1alpha1\nkind: S3Sink\nmetadata:\n  name: {name}\nspec:\n  \
         kafka: {{bootstrapServers: ['k:1'], topics: [orders]}}\n  s3:\n    bucket: lake\n{more}"
    )
}

/// Whether a folder of these files passes, and what is said of it.
fn linted(files: &[(&str, &str)], strict: bool) -> (bool, Vec<String>) {
    let (folder, mut out) = (tempfile::tempdir().unwrap(), Vec::new());
    files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    let passes = lint(&Args { paths: vec![folder.path().into()], strict }, &mut out).unwrap();
    let said = String::from_utf8(out).unwrap().replace(&format!("{}/", folder.path().display()), "");
    (passes, said.lines().map(str::to_owned).collect())
}

#[test]
fn each_finding_has_its_line_and_column() {
    for (more, finding) in [
        ("  flush: {intervall: 1m}", "a.yaml:9:11: error: spec.flush.intervall: unknown field"),
        ("    partSize: 1Mi", "a.yaml:9:5: error: spec.s3.partSize: must be from 5Mi"),
        ("  flush: {records: '9'}", "a.yaml:9:11: error: spec.flush.records: is a number"),
        (
            "  pod:\n    tolerations:\n      - {key: a}\n      - {kee: b}",
            "a.yaml:12:10: error: spec.pod.tolerations[1].kee",
        ),
        (
            "  pod: {volumes: [{name: a, hostPath: {path: /}}]}",
            "a.yaml:9:29: error: spec.pod.volumes[0].hostPath: workers get no",
        ),
        (
            "  pod: {volumeMounts: [{name: a, mountPath: /mnt/a}]}",
            "a.yaml:9:25: warning: spec.pod.volumeMounts[0].name: there is no",
        ),
        (
            "  partitionBy:\n    - time: {pattern: yyyy-mm-dd}",
            "a.yaml:10:14: warning: spec.partitionBy[0].time.pattern",
        ),
        ("  flush: [", "a.yaml:9:10: error: not YAML or JSON"),
    ] {
        let text = sink("a", more);
        for text in [format!("\u{feff}{}", text.replace('\n', "\r\n")), text] {
            let (passes, said) = linted(&[("a.yaml", &text)], false);
            assert!(said.len() == 2 && said[0].starts_with(finding), "{said:?}");
            assert_eq!(passes, finding.contains("warning"));
        }
    }
}

#[test]
fn a_key_given_twice_and_a_patch_are_told_in_the_users_terms() {
    let (_, said) = linted(&[("a.yaml", &sink("a", "    bucket: other"))], false);
    assert!(said[0].contains("duplicate") && !said[0].contains("Policy"), "{said:?}");
    let patch = sink("a", "").replace("  s3:\n    bucket: lake\n", "");
    let (_, said) = linted(&[("a.yaml", &patch), ("kustomization.yaml", "")], false);
    assert!(said[0].ends_with("pipe `kubectl kustomize` to `lint -`"), "{said:?}");
}

#[test]
fn a_mistake_above_the_spec_is_found_beside_a_good_sink() {
    for (right, wrong, finding) in [
        ("kind: S3Sink", "kind: S3sink", "b.yaml:2:1: error: kind: must be S3Sink"),
        (
            "  name: b",
            "  name: b\n  labels: {a: b c}",
            "b.yaml:5:3: error: metadata.labels: \"b c\" is no label's value; use up to 63 letters, digits, -, _ and ., with a letter or digit at each end",
        ),
        ("kind: S3Sink\n", "", "b.yaml:1:1: error: kind: must be S3Sink"),
        ("  name: b", "  name: b\n  namepsace: x", "b.yaml:5:3: error: metadata.namepsace: unknown field"),
    ] {
        let mistaken = sink("b", "    prefix: other").replace(right, wrong);
        let (passes, said) = linted(&[("a.yaml", &sink("a", "")), ("b.yaml", &mistaken)], false);
        assert_eq!((passes, said), (false, vec![finding.to_owned(), "2 S3Sinks: 1 error, 0 warnings".to_owned()]));
    }
}

#[test]
fn two_sinks_on_one_topic_and_prefix_are_a_warning_unless_one_takes_over() {
    let with = |more: &str| {
        let second = format!("kind: Secret\n---\n{}", sink("b", more));
        linted(&[("a.yaml", &sink("a", "")), ("b.YML", &second), ("chart.yaml", "{{ if }}")], true)
    };
    let (passes, said) = with("");
    assert!(!passes && said[0].starts_with("b.YML:9:3: warning: spec.s3.prefix: the sink a (a.yaml:7:3)"), "{said:?}");
    for more in ["    prefix: other", "    adopt: s3sink.default.a", "  suspend: true"] {
        assert_eq!(with(more), (true, vec!["2 S3Sinks: 0 errors, 0 warnings".to_owned()]), "{more}");
    }
}

#[test]
fn a_list_in_json_is_read_and_a_folder_with_no_sink_is_refused() {
    let sink = S3Sink::from_text(&sink("a", "  sizing: {cpu: 0.5}")).unwrap();
    let list = format!("{:#}", json!({"kind": "List", "items": [sink]})).replace("  ", "\t");
    assert_eq!(linted(&[("a.json", &list)], true), (true, vec!["1 S3Sink: 0 errors, 0 warnings".to_owned()]));
    let empty = tempfile::tempdir().unwrap();
    assert!(lint(&Args { paths: vec![empty.path().into()], strict: false }, &mut io::sink()).is_err());
}

#[test]
fn the_shipped_sinks_pass_strictly() {
    let paths = ["examples", "sample"].map(|name| format!("{}/../deploy/{name}", env!("CARGO_MANIFEST_DIR")).into());
    let mut out = Vec::new();
    assert!(lint(&Args { paths: paths.into(), strict: true }, &mut out).unwrap(), "{}", String::from_utf8_lossy(&out));
}
