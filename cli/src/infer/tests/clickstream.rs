//! An untidy clickstream goes through `infer` and `preview` to Parquet, and loses no value.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use jiff::Timestamp;
use jiff::civil::{Date, date};
use s3sink_api::layout::ColumnType;
use s3sink_testkit::parquet::parquet_rows;
use walkdir::WalkDir;

use super::*;

const EVENTS: usize = 3_000;
const SAMPLED: usize = 1_000;
/// With `n`, these make 60. Each name says what its values are before they drift.
const FIELDS: &str = "id_session id_user id_device wide_trace \
    text_event text_url text_referrer text_title text_agent text_language text_campaign text_medium text_source \
    text_country text_city text_browser text_system text_version text_currency text_search \
    count_width count_height count_depth count_items count_clicks count_position count_status count_retries \
    count_visits count_bytes ratio_scroll ratio_price ratio_total ratio_latitude ratio_longitude ratio_load \
    flag_bot flag_mobile flag_consent flag_member flag_new time_sent time_received time_started date_signup \
    date_cohort zip_billing zip_shipping tags_labels tags_segments cart_lines cart_saved page_this page_last \
    scores_products scores_tests any_payload none_legacy Text_Event";

fn value(field: &str, random: &mut Rng) -> Value {
    let time = Timestamp::from_millisecond(1_773_571_062_000 + random.i64(0..1 << 32)).unwrap();
    let mut several = |make: &dyn Fn(&mut Rng) -> Value| Vec::from_iter((0..random.usize(0..4)).map(|_| make(random)));
    let plain = match field.split('_').next().unwrap() {
        "tags" => json!(several(&|random| value("text", random))),
        "cart" => json!(several(&|random| {
            json!({"sku": value("text", random), "qty": value("count", random), "price": value("ratio", random)})
        })),
        "scores" => object((0..random.usize(0..3)).map(|_| (random.u32(..).to_string(), value("ratio", random)))),
        "page" => json!({
            "path": value("text", random),
            "view": {"width": value("count", random), "shown": value("flag", random), "at": value("time", random)},
        }),
        "id" => json!(random.i64(0..)),
        "wide" => json!(random.u64(..)),
        "count" => json!(random.u32(..2_000)),
        "ratio" => json!(f64::from(random.i32(-99_999..99_999)) / 100.0),
        "flag" => json!(random.bool()),
        "time" => json!(time.to_string()),
        "date" => json!(time.to_string()[..10]),
        "zip" => json!(format!("{:05}", random.u32(..100_000))),
        "any" => return value(["count", "text", "page", "tags"][random.usize(..4)], random),
        "none" => return Value::Null,
        _ => json!(["home", "søk \"a\"\n", "", "👍", "a/b?c=1"][random.usize(..5)]),
    };
    match (random.u32(..100), &plain) {
        (0..5, Value::Number(_) | Value::Bool(_)) => json!(plain.to_string()),
        (5, Value::Bool(flag)) => json!(u8::from(*flag)),
        (0..2, _) if field.starts_with("time") => json!(time.as_millisecond()),
        (0..2, Value::String(_)) if !field.starts_with("date") => json!(random.u32(..100_000)),
        (6, _) => json!("n/a"),
        (7, _) if random.bool() => json!({"error": [1, null]}),
        (8..12, _) => Value::Null,
        _ => plain,
    }
}

fn event(n: usize, random: &mut Rng) -> Value {
    let mut event = json!({"n": n});
    for field in FIELDS.split(' ') {
        if n == 0 || random.u32(..10) > 0 {
            event[field] = value(field, random);
        }
    }
    if n > SAMPLED / 2 {
        event["count_newer"] = value("count", random);
    }
    // What no sample could have shown.
    if n >= SAMPLED && random.bool() {
        event["page_newest"] = value("page", random);
        event["none_legacy"] = value("any", random);
        event["count_items"] = [json!(1.9), json!(u64::MAX), json!([2])][random.usize(..3)].clone();
        event["page_this"] = json!({"path": "a", "view": {"width": "wide", "zoom": 1.5}, "frame": null});
        event["cart_lines"] = json!([{"sku": "a", "qty": 1}, {"qty": "many", "gift": true}, "none", null]);
    }
    event
}

/// Checks that `sent` is in its column or in `rest`, which is the same place in the rest column.
fn find(sent: &Value, column_type: Option<&ColumnType>, stored: &Value, rest: &Value, path: &str) {
    let text = || sent.as_str().map_or_else(|| sent.to_string(), String::from);
    let expected = match (column_type.filter(|_| !stored.is_null()), sent) {
        (None, _) => return assert_eq!(rest, sent, "{path}"),
        (Some(ColumnType::Array(items)), Value::Array(sent)) => {
            assert_eq!(stored.as_array().unwrap().len(), sent.len(), "{path}");
            for (at, item) in sent.iter().enumerate() {
                find(item, Some(items), &stored[at], &rest[at], &format!("{path}[{at}]"));
            }
            return;
        }
        (Some(parent @ (ColumnType::Struct(_) | ColumnType::Map(_))), Value::Object(sent)) => {
            for (name, member) in sent {
                let inner = match parent {
                    ColumnType::Map(values) => Some(&**values),
                    ColumnType::Struct(members) => members.iter().find(|it| it.0 == *name).map(|it| &it.1),
                    _ => None,
                };
                find(member, inner, &stored[name], &rest[name], &format!("{path}.{name}"));
            }
            return;
        }
        (Some(ColumnType::String), _) => json!(text()),
        (Some(ColumnType::Json), _) => json!(sent.to_string()),
        (Some(ColumnType::Boolean), _) => json!(text().parse().unwrap_or_else(|_| text().parse::<u8>().unwrap() == 1)),
        (Some(ColumnType::Integer { .. }), _) | (Some(ColumnType::Timestamp { .. }), Value::Number(_)) => {
            let is_time = matches!(column_type, Some(ColumnType::Timestamp { .. }));
            json!(text().parse::<i64>().unwrap() * if is_time { 1_000 } else { 1 })
        }
        (Some(ColumnType::Double), _) => json!(text().parse::<f64>().unwrap()),
        (Some(ColumnType::Decimal { .. }), _) => {
            return assert_eq!(stored.as_str().unwrap().trim_end_matches('.'), text(), "{path}");
        }
        (Some(ColumnType::Timestamp { .. }), _) => json!(text().parse::<Timestamp>().unwrap().as_microsecond()),
        (Some(ColumnType::Date), _) => json!((text().parse::<Date>().unwrap() - date(1970, 1, 1)).get_days()),
        (Some(other), _) => panic!("{path}: {sent} is stored as {other:?}"),
    };
    assert_eq!((stored, rest), (&expected, &Value::Null), "{path}");
}

/// The rows by their `n`, and the offsets of the dead letters.
fn preview(manifest: &str, records: &str) -> (BTreeMap<u64, Value>, BTreeSet<u64>) {
    let folder = tempfile::tempdir().unwrap();
    let [sink, all, lake] = ["sink", "records", "lake"].map(|name| folder.path().join(name));
    fs::write(&sink, manifest).unwrap();
    fs::write(&all, records).unwrap();
    let Command::Preview(args) = command("preview", &[("-f", &sink), ("--records", &all), ("--out", &lake)]) else {
        unreachable!()
    };
    assert_eq!(crate::preview::run(&args).unwrap(), ExitCode::SUCCESS);

    let (mut rows, mut dead_letters) = (BTreeMap::new(), BTreeSet::new());
    for path in WalkDir::new(lake).into_iter().map(|entry| entry.unwrap().into_path()).filter(|it| it.is_file()) {
        let body = fs::read(&path).unwrap();
        if path.extension().is_some_and(|extension| extension == "parquet") {
            for row in parquet_rows(body.into()) {
                assert!(rows.insert(row["n"].as_u64().unwrap(), row).is_none());
            }
        } else {
            let letters = serde_json::Deserializer::from_slice(&body).into_iter::<Value>();
            dead_letters.extend(letters.map(|letter| letter.unwrap()["offset"].as_u64().unwrap()));
        }
    }
    (rows, dead_letters)
}

#[test]
fn only_broken_json_is_a_dead_letter_and_every_value_can_be_found_again() {
    let mut random = Rng::with_seed(1);
    let events = Vec::from_iter((0..EVENTS).map(|n| event(n, &mut random)));
    assert_eq!(events[0].as_object().unwrap().len(), 60);
    let broken = BTreeSet::from_iter((0..EVENTS as u64).filter(|_| random.u32(..100) == 0));
    let mut values = Vec::from_iter(events.iter().map(Value::to_string));
    for &n in &broken {
        let value = &mut values[n as usize];
        value.truncate(value.floor_char_boundary(random.usize(1..value.len())));
    }

    let inferred = inferred("errors: {onBadRecord: DeadLetter}", &values[..SAMPLED]);
    let columns = inferred.columns();
    assert_eq!(columns.len(), 61);
    for expected in [
        "id_user bigint",
        "wide_trace decimal(38,0)",
        "text_url string",
        "count_items bigint",
        "count_newer bigint",
        "ratio_price double",
        "flag_bot boolean",
        "time_sent timestamp Milliseconds",
        "date_signup date",
        "zip_billing string",
        "tags_labels array<string>",
        "scores_tests map<string,double>",
        "any_payload json",
    ] {
        assert!(columns.iter().any(|column| column == expected), "{expected} is not in {columns:#?}");
    }
    assert!(columns.iter().any(|column| column.starts_with("cart_lines array<struct<sku:string,qty:bigint,price:")));

    let (rows, dead_letters) = preview(&inferred.text, &records(&values));
    assert_eq!((rows.len(), &dead_letters), (EVENTS - broken.len(), &broken));
    let by_field: BTreeMap<_, _> = (inferred.sink.spec.output.columns.iter())
        .map(|column| {
            let field = column.path.as_ref().map_or(&*column.name, |pointer| &pointer[1..]);
            (field, (&*column.name, ColumnType::parse(&column.r#type).unwrap()))
        })
        .collect();
    for (&n, row) in &rows {
        let rest: Value = serde_json::from_str(row["_rest"].as_str().unwrap_or("null")).unwrap();
        for (field, sent) in events[n as usize].as_object().unwrap() {
            let column = by_field.get(&**field);
            let stored = column.map_or(&Value::Null, |(name, _)| &row[*name]);
            find(sent, column.map(|(_, it)| it), stored, &rest[field], &format!("event {n}: {field}"));
        }
    }
    // A sink that put everything into the rest column would have come this far.
    for name in ["id_user", "count_width", "ratio_price", "flag_bot", "time_sent", "page_last", "cart_saved"] {
        assert!(rows.values().filter(|row| !row[name].is_null()).count() > EVENTS * 3 / 4, "{name}");
    }
}
