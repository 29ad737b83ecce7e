//! Lenses' connector.

use super::*;

pub const LENSES: &str = "name=orders
connector.class=io.lenses.streamreactor.connect.aws.s3.sink.S3SinkConnector
topics=orders
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=false
connect.s3.kcql=INSERT INTO lake:raw/eu SELECT * FROM orders
";
const AVRO: &str = "|value.converter=AvroConverter|value.converter.schema.registry.url=http://r";

/// The statement with more clauses, and then perhaps more lines.
fn clauses(more: &str) -> String {
    format!("connect.s3.kcql=INSERT INTO lake:raw SELECT * FROM orders {more}")
}

#[test]
fn its_defaults_are_spelt_out() {
    let expected = "
        kafka: {bootstrapServers: ['kafka:9092'], topics: [orders], groupId: connect-orders, start: {from: Committed}}
        s3: {bucket: lake, prefix: raw/eu}
        input: {value: {format: Json}}
        output: {format: Json, dialect: Connect}
        partitionBy: [{kafkaPartition: {name: ''}}]
        flush: {records: 50000, interval: 1h}";
    let imported = based_on(LENSES, "bootstrap.servers=kafka:9092");
    assert_eq!(imported.spec(), from_yaml(expected));
    imported.assert_says(
        "note: connect.s3.kcql",
        "<topic>+<partition>+<first offset>.json, where the connector's are <last offset>_<earliest time>_<latest time>.json",
    );
    assert_eq!(based_on(LENSES, "connector.class=S3SinkConnector").manifest, based_on(LENSES, "").manifest);
}

#[test]
fn partitionby_gives_the_folders() {
    for (more, segments) in [
        ("NOPARTITION", "[{topic: {to: ''}}]"),
        ("PROPERTIES('partition.include.keys'=true)", "[{topic: {to: topic=$0}}, {kafkaPartition: {}}]"),
        (
            "partitionby app,_value.user.country , _value.`a.b`",
            "[{topic: {to: ''}}, {field: {path: app, escape: None}}, {field: {path: user.country, escape: None}}, \
              {field: {path: /a.b, name: a.b, escape: None}}]",
        ),
        (
            "PARTITIONBY _key, _header.tenant, _topic",
            "[{field: {from: Key, name: key, escape: None}}, {header: {key: tenant, escape: None}}, {topic: {to: topic=$0}}]",
        ),
        (
            "PARTITIONBY _topic, _date.uuuu, _date.LL, _header.t, app STOREAS `JSON` WITHPARTITIONER=Values",
            "[{time: {pattern: yyyy/MM}}, {header: {key: t, name: '', escape: None}}, {field: {path: app, name: '', escape: None}}]",
        ),
        ("PARTITIONBY _date.`yyyy-MM-dd`", r#"[{topic: {to: ''}}, {time: {pattern: "'date'=yyyy-MM-dd"}}]"#),
    ] {
        assert_fields(LENSES, &[(&clauses(more), "/partitionBy", segments)]);
    }
}

#[test]
fn other_clauses_and_keys_become_fields() {
    let keys = "connect.s3.aws.access.key=hunter2|connect.s3.aws.secret.key=hunter2";
    let login = format!("{keys}|connect.s3.aws.auth.mode=Credentials");
    assert_hides(&based_on(LENSES, &login));
    let flush = "{records: 700, objectSize: 1Mi, interval: 30s}";
    let two = "connect.s3.kcql=insert into `lake:a/` select * from `orders`; insert into lake:b select * from refunds;";
    assert_fields(
        LENSES,
        &[
            (
                &clauses("PROPERTIES ( 'flush.count' = 700, 'flush.size'='1048576', 'flush.interval'=30 )"),
                "/flush",
                flush,
            ),
            (&clauses("WITH_FLUSH_SIZE = 1048576 WITH_FLUSH_INTERVAL=30 WITH_FLUSH_COUNT = 700"), "/flush", flush),
            ("connect.s3.disable.flush.count=true", "/flush", "{interval: 1h}"),
            (two, "/s3/prefix", "a"),
            (&format!("{two}|topics=refunds"), "/s3/prefix", "b"),
            ("connect.s3.kcql=INSERT INTO lake SELECT * FROM `*`|topics=|topics.regex=a.*", "/s3/prefix", "''"),
            (&clauses("; INSERT INTO lake:rest SELECT * FROM `*`"), "/s3/prefix", "raw"),
            (AVRO, "/output/connect", "{numericDecimals: true}"),
            (&clauses(&format!("STOREAS `Parquet`{AVRO}")), "/output/compression", "None"),
            (
                &clauses(&format!(
                    "STOREAS AVRO{AVRO}|connect.s3.compression.codec=zstd|connect.s3.compression.level=19"
                )),
                "/output",
                "{format: Avro, compression: Zstd, compressionLevel: 12, dialect: Connect}",
            ),
            ("connect.s3.compression.codec=GZIP", "/output/compression", "Gzip"),
            (
                &clauses("STOREAS TEXT|value.converter=StringConverter"),
                "/output",
                "{format: Bytes, dialect: Connect, extension: .text}",
            ),
            (&clauses("STOREAS BYTES|value.converter=ByteArrayConverter"), "/output/separator", "''"),
            (&clauses("STOREAS BYTES|value.converter=ByteArrayConverter"), "/flush/records", "1"),
            ("connect.s3.skip.null.values=true", "/errors", "{onTombstone: Skip}"),
            (keys, "/s3/credentials", "null"),
            (&login, "/s3/credentials/accessKeyId", "{name: orders-s3, key: access-key-id}"),
            ("connect.s3.custom.endpoint=http://store", "/s3/pathStyle", "false"),
            ("connect.s3.custom.endpoint=http://store|connect.s3.vhost.bucket=true", "/s3/pathStyle", "null"),
            ("aws.region=eu-west-1|connect.s3.error.policy=RETRY|connect.s3.indexes.name=i", "/s3/region", "eu-west-1"),
        ],
    );
}

#[test]
fn what_cannot_be_kept_is_refused_with_its_cause() {
    for (more, cause) in [
        ("STOREAS `CSV_WithHeaders`", "not supported"),
        ("STOREAS PARQUET", "values with a schema"),
        ("PROPERTIES('store.envelope'=true)", "envelope"),
        ("PROPERTIES('padding.length.partition'=12)", "pads"),
        ("PARTITIONBY _header.a.b", "inside a header"),
        ("PARTITIONBY _date.YYYY", "has Y"),
        ("STOREAS `JSON", "not closed"),
        ("PROPERTIES('a'=1", "ends too soon"),
        ("STORE AS JSON", "has STORE where"),
        ("; INSERT INTO lake:b SELECT * FROM refunds|topics=orders,refunds", "--set topics=TOPIC"),
        ("|topics=orders,refunds", "no statement for the topic refunds"),
        ("PARTITIONBY ${env:FIELD}", "unresolved"),
    ] {
        assert_findings(LENSES, &[(&clauses(more), "error: connect.s3.kcql", cause)]);
    }
    assert_findings(
        LENSES,
        &[
            ("connect.s3.kcql=INSERT INTO lake SELECT a, b FROM orders", "warning: connect.s3.kcql", "every field"),
            (&clauses("PARTITIONBY app"), "warning: connect.s3.kcql", "[missing]"),
            (&clauses("PARTITIONBY app"), "note: connect.s3.kcql", "<topic>(<partition>_<last offset>).json"),
        ],
    );
}
