//! The Events that a change of status or of the task count deserves.

use jiff::Timestamp;
use kube::runtime::events::{Event, EventType};
use s3sink_api::advice::Advice;
use s3sink_api::autoscale::Change;
use s3sink_api::status::{Condition, S3SinkStatus};

use super::jumps;
use crate::annotations::fingerprint;
use crate::health::Health;

pub fn between(before: &S3SinkStatus, after: &S3SinkStatus, health: &Health, now: Timestamp) -> Vec<Event> {
    let mut events = Vec::new();
    let size = |status: &S3SinkStatus| status.plan.map(|plan| (plan.tasks, plan.memory_limit));
    if let Some((tasks, limit)) = size(after).filter(|_| size(before) != size(after)) {
        let note = match after.partitions {
            Some(partitions) => format!("{tasks} × {limit} for {partitions} partitions."),
            None => format!("{tasks} × {limit} until the partitions are counted."),
        };
        events.push(event(EventType::Normal, "Sized", &note));
    }
    for condition in &after.conditions {
        let is_new = before.condition(&condition.kind).is_none_or(|before| before.reason != condition.reason);
        let is_bad = match condition.kind.as_str() {
            Condition::READY => matches!(health, Health::Faulty(_) | Health::Stalled(_)),
            Condition::DRAINED => condition.reason == "UncleanStop",
            Condition::SPEC_WARNING | Condition::UNPROTECTED | Condition::WATERMARK_BEHIND => true,
            // These repeat Ready.
            Condition::RECONCILING | Condition::STALLED => continue,
            kind => Advice::named(kind).is_some_and(|advice| {
                advice.risks_records() || advice.is_anomaly() || advice == Advice::UnmatchedPaths
            }),
        };
        if is_new {
            let kind = if is_bad { EventType::Warning } else { EventType::Normal };
            events.push(event(kind, &condition.reason, &condition.message));
        }
    }
    for advice in before.conditions.iter().filter_map(|condition| Advice::named(&condition.kind)) {
        if after.condition(&advice.to_string()).is_none() {
            events.push(event(EventType::Normal, "AdviceWithdrawn", &format!("{advice} no longer applies.")));
        }
    }
    for jump in jumps::news(&before.jumps, &after.jumps, now) {
        let kind = if jumps::is_warning(jump) { EventType::Warning } else { EventType::Normal };
        events.push(event(kind, &jump.reason, &jump.message));
    }
    events
}

pub fn scaled(Change { from, to, why }: Change) -> Event {
    let reason = if to > from { "ScaledUp" } else { "ScaledDown" };
    event(EventType::Normal, reason, &format!("From {from} to {to} workers: {why}"))
}

pub fn resized(why: &str) -> Event {
    event(EventType::Normal, "MemoryChanged", why)
}

fn event(kind: EventType, reason: &str, note: &str) -> Event {
    // The recorder folds Events of one reason and action into the first, whatever their notes say.
    let action = format!("Reconcile-{}", &fingerprint(&note.into())[..8]);
    Event { type_: kind, reason: reason.to_owned(), note: Some(note.to_owned()), action, secondary: None }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::status::{Conditions, assess};
    use crate::testing::{at, deployment, reporting, settings, sink};

    /// The Events of a new sink whose one worker gives this report, after which the same report must bring none.
    fn events_of(report: Value) -> Vec<String> {
        let workers = [reporting(report)];
        let health = assess(&deployment(&sink(json!({})), 3, &settings(&[])), &workers);
        let next = |before: &S3SinkStatus| S3SinkStatus {
            conditions: Conditions::new(before, 1, &health, at(0)).into_list(),
            jumps: jumps::fold(&before.jumps, &workers, at(0)),
            ..S3SinkStatus::default()
        };
        let status = next(&S3SinkStatus::default());
        assert!(between(&status, &next(&status), &health, at(0)).is_empty());
        let events = between(&S3SinkStatus::default(), &status, &health, at(0));
        events.iter().map(|event| format!("{:?} {}", event.type_, event.reason)).collect()
    }

    #[test]
    fn losses_and_an_unknown_ledger_are_warnings_and_leave_the_sink_ready() {
        let jumps = ["Latest", "UnknownLedger", "OffsetLoss"].map(|it| json!({"topic": "a", "reason": it, "to": 5}));
        let events =
            events_of(json!({"topics": {"a": {"partitions": 1}}, "partitions": [{"stored": 0}], "jumps": jumps}));
        assert_eq!(events, ["Normal Running", "Warning OffsetLoss", "Warning UnknownLedger", "Normal Latest"]);
    }

    #[test]
    fn a_stall_is_a_warning_unless_another_problem_explains_it() {
        let with = |other: &str, since: i64| {
            let stall = json!({"reason": "NoProgress", "since": at(5)});
            events_of(json!({"problems": [stall, {"reason": other, "since": at(since)}]}))
        };
        assert_eq!(with("UnknownTopic", 0), ["Warning NoProgress"]);
        assert_eq!(with("StoreUnavailable", 9), ["Warning StoreUnavailable"]);
    }
}
