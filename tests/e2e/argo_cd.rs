//! The Argo CD health check, under a real Lua 5.1 and with only the libraries that Argo CD opens.

use std::fs;

use s3sink_tests::command::{run, run_with_input};
use serde_json::{Value, json};

const CUSTOMIZATION: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/argocd/resource_customizations/s3sink.io/S3Sink");

#[test]
fn the_health_check_judges_each_captured_status_as_its_test_file_says() {
    let read = |file: &str| -> Value {
        serde_saphyr::from_str(&fs::read_to_string(format!("{CUSTOMIZATION}/{file}")).unwrap()).unwrap()
    };
    let tests = read("health_test.yaml")["tests"].take();
    assert_eq!(tests.as_array().unwrap().len(), fs::read_dir(format!("{CUSTOMIZATION}/testdata")).unwrap().count());
    for test in tests.as_array().unwrap() {
        assert_eq!(health(&read(test["inputPath"].as_str().unwrap())), test["healthStatus"], "{test}");
    }
    assert_eq!(health(&json!({"metadata": {"generation": 1}, "spec": {}}))["status"], "Progressing");
}

#[test]
fn the_health_check_is_well_typed() {
    let scratch = tempfile::tempdir().unwrap();
    let in_scratch = |flag: &str| format!("--{flag}={}", scratch.path().join(flag).display());
    let check = format!("--check={CUSTOMIZATION}");
    let output =
        run(&["lua-language-server", &check, "--checklevel=Warning", &in_scratch("logpath"), &in_scratch("metapath")]);
    assert!(output.contains("no problems found"), "{output}");
}

/// Checks the health of a live sink. With `S3SINK_CAPTURE=1` it also saves the sink as the test data named `case`.
#[track_caller]
pub fn assert_health(sink: &Value, case: &str, expected: &str) {
    assert_eq!(health(sink)["status"], expected, "{sink}");
    if std::env::var_os("S3SINK_CAPTURE").is_some() {
        let metadata = json!({"name": "orders", "generation": sink["metadata"]["generation"]});
        let captured = json!({
            "apiVersion": sink["apiVersion"], "kind": sink["kind"], "metadata": metadata,
            "spec": {"suspend": sink["spec"]["suspend"]}, "status": sink["status"],
        });
        fs::write(format!("{CUSTOMIZATION}/testdata/{case}.yaml"), serde_saphyr::to_string(&captured).unwrap())
            .unwrap();
    }
}

fn health(sink: &Value) -> Value {
    let program = format!(
        "local check = assert(loadfile({}))
         setfenv(check, {{obj = {}, ipairs = ipairs, pairs = pairs, tostring = tostring, type = type, table = table}})
         getmetatable('').__index = nil
         local health = check()
         io.write(health.status, '\\n', health.message)",
        to_lua(&format!("{CUSTOMIZATION}/health.lua").into()),
        to_lua(sink),
    );
    let output = run_with_input(&["lua", "-"], program.as_bytes());
    let (status, message) = output.split_once('\n').unwrap();
    json!({"status": status, "message": message})
}

fn to_lua(value: &Value) -> String {
    match value {
        Value::Null => "nil".to_owned(),
        Value::String(text) => format!("'{}'", text.bytes().map(|byte| format!("\\{byte:03}")).collect::<String>()),
        Value::Array(items) => format!("{{{}}}", items.iter().map(|item| to_lua(item) + ",").collect::<String>()),
        Value::Object(fields) => {
            let field =
                |(name, value): (&String, &Value)| format!("[{}]={},", to_lua(&name.as_str().into()), to_lua(value));
            format!("{{{}}}", fields.iter().map(field).collect::<String>())
        }
        other => other.to_string(),
    }
}
