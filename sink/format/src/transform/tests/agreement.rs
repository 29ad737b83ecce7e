//! Random steps on random values: a datum gets what its JSON gets, and always fits the type that was worked out for it.

use fastrand::Rng;

use super::*;

const NAMES: [&str; 3] = ["a", "b", "c"];

fn draw_type(random: &mut Rng, depth: u32, records: &mut u32) -> Value {
    let plain = match random.u8(..if depth == 0 { 3 } else { 8 }) {
        0 => json!("long"),
        1 => json!("string"),
        2 => json!("boolean"),
        3 => json!({"type": "array", "items": draw_type(random, depth - 1, records)}),
        4 => json!({"type": "map", "values": draw_type(random, depth - 1, records)}),
        _ => draw_record(random, depth - 1, records),
    };
    if random.u8(..3) == 0 { json!(["null", plain]) } else { plain }
}

fn draw_record(random: &mut Rng, depth: u32, records: &mut u32) -> Value {
    *records += 1;
    let (name, count) = (format!("R{records}"), random.usize(1..=3));
    avro_record(&name, NAMES[..count].iter().map(|name| (name.to_owned(), draw_type(random, depth, records))).collect())
}

fn draw_value(of: &Value, random: &mut Rng) -> Value {
    match of.as_str().or(of["type"].as_str()) {
        None if random.u8(..3) == 0 => Value::Null,
        None => draw_value(&of[1], random),
        Some("long") => json!(random.i64(-2..3)),
        Some("string") => json!(random.choice(["1", "true", "é\""])),
        Some("boolean") => json!(random.bool()),
        Some("array") => (0..random.u8(..3)).map(|_| draw_value(&of["items"], random)).collect(),
        Some("map") => {
            NAMES[..random.usize(..=3)].iter().map(|name| (*name, draw_value(&of["values"], random))).collect()
        }
        _ => (of["fields"].as_array().unwrap().iter())
            .map(|field| (field["name"].as_str().unwrap(), draw_value(&field["type"], random)))
            .collect(),
    }
}

fn draw_step(random: &mut Rng) -> Value {
    let mut draw_path =
        |names: &[&str]| Vec::from_iter((0..random.u8(1..=3)).map(|_| *random.choice(names).unwrap())).join(".");
    let (path, from, to) = (draw_path(&["a", "a", "b", "c", "x", "0"]), draw_path(&NAMES), draw_path(&["a", "x", "y"]));
    match random.u8(..10) {
        0 => json!({"drop": [path]}),
        1 => json!({"keep": [path, from]}),
        2 | 3 if from != to => json!({"rename": {"from": from, "to": to}}),
        4 => json!({"mask": {"path": path}}),
        5 => json!({"mask": {"path": path, "with": random.choice(["0", "x"])}}),
        6 => json!({"hash": {"path": path}}),
        7 => json!({"cast": {"path": path, "type": random.choice(["string", "bigint"])}}),
        8 => json!({"hoist": {"name": "a"}}),
        _ => json!({"flatten": {}}),
    }
}

/// The texts of all its values but nulls, sorted. Types may make text of a value, and nulls of what is missing.
fn leaves(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Null => {}
        Value::Array(items) => items.iter().for_each(|item| leaves(item, found)),
        Value::Object(members) => members.values().for_each(|member| leaves(member, found)),
        Value::String(text) if text.starts_with(['{', '[']) => leaves(&serde_json::from_str(text).unwrap(), found),
        other => found.push(other.as_str().map_or_else(|| other.to_string(), String::from)),
    }
    found.sort();
}

#[test]
fn a_datum_keeps_the_values_that_its_json_keeps_and_fits_its_new_type() {
    let mut compared = 0;
    for seed in 0..fuzz::rounds() / 5 {
        let random = &mut Rng::with_seed(seed);
        let schema = draw_record(random, 3, &mut 0);
        let (steps, value) =
            (Value::from_iter((0..random.u8(1..4)).map(|_| draw_step(random))), draw_value(&schema, random));
        let text = schema.to_string();
        let bytes = avro_value(&text, &value);
        let format = typed(InputFormat::Avro, &[&text], json!({"transforms": steps, "output": {"format": "Avro"}}));
        let case = format!("seed {seed}: {steps} on {value} of {schema}");
        let row = match avro_row(&format, &record(&bytes)) {
            Err(cause) => {
                assert!(!cause.contains("does not fit the type"), "{case}: {cause}");
                continue;
            }
            Ok(row) => row,
        };
        // One step sees the same value in both. Later ones do not: a typed map is not flattened, and null is not missing.
        if let (1, Ok(line)) = (steps.as_array().unwrap().len(), after(&steps, &value.to_string())) {
            let [mut typed, mut plain] = [Vec::new(), Vec::new()];
            leaves(&row, &mut typed);
            leaves(&serde_json::from_str(&line).unwrap(), &mut plain);
            assert_eq!(typed, plain, "{case}");
            compared += 1;
        }
    }
    assert!(compared > fuzz::rounds() / 25, "{compared}");
}

#[test]
fn fuzzed_json_gives_json_or_a_cause() {
    let steps = json!([
        {"filter": {"drop": {"path": "i.x", "matches": "z+"}}}, {"debezium": {"add": ["op"]}}, {"drop": ["i[].y"]},
        {"hash": {"path": "u.e"}}, {"rename": {"from": "u.z", "to": "p.z"}}, {"cast": {"path": "n", "type": "decimal(9,2)"}},
        {"flatten": {}},
    ]);
    let format = format(json!({"transforms": steps, "partitionBy": [{"field": {"path": "p_z"}}]}));
    let seed = r#"{"op":"u","source":{},"after":{"i":[{"x":"a","y":1}],"u":{"e":"\u00e9","z":7},"n":"1.005"}}"#;
    fuzz::run(&[seed], |bytes| {
        if let Ok(line) = line(&format, &record(bytes)) {
            assert!(serde_json::from_str::<Box<serde_json::value::RawValue>>(&line).is_ok(), "{line}");
        }
    });
}
