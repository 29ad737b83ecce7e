//! What becomes of each key. In these tables a `|` parts the lines of a properties file.

use super::*;

const TIME: &str =
    "partitioner.class=TimeBasedPartitioner|timezone=UTC|locale=en|partition.duration.ms=3600000|path.format=";
const AVRO: &str = "value.converter=AvroConverter|value.converter.schema.registry.url=https://r";
const STOCK: &str = "transforms=a|transforms.a.type=org.apache.kafka.connect.transforms.";

fn with_lines(lines: &str) -> Imported {
    with(&lines.replace("TIME", TIME).replace("AVRO", AVRO).replace("STOCK", STOCK).replace('|', "\n"))
}

#[test]
fn keys_become_fields() {
    let secret = json!({"name": "aws", "key": "id"});
    for (lines, field, expected) in [
        ("consumer.override.group.id=own", "/kafka/groupId", json!("own")),
        ("consumer.override.isolation.level=read_uncommitted", "/kafka/isolation", json!("ReadUncommitted")),
        ("topics.dir=", "/s3/prefix", json!("")),
        ("s3.region=", "/s3/region", json!("us-west-2")),
        ("store.url=store:9000/", "/s3/endpoint", json!("https://store:9000")),
        ("store.url=http://s|s3.path.style.access.enabled=FALSE", "/s3/pathStyle", json!(false)),
        ("s3.part.size=5242880", "/s3/partSize", json!("5Mi")),
        ("aws.access.key.id=${secrets:aws:id}|aws.secret.access.key=x", "/s3/credentials/accessKeyId", secret),
        (
            "s3.ssea.name=aws:kms|s3.sse.kms.key.id=alias/a",
            "/s3/encryption",
            json!({"type": "Kms", "keyId": "alias/a"}),
        ),
        ("s3.acl.canned=bucket-owner-full-control", "/s3/acl", json!("bucket-owner-full-control")),
        (
            "s3.object.tagging=true|s3.object.tagging.key.value.pairs=a.b:1, on:no",
            "/s3/tags",
            json!({"a.b": "1", "on": "no"}),
        ),
        (
            "s3.credentials.provider.class=io.confluent.connect.s3.auth.AwsAssumeRoleCredentialsProvider|s3.credentials.provider.sts.role.arn=arn:aws:iam::1:role/a",
            "/s3/assumeRole/arn",
            json!("arn:aws:iam::1:role/a"),
        ),
        ("AVRO|value.converter.basic.auth.user.info=u:p", "/input/schemaRegistry/basicAuth/username", json!("u")),
        ("AVRO|format.class=AvroFormat|avro.codec=bzip2", "/output/compression", json!("Deflate")),
        ("AVRO|json.decimal.format=numeric", "/output/connect", json!({"numericDecimals": true})),
        ("s3.compression.type=gzip|s3.compression.level=9", "/output/compressionLevel", json!(9)),
        ("store.kafka.headers=true", "/output/sideFiles", json!({"headers": "Avro"})),
        ("TIMEyyyy/HH", "/partitionBy/0/time", json!({"pattern": "yyyy/HH", "duration": "1h", "source": "Wallclock"})),
        ("TIMEyyyy|rotate.interval.ms=60000", "/flush", json!({"records": 1000, "interval": "1m"})),
        (
            "TIMEyyyy|timestamp.extractor=Record|rotate.interval.ms=3600000",
            "/flush",
            json!({"records": 1000, "interval": "1h", "recordTimeSpan": "1h"}),
        ),
        (
            "rotate.schedule.interval.ms=60000|timezone=CET",
            "/flush/schedule",
            json!({"every": "1m", "timeZone": "CET"}),
        ),
        (
            "errors.tolerance=all|errors.deadletterqueue.topic.name=dlq",
            "/errors",
            json!({"onBadRecord": "DeadLetter", "deadLetterTopic": "dlq"}),
        ),
        (
            "STOCKFilter|transforms.a.predicate=p|predicates=p|predicates.p.type=RecordIsTombstone",
            "/errors/onTombstone",
            json!("Skip"),
        ),
        ("tasks.max=12", "/sizing/maxTasks", json!(12)),
    ] {
        let imported = with_lines(lines);
        assert_eq!(imported.spec().pointer(field), Some(&expected), "{lines}");
        assert!(!imported.said().contains("unknown"), "{}", imported.said());
    }
}

#[test]
fn what_is_not_a_field_is_reported() {
    for (lines, start, part) in [
        ("connector.class=com.example.OwnS3SinkConnector", "error: connector.class", "unsupported"),
        ("value.converter=com.example.Own", "error: value.converter", "custom"),
        (
            "partitioner.class=io.confluent.connect.storage.partitioner.HourlyPartitoner",
            "error: partitioner.class",
            "did you mean",
        ),
        ("TIMEyyyy|timestamp.extractor=com.example.Own", "error: timestamp.extractor", "custom"),
        ("STOCKTimestampRouter", "error: transforms.a.type", "not supported"),
        ("STOCKInsertField$Value|transforms.a.predicate=p", "error: predicates.p.type", "missing"),
        (
            "STOCKExtractField$Key|store.kafka.keys=true|key.converter=String",
            "error: transforms.a.type",
            "not supported",
        ),
        ("store.kafka.keys=true", "error: key.converter", "unresolved"),
        ("flush.size=1,000", "error: flush.size", "not a whole number"),
        ("topics.dir=${env:DIR}", "error: topics.dir", "--set topics.dir=VALUE"),
        ("topics.dir=raw/", "error: topics.dir", "--set topics.dir=raw"),
        ("topics.regex=a.*", "error: topics", "remove one"),
        ("s3.bucket.name=s3://lake", "error: the S3Sink would be invalid", "leave out s3://"),
        ("consumer.override.security.protocol=SASL_SSL", "error: consumer.override.sasl.mechanism", "GSSAPI"),
        ("name=", "todo: spec.kafka.groupId", "--set name="),
        ("TIMEYYYY-mm-dd", "warning: path.format", "the month is MM"),
        ("TIMEYYYY-MM-DD", "warning: path.format", "day of the year"),
        ("TIMEyyyy/MM/dd/hh", "warning: path.format", "counts to 12"),
        ("TIMEday=dd", "warning: path.format", "needs quotes"),
        ("rotate.interval.ms=1000", "warning: rotate.interval.ms", "Connect ignores it"),
        ("compression.type=gzip", "warning: compression.type", "did you mean s3.compression.type?"),
        (
            "value.converter.schema.enable=false",
            "warning: value.converter.schema.enable",
            "did you mean value.converter.schemas.enable?",
        ),
        ("STOCKInsertField$Value|transforms.a.ofset.field=o", "warning: transforms.a.ofset.field", "unknown"),
        ("AVRO|schema.compatibility=BACKWARD", "note: schema.compatibility", "not projected"),
        ("TIMEHH|timestamp.extractor=Record|rotate.interval.ms=1000", "note: rotate.interval.ms", "late records"),
        ("STOCKExtractField$Key", "unneeded: transforms.a.type", "not stored"),
        ("key.converter=com.example.Own|avro.codec=snappy", "unneeded: avro.codec, key.converter", "no effect"),
        ("s3.part.retries=9", "unneeded: s3.part.retries", "itself"),
    ] {
        let imported = with_lines(lines);
        imported.assert_says(start, part);
        assert_eq!(imported.manifest.is_none(), start.starts_with("error"), "{lines}");
    }
    for pattern in ["'year'=YYYY/'month'=MM/'day'=dd/'hour'=HH", "yyyyMMddHHmm", "xxxx/'W'ww", "yyyy/DDD"] {
        assert!(!with_lines(&format!("TIME{pattern}")).said().contains("path.format"), "{pattern}");
    }
}

#[test]
fn names_with_dots_stay_top_level_names() {
    let imported = with(
        "transforms=r\ntransforms.r.type=ReplaceField$Value\ntransforms.r.exclude=plain,user.email,a[],/x\n\
         transforms.r.renames=a.b:c.d,e.f:/g,h:i.j\n",
    );
    let rename = json!([{"from": "/a.b", "to": "c.d"}, {"from": "/e.f", "to": "/~1g"}, {"from": "h", "to": "i.j"}]);
    let expected = json!({"drop": ["plain", "/user.email", "/a[]", "/~1x"], "rename": rename});
    assert_eq!(imported.spec()["output"]["fields"], expected);
}

#[test]
fn the_field_and_time_partitioner_gives_fields_and_then_the_time() {
    let base = format!(
        "{PLAIN}partitioner.class=com.canelmas.kafka.connect.FieldAndTimeBasedPartitioner\npath.format='day'=YYYY-MM-dd\n\
         partition.duration.ms=86400000\ntimestamp.extractor=Record\ntimezone=Europe/Oslo\nlocale=US\n"
    );
    let both = r#"[{field: {path: app, escape: None}}, {field: {path: user.country, escape: None}},
        {time: {pattern: "'day'=YYYY-MM-dd", duration: 1d, timeZone: Europe/Oslo, source: Record}}]"#;
    assert_fields(
        &base,
        &[
            ("partition.field.name=app, user.country", "/partitionBy", both),
            (
                "partition.field.name=app|partition.field.format.path=false",
                "/partitionBy/0/field",
                "{path: app, escape: None, name: ''}",
            ),
            ("partition.field=app", "/partitionBy/0/field/path", "app"),
            ("partition.field=app|rotate.interval.ms=60000", "/flush/recordTimeSpan", "1m"),
        ],
    );
    assert_findings(
        &base,
        &[
            ("", "error: partition.field.name", "missing"),
            ("partitioner.class=com.example.FieldAndTimeBasedPartitioner", "error: partitioner.class", "custom"),
        ],
    );
}

#[test]
fn a_key_of_another_connector_is_not_unknown() {
    assert_findings(
        PLAIN,
        &[
            ("aws.s3.region=eu-west-1", "warning: aws.s3.region", "Aiven"),
            ("time.interval=HOURLY", "warning: time.interval", "Confluent Cloud"),
            ("connect.s3.http.max.retries=1", "warning: connect.s3.http.max.retries", "Lenses"),
        ],
    );
}

#[test]
fn aivens_service_gives_confluents_connector_its_keys() {
    let imported = based_on(
        PLAIN,
        "s3.credentials.provider.class=io.aiven.kafka.connect.util.AivenAWSCredentialsProvider|\
         s3.credentials.provider.access_key_id=hunter2|s3.credentials.provider.secret_access_key=hunter2",
    );
    assert_eq!(imported.spec()["s3"]["credentials"]["accessKeyId"]["key"], "access-key-id");
    assert_hides(&imported);
}
