//! Lenses' S3 sink connector, from Stream Reactor. A KCQL statement gives its bucket, folders, format and flushing.

mod folders;
mod kcql;

use s3sink_api::spec::{InputFormat, OutputFormat};
use s3sink_api::units::{ByteSize, Interval};
use serde_json::json;

use self::kcql::Statement;
use super::{Keys, Mapping, names};
use crate::import::draft::{Draft, split_list};
use crate::import::formats::{self, StoredParts};
use crate::import::{converters, flush, store};

pub const KCQL: &str = "connect.s3.kcql";
pub const KEYS: Keys = Keys {
    owner: "Lenses",
    conditional: "
        connect.s3.kcql connect.s3.aws.region connect.s3.aws.auth.mode connect.s3.aws.access.key
        connect.s3.aws.secret.key connect.s3.custom.endpoint connect.s3.vhost.bucket connect.s3.path.style.access
        connect.s3.compression.codec connect.s3.compression.level connect.s3.disable.flush.count
        connect.s3.padding.strategy connect.s3.padding.length connect.s3.skip.null.values connect.s3.source.
        connect.s3.ordering.type aws.region aws.auth.mode aws.access.key aws.secret.key aws.custom.endpoint
        aws.vhost.bucket
    ",
    machinery: "
        connect.s3.error.policy connect.s3.max.retries connect.s3.retry.interval connect.s3.http.
        connect.s3.pool.max.connections connect.s3.local.tmp.directory connect.s3.seek.max.files connect.s3.indexes.
        connect.s3.exactly.once.enable connect.s3.delete.mode connect.s3.schema.change.detector
        connect.s3.schema.change.rollover connect.s3.latest.schema.optimization.enabled connect.s3.log.metrics
        connect.s3.task.index connect.s3.write.mode connect.s3.aws.client connect.progress.enabled
    ",
};

/// Those of a statement's properties that are read below, or that change only the names of objects.
const PROPERTIES: [&str; 7] =
    ["flush.count", "flush.size", "flush.interval", "partition.include.keys", "padding.", "store.", "key.suffix"];
const DEFAULT_RECORDS: i64 = 50_000;
const DEFAULT_SECONDS: i64 = 3600;

pub struct Lenses(Option<Statement>);

impl Lenses {
    pub fn read(draft: &mut Draft) -> Self {
        let statements = draft.required(KCQL).map(|text| kcql::parse(&text).and_then(|all| choose(draft, all)));
        Self(statements.and_then(|chosen| chosen.map_err(|problem| draft.block(KCQL, problem)).ok()))
    }
}

/// A sink has one layout, so the statements for its topics must agree in all but the topic.
fn choose(draft: &Draft, mut statements: Vec<(String, Statement)>) -> Result<Statement, String> {
    let topics = split_list(draft.peek("topics").filter(|topics| !topics.contains("${")).unwrap_or_default());
    let covers = |source: &str, topic: &str| source == "*" || source == topic;
    if let Some(topic) = topics.iter().find(|topic| !statements.iter().any(|(source, _)| covers(source, topic))) {
        return Err(format!("has no statement for the topic {topic}"));
    }
    let needs_fallback = topics.iter().any(|topic| statements.iter().all(|(source, _)| source != topic));
    statements.retain(|(source, _)| topics.is_empty() || topics.contains(source) || (source == "*" && needs_fallback));
    let (_, last) = statements.pop().ok_or("has no statement")?;
    if statements.iter().any(|(_, other)| *other != last) {
        return Err("stores its topics in different ways, and a sink has one; import each with --set topics=TOPIC --set name=NAME, and copy the connector's offsets to each new group".into());
    }
    Ok(last)
}

impl Mapping for Lenses {
    fn map_storage(&self, draft: &mut Draft) -> StoredParts {
        if let Some(statement) = &self.0 {
            map_target(draft, statement);
        }
        map_access(draft);
        let value = converters::map(draft, "value");
        let Some(statement) = &self.0 else { return StoredParts { keys: false, headers: false } };
        let stored = folders::parts_used(statement);
        if stored.keys {
            converters::map(draft, "key");
        }
        map_format(draft, statement, value);
        check_rest(draft, statement);
        stored
    }

    fn map_batches(&self, draft: &mut Draft) {
        if let Some(statement) = &self.0 {
            folders::map(draft, statement);
            map_flush(draft, statement);
        }
        flush::map_tasks(draft);
    }

    fn finish(&self, draft: &mut Draft) {
        if draft.flag("connect.s3.skip.null.values") == Some(true) {
            draft.set("errors.onTombstone", "Skip");
        }
        draft.warn(
            "connector.class",
            "this connector resumes from its index in the bucket, and the sink from the group's offsets, which can \
             differ; before the sink starts, check that each offset is one past the last record stored",
        );
    }
}

fn map_target(draft: &mut Draft, statement: &Statement) {
    let (bucket, prefix) = statement.target.split_once(':').unwrap_or((&statement.target, ""));
    draft.set("s3.bucket", bucket);
    let prefix = prefix.strip_suffix('/').unwrap_or(prefix);
    if prefix != "topics" {
        draft.set("s3.prefix", prefix);
    }
    if prefix.is_empty() && statement.has_old_clauses {
        draft.warn(
            KCQL,
            "has no prefix, for which releases before 5.0 use streamreactor; if yours does, set spec.s3.prefix",
        );
    }
}

fn map_access(draft: &mut Draft) {
    // Early releases had these keys with no prefix.
    let [region, endpoint, mode, id, secret, vhost] = [
        ["connect.s3.aws.region", "aws.region"],
        ["connect.s3.custom.endpoint", "aws.custom.endpoint"],
        ["connect.s3.aws.auth.mode", "aws.auth.mode"],
        ["connect.s3.aws.access.key", "aws.access.key"],
        ["connect.s3.aws.secret.key", "aws.secret.key"],
        ["connect.s3.vhost.bucket", "aws.vhost.bucket"],
    ]
    .map(|keys| draft.spelling(&keys));
    store::map_region(draft, region, None);
    // Despite its name, vhost.bucket=true puts the bucket in the path.
    let path_style = draft.spelling(&["connect.s3.path.style.access", vhost]);
    if store::map_endpoint(draft, endpoint) && draft.flag(path_style) != Some(true) {
        draft.set("s3.pathStyle", false);
    }
    if draft.choice(mode, &[("Credentials", true), ("Default", false)]) == Some(true) {
        store::map_access_keys(draft, [id, secret]);
    } else {
        store::note_pod_identity(draft, mode);
    }
}

fn map_format(draft: &mut Draft, statement: &Statement, value: Option<InputFormat>) {
    let name = statement.format.as_str();
    let (format, fits, needed): (_, fn(InputFormat) -> bool, _) = match name {
        "json" => {
            (OutputFormat::Json, |value| value != InputFormat::Bytes, "a converter other than ByteArrayConverter")
        }
        "avro" => (OutputFormat::Avro, |value| value != InputFormat::Json, "values with a schema"),
        "parquet" => (OutputFormat::Parquet, InputFormat::has_schema, "values with a schema"),
        "text" => (OutputFormat::Bytes, |value| value == InputFormat::String, "StringConverter"),
        "bytes" | "bytes_valueonly" => (OutputFormat::Bytes, |value| value == InputFormat::Bytes, "ByteArrayConverter"),
        _ => {
            return draft
                .block(KCQL, format_args!("STOREAS {name} is not supported; JSON, Avro, Parquet, Text and Bytes are"));
        }
    };
    if statement.flag("store.envelope") == Some(true) {
        return draft.block(KCQL, "store.envelope has the headers as a map and the position under metadata, and s3sink's envelope has other fields; to move to that, import without the property, and set spec.output.envelope");
    }
    if value.is_some_and(|value| !fits(value)) {
        draft.block(KCQL, format_args!("STOREAS {name} needs {needed}; check value.converter"));
    }
    draft.set("output.format", json!(format));
    let is_gzip = map_compression(draft, format);
    draft.set("output.dialect", "Connect");
    let extension = name.split('_').next().unwrap_or(name);
    match format {
        OutputFormat::Json if value.is_some_and(InputFormat::has_schema) => {
            draft.set("output.connect.numericDecimals", true);
            formats::map_union_names(draft, "value", value);
        }
        OutputFormat::Bytes => draft.set("output.extension", format!(".{extension}")),
        _ => {}
    }
    if extension == "bytes" {
        draft.set("output.separator", "");
    }
    if value == Some(InputFormat::String) && format == OutputFormat::Bytes {
        draft.note(KCQL, "a line break in a value is kept, where the connector writes a backslash and an n");
    }
    let stem = match statement.partition_by {
        Some(_) => "<topic>(<partition>_<last offset>)",
        None => "<last offset>_<earliest time>_<latest time>",
    };
    let suffix = statement.properties.get("key.suffix").map_or("", String::as_str);
    let extension = if is_gzip && format == OutputFormat::Json { "gz" } else { extension };
    let is_custom = statement.properties.contains_key("store.file.namer");
    let theirs = if is_custom { "what store.file.namer gives".into() } else { format!("{stem}{suffix}.{extension}") };
    names::compare(draft, KCQL, &theirs);
}

/// Says whether the codec is gzip.
fn map_compression(draft: &mut Draft, format: OutputFormat) -> bool {
    const KEY: &str = "connect.s3.compression.codec";
    let (none, gzip) = (("UNCOMPRESSED", Some("None")), ("GZIP", Some("Gzip")));
    let (snappy, zstd) = (("SNAPPY", Some("Snappy")), ("ZSTD", Some("Zstd")));
    let codecs: &[_] = match format {
        OutputFormat::Bytes => return false,
        OutputFormat::Json => &[none, gzip],
        OutputFormat::Avro => &[none, snappy, zstd, ("DEFLATE", Some("Deflate")), ("BZIP2", None), ("XZ", None)],
        OutputFormat::Parquet => &[none, snappy, zstd, gzip, ("LZ4", None), ("LZO", None), ("BROTLI", None)],
    };
    let chosen = draft.choice(KEY, codecs).unwrap_or(Some("None"));
    let codec = formats::set_codec(draft, KEY, format, chosen);
    if format != OutputFormat::Parquet
        && matches!(chosen, Some("Gzip" | "Deflate" | "Zstd"))
        && let Some(level @ 0..) = draft.tuning_number("connect.s3.compression.level", "output.compressionLevel")
    {
        draft.set("output.compressionLevel", level.clamp(1, if codec == "Zstd" { 12 } else { 9 }));
    }
    codec == "Gzip"
}

fn check_rest(draft: &mut Draft, statement: &Statement) {
    if statement.has_projection {
        draft.warn(KCQL, "the connector stores every field, whatever SELECT or IGNORE lists, and so does the sink; to choose fields, add spec.transforms");
    }
    for name in statement.properties.keys() {
        if name == "object.key.template" {
            draft.block(KCQL, "object.key.template is not supported; import without it, and set spec.partitionBy");
        } else if !PROPERTIES.iter().any(|known| name.starts_with(known)) {
            draft.warn(KCQL, format_args!("the property {name} is not carried over"));
        }
    }
    const POLICY: &str = "connect.s3.error.policy";
    if draft.peek(POLICY).is_some_and(|policy| policy.eq_ignore_ascii_case("NOOP")) {
        draft.raw(POLICY);
        draft.note(
            POLICY,
            "the sink retries a failed write until it succeeds, and a bad record follows spec.errors.onBadRecord",
        );
    }
    const LATEST: &str = "connect.s3.latest.schema.optimization.enabled";
    if draft.flag(LATEST) == Some(true) {
        draft.note(
            LATEST,
            "records are not projected between schema versions: each keeps the fields that it was written with",
        );
    }
}

fn map_flush(draft: &mut Draft, statement: &Statement) {
    // The connector takes any other value for the default.
    let number = |name: &str| statement.properties.get(name)?.parse::<i64>().ok().filter(|&number| number > 0);
    if statement.format.starts_with("bytes") {
        draft.set("flush.records", 1);
        draft.note(KCQL, "STOREAS Bytes makes an object of each record, so each has a ledger entry too");
    } else if draft.flag("connect.s3.disable.flush.count") != Some(true) {
        flush::set_records(draft, "flush.count", number("flush.count").unwrap_or(DEFAULT_RECORDS));
    }
    if let Some(bytes) = number("flush.size") {
        draft.set("flush.objectSize", ByteSize::from_bytes(bytes.unsigned_abs()).to_string());
    }
    let seconds = number("flush.interval").unwrap_or(DEFAULT_SECONDS).unsigned_abs();
    if let Some(interval) = Interval::from_millis(seconds.saturating_mul(1000)) {
        draft.set("flush.interval", interval.to_string());
    }
}
