//! Confluent Cloud's connector.

use super::*;

pub const CLOUD: &str = "name=orders
connector.class=S3_SINK
topics=orders
s3.bucket.name=lake
input.data.format=JSON
time.interval=HOURLY
kafka.endpoint=SASL_SSL://pkc-1.example.com:9092
kafka.region=eu-west-1
kafka.auth.mode=KAFKA_API_KEY
kafka.api.key=hunter2
kafka.api.secret=hunter2
";

#[test]
fn its_defaults_are_spelt_out() {
    let expected = r#"
        kafka:
          bootstrapServers: ["pkc-1.example.com:9092"]
          topics: [orders]
          groupId: connect-lcc-TODO
          start: {from: Committed}
          tls: {}
          sasl:
            mechanism: Plain
            usernameFrom: {name: orders-kafka, key: api-key}
            password: {name: orders-kafka, key: api-secret}
        s3: {bucket: lake, region: eu-west-1}
        input: {value: {format: Json}}
        output: {format: Json, dialect: Connect}
        partitionBy: [{time: {pattern: "'year'=YYYY/'month'=MM/'day'=dd/'hour'=HH", duration: 1h, source: Record}}]
        flush: {records: 1000, interval: 1h, recordTimeSpan: 1h}
        errors: {onBadRecord: DeadLetter, onTombstone: Skip}"#;
    let imported = based_on(CLOUD, "");
    assert_eq!(imported.spec(), from_yaml(expected));
    imported.assert_says("todo: spec.kafka.groupId", "connector's id");
    assert!(!imported.said().contains("warning"), "{}", imported.said());
    assert_hides(&imported);
}

#[test]
fn keys_become_fields() {
    assert_fields(
        CLOUD,
        &[
            ("time.interval=DAILY", "/partitionBy/0/time/duration", "1d"),
            (
                "path.format='dt'=YYYY-MM-dd|timestamp.field=at|timezone=CET",
                "/partitionBy/0/time",
                r#"{pattern: "'dt'=YYYY-MM-dd", duration: 1h, timeZone: CET, source: Field, path: at}"#,
            ),
            (
                "partitioner.class=FieldPartitioner|partition.field.name=app",
                "/partitionBy",
                "[{field: {path: app, escape: None}}]",
            ),
            ("compression.codec=JSON - gzip|s3.compression.level=6", "/output/compressionLevel", "6"),
            ("input.data.format=BYTES", "/output", "{format: Bytes, dialect: Connect}"),
            ("input.data.format=AVRO|compression.codec=AVRO - snappy", "/output/compression", "Snappy"),
            (
                "input.data.format=JSON_SR|output.data.format=PARQUET|compression.codec=PARQUET - none",
                "/output",
                "{format: Parquet, compression: None, dialect: Connect}",
            ),
            (
                "input.data.format=AVRO|schema.registry.url=https://psrc-1|schema.context.name=eu",
                "/input/schemaRegistry",
                "{url: 'https://psrc-1/contexts/.eu', basicAuth: {usernameFrom: {name: orders-registry, key: api-key}, \
                  password: {name: orders-registry, key: api-secret}}}",
            ),
            ("value.converter.schemas.enable=true", "/input/value/format", "ConnectJson"),
            ("store.kafka.keys=true|output.keys.format=JSON", "/output/sideFiles", "{keys: Json}"),
            ("store.kafka.keys=true", "/input/key/format", "Bytes"),
            ("max.poll.records=9", "/kafka/config", "{max.poll.records: '9'}"),
            ("errors.tolerance=none|behavior.on.null.values=fail", "/errors", "null"),
            ("errors.deadletterqueue.topic.name=dlq", "/errors/deadLetterTopic", "dlq"),
            ("authentication.method=IAM Roles|provider.integration.id=cspi-1", "/s3/credentials", "null"),
        ],
    );
}

#[test]
fn what_is_not_a_field_is_reported() {
    assert_findings(
        CLOUD,
        &[
            ("kafka.region=", "todo: spec.s3.region", "region"),
            ("input.data.format=AVRO", "todo: spec.input.schemaRegistry.url", "--set schema.registry.url="),
            ("input.data.format=PROTOBUF", "error: output.data.format", "missing"),
            ("output.data.format=AVRO", "error: output.data.format", "--set output.data.format=JSON"),
            ("time.interval=WEEKLY", "error: time.interval", "HOURLY, DAILY"),
            ("csfle.enabled=true", "error: csfle.enabled", "decrypt"),
            ("value.converter.replace.null.with.default=false", "warning: value.converter.replace", "not carried"),
            (
                "time.intervall=DAILY",
                "warning: time.intervall",
                "unknown, and ignored as Connect ignores it; did you mean time.interval?",
            ),
        ],
    );
}

#[test]
fn its_own_forms_give_the_secrets_and_the_id() {
    let config = json!({"connector.class": "S3_SINK", "name": "orders", "topics": "orders", "s3.bucket.name": "lake", "time.interval": "DAILY"});
    let secrets = json!({"aws.access.key.id": "hunter2", "aws.secret.access.key": "hunter2"});
    let source = json!({"connector.class": "DatagenSource", "name": "other"});
    let resource = format!(
        "resource \"confluent_connector\" \"a\" {{\n environment {{\n id = var.id\n }}\n config_sensitive = {secrets}\n \
         config_nonsensitive = {config}\n}}\nresource \"confluent_connector\" \"b\" {{\n config_nonsensitive = {source}\n}}\n"
    );
    let state = json!({"values": {"id": "lcc-7", "config_nonsensitive": config, "config_sensitive": secrets}});
    for text in [resource, state.to_string()] {
        let imported = try_import(&text).unwrap();
        assert_eq!(imported.spec()["s3"]["credentials"]["accessKeyId"]["name"], "orders-s3");
        assert_hides(&imported);
    }
    let listing =
        json!({"orders": {"id": {"id": "lcc-7", "id_type": "ID"}, "info": {"name": "orders", "config": config}}});
    for document in [state, listing] {
        let spec = try_import(&document.to_string()).unwrap().spec();
        assert_eq!([&spec["kafka"]["groupId"], &spec["errors"]["deadLetterTopic"]], ["connect-lcc-7", "dlq-lcc-7"]);
    }
}

#[test]
fn a_key_that_the_service_decides_is_not_overruled_in_silence() {
    assert_findings(CLOUD, &[("timestamp.extractor=Wallclock", "warning: timestamp.extractor", "taken to be Record")]);
}
