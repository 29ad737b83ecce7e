//! Glue's and Apicurio's converters. In these tables a `.` at the start of a key stands for the converter's prefix.

use super::*;

const REGISTRY: &str = "/input/schemaRegistry";
const GLUE: &str = "com.amazonaws.services.schemaregistry.kafkaconnect";
const APICURIO: &str = "io.apicurio.registry.utils.converter";

fn expand(prefix: &str, lines: &str) -> String {
    format!("|{lines}").replace("|.", &format!("|{prefix}.")).replace("GLUE", GLUE).replace("APICURIO", APICURIO)
}

/// Runs a table through `assert_fields` or `assert_findings`.
#[track_caller]
fn check(assert: fn(&str, &[(&str, &str, &str)]), prefix: &str, base: &str, cases: &[(&str, &str, &str)]) {
    for (lines, place, expected) in cases {
        assert(PLAIN, &[(&expand(prefix, &format!("{base}|{lines}")), place, expected)]);
    }
}

#[test]
fn glues_converters_give_its_registry() {
    let (prefix, base) = ("value.converter", "value.converter=GLUE.AWSKafkaAvroConverter|.region=eu-north-1");
    let fields = [
        (
            ".avroRecordType=GENERIC_RECORD|.registry.name=r|.schemaAutoRegistrationEnabled=true",
            "/input",
            "{value: {format: Avro}, schemaRegistry: {type: Glue, url: 'https://glue.eu-north-1.amazonaws.com'}}",
        ),
        ("value.converter=GLUE.jsonschema.JsonSchemaConverter", "/input/value/format", "JsonSchema"),
        ("value.converter=GLUE.protobuf.ProtobufSchemaConverter", "/input/value/format", "Protobuf"),
        (".region=cn-north-1", "/input/schemaRegistry/url", "https://glue.cn-north-1.amazonaws.com.cn"),
        (".region=", "/input/schemaRegistry/url", "https://glue.eu-west-1.amazonaws.com"),
        (".endpoint=https://glue.eu-north-1.amazonaws.com/", "/input/schemaRegistry/glue", "null"),
        (
            ".endpoint=http://glue:5000|.assumeRoleArn=arn:aws:iam::1:role/a|.assumeRoleSessionName=s",
            REGISTRY,
            "{type: Glue, url: 'http://glue:5000', glue: {region: eu-north-1, assumeRole: {arn: 'arn:aws:iam::1:role/a'}}}",
        ),
    ];
    check(assert_fields, prefix, base, &fields);
    let findings = [
        (".region=${env:REGION}", "todo: spec.input.schemaRegistry.url", "region"),
        (".dataFormat=AVRO|.tags.team=a", "unneeded: value.converter.dataFormat", "tags.team"),
        (".secondaryDeserializer=com.example.Own", "error: value.converter.secondaryDeserializer", "second registry"),
        (
            "store.kafka.keys=true|key.converter=AvroConverter|key.converter.schema.registry.url=http://r",
            "error: key.converter.schema.registry.url",
            "one registry",
        ),
    ];
    check(assert_findings, prefix, base, &findings);
}

#[test]
fn apicurios_converters_give_its_registry() {
    let prefix = "value.converter.apicurio";
    let base = "value.converter=APICURIO.AvroConverter|.registry.url=https://r/apis/registry/v2/";
    let ids = "/input/schemaRegistry/apicurio";
    let fields = [
        (
            ".registry.auto-register=true|.registry.find-latest=true|.registry.headers.enabled=false",
            "/input",
            "{value: {format: Avro}, schemaRegistry: {type: Apicurio, url: 'https://r/apis/registry/v2'}}",
        ),
        ("value.converter=APICURIO.ProtobufConverter", "/input/value/format", "Protobuf"),
        (".registry.url=http://r|.registry.url.version=3", "/input/schemaRegistry/url", "http://r/apis/registry/v3"),
        (".registry.as-confluent=true|.registry.use-id=contentId", ids, "{useId: ContentId, idBytes: 4}"),
        (".registry.id-handler=io.apicurio.registry.serde.Legacy8ByteIdHandler", ids, "{idBytes: 8}"),
        (
            ".auth.username=u|.auth.password=${secrets:login:word}",
            "/input/schemaRegistry/basicAuth",
            "{username: u, password: {name: login, key: word}}",
        ),
        (
            ".auth.service.url=https://sso/|.auth.realm=lake|.auth.client.id=c|.auth.client.secret=s",
            "/input/schemaRegistry/oauth",
            "{tokenUrl: 'https://sso/realms/lake/protocol/openid-connect/token', clientId: c, \
              clientSecret: {name: orders-registry, key: client-secret}}",
        ),
        (
            ".registry.tls.truststore.location=/ca.jks",
            "/input/schemaRegistry/tls",
            "{ca: {name: orders-registry, key: ca.crt}}",
        ),
    ];
    check(assert_fields, prefix, base, &fields);
    let findings = [
        ("value.converter=APICURIO.ExtJsonConverter", "error: value.converter", "schemaId"),
        (".registry.url=http://r", "error: value.converter.apicurio.registry.url", "version"),
        (".registry.avro.encoding=JSON", "error: value.converter.apicurio.registry.avro.encoding", "JSON encoding"),
        (".registry.id-handler=com.example.Own", "error: value.converter.apicurio.registry.id-handler", "custom"),
        (".registry.fallback.artifact-id=a", "warning: value.converter.apicurio.registry.fallback", "no id"),
    ];
    check(assert_findings, prefix, base, &findings);

    for lines in [
        ".registry.url=https://u:hunter2@r/apis/registry/v3",
        ".registry.auth.username=u|.registry.auth.password=hunter2|.registry.tls.client-key=hunter2",
        ".registry.auth.service.token.endpoint=https://t|.registry.auth.client.secret=hunter2",
        ".registry.auth.service.token.endpoint=https://u:hunter2@t|.registry.proxy.password=hunter2",
    ] {
        assert_hides(&based_on(PLAIN, &expand(prefix, &format!("{base}|{lines}"))));
    }
}
