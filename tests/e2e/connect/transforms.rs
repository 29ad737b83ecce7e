//! Imported transforms against Kafka's and Debezium's own classes, record by record.

mod records;

use std::collections::BTreeMap;

use s3sink_tests::python::python;
use serde_json::{Value, json};

use self::records::{Form, TOPICS};
use super::support::{JSON_CONVERTER, assert_differences, run};
use super::values::same;

/// Each is transforms joined by ` | `, and a transform is its class and its settings. `if` and `unless` name a predicate.
const CHAINS: &[&str] = &[
    "MaskField fields=name,qty,price,paid,tags,labels,a.b,note",
    "MaskField fields=name,note replacement=***",
    "MaskField fields=name,qty,price replacement=7",
    "Flatten",
    "Flatten delimiter=_ | MaskField fields=a_c",
    "Flatten | Cast spec=a.c:string | ReplaceField renames=user.email:email exclude=a.b",
    "Cast spec=qty:int8,id:float64,price:int32,paid:int16,digits:int64,a.b:string",
    "Cast spec=qty:boolean,id:string,price:float32,paid:string,digits:float64,note:string,answer:boolean",
    "Cast spec=price:string,paid:float64,qty:float32,name:string",
    "TimestampConverter field=ms target.type=string format=yyyy-MM-dd",
    "TimestampConverter field=ms target.type=string format=yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
    "TimestampConverter field=ms target.type=string format=G_yy_y_D_EEE_EEEE_u_MMM_MMMM_LL_h''a_k_K_SSSSSS_Z_z_zzzz/",
    "TimestampConverter field=seconds target.type=string format=yyyyMMddHHmmss unix.precision=seconds",
    "TimestampConverter field=micros target.type=string format=HH:mm:ss.SSS unix.precision=microseconds",
    "TimestampConverter field=micros target.type=unix unix.precision=microseconds",
    "TimestampConverter field=text target.type=unix format=dd/MM/yyyy_HH:mm:ss",
    "TimestampConverter field=text target.type=string format=dd/MM/yyyy_HH:mm:ss",
    "TimestampConverter field=iso target.type=string format=yyyy-MM-dd",
    "TimestampConverter field=zoned target.type=unix format=yyyy-MM-dd'T'HH:mm:ss.SSSXXX unix.precision=seconds",
    "TimestampConverter field=text target.type=Timestamp format=dd/MM/yyyy_HH:mm:ss \
     | TimestampConverter field=text target.type=string format=yyyy-MM-dd'T'HH unix.precision=seconds",
    "TimestampConverter field=ms target.type=Date | TimestampConverter field=ms target.type=unix",
    "InsertField timestamp.field=at | TimestampConverter field=at target.type=string format=yyyy/MM/dd/HH",
    "ExtractField field=user",
    "ExtractField field=note",
    "ExtractField field=a.b",
    "ExtractField field=user.address.zip field.syntax.version=V2",
    "ExtractField field=`a.b` field.syntax.version=V2 | HoistField field=n",
    "ExtractField field=qty | Cast spec=string",
    "ExtractField field=ms | TimestampConverter target.type=string format=yyyy-MM",
    "HoistField field=order.v1 | InsertField offset.field=offset partition.field=partition",
    "HoistField field=order | Flatten delimiter=__",
    "ReplaceField renames=id:qty,qty:name,name:id,a.b:c.d exclude=tags | Cast spec=qty:string",
    "ReplaceField include=id,user,a.b,paid exclude=paid renames=user:who | Flatten",
    "InsertField static.field=from static.value=shop topic.field=topic | ReplaceField include=from,topic",
    "MaskField fields=name if=orders | Cast spec=qty:string unless=orders | InsertField topic.field=t if=traced",
    "ReplaceField exclude=user unless=traced | Flatten if=traced | InsertField static.field=v static.value=1",
    "HoistField field=order if=orders | ExtractField field=user unless=orders",
    "Filter if=orders",
    "InsertField offset.field=o | Filter unless=orders | Filter if=traced",
    "Filter unless=traced",
    "RegexRouter regex=pg\\.public\\.(.*) replacement=$1",
    "RegexRouter regex=(?<db>\\w+)\\.(\\w+)\\.(.*?) replacement=${db}_",
    "RegexRouter regex=.* replacement=all if=orders",
    "RegexRouter regex=(.*) replacement=raw-$1 unless=orders",
    "RegexRouter regex=pg\\.public\\.(.*) replacement=$1 | RegexRouter regex=(orders|refunds) replacement=$1_v1",
    "RegexRouter regex=pg\\.public\\.(.*) replacement=$1 | InsertField topic.field=t | Filter if=refunds",
];

/// These need logical types, or fields that every record has.
const TYPED_CHAINS: &[&str] = &[
    "Flatten delimiter=_ | MaskField fields=user_email | Cast spec=user_address_zip:string",
    "TimestampConverter field=ms target.type=Timestamp",
    "TimestampConverter field=micros target.type=Timestamp unix.precision=microseconds",
    "TimestampConverter field=text target.type=Date format=dd/MM/yyyy_HH:mm:ss",
    "TimestampConverter field=stamp target.type=Date",
    "TimestampConverter field=stamp target.type=unix unix.precision=seconds",
    "TimestampConverter field=stamp target.type=string format=yyyy-MM-dd_HH:mm unix.precision=seconds",
    "TimestampConverter field=day target.type=Timestamp",
    "TimestampConverter field=day target.type=string format=dd.MM.yyyy",
    "TimestampConverter field=debezium_micros target.type=Timestamp unix.precision=microseconds",
    "Cast spec=stamp:int64,day:int32,amount:float64,blob:string,debezium_micros:string,state:string",
    "Cast spec=stamp:string,day:string,amount:string",
    "MaskField fields=stamp,day,state,debezium_micros",
];

const TOMBSTONE_CHAINS: &[&str] = &[
    "Filter if=tombstone",
    "Filter unless=tombstone",
    "Filter if=orders",
    "MaskField fields=name unless=tombstone | Flatten | Cast spec=qty:string | InsertField topic.field=t",
    "HoistField field=order unless=tombstone",
    "Filter if=tombstone | ExtractField field=note",
    "ExtractField field=note | Filter if=tombstone",
    "RegexRouter regex=pg\\.public\\.(.*) replacement=$1",
];

const UNWRAP_CHAINS: &[&str] = &[
    "Unwrap",
    "Unwrap delete.tombstone.handling.mode=drop add.fields=op,table,lsn,source.ts_ms,ts_ms",
    "Unwrap delete.tombstone.handling.mode=tombstone add.headers=op",
    "Unwrap delete.tombstone.handling.mode=rewrite",
    "Unwrap delete.tombstone.handling.mode=rewrite add.fields=op:kind,source.lsn:at,id,transaction.total_order \
     add.fields.prefix=cdc_",
    "Unwrap delete.tombstone.handling.mode=rewrite-with-tombstone add.fields=op,db add.fields.prefix=",
    "Unwrap delete.tombstone.handling.mode=rewrite | Cast spec=__deleted:boolean | MaskField fields=name \
     | RegexRouter regex=pg\\.public\\.(.*) replacement=$1",
    "Unwrap delete.tombstone.handling.mode=rewrite add.fields=op if=orders",
];

const UNWRAP_TOMBSTONE_CHAINS: &[&str] = &[
    "Unwrap delete.tombstone.handling.mode=drop",
    "Unwrap delete.tombstone.handling.mode=rewrite",
    "Unwrap delete.tombstone.handling.mode=tombstone",
    "Unwrap delete.tombstone.handling.mode=delete-to-tombstone",
    "Unwrap delete.tombstone.handling.mode=delete-to-tombstone unless=tombstone",
];

/// Values with no schema at the edges of what each class takes.
const EDGES: &[(&str, &[&str])] = &[
    ("Cast spec=n:int8", &["{}", r#"{"n":300}"#, r#"{"n":"1.5"}"#, r#"{"n":"x"}"#, r#"{"n":[1]}"#, "[1]"]),
    ("Cast spec=n:boolean", &[r#"{"n":"yes"}"#, r#"{"n":"TRUE"}"#, r#"{"n":"1"}"#, r#"{"n":0.5}"#]),
    ("Cast spec=n:string", &[r#"{"n":1.50}"#, r#"{"n":12345678.5}"#, r#"{"n":{"a":1}}"#]),
    ("MaskField fields=n", &["{}", "null"]),
    ("MaskField fields=n replacement=x", &[r#"{"n":1}"#, r#"{"n":true}"#, r#"{"n":[1]}"#]),
    ("Flatten", &[r#"{"a":{},"b":[{"c":{"d":1}}]}"#, r#"{"a":{"b":1},"a.b":2}"#]),
    ("ExtractField field=n", &["{}", "7"]),
    ("HoistField field=n", &["null", "7"]),
    (
        "TimestampConverter field=n target.type=unix format=yyyy-MM-dd",
        &["{}", r#"{"n":"2024-03-15T10:00"}"#, r#"{"n":"2024-02-30"}"#, r#"{"n":"2024-3-5"}"#, r#"{"n":1.5}"#],
    ),
    (
        "TimestampConverter field=n target.type=unix format=yyyy-MM-dd_HH:mm:ss.SSS",
        &[r#"{"n":"2024-03-15_10:00:00.5"}"#],
    ),
    ("TimestampConverter field=n target.type=unix unix.precision=microseconds", &[r#"{"n":-1500}"#]),
    ("TimestampConverter field=n target.type=Timestamp", &[r#"{"n":1710498600000}"#]),
];

struct Case {
    chain: &'static str,
    config: Value,
    records: Vec<Value>,
}

impl Case {
    fn new(chain: &'static str, form: Form, records: Vec<Value>) -> Self {
        const PREDICATES: &str = "org.apache.kafka.connect.transforms.predicates";
        let mut config = json!({
            "value.converter": JSON_CONVERTER,
            "value.converter.schemas.enable": (form == Form::WithSchema).to_string(),
            // So that an object's name tells which record it holds.
            "flush.size": "1",
            "errors.tolerance": "all",
            "behavior.on.null.values": "ignore",
            "predicates": "orders,refunds,traced,tombstone",
            "predicates.orders.type": format!("{PREDICATES}.TopicNameMatches"),
            "predicates.orders.pattern": r"(pg)\..*\.orders",
            "predicates.refunds.type": format!("{PREDICATES}.TopicNameMatches"),
            "predicates.refunds.pattern": "refunds",
            "predicates.traced.type": format!("{PREDICATES}.HasHeaderKey"),
            "predicates.traced.name": "trace",
            "predicates.tombstone.type": format!("{PREDICATES}.RecordIsTombstone"),
        });
        let mut aliases = Vec::new();
        for (alias, transform) in chain.split(" | ").enumerate() {
            let mut set = |option: &str, value: &str| config[format!("transforms.t{alias}.{option}")] = value.into();
            let mut words = transform.split_whitespace();
            match words.next().unwrap() {
                "Unwrap" => set("type", "io.debezium.transforms.ExtractNewRecordState"),
                class @ ("Filter" | "RegexRouter") => {
                    set("type", &format!("org.apache.kafka.connect.transforms.{class}"))
                }
                class => set("type", &format!("org.apache.kafka.connect.transforms.{class}$Value")),
            }
            for (option, value) in words.map(|word| word.split_once('=').unwrap()) {
                set(if matches!(option, "if" | "unless") { "predicate" } else { option }, value);
                if option == "unless" {
                    set("negate", "true");
                }
            }
            aliases.push(format!("t{alias}"));
        }
        config["transforms"] = aliases.join(",").into();
        Self { chain, config, records }
    }

    fn storing_tombstones(mut self) -> Self {
        self.config["behavior.on.null.values"] = "write".into();
        self.config["store.kafka.keys"] = "true".into();
        self
    }

    fn with_topic_pattern(mut self) -> Self {
        self.config["topics"] = "".into();
        self.config["topics.regex"] = ".*".into();
        self
    }

    /// What `import` and `preview` make of each record, in the words of transform_java.py.
    fn fates(&self) -> Vec<Value> {
        let outcome = run(&json!(TOPICS.join(",")), &self.config, &self.records);
        let mut fates = BTreeMap::new();
        for (key, body) in &outcome.objects {
            let offset = key.rsplit('+').next().and_then(|end| end.split('.').next()?.parse::<u64>().ok());
            if key.contains("/tombstone/") {
                fates.insert(offset, json!("tombstone"));
            } else if key.ends_with(".json") {
                let row: Value = serde_json::from_slice(body).unwrap();
                fates.insert(offset, json!({"topic": key.split('/').nth(1), "row": row}));
            }
        }
        fates.extend(outcome.dead_letters.iter().map(|offset| (offset.as_u64(), json!("bad"))));
        let otherwise = json!(outcome.failure.as_deref().unwrap_or("dropped"));
        self.records
            .iter()
            .map(|record| fates.remove(&record["offset"].as_u64()).unwrap_or(otherwise.clone()))
            .collect()
    }
}

struct Difference<'a> {
    case: &'a Case,
    record: &'a Value,
    ours: Value,
    theirs: Value,
}

fn compare(cases: &[Case]) -> Vec<Difference<'_>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let listed: Value = cases.iter().map(|case| json!({"config": case.config, "records": case.records})).collect();
    std::fs::write(&file, listed.to_string()).unwrap();
    let all: Vec<Vec<Value>> =
        serde_json::from_str(&python("transform_java.py", &[file.path().to_str().unwrap()])).unwrap();
    assert_eq!(all.len(), cases.len());
    let mut differences = Vec::new();
    for (case, fates) in cases.iter().zip(all) {
        let is_idle = fates.iter().all(|fate| fate == "bad" || fate == "dropped");
        assert!(
            !is_idle || EDGES.iter().any(|edge| edge.0 == case.chain),
            "Connect stores nothing with {}",
            case.chain
        );
        for ((record, ours), mut theirs) in case.records.iter().zip(case.fates()).zip(fates) {
            if theirs == "tombstone" && case.config["behavior.on.null.values"] == "ignore" {
                theirs = "dropped".into();
            }
            if !same(&ours, &theirs) {
                differences.push(Difference { case, record, ours, theirs });
            }
        }
    }
    differences
}

#[track_caller]
fn assert_same_rows(cases: impl IntoIterator<Item = Case>) {
    let cases = Vec::from_iter(cases);
    let mut differences = compare(&cases);
    differences.dedup_by_key(|difference| difference.case.config.to_string());
    let describe = |Difference { case, record, ours, theirs }: &Difference<'_>| {
        let schemas = &case.config["value.converter.schemas.enable"];
        format!("{}, schemas {schemas}, offset {}\n  ours   {ours}\n  theirs {theirs}\n", case.chain, record["offset"])
    };
    assert!(differences.is_empty(), "{}", differences.iter().map(describe).collect::<String>());
}

/// Each chain has its own seed.
fn cases(chains: &[&'static str], form: Form, records: fn(u64, Form) -> Vec<Value>) -> Vec<Case> {
    chains.iter().zip(0..).map(|(chain, seed)| Case::new(chain, form, records(seed, form))).collect()
}

#[test]
fn kafkas_transforms_give_the_same_rows_with_no_schema() {
    let routers: Vec<_> =
        CHAINS.iter().copied().filter(|it| it.starts_with("RegexRouter") && !it.contains(" | ")).collect();
    let by_pattern = cases(&routers, Form::Plain, records::orders).into_iter().map(Case::with_topic_pattern);
    assert_same_rows(cases(CHAINS, Form::Plain, records::orders).into_iter().chain(by_pattern));
}

#[test]
fn kafkas_transforms_give_the_same_rows_with_schemas() {
    assert_same_rows(cases(&[CHAINS, TYPED_CHAINS].concat(), Form::WithSchema, records::orders));
}

#[test]
fn plain_text_is_hoisted_and_cast_as_in_kafkas_transforms() {
    let chains = ["HoistField field=line | InsertField offset.field=o", "Cast spec=int64"];
    assert_same_rows(chains.map(|chain| {
        let mut case = Case::new(chain, Form::Plain, records::of_values(&["-7", "a \"b\"\n🚀", r#"{"a":1}"#]));
        case.config["value.converter"] = "org.apache.kafka.connect.storage.StringConverter".into();
        case
    }));
}

#[test]
fn tombstones_fare_as_in_kafkas_transforms() {
    let both =
        [Form::Plain, Form::WithSchema].map(|form| cases(TOMBSTONE_CHAINS, form, records::orders_and_tombstones));
    assert_same_rows(both.into_iter().flatten().map(Case::storing_tombstones));
}

#[test]
fn change_events_give_debeziums_rows() {
    let skipping = cases(UNWRAP_CHAINS, Form::WithSchema, records::changes_and_heartbeats);
    let plain = cases(&UNWRAP_CHAINS[..4], Form::Plain, records::changes_and_heartbeats);
    let storing = [Form::Plain, Form::WithSchema].map(|form| cases(UNWRAP_TOMBSTONE_CHAINS, form, records::changes));
    let storing = storing.into_iter().flatten().map(Case::storing_tombstones);
    let captured = Case::new(UNWRAP_CHAINS[5], Form::WithSchema, records::captured_changes());
    assert_same_rows(skipping.into_iter().chain(plain).chain(storing).chain([captured]));
}

#[test]
fn odd_values_differ_from_kafkas_transforms_only_as_listed() {
    let cases: Vec<_> =
        EDGES.iter().map(|(chain, values)| Case::new(chain, Form::Plain, records::of_values(values))).collect();
    let describe = |Difference { case, record, ours, theirs }: &Difference<'_>| {
        let [ours, theirs] = [ours, theirs].map(|fate| fate.get("row").unwrap_or(fate));
        format!("{}: {} gives {ours}, not {theirs}", case.chain, record["payload"].as_str().unwrap_or("a tombstone"))
    };
    assert_differences(&Vec::from_iter(compare(&cases).iter().map(describe)), "transform-differences.txt");
}
