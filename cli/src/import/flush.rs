//! `spec.flush`, `spec.errors` and `spec.sizing`.

use s3sink_api::spec::{Flush, TimeSource};
use s3sink_api::units::Interval;

use super::draft::Draft;
use super::folders;
use super::formats::StoredParts;

const SPAN: &str = "rotate.interval.ms";
const FEW_RECORDS: i64 = 100;
const MOST_TASKS: i64 = 1000;

/// `clock` is that of the time folders.
pub fn map(draft: &mut Draft, clock: Option<TimeSource>) {
    if let Some(records) = draft.tuning_number("flush.size", "flush.records") {
        set_records(draft, "flush.size", records);
    }
    let schedule = interval(draft, "rotate.schedule.interval.ms", "flush.schedule");
    let mut span = interval(draft, SPAN, "flush.recordTimeSpan");
    if clock.is_none() && span.take().is_some() {
        draft.warn(SPAN, "Connect ignores it without a time partitioner, so it is left out; spec.flush.interval does what it seems to promise");
    }
    let is_timer = clock == Some(TimeSource::Wallclock);

    // The timer must not make smaller objects than the connector's own rotation did.
    let default = Flush::default();
    let longest = [span, schedule]
        .into_iter()
        .flatten()
        .min_by_key(|every| every.millis())
        .filter(|every| every.millis() > default.interval.millis());
    let timer = span.filter(|_| is_timer).or(longest).unwrap_or(default.interval);
    if timer != default.interval {
        draft.set("flush.interval", timer.to_string());
    }
    if let Some(span) = span.filter(|_| !is_timer) {
        draft.set("flush.recordTimeSpan", span.to_string());
        draft.note(SPAN, "a late record does not close the batch: late records share one object in their own folder");
    }
    if let Some(every) = schedule {
        draft.set("flush.schedule.every", every.to_string());
        let zone = folders::zone(draft);
        if zone != "UTC" {
            draft.set("flush.schedule.timeZone", zone);
        }
    }
    let size = default.object_size;
    draft.note("flush.size", format_args!("a flush timer also closes a batch {timer} after its first record, even on an idle partition, and so does an object of {size}"));
    map_tasks(draft);
}

pub fn set_records(draft: &mut Draft, key: &str, records: i64) {
    draft.set("flush.records", records);
    if records < FEW_RECORDS {
        draft.warn(key, format_args!("{records} makes tiny objects, each with a ledger entry; the sink has a timer and a memory limit, so it can be raised freely"));
    }
}

pub fn map_tasks(draft: &mut Draft) {
    if let Some(tasks) = draft.tuning_number("tasks.max", "sizing.maxTasks") {
        draft.set("sizing.maxTasks", tasks.min(MOST_TASKS));
    }
}

/// Zero and below switch a rotation off.
fn interval(draft: &mut Draft, key: &str, field: &str) -> Option<Interval> {
    let ms = draft.tuning_number(key, field).filter(|&ms| ms > 0)?;
    Interval::from_millis(ms.unsigned_abs()).or_else(|| {
        draft.warn(key, "is too long to ever fire, so it is left out");
        None
    })
}

pub fn map_errors(draft: &mut Draft, stored: StoredParts, drops_tombstones: bool) {
    const NULLS: &str = "behavior.on.null.values";
    if draft.choice("errors.tolerance", &[("none", false), ("all", true)]) == Some(true) {
        draft.set("errors.onBadRecord", "DeadLetter");
        draft.note("errors.tolerance", "bad records are kept under _errors/ beside the topics' folders; spec.errors.onBadRecord: Skip would drop them");
        if let Some(topic) = draft.text("errors.deadletterqueue.topic.name") {
            draft.set("errors.deadLetterTopic", topic);
        }
    }
    let behaviours = [("fail", "Stop"), ("ignore", "Skip"), ("write", "Write")];
    let behaviour = if draft.vendor.has_confluents_keys() { draft.choice(NULLS, &behaviours) } else { None };
    match if drops_tombstones { Some("Skip") } else { behaviour } {
        None | Some("Stop") => {}
        Some("Write") if !stored.keys => draft.block(NULLS, "write needs store.kafka.keys=true, as it does in Connect"),
        Some("Write") => {
            draft.set("errors.onTombstone", "Write");
            if let Some(folder) = draft.text("tombstone.encoded.partition").filter(|folder| folder != "tombstone") {
                draft.set("output.sideFiles.tombstoneFolder", folder);
            }
        }
        Some(skip) => {
            draft.set("errors.onTombstone", skip);
            draft.note(NULLS, "only a null value is a tombstone: the JSON text null is stored, and an empty value is a bad record; tombstones are not dead letters");
        }
    }
}
