//! Aiven's connector.

use super::*;

pub const AIVEN: &str = "name=orders
connector.class=io.aiven.kafka.connect.s3.AivenKafkaConnectS3SinkConnector
topics=orders
aws.s3.bucket.name=lake
format.output.type=jsonl
key.converter=org.apache.kafka.connect.storage.StringConverter
value.converter=org.apache.kafka.connect.json.JsonConverter
value.converter.schemas.enable=false
";
const AVRO: &str = "value.converter=AvroConverter\nvalue.converter.schema.registry.url=http://r\n";

fn with_folders(folders: &str) -> String {
    format!("file.name.template={folders}/{{{{topic}}}}-{{{{partition}}}}-{{{{start_offset}}}}")
}

#[test]
fn its_defaults_are_spelt_out() {
    let expected = "
        kafka: {bootstrapServers: ['kafka:9092'], topics: [orders], groupId: connect-orders, start: {from: Committed}}
        s3: {bucket: lake, prefix: '', region: us-east-1}
        input: {value: {format: Json}}
        transforms: [{hoist: {name: value}}]
        output: {format: Json, compression: Gzip, dialect: Connect, fileDelimiter: '-', offsetDigits: 1}
        partitionBy: [{topic: {to: ''}}]
        flush: {interval: 1m}
        errors: {onTombstone: Skip}";
    let imported = based_on(AIVEN, "bootstrap.servers=kafka:9092");
    assert_eq!(imported.spec(), from_yaml(expected));
    imported.assert_says(
        "note: file.name.template",
        "<topic>-<partition>-<first offset>.json.gz, where the connector's are <topic>-<partition>-<first offset>.gz",
    );
    let same = based_on(AIVEN, "file.name.template={{topic}}_{{partition}}_{{start_offset:padding=true}}.json.gz");
    assert!(!same.said().contains("objects are named"), "{}", same.said());
}

#[test]
fn a_template_gives_the_prefix_and_the_folders() {
    for (folders, prefix, segments) in [
        ("raw/eu/{{topic}}", "'raw/eu'", "[]"),
        ("topics/{{ topic }}/partition={{partition}}", "null", "null"),
        ("{{topic}}/{{partition}}", "''", "[{kafkaPartition: {name: ''}}]"),
        ("p={{partition}}/t$={{topic}}2/raw", "''", r"[{kafkaPartition: {name: p}}, {topic: {to: 't\$=$0\2/raw'}}]"),
        ("{{topic}}/user={{key}}", "''", "[{field: {from: Key, name: user, escape: None}}]"),
        (
            "{{topic}}/year={{timestamp:unit=YYYY}}/{{timestamp:unit=MM}}{{timestamp:unit=dd}}T{{timestamp:unit=HH}}",
            "''",
            r#"[{time: {pattern: "'year'=yyyy/MMdd'T'HH", source: Wallclock}}]"#,
        ),
        (
            "a/{{timestamp:unit=yyyy}}/it's/{{topic}}",
            "a",
            r#"[{time: {pattern: "yyyy/'it''s'", source: Wallclock}}, {topic: {}}]"#,
        ),
    ] {
        let lines = with_folders(folders);
        assert_fields(AIVEN, &[(&lines, "/s3/prefix", prefix), (&lines, "/partitionBy", segments)]);
    }
    let clock = "|file.name.timestamp.source=EVENT|file.name.timestamp.timezone=Asia/Tokyo|timestamp.timezone=CET";
    assert_fields(
        AIVEN,
        &[
            (
                &(with_folders("{{topic}}/{{timestamp:unit=HH}}") + clock),
                "/partitionBy",
                "[{time: {pattern: HH, timeZone: Asia/Tokyo, source: Record}}]",
            ),
            (
                &format!("aws.s3.prefix=a/{{{{timestamp:unit=dd}}}}/|file.name.template=ignored{clock}"),
                "/partitionBy",
                "[{topic: {to: ''}}, {time: {pattern: dd, timeZone: CET, source: Wallclock}}]",
            ),
            ("aws_s3_prefix=a/{{ utc_date }}/", "/partitionBy/1/time", "{pattern: yyyy-MM-dd, source: Wallclock}"),
            ("aws_s3_prefix=a/b-", "/s3/prefix", "a"),
            ("aws_s3_prefix=a/", "/output/offsetDigits", "20"),
        ],
    );
    for (folders, cause) in [
        ("/raw", "empty folder"),
        ("${env:DIR}", "unresolved"),
        ("{{ .Values.dir }}", "unresolved"),
        ("{{partition:padding=true}}", "pads"),
        ("{{topic}}-{{partition}}", "cannot name"),
        ("{{partition}}/raw", "fixed folder"),
        ("{{topic}}/{{partition}}/{{topic}}", "two folders"),
    ] {
        assert_findings(AIVEN, &[(&with_folders(folders), "error: file.name.template", cause)]);
    }
}

#[test]
fn rows_keep_their_envelope() {
    let all = r#"[{hoist: {name: value}}, {add: {name: key, from: Key}}, {add: {name: offset, from: Offset}},
        {add: {name: timestamp, from: Timestamp}},
        {cast: {path: timestamp, type: string, pattern: "yyyy-MM-dd'T'HH:mm:ss.SSS'Z'"}}]"#;
    let edits = "transforms=r,i|transforms.r.type=ReplaceField$Value|transforms.r.exclude=x|transforms.r.renames=a:b,b:a|\
                 transforms.i.type=InsertField$Value|transforms.i.topic.field=t";
    let steps = "[{drop: [x]}, {rename: {from: a, to: _s3sink_renaming0}}, {rename: {from: b, to: a}}, \
                 {rename: {from: _s3sink_renaming0, to: b}}, {add: {name: t, from: Topic}}, {hoist: {name: value}}]";
    let bytes = "value.converter=ByteArrayConverter|";
    assert_fields(
        AIVEN,
        &[
            ("format.output.fields=key,value,offset,timestamp", "/transforms", all),
            ("output_fields=value,key", "/errors/onTombstone", "Write"),
            ("format.output.envelope=false", "/transforms", "null"),
            (edits, "/transforms", steps),
            (edits, "/output/fields", "null"),
            (
                "format.output.fields=value,headers|header.converter=ByteArrayConverter",
                "/transforms/1",
                "{add: {name: headers, from: Headers}}",
            ),
            (
                &format!(
                    "{bytes}format.output.type=|format.output.fields.value.encoding=none|file.compression.type=zstd"
                ),
                "/output",
                "{format: Bytes, compression: Zstd, dialect: Connect, fileDelimiter: '-', offsetDigits: 1, extension: ''}",
            ),
            (
                &format!("{bytes}format.output.type=parquet|format.output.fields=key,value,timestamp"),
                "/output/columns",
                "[{name: key, type: string}, {name: value, type: binary}, {name: timestamp, type: bigint}]",
            ),
        ],
    );
    assert_fields(
        &format!("{AIVEN}{AVRO}"),
        &[
            ("format.output.type=parquet", "/output/compression", "None"),
            ("format.output.type=parquet|file.compression.type=snappy", "/output/compression", "null"),
            (
                "format.output.type=parquet|format.output.fields=value,timestamp",
                "/transforms/2",
                "{cast: {path: timestamp, type: bigint}}",
            ),
            ("format.output.type=avro|file.compression.type=none|avro.codec=zstandard", "/output/compression", "Zstd"),
        ],
    );
}

#[test]
fn other_keys_become_fields_or_are_reported() {
    let keys = "aws_access_key_id=hunter2|aws_secret_access_key=hunter2";
    assert_hides(&based_on(AIVEN, keys));
    assert_fields(
        AIVEN,
        &[
            (keys, "/s3/credentials/secretAccessKey", "{name: orders-s3, key: secret-access-key}"),
            (
                "aws.sts.role.arn=arn:aws:iam::1:role/a|aws.sts.role.external.id=id-7|aws.sts.role.session.name=s",
                "/s3/assumeRole",
                "{arn: 'arn:aws:iam::1:role/a', externalId: id-7}",
            ),
            ("aws.s3.endpoint=http://store:9000/", "/s3/endpoint", "http://store:9000"),
            ("aws.s3.sse.algorithm=aws:kms", "/s3/encryption", "{type: Kms}"),
            ("file.max.records=5000|aws.s3.backoff.max.retries=9", "/flush/records", "5000"),
            ("file.max.records=0|flush.size=7", "/flush/records", "null"),
        ],
    );
    assert_findings(
        AIVEN,
        &[
            ("format.output.type=", "error: format.output.type", "base64"),
            ("format.output.type=json", "error: format.output.type", "array"),
            ("format.output.type=parquet", "error: format.output.type", "no schema"),
            (&format!("{AVRO}format.output.type=avro"), "error: file.compression.type", "as a whole"),
            ("format.output.fields=key", "error: format.output.fields", "lacks value"),
            ("format.output.fields=value,headers", "error: format.output.fields", "format.output.fields=value"),
            ("file.name.template={{topic}}/{{key}}", "error: file.name.template", "last record"),
            ("aws.credentials.provider=com.example.Own", "error: aws.credentials.provider", "custom"),
            ("file.compression.type=snappy", "warning: file.compression.type", "Gzip"),
            ("file.name.prefix=raw/", "warning: file.name.prefix", "ignores it"),
        ],
    );
}

#[test]
fn its_terraform_resource_has_the_name_beside_the_settings() {
    let config: Value = AIVEN.lines().skip(1).map(|line| line.split_once('=').unwrap()).collect();
    let text =
        format!("resource \"aiven_kafka_connector\" \"a\" {{\n connector_name = \"orders\"\n config = {config}\n}}\n");
    assert_eq!(try_import(&text).unwrap().manifest, based_on(AIVEN, "").manifest);
}
