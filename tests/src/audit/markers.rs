//! The `_SUCCESS` objects of a topic, and the periods that they name.

use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;
use serde_json::Value;

use crate::bucket::Object;
use crate::{Sink, Topic};

pub(crate) const NAME: &str = "/_SUCCESS";
/// The letters of a time pattern that the auditor reads, coarsest first, each with its length.
const LETTERS: [(&str, &str, Option<i64>); 6] = [
    ("yyyy", "%Y", None),
    ("MM", "%m", None),
    ("dd", "%d", Some(86_400_000)),
    ("HH", "%H", Some(3_600_000)),
    ("mm", "%M", Some(60_000)),
    ("ss", "%S", Some(1_000)),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Marker {
    pub key: String,
    pub size: u64,
    pub start_ms: i64,
    pub end_ms: i64,
    /// Its period's end and the grace. All that Kafka had by then is stored before it.
    pub due_ms: i64,
    /// By the store's clock, which in the lab is the test's.
    pub written_ms: i64,
}

/// In the order of their periods. An error is the key of one that is misplaced or names no period.
pub(crate) fn list(sink: &Sink, topic: &Topic) -> Vec<Result<Marker, String>> {
    let folders = ["", "_complete/"].map(|apart| format!("{}/{apart}{}/", sink.prefix(), topic.name));
    let segments = &sink.manifest["spec"]["partitionBy"];
    let is_time_first = segments[0]["time"].is_object();
    let objects = folders.iter().flat_map(|folder| sink.bucket.list(folder));
    let read = |object: Object| {
        let name =
            object.key.strip_prefix(&folders[usize::from(!is_time_first)]).and_then(|rest| rest.strip_suffix(NAME));
        let Some((start_ms, end_ms)) = name.and_then(|name| period(segments, name)) else { return Err(object.key) };
        let due_ms = end_ms + millis(sink.text("/spec/markers/grace").unwrap_or("5m"));
        Ok(Marker { key: object.key, size: object.size, start_ms, end_ms, due_ms, written_ms: object.modified_ms })
    };
    let mut markers: Vec<_> = objects.filter(|object| object.key.ends_with(NAME)).map(read).collect();
    markers.sort_by_key(|marker| marker.as_ref().ok().map(|marker| marker.start_ms));
    markers
}

/// How many periods between the first of these and the last have no marker.
pub fn count_skipped(markers: &[Marker]) -> i64 {
    markers.windows(2).map(|pair| (pair[1].start_ms - pair[0].end_ms) / (pair[0].end_ms - pair[0].start_ms)).sum()
}

/// For a sink with one time segment, in UTC, whose periods are no longer than a day.
fn period(segments: &Value, name: &str) -> Option<(i64, i64)> {
    let time = segments.as_array()?.iter().find_map(|segment| segment.get("time"))?;
    let (mut format, mut finest_ms) = (String::new(), None);
    for (index, part) in time["pattern"].as_str()?.split('\'').enumerate() {
        let mut part = part.to_owned();
        for (letters, directive, length_ms) in LETTERS.into_iter().filter(|_| index % 2 == 0) {
            if part.contains(letters) {
                (part, finest_ms) = (part.replace(letters, directive), length_ms);
            }
        }
        format += &part;
    }
    let start = TimeZone::UTC.to_timestamp(BrokenDownTime::parse(format, name).ok()?.to_datetime().ok()?).ok()?;
    let (start_ms, length_ms) = (start.as_millisecond(), time["duration"].as_str().map(millis).or(finest_ms)?);
    (start_ms % length_ms == 0).then_some((start_ms, start_ms + length_ms))
}

fn millis(interval: &str) -> i64 {
    let duration: jiff::SignedDuration = interval.parse().expect("an interval in hours or less");
    duration.as_millis() as i64
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_folder_gives_its_period() {
        let of = |time: Value, name: &str| period(&json!([{"field": {}}, {"time": time}]), name);
        let by_minute = json!({"pattern": "'minute'=yyyy-MM-dd-HH-mm"});
        assert_eq!(of(by_minute.clone(), "minute=1970-01-01-00-02"), Some((120_000, 180_000)));
        assert_eq!(of(by_minute, "minute=1970"), None);
        let by_hour = json!({"pattern": "'dd'=yyyy-MM-dd/'hour'=HH"});
        assert_eq!(of(by_hour, "dd=1970-01-01/hour=01"), Some((3_600_000, 7_200_000)));
        let by_five = json!({"pattern": "yyyy-MM-dd-HH-mm-ss", "duration": "5s"});
        assert_eq!(of(by_five.clone(), "1970-01-01-00-00-05"), Some((5_000, 10_000)));
        assert_eq!(of(by_five, "1970-01-01-00-00-06"), None);
        assert_eq!(millis("5m"), 300_000);
    }
}
