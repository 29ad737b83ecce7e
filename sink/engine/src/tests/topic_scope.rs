//! Batches that partitions share, and the markers of complete periods.

use s3sink_api::report::Holdup;
use s3sink_ledger::Declaration;

use super::*;

const HOUR_MS: i64 = 3_600_000;

fn hourly(partitions: i32) -> World {
    let spec = json!({
        "partitionBy": [{"time": {"pattern": "yyyy-MM-dd/HH"}}],
        "flush": {"scope": "Topic", "interval": "1m"},
        "markers": {"grace": "5m"},
    });
    let mut world = World::unstarted(spec, partitions);
    (world.now.wall_ms, world.log.end) = (10 * HOUR_MS, Offset(0));
    world.restart();
    world
}

impl World {
    /// The logs are all as long as the longest.
    fn deliver(&mut self, partition: i32, timestamp_ms: i64, value: &str) {
        let (stream, offset) = self.streams.get_mut(&partition).expect("the partition is read");
        let (stream, mut chunk) = (*stream, Chunk::default());
        chunk.push(&Record {
            offset: *offset,
            timestamp_ms: Some(timestamp_ms),
            value: Some(value.as_bytes()),
            ..Record::default()
        });
        *offset += 1;
        self.log.end = self.log.end.max(Offset(*offset));
        self.tell(Event::Input(stream, Input::Records(chunk)));
    }

    /// Oldest first.
    fn topic_entries(&self) -> Vec<Declaration> {
        let files = self.files.iter().rev().filter(|(key, _)| key.contains("/all/"));
        files.map(|(key, bytes)| Declaration::parse(key, bytes, None).unwrap()).collect()
    }

    fn marked_hours(&self) -> Vec<&str> {
        self.files
            .keys()
            .filter_map(|key| key.strip_prefix("topics/t/1970-01-01/")?.strip_suffix("/_SUCCESS"))
            .collect()
    }

    fn holdups(&self) -> Vec<Option<Holdup>> {
        self.engine.reports().map(|report| report.held_by).collect()
    }
}

#[test]
fn a_partition_that_looks_again_at_its_bad_record_does_not_close_the_others_batch() {
    let mut world = World::new(json!({"partitionBy": [], "flush": {"scope": "Topic"}}), 3, |_| false);
    for _ in 0..10 {
        [0, 2].into_iter().for_each(|partition| world.deliver(partition, 0, "{}"));
        world.deliver(1, 0, "{");
        world.wait(16_000);
    }
    assert_eq!(world.tokens.len(), 0);
    world.wait(8 * MINUTE_MS);
    assert_eq!(Vec::from_iter(world.tokens.keys()), ["topics/t/t+0+0000000000.json"]);
    let [start, batch] = &world.topic_entries()[..] else { panic!("{:?}", world.topic_entries()) };
    assert_eq!(start.contents.ranges.len(), 3);
    assert_eq!(Vec::from_iter(batch.contents.ranges.iter().map(|it| (it.partition, it.end.0))), [(0, 10), (2, 10)]);
}

#[test]
fn idle_partitions_get_every_hour_marked_on_time_with_two_entries_each() {
    let mut world = hourly(3);
    world.wait(65 * MINUTE_MS - 1_000);
    assert_eq!(world.marked_hours(), [""; 0]);
    let entries = world.topic_entries().len();
    world.wait(20_000);
    assert_eq!(world.marked_hours(), ["10"]);
    assert_eq!(world.topic_entries().len(), entries + 2);

    world.now.wall_ms += 3 * HOUR_MS;
    world.restart();
    world.wait(20_000);
    assert_eq!(world.marked_hours(), ["10", "11", "12", "13"], "the hours of an outage");
}

#[test]
fn a_backlog_and_an_open_transaction_hold_the_marker_and_are_told_apart() {
    let mut world = hourly(2);
    world.deliver(0, 10 * HOUR_MS, "{}");
    world.wait(70 * MINUTE_MS);
    assert_eq!((world.marked_hours().len(), world.holdups()), (0, vec![None, Some(Holdup::Backlog)]));

    world.tell(Event::Input(world.streams[&1].0, Input::Position(Offset(0), None)));
    world.wait(MINUTE_MS);
    assert_eq!((world.marked_hours().len(), world.holdups()), (0, vec![None, Some(Holdup::OpenTransaction)]));

    world.deliver(1, 10 * HOUR_MS, "{}");
    world.wait(59_000);
    assert_eq!(world.marked_hours().len(), 0, "the record is read, but not stored");
    world.wait(10_000);
    assert_eq!((world.marked_hours(), world.holdups()), (vec!["10"], vec![None, None]));
    assert_eq!(world.engine.totals().late_records, 0);
}

#[test]
fn the_hours_of_a_backlog_are_marked_when_it_is_done_and_later_records_of_them_are_late() {
    let mut world = World { log: LogState { end: Offset(4), ..hourly(1).log }, ..hourly(0) };
    world.partitions = 1;
    world.restart();
    [2, 3, 7].into_iter().for_each(|hour| world.deliver(0, hour * HOUR_MS + 1, "{}"));
    world.wait(2 * MINUTE_MS);
    assert_eq!((world.tokens.len(), world.marked_hours().len()), (3, 0));
    world.deliver(0, 2 * HOUR_MS, "{}");
    world.wait(2 * MINUTE_MS);
    assert_eq!((world.marked_hours(), world.engine.totals().late_records), (vec!["02", "03", "07"], 0));

    [3, 3, 10].into_iter().for_each(|hour| world.deliver(0, hour * HOUR_MS, "{}"));
    world.wait(2 * MINUTE_MS);
    assert_eq!((world.tokens.len(), world.engine.totals().late_records), (6, 2));
}

#[test]
fn positions_longer_than_the_first_read_are_found_without_the_objects() {
    let mut world = World::new(json!({"partitionBy": [], "flush": {"scope": "Topic"}}), 1_000, |_| false);
    assert_eq!(world.topic_entries().len(), 1);
    world.streams.clear();
    world.mishap = |request| {
        let is_whole_entry = matches!(request, Request::Store(StoreRequest::Read { key, .. }) if key.contains("/all/"));
        is_whole_entry.then(unavailable)
    };
    world.restart();
    assert_eq!((world.streams.len(), world.problems().len()), (1_000, 0));
}

#[test]
fn hours_that_hold_objects_from_before_markers_are_marked_when_complete_and_listed_no_more() {
    let mut world = World { partitions: 1, ..hourly(0) };
    for key in ["01/a", "01/b", "01/c", "04/a", "09/a", "12/a", "x/a"] {
        world.tokens.insert(format!("topics/t/1970-01-01/{key}"), "of an earlier spec".into());
    }
    world.mishap = |request| matches!(request, Request::Store(StoreRequest::ListAfter { .. })).then(unavailable);
    world.restart();
    world.wait(MINUTE_MS);
    assert_eq!((world.marked_hours().len(), world.problems()), (0, vec!["StoreUnavailable"]));

    world.mishap = |_| None;
    world.wait(3 * MINUTE_MS);
    assert_eq!((world.marked_hours(), world.problems().len()), (vec!["01", "04"], 0), "09 is within its grace");
    world.wait(2 * MINUTE_MS);
    assert_eq!(world.marked_hours(), ["01", "04", "09"]);

    world.mishap = |request| matches!(request, Request::Store(StoreRequest::ListAfter { .. })).then(unavailable);
    world.restart();
    world.wait(60 * MINUTE_MS);
    assert_eq!((world.marked_hours(), world.problems().len()), (vec!["01", "04", "09", "10"], 0));
}

#[test]
fn a_partition_with_a_backlog_does_not_fill_every_batch() {
    let mut world = World::new(json!({"partitionBy": [], "flush": {"scope": "Topic", "records": 2}}), 2, |_| false);
    for (partition, count) in [(0, 40), (1, 1)] {
        let mut chunk = Chunk::default();
        (0..count).for_each(|offset| chunk.push(&Record { offset, value: Some(b"{}"), ..Record::default() }));
        world.engine.apply(Event::Input(world.streams[&partition].0, Input::Records(chunk)), world.now);
    }
    world.settle();
    let has_second = |entry: &Declaration| entry.contents.range(1).is_some_and(|range| range.end == Offset(1));
    assert!(matches!(world.topic_entries().iter().position(has_second), Some(1 | 2)));
}

#[test]
fn the_ledger_of_an_idle_topic_with_markers_is_pruned() {
    let mut world = World { partitions: 1, ..hourly(0) };
    world.sink.spec.s3.state_retention = serde_json::from_value(json!("2d")).unwrap();
    world.restart();
    world.wait(8 * 60 * MINUTE_MS);
    assert_eq!((world.tokens.len(), world.prunings.len()), (0, 2));
}

#[test]
fn under_load_a_marker_waits_for_one_flush_at_most() {
    for phase_ms in [0, 2 * MINUTE_MS, 4 * MINUTE_MS + 55_000, 5 * MINUTE_MS + 5_000] {
        let mut world = World { partitions: 2, ..hourly(0) };
        world.sink.spec.flush.interval = serde_json::from_value(json!("10m")).unwrap();
        world.restart();
        world.wait(phase_ms);
        while world.now.wall_ms < 11 * HOUR_MS + (15 * MINUTE_MS + 25_000) as i64 {
            (0..2).for_each(|partition| world.deliver(partition, world.now.wall_ms, "{}"));
            world.wait(5_000);
        }
        assert_eq!(world.marked_hours(), ["10"], "{phase_ms}");
    }
}

#[test]
fn earlier_hours_are_marked_soon_when_markers_are_turned_on_for_an_idle_topic() {
    let mut world = World { partitions: 2, ..hourly(0) };
    world.now.wall_ms += 20 * MINUTE_MS as i64;
    let markers = world.sink.spec.markers.take();
    world.restart();
    for _ in 0..2 {
        (0..2).for_each(|partition| world.deliver(partition, 7 * HOUR_MS, "{}"));
        world.wait(2 * MINUTE_MS);
    }
    world.sink.spec.markers = markers;
    world.restart();
    world.wait(30_000);
    assert_eq!(world.marked_hours(), ["07"]);
}

#[test]
fn a_store_that_lists_the_same_page_again_is_reported() {
    let mut world = World { partitions: 1, ..hourly(0) };
    world.mishap = |request| {
        let Request::Store(StoreRequest::ListAfter { responder, .. }) = request else { return None };
        Some(Ok(responder.reply(vec!["topics/t/other".to_owned()])))
    };
    world.restart();
    world.wait(MINUTE_MS);
    assert_eq!(world.problems(), ["StoreRefused"]);
}

#[test]
fn a_busy_worker_leaves_gaps_for_the_owners_of_other_partitions_unless_it_is_leaving() {
    for (has_others, is_leaving, entries) in [(false, false, 2), (true, false, 1), (true, true, 2)] {
        let mut world = World::new(json!({"partitionBy": [], "flush": {"scope": "Topic", "records": 1}}), 2, |_| false);
        world.partitions -= i32::from(has_others);
        world.restart();
        world.wait(5_000);
        (0..2).for_each(|_| world.deliver(0, 0, "{}"));
        if is_leaving {
            world.tell(Event::Revoked { partitions: world.ids(), grace: Duration::from_secs(20) });
        }
        assert_eq!(world.tokens.len(), entries, "{has_others} {is_leaving}");
        world.wait(1_000);
        assert_eq!(world.tokens.len(), 2);
    }
}
