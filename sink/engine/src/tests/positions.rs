//! Where a partition goes on when Kafka changes under it.

use super::*;

fn without_id() -> World {
    let mut world = World::unstarted(every(3), 1);
    world.log.topic_id = TopicId(TopicId::UNKNOWN.into());
    world.restart();
    world.feed(0, 3, 1);
    world
}

fn rename(world: &mut World, id: &str) {
    world.log.topic_id = TopicId(id.into());
    world.tell(Event::TopicsSeen([("t".into(), world.log.topic_id.clone())].into()));
    world.wait(15_000);
}

#[test]
fn a_ledger_goes_on_when_its_topic_is_given_an_id_and_ends_when_that_changes() {
    let mut world = without_id();
    rename(&mut world, "first");
    assert_eq!((world.streams[&0].1, world.jumps()), (3, vec![]));
    // An earlier release goes on from this commit, as it would not find the ledger.
    assert_eq!(world.log.committed, Some((Offset(3), "s3sink:1:first:2".into())));

    rename(&mut world, TopicId::UNKNOWN);
    world.feed(0, 6, 1);
    assert!(world.tokens.keys().map(|key| &key[key.len() - 7..]).eq(["00.json", "03.json"]), "{:?}", world.tokens);
    world.restart();
    assert_eq!(world.problems(), ["KafkaError"]);

    rename(&mut world, "second");
    assert_eq!(world.streams[&0].1, 0);
}

#[test]
fn without_that_guard_the_topic_is_read_again() {
    let _off = Guard::UnknownTopicId.switch_off();
    let mut world = without_id();
    rename(&mut world, "first");
    assert_eq!(world.streams[&0].1, 0);
}

#[test]
fn a_cut_that_was_seen_is_recorded_although_the_store_failed_and_the_log_has_grown_since() {
    for cut in [true, false] {
        let mut world = World::new(every(3), 1, |_| false);
        world.feed(0, 3, 1);
        world.mishap = |request| matches!(request, Request::Store(_)).then(unavailable);
        world.notify(Input::OutOfRange { cut });
        world.wait(MINUTE_MS);
        world.mishap = |_| None;
        world.wait(MINUTE_MS);
        assert_eq!(world.kinds(), [Kind::Start, Kind::Records, Kind::LogCut]);
        assert_eq!(world.stop().as_deref(), Some("LogTruncated"));
        let stop = world.engine.reports().next().unwrap().stopped;
        world.wait(MINUTE_MS);
        assert_eq!(world.engine.reports().next().unwrap().stopped, stop, "it is one stop, with one beginning");

        world.log.committed = Some((Offset(3), String::new()));
        world.wait(MINUTE_MS);
        assert_eq!((world.stop(), world.streams[&0].1), (None, 3));
    }
}

#[test]
fn an_offset_that_retention_took_is_no_cut() {
    let mut world = World::new(json!({"errors": {"onOffsetLoss": "Continue"}}), 1, |_| false);
    world.log.start = Offset(7);
    world.notify(Input::OutOfRange { cut: false });
    assert_eq!(
        (world.kinds(), world.engine.totals().records_lost["OffsetLoss"]),
        (vec![Kind::Start, Kind::OffsetLoss], 7)
    );
    world.restart();
    assert_eq!(world.jumps(), [(JumpReason::OffsetLoss, 0, 7)]);
}

#[test]
fn the_leader_epoch_at_the_ledgers_end_outlasts_the_worker_until_a_cut_is_recorded() {
    let mut world = World::new(every(3), 1, |_| false);
    for (leader_epoch, end) in [(4, 2), (5, 3), (6, 4)] {
        world.leader_epoch = Some(leader_epoch);
        world.feed(0, end, 1);
    }
    world.restart();
    assert_eq!((world.streams[&0].1, world.asked_epoch), (3, Some(5)));

    // A transaction's marker moves the position, and a clean handover does not.
    world.notify(Input::Position(Offset(4), Some(6)));
    world.wait(15_000);
    world.streams.get_mut(&0).unwrap().1 = 4;
    world.leader_epoch = Some(7);
    world.feed(0, 5, 1);
    world.tell(Event::Revoked { partitions: world.ids(), grace: Duration::from_secs(30) });
    world.restart();
    world.notify(Input::OutOfRange { cut: true });
    world.log.committed = Some((Offset(5), String::new()));
    world.wait(MINUTE_MS);
    let epochs: Vec<_> = world.entries().iter().map(|entry| (entry.kind, entry.leader_epoch)).collect();
    let read = [5, 6, 7].map(|epoch| (Kind::Records, Some(epoch)));
    let later = [(Kind::Release, Some(7)), (Kind::LogCut, None), (Kind::Moved, None)];
    assert_eq!((&epochs[1..4], &epochs[4..], world.asked_epoch), (&read[..], &later[..], None));
}

#[test]
fn a_replay_whose_log_ends_inside_its_entry_records_the_cut_and_what_is_missing() {
    let mut world = World::new(every(3), 1, is_put);
    world.feed(0, 3, 1);
    world.is_held = |_| false;
    world.restart();
    world.log.end = Offset(2);
    world.feed(0, 2, 1);
    world.notify(Input::Position(Offset(2), None));
    assert_eq!(world.kinds(), [Kind::Start, Kind::Records, Kind::LogCut]);
    assert_eq!((world.tokens.len(), world.engine.totals().records_lost["Shortfall"]), (0, 3));
}

#[test]
fn a_commit_in_a_newer_format_is_no_reset() {
    let mut world = World::new(every(3), 1, |_| false);
    world.log.committed = Some((Offset(9), "s3sink:2:something".into()));
    world.restart();
    assert_eq!((world.streams[&0].1, world.jumps()), (0, vec![]));
}

#[test]
fn what_a_deleted_topic_took_is_counted_once_also_after_the_partition_was_taken_away() {
    for is_taken_away in [false, true] {
        let mut world = World::new(every(3), 1, |_| false);
        world.feed(0, 5, 1);
        world.tell(Event::LogEnds([(world.ids().remove(0), Offset(8))].into()));
        world.mishap =
            |request| matches!(request, Request::Kafka(_)).then(|| Err(Fault::new(Reason::UnknownTopic, "injected")));
        if is_taken_away {
            world.tell(Event::Revoked { partitions: world.ids(), grace: Duration::ZERO });
        }
        world.tell(Event::TopicGone("t".into()));
        rename(&mut world, "second");
        assert_eq!(world.jumps(), [(JumpReason::TopicDeleted, 3, 8)]);
        assert_eq!(world.engine.totals().records_lost["TopicDeleted"], 5);
    }
}

#[test]
fn topics_of_one_name_in_two_clusters_share_a_prefix() {
    let mut world = World::new(every(3), 1, |_| false);
    world.feed(0, 3, 1);
    world.sink.spec.kafka.group_id = Some("elsewhere".into());
    (world.log.topic_id, world.log.committed) = (TopicId("other".into()), None);
    world.restart();
    world.feed(0, 3, 1);
    assert_eq!((world.stop(), world.tokens.len()), (None, 2));
}

#[test]
fn a_topic_that_could_not_be_seen_at_the_first_start_begins_by_that_time() {
    let mut world = World::unstarted(json!({"kafka": {"start": {"from": "Latest"}}}), 1);
    world.now.wall_ms = 1_234;
    world.mishap = |request| match request {
        Request::Kafka(KafkaRequest::Ends(responder)) => {
            let unseen = TopicEnds { topic_id: TopicId(TopicId::UNKNOWN.into()), ends: BTreeMap::new() };
            Some(Ok(responder.reply([("t".into(), unseen)].into())))
        }
        Request::Kafka(KafkaRequest::Start(_, StartAt::Time(1_234), responder)) => {
            Some(Ok(responder.reply([(0, Offset(7))].into())))
        }
        _ => None,
    };
    world.restart();
    assert_eq!(world.jumps(), [(JumpReason::Latest, 0, 7)]);
}

#[test]
fn a_newer_partition_whose_first_records_are_gone_says_so() {
    let mut world = World::unstarted(json!({"kafka": {"start": {"from": "Latest"}}}), 2);
    world.log.start = Offset(5);
    world.restart();
    assert_eq!((world.jumps(), world.stop()), (vec![(JumpReason::FirstRecord, 0, 5)], None));
}

#[test]
fn a_stop_that_finds_the_topic_gone_is_not_clean() {
    let mut world = World::new(every(3), 1, |_| false);
    world.feed(0, 2, 1);
    world.mishap =
        |request| matches!(request, Request::Kafka(_)).then(|| Err(Fault::new(Reason::UnknownTopic, "injected")));
    world.tell(Event::Revoked { partitions: world.ids(), grace: Duration::from_secs(20) });
    assert_eq!((world.engine.owned().count(), world.is_settled), (0, false));
}
