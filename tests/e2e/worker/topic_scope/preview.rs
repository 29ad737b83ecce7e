//! `kubectl s3sink preview` shares objects as a worker does.

use std::fs;

use s3sink_tests::command::run_with_input;
use s3sink_tests::env::binary;
use serde_json::{Value, json};

use crate::worker::by_tenant;

#[test]
fn preview_makes_one_object_for_each_folder_of_all_partitions() {
    let manifest = json!({
        "apiVersion": "s3sink.io/v1alpha1", "kind": "S3Sink", "metadata": {"name": "orders"},
        "spec": {
            "kafka": {"bootstrapServers": ["kafka:9092"], "topics": ["orders"]},
            "s3": {"bucket": "lake"},
            "partitionBy": by_tenant(),
            "flush": {"scope": "Topic"},
            "errors": {"onBadRecord": "DeadLetter"},
        },
    });
    let mut records = String::new();
    for (partition, offset) in (0..3).flat_map(|partition| (0..5).map(move |offset| (partition, offset))) {
        let value = json!({"partition": partition, "offset": offset, "tenant": format!("t{}", offset % 2)});
        let payload = if offset == 4 { "{".to_owned() } else { value.to_string() };
        let line = json!({"topic": "orders", "partition": partition, "offset": offset, "ts": 1, "payload": payload});
        records += &format!("{line}\n");
    }
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    fs::write(path("sink"), manifest.to_string()).unwrap();
    let plugin = binary("kubectl-s3sink").display().to_string();
    run_with_input(
        &[&plugin, "preview", "-f", &path("sink"), "--records", "-", "--out", &path("out")],
        records.as_bytes(),
    );

    for (name, offsets) in [("orders/tenant=t0", &[0, 2][..]), ("orders/tenant=t1", &[1, 3]), ("_errors/orders", &[4])]
    {
        let files = Vec::from_iter(fs::read_dir(path(&format!("out/topics/{name}"))).unwrap().flatten());
        let [file] = &files[..] else { panic!("{name} has {files:?}") };
        let text = fs::read_to_string(file.path()).unwrap();
        let rows = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let mut rows =
            Vec::from_iter(rows.map(|row| ["partition", "offset"].map(|member| row[member].as_i64().unwrap())));
        assert_eq!(file.file_name(), *format!("orders+{}+{:010}.json", rows[0][0], rows[0][1]));
        rows.sort_by_key(|[partition, _]| *partition);
        let expected = (0..3).flat_map(|partition| offsets.iter().map(move |&offset| [partition, offset]));
        assert_eq!(rows, Vec::from_iter(expected), "{name}");
    }
}
