//! The Parquet encoder against the parquet crate's reader, on generated schemas and values.

use bytes::Bytes;
use fastrand::Rng;

use crate::testing::allocations::peak_bytes;
use crate::testing::objects::*;
use crate::testing::*;

#[derive(Clone)]
enum Type {
    Boolean,
    Long,
    Text,
    Array(Box<Type>),
    Map(Box<Type>),
    Struct(Vec<Type>),
}

impl Type {
    fn random(rng: &mut Rng, depth: u32) -> Self {
        match rng.u32(..if depth == 0 { 3 } else { 7 }) {
            0 => Self::Boolean,
            1 => Self::Long,
            2 => Self::Text,
            3 => Self::Array(Self::random(rng, depth - 1).into()),
            4 => Self::Map(Self::random(rng, depth - 1).into()),
            _ => Self::Struct((0..rng.u32(1..4)).map(|_| Self::random(rng, depth - 1)).collect()),
        }
    }

    fn ddl(&self) -> String {
        match self {
            Self::Boolean => "boolean".into(),
            Self::Long => "bigint".into(),
            Self::Text => "string".into(),
            Self::Array(items) => format!("array<{}>", items.ddl()),
            Self::Map(values) => format!("map<string,{}>", values.ddl()),
            Self::Struct(fields) => {
                let fields: Vec<_> =
                    fields.iter().enumerate().map(|(index, field)| format!("f{index}:{}", field.ddl())).collect();
                format!("struct<{}>", fields.join(","))
            }
        }
    }

    fn value(&self, rng: &mut Rng, distinct: u64, nulls: f32) -> Value {
        let count = rng.choice([0, 1, 1, 2, 2, 3, 9]).unwrap();
        match self {
            _ if rng.f32() < nulls => Value::Null,
            Self::Boolean => json!(rng.u64(..distinct).is_multiple_of(2)),
            Self::Long => json!(rng.u64(..distinct) as i64),
            Self::Text => json!("é".repeat(rng.u64(..distinct) as usize % 70) + &rng.u64(..distinct).to_string()),
            Self::Array(items) => (0..count).map(|_| items.value(rng, distinct, nulls)).collect(),
            Self::Map(values) => {
                (0..count).map(|index| (index.to_string(), values.value(rng, distinct, nulls))).collect()
            }
            Self::Struct(fields) => fields
                .iter()
                .enumerate()
                .map(|(index, field)| (format!("f{index}"), field.value(rng, distinct, nulls)))
                .collect(),
        }
    }
}

fn rows_of(ddl: &str, compression: &str, values: &[Value]) -> Vec<Stored> {
    let format = format(
        json!({"output": {"format": "Parquet", "compression": compression, "columns": [{"name": "a", "type": ddl}]}}),
    );
    let mut decoder = format.decoder("t", 0, 0);
    values.iter().map(|value| stored(decoder.decode(&record(&value.to_string()))).unwrap()).collect()
}

#[test]
fn nested_values_come_back_as_they_went_in() {
    for seed in 0..fuzz::rounds() / 100 {
        let mut rng = Rng::with_seed(seed);
        let column = Type::random(&mut rng, 4);
        let (distinct, nulls) =
            (rng.choice([1, 3, 300, u64::MAX]).unwrap(), rng.choice([0.0, 0.02, 0.3, 0.98]).unwrap());
        let values: Vec<_> =
            (0..rng.u32(1..200)).map(|_| json!({"a": column.value(&mut rng, distinct, nulls)})).collect();
        let rows = rows_of(&column.ddl(), rng.choice(["None", "Snappy", "Gzip", "Zstd"]).unwrap(), &values);
        assert!(parquet_rows(object(&rows, rng.usize(1..100))) == values, "seed {seed}");
    }
}

#[test]
fn threads_that_share_the_columns_write_the_file_that_one_writes() {
    let fields = r#"[{"name": "null", "type": "null"}, {"name": "flag", "type": "boolean"}, {"name": "int", "type": "int"},
        {"name": "float", "type": "float"}, {"name": "double", "type": "double"},
        {"name": "enum", "type": {"type": "enum", "name": "E", "symbols": ["A", "B"]}},
        {"name": "fixed", "type": {"type": "fixed", "name": "F", "size": 3}},
        {"name": "decimal", "type": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2}},
        {"name": "uuid", "type": {"type": "string", "logicalType": "uuid"}},
        {"name": "choice", "type": ["null", "long", "string"]}, {"name": "next", "type": ["null", "R"]}]"#;
    let schema = format!(r#"{{"type": "record", "name": "R", "fields": {fields}}}"#);
    let format = typed(InputFormat::Avro, &[&schema], json!({"output": {"format": "Parquet"}}));
    let datum =
        [&[1, 0x80, 1][..], &[7; 12], &[2], b"abc", &[4, 1, 2, 72], uuid::Uuid::max().to_string().as_bytes(), &[2, 6]]
            .concat();
    let every_leaf = framed(1, &[&datum[..], &[2], &datum, &[0]].concat());
    let mut cases = vec![vec![store(&format, &record(&every_leaf)).unwrap()]];
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let column = Type::Struct((0..3).map(|_| Type::random(&mut rng, 3)).collect());
        let values: Vec<_> = (0..200).map(|_| json!({"a": column.value(&mut rng, 300, 0.1)})).collect();
        cases.push(rows_of(&column.ddl(), "Snappy", &values));
    }
    for (case, rows) in cases.iter().enumerate() {
        let raw: Vec<u8> = rows.iter().flat_map(|stored| stored.row.clone()).collect();
        let copies = 70_000_usize.div_ceil(raw.len());
        let pieces = vec![(raw.repeat(copies), (rows.len() * copies) as u64); 6];
        let file = |threads: usize| {
            let (mut encoder, mut out) = (rows[0].file_type.encoder(), Vec::new());
            pieces.chunks(threads).for_each(|pieces| encoder.write_together(pieces.to_vec(), &mut out).unwrap());
            encoder.end_block(true, &mut out).unwrap();
            out.concat()
        };
        assert!(file(2 + case % 4) == file(1), "case {case}");
    }
}

#[test]
fn columns_come_back_across_pages_and_past_the_end_of_their_dictionaries() {
    let mut rng = Rng::with_seed(1);
    let row = |index: u32| {
        // Few values at first, so that the dictionary is kept, and then so many that it fills.
        let text = format!("{:040}", if index < 70_000 { index % 7 } else { index });
        let list = if index == 5 { (0..600_000).map(|item| item % 3).collect() } else { Vec::new() };
        json!({"a": {"text": text, "late": (index > 80_000).then_some(index % 5), "unique": rng.i64(..), "list": list}})
    };
    let values: Vec<_> = (0..110_000).map(row).collect();
    let rows = rows_of("struct<text:string,late:int,unique:bigint,list:array<int>>", "Snappy", &values);
    assert!(parquet_rows(object(&rows, 50_000)) == values);
}

#[test]
fn a_value_larger_than_a_page_may_come_anywhere_in_its_column() {
    let (large, small) = (json!("x".repeat(1 << 20)), json!("y"));
    for lists in [
        json!([[large], [small], null]),
        json!([null, [null, large], [large]]),
        json!([vec![&small; 100], [small, small, large, small], [small]]),
    ] {
        let values: Vec<_> = lists.as_array().unwrap().iter().map(|list| json!({"a": list})).collect();
        assert!(parquet_rows(object(&rows_of("array<string>", "Snappy", &values), 100)) == values);
    }
}

#[test]
fn statistics_bound_every_value() {
    let bounds = |ddl: &str, values: Value| {
        let values: Vec<_> = values.as_array().unwrap().iter().map(|value| json!({"a": value})).collect();
        let reader = reader(object(&rows_of(ddl, "None", &values), 100));
        let statistics = reader.metadata().row_group(0).column(0).statistics().unwrap().clone();
        let bounds = statistics.min_bytes_opt().zip(statistics.max_bytes_opt());
        (bounds.map(|(least, greatest)| [least.to_vec(), greatest.to_vec()]), statistics.null_count_opt().unwrap())
    };
    assert_eq!(
        bounds("int", json!([3, null, -256, 256])),
        (Some([-256, 256].map(|bound: i32| bound.to_le_bytes().into())), 1)
    );
    assert_eq!(bounds("decimal(4,2)", json!([0, -0.01, 2.56, -2.56])).0, Some([vec![0xFF, 0], vec![1, 0]]));
    assert_eq!(bounds("double", json!([0.5, -1.5])).0, Some([-1.5, 0.5].map(|bound: f64| bound.to_le_bytes().into())));
    assert_eq!(bounds("double", json!([0.5, "NaN"])).0, None);
    assert_eq!(bounds("string", json!([null, null])), (None, 2));
    assert_eq!(bounds("string", json!(["z", "é", "a"])).0, Some(["a".into(), "é".into()]));
    let long = ["a", "b"].map(|letter| letter.repeat(10) + &"é".repeat(100));
    assert_eq!(bounds("string", json!(long)).0, Some(["aaaaaaaaa".into(), "bbbbbbbbbc".into()]));
}

#[test]
fn a_block_of_32_mib_is_encoded_in_far_less() {
    for (columns, distinct) in [(8, u64::MAX), (40, 20_000), (400, u64::MAX)] {
        let mut rng = Rng::with_seed(1);
        let ddl = Type::Struct(vec![Type::Text; columns]).ddl();
        let file_type = rows_of(&ddl, "Zstd", &[json!({})]).remove(0).file_type;
        let (mut encoder, mut out, count) = (file_type.encoder(), Vec::new(), (1 << 20) / (columns * 66));
        let peak = peak_bytes(|| {
            for _ in 0..32 {
                let mut rows = Vec::with_capacity(1 << 20 | 1 << 16);
                for _ in 0..count {
                    rows.extend([crate::datum::PRESENT]);
                    (0..columns)
                        .for_each(|_| rows.extend_from_slice(format!("\x02\x7E{:63}", rng.u64(..distinct)).as_bytes()));
                }
                encoder.write(rows, count as u64, &mut out).unwrap();
            }
            encoder.end_block(false, &mut out).unwrap();
        });
        let working = peak - out.iter().map(Bytes::len).sum::<usize>();
        assert!(working < 14 << 20, "{working} bytes for {columns} columns");
        assert!(encoder.memory_bytes() < 1000 * columns);
    }
}

#[test]
fn floats_have_their_types_own_order_with_bounds_that_take_in_both_zeros() {
    use parquet::basic::{ColumnOrder, SortOrder};

    for ddl in ["float", "double"] {
        let reader = reader(object(&rows_of(ddl, "None", &[json!({"a": 0.0})]), 1));
        let metadata = reader.metadata();
        assert_eq!(
            metadata.file_metadata().column_orders().unwrap(),
            &[ColumnOrder::TYPE_DEFINED_ORDER(SortOrder::SIGNED)]
        );
        let statistics = metadata.row_group(0).column(0).statistics().unwrap();
        let signs =
            [statistics.min_bytes_opt(), statistics.max_bytes_opt()].map(|bound| *bound.unwrap().last().unwrap());
        assert_eq!(signs, [0x80, 0]);
    }
}
