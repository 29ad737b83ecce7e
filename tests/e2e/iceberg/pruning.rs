//! Readers skip files by their partitions and bounds, so a wrong one hides rows with no error.

use s3sink_tests::iceberg::Reader;
use s3sink_tests::{Record, Worker};
use serde_json::json;

use super::{assert_both_find, assert_finds, columns, fixture, partitions, record};
use crate::worker::every;

#[test]
fn every_transform_gives_sparks_partitions_and_both_readers_prune_by_them() {
    // A column takes only one of the transforms of time.
    let output = columns(&[
        ("y", "timestamp"),
        ("m", "date"),
        ("d", "timestamp"),
        ("h", "timestamp"),
        ("id", "bigint"),
        ("name", "string"),
        ("price", "decimal(9,2)"),
        ("code", "string"),
        ("amount", "int"),
        ("region", "string"),
        ("place", "struct<city:string>"),
    ]);
    let terms = json!([
        "year(y)",
        "month(m)",
        "day(d)",
        "hour(h)",
        "bucket(16, id)",
        "bucket(16, name)",
        "bucket(16, price)",
        "truncate(50, price)",
        "truncate(2, code)",
        "truncate(10, amount)",
        "region",
        "place.city",
    ]);
    let spec = json!({"output": output, "flush": every(4), "iceberg": {"partitionBy": terms}});
    let (topic, sink, table) = fixture("partitions", 1, spec);
    let (late, early) = ("2024-02-29T23:59:59.999999Z", "1969-12-31T23:59:59.999999Z");
    let leap_day = |id: i64| {
        record(json!({
            "y": late, "m": "2024-02-29", "d": late, "h": late, "id": id, "name": "iceberg", "price": 14.2,
            "code": "å🚀x", "amount": 19, "region": "a/b=c", "place": {"city": "Oslo"},
        }))
    };
    let negative = record(json!({
        "y": early, "m": "1969-12-31", "d": early, "h": early, "id": -1, "name": "Åse", "price": -0.01,
        "code": "z", "amount": -1, "region": "Åse &+%", "place": {"city": "Bergen"},
    }));
    topic.send([leap_day(34), negative, Record::numbered(), leap_day(51)]);
    let _worker = Worker::start(&sink);
    table.wait_exact(&topic);

    // As when Spark writes these rows.
    let expected = [
        r#"[-1,-1,-1,-1,8,10,13,"-0.50","z",-10,"Åse &+%","Bergen"]"#,
        r#"[54,649,19782,474791,3,9,3,"14.00","å🚀",10,"a/b=c","Oslo"]"#,
        "[null,null,null,null,null,null,null,null,null,null,null,null]",
    ];
    assert_eq!(partitions(&table), expected);
    for (filter, numbers) in [
        ("y >= '2024-01-01T00:00:00+00:00'", &[0, 3][..]),
        ("m < '1970-01-01'", &[1]),
        ("d < '1970-01-01T00:00:00+00:00'", &[1]),
        ("h = '2024-02-29T23:59:59.999999+00:00'", &[0, 3]),
        ("id = 34", &[0]),
        ("name = 'Åse'", &[1]),
        ("price = 14.20", &[0, 3]),
        ("price < 0.00", &[1]),
        ("code LIKE 'å🚀%'", &[0, 3]),
        ("amount < 0", &[1]),
        ("region = 'a/b=c'", &[0, 3]),
        ("region IS NULL", &[2]),
        ("place.city = 'Bergen'", &[1]),
    ] {
        assert_both_find(&table, filter, numbers, 1);
    }
    // It lies within a file's bounds, so only its bucket rules that out.
    assert_both_find(&table, "id = 35", &[], 0);
}

#[test]
fn bounds_rule_files_out_and_hide_no_nan_zero_null_or_long_text() {
    let spec = json!({"output": columns(&[("score", "double"), ("text", "string")]), "flush": every(2)});
    let (topic, sink, table) = fixture("bounds", 1, spec);
    let [long_a, long_b] = ["a", "b"].map(|end| "m".repeat(100) + end);
    // The second, once it is cut, cannot be raised.
    let [wide, highest] = ['å', char::MAX].map(|letter| letter.to_string().repeat(20));
    let files = [
        [json!({"score": "NaN"}), json!({"score": 1.5})],
        [json!({"score": -0.0, "text": long_a}), json!({"score": 0.0, "text": long_b})],
        [json!({"score": "NaN", "text": wide}), json!({"score": "NaN", "text": highest})],
        [json!({"text": "a"}), json!({"score": -5.0, "text": "b"})],
    ];
    topic.send(files.into_iter().flatten().map(record));
    let _worker = Worker::start(&sink);
    table.wait_exact(&topic);
    assert_eq!(Vec::from_iter(table.files().iter().map(|file| file.records)), [2; 4]);

    // A file with NaN, or with the highest text, may have no bounds for that column.
    assert_both_find(&table, "n = 5", &[5], 1);
    assert_both_find(&table, "score = 1.5", &[1], 2);
    assert_both_find(&table, "score = 0.0", &[2, 3], 3);
    assert_both_find(&table, "score <= 0.0", &[2, 3, 7], 4);
    assert_both_find(&table, "score < -1.0", &[7], 3);
    assert_both_find(&table, "score IS NULL", &[6], 1);
    assert_finds(&table, Reader::PyIceberg, "score IS NAN", &[0, 4, 5], 4);
    assert_finds(&table, Reader::Spark, "score = double('NaN')", &[0, 4, 5], 4);
    assert_both_find(&table, "text IS NULL", &[0, 1], 1);
    assert_both_find(&table, "text IS NOT NULL", &[2, 3, 4, 5, 6, 7], 3);
    assert_both_find(&table, "text < 'c'", &[6, 7], 2);
    assert_both_find(&table, &format!("text = '{long_b}'"), &[3], 2);
    assert_both_find(&table, &format!("text > '{long_a}'"), &[3, 4, 5], 2);
    assert_both_find(&table, &format!("text = '{wide}'"), &[4], 1);
    assert_both_find(&table, &format!("text = '{highest}'"), &[5], 1);
    for reader in Reader::BOTH {
        let rows = table.scan(reader, "score = 0.0").rows;
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row["score"].to_string())), ["-0.0", "0.0"], "{reader:?}");
    }
}
