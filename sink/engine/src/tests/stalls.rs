//! No wait goes on in silence.

use super::*;

#[test]
fn a_request_that_is_never_answered_is_a_problem_and_at_last_a_restart() {
    let stalls: [fn(&Request) -> bool; 4] = [
        |request| matches!(request, Request::Kafka(KafkaRequest::Log(..))),
        |request| matches!(request, Request::Store(StoreRequest::FindFirst { .. })),
        |request| matches!(request, Request::Work(..)),
        is_put,
    ];
    for is_held in stalls {
        let mut world = World::new(every(3), 1, is_held);
        if !world.streams.is_empty() {
            world.feed(0, 3, 1);
        }
        world.wait(MINUTE_MS);
        assert_eq!(world.problems(), [""; 0]);
        world.wait(MINUTE_MS);
        assert_eq!((world.problems(), world.engine.is_stuck()), (vec!["NoProgress"], false));
        world.wait(3 * MINUTE_MS);
        assert!(world.engine.is_stuck());
    }
}

#[test]
fn a_busy_partition_does_not_hide_a_stalled_one() {
    let is_held = |request: &Request| matches!(request, Request::Store(StoreRequest::Put { target, .. }) if target.key.contains("t+0+"));
    let mut world = World::new(every(1), 2, is_held);
    world.feed(0, 1, 1);
    for minute in 1..=60 {
        world.feed(1, minute, 1);
        world.wait(MINUTE_MS);
        assert_eq!((world.problems().len(), world.engine.is_stuck()), (usize::from(minute >= 15), minute == 60));
    }
}

#[test]
fn neither_an_open_batch_nor_an_outage_is_a_stall() {
    let mut world = World::new(json!({"flush": {"interval": "1h"}}), 1, |_| false);
    world.feed(0, 1, 1);
    world.wait(30 * MINUTE_MS);
    assert_eq!(world.problems(), [""; 0]);

    world.mishap = |request| matches!(request, Request::Store(_)).then(unavailable);
    world.wait(120 * MINUTE_MS);
    assert_eq!((world.problems(), world.engine.is_stuck()), (vec!["StoreUnavailable"], false));
}

#[test]
fn a_first_start_that_fails_is_no_stall() {
    let mut world = World::unstarted(json!({"kafka": {"start": {"from": "Latest"}}}), 1);
    world.mishap = |request| {
        matches!(request, Request::Kafka(KafkaRequest::Ends(_)))
            .then(|| Err(Fault::new(Reason::KafkaError, "injected")))
    };
    world.restart();
    world.wait(10 * MINUTE_MS);
    assert_eq!(
        (world.problems(), world.engine.is_stuck(), world.engine.has_started()),
        (vec!["KafkaError"], false, false)
    );
}

#[test]
fn a_commit_that_is_never_answered_is_a_problem() {
    let mut world = World::new(every(1), 1, |request| matches!(request, Request::Kafka(KafkaRequest::Commit(..))));
    world.wait(2 * MINUTE_MS);
    assert_eq!((world.problems(), world.engine.is_stuck()), (vec!["NoProgress"], false));
}

#[test]
fn starting_over_again_and_again_is_a_problem_until_something_is_stored() {
    let mut world = World::new(every(1), 1, |_| false);
    world.mishap = |request| match request {
        Request::Store(StoreRequest::Put { responder, .. }) => {
            Some(Ok(responder.reply(PutOutcome::NotCreated(Found::Nothing))))
        }
        _ => None,
    };
    for _ in 0..12 {
        world.feed(0, 1, 1);
        world.wait(15_000);
    }
    assert_eq!(world.problems(), ["NoProgress"]);

    world.mishap = |_| None;
    world.feed(0, 1, 1);
    assert_eq!((world.problems().len(), world.tokens.len()), (0, 1));
}

#[test]
fn a_replay_that_gets_no_records_gives_up_its_permit() {
    let mut world = World::new(every(3), 1, is_put);
    world.feed(0, 3, 1);
    world.is_held = |_| false;
    world.restart();
    assert_eq!(world.engine.gauges().replays, 1);

    world.wait(2 * MINUTE_MS);
    assert_eq!((world.problems(), world.engine.gauges().replays), (vec!["NoProgress"], 0));
    world.wait(3 * MINUTE_MS);
    assert_eq!(world.engine.gauges().replays, 1, "the next one has no more patience");
    for _ in 0..60 {
        world.wait(MINUTE_MS);
        assert!(!world.engine.is_stuck());
    }
    world.feed(0, 3, 1);
    assert_eq!((world.problems().len(), world.tokens.len()), (0, 1));
}

#[test]
fn a_leaving_partition_declares_only_what_it_has_time_for() {
    for (grace_ms, objects) in [(100, 0), (1_000, 200)] {
        let mut world = World::new(json!({"partitionBy": [{"field": {"path": "tenant"}}]}), 1, |_| false);
        world.feed(0, 200, 200);
        world.tell(Event::Revoked { partitions: world.ids(), grace: Duration::from_millis(grace_ms) });
        let declared: usize = world.entries().iter().map(|entry| entry.objects.len()).sum();
        assert_eq!((declared, world.tokens.len(), world.engine.owned().count()), (objects, objects, 0));
        assert_eq!(world.entries().last().unwrap().end, Offset(objects as i64));
    }
}
