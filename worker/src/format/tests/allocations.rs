//! Counts what each thread of the tests allocates.

use std::alloc::{GlobalAlloc, Layout as Allocation, System};
use std::cell::Cell;

use super::avro::{EVERYTHING, order};
use super::protobuf::{AN_EVENT, EVENT};
use super::*;

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    static CALLS: Cell<u64> = const { Cell::new(0) };
    static HELD: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
}

fn note(bytes: isize) {
    CALLS.set(CALLS.get() + 1);
    HELD.set(HELD.get() + bytes);
    PEAK.set(PEAK.get().max(HELD.get()));
}

#[allow(unsafe_code)]
// SAFETY: every call is passed on unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Allocation) -> *mut u8 {
        note(layout.size() as isize);
        // SAFETY: the caller has kept the contract of this same method.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Allocation) {
        note(-(layout.size() as isize));
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Allocation, size: usize) -> *mut u8 {
        note(size as isize - layout.size() as isize);
        // SAFETY: as above.
        unsafe { System.realloc(pointer, layout, size) }
    }
}

/// The most that `work` holds at once.
pub fn peak_bytes(work: impl FnOnce()) -> usize {
    HELD.set(0);
    PEAK.set(0);
    work();
    PEAK.get() as usize
}

#[test]
fn a_good_record_allocates_nothing() {
    let text = b"{\"m\":{\"b\":1,\"a\":2},\n\"state\":\"a\\/b\",\"at\":\"2024-03-15T10:00:00Z\"}";
    let (time, field) = (json!({"time": {"pattern": "HH"}}), json!({"field": {"path": "state"}}));
    let fields = json!({"drop": ["day"], "add": [{"name": "_key", "from": "Key"}]});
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
