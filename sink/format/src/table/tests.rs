//! Records on their way into a table that evolves as a worker would make it.

use bytes::Bytes;
use s3sink_api::layout::{Layout, PartitionTerm};

use super::*;
use crate::datum::{push_bytes, push_long};
use crate::testing::objects::*;
use crate::testing::*;

#[derive(Default)]
struct Lake {
    schema: TableSchema,
    spec: Option<PartitionSpec>,
    terms: Vec<PartitionTerm>,
    last_id: i32,
}

impl Lake {
    fn partitioned(terms: &[&str]) -> Self {
        Self { terms: terms.iter().map(|term| term.parse().unwrap()).collect(), ..Self::default() }
    }

    fn layout(&self) -> Layout {
        let table = |spec| TableLayout {
            uuid: "u".into(),
            schema: json!(self.schema),
            partition_spec: json!(spec),
            ..TableLayout::default()
        };
        let spec = json!({"input": {"value": {"format": "Avro"}}, "output": {"format": "Parquet", "types": "Exact"}, "partitionBy": []});
        Layout { table: Some(self.spec.as_ref().map(table).unwrap_or_default()), ..layout(spec) }
    }

    /// One Avro record with these fields.
    fn store(&mut self, fields: Value, body: &[u8]) -> Result<Stored, String> {
        let fields =
            Vec::from_iter(fields.as_object().unwrap().iter().map(|(name, kind)| json!({"name": name, "type": kind})));
        let schemas =
            registry(InputFormat::Avro, &[&json!({"type": "record", "name": "Row", "fields": fields}).to_string()]);
        let (value, format) = (framed(1, body), Format::new(&self.layout(), &schemas)?);
        let stored = store(&format, &record(&value));
        let Some(columns) = format.lacking_columns() else { return stored };
        self.schema.fields = evolve(&self.schema.fields, &columns, &mut self.last_id)?;
        if self.spec.is_none() {
            self.spec = Some(PartitionSpec::new(&self.terms, &self.schema.fields)?);
        }
        store(&Format::new(&self.layout(), &schemas)?, &record(&value))
    }

    fn row(&mut self, fields: Value, body: &[u8]) -> Result<Value, String> {
        Ok(parquet_rows(object(&[self.store(fields, body)?], 1)).remove(0))
    }

    fn columns(&self) -> String {
        Type::Struct(self.schema.fields.clone()).to_string()
    }
}

fn long(number: i64) -> Vec<u8> {
    let mut out = Vec::new();
    push_long(number, &mut out);
    out
}

fn bytes(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut out = Vec::new();
    push_bytes(bytes.as_ref(), &mut out);
    out
}

fn logical(base: &str, name: &str) -> Value {
    json!({"type": base, "logicalType": name})
}

fn decimal(precision: u32) -> Value {
    json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": 2})
}

#[test]
fn versions_share_one_schema_whatever_their_order_and_case() {
    let mut lake = Lake::default();
    assert_eq!(
        lake.row(json!({"id": "int", "note": "string"}), &[long(1), bytes("a")].concat()),
        Ok(json!({"id": 1, "note": "a"}))
    );
    let later =
        lake.row(json!({"at": logical("long", "timestamp-millis"), "ID": "long"}), &[long(7), long(1 << 40)].concat());
    assert_eq!(later, Ok(json!({"id": 1_i64 << 40, "note": null, "at": 7_000})));
    assert_eq!(
        lake.row(json!({"note": "string", "id": "int"}), &[bytes("b"), long(2)].concat()),
        Ok(json!({"id": 2, "note": "b", "at": null}))
    );
    assert_eq!(lake.columns(), "struct<id: long, note: string, at: timestamptz>");
}

#[test]
fn a_row_that_cannot_be_stored_adds_no_column() {
    let mut lake = Lake::default();
    lake.row(json!({"id": "int"}), &long(1)).unwrap();
    lake.schema.fields[0].required = true;
    for (fields, cause) in [
        (json!({"new": "int", "id": "string"}), "has id as string, where the table has int"),
        (json!({"new": "int", "other": "int"}), "lacks id, which the table requires"),
        (json!({"id": "int", "Id": "int"}), "which a table takes for one column"),
    ] {
        let refusal = lake.row(fields, &[0, 0]).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert!(
        lake.row(json!({"id": ["null", "int"]}), &[0]).unwrap_err().contains("is null, and the table requires a value")
    );
    assert_eq!(lake.columns(), "struct<id: int>");
}

/// The hashes and the truncations are the examples of Iceberg's specification.
#[test]
fn partitions_have_the_values_of_the_specification() {
    let (whole, micros) = ("bucket(2147483647, v)", logical("long", "timestamp-micros"));
    let hashed = |hash: i32| Scalar::Long((hash & i32::MAX).into());
    let text = |text: &str| Scalar::Bytes(text.as_bytes().to_vec().into());
    for (term, kind, body, expected) in [
        (whole, json!("int"), long(34), hashed(2_017_239_379)),
        (whole, json!("long"), long(34), hashed(2_017_239_379)),
        (whole, decimal(9), bytes(1_420_i16.to_be_bytes()), hashed(-500_754_589)),
        (whole, logical("int", "date"), long(17_486), hashed(-653_330_422)),
        (whole, micros.clone(), long(1_510_871_468_000_000), hashed(-2_047_944_441)),
        (whole, json!("string"), bytes("iceberg"), hashed(1_210_000_089)),
        (whole, logical("string", "uuid"), bytes("f79c3e09-677c-4bbd-a479-3f349cb785e7"), hashed(1_488_055_340)),
        (whole, json!("bytes"), bytes([0, 1, 2, 3]), hashed(-188_683_207)),
        ("truncate(10, v)", json!("int"), long(-1), Scalar::Long(-10)),
        ("truncate(50, v)", decimal(30), bytes(1_065_i16.to_be_bytes()), Scalar::Decimal(1_050)),
        ("truncate(2, v)", json!("string"), bytes("é🚀x"), text("é🚀")),
        ("year(v)", micros.clone(), long(-1), Scalar::Long(-1)),
        ("month(v)", logical("int", "date"), long(31), Scalar::Long(1)),
        ("day(v)", micros.clone(), long(-1), Scalar::Long(-1)),
        ("hour(v)", micros, long(90_000_000_000), Scalar::Long(25)),
        ("v", json!("string"), bytes("null"), text("null")),
        ("v", json!("string"), bytes("../a=%41+ "), text("../a=%41+ ")),
        ("v", json!("string"), bytes(""), text("")),
        ("v", decimal(9), bytes([0xFF]), Scalar::Decimal(-1)),
        ("v", json!("float"), 0.1_f32.to_le_bytes().into(), Scalar::Double(0.1_f32.into())),
    ] {
        let mut lake = Lake::partitioned(&[term]);
        let folder = lake.store(json!({"v": kind}), &body).unwrap().folder;
        let partitioning = Partitioning::new(lake.spec.as_ref().unwrap(), &lake.schema.fields).unwrap();
        assert_eq!(partitioning.parse_folder(&folder), Some(vec![Some(expected)]), "{term}: {folder}");
        assert_eq!(
            partitioning.parse_folder(&lake.store(json!({"v": ["null", kind]}), &[0]).unwrap().folder),
            Some(vec![None])
        );
    }
}

#[test]
fn a_merged_file_has_the_rows_and_the_bounds_of_its_sources() {
    let fields =
        json!({"n": "long", "x": "double", "flag": "boolean", "tags": {"type": "array", "items": ["null", "string"]}});
    for seed in 0..20 {
        let (mut random, mut lake) = (fastrand::Rng::with_seed(seed), Lake::default());
        let mut numbers = Vec::new();
        let mut file = |random: &mut fastrand::Rng| {
            let row = |_| {
                numbers.push(random.i64(-1_000..1_000));
                let (x, tag) = (random.choice([1.5, f64::NAN]).unwrap(), bytes("t".repeat(random.usize(..90))));
                let tags = if random.bool() { [long(2), vec![0, 2], tag, vec![0]].concat() } else { vec![0] };
                let body = [long(numbers[numbers.len() - 1]), x.to_le_bytes().into(), vec![u8::from(x.is_nan())], tags]
                    .concat();
                lake.store(fields.clone(), &body).unwrap()
            };
            object(&Vec::from_iter((0..1 + seed % 9).map(row)), 2)
        };
        let files = [(); 5].map(|()| file(&mut random));
        let (mut merger, mut out, mut waiting) =
            (Merger::new(&Footer::parse(&files[0]).unwrap(), &lake.layout()), Vec::new(), Vec::new());
        for file in &files {
            for group in Footer::parse(file).unwrap().row_groups() {
                let content = file.slice(group.range().start as usize..group.range().end as usize);
                if random.u8(..4) > 0 {
                    waiting.push((group, content));
                    continue;
                }
                merger.merge(std::mem::take(&mut waiting), &mut out).unwrap();
                merger.copy(group, &mut out).unwrap();
                out.push(content);
            }
        }
        merger.merge(waiting, &mut out).unwrap();
        let columns = Vec::from_iter(merger.finish(&mut out).unwrap().columns());
        let rows = Vec::from_iter(files.iter().cloned().flat_map(parquet_rows));
        assert_eq!(parquet_rows(Bytes::from(out.concat())), rows, "seed {seed}");
        let ends = [numbers.iter().min(), numbers.iter().max()].map(|end| end.unwrap().to_le_bytes().to_vec());
        assert_eq!(columns[0].bounds, Some(ends));
        assert_eq!(columns[1].nans, Some(rows.iter().filter(|row| row["flag"] == true).count() as i64));
    }
}

#[test]
fn a_field_cannot_take_the_name_of_a_partition_or_of_its_renamed_column() {
    let (mut lake, date) = (Lake::partitioned(&["day(at)"]), logical("int", "date"));
    lake.row(json!({"at": date}), &[0]).unwrap();
    let refusal = lake.row(json!({"at": date, "at_day": "int"}), &[0, 0]).unwrap_err();
    assert!(refusal.contains("the name of the table's partition day(at)"), "{refusal}");
    lake.schema.fields[0].name = "time".into();
    let refusal = lake.row(json!({"at": date}), &[0]).unwrap_err();
    assert!(refusal.contains("rename it to time") && refusal.contains("add it to the table"), "{refusal}");
}

#[test]
fn branches_of_one_short_name_keep_their_columns_when_they_change_places() {
    let [a, b] = ["a", "b"].map(
        |space| json!({"type": "record", "name": format!("{space}.Event"), "fields": [{"name": "n", "type": "int"}]}),
    );
    let (mut lake, expected) = (Lake::default(), Ok(json!({"v": {"a_Event": null, "b_Event": {"n": 1}}})));
    assert_eq!(lake.row(json!({"v": [a, b]}), &[2, 2]), expected);
    assert_eq!(lake.row(json!({"v": [b, a]}), &[0, 2]), expected);
}

#[test]
fn only_a_misfit_that_would_change_a_type_cannot_add_columns() {
    let refusal = Lake::default().row(json!({"id": logical("string", "uuid")}), &bytes("none")).unwrap_err();
    assert!(refusal.contains("outside the range of its column"), "{refusal}");

    let proto = r#"syntax = "proto3"; message Row { enum Kind { A = 0; } Kind kind = 1; }"#;
    let layout = Layout { value_format: InputFormat::Protobuf, ..Lake::default().layout() };
    let format = Format::new(&layout, &registry(InputFormat::Protobuf, &[proto])).unwrap();
    assert_eq!(store(&format, &record(&framed(1, &[0, 8, 7]))).err().unwrap(), "wait");
    assert_eq!(format.lacking_columns().unwrap()[0].kind, Type::String);
}
