//! Settings that are valid, but most likely not what their author meant.

mod transforms;

use std::collections::BTreeSet;

use crate::S3SinkSpec;
use crate::layout::{Folder, Layout, PartitionTerm, PartitionTransform, TimePattern};
use crate::spec::{FieldSource, Iceberg, Maintenance, OutputFormat, Scope};
use crate::units::{ByteSize, Interval};

/// Anything smaller is a number that has lost its unit.
const LEAST_LIKELY_SIZE: ByteSize = ByteSize::from_bytes(10_000);
const MOST_LIKELY_CORES: u64 = 64;

impl S3SinkSpec {
    /// Each is `field: what it does; what was likely meant`.
    pub fn warnings(&self) -> Vec<String> {
        let mut found = Vec::new();
        let mut add =
            |field: &str, message: Option<String>| found.extend(message.map(|it| format!("spec.{field}: {it}")));
        let (flush, sizing) = (&self.flush, &self.sizing);
        add("kafka.topicPattern", self.kafka.topic_pattern.as_deref().and_then(glob));
        add("s3.prefix", placeholder(&self.s3.prefix));
        add("s3.statePrefix", self.s3.state_prefix.as_deref().and_then(placeholder));
        add("flush.objectSize", bare_size(flush.object_size, "Mi"));
        add("flush.interval", split_second(flush.interval));
        add("flush.recordTimeSpan", flush.record_time_span.and_then(split_second));
        add("flush.schedule.every", flush.schedule.as_ref().and_then(|schedule| split_second(schedule.every)));
        add("sizing.spool", bare_size(sizing.spool, "Gi"));
        add("sizing.ephemeralStorage", sizing.ephemeral_storage.and_then(|size| bare_size(size, "Gi")));
        for (field, cpu) in [("sizing.cpu", Some(sizing.cpu)), ("sizing.cpuLimit", sizing.cpu_limit)] {
            let cores = cpu.filter(|cpu| cpu.millicores() > MOST_LIKELY_CORES * 1_000);
            add(field, cores.map(|cores| format!("{cores} is that many cores; did you mean {cores}m?")));
        }
        let layout = Layout::of(self);
        if flush.scope == Some(Scope::Topic) && matches!(layout.folders[..], [Folder::KafkaPartition]) {
            let message = "kafkaPartition, the default, keeps partitions in separate objects, so flush.scope: Topic \
                           makes no fewer; use other folders, or [] for none";
            add("partitionBy", Some(message.to_owned()));
        }
        let maintenance = self.iceberg.as_ref().map(|iceberg| &iceberg.maintenance);
        add("iceberg.maintenance.keepSnapshots", maintenance.and_then(|it| unkept_snapshots(it, flush.interval)));
        for (index, term) in self.iceberg.iter().flat_map(Iceberg::partition_terms).flatten().enumerate() {
            add(&format!("iceberg.partitionBy[{index}]"), unfit_partition(&term, self));
        }
        add("transforms", transforms::stored_beside(&layout));
        for index in 0..self.transforms.len() {
            transforms::slips(self, index).for_each(|slip| add(&format!("transforms[{index}]"), Some(slip)));
        }
        for (index, folder) in layout.folders.iter().enumerate() {
            if let Folder::Time { pattern, .. } = folder {
                let slip = TimePattern::parse(pattern).ok().and_then(|parsed| parsed.likely_slip());
                add(&format!("partitionBy[{index}].time.pattern"), slip.map(|slip| format!("in {pattern:?}, {slip}")));
            }
            if let Folder::Topic { to: Some(to), .. } = folder {
                add(&format!("partitionBy[{index}].topic.to"), backslash_group(to));
            }
            add(&format!("partitionBy[{index}]"), named_like_column(folder, &layout));
        }
        found
    }
}

/// Only where `output.columns` are all of the table's columns.
fn unfit_partition(term: &PartitionTerm, spec: &S3SinkSpec) -> Option<String> {
    use PartitionTransform::{Day, Hour, Month, Truncate, Year};
    let output = &spec.output;
    if output.columns.is_empty() || output.envelope.is_some() || output.fields.is_some() {
        return None;
    }
    let named = |name: &str| output.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name));
    let Some(column) = named(&term.column) else {
        let is_nested = term.column.split_once('.').is_some_and(|(outer, _)| named(outer).is_some());
        return (!is_nested)
            .then(|| format!("{} is not among output.columns, so the table cannot be made", term.column));
    };
    let kind = column.r#type.trim().to_lowercase();
    let (is_timestamp, is_date) = (kind.starts_with("timestamp"), kind == "date");
    let fits = match term.transform {
        Year | Month | Day => is_timestamp || is_date,
        Hour => is_timestamp,
        Truncate(_) => !is_timestamp && !is_date,
        _ => true,
    };
    (!fits)
        .then(|| format!("{term} cannot be made of {kind:.60}; choose another transform, or change the column's type"))
}

fn unkept_snapshots(maintenance: &Maintenance, interval: Interval) -> Option<String> {
    let keep = maintenance.keep_snapshots?;
    if !maintenance.enabled {
        return Some("has no effect with enabled: false".to_owned());
    }
    let (wanted, most) = (keep.millis() / interval.millis().max(1), Maintenance::MOST_SNAPSHOTS);
    (wanted as usize > most).then(|| {
        format!("{keep} of flushes every {interval} are {wanted} snapshots, and only {most} are kept; flush less often")
    })
}

fn glob(pattern: &str) -> Option<String> {
    let is_literal = |c: char| c.is_alphanumeric() || "-_".contains(c);
    let repeats_literal = |&(at, _): &(usize, &str)| {
        let mut before = pattern[..at].chars().rev();
        before.next().is_some_and(is_literal) && before.next() != Some('\\')
    };
    let (at, _) = pattern.match_indices('*').find(repeats_literal)?;
    let meant = format!("{}.{}", &pattern[..at], &pattern[at..]);
    Some(format!("is a regular expression, in which * repeats the character before it; did you mean {meant}?"))
}

fn backslash_group(to: &str) -> Option<String> {
    let digit = to.split('\\').skip(1).find_map(|rest| rest.chars().next().filter(char::is_ascii_digit))?;
    (!to.contains('$')).then(|| format!("\\{digit} is the digit itself; did you mean ${digit}?"))
}

fn placeholder(prefix: &str) -> Option<String> {
    (prefix.contains('{') || prefix.contains("$(") || prefix.contains("%Y")).then(|| {
        format!("{prefix:?} is used as it is written; the topic's folder is added anyway, and partitionBy gives others")
    })
}

fn bare_size(size: ByteSize, likely_unit: &str) -> Option<String> {
    let bytes = size.bytes();
    (bytes > 0 && size < LEAST_LIKELY_SIZE)
        .then(|| format!("is only {bytes} bytes; did you mean {bytes}{likely_unit}?"))
}

fn split_second(interval: Interval) -> Option<String> {
    let number = interval.millis();
    (number < 100).then(|| format!("{interval} is {number} milliseconds; did you mean {number}m or {number}s?"))
}

fn named_like_column(folder: &Folder, layout: &Layout) -> Option<String> {
    let edits = layout.fields.iter();
    let mut columns: BTreeSet<_> = (layout.columns.iter().map(|column| &column.name))
        .chain(edits.clone().flat_map(|edits| &edits.add).map(|added| &added.name))
        .chain(edits.flat_map(|edits| &edits.rename).map(|rename| &rename.to))
        .map(|name| name.to_lowercase())
        .collect();
    // A schema's top-level field is a column without being declared.
    let has_schemas_columns = layout.format == OutputFormat::Parquet && layout.columns.is_empty() && !layout.envelope;
    if let Folder::Field { from: FieldSource::Value, path, .. } = folder
        && has_schemas_columns
        && !path.contains(['.', '/'])
    {
        columns.insert(path.to_lowercase());
    }
    let name = folder.column_names().into_iter().find(|name| columns.contains(&name.to_lowercase()))?;
    Some(format!(
        "the folder {name:?} is named like a column, so readers refuse the table or show only one of the two; \
         give the folder another name, or leave the column out of output.columns"
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::sink_with;

    fn time(pattern: &str) -> Value {
        json!({"partitionBy": [{"time": {"pattern": pattern}}]})
    }

    fn topics(pattern: &str) -> Value {
        json!({"kafka": {"topics": null, "topicPattern": pattern}})
    }

    fn steps(steps: Value) -> Value {
        json!({"transforms": steps})
    }

    fn for_topic(test: &str, value: Value) -> Value {
        steps(json!([{"flatten": {}, "when": {"not": {"topic": {}, test: value}}}]))
    }

    fn partitioned(term: &str) -> Value {
        let iceberg = json!({"catalog": {"url": "http://catalog"}, "table": "a.b", "partitionBy": [term]});
        json!({"output": {"columns": [{"name": "country", "type": "string"}]}, "iceberg": iceberg})
    }

    fn table(column: &str, folder: Value) -> Value {
        let columns = json!([{"name": column, "type": "string"}]);
        json!({"output": {"format": "Parquet", "columns": columns}, "partitionBy": [folder]})
    }

    #[test]
    fn each_slip_is_named_with_its_likely_meaning() {
        for (changes, field, meaning) in [
            (time("%Y/%m/%d"), "partitionBy[0].time.pattern", "yyyy/MM/dd"),
            (time("yyyy-mm-dd"), "partitionBy[0].time.pattern", "is MM"),
            (time("yyyy-mm-dd/HH"), "partitionBy[0].time.pattern", "is MM"),
            (time("yyyy/mm/HH"), "partitionBy[0].time.pattern", "is MM"),
            (time("yyyy/MM/dd/mm/HH"), "partitionBy[0].time.pattern", "is the minute"),
            (time("day=yyyy-mm-dd"), "partitionBy[0].time.pattern", "'day'=dd. Also, mm"),
            (time("YYYY-MM-DD"), "partitionBy[0].time.pattern", "is dd"),
            (time("YYYY-MM-DD/hh"), "partitionBy[0].time.pattern", "is dd. Also, hh"),
            (time("yyyy-ww"), "partitionBy[0].time.pattern", "is xxxx"),
            (time("2006/01/02"), "partitionBy[0].time.pattern", "never changes"),
            (time("day=dd"), "partitionBy[0].time.pattern", "'day'=dd"),
            (time("yyyy-MM-dd/hh"), "partitionBy[0].time.pattern", "is HH"),
            (time("yyyy-MM-dd/HH-MM"), "partitionBy[0].time.pattern", "is mm"),
            (partitioned("day(placed)"), "iceberg.partitionBy[0]", "not among output.columns"),
            (partitioned("day(Country)"), "iceberg.partitionBy[0]", "cannot be made of string"),
            (json!({"flush": {"objectSize": 128}}), "flush.objectSize", "128Mi?"),
            (json!({"sizing": {"spool": 10}}), "sizing.spool", "10Gi?"),
            (json!({"sizing": {"cpu": 250}}), "sizing.cpu", "250m?"),
            (json!({"flush": {"interval": "5ms"}}), "flush.interval", "5m or"),
            (json!({"s3": {"prefix": "raw/${topic}"}}), "s3.prefix", "as it is written"),
            (json!({"flush": {"scope": "Topic"}}), "partitionBy", "use other folders"),
            (json!({"partitionBy": [{"topic": {"match": "(.*)", "to": r"\1"}}]}), "partitionBy[0].topic.to", "$1?"),
            (steps(json!([{"filter": {"keep": {"path": "c", "in": ["SE", false]}}}])), "transforms[0]", "in quotes"),
            (steps(json!([{"hash": {"path": "after.e"}}, {"debezium": {}}])), "transforms[0]", "after debezium"),
            (steps(json!([{"debezium": {}}, {"keep": ["id"]}])), "transforms[1]", "__deleted"),
            (
                steps(json!([{"cast": {"path": "a", "type": "string", "pattern": "yyyy-mm-dd"}}])),
                "transforms[0]",
                "is MM",
            ),
            (for_topic("equals", json!("nosuch")), "transforms[0]", "\"nosuch\""),
            (for_topic("matches", json!("no.*")), "transforms[0]", "none of kafka.topics"),
            (topics("orders-*"), "kafka.topicPattern", "orders-.*?"),
            (table("Country", json!({"field": {"path": "country"}})), "partitionBy[0]", "\"country\""),
            (table("dt", json!({"time": {"pattern": "'dt'=yyyy"}})), "partitionBy[0]", "\"dt\""),
        ] {
            let warnings = sink_with(changes.clone()).spec.warnings();
            let is_it = |warning: &str| warning.starts_with(&format!("spec.{field}: ")) && warning.contains(meaning);
            assert!(matches!(&warnings[..], [warning] if is_it(warning)), "{changes}: {warnings:?}");
        }
    }

    #[test]
    fn what_people_do_mean_is_let_through() {
        for changes in [
            json!({}),
            json!({"sizing": {"spool": 0, "cpu": 8}, "flush": {"interval": "500ms", "objectSize": "1Mi"}}),
            time("'year'=YYYY/'month'=MM/'day'=dd/'hour'=HH/'minute'=mm"),
            time("yyyy/DDD"),
            for_topic("matches", json!(".*")),
            steps(json!([{"drop": ["after.e", "before.e"]}, {"debezium": {}}, {"keep": ["id", "__deleted"]}])),
            time("xxxx-'W'ww"),
            time("yyyy-MM-dd/hh a"),
            topics(r"orders-.*|a\d*|b[0-9]*|(cd)*"),
            table("country", json!({"field": {"path": "country", "name": "market"}})),
        ] {
            assert_eq!(sink_with(changes.clone()).spec.warnings(), [""; 0], "{changes}");
        }
    }
}
