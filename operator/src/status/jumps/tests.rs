use JumpReason::{FirstRecord, GroupOffset, Latest, OffsetLoss, OffsetMoved, ResetIgnored, TopicDeleted};
use serde_json::json;

use super::*;
use crate::testing::{at, reporting};

const WEEK: i64 = 7 * 24 * 3600;

/// One that passes over ten offsets of `orders`.
fn jump(reason: JumpReason, partition: i32, second: i64) -> Jump {
    Jump { topic: "orders".into(), partition, reason, from: 10, to: 20, at: at(second) }
}

fn telling(jumps: &[Jump]) -> Worker {
    reporting(json!({"jumps": jumps}))
}

fn figures(items: &[JumpStatus]) -> Vec<(&str, i32, i64, i64)> {
    items.iter().map(|item| (item.reason.as_str(), item.partitions, item.offsets, item.time.as_second())).collect()
}

#[test]
fn there_is_one_item_for_each_reason_and_topic() {
    let nothing_left_out = Jump { to: 10, ..jump(Latest, 0, 1) };
    let backward = Jump { to: 3, ..jump(GroupOffset, 0, 2) };
    let workers = [
        telling(&[
            jump(OffsetMoved, 0, 5),
            jump(OffsetMoved, 1, 3),
            Jump { reason: FirstRecord, ..nothing_left_out.clone() },
            nothing_left_out,
        ]),
        telling(&[Jump { to: 15, ..jump(OffsetMoved, 1, 7) }, jump(ResetIgnored, 2, 9), backward]),
    ];
    let items = fold(&[], &workers, at(10));
    assert_eq!(figures(&items), [("OffsetMoved", 2, 15, 7), ("ResetIgnored", 1, 0, 9), ("GroupOffset", 1, 0, 2)]);
    let message = "Topic orders, partition 1 (one of 2, with 15 offsets in all): offsets 10 to 14 were passed over by \
                   moving the group's offset. If that was not meant, store them with a second sink while Kafka has them.";
    assert_eq!(items[0].message, message);
}

#[test]
fn a_rebalance_a_restart_a_suspension_or_an_older_worker_changes_nothing() {
    let (first, second) = (telling(&[jump(Latest, 0, 1)]), telling(&[jump(Latest, 1, 2)]));
    let items = fold(&[], &[first.clone(), second.clone()], at(10));
    assert_eq!(figures(&items), [("Latest", 2, 20, 2)]);
    let older = reporting(json!({"topics": {"orders": {"partitions": 1}}, "partitions": [{}], "load": {}}));
    let doubled = vec![second.clone(), first.clone(), second.clone()];
    for workers in [vec![first], vec![second], doubled, vec![telling(&[])], vec![older], vec![]] {
        assert_eq!(fold(&items, &workers, at(20)), items);
        assert_eq!(fold(&items, &workers, at(9 * WEEK)), items);
    }
}

#[test]
fn a_deleted_topic_is_shown_for_a_week_whether_its_worker_lives_or_not() {
    let workers = [Worker { is_leaving: true, ..telling(&[jump(TopicDeleted, 0, 0)]) }];
    let items = fold(&[], &workers, at(1));
    assert_eq!(figures(&items), [("TopicDeleted", 1, 10, 0)]);
    assert_eq!(fold(&items, &[], at(WEEK - 1)), items);
    assert_eq!(fold(&items, &[], at(WEEK)), []);
    assert_eq!(fold(&[], &workers, at(WEEK)), []);
}

#[test]
fn an_item_goes_once_it_is_a_week_old_and_its_topic_is_not_the_sinks() {
    let items = fold(&[], &[telling(&[jump(OffsetLoss, 0, 0)])], at(1));
    let workers = [reporting(json!({"topics": {"refunds": {"partitions": 1}}, "partitions": [{}], "load": {}}))];
    assert_eq!(fold(&items, &workers, at(WEEK - 1)), items);
    assert_eq!(fold(&items, &workers, at(WEEK)), []);
}

#[test]
fn twenty_are_listed_with_losses_first_and_then_the_newest() {
    let beginning = |number: i64| Jump { topic: format!("t{number}"), ..jump(Latest, 0, 100 + number) };
    let mut jumps: Vec<Jump> = (0..30).map(beginning).collect();
    jumps.extend([jump(JumpReason::UnknownLedger, 0, 2), jump(TopicDeleted, 0, 1)]);
    let items = fold(&[], &[telling(&jumps)], at(200));
    assert_eq!(items.len(), 20);
    assert_eq!(figures(&items[..3]), [("TopicDeleted", 1, 10, 1), ("UnknownLedger", 1, 10, 2), ("Latest", 1, 10, 129)]);
    assert_eq!(fold(&items, &[telling(&jumps[..5])], at(300)), items);

    let with_room = fold(&items, &[telling(&jumps)], at(WEEK + 200));
    assert_eq!(with_room[19].topic, "t11");
    assert!(news(&items, &with_room, at(WEEK + 200)).is_empty());
}

#[test]
fn each_occasion_is_news_once() {
    let mut items = Vec::new();
    let mut count_news = |jumps: &[Jump], now: i64| {
        let next = fold(&items, &[telling(jumps)], at(now));
        let count = news(&items, &next, at(now)).len();
        items = next;
        count
    };
    let jumps = [jump(OffsetLoss, 0, 0), jump(OffsetLoss, 1, 4), jump(OffsetLoss, 0, 600)];
    assert_eq!(count_news(&jumps[..1], 1), 1);
    assert_eq!(count_news(&jumps[..2], 6), 0, "another partition, for the same cause");
    assert_eq!(count_news(&[], 100), 0);
    assert_eq!(count_news(&jumps[..2], 200), 0);
    assert_eq!(count_news(&jumps[1..], 601), 1, "a later loss");
    assert_eq!(count_news(&jumps[1..], 700), 0);
}

#[test]
fn a_report_of_another_release_or_with_odd_figures_is_fit_for_the_status() {
    let odd = |partition: i32| {
        let at = "-000001-01-01T00:00:00Z";
        json!({"topic": "a", "partition": partition, "reason": "New", "from": i64::MIN, "to": i64::MAX, "at": at})
    };
    let no_topic = json!({"topic": "a".repeat(250), "reason": "Latest", "to": 1});
    let items = fold(&[], &[reporting(json!({"jumps": [odd(0), odd(1), no_topic]}))], at(0));
    assert_eq!(figures(&items), [("Other", 2, i64::MAX, 0)]);
}
