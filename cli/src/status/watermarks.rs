//! The watermarks in `status`, for a sink with `flush.scope: Topic`.

use jiff::Timestamp;
use s3sink_api::report::WorkerReport;
use s3sink_api::status::{OverdueWatermark, S3SinkStatus};
use s3sink_api::watermark::{Obstacle, Shares, Watermark};
use serde_json::{Value, json};

use super::table::{headed, or_dash};

/// `None` in the other scope.
fn live(sink: &Value, reports: &[&WorkerReport]) -> Option<Vec<Watermark>> {
    let shares = || Vec::from_iter(reports.iter().map(|report| Shares::of(report)));
    (sink["spec"]["flush"]["scope"] == "Topic" || sink["spec"]["iceberg"].is_object())
        .then(|| Watermark::of_topics(&shares()))
}

/// `None` without `markers`, since no period is then complete.
fn late_records(sink: &Value, topic: &str, reports: &[&WorkerReport]) -> Option<u64> {
    let counts = reports.iter().filter_map(|report| report.totals.topics.get(topic)).map(|totals| totals.late_records);
    sink["spec"]["markers"].is_object().then(|| counts.sum())
}

pub fn as_json(sink: &Value, reports: &[&WorkerReport]) -> Option<Value> {
    let item = |Watermark { topic, through, partition, obstacle }: &Watermark| {
        json!({
            "topic": topic, "through": through, "partition": partition, "reason": obstacle.to_string(),
            "lateRecords": late_records(sink, topic, reports),
        })
    };
    Some(live(sink, reports)?.iter().map(item).collect())
}

/// The oldest first. With no report, those that the status lists.
pub fn rows(
    sink: &Value,
    status: &S3SinkStatus,
    reports: &[&WorkerReport],
    shown: usize,
    now: Timestamp,
) -> Vec<String> {
    let head = ["TOPIC", "WATERMARK", "BEHIND", "LATE", "HELD BY"];
    let row = |topic: &str, through: Option<Timestamp>, late: Option<u64>, holder: Option<(i32, String)>| {
        [
            topic.to_owned(),
            or_dash(through.map(|through| format!("{through:.0}"))),
            or_dash(through.map(|through| format!("{}s", now.duration_since(through).as_secs().max(0)))),
            or_dash(late),
            or_dash(holder.map(|(partition, reason)| format!("partition {partition}: {reason}"))),
        ]
    };
    if reports.is_empty() {
        let stored = |it: &OverdueWatermark| row(&it.topic, it.through, None, Some((it.partition, it.reason.clone())));
        return headed(head, status.overdue_watermarks.iter().map(stored));
    }
    let mut watermarks = live(sink, reports).unwrap_or_default();
    watermarks.sort_by_key(|watermark| watermark.through);
    let present = |Watermark { topic, through, partition, obstacle }: &Watermark| {
        let holder = (*obstacle != Obstacle::NextFlush).then(|| (*partition, obstacle.to_string()));
        row(topic, *through, late_records(sink, topic, reports), holder)
    };
    let mut lines = headed(head, watermarks.iter().take(shown).map(present));
    if watermarks.len() > shown {
        lines.push(format!("and {} more that are no further behind; --all lists them", watermarks.len() - shown));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn report(partitions: Value, late_orders: u64) -> WorkerReport {
        let topics = json!({"clicks": {"partitions": 1}, "orders": {"partitions": 2}, "views": {"partitions": 1}});
        let totals = json!({"topics": {"orders": {"lateRecords": late_orders}}});
        serde_json::from_value(json!({"topics": topics, "partitions": partitions, "totals": totals})).unwrap()
    }

    #[test]
    fn each_topic_has_its_watermark_with_what_holds_it() {
        let first = report(json!([{"topic": "clicks", "through": at(90)}, {"topic": "orders", "through": at(95)}]), 2);
        let second = report(json!([{"topic": "orders", "partition": 1, "through": at(30), "heldBy": "Backlog"}]), 5);
        let (sink, reports) = (json!({"spec": {"flush": {"scope": "Topic"}, "markers": {}}}), [&first, &second]);
        let lines = |sink: &Value, shown| rows(sink, &S3SinkStatus::default(), &reports, shown, at(100));
        let expected = [
            "TOPIC    WATERMARK              BEHIND   LATE   HELD BY",
            "views    -                      -        0      partition 0: NoOwner",
            "orders   1970-01-01T00:00:30Z   70s      7      partition 1: Backlog",
            "clicks   1970-01-01T00:01:30Z   10s      0      -",
        ];
        assert_eq!(lines(&sink, 20), expected);
        assert_eq!(lines(&sink, 2)[3], "and 1 more that are no further behind; --all lists them");
        let orders =
            json!({"topic": "orders", "through": at(30), "partition": 1, "reason": "Backlog", "lateRecords": 7});
        assert_eq!(as_json(&sink, &reports).unwrap()[1], orders);

        let unmarked = json!({"spec": {"flush": {"scope": "Topic"}}});
        assert_eq!(as_json(&unmarked, &reports).unwrap()[1]["lateRecords"], Value::Null);

        let unset = json!({"spec": {"flush": {}}});
        assert_eq!((lines(&unset, 20), as_json(&unset, &reports)), (Vec::new(), None));
    }

    #[test]
    fn with_no_report_the_overdue_ones_come_from_the_status() {
        let overdue = json!({"topic": "orders", "through": at(0), "partition": 3, "reason": "Stopped"});
        let status = serde_json::from_value(json!({"overdueWatermarks": [overdue]})).unwrap();
        let lines = rows(&Value::Null, &status, &[], 20, at(900));
        assert_eq!(lines[1..], ["orders   1970-01-01T00:00:00Z   900s     -      partition 3: Stopped"]);
    }
}
