use crate::avro::tests::{EVERYTHING, order};
use crate::protobuf::tests::{AN_EVENT, EVENT};
use crate::testing::allocations::CALLS;
use crate::testing::*;

#[test]
fn a_good_record_allocates_nothing() {
    let text = b"{\"m\":{\"b\":1,\"a\":2},\n\"state\":\"a\\/b\",\"at\":\"2024-03-15T10:00:00Z\"}";
    let (time, field) = (json!({"time": {"pattern": "HH"}}), json!({"field": {"path": "state"}}));
    let fields = json!({"drop": ["day", "m.b", "tags.a[]", "part.b"], "add": [{"name": "_key", "from": "Key"}]});
    let columns = json!([{"name": "at", "type": "timestamp"}, {"name": "m", "type": "map<string,int>"}]);
    for mut output in ["Json", "Parquet"]
        .into_iter()
        .flat_map(|name| [json!({"format": name}), json!({"format": name, "fields": fields, "envelope": {}})])
    {
        let spec =
            |output: &Value| json!({"output": output, "partitionBy": [time, field, {"keyHash": {"buckets": 3}}]});
        let mut cases = vec![
            (typed(InputFormat::Avro, &[EVERYTHING], spec(&output)), order()),
            (typed(InputFormat::Protobuf, &[EVENT], spec(&output)), AN_EVENT.to_vec()),
        ];
        if output["format"] == "Parquet" {
            output["columns"] = columns.clone();
        }
        cases.push((format(spec(&output)), text.to_vec()));
        for (format, value) in cases {
            let mut decoder = format.decoder("t", 0, 0);
            let mut calls = |offset: i64| {
                let before = CALLS.get();
                let record =
                    Record { offset, timestamp_ms: Some(CLOCK_MS + offset), key: Some(b"k"), ..record(&value) };
                assert!(matches!(decoder.decode(&record), Verdict::Store { .. }));
                CALLS.get() - before
            };
            assert!(calls(1) > 0 && calls(2) == 0, "{output} from {:?}", format.layout.value_format);
        }
    }
}
