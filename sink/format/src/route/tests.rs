use s3sink_api::layout::parse_path;
use s3sink_testkit::fuzz;
use serde_json::{Value, json};

use crate::Format;
use crate::record::{HeaderList, Record};
use crate::testing::{CLOCK_MS, Schemas, format, layout, record, store, stored};

const HOUR_MS: i64 = 3_600_000;

fn by(segments: Value) -> Format {
    format(json!({"partitionBy": segments}))
}

fn folder(format: &Format, record: &Record<'_>) -> Result<String, String> {
    store(format, record).map(|stored| stored.folder)
}

fn ms(time: &str) -> i64 {
    time.parse::<jiff::Timestamp>().unwrap().as_millisecond()
}

fn folder_at(format: &Format, time: &str) -> String {
    folder(format, &Record { timestamp_ms: Some(ms(time)), ..record("1") }).unwrap()
}

fn cases(text: &str) -> impl Iterator<Item = Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap())
}

/// The segments that stand for a Connect partitioner.
fn segments_of(config: &Value) -> Value {
    let setting = |key: &str| config[key].as_str().unwrap_or_default();
    let daily = "'year'=YYYY/'month'=MM/'day'=dd";
    let (pattern, duration) = match setting("partitioner.class").rsplit('.').next().unwrap() {
        "" | "DefaultPartitioner" => return json!([{"kafkaPartition": {}}]),
        "FieldPartitioner" => {
            let field = |path| json!({"field": {"path": path, "escape": "None"}});
            return setting("partition.field.name").split(',').map(field).collect();
        }
        "HourlyPartitioner" => (format!("{daily}/'hour'=HH"), "3600000"),
        "DailyPartitioner" => (daily.into(), "86400000"),
        _ => (setting("path.format").into(), setting("partition.duration.ms")),
    };
    let mut time = json!({"pattern": pattern, "duration": format!("{duration}ms"), "timeZone": setting("timezone")});
    if setting("timestamp.extractor") == "RecordField" {
        time["source"] = "Field".into();
        time["path"] = setting("timestamp.field").into();
    }
    json!([{"time": time}])
}

#[test]
fn folders_are_those_of_connects_partitioners() {
    // Settings that have no counterpart here, and the differences that the manual lists.
    let different = [
        "default-schema-suffix-schemaless",
        "default-tombstone-write",
        "field-multi-custom-delim",
        "field-null-with-default",
        "hourly-custom-delim",
        "recordfield-date-only-config-los-angeles",
        "recordfield-iso-no-offset-config-tokyo",
    ];
    let mut refused = Vec::new();
    for case in cases(include_str!("../../../../tests/cases/partitioner-cases.jsonl")) {
        let name = case["name"].as_str().unwrap();
        let required = case["match"] == "required";
        let Some(expected) = case["directory"].as_str() else { continue };
        if different.contains(&name) || (name.starts_with("time-names-locale") && !required) {
            continue;
        }
        let (given, value) = (&case["record"], case["record"]["value"].to_string());
        let record = Record { timestamp_ms: given["timestamp"].as_i64(), ..record(&value) };
        let layout = layout(json!({"partitionBy": segments_of(&case["config"])}));
        let outcome = Format::new(&layout, &Schemas::default()).and_then(|format| {
            stored(format.decoder("orders", given["partition"].as_i64().unwrap() as i32, 0).decode(&record))
        });
        match outcome {
            Ok(stored) => assert_eq!(stored.folder, expected, "{name}"),
            Err(refusal) if required => panic!("{name}: {refusal}"),
            Err(_) => refused.push(name.to_owned()),
        }
    }
    let unsafe_or_absurd = [
        "field-leading-slash",
        "field-newline",
        "time-leading-slash",
        "time-trailing-slash-quoted",
        "time-zone-name",
        "time-year-10000",
        "recordfield-nanos-read-as-millis",
    ];
    assert_eq!(refused, unsafe_or_absurd);
}

#[test]
fn key_hash_buckets_are_the_java_producers_partitions() {
    for case in cases(include_str!("../../../../tests/cases/murmur2-cases.jsonl")) {
        let record = Record { key: Some(case["key"].as_str().unwrap().as_bytes()), ..record("1") };
        let bucket = |buckets: &Value| folder(&by(json!([{"keyHash": {"buckets": buckets}}])), &record).unwrap();
        assert_eq!(bucket(&case["partitions"]), format!("bucket={}", case["partition"]));
        assert_eq!(bucket(&i32::MAX.into()), format!("bucket={}", case["hash"].as_i64().unwrap() & 0x7FFF_FFFF));
    }
    let no_key = folder(&by(json!([{"keyHash": {"buckets": 4}}])), &record("1"));
    assert_eq!(no_key.unwrap(), "bucket=__HIVE_DEFAULT_PARTITION__");
}

#[test]
fn fields_in_schemaless_json() {
    let format =
        by(json!([{"field": {"path": "user.country", "name": "country"}}, {"time": {"pattern": "yyyy-MM-dd"}}]));
    for (value, expected) in [
        (r#"{"user":{"country":"NO"}}"#, "NO"),
        (r#"{"user":{"country":7}}"#, "7"),
        (r#"{"user":{}}"#, "__HIVE_DEFAULT_PARTITION__"),
        ("[1,2]", "__HIVE_DEFAULT_PARTITION__"),
    ] {
        assert_eq!(folder(&format, &record(value)).unwrap(), format!("country={expected}/2024-03-15"));
    }
    assert!(folder(&format, &record(r#"{"user":{"country":{}}}"#)).unwrap_err().contains("country= is an object"));
}

#[test]
fn odd_characters_in_a_partition_value() {
    let with = |escape: &str, value: &str| {
        folder(&by(json!([{"field": {"path": "k", "escape": escape}}])), &record(&json!({"k": value}).to_string()))
    };
    for (value, expected) in [
        ("a/b", "k=a%2Fb"),
        ("a%2Fb", "k=a%252Fb"),
        ("x y+z=1", "k=x y+z%3D1"),
        ("..", "k=.."),
        ("Åse", "k=Åse"),
        ("a\n\u{FFFF}", "k=a%0A%EF%BF%BF"),
        ("", "k=__HIVE_DEFAULT_PARTITION__"),
        ("__HIVE_DEFAULT_PARTITION__", "k=%5F_HIVE_DEFAULT_PARTITION__"),
    ] {
        assert_eq!(with("Hive", value).unwrap(), expected);
    }
    for escape in ["Hive", "None"] {
        assert!(with(escape, &"x".repeat(253)).is_ok());
        assert!(with(escape, &"x".repeat(254)).unwrap_err().contains("too long"));
        assert!(with(escape, &"x".repeat(2000)).unwrap_err().contains("too long"));
    }
    assert!(with("Hive", &"/".repeat(100)).unwrap_err().contains("too long"));
    assert_eq!(with("None", "a/b").unwrap(), "k=a/b");
    for unsafe_value in ["a/../b", "a//b", "a/", "a/.", "a\nb"] {
        assert!(with("None", unsafe_value).unwrap_err().contains("escape: Hive"));
    }
}

#[test]
fn the_longest_key_that_is_let_through_has_1024_bytes() {
    let format = by(json!([{"field": {"path": "k", "escape": "None"}}]));
    let key_length = |length: usize| {
        let value = json!({"k": "abcdefgh/".repeat(100) + &"x".repeat(length)}).to_string();
        let stored = store(&format, &record(&value)).ok()?;
        Some(format.object_key("t", 3, &stored.folder, i64::MAX, "-12345678", &*stored.file_type).len())
    };
    assert_eq!((1..200).filter_map(key_length).max(), Some(1024));
    let long_topic = "t".repeat(249);
    let verdict = stored(format.decoder(&long_topic, 0, 0).decode(&record("{}")));
    assert!(verdict.err().unwrap().contains("topic's name is too long"));
}

#[test]
fn keys_and_headers_name_folders() {
    let mut headers = HeaderList::default();
    headers.push(b"tenant", Some(b"first"));
    headers.push(b"tenant", Some(b"l\xFFst"));
    let record = Record { key: Some(br#"{"id":7}"#), headers: headers.headers(), ..record("1") };
    let from_headers = by(json!([{"header": {"key": "tenant"}}, {"header": {"key": "absent", "escape": "None"}}]));
    assert_eq!(folder(&from_headers, &record).unwrap(), "tenant=l%FFst/absent=null");
    assert_eq!(folder(&by(json!([{"field": {"from": "Key"}}])), &record).unwrap(), "key=%7B%22id%22%3A7}");

    let input = json!({"key": {"format": "Json"}});
    let from_key = format(json!({"input": input, "partitionBy": [{"field": {"from": "Key", "path": "id"}}]}));
    let broken = Record { key: Some(b"{"), ..record };
    assert_eq!(folder(&from_key, &record).unwrap(), "id=7");
    assert_eq!(folder(&from_key, &Record { key: None, ..record }).unwrap(), "id=__HIVE_DEFAULT_PARTITION__");
    assert!(folder(&from_key, &broken).unwrap_err().starts_with("the key is not JSON"));
    assert!(folder(&format(json!({"input": input})), &broken).is_ok(), "a key that is not used is not decoded");
}

#[test]
fn odd_timestamps() {
    let read = |unit: &str, value: &str| {
        let format = by(json!([{"time": {"pattern": "yyyy-MM-dd/HH", "source": "Field", "path": "ts", "unit": unit}}]));
        store(&format, &record(&format!(r#"{{"ts":{value}}}"#)))
            .map(|stored| (stored.folder, stored.time_ms.unwrap() / 1000))
    };
    for (unit, value) in [
        ("Milliseconds", "1700000000000"),
        ("Milliseconds", r#""1700000000000""#),
        ("Milliseconds", r#""2023-11-14T22:13:20.999999999Z""#),
        ("Milliseconds", r#""2023-11-15T00:13:20+02:00""#),
        ("Milliseconds", r#""2023-11-14 22:13:20""#),
        ("Seconds", "1700000000"),
        ("Seconds", "1.70000000025e9"),
        ("Microseconds", "1700000000000000"),
        ("Nanoseconds", "1700000000000000000"),
    ] {
        assert_eq!(read(unit, value).unwrap(), ("2023-11-14/22".into(), 1_700_000_000), "{value}");
    }
    assert_eq!(read("Milliseconds", "1700000000").unwrap().0, "1970-01-20/16");
    assert_eq!(read("Milliseconds", "-1").unwrap().0, "1969-12-31/23");
    assert_eq!(read("Milliseconds", "null").unwrap_err(), "the time field ts is missing or null");
    assert!(read("Milliseconds", r#""soon""#).unwrap_err().contains("neither a number nor an ISO 8601 time"));
    assert!(read("Seconds", "1700000000000").unwrap_err().contains("check the unit"));
}

#[test]
fn a_time_with_no_offset_is_in_the_segments_zone() {
    let time = json!({"pattern": "yyyy-MM-dd", "timeZone": "America/Los_Angeles", "source": "Field", "path": "day"});
    assert_eq!(folder(&by(json!([{"time": time}])), &record(r#"{"day":"2024-03-15"}"#)).unwrap(), "2024-03-15");
}

#[test]
fn the_calendar_year_and_both_passes_of_a_repeated_hour() {
    assert_eq!(folder_at(&by(json!([{"time": {"pattern": "YYYY-MM-dd"}}])), "2024-12-30T12:00Z"), "2024-12-30");
    let berlin = |pattern: &str| by(json!([{"time": {"pattern": pattern, "timeZone": "Europe/Berlin"}}]));
    let passes = |format: Format| ["2024-10-27T00:30Z", "2024-10-27T01:30Z"].map(|time| folder_at(&format, time));
    assert_eq!(passes(berlin("dd/HH")), ["27/02", "27/02"]);
    assert_eq!(passes(berlin("dd/HHZ")), ["27/02+0200", "27/02+0100"]);
    let untimed = Record { timestamp_ms: None, ..record("1") };
    assert!(folder(&berlin("dd"), &untimed).unwrap_err().contains("no timestamp"));
}

#[test]
fn the_wall_clock_boundary_is_where_the_folder_changes() {
    assert_eq!(by(json!([{"time": {"pattern": "HH"}}])).next_wallclock_boundary_ms(CLOCK_MS), None);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let time = json!({
            "source": "Wallclock",
            "pattern": rng.choice(["yyyy", "yyyy-MM", "xxxx-ww", "MM-dd", "dd/HH", "dd/HHZ", "dd/HH-mm"]),
            "duration": rng.choice([None, Some("1s"), Some("10m"), Some("1h"), Some("7h"), Some("24h")]),
            "timeZone": rng.choice(["UTC", "Europe/Berlin", "Australia/Lord_Howe", "+05:45"]),
        });
        let format = by(json!([{"time": time}]));
        let at = |clock_ms| stored(format.decoder("t", 0, clock_ms).decode(&record("1"))).unwrap().folder;
        let change = rng.choice(["2024-03-31T01:00Z", "2024-10-27T01:00Z", "2024-10-05T15:30Z"]).unwrap();
        let now = ms(change) + rng.i64(-3 * HOUR_MS..3 * HOUR_MS);
        let boundary = format.next_wallclock_boundary_ms(now).unwrap();
        assert_ne!(at(boundary), at(now), "{time} at {now}");
        for before in [boundary - 1, rng.i64(now..boundary)] {
            assert_eq!(at(before), at(now), "{time} at {now}");
        }
    }
}

#[test]
fn time_folders_stay_right_when_their_names_are_kept_from_one_run_of_records_to_the_next() {
    let in_berlin = |pattern| json!({"time": {"pattern": pattern, "timeZone": "Europe/Berlin"}});
    let format = by(json!([in_berlin("yyyy-MM-dd"), in_berlin("HHZ")]));
    let berlin = s3sink_api::layout::time_zone("Europe/Berlin").unwrap();
    let mut rng = fastrand::Rng::with_seed(1);
    // Close to an hour that comes twice, and then more hours than are kept.
    for reach_ms in [3 * HOUR_MS, 5_000 * HOUR_MS].repeat(5_000) {
        let timestamp_ms = ms("2024-10-27T01:00Z") + rng.i64(-reach_ms..reach_ms);
        let expected = jiff::Timestamp::from_millisecond(timestamp_ms).unwrap().to_zoned_datetime(berlin.clone());
        let record = Record { timestamp_ms: Some(timestamp_ms), ..record("1") };
        assert_eq!(folder(&format, &record).unwrap(), expected.strftime("%F/%H%z").to_string());
    }
}

fn assert_usable(folder: &str) {
    let usable = |name: &str| !matches!(name, "" | "." | "..") && name.len() <= 255;
    assert!(folder.split('/').all(usable) && !folder.contains(|c: char| c.is_ascii_control()), "{folder:?}");
}

#[test]
fn fuzzed_time_patterns_are_refused_or_give_usable_folders() {
    let base = layout(json!({"partitionBy": [{"time": {"pattern": "y", "timeZone": "America/St_Johns"}}]}));
    let mut rng = fastrand::Rng::with_seed(1);
    fuzz::run(&["'year'=YYYY/'it''s'=MMMM/dd/", "xxxx-'W'ww-e EEEE G C D", "hh a K k:mm:ss.SSSSZZ ZZZ'年'"], |bytes| {
        let mut layout = base.clone();
        if let s3sink_api::layout::Folder::Time { pattern, duration_ms, .. } = &mut layout.folders[0] {
            *pattern = String::from_utf8_lossy(bytes).into();
            *duration_ms = rng.bool().then(|| rng.i64(..) >> rng.u8(20..64));
        }
        let Ok(format) = Format::new(&layout, &Schemas::default()) else { return };
        match folder(&format, &Record { timestamp_ms: Some(rng.i64(..) >> rng.u8(..32)), ..record("1") }) {
            Ok(folder) => assert_usable(&folder),
            Err(cause) => assert!(cause.contains("outside the years"), "{cause}"),
        }
    });
}

#[test]
fn fuzzed_values_stay_under_the_prefix_and_can_be_read_back_from_hive_folders() {
    let [hive, verbatim] = ["Hive", "None"].map(|escape| by(json!([{"header": {"key": "k", "escape": escape}}])));
    fuzz::run(&["a/../b%2F", "Åse 🚀=x\\y", "__HIVE_DEFAULT_PARTITION__"], |bytes| {
        let mut headers = HeaderList::default();
        headers.push(b"k", Some(bytes));
        let record = Record { headers: headers.headers(), ..record("1") };
        folder(&verbatim, &record).iter().for_each(|folder| assert_usable(folder));
        let Some(folder) = folder(&hive, &record).ok().filter(|_| !bytes.is_empty()) else { return };
        assert_usable(&folder);
        let mut pieces = folder["k=".len()..].split('%');
        let mut unescaped = pieces.next().unwrap().as_bytes().to_vec();
        for piece in pieces {
            unescaped.push(u8::from_str_radix(&piece[..2], 16).unwrap());
            unescaped.extend(piece[2..].bytes());
        }
        assert_eq!(unescaped, bytes);
    });
}

#[test]
fn fuzzed_paths_are_refused_or_can_be_spelled_again() {
    fuzz::run(&["user.country.0", "/a~1b/~0/c.d", "/é//"], |bytes| {
        let path = String::from_utf8_lossy(bytes);
        let Ok(steps) = parse_path(&path) else { return };
        let pointer: String =
            steps.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect();
        assert_eq!(if path.starts_with('/') { pointer } else { steps.join(".") }, path);
    });
}

#[test]
fn a_folder_tells_its_period_whatever_the_pattern() {
    let time = |pattern: &str| json!({"time": {"pattern": pattern}});
    let in_oslo = |pattern: &str| json!({"time": {"pattern": pattern, "timeZone": "Europe/Oslo"}});
    let lasting = |pattern: &str, duration: &str| json!({"time": {"pattern": pattern, "duration": duration}});
    let header = json!({"header": {"key": "path", "name": "path", "escape": "None"}});
    let layouts = [
        json!([time("'dt'=yyyy-MM-dd/'hour'=HH"), {"kafkaPartition": {}}]),
        json!([{"kafkaPartition": {}}, time("yyyy/MM"), {"kafkaPartition": {}}, time("dd/HH")]),
        json!([header, time("yyyyMMddHHmm")]),
        json!([time("d.M.yy/k")]),
        json!([time("yyyyMdd")]),
        json!([time("G C yyyy/MMMM/EEE d/h a")]),
        json!([time("yyyy/DDD/K a ZZZ")]),
        json!([time("xxxx-'W'ww")]),
        json!([time("xxxx/w/e")]),
        json!([time("yyyy/MM/ww")]),
        json!([time("xxxx-ww/MM-dd")]),
        json!([time("xxxx/ww/DDD/HH")]),
        json!([time("xxxx")]),
        json!([time("yyyy/MMM")]),
        json!([in_oslo("yyyy-MM-dd/HH")]),
        json!([in_oslo("yyyy-MM-dd/HH-mmZZ")]),
        json!([lasting("yyyy-MM-dd", "7h")]),
        json!([lasting("yyyy-MM-dd/HH-mm-ss.SSS", "5s")]),
    ];
    let mut headers = HeaderList::default();
    headers.push(b"path", Some(b"a/b/c"));
    let mut rng = fastrand::Rng::with_seed(1);
    for segments in layouts {
        let format = by(segments.clone());
        let periods = format.periods("t");
        let time_of_folder = periods.folder_reader();
        for _ in 0..200 {
            // Half of the times are around a change of Oslo's clocks, or a New Year in the middle of a week.
            let change_ms = ms(rng
                .choice(["2026-03-29T01:00Z", "2026-10-25T01:00Z", "2026-01-01T00:00Z", "2027-01-01T00:00Z"])
                .unwrap());
            let reach_ms = if rng.bool() { 2 * HOUR_MS } else { 100_000 * HOUR_MS };
            let time_ms = change_ms + rng.i64(-reach_ms..reach_ms);
            let record = Record { timestamp_ms: Some(time_ms), headers: headers.headers(), ..record("1") };
            let folder = folder(&format, &record).unwrap();
            let end_ms = time_of_folder(&folder).and_then(|found_ms| periods.end_ms(found_ms));
            assert_eq!(end_ms, periods.end_ms(time_ms), "{segments}: {folder}");

            let mut garbled = folder.clone();
            garbled.insert(rng.usize(..=folder.len()), rng.choice(['é', '9', '/', '-']).unwrap());
            if let Some(key) = time_of_folder(&garbled).and_then(|ms| periods.marker_key(ms)) {
                let name = key.trim_end_matches("/_SUCCESS").rsplit('/').next().unwrap();
                assert!(garbled.contains(name), "{segments}: {garbled} gave {key}");
            }
        }
        assert_eq!(time_of_folder("partition=0"), None);
    }
}

#[test]
fn the_topics_folder_goes_where_its_segment_stands_and_a_value_may_stand_alone() {
    let key = |segments: Value, topic: &str, source: Value| {
        let (format, text) = (by(segments), json!({"source": source}).to_string());
        let row = stored(format.decoder(topic, 3, 0).decode(&record(&text)))?;
        Ok::<_, String>(format.object_key(topic, 3, &row.folder, 42, "", &*row.file_type))
    };
    let bare = |escape| json!({"field": {"path": "source", "name": "", "escape": escape}});
    let table = json!({"topic": {"match": r"pg\.public\.(.*)", "to": "db/$1"}});
    for (segments, topic, source, folder) in [
        (json!([bare("Hive"), {"kafkaPartition": {"name": ""}}]), "t", json!("web"), "t/web/3/"),
        (json!([bare("Hive"), table]), "pg.public.orders", json!("a/b"), "a%2Fb/db/orders/"),
        (json!([table, bare("Hive")]), "other", Value::Null, "other/null/"),
        (json!([{"topic": {"to": ""}}, bare("Hive")]), "t", json!(".."), "%2E./"),
        (json!([bare("Hive"), {"topic": {}}]), "t", json!("_s3sink"), "%5Fs3sink/t/"),
        (json!([{"topic": {"to": ""}}]), "t", Value::Null, ""),
    ] {
        assert_eq!(key(segments, topic, source), Ok(format!("topics/{folder}{topic}+3+0000000042.json")));
    }
    assert!(key(json!([bare("None"), table]), "t", json!("_s3sink")).unwrap_err().contains("begins with _"));
    assert!(key(json!([table]), "pg.public...", Value::Null).unwrap_err().contains("the topic's folder"));
}

#[test]
fn a_marker_lies_in_the_folder_of_its_period_and_topic_and_that_period_is_found_again() {
    let (day, topic) = (json!({"time": {"pattern": "yyyy-MM-dd"}}), json!({"topic": {"to": "db/x"}}));
    let (hour, field) = (json!({"time": {"pattern": "HH"}}), json!({"field": {"path": "a"}}));
    for (segments, marked, listed) in [
        (json!([topic, day, field]), "db/x/2024-03-15", "db/x/"),
        (json!([day, topic, hour]), "2024-03-15/db/x/10", ""),
        (json!([day, field, topic]), "_complete/t/2024-03-15", ""),
    ] {
        let format = by(segments);
        let periods = format.periods("t");
        assert_eq!(periods.marker_key(CLOCK_MS), Some(format!("topics/{marked}/_SUCCESS")));
        assert_eq!(periods.topic_prefix(), format!("topics/{listed}"));
        let found_ms = periods.folder_reader()(&folder(&format, &record("{}")).unwrap()[listed.len()..]);
        assert_eq!(found_ms.and_then(|ms| periods.end_ms(ms)), periods.end_ms(CLOCK_MS));
    }
}
