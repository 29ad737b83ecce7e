//! `spec.partitionBy` from the partitioner.

use s3sink_api::layout::{TimePattern, time_zone};
use s3sink_api::spec::TimeSource;
use s3sink_api::units::Interval;
use serde_json::{Value, json};

use super::draft::Draft;

#[derive(Clone, Copy)]
enum Partitioner {
    Default,
    Field,
    /// With its fixed pattern, if it has one.
    Time(Option<&'static str>),
    FieldAndTime,
}

const FIELD_AND_TIME: &str = "com.canelmas.kafka.connect.FieldAndTimeBasedPartitioner";
const PARTITIONERS: [(&str, Partitioner); 6] = [
    ("io.confluent.connect.storage.partitioner.DefaultPartitioner", Partitioner::Default),
    ("io.confluent.connect.storage.partitioner.FieldPartitioner", Partitioner::Field),
    ("io.confluent.connect.storage.partitioner.TimeBasedPartitioner", Partitioner::Time(None)),
    (
        "io.confluent.connect.storage.partitioner.HourlyPartitioner",
        Partitioner::Time(Some("'year'=YYYY/'month'=MM/'day'=dd/'hour'=HH")),
    ),
    (
        "io.confluent.connect.storage.partitioner.DailyPartitioner",
        Partitioner::Time(Some("'year'=YYYY/'month'=MM/'day'=dd")),
    ),
    (FIELD_AND_TIME, Partitioner::FieldAndTime),
];
const EXTRACTORS: [(&str, TimeSource); 6] = [
    ("Wallclock", TimeSource::Wallclock),
    ("Record", TimeSource::Record),
    ("RecordField", TimeSource::Field),
    (
        "io.confluent.connect.storage.partitioner.TimeBasedPartitioner$WallclockTimestampExtractor",
        TimeSource::Wallclock,
    ),
    ("io.confluent.connect.storage.partitioner.TimeBasedPartitioner$RecordTimestampExtractor", TimeSource::Record),
    ("io.confluent.connect.storage.partitioner.TimeBasedPartitioner$RecordFieldTimestampExtractor", TimeSource::Field),
];

/// Gives the clock of the time folders, if there are any.
pub fn map(draft: &mut Draft) -> Option<TimeSource> {
    let affix = "s3.schema.partition.affix.type";
    if draft.text(affix).is_some_and(|affix| !affix.eq_ignore_ascii_case("NONE")) {
        draft.block(
            affix,
            format_args!("folders named after the schema are not supported; to do without, use --set {affix}=NONE"),
        );
    }
    let Some(partitioner) = draft.class("partitioner.class", &PARTITIONERS) else {
        note_copy(draft);
        return None;
    };
    let (mut segments, time) = match partitioner {
        Partitioner::Default => return None,
        Partitioner::Field => (field_segments(draft, "partition.field.name", true), None),
        Partitioner::Time(pattern) => (Vec::new(), Some(time_segment(draft, pattern))),
        Partitioner::FieldAndTime => {
            // Its first release took one field, under another key.
            let key = draft.spelling(&["partition.field.name", "partition.field"]);
            let has_names = draft.flag("partition.field.format.path") != Some(false);
            (field_segments(draft, key, has_names), Some(time_segment(draft, None)))
        }
    };
    let (segment, clock) = time.unzip();
    segments.extend(segment);
    draft.set("partitionBy", segments);
    clock
}

/// Many projects have a class of this name, and they do not all make the same folders.
fn note_copy(draft: &mut Draft) {
    if draft.peek("partitioner.class").is_some_and(|class| class.ends_with(".FieldAndTimeBasedPartitioner")) {
        draft.note(
            "partitioner.class",
            format_args!("if its folders are name=value for each field and then the time, use --set partitioner.class={FIELD_AND_TIME}"),
        );
    }
}

fn field_segments(draft: &mut Draft, key: &str, has_names: bool) -> Vec<Value> {
    draft.required(key);
    let null = if has_names { "name=null" } else { "null" };
    draft.note(
        key,
        format_args!("a missing field gives the folder {null}; give expectedValues to size the workers more tightly"),
    );
    let segment = |name: &String| {
        let mut field = json!({"path": field_path(name), "escape": "None"});
        if !has_names {
            field["name"] = "".into();
        }
        json!({"field": field})
    };
    draft.list(key).iter().map(segment).collect()
}

/// A leading slash would make a JSON Pointer of a dotted path.
fn field_path(dotted: &str) -> String {
    if !dotted.starts_with('/') {
        return dotted.into();
    }
    dotted.split('.').map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect()
}

pub fn zone(draft: &mut Draft) -> String {
    const KEY: &str = "timezone";
    let is_first_reading = !draft.findings.iter().any(|finding| finding.subject == KEY);
    if draft.peek(KEY).is_none() && is_first_reading {
        draft.warn(KEY, "is missing, which Connect would refuse; UTC is assumed");
    }
    let zone = draft.text(KEY).unwrap_or_else(|| "UTC".into());
    if let (Err(problem), true) = (time_zone(&zone), is_first_reading) {
        draft.block(KEY, problem);
    }
    zone
}

fn time_segment(draft: &mut Draft, fixed_pattern: Option<&str>) -> (Value, TimeSource) {
    let zone = zone(draft);
    let source = draft.class("timestamp.extractor", &EXTRACTORS).unwrap_or(TimeSource::Wallclock);
    let mut time = match fixed_pattern {
        Some(pattern) => {
            if draft.raw("path.format").is_some_and(|own| own != pattern) {
                draft.warn("path.format", format_args!("this partitioner ignores it, so the folders stay {pattern}"));
            }
            // With a duration, times before 1970 are rounded as Connect rounds them.
            json!({"pattern": pattern, "duration": if pattern.ends_with("HH") { "1h" } else { "1d" }})
        }
        None => own_pattern(draft).unwrap_or_default(),
    };
    if zone != "UTC" {
        time["timeZone"] = zone.as_str().into();
    }
    time["source"] = json!(source);
    if source == TimeSource::Field {
        time["path"] = field_path(&draft.text("timestamp.field").unwrap_or_else(|| "timestamp".into())).into();
        if zone != "UTC" {
            draft.note(
                "timestamp.field",
                format_args!("a time with no offset is read in {zone}, where Connect uses its process's zone"),
            );
        }
    } else if draft.raw("timestamp.field").is_some() {
        draft.warn(
            "timestamp.field",
            format_args!("has no effect without timestamp.extractor=RecordField; the folders go by {source:?} time"),
        );
    }
    (json!({"time": time}), source)
}

fn own_pattern(draft: &mut Draft) -> Option<Value> {
    const DURATION: &str = "partition.duration.ms";
    let pattern = draft.required("path.format");
    let duration_ms = draft.number(DURATION);
    let pattern = localise(draft, pattern?);
    let parsed = TimePattern::parse(&pattern).map_err(|problem| draft.block("path.format", problem)).ok()?;
    if let Some(slip) = parsed.likely_slip() {
        draft.warn("path.format", format_args!("{slip}; it is kept, so that the paths stay the same"));
    }

    let mut time = json!({"pattern": pattern});
    match duration_ms.map(|ms| (ms, u64::try_from(ms).ok().filter(|&ms| ms > 0).and_then(Interval::from_millis))) {
        Some((_, Some(duration))) => time["duration"] = duration.to_string().into(),
        Some((ms, None)) => draft.block(DURATION, format_args!("{ms} is not a usable duration")),
        None if draft.peek(DURATION).is_none() => {
            draft.warn(DURATION, "is missing, which Connect would refuse; the pattern's finest unit is assumed")
        }
        None => {}
    }
    Some(time)
}

/// Names of months and days are English here. Connect takes the whole locale for a language, and has short names
/// for one that it does not know.
fn localise(draft: &mut Draft, pattern: String) -> String {
    let runs = letter_runs(&pattern);
    if !runs.iter().any(|run| matches!((run.letter, run.width), ('M', 3..) | ('E' | 'a' | 'G', _))) {
        return pattern;
    }
    let locale = draft.text("locale").unwrap_or_else(|| "en".into()).to_lowercase();
    if locale == "en" {
        return pattern;
    }
    if !locale.contains(['-', '_']) && locale != "us" {
        draft.block("locale", format_args!("{locale:?} gives names of months or days that s3sink has only in English; to accept those, use --set locale=en"));
    }
    let mut short = pattern.clone();
    for run in runs.iter().rev().filter(|run| matches!(run.letter, 'M' | 'E') && run.width > 3) {
        short.replace_range(run.start + 3..run.start + run.width, "");
    }
    if short != pattern {
        draft.warn("locale", "with this locale Connect on Java 17 writes Mar for March, and so does the sink; if your folders have full names, use --set locale=en");
    }
    short
}

struct LetterRun {
    letter: char,
    start: usize,
    width: usize,
}

/// The fields of a pattern: each run of one letter outside quotes.
fn letter_runs(pattern: &str) -> Vec<LetterRun> {
    let mut runs = Vec::<LetterRun>::new();
    let mut quoted = false;
    for (start, letter) in pattern.char_indices() {
        quoted ^= letter == '\'';
        match runs.last_mut() {
            _ if quoted || !letter.is_ascii_alphabetic() => {}
            Some(run) if run.letter == letter && run.start + run.width == start => run.width += 1,
            _ => runs.push(LetterRun { letter, start, width: 1 }),
        }
    }
    runs
}
