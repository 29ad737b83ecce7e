mod clickstream;
mod manifests;

use std::fs;

use clap::Parser;
use serde_json::{Value, json};

use super::*;
use crate::{Cli, Command};

const SINK: &str = "\
apiVersion: s3sink.io/v1alpha1
kind: S3Sink
metadata: {name: clicks}
spec:
  kafka: {bootstrapServers: ['kafka:9092'], topics: [clicks]}
  s3: {bucket: lake}
";

struct Inferred {
    text: String,
    sink: S3Sink,
    notes: String,
}

impl Inferred {
    /// Each as `name type`, with any path, unit or pattern after it.
    fn columns(&self) -> Vec<String> {
        let words = |column: Value| {
            column.as_object().unwrap().values().map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
        };
        self.sink.spec.output.columns.iter().map(|column| words(json!(column))).collect()
    }

    #[track_caller]
    fn assert_says(&self, expected: &str) {
        assert!(self.notes.contains(expected), "{expected:?} is not in:\n{}", self.notes);
    }
}

fn command(name: &str, files: &[(&str, &Path)]) -> Command {
    let flags = files.iter().flat_map(|(flag, path)| [*flag, path.to_str().unwrap()]);
    Cli::parse_from(["kubectl-s3sink", name].into_iter().chain(flags)).command
}

fn records(values: &[impl AsRef<str>]) -> String {
    values
        .iter()
        .map(|value| format!("{}\n", json!({"ts": 1_773_571_062_123_i64, "payload": value.as_ref()})))
        .collect()
}

fn try_infer(manifest: &str, records: &str) -> Result<Inferred> {
    let folder = tempfile::tempdir()?;
    let (sink, sample) = (folder.path().join("sink"), folder.path().join("records"));
    fs::write(&sink, manifest)?;
    fs::write(&sample, records)?;
    let Command::Infer(args) = command("infer", &[("-f", &sink), ("--records", &sample)]) else { unreachable!() };
    let (mut out, mut notes) = (Vec::new(), Vec::new());
    infer(&args, &mut out, &mut notes)?;
    let text = String::from_utf8(out)?;
    let sink = S3Sink::from_text(&text).unwrap();
    sink.validate().unwrap();
    Ok(Inferred { text, sink, notes: String::from_utf8(notes)? })
}

fn inferred(more_spec: &str, values: &[impl AsRef<str>]) -> Inferred {
    try_infer(&format!("{SINK}  {more_spec}\n"), &records(values)).unwrap()
}

/// Of records whose one field has each of these values so many times.
fn field(more_spec: &str, values: &[(usize, &str)]) -> Inferred {
    let records = values.iter().flat_map(|&(count, value)| vec![format!(r#"{{"f":{value}}}"#); count]);
    inferred(more_spec, &Vec::from_iter(records))
}

fn object(members: impl Iterator<Item = (String, Value)>) -> Value {
    Value::Object(members.collect())
}

/// A name with no digit in it.
fn word(number: usize) -> String {
    number.to_string().bytes().map(|digit| char::from(digit - b'0' + b'a')).collect()
}

#[test]
fn values_of_one_kind_get_its_type() {
    for (values, expected) in [
        (&["true", "null"][..], "boolean"),
        (&["1", "-9223372036854775808", "9223372036854775807", "7.0", "1e3"], "bigint"),
        (&["1", "1.9", "0.30000000000000004", "0.10000000000000001", "1e-300", "-0.0"], "double"),
        (&["8.0", "10.00"], "double"),
        (&["9223372036854775808", "1"], "decimal(38,0)"),
        (&["9007199254740993", "0.5"], "decimal(38,1)"),
        (&["0.123456789012345678900"], "decimal(38,19)"),
        (&["1234567890123456789012345678901234567890"], "string"),
        (&["1e400", "1e-400", "1e99999999999999999999"], "string"),
        (&[r#""01234""#, r#""90210""#], "string"),
        (&[r#""90210""#], "string"),
        (&[r#""true""#], "string"),
        (&[r#""2026-03-15""#], "date"),
        (&[r#""2026-03-15T10:37:42Z""#, r#""2026-03-15 10:37:42.5+01:00""#, r#""2026-03-15T10:37""#], "timestamp"),
        (&[r#""2026-03-15T10:37:42+01:00[Europe/Oslo]""#], "timestamp"),
        (&[r#""2026-02-30""#], "string"),
        (&[r#""2026-03""#], "string"),
        (&[r#""2026-03-15T25:00:00Z""#], "string"),
        (&[r#""2026-03-1é and more""#], "string"),
        (&["null"], "string"),
        (&["{}"], "json"),
        (&["[]"], "array<string>"),
        (&["[[1],[]]", "[null]"], "array<array<bigint>>"),
        (&[r#"[{"b":1},{"a":"x","b":1.5}]"#], "array<struct<b:double,a:string>>"),
        (&[r#"{"a":"x","a":1}"#], "struct<a:bigint>"),
    ] {
        let values = Vec::from_iter(values.iter().map(|&value| (1, value)));
        assert_eq!(field("", &values).columns(), [format!("f {expected}")], "{values:?}");
    }
}

#[test]
fn mixed_values_get_the_type_of_most_or_one_that_loses_nothing() {
    let time = r#""2026-03-15T10:37:42Z""#;
    for (values, expected, note) in [
        (&[(9, "7"), (3, r#""7.0""#)][..], "bigint", "f: bigint, for 9 numbers and 3 quoted numbers\n"),
        (&[(9, "7"), (1, r#""7.5""#)], "double", "f: double, for 9 numbers and 1 quoted number\n"),
        (&[(9, "7"), (1, r#""NaN""#)], "double", "f: double, for 9 numbers and 1 text\n"),
        (&[(19, "7"), (1, r#""n/a""#)], "bigint", "19 numbers and 1 text; 1 will be null, and kept in _rest"),
        (&[(6, "7"), (4, r#""n/a""#)], "string", "f: string, for 6 numbers and 4 texts\n"),
        (&[(99, "90210"), (1, r#""01234""#)], "string", "99 numbers and 1 code with 0 or + first\n"),
        (&[(1, "90210"), (9, r#""90210""#)], "string", "9 quoted numbers and 1 number\n"),
        (&[(5, "true"), (3, r#""FALSE""#), (2, "1")], "boolean", "5 booleans, 3 quoted booleans and 2 numbers\n"),
        (&[(1, "true"), (30, "1"), (1, "2")], "bigint", "31 numbers and 1 boolean; 1 will be null"),
        (&[(9, time), (1, r#""2026-03-15""#)], "timestamp", "9 times and 1 date\n"),
        (&[(9, time), (1, r#""""#)], "timestamp", "9 times and 1 text; 1 will be null"),
        (&[(9, time), (5, "1773571062")], "timestamp Seconds", "its numbers are read as Seconds"),
        (&[(99, time), (1, "17")], "string", "99 times and 1 number\n"),
        (&[(19, r#"{"a":1}"#), (1, "1")], "struct<a:bigint>", "f: struct, for 19 objects and 1 number; 1 will"),
        (&[(5, "[1]"), (5, r#""a""#)], "json", "f: json, for 5 texts and 5 arrays\n"),
        (&[(1, r#"[1,"a"]"#)], "array<string>", "f[]: string, for 1 text and 1 number\n"),
    ] {
        let inferred = field("", values);
        assert_eq!(inferred.columns(), [format!("f {expected}")], "{values:?}");
        inferred.assert_says(note);
    }
}

#[test]
fn a_sink_that_does_not_coerce_gets_types_that_need_no_conversion() {
    let strict = "output: {format: Avro, coerce: false, restColumn: other}";
    assert_eq!(field(strict, &[(5, "7"), (5, r#""7""#)]).columns(), ["f json"]);
    assert_eq!(field(strict, &[(1, "null")]).columns(), ["f json"]);
    let inferred = field(strict, &[(19, "7"), (1, r#""7""#)]);
    inferred.assert_says("f: bigint, for 19 numbers and 1 quoted number; 1 will be null, and kept in other");
    let output = &inferred.sink.spec.output;
    assert!(output.format == OutputFormat::Avro && output.coerce == Some(false) && !inferred.notes.contains("set "));
}

#[test]
fn what_a_time_loses_or_may_be_is_noted() {
    let nanos = [(1, r#""2026-03-15T10:37:42.123456789""#)];
    let portable = field("", &nanos);
    portable.assert_says("f: 1 time will be cut to microseconds");
    portable.assert_says("f: 1 time with no offset will be read as UTC");
    assert_eq!(field("output: {types: Exact}", &nanos).columns(), ["f timestamp(9)"]);

    let numbers = inferred("", &[r#"{"sentAt":1773571062,"id":1773571062}"#]);
    assert_eq!(numbers.columns(), ["sentAt bigint", "id bigint"]);
    numbers.assert_says("sentAt: may be a time; if so, make it a timestamp and set the column's unit to Seconds");
    assert!(!numbers.notes.contains("id:"));
}

#[test]
fn names_that_are_data_make_a_map_and_are_never_shown() {
    let of = |count: usize, members: &dyn Fn(usize) -> Value| {
        inferred("", &Vec::from_iter((0..count).map(|index| json!({"f": members(index)}).to_string())))
    };
    for (inferred, expected) in [
        (of(3, &|n| json!({format!("secret{n}@example.com"): {"n": n}})), "map<string,struct<n:bigint>>"),
        (of(3, &|n| json!({n.to_string(): 1, "2026-03-15": 0.5})), "map<string,double>"),
        (of(30, &|n| json!({format!("secret-{}", 10 + n % 6): true})), "map<string,boolean>"),
        (of(50, &|n| json!({format!("secret{}", word(n)): "a"})), "map<string,string>"),
        (of(2, &|_| object((0..501).map(|n| (format!("secret{}", word(n)), json!([n]))))), "map<string,array<bigint>>"),
        (of(9, &|n| json!({"a": 1, "b": 2, format!("secret{n}@example.com"): 3})), "struct<a:bigint,b:bigint>"),
        (of(9, &|_| json!({"sha256": "a", "p95": 1})), "struct<sha256:string,p95:bigint>"),
    ] {
        assert_eq!(inferred.columns(), [format!("f {expected}")]);
        assert!(!inferred.notes.contains("secret") && !inferred.text.contains("secret"), "{}", inferred.notes);
    }
}

#[test]
fn odd_and_clashing_names_give_a_table_that_readers_take() {
    let odd = json!({
        "ID": 1, "id_2": 1, "id": 1, "_rest": 1, "partition": 1, "a.b/c": 1, "A.b/c": 1, "no": 1, "é: #\"": 1, "": 1,
        "a\nb": 1, "x".repeat(257): 1, "o": {"K": 1, "k": 1, "unit price": 1, "a`b": 1, "a:b,c>": 1},
    });
    let inferred = inferred("", &[odd.to_string(), r#"{"id":1,"o":{"k":1}}"#.into()]);
    let expected = [
        "ID_3 bigint /ID",
        "id_2 bigint",
        "id bigint",
        "_rest_2 bigint /_rest",
        "partition_2 bigint /partition",
        "a.b/c bigint",
        "A.b/c_2 bigint /A.b~1c",
        "no bigint",
        "é: #\" bigint",
        "o struct<k:bigint,`unit price`:bigint,`a:b,c>`:bigint>",
    ];
    assert_eq!(inferred.columns(), expected);
    inferred.assert_says("note: 3 fields will be in _rest: a name is empty or too long");
    inferred.assert_says("o.K: will be in _rest");
    assert!(!inferred.notes.contains("warning"), "{}", inferred.notes);
    assert_eq!(try_infer(&inferred.text, &records(&[odd.to_string()])).unwrap().text, inferred.text);
}

#[test]
fn very_wide_and_deep_records_stay_within_the_limits() {
    let wide = object((0..1_200).map(|n| (word(n), json!(n))));
    let widest = inferred("", &[wide.to_string(), json!({word(1_199): 1}).to_string()]);
    assert_eq!((widest.columns().len(), widest.columns().pop()), (1_000, Some(format!("{} bigint", word(1_199)))));
    widest.assert_says("200 fields will be in _rest");

    let nested = object((0..60).map(|n| (word(n), object((0..400).map(|n| (word(n), json!(n)))))));
    let nested = inferred("", &[nested.to_string()]);
    assert!(nested.text.len() < 110_000 && nested.columns().pop() == Some(format!("{} json", word(59))));

    let deep = field("", &[(1, &format!("{}1{}", "[".repeat(250), "]".repeat(250)))]);
    assert_eq!(deep.columns(), [format!("f {}json{}", "array<".repeat(10), ">".repeat(10))]);
    deep.assert_says("more than 10 levels deep");
}

#[test]
fn columns_are_of_the_values_after_transforms_and_edits() {
    let spec = "transforms:
    - filter: {drop: {path: test, equals: true}}
    - drop: [user.phone]
    - hash: {path: user.id}
    - cast: {path: qty, type: int}
    - rename: {from: qty, to: count}
    - add: {name: seen, from: Timestamp}
    - flatten: {}
  output:
    fields: {rename: [{from: zip, to: postal}], add: [{name: _offset, from: Offset}]}";
    let values = [r#"{"user":{"id":1,"phone":"x"},"qty":"2","zip":"01234"}"#, r#"{"test":true,"debug":1}"#];
    let inferred = inferred(spec, &values);
    let mut columns = inferred.columns();
    columns.sort();
    assert_eq!(columns, ["count int", "postal string", "seen timestamp", "user_id string"]);
    inferred.assert_says("passed over 1 record that the transforms drop");
}

#[test]
fn folders_say_how_times_are_spelled_and_need_no_column() {
    let spec = "partitionBy:
    - field: {path: country}
    - field: {path: city, name: town}
    - time: {source: Field, path: at, unit: Seconds, pattern: \"'dt'=yyyy\"}
    - time: {source: Field, path: day, inputPattern: MM/dd/yyyy, pattern: MM}";
    let inferred = inferred(spec, &[r#"{"country":"NO","city":"Oslo","at":5,"day":"03/15/2026","dt":1}"#]);
    assert_eq!(inferred.columns(), ["city string", "at timestamp Seconds", "day date MM/dd/yyyy", "dt_2 bigint /dt"]);
    assert!(!inferred.notes.contains("warning"), "{}", inferred.notes);
}

#[test]
fn records_with_no_fields_are_counted_and_not_quoted() {
    let sample = records(&[r#"{"n":1}"#, r#"{"n":secret"#, r#""secret""#, "[1]"]) + r#"{"payload":null}"#;
    let stopping = try_infer(SINK, &sample).unwrap();
    assert_eq!(stopping.columns(), ["n bigint"]);
    stopping.assert_says("passed over 1 bad record; at offset 1 of topic clicks partition 0, the value ");
    stopping.assert_says("passed over 2 values of another kind than a JSON object");
    stopping.assert_says("1 tombstone. Such a record stops its partition unless you set errors.onTombstone to Skip");
    assert!(!stopping.notes.contains("secret"), "{}", stopping.notes);

    let lenient = try_infer(&format!("{SINK}  errors: {{onBadRecord: Skip, onTombstone: Skip}}"), &sample).unwrap();
    assert!(!lenient.notes.contains("stops"), "{}", lenient.notes);
}

#[test]
fn a_sink_or_sample_that_gives_no_columns_is_explained() {
    for (more_spec, value, expected) in [
        ("input: {value: {format: Avro}}", "{}", "Avro values need no columns"),
        ("input: {value: {format: ConnectJson}}", "{}", "ConnectJson values need no columns"),
        ("input: {value: {format: String}}", "{}", "set input.value.format to Json"),
        ("", "a,b", "no record gives a JSON object to make columns of:\npassed over 1 bad record"),
        ("", "{}", "no field that could be a column"),
        ("flush: {intervall: 1m}", "{}", "did you mean `interval`?"),
        ("output: {compression: Deflate}", r#"{"n":1}"#, "compression: Parquet takes one of"),
    ] {
        let error = format!("{:#}", try_infer(&format!("{SINK}  {more_spec}"), &records(&[value])).err().unwrap());
        assert!(error.contains(expected), "{error}");
    }
}
