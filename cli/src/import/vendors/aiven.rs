//! Aiven's S3 sink connector. A template gives its folders, and its rows wrap the value.

mod folders;
mod rows;
mod template;

use s3sink_api::units::Interval;

use self::rows::Rows;
use self::template::{Piece, Template};
use super::{Keys, Mapping, names};
use crate::import::draft::Draft;
use crate::import::formats::StoredParts;
use crate::import::{flush, store};

pub const KEYS: Keys = Keys {
    owner: "Aiven",
    conditional: "
        aws.s3.bucket.name aws.s3.region aws.s3.endpoint aws.s3.prefix aws.s3.part.size.bytes aws.s3.sse.algorithm
        aws.credentials.provider aws.sts.role.arn aws.sts.role.external.id aws_access_key_id aws_secret_access_key
        aws_s3_bucket aws_s3_region aws_s3_endpoint aws_s3_prefix output_compression output_fields
        file.name.template file.name.prefix file.prefix.template file.name.timestamp.timezone
        file.name.timestamp.source timestamp.timezone timestamp.source file.compression.type file.max.records
        format.output.type format.output.fields format.output.fields.value.encoding format.output.envelope
    ",
    machinery: "
        aws.sts.role.session.name aws.sts.role.session.duration aws.sts.config.endpoint aws.s3.backoff.delay.ms
        aws.s3.backoff.max.delay.ms aws.s3.backoff.max.retries aws.s3.fetch.page.size aws.s3.fetch.buffer.size
        kafka.retry.backoff.ms connect.parquet.
    ",
};

const DEFAULT_FLUSH_MS: u64 = 60_000;

pub struct Aiven {
    template: Option<Template>,
    rows: Option<Rows>,
}

impl Aiven {
    pub fn read(draft: &mut Draft) -> Self {
        let rows = Rows::read(draft);
        let extension = rows.as_ref().map(Rows::default_extension).unwrap_or_default();
        Self { template: Template::read(draft, &extension), rows }
    }
}

impl Mapping for Aiven {
    fn map_storage(&self, draft: &mut Draft) -> StoredParts {
        let bucket_key = draft.spelling(&["aws.s3.bucket.name", "aws_s3_bucket"]);
        if let Some(bucket) = draft.required(bucket_key) {
            draft.set("s3.bucket", bucket);
        }
        if let Some(prefix) = self.template.as_ref().map(Template::prefix).filter(|prefix| prefix != "topics") {
            draft.set("s3.prefix", prefix);
        }
        map_access(draft);

        let has_key_folder = self.template.as_ref().is_some_and(Template::has_key_folder);
        let Some(rows) = &self.rows else {
            // Whether they matter depends on the format, which is refused.
            ["key.converter", "value.converter"].iter().for_each(|converter| draft.dismiss(converter));
            return StoredParts { keys: false, headers: false };
        };
        let stored = rows.map_formats(draft, has_key_folder);
        if let Some(template) = &self.template {
            map_names(draft, template);
        }
        stored
    }

    fn map_batches(&self, draft: &mut Draft) {
        if let Some(template) = &self.template {
            folders::map(draft, template);
        }
        if let Some(records @ 1..) = draft.tuning_number("file.max.records", "flush.records") {
            flush::set_records(draft, "file.max.records", records);
        }
        const TIMER: &str = "offset.flush.interval.ms";
        let ms = draft.worker.get(TIMER).and_then(|ms| ms.trim().parse().ok()).filter(|&ms| ms > 0);
        if let Some(interval) = Interval::from_millis(ms.unwrap_or(DEFAULT_FLUSH_MS)) {
            draft.set("flush.interval", interval.to_string());
            draft.note(TIMER, format_args!("the connector flushes when its worker commits, so a batch closes after {interval}; raise spec.flush.interval for larger objects"));
        }
        flush::map_tasks(draft);
    }

    fn finish(&self, draft: &mut Draft) {
        if let Some(rows) = &self.rows {
            rows.wrap(draft);
        }
    }
}

fn map_access(draft: &mut Draft) {
    let [region, endpoint, id, secret] = [
        ["aws.s3.region", "aws_s3_region"],
        ["aws.s3.endpoint", "aws_s3_endpoint"],
        ["aws.access.key.id", "aws_access_key_id"],
        ["aws.secret.access.key", "aws_secret_access_key"],
    ]
    .map(|keys| draft.spelling(&keys));
    store::map_region(draft, region, Some("us-east-1"));
    store::map_endpoint(draft, endpoint);
    // The connector takes the first of a role, access keys and a provider.
    if draft.peek("aws.sts.role.arn").is_some() {
        store::map_role(draft, "aws.sts.role.arn", "aws.sts.role.external.id");
        store::note_pod_identity(draft, "aws.sts.role.arn");
    } else {
        if draft.peek(id).is_none() {
            store::check_provider(draft, "aws.credentials.provider");
        }
        store::map_access_keys(draft, [id, secret]);
    }
    store::map_part_size(draft, "aws.s3.part.size.bytes");
    if let Some(kind) = draft.choice("aws.s3.sse.algorithm", &[("AES256", "S3"), ("aws:kms", "Kms")]) {
        draft.set("s3.encryption.type", kind);
    }
}

/// Comes as near to the connector's names as the sink's can.
fn map_names(draft: &mut Draft, template: &Template) {
    if let [Piece::Topic, Piece::Text(first), Piece::Partition { .. }, Piece::Text(second), Piece::Offset { .. }, ..] =
        &template.name[..]
        && first == second
        && matches!(first.as_str(), "-" | "_" | "." | "--" | "__")
    {
        draft.set("output.fileDelimiter", first.as_str());
    }
    let is_padded = template.name.contains(&Piece::Offset { is_padded: true });
    draft.set("output.offsetDigits", if is_padded { 20 } else { 1 });
    if draft.get("output.format").is_some_and(|format| format == "Bytes") {
        let end = if let Some(Piece::Text(end)) = template.name.last() { end.as_str() } else { "" };
        let extension = [".gz", ".zst", ".snappy"].iter().find_map(|codec| end.strip_suffix(codec)).unwrap_or(end);
        let is_plain = |name: &str| name.len() < 32 && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if extension.is_empty() || extension.strip_prefix('.').is_some_and(is_plain) {
            draft.set("output.extension", extension);
        }
    }
    names::compare(draft, template.key, &template.name.iter().map(Piece::describe).collect::<String>());
}
