//! One buffer for several partitions.

use s3sink_ledger::{Contents, Kind, MAX_ENTRY_BYTES, Range};

use super::*;
use crate::flush::FlushReason;

const HOUR_MS: i64 = 3_600_000;

/// Offsets count from 10. Each record has a time and a value.
fn run(partition: i32, records: &[(i64, Option<&str>)]) -> Run {
    let mut chunk = Chunk::default();
    for (offset, &(time_ms, value)) in (10..).zip(records) {
        chunk.push(&Record {
            offset,
            timestamp_ms: Some(time_ms),
            value: value.map(str::as_bytes),
            ..Record::default()
        });
    }
    Run { partition, chunks: [chunk].into(), from: Offset(10) }
}

fn positions(collected: &Collected) -> Vec<(i32, i64)> {
    collected.runs.iter().map(|run| (run.partition, run.position.0)).collect()
}

#[test]
fn a_halt_ends_its_own_run_and_a_full_batch_ends_them_all() {
    let mut config = config(json!({"partitionBy": []}), &NoRegistry);
    config.flush.records = 3;
    let mut buffer = of_topic(&config.into(), None);
    let good = [(0, Some("1")); 3];
    let collected = buffer.collect(vec![run(7, &[good[0], (0, Some("{"))]), run(2, &good), run(4, &good)], 1).unwrap();
    assert_eq!((positions(&collected), collected.full), (vec![(7, 11), (2, 12), (4, 10)], Some(FlushReason::Records)));
    assert!(matches!(collected.runs[0].halt, Some(Halt::Stop(_))) && collected.runs[1].halt.is_none());
    let left = collected.runs.iter().map(|run| run.rest.iter().flat_map(Chunk::records).count());
    assert_eq!(left.collect::<Vec<_>>(), [1, 1, 3]);
    let [object] = &declared(&buffer)[..] else { panic!("the partitions share one object") };
    assert!(object.key.ends_with("/t+7+0000000010.json"), "{}", object.key);
    assert_eq!((object.partition, object.records), (Some(7), 3));
}

#[test]
fn the_time_span_counts_for_each_partition_by_itself() {
    let mut config = config(json!({"partitionBy": []}), &NoRegistry);
    config.flush.record_time_span_ms = Some(100);
    let mut buffer = of_topic(&config.into(), None);
    let at = |time_ms| (time_ms, Some("1"));
    let runs = vec![run(0, &[at(0), at(99)]), run(1, &[at(500), at(599), at(600)]), run(2, &[at(0)])];
    let collected = buffer.collect(runs, 1).unwrap();
    assert_eq!((positions(&collected), collected.full), (vec![(0, 12), (1, 12), (2, 10)], Some(FlushReason::TimeSpan)));
}

#[test]
fn only_objects_of_values_in_time_folders_have_a_time_and_dead_letters_stay_with_their_partition() {
    let spec = json!({
        "partitionBy": [{"time": {"pattern": "yyyy-MM-dd-HH"}}],
        "output": {"dialect": "Connect", "sideFiles": {"keys": "Json"}},
        "errors": {"onBadRecord": "DeadLetter", "onTombstone": "Write"},
    });
    let mut buffer = of_topic(&config(spec, &NoRegistry).into(), None);
    let keyed = |run: Run| {
        let mut chunk = Chunk::default();
        run.chunks[0].records().for_each(|record| chunk.push(&Record { key: Some(b"1"), ..record }));
        Run { chunks: [chunk].into(), ..run }
    };
    let runs = [
        run(3, &[(5, Some("1")), (6, Some("{")), (7, None)]),
        run(1, &[(HOUR_MS, Some("{")), (HOUR_MS + 1, Some("1")), (2, Some("1"))]),
    ];
    buffer.collect(runs.map(keyed).into(), 1).unwrap();
    assert_eq!(buffer.summary().objects, 6);
    assert_eq!(buffer.object_times().collect::<Vec<_>>(), [(5, 2), (HOUR_MS + 1, 1)]);
    assert_eq!([1, 2, 3].map(|partition| buffer.dead_letters(partition)), [&[Offset(10)][..], &[], &[Offset(11)]]);
}

#[test]
fn a_replay_goes_by_the_range_of_each_partition() {
    let mut config = config(json!({"partitionBy": []}), &NoRegistry);
    config.dead_letter_offsets = vec![(PartitionId { topic: "t".into(), index: 1 }, Offset(10))];
    let config = Arc::new(config);
    let good = [(0, Some("1")); 3];
    let mut first = of_topic(&config, None);
    first.collect(vec![run(0, &good[..1]), run(1, &good[..2])], 1).unwrap();

    let range = |partition, end| {
        let letters = first.dead_letters(partition).to_vec();
        let (start, end) = (Offset(10), Offset(end));
        Range { partition, kind: Kind::Records, start, end, dead_letters: letters.clone(), listed: letters }
    };
    let (ranges, objects) = (vec![range(0, 11), range(1, 12)], declared(&first));
    let contents =
        Contents { clock_ms: 0, ranges, layout: None, layout_version: None, skipped: 0, shortfall: None, objects };
    let plan = ReplayPlan::new(Declaration { standing: Default::default(), contents }.into(), &[0, 1]);
    let mut replay = of_topic(&super::config(json!({"partitionBy": []}), &NoRegistry).into(), Some(plan));
    let collected = replay.collect(vec![run(2, &good), run(1, &good), run(0, &good)], 1).unwrap();
    assert_eq!(positions(&collected), [(2, 10), (1, 12), (0, 11)]);
    assert!(collected.runs.iter().all(|run| matches!(run.halt, Some(Halt::End))));
    assert_eq!([0, 1].map(|object| replay.plan().unwrap().likeness(object)), [Likeness::Same; 2]);
}

#[test]
fn the_largest_batch_leaves_room_for_positions_and_ranges() {
    let spec = json!({"partitionBy": [{"field": {"path": "a"}}], "errors": {"onBadRecord": "DeadLetter"}});
    let mut buffer = of_topic(&config(spec, &NoRegistry).into(), None);
    let mut offset = i64::MAX / 2;
    let mut take = |value: String| {
        let mut chunk = Chunk::default();
        offset += 1;
        chunk.push(&Record { offset, value: Some(value.as_bytes()), ..Record::default() });
        buffer.collect(vec![Run { partition: i32::MAX, chunks: [chunk].into(), from: Offset(offset) }], 1).unwrap().full
    };
    assert!((0..99_999).all(|_| take("{".into()).is_none()));
    assert_eq!((0..).find_map(|folder| take(format!(r#"{{"a":"{folder:0200}"}}"#))), Some(FlushReason::Limit));
    let bytes = serde_json::to_vec(&(DeclaredObjects(Some(&buffer)), buffer.dead_letters(i32::MAX))).unwrap().len();
    assert!(bytes <= buffer.summary().entry_bytes && bytes + 4 * MIB < MAX_ENTRY_BYTES / 8 * 7, "{bytes}");
}
