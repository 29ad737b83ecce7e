//! Runs a case through the kubectl plugin.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::{LazyLock, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use s3sink_tests::env::binary;
use serde_json::{Value, json};

pub const JSON_CONVERTER: &str = "org.apache.kafka.connect.json.JsonConverter";

pub fn cases(lines: &str) -> impl Iterator<Item = Value> {
    lines.lines().map(|line| serde_json::from_str(line).unwrap())
}

/// The S3Sink that `import` prints, or else its errors.
pub fn import(file: &Path, arguments: &[&str]) -> Result<String, Vec<String>> {
    let output = Command::new(binary("kubectl-s3sink")).arg("import").arg(file).args(arguments).output().unwrap();
    let (manifest, said) = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    let errors: Vec<_> = said.lines().filter_map(|line| line.strip_prefix("error: ")).map(String::from).collect();
    match output.status.code() {
        Some(0) if errors.is_empty() => Ok(manifest),
        Some(1) if manifest.is_empty() && !errors.is_empty() => Err(errors),
        code => panic!("import of {} ended with {code:?}: {said}", file.display()),
    }
}

#[derive(Default)]
pub struct Outcome {
    /// Without the dead letters, and unzipped.
    pub objects: BTreeMap<String, Vec<u8>>,
    pub dead_letters: Vec<Value>,
    /// "refused <key>" by `import`, or "stopped <reason>" in `preview`.
    pub failure: Option<String>,
}

/// `config` goes over what every connector has, and `records` are as `kcat -J` prints them.
pub fn run(topic: &Value, config: &Value, records: &[Value]) -> Outcome {
    let mut connector = json!({
        "name": "case",
        "connector.class": "io.confluent.connect.s3.S3SinkConnector",
        "topics": topic,
        "s3.bucket.name": "lake",
        "flush.size": 1000,
        "format.class": "io.confluent.connect.s3.format.json.JsonFormat",
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter.schema.registry.url": *REGISTRY,
    });
    connector.as_object_mut().unwrap().extend(config.as_object().unwrap().clone());
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::write(path("connector"), connector.to_string()).unwrap();
    match import(&path("connector"), &[]) {
        Ok(manifest) => fs::write(path("sink"), manifest).unwrap(),
        Err(errors) => {
            let failure = Some(format!("refused {}", errors[0].split(':').next().unwrap()));
            return Outcome { failure, ..Outcome::default() };
        }
    }
    fs::write(path("records"), records.iter().map(|record| format!("{record}\n")).collect::<String>()).unwrap();
    let arguments = ["preview", "-f", "sink", "--records", "records", "--out", "out"];
    let output = Command::new(binary("kubectl-s3sink")).current_dir(&folder).args(arguments).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    let reason = said.split_once(" stopped").and_then(|(_, rest)| rest.split(": ").nth(1));
    assert_eq!(output.status.code(), Some(reason.is_some().into()), "{connector}: {said}");

    let mut outcome = Outcome { failure: reason.map(|reason| format!("stopped {reason}")), ..Outcome::default() };
    collect(&path("out"), &path("out"), &mut outcome);
    outcome
}

fn collect(root: &Path, path: &Path, outcome: &mut Outcome) {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().for_each(|entry| collect(root, &entry.unwrap().path(), outcome));
    }
    let (key, mut body) = (path.strip_prefix(root).unwrap().display().to_string(), fs::read(path).unwrap());
    if key.ends_with(".gz") {
        let zipped = std::mem::take(&mut body);
        flate2::read::GzDecoder::new(&zipped[..]).read_to_end(&mut body).unwrap();
    }
    if key.contains("_errors/") {
        outcome.dead_letters.extend(cases(str::from_utf8(&body).unwrap()).map(|letter| letter["offset"].clone()));
    } else {
        outcome.objects.insert(key, body);
    }
}

/// A case's record as a line for `preview`.
pub fn record(given: &Value) -> Value {
    let headers: Vec<_> =
        given["headers"].as_array().into_iter().flatten().flat_map(|pair| [&pair[0], &pair[1]]).collect();
    let mut line =
        json!({"offset": given["offset"], "ts": given["timestamp"], "key": given["key"], "headers": headers});
    if let Some(datum) = given["value_avro_base64"].as_str() {
        let mut schemas = SCHEMAS.lock().unwrap();
        let text = given["avro_schema"].to_string();
        let id = schemas.iter().position(|known| *known == text).unwrap_or_else(|| {
            schemas.push(text);
            schemas.len() - 1
        });
        let framed = [&[0], &(id as u32 + 1).to_be_bytes()[..], &STANDARD.decode(datum).unwrap()].concat();
        line["payload_base64"] = STANDARD.encode(framed).into();
    } else if given["value_base64"].is_string() {
        line["payload_base64"] = given["value_base64"].clone();
    } else {
        line["payload"] = given["value"].clone();
    }
    line
}

static SCHEMAS: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// The address of a stand-in for a schema registry, which serves `SCHEMAS` from the id 1.
static REGISTRY: LazyLock<String> = LazyLock::new(|| {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
            let id: usize = head[0].split(['/', ' ', '?']).find_map(|step| step.parse().ok()).unwrap();
            let body = json!({"schema": SCHEMAS.lock().unwrap()[id - 1]}).to_string();
            write!(stream, "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len())
                .unwrap();
        }
    });
    url
});

/// Checks that the cases which differ from Connect are just those in this file of tests/cases, one a line with its result.
#[track_caller]
pub fn assert_differences(found: &[String], file: &str) {
    let listed = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("cases").join(file)).unwrap();
    let listed: Vec<_> =
        listed.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let unlisted: Vec<_> = found.iter().map(String::as_str).filter(|line| !listed.contains(line)).collect();
    let gone: Vec<_> = listed.into_iter().filter(|line| !found.iter().any(|other| other == line)).collect();
    assert!(
        unlisted.is_empty() && gone.is_empty(),
        "not listed:\n{}\nlisted, but not so:\n{}",
        unlisted.join("\n"),
        gone.join("\n")
    );
}
