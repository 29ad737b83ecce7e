//! The flush triggers: when an open batch closes.
//!
//! Those that depend on the clock are checked by a [`FlushTimer`]. Those that depend on records are checked as each one
//! is added, in `buffer/collect.rs`.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use s3sink_api::spec::Flush;
use s3sink_api::units::Interval;

use crate::time::{Instant, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlushReason {
    Records,
    Size,
    Interval,
    TimeSpan,
    Schedule,
    Wallclock,
    Memory,
    Limit,
    Stop,
    Release,
    Table,
}

impl FlushReason {
    pub const ALL: [Self; 11] = {
        use FlushReason::*;
        [Records, Size, Interval, TimeSpan, Schedule, Wallclock, Memory, Limit, Stop, Release, Table]
    };

    /// In metrics and reports.
    pub fn label(self) -> &'static str {
        match self {
            Self::Records => "records",
            Self::Size => "size",
            Self::Interval => "interval",
            Self::TimeSpan => "timeSpan",
            Self::Schedule => "schedule",
            Self::Wallclock => "wallclock",
            Self::Memory => "memory",
            Self::Limit => "limit",
            Self::Stop => "stop",
            Self::Release => "release",
            Self::Table => "table",
        }
    }
}

/// `spec.flush`.
#[derive(Clone)]
pub(crate) struct FlushTriggers {
    pub records: u64,
    pub object_bytes: u64,
    pub record_time_span_ms: Option<i64>,
    pub interval: Duration,
    pub schedule: Option<Schedule>,
}

impl FlushTriggers {
    /// A replay ends where its entry does, and nowhere else.
    pub const NONE: Self = Self {
        records: u64::MAX,
        object_bytes: u64::MAX,
        record_time_span_ms: None,
        interval: Duration::MAX,
        schedule: None,
    };

    pub fn new(flush: &Flush) -> Result<Self, String> {
        let schedule = flush.schedule.as_ref().map(|schedule| {
            let zone = s3sink_api::layout::time_zone(&schedule.time_zone)?;
            Ok::<_, String>(Schedule { every_ms: millis(schedule.every).max(1), zone })
        });
        Ok(Self {
            records: flush.records.max(1) as u64,
            object_bytes: flush.object_size.bytes(),
            record_time_span_ms: flush.record_time_span.map(millis),
            interval: flush.interval.duration(),
            schedule: schedule.transpose()?,
        })
    }

    /// For a batch that opens `now`. `next_folder_ms` is when its wall-clock folder ends, if it has one.
    pub fn timer(&self, now: Time, next_folder_ms: Option<i64>) -> FlushTimer {
        let scheduled_ms = self.schedule.as_ref().and_then(|schedule| schedule.next_ms(now.wall_ms));
        let alarms = [(scheduled_ms, FlushReason::Schedule), (next_folder_ms, FlushReason::Wallclock)];
        let alarm = alarms.into_iter().filter_map(|(ms, reason)| Some((ms?, reason))).min_by_key(|&(ms, _)| ms);
        FlushTimer { interval_end: now.steady + self.interval, alarm }
    }
}

/// When the clock closes one batch.
#[derive(Default)]
pub(crate) struct FlushTimer {
    interval_end: Instant,
    /// The earliest trigger on the wall clock.
    alarm: Option<(i64, FlushReason)>,
}

impl FlushTimer {
    pub fn due(&self, now: Time) -> Option<FlushReason> {
        if now.steady >= self.interval_end {
            return Some(FlushReason::Interval);
        }
        self.alarm.filter(|&(at_ms, _)| now.wall_ms >= at_ms).map(|(_, reason)| reason)
    }
}

pub(crate) fn millis(interval: Interval) -> i64 {
    interval.duration().as_millis().try_into().unwrap_or(i64::MAX)
}

#[derive(Clone)]
pub(crate) struct Schedule {
    every_ms: i64,
    zone: TimeZone,
}

impl Schedule {
    /// As in Kafka Connect: the next multiple of the period from local midnight, or the next midnight if that is sooner.
    fn next_ms(&self, now_ms: i64) -> Option<i64> {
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
