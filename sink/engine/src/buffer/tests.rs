//! What a buffer holds on to.

use s3sink_format::record::{Chunk, Record};
use s3sink_ledger::{Declaration, Entry};
use s3sink_testkit::layout;
use serde_json::json;

use super::*;
use crate::limits::MIB;

const SCHEMAS: usize = 40;

/// Collects one record of each schema.
fn collect(plan: Option<ReplayPlan>) -> Buffer {
    let layout = layout(json!({"input": {"value": {"format": "ConnectJson"}}, "output": {"format": "Parquet"}}));
    let config = BatchConfig {
        format: Format::new(&layout, &s3sink_format::NoRegistry).unwrap(),
        layout,
        limits: Limits::new(256 * MIB, 1, 5 * MIB),
        spool: Spool::new(Box::new(tempfile::tempfile().unwrap()), 0, Spool::PAGE_BYTES),
        flush: FlushTriggers { object_bytes: 1 << 30, ..FlushTriggers::NONE },
        dead_letter_offsets: Vec::new(),
        forwards_dead_letters: false,
    };
    let mut chunk = Chunk::default();
    for offset in 0..SCHEMAS as i64 {
        let fields = json!([{"field": format!("column_{offset}"), "type": "int32", "optional": true}]);
        let value = json!({"schema": {"type": "struct", "fields": fields}, "payload": {}}).to_string();
        chunk.push(&Record { offset, value: Some(value.as_bytes()), ..Record::default() });
    }
    let mut buffer =
        Buffer::new(config.into(), LedgerName { topic: "t".into(), partition: Some(0) }, "".into(), 0, plan);
    let run = Run { partition: 0, chunks: [chunk].into(), from: Offset::ZERO };
    assert_eq!(buffer.collect(vec![run], 1).unwrap().runs[0].position.0, SCHEMAS as i64);
    buffer
}

#[test]
fn a_pass_of_a_replay_keeps_only_the_schemas_of_its_own_objects_and_still_counts_strays() {
    let mut objects = serde_json::to_value(DeclaredObjects(Some(&collect(None)))).unwrap();
    objects.as_array_mut().unwrap().pop();
    let entry = json!({
        "version": 1, "number": 0, "token": "", "groupId": "", "kind": "records",
        "start": 0, "end": SCHEMAS, "clockMs": 0, "objects": objects,
    });
    let entry: Entry = serde_json::from_str(&entry.to_string()).unwrap();

    let pass = collect(Some(ReplayPlan::new(Declaration::of_partition(entry, 0).into(), &[3, 4])));
    assert_eq!(pass.replayed_objects().collect::<Vec<_>>(), [(3, 1), (4, 1)]);
    assert_eq!((pass.file_types[1..].len(), pass.counts.strays), (2, 1));
}
