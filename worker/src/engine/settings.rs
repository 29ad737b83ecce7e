//! The part of a sink's spec that the engine obeys.

use std::sync::Arc;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use s3sink_api::S3Sink;
use s3sink_api::layout::Layout;
use s3sink_api::spec::OnOffsetLoss;
use s3sink_api::units::Interval;
use serde_json::value::RawValue;

use super::PartitionId;
use crate::buffer::{Rules, Spool};
use crate::format::{Format, Schemas};
use crate::limits::Limits;

pub struct Settings {
    pub(super) group_id: String,
    pub(super) state_prefix: String,
    pub(super) rules: Arc<Rules>,
    pub(super) layout_json: Box<RawValue>,
    pub(super) interval_ms: u64,
    pub(super) schedule: Option<Schedule>,
    pub(super) on_offset_loss: OnOffsetLoss,
    schemas: Schemas,
}

impl Settings {
    pub fn new(sink: &S3Sink, limits: Limits, spool: Arc<Spool>, schemas: Schemas) -> Result<Self, String> {
        let (flush, errors) = (&sink.spec.flush, &sink.spec.errors);
        let layout = Layout::of(&sink.spec);
        let mut dead_letter_offsets: Vec<_> = (errors.skip.iter())
            .map(|skip| (PartitionId { topic: skip.topic.as_str().into(), index: skip.partition }, skip.offset))
            .collect();
        dead_letter_offsets.sort();
        let schedule = flush.schedule.as_ref().map(|schedule| {
            let zone = s3sink_api::layout::time_zone(&schedule.time_zone)?;
            Ok::<_, String>(Schedule { every_ms: millis(schedule.every).max(1), zone })
        });
        Ok(Self {
            group_id: sink.group_id(),
            state_prefix: sink.spec.s3.state_prefix(),
            layout_json: serde_json::value::to_raw_value(&layout).map_err(|error| error.to_string())?,
            rules: Arc::new(Rules {
                format: Format::new(&layout, &schemas)?,
                layout,
                limits,
                spool,
                max_records: flush.records.max(1) as u64,
                max_object_bytes: flush.object_size.bytes(),
                max_time_span_ms: flush.record_time_span.map(millis),
                dead_letter_offsets,
                forwards_dead_letters: errors.dead_letter_topic.is_some(),
            }),
            interval_ms: millis(flush.interval) as u64,
            schedule: schedule.transpose()?,
            on_offset_loss: errors.on_offset_loss,
            schemas,
        })
    }

    pub(super) fn limits(&self) -> &Limits {
        &self.rules.limits
    }

    /// A replay follows its entry's layout, and no flush trigger.
    pub fn replay_rules(&self, layout: Layout) -> Result<Arc<Rules>, String> {
        Ok(Arc::new(Rules {
            format: Format::new(&layout, &self.schemas)?,
            layout,
            limits: self.limits().clone(),
            spool: self.rules.spool.clone(),
            max_records: u64::MAX,
            max_object_bytes: u64::MAX,
            max_time_span_ms: None,
            dead_letter_offsets: Vec::new(),
            forwards_dead_letters: false,
        }))
    }
}

fn millis(interval: Interval) -> i64 {
    interval.duration().as_millis().try_into().unwrap_or(i64::MAX)
}

pub(super) struct Schedule {
    every_ms: i64,
    zone: TimeZone,
}

impl Schedule {
    /// As in Kafka Connect: the next multiple of the period from local midnight, or the next midnight if that is sooner.
    pub fn next_ms(&self, now_ms: i64) -> Option<i64> {
        let now = Timestamp::from_millisecond(now_ms).ok()?.to_zoned_datetime(self.zone.clone());
        let midnight_ms = |day: &ZonedDateTime| Some(day.start_of_day().ok()?.timestamp().as_millisecond());
        let today_ms = midnight_ms(&now)?;
        let periods = (now_ms - today_ms) / self.every_ms + 1;
        Some(today_ms.saturating_add(periods.saturating_mul(self.every_ms)).min(midnight_ms(&now.tomorrow().ok()?)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_counts_from_local_midnight_and_restarts_there() {
        let schedule = Schedule { every_ms: 7 * 3_600_000, zone: TimeZone::get("Asia/Kolkata").unwrap() };
        let ms = |text: &str| text.parse::<Timestamp>().unwrap().as_millisecond();
        assert_eq!(schedule.next_ms(ms("2024-03-15T07:00:00+05:30")), Some(ms("2024-03-15T14:00:00+05:30")));
        assert_eq!(schedule.next_ms(ms("2024-03-15T21:30:00+05:30")), Some(ms("2024-03-16T00:00:00+05:30")));
    }
}
