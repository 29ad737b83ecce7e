//! Seeded records as `kcat -J` prints them. No two of a case have the same offset.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use jiff::Timestamp;
use jiff::tz::Offset;
use serde_json::{Value, json};

pub const TOPICS: [&str; 3] = ["pg.public.orders", "pg.public.refunds", "clicks"];
const COUNT: usize = 30;
const LATEST_MS: i64 = 4_000_000_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Plain,
    WithSchema,
}

/// A Connect schema, and a value of it.
struct Typed(Value, Value);

impl Typed {
    fn new(kind: &str, value: impl Into<Value>) -> Self {
        Self(json!({"type": kind}), value.into())
    }

    fn row(fields: Vec<(&str, Self)>) -> Self {
        let mut row = Self(json!({"type": "struct", "fields": []}), json!({}));
        for (name, field) in fields {
            let Self(schema, value) = field.with("field", name);
            row.0["fields"].as_array_mut().unwrap().push(schema);
            row.1[name] = value;
        }
        row
    }

    fn with(mut self, attribute: &str, value: impl Into<Value>) -> Self {
        self.0[attribute] = value.into();
        self
    }

    fn null_if(self, is_null: bool) -> Self {
        Self(self.0, if is_null { Value::Null } else { self.1 }).with("optional", true)
    }

    fn sometimes_null(self, rng: &mut Rng) -> Self {
        self.null_if(rng.u8(..4) == 0)
    }

    fn payload(self, form: Form) -> String {
        if form == Form::Plain { self.1 } else { json!({"schema": self.0, "payload": self.1}) }.to_string()
    }
}

fn text(rng: &mut Rng) -> Typed {
    let pieces = ["a", "Zoë", " ", "\"", "\\", "\n", "🚀", "7", "null"];
    Typed::new("string", (0..rng.usize(..5)).map(|_| rng.choice(pieces).unwrap()).collect::<String>())
}

fn order(rng: &mut Rng) -> Typed {
    let ms = rng.i64(0..LATEST_MS);
    let time = Timestamp::from_millisecond(ms).unwrap();
    let offset = Offset::from_seconds(rng.i32(-20..20) * 1800).unwrap();
    let logical = |kind, value: Value, name: &str| {
        Typed::new(kind, value).with("name", format!("org.apache.kafka.connect.data.{name}")).with("version", 1)
    };
    let address =
        Typed::row(vec![("zip", Typed::new("int32", rng.i32(0..99_999))), ("city", text(rng).sometimes_null(rng))]);
    let user = Typed::row(vec![("email", text(rng)), ("address", address.sometimes_null(rng))]);
    let labels = Typed::new("array", json!([{"k": rng.u8(..)}]))
        .with("items", Typed::row(vec![("k", Typed::new("int32", 0))]).0);
    let amount = logical("bytes", STANDARD.encode(rng.i16(..).to_be_bytes()).into(), "Decimal");
    Typed::row(vec![
        ("id", Typed::new("int64", rng.i64(..))),
        ("name", text(rng)),
        ("note", text(rng).sometimes_null(rng)),
        ("qty", Typed::new("int32", rng.i32(-3..100)).sometimes_null(rng)),
        ("price", Typed::new("double", f64::from(rng.i32(-99_999..99_999)) / 100.0)),
        ("paid", Typed::new("boolean", rng.bool())),
        ("digits", Typed::new("string", rng.i32(..).to_string())),
        ("answer", Typed::new("string", rng.bool().to_string())),
        ("a.b", Typed::new("int16", rng.i16(..))),
        ("a", Typed::row(vec![("c", Typed::new("int8", rng.i8(..)))])),
        ("user", user.sometimes_null(rng)),
        ("tags", Typed::new("array", vec![text(rng).1; rng.usize(..3)]).with("items", json!({"type": "string"}))),
        ("labels", labels),
        ("ms", Typed::new("int64", ms).sometimes_null(rng)),
        ("seconds", Typed::new("int64", ms / 1000)),
        ("micros", Typed::new("int64", ms * 1000 + rng.i64(0..1000))),
        ("text", Typed::new("string", time.strftime("%d/%m/%Y_%H:%M:%S").to_string()).sometimes_null(rng)),
        ("iso", Typed::new("string", time.to_string())),
        ("zoned", Typed::new("string", format!("{:.3}", time.display_with_offset(offset)))),
        ("stamp", logical("int64", ms.into(), "Timestamp").sometimes_null(rng)),
        ("day", logical("int32", (ms / 86_400_000).into(), "Date")),
        ("amount", amount.with("parameters", json!({"scale": "2"}))),
        ("blob", Typed::new("bytes", STANDARD.encode(rng.u32(..).to_be_bytes()))),
        ("state", text(rng).sometimes_null(rng).with("default", "new")),
        ("debezium_micros", Typed::new("int64", ms * 1000 + 7).with("name", "io.debezium.time.MicroTimestamp")),
    ])
}

fn change(rng: &mut Rng) -> Typed {
    let op = rng.choice(["c", "r", "u", "u", "d", "d", "t"]).unwrap();
    let mut row = |is_null| order(rng).with("name", "pg.public.orders.Value").null_if(is_null);
    let (before, after) = (row(!matches!(op, "u" | "d")), row(matches!(op, "d" | "t")));
    let source = Typed::row(vec![
        ("db", Typed::new("string", "shop")),
        ("table", Typed::new("string", "orders")),
        ("ts_ms", Typed::new("int64", rng.i64(0..LATEST_MS))),
        ("lsn", Typed::new("int64", rng.i64(0..)).sometimes_null(rng)),
    ]);
    let transaction = Typed::row(vec![("id", text(rng)), ("total_order", Typed::new("int64", rng.u8(..)))]);
    let event = Typed::row(vec![
        ("before", before),
        ("after", after),
        ("source", source),
        ("transaction", transaction.sometimes_null(rng)),
        ("op", Typed::new("string", op)),
        ("ts_ms", Typed::new("int64", rng.i64(0..LATEST_MS)).null_if(false)),
    ]);
    event.with("name", "pg.public.orders.Envelope")
}

fn seeded(seed: u64, form: Form, value: impl Fn(&mut Rng) -> Option<Typed>) -> Vec<Value> {
    let rng = &mut Rng::with_seed(seed);
    let mut next = |offset| {
        let headers = [json!([]), json!(["trace", "1"]), json!(["other", "x", "trace", null]), json!(["Trace", "1"])];
        let mut record = record(offset, value(rng).map(|value| value.payload(form)).as_deref());
        record["topic"] = json!(rng.choice(TOPICS));
        record["ts"] = rng.i64(0..LATEST_MS).into();
        record["headers"] = rng.choice(headers).unwrap();
        record
    };
    (0..COUNT).map(&mut next).collect()
}

fn record(offset: usize, payload: Option<&str>) -> Value {
    json!({"topic": TOPICS[0], "partition": 0, "offset": offset, "ts": 0, "key": "k", "headers": [], "payload": payload})
}

pub fn orders(seed: u64, form: Form) -> Vec<Value> {
    seeded(seed, form, |rng| Some(order(rng)))
}

pub fn orders_and_tombstones(seed: u64, form: Form) -> Vec<Value> {
    seeded(seed, form, |rng| (rng.u8(..3) > 0).then(|| order(rng)))
}

pub fn changes(seed: u64, form: Form) -> Vec<Value> {
    seeded(seed, form, |rng| (rng.u8(..6) > 0).then(|| change(rng)))
}

pub fn changes_and_heartbeats(seed: u64, form: Form) -> Vec<Value> {
    seeded(seed, form, |rng| match rng.u8(..8) {
        0 => None,
        1 => Some(
            Typed::row(vec![("ts_ms", Typed::new("int64", 1))]).with("name", "io.debezium.connector.common.Heartbeat"),
        ),
        _ => Some(change(rng)),
    })
}

/// What Debezium itself wrote for a table of PostgreSQL.
pub fn captured_changes() -> Vec<Value> {
    let mut lines = String::new();
    let zipped = include_bytes!("../../../cases/debezium-events.tsv.gz");
    flate2::read::GzDecoder::new(&zipped[..]).read_to_string(&mut lines).unwrap();
    of_values(&Vec::from_iter(lines.lines().map(|line| line.split_once('\t').unwrap().1)))
}

/// A value that is no more than `null` stands for a tombstone.
pub fn of_values(values: &[&str]) -> Vec<Value> {
    let payloads = values.iter().map(|value| Some(*value).filter(|value| !matches!(*value, "" | "null")));
    payloads.enumerate().map(|(offset, payload)| record(offset, payload)).collect()
}
