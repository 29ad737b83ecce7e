use s3sink_format::table::{ColumnSummary, Scalar, TableSchema};
use serde_json::{Value, json};

use super::statistics::cut_bounds;
use super::*;

fn layout(types: &[&str]) -> ManifestLayout {
    let column =
        |(id, kind): (i32, &&str)| json!({"id": id, "name": format!("{id}.é"), "required": false, "type": kind});
    let field =
        |id: i32| json!({"name": format!("{id}.é"), "transform": "identity", "source-id": id, "field-id": 999 + id});
    let schema: TableSchema =
        serde_json::from_value(json!({"type": "struct", "fields": (1..).zip(types).map(column).collect::<Value>()}))
            .unwrap();
    let spec =
        serde_json::from_value(json!({"fields": (1..=types.len() as i32).map(field).collect::<Value>()})).unwrap();
    ManifestLayout::new(&schema, &spec).unwrap()
}

fn file(partition: Vec<Option<Scalar<'static>>>) -> DataFile {
    DataFile {
        path: "s3://lake/t/data/é.parquet".into(),
        format: "PARQUET".into(),
        partition,
        rows: 3,
        bytes: 900,
        counts: [vec![(1, 70), (2, 5)], vec![(1, 3)], vec![(1, 0)], vec![]],
        bounds: [vec![(1, vec![0])], vec![(1, vec![0xFF, 1])]],
        key_metadata: None,
        split_offsets: Some(vec![4]),
        sort_order_id: Some(0),
    }
}

fn written(layout: &ManifestLayout, entries: &[Entry]) -> (Manifest, Vec<u8>) {
    let mut writer = ManifestWriter::new(layout);
    entries.iter().for_each(|entry| writer.add(entry).unwrap());
    let (manifest, bytes) = writer.finish("m.avro".into());
    (Manifest { snapshot_id: 77, sequence_number: 9, ..manifest }, bytes)
}

#[test]
fn entries_of_every_partition_type_are_read_back_with_what_they_inherit() {
    let bytes = |bytes: &[u8]| Scalar::Bytes(bytes.to_vec().into());
    let (types, values): (Vec<_>, Vec<_>) = [
        ("boolean", Scalar::Boolean(true)),
        ("int", Scalar::Long(-5)),
        ("long", Scalar::Long(i64::MIN)),
        ("float", Scalar::Double(0.5)),
        ("double", Scalar::Double(1e300)),
        ("decimal(9, 2)", Scalar::Decimal(-1_420)),
        ("decimal(38, 0)", Scalar::Decimal(10_i128.pow(38) - 1)),
        ("date", Scalar::Long(-1)),
        ("time", Scalar::Long(1)),
        ("timestamptz", Scalar::Long(1 << 50)),
        ("string", bytes("é".as_bytes())),
        ("uuid", bytes(&[7; 16])),
        ("fixed[3]", bytes(&[0, 1, 2])),
        ("binary", bytes(&[])),
    ]
    .into_iter()
    .map(|(kind, value)| (kind, Some(value)))
    .unzip();
    let new = Entry::added(file(values));
    let old = Entry {
        status: Status::Existing,
        snapshot_id: Some(5),
        sequence_number: Some(2),
        file_sequence_number: Some(3),
        file: file(vec![None; types.len()]),
    };
    // Enough for several blocks.
    let entries = Vec::from_iter([new.clone(), old.clone()].into_iter().cycle().take(6_000));
    let (manifest, bytes) = written(&layout(&types), &entries);
    assert_eq!(
        (manifest.files, manifest.rows, manifest.min_sequence_number),
        ([3_000, 3_000, 0], [9_000, 9_000, 0], 2)
    );

    let inherited = Entry { snapshot_id: Some(77), sequence_number: Some(9), file_sequence_number: Some(9), ..new };
    let read = Vec::from_iter(read_entries(&bytes, &manifest).unwrap().map(Result::unwrap));
    assert!(read.len() == 6_000 && read.chunks(2).all(|pair| pair == [inherited.clone(), old.clone()]));
}

#[test]
fn a_list_has_each_partitions_range_without_nulls_and_nans() {
    let entries =
        [Some(0.0), Some(f64::NAN), None, Some(-0.0)].map(|value| Entry::added(file(vec![value.map(Scalar::Double)])));
    let (manifest, _) = written(&layout(&["float"]), &entries);
    let summary = &manifest.partitions.as_ref().unwrap()[0];
    assert_eq!((summary.has_null, summary.has_nan), (true, Some(true)));
    assert_eq!(summary.bounds, [-0.0_f32, 0.0].map(|bound| Some(bound.to_le_bytes().into())));
    let manifests = [manifest, Manifest { has_deletes: true, key_metadata: Some(vec![1]), ..Manifest::default() }];
    assert_eq!(read_list(&write_list(&manifests, 77, None, 9)).unwrap(), manifests);
}

#[test]
fn a_partition_of_another_type_is_refused() {
    let layout = layout(&["fixed[2]"]);
    for partition in [vec![], vec![Some(Scalar::Long(1))], vec![Some(Scalar::Bytes(vec![1].into()))]] {
        assert!(ManifestWriter::new(&layout).add(&Entry::added(file(partition))).is_err());
    }
}

#[test]
fn a_damaged_file_never_panics() {
    let (manifest, whole) = written(&layout(&["string"]), &[Entry::added(file(vec![None]))]);
    let (mut random, mut refused) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..2_000 {
        let mut bytes = whole.clone();
        let at = bytes.len() - 1 - random.usize(..if random.clone().bool() { 150 } else { bytes.len() });
        if random.bool() {
            bytes.truncate(at)
        } else {
            bytes[at] = random.u8(..)
        }
        let read = read_entries(&bytes, &manifest).and_then(|entries| entries.collect::<Result<Vec<_>, _>>());
        refused += usize::from(read.is_err());
    }
    assert!(refused > 1_000, "{refused}");
}

#[test]
fn a_cut_bound_is_still_a_bound() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5_000 {
        let is_text = random.bool();
        let value: Vec<u8> = match is_text {
            true => {
                String::from_iter((0..random.usize(..5)).flat_map(|_| random.choice(['a', 'é', '\u{D7FF}', char::MAX])))
                    .into()
            }
            false => (0..random.usize(..5)).flat_map(|_| random.choice([0, 0xFE, 0xFF])).collect(),
        };
        let (id, path, bytes, is_repeated, values, nulls, nans) = Default::default();
        let bounds = Some([value.clone(), value.clone()]);
        let [lower, upper] = cut_bounds(
            ColumnSummary { id, path, bytes, is_repeated, values, nulls, nans, is_text, is_binary: true, bounds },
            2,
        );
        let greatest = if is_text { char::MAX.to_string().repeat(2).into() } else { vec![0xFF; 2] };
        assert!(
            lower.as_ref().unwrap() <= &value
                && upper.as_ref().map_or(value.starts_with(&greatest), |upper| *upper >= value),
            "{value:?}"
        );
        for bound in [lower, upper].into_iter().flatten() {
            assert!(if is_text { String::from_utf8(bound).unwrap().chars().count() } else { bound.len() } <= 2);
        }
    }
}
