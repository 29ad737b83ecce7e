//! What transforms become. tests/e2e/connect/transforms.rs compares the rows with those of the real classes.

use super::*;

const PREDICATES: &str = "predicates=orders,traced,tombstone,own
predicates.orders.type=org.apache.kafka.connect.transforms.predicates.TopicNameMatches
predicates.orders.pattern=ord.*
predicates.traced.type=HasHeaderKey
predicates.traced.name=trace
predicates.tombstone.type=RecordIsTombstone
predicates.own.type=com.example.Own
";
const SCHEMAS: &str = "value.converter.schemas.enable=true";
const PATTERN: &str = "topics=\ntopics.regex=.*";
const WRITES: &str =
    "value.converter.schemas.enable=true\nbehavior.on.null.values=write\nstore.kafka.keys=true\nkey.converter=String";

/// Transforms joined by ` | `, each as its class and its settings. Their aliases count from 0.
fn chain(transforms: &str, more: &str) -> Imported {
    let (mut aliases, mut lines) = (Vec::new(), String::new());
    for (alias, transform) in transforms.split(" | ").enumerate() {
        aliases.push(alias.to_string());
        let settings = format!("type={transform}").replace('\\', r"\\");
        lines.extend(settings.split_whitespace().map(|setting| format!("transforms.{alias}.{setting}\n")));
    }
    let imported = with(&format!("{PREDICATES}transforms={}\n{lines}{more}", aliases.join(",")));
    assert!(!imported.said().contains("unknown"), "{}", imported.said());
    imported
}

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

#[track_caller]
fn assert_steps(transforms: &str, more: &str, expected: &str) {
    assert_eq!(chain(transforms, more).spec()["transforms"], yaml(expected), "{transforms}");
}

#[test]
fn debeziums_defaults_give_the_rows_without_deletes() {
    let imported =
        with(&format!("{SCHEMAS}\ntransforms=flat\ntransforms.flat.type=io.debezium.transforms.ExtractNewRecordState"));
    let steps = "  transforms:\n    - filter: {drop: {all: [{path: op, equals: t}, {path: source, exists: true}]}}\n    - debezium: {deletes: Drop}\n";
    assert!(imported.manifest.as_ref().unwrap().contains(steps), "{:?}", imported.manifest);
    assert_eq!(imported.spec()["transforms"].as_array().unwrap().len(), 2);
    imported.assert_says("note: transforms.flat.type", "deletes are left out");
}

#[test]
fn a_time_becomes_the_text_of_its_day() {
    assert_steps(
        "org.apache.kafka.connect.transforms.TimestampConverter$Value field=at target.type=string format=yyyy-MM-dd",
        "",
        "[cast: {path: at, type: string, pattern: yyyy-MM-dd}]",
    );
}

#[test]
fn transforms_become_steps() {
    for (transforms, expected) in [
        ("MaskField$Value fields=a,b.c", "[mask: {path: a, empty: true}, mask: {path: /b.c, empty: true}]"),
        ("MaskField$Value fields=a replacement=7 replace.null.with.default=false", "[mask: {path: a, with: '7'}]"),
        ("Flatten$Value plugin.version=4.1.0", "[flatten: {delimiter: .}]"),
        ("Flatten.Value delimiter=", "[flatten: {delimiter: ''}]"),
        ("Cast$Value spec=a:int8,b:FLOAT64,a:string", "[cast: {path: b, type: double}, cast: {path: a, type: string}]"),
        ("Cast$Value spec=int64", "[hoist: {name: value}, cast: {path: value, type: bigint}, extract: {path: value}]"),
        ("ExtractField$Value field=a.b", "[extract: {path: /a.b}]"),
        ("ExtractField$Value field=a.b field.syntax.version=v2", "[extract: {path: a.b}]"),
        (r"ExtractField$Value field=a.`b.c\`.d`.e field.syntax.version=V2", "[extract: {path: '/a/b.c`.d/e'}]"),
        ("HoistField$Value field=a.b", "[hoist: {name: a.b}]"),
        (
            "TimestampConverter$Value field=a target.type=unix unix.precision=seconds format=dd/MM/yyyy",
            "[cast: {path: a, type: timestamp(3), unit: Seconds, pattern: dd/MM/yyyy}, cast: {path: a, type: bigint, unit: Seconds}]",
        ),
        (
            "TimestampConverter$Value field=a target.type=string format=u'T'ss.SSSSSSX/",
            r#"[cast: {path: a, type: string, pattern: "e'T'ss.000SSS'Z/'"}]"#,
        ),
        ("Filter predicate=orders", "[filter: {drop: {topic: {}, matches: ord.*}}]"),
        ("Filter predicate=traced negate=true", "[filter: {keep: {header: trace, exists: true}}]"),
        ("Flatten$Value predicate=tombstone negate=true", "[flatten: {delimiter: .}]"),
        (
            "InsertField$Value offset.field=o predicate=traced negate=true",
            "[{add: {name: o, from: Offset}, when: {not: {header: trace, exists: true}}}]",
        ),
        (
            "Filter predicate=tombstone | ExtractField$Value field=a",
            "[filter: {drop: {from: Value, exists: false}}, extract: {path: a}]",
        ),
        (
            "ReplaceField$Value exclude=x renames=a:b,b:c.d,x:y | HoistField$Value field=h",
            "[drop: [x], rename: {from: b, to: /c.d}, rename: {from: a, to: b}, hoist: {name: h}]",
        ),
        ("ReplaceField$Value include=a whitelist=b | Flatten$Value", "[keep: [a], flatten: {delimiter: .}]"),
        ("InsertField$Value topic.field=t | ReplaceField$Value include=t", "[add: {name: t, from: Topic}, keep: [t]]"),
    ] {
        assert_steps(transforms, "", expected);
    }
}

#[test]
fn the_last_edits_stay_output_fields() {
    let spec = chain(
        "ReplaceField$Value exclude=a | Flatten$Value | InsertField$Value offset.field=o | Filter predicate=orders \
         | ReplaceField$Value exclude=b | Filter predicate=tombstone",
        "",
    )
    .spec();
    let steps = "[drop: [a], flatten: {delimiter: .}, filter: {drop: {topic: {}, matches: ord.*}}]";
    assert_eq!(spec["transforms"], yaml(steps));
    assert_eq!(spec["output"]["fields"], yaml("{drop: [b], add: [{name: o, from: Offset}]}"));
    assert_eq!(spec["errors"], yaml("onTombstone: Skip"));
}

#[test]
fn debeziums_settings_become_steps() {
    let truncates = "filter: {drop: {all: [{path: op, equals: t}, {path: source, exists: true}]}}";
    for (settings, more, expected) in [
        (
            "delete.handling.mode=rewrite drop.tombstones=false add.fields=op,source.lsn:at,id add.headers=db",
            SCHEMAS,
            "debezium: {deletes: Flag, add: [op, source.lsn, transaction.id]}, cast: {path: __deleted, type: string}, \
             rename: {from: __source_lsn, to: __at}, rename: {from: __transaction_id, to: __id}",
        ),
        (
            "delete.tombstone.handling.mode=drop delete.handling.mode=rewrite add.source.fields=table route.by.field=",
            WRITES,
            "debezium: {deletes: Drop, add: [table]}",
        ),
        (
            "delete.tombstone.handling.mode=tombstone",
            WRITES,
            "filter: {drop: {from: Value, exists: false}}, extract: {path: after}",
        ),
        ("delete.handling.mode=none drop.tombstones=false", WRITES, "extract: {path: after}"),
    ] {
        assert_steps(&format!("ExtractNewRecordState {settings}"), more, &format!("[{truncates}, {expected}]"));
    }
    assert_steps("ExtractNewRecordState", "", "[filter: {drop: {from: Value, exists: false}}]");
    chain("ExtractNewRecordState", "").assert_says("warning: transforms.0.type", "no schema");
}

#[test]
fn routers_name_the_topics_folder() {
    for (transforms, more, expected) in [
        ("RegexRouter regex=(.*)s replacement=$1", "", "{match: (.*)s, to: $1}"),
        ("RegexRouter regex=(?<one>.*)s replacement=${one}", PATTERN, "{match: '(?<one>.*)s', to: '${one}'}"),
        (
            "RegexRouter regex=(.*) replacement=a-$1 | RegexRouter regex=(.*) replacement=$1-b",
            "",
            "{match: (.*), to: 'a-${1}-b'}",
        ),
    ] {
        let imported = chain(transforms, more);
        assert_eq!(imported.spec()["partitionBy"], yaml(&format!("[topic: {expected}, kafkaPartition: {{}}]")));
        imported.assert_says("note: transforms.", "objects keep the real topic");
    }
    let by_field = "partitioner.class=FieldPartitioner\npartition.field.name=a";
    let spec = chain("RegexRouter regex=refunds replacement=ordered | Filter predicate=orders", by_field).spec();
    assert_eq!(spec["partitionBy"], yaml("[topic: {match: refunds, to: ordered}, field: {path: a, escape: None}]"));
    assert_eq!(spec["transforms"], yaml("[filter: {drop: {topic: {}, in: [orders, refunds]}}]"));
}

#[test]
fn a_folder_follows_the_name_that_flatten_gives() {
    let spec = chain("Flatten$Value", "partitioner.class=FieldPartitioner\npartition.field.name=user.id").spec();
    assert_eq!(spec["partitionBy"], yaml("[field: {path: /user.id, name: user.id, escape: None}]"));
}

#[test]
fn dead_letters_of_masked_records_are_said_to_hold_the_original() {
    let imported = chain("MaskField$Value fields=a", "errors.tolerance=all");
    assert_eq!(imported.spec()["errors"]["deadLetters"], yaml("payload: Keep"));
    imported.assert_says("note: transforms", "Omit");
    assert_eq!(chain("Flatten$Value", "errors.tolerance=all").spec()["errors"], yaml("onBadRecord: DeadLetter"));
}

#[test]
fn what_cannot_be_kept_is_refused_with_its_cause() {
    let time = |settings: &str| format!("TimestampConverter$Value field=a target.type={settings}");
    let router = "RegexRouter regex=(.*) replacement=x$1";
    let headers = format!("{SCHEMAS}\nstore.kafka.headers=true");
    for (transforms, more, key, cause) in [
        ("TimestampRouter topic.format=x", "", "0.type", "is not supported"),
        ("io.debezium.transforms.outbox.EventRouter route.by.field=x", "", "0.type", "is not supported"),
        ("io.debezium.transforms.Filter predicate=orders", "", "0.type", "is not supported"),
        ("Filter condition=true predicate=orders", "", "0.type", "is not supported"),
        ("Cast$Value spec=a:bytes", "", "0.spec", "not one of int8"),
        ("Cast$Value spec=a:int8,int8", "", "0.spec", "field:type"),
        ("MaskField$Value replacement=x", "", "0.fields", "is missing"),
        ("ExtractField$Value field=`a.b field.syntax.version=V2", "", "0.field", "backtick"),
        (&time("Time format=HH"), "", "0.target.type", "time of day"),
        (&time("string"), "", "0.format", "is missing"),
        (&time("string format=YYYY-MM-dd"), "", "0.format", "year of the week"),
        (&time("string format=yyyy'T"), "", "0.format", "not closed"),
        (&time("unix format=yyyy-MM-dd'T'HH:mm:ss.SSSSSS"), "", "0.format", "count of milliseconds"),
        (&time("Date format=yyyy-mm-dd"), "", "0.format", "MM is the month"),
        ("HoistField$Value field=a predicate=tombstone", "", "0.predicate", "tombstone"),
        ("HoistField$Value field=a", "value.converter=String\nformat.class=AvroFormat", "0.type", "output.columns"),
        ("Flatten$Value negate=true", "", "0.negate", "no predicate"),
        ("InsertHeader header=trace value.literal=1 | Filter predicate=traced", "", "1.predicate", "earlier transform"),
        ("RegexRouter regex=( replacement=x", "", "0.regex", "regular expression"),
        ("RegexRouter regex=a replacement=$1", "", "0.replacement", "no group"),
        ("RegexRouter regex=a replacement=${env:TO}", "", "0.replacement", "unresolved"),
        (&format!("{router} predicate=traced"), "", "0.predicate", "two folders"),
        (&format!("{router} | {router}"), PATTERN, "1.type", "join them"),
        (&format!("{router} | Filter predicate=orders"), PATTERN, "1.predicate", "list the topics"),
        (&format!("{router} | InsertField$Value topic.field=t"), PATTERN, "1.topic.field", "list the topics"),
        ("ExtractNewRecordState route.by.field=a add.fields=op", SCHEMAS, "0.route.by.field", "not supported"),
        ("ExtractNewRecordState add.headers=op", &headers, "0.add.headers", "stored"),
        ("ExtractNewRecordState add.fields=op,op:kind", SCHEMAS, "0.add.fields", "twice"),
        ("ExtractNewRecordState", WRITES, "0.delete.tombstone", "release"),
        (
            "ExtractNewRecordState delete.tombstone.handling.mode=rewrite-with-tombstone",
            WRITES,
            "0.delete.",
            "tombstones",
        ),
    ] {
        let imported = chain(transforms, more);
        imported.assert_says(&format!("error: transforms.{key}"), cause);
        assert_eq!(imported.manifest, None);
    }
    chain("Filter predicate=own", "").assert_says("error: predicates.own.type", "custom");
}
