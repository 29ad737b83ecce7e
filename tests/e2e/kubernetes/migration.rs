//! Moving from Kafka Connect: imported configurations on the API server, and a real connector's group changing hands.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rdkafka::Message;
use s3sink_tests::env::{block_on, http_client, lab_var, unique};
use s3sink_tests::load::under_load;
use s3sink_tests::servers::free_port;
use s3sink_tests::{Bucket, Namespace, Topic, wait};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::support::{CHECKOUT, Release, wait_reason};
use crate::connect::import;

#[test]
fn each_kept_configuration_is_accepted_or_refused_for_a_custom_class_or_an_unresolved_value() {
    const AVRO: &str = "value.converter=AvroConverter value.converter.schema.registry.url=http://registry:8081";
    const JSON: &str = "value.converter=JsonConverter";
    // What the file leaves open, as the errors ask for it.
    let answers = HashMap::from([
        ("configmap-properties-dlq-custom-transform.yaml", format!("{AVRO} transforms=")),
        ("msk-connect-gzip-hourly-mixed-types.tf", format!("{JSON} topics=a s3.bucket.name=lake")),
        ("msk-connect-lookahead-regex-expressions.tf", format!("{JSON} topics.dir=raw s3.bucket.name=lake")),
        ("rest-flat-file-provider-hourly.json", "s3.bucket.name=lake".into()),
        ("rest-flat-insertfield-no-name-no-converter.json", AVRO.into()),
        ("rest-flat-parquet-field-transforms.json", AVRO.into()),
        ("rest-wrapped-placeholders-foreign-keys.json", "topics=a s3.bucket.name=lake".into()),
        ("strimzi-env-provider-bytes-custom-transform.yaml", "transforms=".into()),
        ("strimzi-file-provider-regex.yaml", JSON.into()),
    ]);
    let namespace = Namespace::create("import");
    let mut sinks = Vec::new();
    for (number, file) in fs::read_dir(Path::new(CHECKOUT).join("tests/cases/connector-configs")).unwrap().enumerate() {
        let path = file.unwrap().path();
        let answers = answers.get(path.file_name().unwrap().to_str().unwrap());
        let errors = import(&path, &[]).err().unwrap_or_default();
        assert_eq!(errors.is_empty(), answers.is_none(), "{}: {errors:?}", path.display());
        assert!(
            errors.iter().all(|error| error.contains("unresolved") || error.contains("is a custom class")),
            "{errors:?}"
        );

        let arguments: Vec<_> =
            answers.iter().flat_map(|answers| answers.split(' ')).flat_map(|answer| ["--set", answer]).collect();
        let manifest = import(&path, &arguments).unwrap().replace("  namespace: example\n", "");
        sinks.push(manifest.replacen("  name: ", &format!("  name: n{number}-"), 1));
    }
    let accepted = namespace
        .try_kubectl(&["create", "--dry-run=server", "--validate=strict", "--filename=-"], &sinks.join("---\n"));
    assert_eq!(accepted.unwrap().lines().count(), 11);
}

#[test]
fn a_sink_takes_over_a_connectors_group_in_mid_stream_and_hands_it_back() {
    let (topic, bucket) = (Topic::create("cutover", 3), Bucket::create("cutover"));
    let connect = Connect::start(&topic);
    let release = Release::install("cutover", json!({}));
    let (namespace, mut sink) = (&release.managed, release.sink(&topic, &bucket));
    let imported = connect.import_as_s3_connector(&topic, &bucket);
    sink.manifest["metadata"]["name"] = imported["metadata"]["name"].clone();
    let sink = sink.with(imported["spec"].clone());
    let group = sink.group();
    let has_passed =
        |marks: &[i64]| group.committed(&topic).iter().zip(marks).all(|(committed, mark)| *committed > Some(*mark));
    let committed = || group.committed(&topic).into_iter().map(Option::unwrap).collect::<Vec<_>>();

    let (cutover, rollback, lines_at_cutover) = under_load(&topic, 30, || {
        wait::within(3 * wait::LIMIT, "the connector to commit", || {
            has_passed(&[0; 3]).then_some(()).ok_or_else(|| connect.log())
        });
        namespace.apply(&sink.manifest);
        wait_reason(namespace, &sink, "Ready", "ForeignGroupMember");
        let while_waiting = topic.end_offsets();
        wait::until("the connector to go on beside the waiting sink", || has_passed(&while_waiting));
        assert!(sink.objects(&topic).is_empty());

        connect.put("stop");
        wait::until("the sink to store each partition", || {
            let objects = sink.objects(&topic);
            (0..3)
                .all(|partition| objects.iter().any(|object| object.key.contains(&format!("/partition={partition}/"))))
        });
        let lines = connect.lines();
        namespace.apply(&sink.with(json!({"suspend": true})).manifest);
        namespace.kubectl(&["wait", "--for=condition=Drained", "--timeout=120s", "s3sink", sink.name()]);
        let rollback = committed();
        assert_eq!(connect.lines().len(), lines.len());

        connect.put("resume");
        wait::until("the connector to go on", || has_passed(&rollback));
        let first_stored = |partition| {
            let keys = bucket.keys(&format!("topics/{}/partition={partition}/", topic.name));
            keys[0].rsplit(['+', '.']).nth(1).unwrap().parse::<i64>().unwrap()
        };
        ([0, 1, 2].map(first_stored), rollback, lines.len())
    });
    group.wait_committed(&topic, &topic.end_offsets());

    let log = topic.read_all();
    let places: HashMap<_, _> =
        log.iter().map(|record| (record.payload().unwrap(), (record.partition(), record.offset()))).collect();
    let stored: Vec<u8> = sink.objects(&topic).iter().flat_map(|object| bucket.read(&object.key)).collect();
    let (stored, filed) =
        (String::from_utf8(stored).unwrap().lines().map(String::from).collect::<Vec<_>>(), connect.lines());
    for (partition, end) in topic.end_offsets().into_iter().enumerate() {
        let offsets = |lines: &[String]| {
            let places = lines.iter().map(|line| places[line.as_bytes()]);
            places.filter(|place| place.0 == partition as i32).map(|place| place.1).collect::<Vec<_>>()
        };
        let (cutover, rollback) = (cutover[partition], rollback[partition]);
        assert!(0 < cutover && cutover < rollback && rollback < end);
        assert_eq!(offsets(&filed[..lines_at_cutover]), Vec::from_iter(0..cutover));
        assert_eq!(offsets(&stored), Vec::from_iter(cutover..rollback));
        assert_eq!(offsets(&filed[lines_at_cutover..]), Vec::from_iter(rollback..end));
    }
}

/// A Connect worker that runs one file sink.
struct Connect {
    name: String,
    port: u16,
    folder: TempDir,
    process: Child,
}

impl Connect {
    fn start(topic: &Topic) -> Self {
        let (name, port, folder) = (unique("Orders_Sink"), free_port(), tempfile::tempdir().unwrap());
        let path = |name: &str| folder.path().join(name).display().to_string();
        let worker = [
            format!("bootstrap.servers={}", topic.bootstrap),
            format!("listeners=http://127.0.0.1:{port}"),
            format!("offset.storage.file.filename={}", path("offsets")),
            "offset.flush.interval.ms=500\noffset.flush.timeout.ms=60000\ntask.shutdown.graceful.timeout.ms=60000"
                .into(),
            "key.converter=org.apache.kafka.connect.storage.StringConverter".into(),
            "value.converter=org.apache.kafka.connect.storage.StringConverter".into(),
            "plugin.discovery=service_load".into(),
        ];
        fs::write(path("worker.properties"), worker.join("\n")).unwrap();
        let class = "org.apache.kafka.connect.file.FileStreamSinkConnector";
        let connector = format!("name={name}\nconnector.class={class}\ntopics={}\nfile={}", topic.name, path("lines"));
        fs::write(path("file.properties"), connector).unwrap();

        let mut command = Command::new("setpriv");
        command.args([
            "--pdeathsig",
            "KILL",
            &lab_var("S3SINK_LAB"),
            "connect",
            &path("worker.properties"),
            &path("file.properties"),
        ]);
        let process = command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(path("log")).unwrap())
            .spawn()
            .unwrap();
        Self { name, port, folder, process }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// What `import` makes of an S3 connector of the same name on this worker.
    fn import_as_s3_connector(&self, topic: &Topic, bucket: &Bucket) -> Value {
        let config = json!({
            "connector.class": "io.confluent.connect.s3.S3SinkConnector",
            "topics": topic.name,
            "s3.bucket.name": bucket.name,
            "s3.region": "us-east-1",
            "store.url": bucket.store.endpoint,
            "format.class": "io.confluent.connect.s3.format.bytearray.ByteArrayFormat",
            "value.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
            "flush.size": 100,
        });
        fs::write(self.path("s3.json"), json!({"name": self.name, "config": config}).to_string()).unwrap();
        let manifest =
            import(&self.path("s3.json"), &["--worker-config", self.path("worker.properties").to_str().unwrap()]);
        serde_saphyr::from_str(&manifest.unwrap()).unwrap()
    }

    fn put(&self, verb: &str) {
        let url = format!("http://127.0.0.1:{}/connectors/{}/{verb}", self.port, self.name);
        wait::until_ok(&url, || block_on(async { http_client().put(&url).send().await?.error_for_status().map(drop) }));
    }

    fn lines(&self) -> Vec<String> {
        fs::read_to_string(self.path("lines")).unwrap().lines().map(String::from).collect()
    }

    fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }
}

impl Drop for Connect {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("Kafka Connect's log:\n{}", self.log());
        }
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
