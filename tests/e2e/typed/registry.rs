//! A registry that is down, locked, or does not know a schema.

use s3sink_tests::command::{run, try_run};
use s3sink_tests::env::binary;
use s3sink_tests::{Launch, Record, Worker};

use super::*;

const SCHEMA: &str =
    r#"{"schema": "{\"type\": \"record\", \"name\": \"R\", \"fields\": [{\"name\": \"n\", \"type\": \"int\"}]}"}"#;

fn request(registry: &Registry, path: &str, options: &[&str]) {
    run(&[&["curl", "--silent", "--show-error", "--fail", &format!("{}/{path}", registry.url)], options].concat());
}

fn numbered(schema_id: u8, n: u8) -> Record {
    Record::raw([0, 0, 0, 0, schema_id, 2 * n]).stored_as(format!("{{\"n\":{n}}}"))
}

#[test]
fn an_outage_is_waited_out_and_an_unknown_id_is_a_bad_record() {
    let (topic, registry) = (Topic::create("outage", 1), Registry::start(&[]));
    request(&registry, "subjects/r/versions", &["--data", SCHEMA]);
    request(&registry, "outage", &["--request", "POST"]);
    topic.send([numbered(1, 0), Record::raw([0, 0, 0, 0, 99, 2]).dead_letter(), numbered(1, 2)]);
    let sink = sink(&topic, json!({"input": registry.input("Avro"), "errors": {"onBadRecord": "DeadLetter"}}));
    let worker = Worker::start(&sink);
    assert!(worker.wait_problem("RegistryUnavailable").message.contains("503"));
    assert!(sink.objects(&topic).is_empty() && sink.dead_letters(&topic).is_empty());

    request(&registry, "outage", &["--request", "DELETE"]);
    sink.wait_exact(&topic);
    worker.wait_untroubled();
    assert_eq!(sink.dead_letters(&topic)[0]["cause"], "the value names schema 99, which the registry does not know");
}

#[test]
fn mutual_tls_and_a_password_that_is_corrected() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    for name in ["server", "client"] {
        let options = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
        let files = ["-out", &path(&format!("{name}.crt")), "-keyout", &path(&format!("{name}.key"))];
        run(&["openssl"].into_iter().chain(options.split(' ')).chain(files).collect::<Vec<_>>());
    }
    let [server, server_key, client, client_key] = ["server.crt", "server.key", "client.crt", "client.key"].map(path);
    let registry = Registry::start(&["--login", "sink:right", "--tls", &server, &server_key, &client]);
    let login =
        ["--cacert", &server, "--cert", &client, "--key", &client_key, "--user", "sink:right", "--data", SCHEMA];
    request(&registry, "subjects/r/versions", &login);

    let topic = Topic::create("locked", 1);
    topic.send([numbered(1, 0)]);
    let secret = |key: &str| json!({"name": "registry", "key": key});
    let sink = sink(&topic, json!({"input": registry.input("Avro")})).with(json!({"input": {"schemaRegistry": {
        "basicAuth": {"username": "sink", "password": secret("password")},
        "tls": {"ca": secret("ca"), "certificate": secret("crt"), "key": secret("key")},
    }}}));
    let read = |path: &str| std::fs::read_to_string(path).unwrap();
    let worker = Launch::new(&sink)
        .secret("registry", "password", "mistaken")
        .secret("registry", "ca", &read(&client))
        .secret("registry", "crt", &read(&client))
        .secret("registry", "key", &read(&client_key))
        .start();
    let says = |text: &str| {
        worker.wait(text, |status| {
            status.problem("RegistryUnavailable").is_some_and(|problem| problem.message.contains(text))
        });
    };
    says("invalid peer certificate");
    worker.set_secret("registry", "ca", &read(&server));
    says("check basicAuth");
    worker.set_secret("registry", "password", "right");
    sink.wait_exact(&topic);
    assert!(!worker.log().contains("mistaken"));
}

#[test]
fn preview_reads_binary_records_with_the_registry_that_it_is_given() {
    let (registry, folder) = (Registry::start(&["--login", "me:secret"]), tempfile::tempdir().unwrap());
    request(&registry, "subjects/r/versions", &["--user", "me:secret", "--data", SCHEMA]);
    let path = |name: &str| folder.path().join(name).display().to_string();
    let example = format!("{}/../deploy/examples/avro-to-parquet.yaml", env!("CARGO_MANIFEST_DIR"));
    let (program, url) = (binary("kubectl-s3sink").display().to_string(), registry.url.replace("//", "//me:secret@"));
    let preview = |records: &[u8]| {
        try_run(
            &[&program, "preview", "-f", &example, "--records", "-", "--out", &path("out"), "--registry", &url],
            records,
        )
    };

    let line =
        b"{\"topic\":\"orders\",\"offset\":5,\"ts\":0,\"payload\":\"\\u0000\\u0000\\u0000\\u0000\\u0001\x80\\u0001\"}";
    let key = "topics/orders/dt=1970-01-01/orders+0+0000000005.snappy.parquet";
    assert!(preview(line).unwrap().contains(key));
    let file = std::fs::read(path(&format!("out/{key}"))).unwrap();
    assert_eq!(s3sink_tests::parquet::to_json_lines(file.into()).unwrap(), "{\"n\":64}\n");
    let complaint = preview(br#"{"payload_base64": "AAAAAAkC"}"#).unwrap_err();
    assert!(complaint.contains("exit status: 1") && complaint.contains("schema 9"), "{complaint}");
}
