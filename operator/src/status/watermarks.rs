//! The watermarks that are overdue. One that keeps up is left out of the status, which would otherwise never rest.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use s3sink_api::S3SinkSpec;
use s3sink_api::spec::Scope;
use s3sink_api::status::OverdueWatermark;
use s3sink_api::watermark::{Obstacle, Watermark};

use crate::health::Cause;
use crate::observe::{self, Worker};

/// Beyond `flush.interval`: time to publish a batch, to ask Kafka, and for a rebalance.
const ALLOWANCE: Duration = Duration::from_secs(120);
/// A partition's new owner shows the ledger's old time until it has asked Kafka.
const SETTLING: Duration = Duration::from_secs(30);
/// A watermark that creeps through a backlog changes the status only at these steps.
const STEP_SECONDS: i64 = 300;
const MOST_LISTED: usize = 20;

#[derive(Debug, Default)]
pub struct WatermarkWatch {
    /// Since when each topic's watermark has been old or missing.
    since: BTreeMap<String, Timestamp>,
    /// The first of those that workers last reported.
    topics: Vec<String>,
}

impl WatermarkWatch {
    /// By topic. `listed` is what the status has, so that an operator that has just started does not wait again.
    pub fn overdue(
        &mut self,
        spec: &S3SinkSpec,
        workers: &[Worker],
        listed: &[OverdueWatermark],
        now: Timestamp,
    ) -> Vec<Watermark> {
        let has_watermarks = spec.scope() == Scope::Topic && !spec.suspend;
        let mut watermarks = if has_watermarks { self.present(spec, workers, listed) } else { Vec::new() };
        let is_older = |time: Timestamp, age: Duration| now.checked_sub(age).is_ok_and(|oldest| time < oldest);
        let longest = spec.flush.interval.duration() + ALLOWANCE;
        watermarks.retain(|watermark| watermark.through.is_none_or(|through| is_older(through, longest)));
        self.since =
            watermarks.iter().map(|it| (it.topic.clone(), self.since.get(&it.topic).copied().unwrap_or(now))).collect();
        watermarks.retain(|Watermark { topic, through, .. }| {
            is_older(self.since[topic], if through.is_some() { SETTLING } else { longest })
                || listed.iter().any(|item| item.topic == *topic)
        });
        watermarks
    }

    /// With no worker to say so, every topic that is known lacks an owner.
    fn present(&mut self, spec: &S3SinkSpec, workers: &[Worker], listed: &[OverdueWatermark]) -> Vec<Watermark> {
        if workers.iter().any(|worker| !worker.is_leaving && worker.summary().is_some()) {
            let watermarks = observe::watermarks(workers);
            self.topics = watermarks.iter().take(MOST_LISTED).map(|watermark| watermark.topic.clone()).collect();
            return watermarks;
        }
        let topics = spec.kafka.topics.iter().chain(&self.topics).chain(listed.iter().map(|item| &item.topic));
        let unowned = |topic: &String| Watermark {
            topic: topic.clone(),
            through: None,
            partition: 0,
            obstacle: Obstacle::NoOwner,
        };
        BTreeSet::from_iter(topics).into_iter().map(unowned).collect()
    }
}

pub fn listed(overdue: &[Watermark]) -> Vec<OverdueWatermark> {
    let round =
        |time: Timestamp| Timestamp::from_second(time.as_second() - time.as_second().rem_euclid(STEP_SECONDS)).ok();
    let item = |watermark: &Watermark| OverdueWatermark {
        topic: watermark.topic.clone(),
        through: watermark.through.and_then(round),
        partition: watermark.partition,
        reason: watermark.obstacle.to_string(),
    };
    overdue.iter().take(MOST_LISTED).map(item).collect()
}

/// That of the condition `WatermarkBehind`.
pub fn cause(overdue: &[Watermark]) -> Option<Cause> {
    let Watermark { topic, partition, obstacle, .. } = overdue.first()?;
    let others = if overdue.len() > 1 { format!(" (one of {})", overdue.len()) } else { String::new() };
    let fix = match obstacle {
        Obstacle::NoOwner => "See why a worker is missing, or is not in the group.",
        Obstacle::Stopped => "See status.stoppedPartitions.",
        Obstacle::Backlog => "If the backlog does not shrink, set sizing.autoscale or raise sizing.minTasks.",
        Obstacle::OpenTransaction => {
            "Have its producer commit or abort it; `kafka-transactions find-hanging` finds one that is left over."
        }
        Obstacle::Waiting => "`kubectl s3sink status` shows the problem.",
        Obstacle::NextFlush => "That is late, so see whether the store is slow.",
    };
    let predicate = obstacle.predicate();
    let message =
        format!("The watermark of topic {topic}{others} is behind, since partition {partition} {predicate}. {fix}");
    Some(Cause::new(&obstacle.to_string(), message))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{at, reporting, sink};

    fn spec(scope: &str) -> S3SinkSpec {
        sink(json!({"flush": {"scope": scope, "interval": "1m"}})).spec
    }

    /// One worker, which owns partition 0 of a topic with so many partitions.
    fn workers(partitions: i32, through: i64, held_by: Option<&str>) -> [Worker; 1] {
        let partition = json!({"topic": "orders", "through": at(through), "heldBy": held_by});
        [reporting(json!({"topics": {"orders": {"partitions": partitions}}, "partitions": [partition]}))]
    }

    /// What is overdue once the workers have said the same for long enough.
    fn lasting(scope: &str, workers: &[Worker], now: i64) -> Vec<Watermark> {
        let mut watch = WatermarkWatch::default();
        for early in [0, 30] {
            assert_eq!(watch.overdue(&spec(scope), workers, &[], at(now + early)), []);
        }
        watch.overdue(&spec(scope), workers, &[], at(now + 31))
    }

    #[test]
    fn a_watermark_that_keeps_up_changes_nothing() {
        let mut watch = WatermarkWatch::default();
        for now in (1_000..9_000).step_by(500) {
            assert_eq!(watch.overdue(&spec("Topic"), &workers(1, now - 180, Some("Backlog")), &[], at(now)), []);
        }
        assert_eq!(workers(1, 0, None)[0].report_state, workers(1, 99, Some("Backlog"))[0].report_state);
    }

    #[test]
    fn an_overdue_one_is_listed_with_its_cause_and_moves_in_steps() {
        let overdue = |scope, through| lasting(scope, &workers(1, through, Some("OpenTransaction")), 700);
        let expected = json!([{"topic": "orders", "through": at(300), "partition": 0, "reason": "OpenTransaction"}]);
        assert_eq!([300, 519].map(|through| json!(listed(&overdue("Topic", through)))), [expected.clone(), expected]);
        let Cause { reason, message } = cause(&overdue("Topic", 0)).unwrap();
        assert_eq!(reason, "OpenTransaction");
        assert!(
            message.starts_with("The watermark of topic orders is behind, since partition 0 has an open"),
            "{message}"
        );
        assert_eq!(overdue("Partition", 0), []);
    }

    #[test]
    fn a_topic_with_no_watermark_gets_as_long_and_stays_listed_under_a_new_operator() {
        let mut watch = WatermarkWatch::default();
        let mut pass =
            |partitions, now| listed(&watch.overdue(&spec("Topic"), &workers(partitions, now, None), &[], at(now)));
        assert_eq!([pass(2, 0), pass(1, 100), pass(2, 200), pass(2, 380)].concat(), []);
        let before = pass(2, 381);
        assert_eq!(json!(before), json!([{"topic": "orders", "partition": 1, "reason": "NoOwner"}]));
        let after = WatermarkWatch::default().overdue(&spec("Topic"), &workers(2, 400, None), &before, at(400));
        assert_eq!(listed(&after), before);
    }

    #[test]
    fn a_sink_whose_workers_are_all_gone_is_overdue_unless_it_is_suspended() {
        let (mut watch, mut spec) = (WatermarkWatch::default(), spec("Topic"));
        spec.kafka.topics.clear();
        assert_eq!(watch.overdue(&spec, &workers(1, 0, None), &[], at(0)), []);
        assert_eq!(watch.overdue(&spec, &[], &[], at(10)), []);
        let overdue = listed(&watch.overdue(&spec, &[], &[], at(191)));
        assert_eq!(json!(overdue), json!([{"topic": "orders", "partition": 0, "reason": "NoOwner"}]));
        spec.suspend = true;
        assert_eq!(watch.overdue(&spec, &[], &overdue, at(200)), []);
    }

    #[test]
    fn the_list_is_bounded_and_the_message_counts_all() {
        let names = || (0..30).map(|number| format!("t{number}"));
        let topics: Value = names().map(|name| (name, json!({"partitions": 1}))).collect();
        let partitions: Value = names().map(|name| json!({"topic": name, "through": at(0)})).collect();
        let workers = [reporting(json!({"topics": topics, "partitions": partitions}))];
        let overdue = lasting("Topic", &workers, 999);
        assert_eq!(listed(&overdue).len(), 20);
        assert!(cause(&overdue).unwrap().message.contains("t0 (one of 30)"));
    }
}
