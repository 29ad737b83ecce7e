mod aiven;
mod cloud;
mod forms;
mod fuzz;
mod keys;
mod lenses;
mod registries;
mod transforms;

use serde_json::{Value, json};

use super::*;

const PLAIN: &str = "name=orders
connector.class=io.confluent.connect.s3.S3SinkConnector
topics=orders,refunds
s3.bucket.name=lake
s3.region=eu-west-1
flush.size=1000
format.class=io.confluent.connect.s3.format.json.JsonFormat
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=false
";

/// As from standard input, so that no file name helps.
fn try_import(text: &str) -> Result<Imported> {
    source::connector(text, Path::new("-"), None).map(import)
}

/// The plain connector with more properties, which win.
fn with(more: &str) -> Imported {
    try_import(&format!("{PLAIN}{more}")).unwrap()
}

/// A connector with more properties, which win. A `|` parts their lines.
fn based_on(base: &str, lines: &str) -> Imported {
    try_import(&format!("{base}{}", lines.replace('|', "\n"))).unwrap()
}

fn from_yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// Each case has lines for `based_on`, a pointer into the spec, and the YAML that is there.
#[track_caller]
fn assert_fields(base: &str, cases: &[(&str, &str, &str)]) {
    for (lines, field, expected) in cases {
        let imported = based_on(base, lines);
        assert_eq!(imported.spec().pointer(field).unwrap_or(&Value::Null), &from_yaml(expected), "{lines}");
        assert!(!imported.said().contains("unknown"), "{}", imported.said());
    }
}

/// Each case has lines for `based_on`, and the start and a part of a finding. An error must be the only one.
#[track_caller]
fn assert_findings(base: &str, cases: &[(&str, &str, &str)]) {
    for (lines, start, part) in cases {
        let imported = based_on(base, lines);
        imported.assert_says(start, part);
        let said = imported.said();
        let errors = said.lines().filter(|line| line.starts_with("error")).count();
        assert_eq!(errors, usize::from(start.starts_with("error")), "{lines}:\n{said}");
        assert_eq!(said.contains("unknown"), part.contains("unknown"), "{lines}:\n{said}");
    }
}

#[track_caller]
fn assert_hides(imported: &Imported) {
    let all = imported.said() + imported.manifest.as_deref().unwrap_or_default();
    assert!(!all.contains("hunter2"), "{all}");
}

impl Imported {
    #[track_caller]
    fn spec(&self) -> Value {
        let manifest = self.manifest.as_ref().unwrap_or_else(|| panic!("{}", self.said()));
        S3Sink::from_text(manifest).unwrap().validate().unwrap();
        serde_saphyr::from_str::<Value>(manifest).unwrap()["spec"].take()
    }

    fn said(&self) -> String {
        self.findings.iter().map(|finding| format!("{finding}\n")).collect()
    }

    #[track_caller]
    fn assert_says(&self, start: &str, part: &str) {
        let said = self.said();
        assert!(
            said.lines().any(|line| line.starts_with(start) && line.contains(part)),
            "{start} … {part}, in:\n{said}"
        );
    }
}

#[test]
fn a_plain_connector_gives_a_short_sink() {
    let expected = "apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata:
  name: orders
spec:
  kafka:
    bootstrapServers: [\"kafka:9092\"]
    topics: [orders, refunds]
    groupId: connect-orders
    start: {from: Committed}
  s3:
    bucket: lake
    region: eu-west-1
  input:
    value: {format: Json}
  output:
    format: Json
    dialect: Connect
  flush:
    records: 1000
";
    let imported = with("bootstrap.servers=PLAINTEXT://kafka:9092");
    assert_eq!(imported.manifest.as_deref(), Some(expected));
    imported.assert_says("note: isolation.level", "aborted transactions");
    imported.assert_says("note: flush.size", "flush timer");
}

#[test]
fn a_config_with_quirks_is_explained_and_can_be_mended() {
    let quirky = r#"{"name": "App Events", "config": {
        "connector.class": "io.confluent.connect.s3.S3SinkConnector", "topics.regex": "(?!.*internal)app\\..*",
        "timeone": "UTC", "flush.size": 500, "s3.bucket.name": "lake", "format.class": "io.confluent.connect.s3.format.json.JsonFormat",
        "aws.access.key.id": "${file:/s.properties:id}", "aws.secret.access.key": "${file:/s.properties:secret}",
        "transforms": "own", "transforms.own.type": "com.example.Own", "transforms.own.option": 1}}"#;
    let blocked = try_import(quirky).unwrap();
    assert_eq!(blocked.manifest, None);
    blocked.assert_says("error: transforms.own.type", "com.example.Own is a custom class");
    blocked.assert_says("error: value.converter", "--worker-config");
    blocked.assert_says("warning: timeone", "did you mean timezone?");

    let mut connector = source::connector(quirky, Path::new("-"), None).unwrap();
    override_settings(&mut connector.settings, &["transforms=".into(), "value.converter=Json".into()]).unwrap();
    let mended = import(connector);
    let sink = S3Sink::from_text(mended.manifest.as_ref().unwrap()).unwrap();
    let matcher = sink.spec.kafka.topic_matcher().unwrap();
    assert_eq!(["app.a", "app.internal", "myapp.a"].map(|topic| matcher.matches(topic)), [true, false, false]);
    assert_eq!((sink.metadata.name.as_deref(), sink.group_id().as_str()), (Some("app-events"), "connect-App Events"));
    assert_eq!(
        mended.spec()["s3"]["credentials"]["secretAccessKey"],
        json!({"name": "app-events-s3", "key": "secret-access-key"})
    );
    assert!(mended.manifest.unwrap().contains("[\"kafka.invalid:9092\"] # TODO: give the brokers"));
}

#[test]
fn connectors_whose_names_are_no_labels_get_sinks_of_different_names() {
    let long = "x".repeat(70);
    let sink = |name: &str| S3Sink::from_text(&with(&format!("name={name}")).manifest.unwrap()).unwrap().metadata.name;
    assert_ne!(sink("заказы"), sink("возвраты"));
    assert_ne!(sink(&format!("{long}-a")), sink(&format!("{long}-b")));
}

#[test]
fn no_secret_is_printed() {
    let registry = "value.converter=AvroConverter\nvalue.converter.schema.registry.url=";
    let sasl = "consumer.override.security.protocol=SASL_SSL\nconsumer.override.sasl.mechanism=PLAIN\nconsumer.override.sasl.jaas.config=";
    for more in [
        "aws.access.key.id=hunter2\naws.secret.access.key=${KEY:-hunter2}".into(),
        "aws.secret.acess.key=hunter2\ns3.proxy.password=hunter2\ns3.proxy.url=http://u:hunter2@proxy".into(),
        "s3.sse.customer.key=hunter2".into(),
        "store.url=https://u:hunter2@store".into(),
        format!("{registry}https://u:hunter2@registry"),
        format!("{registry}https://u:a,hunter2@one,https://u:hunter2@two"),
        format!("{registry}u:hunter2@registry"),
        format!("{registry}https://r\nvalue.converter.basic.auth.user.info=u:hunter2"),
        format!("{registry}https://r\nvalue.converter.basic.auth.user.info=hunter2"),
        format!("{sasl}Module required password=\"a username=hunter2\" username=\"u\";"),
        format!("{sasl}Module required username=\"u\"\n  password=\"hunter2\";\n \"hunter2\";"),
        "consumer.override.security.protocol=SSL\nconsumer.override.ssl.keystore.key=hunter2\nconsumer.override.ssl.key.password=hunter2".into(),
    ] {
        let imported = with(&more);
        let all = imported.said() + &imported.manifest.unwrap_or_default();
        assert!(!all.contains("hunter2"), "{all}");
    }
    for broken in [
        "{\"a\": \"hunter2\" x}",
        "kind: ConfigMap\na: [hunter2\nb: }",
        "resource \"a\" \"b\" {\n c = \"hunter2\n}",
        "a=hunter2\\u12",
    ] {
        let error = format!("{:#}", try_import(broken).err().unwrap());
        assert!(error.contains("line") && !error.contains("hunter2"), "{error}");
    }
}
