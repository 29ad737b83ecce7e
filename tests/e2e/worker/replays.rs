//! A declared batch is finished with the very records that were declared, or not at all.

use s3sink_tests::command::run;
use s3sink_tests::{Record, Registry, Sink, Topic, Worker, wait};
use serde_json::{Value, json};

use super::verify::{DEEP, assert_verdict};
use super::{
    assert_lost, assert_mentions, by_tenant, cut_below_an_unpublished_head, drain, every, fixture, leave_declared,
    of_tenants,
};

/// Starts a worker, which must stop its partition and write no object.
#[track_caller]
fn assert_stops(sink: &Sink, topic: &Topic, reason: &str) -> String {
    let (objects, worker) = (sink.objects(topic), Worker::start(sink));
    let status = worker.wait("the partition to stop or get through", |status| {
        status.stops().count() > 0 || status.partition(0).is_some_and(|owned| owned.stored >= Some(topic.sent() as i64))
    });
    assert_eq!(sink.objects(topic), objects, "{}", sink.audit(topic));
    let stop = status.stops().next().unwrap_or_else(|| panic!("it went on: {}", sink.audit(topic)));
    assert_eq!(stop.reason, reason, "{}", stop.message);
    worker.terminate();
    stop.message.clone()
}

#[test]
fn a_log_cut_below_an_unpublished_head_stays_stopped_when_it_has_grown_again() {
    let (topic, sink) = fixture("cut-head", 1, json!({"errors": {"onOffsetLoss": "Continue"}}));
    cut_below_an_unpublished_head(&sink, &topic);
    let worker = Worker::start(&sink);
    assert_mentions(&worker.wait_stop("LogTruncated").message, &["20"]);
    worker.terminate();

    topic.send_numbered(15);
    assert_stops(&sink, &topic, "LogTruncated");
    let head = sink.head(&topic, 0);
    assert_eq!((&head["kind"], &head["shortfall"]), (&json!("logCut"), &json!([{"object": 0, "records": 0}])));

    sink.group().reset(&topic, 0, 20);
    topic.expect_left_out(10..20);
    assert_eq!(drain(&sink, &topic).batches(), [(20, 5)]);
}

/// A batch for the hours 10, 11 and 12, of which a new rule for the time zone moves one record from 10 to 11.
fn declared_under_another_time_zone(published: &[&str]) -> (Topic, Sink) {
    let hours = json!([{"time": {"pattern": "HH", "timeZone": "Asia/Karachi", "source": "Record"}}]);
    let (topic, sink) = fixture("zone", 1, json!({"partitionBy": hours, "flush": every(5)}));
    let midnight_ms = "2024-01-01T00:00:00+05:00".parse::<jiff::Timestamp>().unwrap().as_millisecond();
    topic.send([(10, 10), (11, 10), (10, 40), (11, 20), (12, 10)].map(|(hour, minute)| {
        Record::numbered().timestamp_ms(midnight_ms + (hour * 60 + minute) * 60_000).in_folder(hour.to_string())
    }));
    leave_declared(&sink, &topic, |key| published.iter().any(|hour| key.contains(&format!("/{hour}/"))));
    set_time_zone(&sink, &topic, "Asia/Kolkata");
    (topic, sink)
}

fn set_time_zone(sink: &Sink, topic: &Topic, zone: &str) {
    sink.edit_head(topic, 0, |head| *head.pointer_mut("/layout/folders/0/time/timeZone").unwrap() = json!(zone));
}

fn a_record_that_changes_its_object_stops_the_replay(published: &[&str]) {
    let (topic, sink) = declared_under_another_time_zone(published);
    assert_mentions(&assert_stops(&sink, &topic, "ReplayMismatch"), &[&topic.name, "onOffsetLoss"]);

    set_time_zone(&sink, &topic, "Asia/Karachi");
    assert_eq!(drain(&sink, &topic).records, 5);
}

#[test]
fn a_record_that_moves_between_two_missing_objects_stops_the_replay() {
    a_record_that_changes_its_object_stops_the_replay(&[]);
}

#[test]
fn a_record_that_moves_to_a_published_object_is_not_taken_for_compacted() {
    a_record_that_changes_its_object_stops_the_replay(&["11"]);
}

#[test]
fn a_record_that_moves_from_a_published_object_is_not_stored_twice() {
    a_record_that_changes_its_object_stops_the_replay(&["10"]);
}

#[test]
fn told_to_continue_a_replay_leaves_out_the_objects_that_differ() {
    let (topic, sink) = declared_under_another_time_zone(&[]);
    let sink = sink.with(json!({"errors": {"onOffsetLoss": "Continue"}}));
    topic.expect_left_out(0..4);
    let worker = Worker::start(&sink);
    assert_eq!(sink.wait_exact(&topic).batches(), [(4, 1)]);
    assert_eq!(worker.wait_jumps("Shortfall"), [(0, 5)]);
    assert_lost(&worker, "Shortfall", 4);
    assert_eq!(sink.head(&topic, 0)["shortfall"], json!([{"object": 0, "records": 0}, {"object": 1, "records": 0}]));
}

/// A batch of two objects with three records each.
fn declared_and_edited(edit: impl FnOnce(&mut Value)) -> (Topic, Sink) {
    let (topic, sink) = fixture("edited", 1, json!({"partitionBy": by_tenant(), "flush": every(6)}));
    topic.send(of_tenants(2).take(6));
    leave_declared(&sink, &topic, |_| false);
    sink.edit_head(&topic, 0, edit);
    (topic, sink)
}

#[test]
fn records_that_trade_places_stop_the_replay_though_every_count_is_right() {
    let (topic, sink) = declared_and_edited(|head| {
        head["objects"][0]["folder"] = json!("tenant=t1");
        head["objects"][1]["folder"] = json!("tenant=t0");
    });
    assert_stops(&sink, &topic, "ReplayMismatch");
}

#[test]
fn a_layout_of_a_later_meaning_is_not_replayed() {
    let (topic, sink) = declared_and_edited(|head| head["layoutVersion"] = json!(999));
    assert_mentions(&assert_stops(&sink, &topic, "UnreadableLedger"), &["999"]);
}

#[test]
fn a_commit_with_the_number_of_the_head_but_not_its_end_proves_nothing() {
    let (topic, sink) = fixture("misnumbered", 1, json!({"flush": every(10)}));
    topic.send_numbered(10);
    let (group, worker) = (sink.group(), Worker::start(&super::mortal(&sink)));
    sink.wait_exact(&topic);
    worker.kill();
    sink.bucket.delete(&sink.key(&topic, 0, 0));
    group.commit(&topic, 0, 4, &group.note(&topic, 0));

    let worker = Worker::start(&sink);
    worker.wait_stored(0, 10);
    sink.audit(&topic).assert_exact();
    group.wait_committed(&topic, &[10]);
}

#[test]
fn replays_that_wait_for_the_registry_hold_up_no_other() {
    // More than can replay at once.
    const WAITING: u8 = 40;
    let registry = Registry::start(&[]);
    let request = |path: &str, option: &str, value: &str| {
        run(&["curl", "--silent", "--show-error", "--fail", option, value, &format!("{}/{path}", registry.url)]);
    };
    let schema = json!({"type": "record", "name": "R", "fields": [{"name": "n", "type": "int"}]});
    request("subjects/r/versions", "--data", &json!({"schema": schema.to_string()}).to_string());
    let spec = json!({"input": registry.input("Avro"), "errors": {"onBadRecord": "DeadLetter"}});
    let (topic, sink) = fixture("waiting", i32::from(WAITING) + 1, spec);
    topic.send((0..WAITING).map(|n| Record::raw([0, 0, 0, 0, 1, 2 * n]).stored_as(format!(r#"{{"n":{n}}}"#))));
    topic.send([Record::raw("needs no schema").dead_letter()]);
    leave_declared(&sink, &topic, |_| false);

    request("outage", "--request", "POST");
    let worker = Worker::start(&sink);
    worker.wait_problem("RegistryUnavailable");
    wait::until("the last partition's replay", || sink.dead_letters(&topic).len() == 1);
    assert_eq!(sink.objects(&topic), []);

    request("outage", "--request", "DELETE");
    sink.wait_exact(&topic);
    worker.wait_untroubled();
}

#[test]
fn a_record_that_is_listed_to_be_skipped_is_not_decoded() {
    let (topic, sink) = fixture("undecoded", 1, json!({}));
    let sink = sink.with(json!({"errors": {"skip": [{"topic": topic.name, "partition": 0, "offset": 1}]}}));
    topic.send([Record::numbered(), Record::raw(r#"{"n":"#).dead_letter(), Record::numbered()]);
    drain(&sink, &topic);
    // The decoder would have had a complaint of its own.
    assert_eq!(sink.dead_letters(&topic)[0]["cause"], "it is listed in errors.skip");
    assert_verdict(&sink, DEEP, 0, &["no findings"]);
}
