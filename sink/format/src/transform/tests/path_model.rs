//! Random paths and values, against a plain model of `output.fields`.

use fastrand::Rng;

use super::paths::{avro_row, avro_value, edited};
use crate::testing::*;

const NAMES: [&str; 3] = ["a", "b", "c"];

/// What is left of a path.
type Path<'a> = &'a [&'a str];

#[derive(Clone)]
struct Model<'a> {
    /// `None` keeps everything.
    keep: Option<Vec<Path<'a>>>,
    drop: Vec<Path<'a>>,
    /// To `z`.
    rename: Vec<Path<'a>>,
}

impl<'a> Model<'a> {
    fn inside(&self, step: impl Fn(Path<'a>) -> Option<Path<'a>>) -> Option<Self> {
        let go = |paths: &[Path<'a>]| -> Vec<_> {
            paths.iter().filter(|path| !path.is_empty()).filter_map(|path| step(path)).collect()
        };
        let keep = self.keep.as_deref().map(go).filter(|paths| !paths.iter().any(|path| path.is_empty()));
        let inner = Self { keep, drop: go(&self.drop), rename: go(&self.rename) };
        let is_gone = inner.drop.iter().any(|path| path.is_empty()) || inner.keep.as_ref().is_some_and(Vec::is_empty);
        (!is_gone).then_some(inner)
    }

    fn apply(&self, value: &Value) -> Option<Value> {
        match value {
            Value::Object(members) => {
                let member = |(name, value): (&String, &Value)| {
                    let inner = self.inside(|path| (path[0] == name).then(|| &path[1..]))?;
                    let is_renamed = inner.rename.iter().any(|path| path.is_empty());
                    Some((if is_renamed { "z".into() } else { name.clone() }, inner.apply(value)?))
                };
                Some(Value::Object(members.iter().filter_map(member).collect()))
            }
            Value::Array(elements) => {
                let element = |(index, value): (usize, &Value)| {
                    let step = |path: Path<'a>| match path[0].parse::<usize>() {
                        Ok(position) => (position == index).then(|| &path[1..]),
                        Err(_) => Some(path),
                    };
                    self.inside(step)?.apply(value)
                };
                Some(elements.iter().enumerate().filter_map(element).collect())
            }
            _ => (self.keep.is_none() || value.is_null()).then(|| value.clone()),
        }
    }
}

/// Random edits, and what they should make of the value.
fn edits(rng: &mut Rng, value: &Value, with_rename: bool) -> (Value, Value) {
    let mut paths = |count: std::ops::Range<usize>| {
        let step = |rng: &mut Rng| rng.choice(["a", "b", "c", "a", "b", "c", "0", "1"]).unwrap();
        let mut paths: Vec<Vec<_>> =
            (0..rng.usize(count)).map(|_| (0..rng.usize(1..5)).map(|_| step(rng)).collect()).collect();
        paths.sort();
        paths.dedup();
        paths
    };
    let (keep, drop, mut rename) = (paths(0..4), paths(1..4), paths(0..2));
    rename.retain(|path| with_rename && !drop.contains(path));
    let mut spell = |path: &Vec<&str>| match rng.u8(..3) {
        0 => format!("/{}", path.join("/")),
        1 => path.join("."),
        _ => NAMES.iter().fold(path.join("."), |path, name| path.replace(&format!(".{name}"), &format!("[].{name}"))),
    };
    let fields = json!({
        "keep": keep.iter().map(&mut spell).collect::<Vec<_>>(),
        "drop": drop.iter().map(&mut spell).collect::<Vec<_>>(),
        "rename": rename.iter().map(|path| json!({"from": spell(path), "to": "z"})).collect::<Vec<_>>(),
    });
    let [keep, drop, rename] = [&keep, &drop, &rename].map(|paths| paths.iter().map(Vec::as_slice).collect::<Vec<_>>());
    let model = Model { keep: (!keep.is_empty()).then_some(keep), drop, rename };
    (fields, model.apply(value).unwrap())
}

fn any_value(rng: &mut Rng, depth: usize) -> Value {
    match if depth == 0 { 0 } else { rng.u8(if depth < 5 { 0..7 } else { 5..7 }) } {
        0..3 => ["a", "b", "c", "0"].into_iter().map(|name| (name, any_value(rng, depth + 1))).collect(),
        3..5 => (0..rng.usize(..4)).map(|_| any_value(rng, depth + 1)).collect(),
        5 => rng.u8(..).into(),
        _ => Value::Null,
    }
}

#[test]
fn json_is_edited_as_the_model_says() {
    for seed in 0..4000 {
        let mut rng = Rng::with_seed(seed);
        let value = any_value(&mut rng, 0);
        let (fields, expected) = edits(&mut rng, &value, true);
        let text = if rng.bool() { value.to_string() } else { format!("{value:#}").replace('a', "\\u0061") };
        let row: Value = serde_json::from_str(&edited(fields.clone(), &text).unwrap()).unwrap();
        assert_eq!(row, expected, "seed {seed}: {fields} on {value}");
    }
}

fn any_type(rng: &mut Rng, depth: usize) -> Value {
    match if depth == 0 { 0 } else { rng.u8(if depth < 4 { 0..7 } else { 6..7 }) } {
        0..3 => {
            let fields = NAMES.map(|name| json!({"name": name, "type": any_type(rng, depth + 1)}));
            json!({"type": "record", "name": format!("R{}", rng.u64(..)), "fields": fields})
        }
        3 => json!({"type": "array", "items": any_type(rng, depth + 1)}),
        4 => json!({"type": "map", "values": any_type(rng, depth + 1)}),
        5 => Some(any_type(rng, depth))
            .filter(|inner| !inner.is_array())
            .map_or("int".into(), |inner| json!(["null", inner])),
        _ => "int".into(),
    }
}

fn value_of(rng: &mut Rng, of: &Value) -> Value {
    match of["type"].as_str() {
        Some("record") => (0..3).map(|index| (NAMES[index], value_of(rng, &of["fields"][index]["type"]))).collect(),
        Some("array") => (0..rng.usize(..4)).map(|_| value_of(rng, &of["items"])).collect(),
        Some(_) => ["a", "b", "0"].into_iter().map(|key| (key, value_of(rng, &of["values"]))).collect(),
        None if of.is_array() && rng.u8(..4) == 0 => Value::Null,
        None if of.is_array() => value_of(rng, &of[1]),
        None => rng.u8(..).into(),
    }
}

/// A type can hold null where JSON leaves a value out.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(members) => members
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name, without_nulls(value)))
            .collect(),
        Value::Array(elements) => elements.iter().filter(|value| !value.is_null()).map(without_nulls).collect(),
        other => other.clone(),
    }
}

#[test]
fn a_datum_is_edited_as_the_model_says() {
    for seed in 0..4000 {
        let mut rng = Rng::with_seed(seed);
        let schema = any_type(&mut rng, 0);
        let (value, text) = (value_of(&mut rng, &schema), schema.to_string());
        // Values of a map or an array cannot differ in their names.
        let with_rename = !text.contains("map") && !text.contains("array");
        let (fields, expected) = edits(&mut rng, &value, with_rename);
        let format =
            typed(InputFormat::Avro, &[&text], json!({"output": {"format": "Avro", "fields": fields, "envelope": {}}}));
        let row = avro_row(&format, &record(&avro_value(&text, &value))).unwrap();
        assert_eq!(
            without_nulls(&row["value"]),
            without_nulls(&expected),
            "seed {seed}: {fields} on {value} of {schema}"
        );
    }
}
