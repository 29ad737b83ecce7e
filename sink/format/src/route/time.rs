//! Time folders: which bucket an instant falls in, and that bucket's name.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use parking_lot::Mutex;
use s3sink_api::layout::{TimePattern, time_zone};

pub const OUT_OF_RANGE: &str = "is outside the years 1 to 9999; check the unit";
/// 0001-01-01 to 9999-12-30, which leaves room for any zone's offset.
const RANGE_MS: Range<i64> = -62_135_596_800_000..253_402_128_000_000;

/// Milliseconds since 1970.
#[derive(Clone, Copy)]
pub enum Time {
    Instant(i64),
    /// On a clock whose zone is not given.
    Local(i64),
}

pub struct TimeFolders {
    pub pattern: TimePattern,
    /// With a duration, buckets follow Connect's arithmetic to the letter. With none, a folder shows the time itself.
    duration_ms: Option<i64>,
    width_ms: i64,
    zone: TimeZone,
    zone_name: String,
    /// Left by routers that are done, so at most one for each thread. A job is too short to fill its own.
    spare_names: Mutex<Vec<Names>>,
}

/// A bucket's place is its number, modulo the length.
type Names = Vec<(Option<Bucket>, String)>;

#[derive(Clone, Copy, PartialEq)]
struct Bucket {
    /// Widths since 1970 on the zone's clock.
    number: i64,
    offset: Offset,
}

impl TimeFolders {
    pub fn new(pattern: &str, duration_ms: Option<i64>, zone_name: &str) -> Result<Self, String> {
        let pattern = TimePattern::parse(pattern)?;
        let width_ms = duration_ms.unwrap_or(pattern.finest_unit_ms());
        let zone = time_zone(zone_name)?;
        Ok(Self { pattern, duration_ms, width_ms, zone, zone_name: zone_name.into(), spare_names: Mutex::default() })
    }

    /// A time with no zone is taken to be in the folders' zone.
    pub fn instant_ms(&self, time: Time) -> Result<i64, &'static str> {
        let instant_ms = match time {
            Time::Instant(ms) => Some(ms),
            Time::Local(ms) => {
                let instant = civil(ms).and_then(|local| self.zone.to_timestamp(local).ok());
                instant.map(|instant| instant.as_millisecond())
            }
        };
        instant_ms.filter(|ms| RANGE_MS.contains(ms)).ok_or(OUT_OF_RANGE)
    }

    fn offset_at(&self, instant_ms: i64) -> Option<Offset> {
        Some(self.zone.to_offset(Timestamp::from_second(instant_ms.div_euclid(1000)).ok()?))
    }

    fn bucket(&self, instant_ms: i64, offset: Offset) -> Bucket {
        let local_ms = instant_ms + offset_ms(offset);
        let number = match self.duration_ms {
            Some(duration_ms) => local_ms / duration_ms,
            None => local_ms.div_euclid(self.width_ms),
        };
        Bucket { number, offset }
    }

    /// The local time and the offset that the bucket is named after.
    fn start_of(&self, bucket: Bucket) -> Option<(DateTime, Offset)> {
        let start_ms = bucket.number * self.width_ms;
        let start = civil(start_ms)?;
        Some(match self.zone.to_ambiguous_timestamp(start).offset() {
            _ if self.duration_ms.is_none() => (start, bucket.offset),
            AmbiguousOffset::Unambiguous { offset } => (start, offset),
            AmbiguousOffset::Gap { before, after } => (civil(start_ms - offset_ms(before) + offset_ms(after))?, after),
            // Joda-Time picks the offset in force when UTC's clock shows this time.
            AmbiguousOffset::Fold { .. } => (start, self.offset_at(start_ms)?),
        })
    }

    pub fn name_at(&self, instant_ms: i64) -> Option<String> {
        let (start, offset) = self.start_of(self.bucket(instant_ms, self.offset_at(instant_ms)?))?;
        let mut name = String::new();
        self.pattern.format(start, offset, &self.zone_name, &mut name);
        Some(name)
    }

    /// The instants that `text` may stand for, by this pattern and the folders' zone.
    pub fn instants_named(&self, pattern: &TimePattern, text: &str) -> impl Iterator<Item = i64> {
        let times = pattern.read(text, &self.zone_name).into_iter().map(|it| self.zone.to_ambiguous_timestamp(it));
        times.flat_map(|time| [time.earlier(), time.later()]).flatten().map(Timestamp::as_millisecond)
    }

    /// The first instant after this one with another name, if that comes within a year or so.
    pub fn next_boundary_ms(&self, instant_ms: i64) -> Option<i64> {
        let name = self.name_at(instant_ms)?;
        let unit_ms = self.pattern.finest_unit_ms();
        let mut candidate_ms = instant_ms;
        for _ in 0..400 {
            let offset = self.offset_at(candidate_ms)?;
            let start_ms = self.bucket(candidate_ms, offset).number * self.width_ms;
            // The name can change only with the first bucket that starts in a later unit, or when the clocks change.
            let next_unit_ms = (start_ms.div_euclid(unit_ms) + 1) * unit_ms;
            let next_start_ms = ((next_unit_ms - 1).div_euclid(self.width_ms) + 1) * self.width_ms;
            let transition = self.zone.following(Timestamp::from_millisecond(candidate_ms).ok()?).next();
            let transition_ms = transition.map_or(i64::MAX, |transition| transition.timestamp().as_millisecond());
            candidate_ms = (next_start_ms - offset_ms(offset)).min(transition_ms);
            if self.name_at(candidate_ms)? != name {
                return Some(candidate_ms);
            }
        }
        None
    }
}

fn civil(local_ms: i64) -> Option<DateTime> {
    Some(Offset::UTC.to_datetime(Timestamp::from_millisecond(local_ms).ok()?))
}

fn offset_ms(offset: Offset) -> i64 {
    i64::from(offset.seconds()) * 1000
}

/// The names of the buckets last seen, so that a time is formatted once for a bucket and not once for a record.
#[derive(Default)]
pub struct RecentFolders<'a>(Option<(&'a TimeFolders, Names)>);

impl<'a> RecentFolders<'a> {
    const SLOTS: usize = 2_048;

    /// `folders` is the same in every call. `None` if the time is out of range.
    pub fn get(&mut self, folders: &'a TimeFolders, instant_ms: i64) -> Option<&str> {
        if !RANGE_MS.contains(&instant_ms) {
            return None;
        }
        let bucket = folders.bucket(instant_ms, folders.offset_at(instant_ms)?);
        let (_, names) = self.0.get_or_insert_with(|| {
            let spare = folders.spare_names.lock().pop();
            (folders, spare.unwrap_or_else(|| vec![(None, String::new()); Self::SLOTS]))
        });
        let (held, name) = &mut names[bucket.number as usize % Self::SLOTS];
        if *held != Some(bucket) {
            *held = None;
            name.clear();
            let (start, offset) = folders.start_of(bucket)?;
            folders.pattern.format(start, offset, &folders.zone_name, name);
            *held = Some(bucket);
        }
        Some(name)
    }
}

impl Drop for RecentFolders<'_> {
    fn drop(&mut self) {
        if let Some((folders, names)) = self.0.take() {
            folders.spare_names.lock().push(names);
        }
    }
}
