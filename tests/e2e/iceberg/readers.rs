//! Spark and PyIceberg must read the values that were sent.

use s3sink_tests::iceberg::Reader;
use s3sink_tests::python::python;
use s3sink_tests::{Registry, Table, Topic, Worker, wait};
use serde_json::{Value, json};

use super::{assert_both_find, columns, commits, fixture, record, sink_of};

/// What `produce.py` sends for one input format.
struct Orders {
    topic: Topic,
    input: Value,
    _registry: Registry,
}

impl Orders {
    const COUNT: usize = 60;

    fn send(format: &str) -> Self {
        let (topic, registry) = (Topic::create("orders", 2), Registry::start(&[]));
        python("produce.py", &[format, &topic.name, &registry.url]);
        Self { topic, input: registry.input(format), _registry: registry }
    }

    fn store(&self, spec: Value) -> Table {
        let common = json!({"input": self.input, "output": null, "iceberg": {"partitionBy": ["region"]}});
        let (sink, table) = sink_of(&self.topic, common);
        let worker = Worker::start(&sink.with(spec));
        table.wait_numbers(0..Self::COUNT);
        worker.stop();
        table
    }
}

fn exact() -> Value {
    json!({"types": "Exact"})
}

#[track_caller]
fn assert_types(table: &Table, expected: &[(&str, &str)]) {
    let columns = table.columns();
    for &(name, column_type) in expected {
        let column = columns.iter().find(|column| column["name"] == name);
        assert_eq!(column.map(|column| &column["type"]), Some(&json!(column_type)), "{name}");
    }
}

#[test]
fn avro_values_survive_with_portable_and_with_exact_types() {
    let orders = Orders::send("Avro");
    let portable = orders.store(json!({}));
    for reader in Reader::BOTH {
        portable.assert_orders(reader, "Avro", "Portable", &[]);
    }

    let whole = orders.store(json!({"output": exact()}));
    whole.assert_orders(Reader::PyIceberg, "Avro", "Exact", &[]);
    assert_types(&whole, &[("at", "timestamptz"), ("local", "timestamp"), ("opens", "time"), ("closes", "time")]);
    assert_types(&whole, &[("id", "uuid"), ("digest", "fixed[3]"), ("total", "decimal(38, 9)"), ("weight", "float")]);

    // Spark opens no table that has a time of day.
    let times = ["opens", "closes"];
    let timeless = orders.store(json!({"output": exact(), "transforms": [{"drop": times}]}));
    for reader in Reader::BOTH {
        timeless.assert_orders(reader, "Avro", "Exact", &times);
    }
}

#[test]
fn values_survive_the_sinks_own_compaction() {
    let times = ["opens", "closes"];
    for (format, left_out) in [("Avro", &times[..]), ("Protobuf", &[])] {
        let orders = Orders::send(format);
        let spec =
            json!({"input": orders.input, "output": null, "flush": {"records": 3}, "transforms": [{"drop": times}]});
        let (sink, table) = sink_of(&orders.topic, spec);
        let worker = Worker::start(&sink.with(json!({"output": exact()})));
        table.wait_numbers(0..Orders::COUNT);
        wait::until("a merged file", || table.files().iter().any(|file| file.records > 3));
        worker.stop();
        for reader in Reader::BOTH {
            table.assert_orders(reader, format, "Exact", left_out);
        }
    }
}

/// Their timestamps have nanoseconds, which Spark would read as the year 58172.
#[test]
fn protobuf_and_json_schema_values_survive() {
    for format in ["Protobuf", "JsonSchema"] {
        let table = Orders::send(format).store(json!({"output": exact()}));
        for reader in Reader::BOTH {
            table.assert_orders(reader, format, "Exact", &[]);
        }
    }
}

#[test]
fn schemaless_values_survive_in_declared_columns() {
    let mut output = columns(&[
        ("region", "string"),
        ("at", "timestamp"),
        ("note", "string"),
        ("big", "bigint"),
        ("paid", "boolean"),
        ("weight", "float"),
        ("score", "double"),
        ("blob", "binary"),
        ("price", "decimal(5,2)"),
        ("due", "date"),
        ("id", "uuid"),
        ("state", "varchar(4)"),
        ("counts", "map<string,array<smallint>>"),
        ("address", "struct<lines:array<string>,city:string>"),
        ("free", "json"),
    ]);
    output["types"] = json!("Exact");
    let table = Orders::send("Json").store(json!({"output": output}));
    for reader in Reader::BOTH {
        table.assert_orders(reader, "Json", "Exact", &[]);
    }
}

#[test]
fn rows_and_partitions_are_made_after_transforms() {
    let spec = json!({
        "transforms": [
            {"filter": {"drop": {"path": "is_test", "equals": true}}},
            {"flatten": {}},
            {"mask": {"path": "user_email", "with": "hidden"}},
            {"rename": {"from": "total", "to": "price"}},
            {"cast": {"path": "price", "type": "decimal(6,2)"}},
        ],
        "output": columns(&[("user_name", "string"), ("user_email", "string"), ("price", "decimal(6,2)")]),
        "iceberg": {"partitionBy": ["user_name"]},
    });
    let (topic, sink, table) = fixture("transformed", 1, spec);
    let order = |name: &str, total: &str| record(json!({"user": {"name": name, "email": "a@b.test"}, "total": total}));
    topic.send([order("Åse", "12.50"), record(json!({"is_test": true})).left_out(), order("Bo", "-0.01")]);
    let _worker = Worker::start(&sink);
    table.wait_exact(&topic);
    let expected = [
        json!({"n": 0, "user_name": "Åse", "user_email": "hidden", "price": "12.50"}),
        json!({"n": 2, "user_name": "Bo", "user_email": "hidden", "price": "-0.01"}),
    ];
    for reader in Reader::BOTH {
        assert_eq!(table.scan(reader, "true").rows, expected, "{reader:?}");
    }
    assert_both_find(&table, "user_name = 'Bo'", &[2], 1);
}

#[test]
fn old_files_and_old_records_are_read_through_added_and_widened_columns() {
    let registry = Registry::start(&[]);
    let (topic, sink, table) = fixture("widened", 1, json!({"input": registry.input("Avro"), "output": null}));
    let _worker = Worker::start(&sink);
    python("produce.py", &["narrow", &topic.name, &registry.url]);
    table.wait_numbers(0..2);
    assert_types(&table, &[("count", "int"), ("ratio", "float"), ("price", "decimal(5, 2)")]);
    python("produce.py", &["wide", &topic.name, &registry.url]);
    table.wait_numbers(0..4);
    assert_types(&table, &[("count", "long"), ("ratio", "double"), ("price", "decimal(20, 2)"), ("note", "string")]);

    let row = |n: u8, count: i64, ratio: f64, price: &str, is_wide: bool| {
        json!({
            "n": n, "count": count, "ratio": ratio, "price": price, "steps": [count], "note": is_wide.then_some("new"),
            "place": {"floor": count, "note": is_wide.then_some("inner")},
        })
    };
    let expected = [
        row(0, i32::MIN.into(), 0.5, "-999.99", false),
        row(1, 7, -1.25, "1.28", false),
        row(2, (1 << 53) + 1, 0.1, "123456789012345678.90", true),
        row(3, 8, 2.5, "0.01", false),
    ];
    for reader in Reader::BOTH {
        assert_eq!(table.scan(reader, "true").rows, expected, "{reader:?}");
    }
    // The old file's bounds stay in the narrow types.
    for (filter, n) in [("count < 0", 0), ("ratio < 0.0", 1), ("count > 8", 2), ("price > 1.28", 2)] {
        assert_both_find(&table, filter, &[n], 1);
    }
}

#[test]
fn narrow_files_that_are_merged_after_the_table_was_widened_keep_their_values_and_bounds() {
    let registry = Registry::start(&[]);
    let spec = json!({"input": registry.input("Avro"), "output": null, "flush": {"records": 2, "interval": "1h"}});
    let (topic, sink, table) = fixture("narrow", 1, spec);
    (0..8).for_each(|_| _ = python("produce.py", &["narrow", &topic.name, &registry.url]));
    python("produce.py", &["wide", &topic.name, &registry.url]);
    let worker = Worker::start(&sink.with(json!({"iceberg": {"maintenance": {"enabled": false}}})));
    wait::until("all nine files", || table.current_snapshot_id().is_some() && table.files().len() == 9);
    worker.stop();
    let before = table.scan(Reader::PyIceberg, "true").rows;

    let worker = Worker::start(&sink);
    wait::until("a compaction", || commits(&worker, "compact") > 0.0);
    assert!(table.files().iter().any(|file| file.records == 16));
    for reader in Reader::BOTH {
        assert_eq!(table.scan(reader, "true").rows, before, "{reader:?}");
    }
    for filter in ["count < 0", "price < -1.00"] {
        assert_both_find(&table, filter, &[0; 8], 1);
    }
    assert_both_find(&table, "count > 8", &[2], 1);
}
