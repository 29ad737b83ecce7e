//! The Events that a change of status deserves. Pure.

use kube::runtime::events::{Event, EventType};
use s3sink_api::advice::Advice;
use s3sink_api::status::{Condition, S3SinkStatus};

use crate::status::Health;

pub fn between(before: &S3SinkStatus, after: &S3SinkStatus, health: &Health) -> Vec<Event> {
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
            // These repeat Ready.
            Condition::RECONCILING | Condition::STALLED => continue,
            kind => Advice::named(kind).is_some_and(Advice::risks_records),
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
    events
}

pub fn event(kind: EventType, reason: &str, note: &str) -> Event {
    // The recorder folds Events of one reason and action into the first, whatever their notes say.
    let action = format!("Reconcile-{}", &crate::build::fingerprint(&note.into())[..8]);
    Event { type_: kind, reason: reason.to_owned(), note: Some(note.to_owned()), action, secondary: None }
}
