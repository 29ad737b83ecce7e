//! Accounts for each key that was not read: unsupported, unneeded or unknown.

use super::draft::{Draft, Severity};
use super::registries;
use super::vendors::Vendor;

/// Keys that are read when they matter, so one that is left has no effect in this connector.
const CONDITIONAL: &str = "
    name connector.class tasks.max topics topics.regex bootstrap.servers transforms predicates
    key.converter value.converter header.converter value.converter.schemas.enable value.converter.schema.registry.url
    storage.class format.class s3.bucket.name s3.region store.url s3.path.style.access.enabled s3.part.size topics.dir
    directory.delim file.delim filename.offset.zero.pad.width flush.size rotate.interval.ms rotate.schedule.interval.ms
    partitioner.class partition.field.name partition.duration.ms path.format locale timezone timestamp.extractor
    timestamp.field s3.schema.partition.affix.type s3.compression.type s3.compression.level avro.codec parquet.codec
    json.decimal.format format.bytearray.extension format.bytearray.separator schema.compatibility store.kafka.keys
    store.kafka.headers keys.format.class headers.format.class behavior.on.null.values tombstone.encoded.partition
    s3.credentials.provider.class aws.access.key.id aws.secret.access.key s3.ssea.name s3.sse.kms.key.id
    s3.sse.customer.key s3.acl.canned s3.object.tagging s3.object.tagging.key.value.pairs errors.tolerance
    errors.deadletterqueue.topic.name schema.generator.class schemas.enable schema.registry.url
    partition.field partition.field.format.path
";

/// Keys for what the sink does in its own way: retries, buffers, logs and the running of workers.
const MACHINERY: &str = "
    rotate.file.on.partition.change partitioner.max.open.files schemas.cache.config schema.cache.size
    enhanced.avro.schema.support connect.meta.data allow.optional.map.keys report.null.values.to.dlq
    s3.elastic.buffer.enable s3.elastic.buffer.init.capacity s3.part.retries s3.retry.backoff.ms retry.backoff.ms
    max.write.duration.ms enable.conditional.writes max.files.scan.limit s3.object.behavior.on.tagging.error
    s3.http.send.expect.continue s3.send.digest shutdown.timeout.ms errors.retry.timeout errors.retry.delay.max.ms
    errors.log.enable errors.log.include.messages errors.deadletterqueue.topic.replication.factor
    errors.deadletterqueue.context.headers.enable config.action.reload tasks.max.enforce connector.plugin.version
    group.id plugin.path offset.flush.interval.ms offset.flush.timeout.ms s3.proxy.user s3.proxy.password s3.wan.mode
    s3.credentials.provider.sts.role.session.name s3.credentials.provider.sts.region
";
const MACHINERY_PREFIXES: &str = "
    consumer. producer. admin. config.providers config.storage. offset.storage. status.storage. topic.creation.
    confluent. ssl. sasl. rest. internal.
";

/// Settings of a converter that do not change what it reads.
const CONVERTER_OPTIONS: &str = "
    schemas.enable schema.registry.url schemas.cache.size schemas.cache.config enhanced.avro.schema.support
    connect.meta.data auto.register.schemas normalize.schemas latest.compatibility.strict decimal.format
    key.subject.name.strategy value.subject.name.strategy max.schemas.per.subject plugin.version encoding
    basic.auth.credentials.source basic.auth.user.info
";

pub fn report(draft: &mut Draft) {
    if draft.raw("s3.proxy.url").is_some() {
        draft.warn("s3.proxy.url", "is not supported; the workers need their own way to the store");
    }
    if draft.peek("s3.wan.mode").is_some_and(|mode| mode.eq_ignore_ascii_case("true")) {
        draft.raw("s3.wan.mode");
        draft.warn("s3.wan.mode", "transfer acceleration is not supported; the bucket's ordinary endpoint is used");
    }
    let own = draft.vendor.keys();
    let mut idle = Vec::new();
    let mut machinery = Vec::new();
    for key in draft.unread() {
        // A broken continuation line can make a key of part of a password.
        if key.is_empty()
            || key.len() > 200
            || !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
        {
            draft.warn("a key with odd characters", "is ignored, as Connect ignores it; look for a broken line");
        } else if is_among(CONDITIONAL, &key) || is_listed(own.conditional, &key) || is_idle(draft, &key) {
            idle.push(key);
        } else if is_among(MACHINERY, &key)
            || is_listed(own.machinery, &key)
            || MACHINERY_PREFIXES.split_whitespace().any(|prefix| key.starts_with(prefix))
        {
            machinery.push(key);
        } else if let Some((converter, option)) = converter_option(&key) {
            report_converter_option(draft, &key, converter, option);
        } else if let Some(owner) = owner(&key) {
            draft.warn(&key, format_args!("is a key of the connector of {owner}, and this connector ignores it"));
        } else {
            let known = [own.conditional, own.machinery, CONDITIONAL, MACHINERY];
            let hint = spelling(&key, known.into_iter().flat_map(str::split_whitespace), "");
            draft.warn(&key, format_args!("is unknown, and ignored as Connect ignores it{hint}"));
        }
    }
    for (keys, reason) in
        [(idle, "no effect on what this connector stores"), (machinery, "the sink sees to this itself")]
    {
        if !keys.is_empty() {
            draft.report(Severity::Unneeded, &keys.join(", "), reason);
        }
    }
}

fn is_among(words: &str, key: &str) -> bool {
    words.split_whitespace().any(|word| word == key)
}

/// A word that ends in a dot stands for every key that begins with it.
fn is_listed(words: &str, key: &str) -> bool {
    words.split_whitespace().any(|word| word == key || (word.ends_with('.') && key.starts_with(word)))
}

fn owner(key: &str) -> Option<&'static str> {
    let keys = [Vendor::Cloud, Vendor::Aiven, Vendor::Lenses].map(Vendor::keys);
    keys.iter().find(|keys| is_listed(keys.conditional, key) || is_listed(keys.machinery, key)).map(|keys| keys.owner)
}

fn converter_option(key: &str) -> Option<(&str, &str)> {
    ["key.converter", "value.converter"]
        .into_iter()
        .find_map(|converter| Some((converter, key.strip_prefix(converter)?.strip_prefix('.')?)))
}

/// Whether a key belongs to a transform, a predicate or a converter that is not in use.
fn is_idle(draft: &Draft, key: &str) -> bool {
    let in_chain = |alias: &str| key.starts_with(&format!("transforms.{}.", alias.trim()));
    match converter_option(key) {
        Some(("key.converter", _)) if draft.manifest.pointer("/spec/input/key").is_none() => true,
        Some((_, option)) => {
            is_among(CONVERTER_OPTIONS, option)
                || option.starts_with("schema.registry.ssl.")
                || registries::IDLE_OPTIONS.iter().any(|options| is_listed(options, option))
        }
        None if key.starts_with("transforms.") => {
            !draft.peek("transforms").unwrap_or_default().split(',').any(in_chain)
        }
        None => key.starts_with("predicates.") || key.starts_with("header.converter."),
    }
}

fn report_converter_option(draft: &mut Draft, key: &str, converter: &str, option: &str) {
    let hint = spelling(option, CONVERTER_OPTIONS.split_whitespace(), &format!("{converter}."));
    if hint.is_empty() {
        draft.warn(
            key,
            "is not carried over; if it changes how records are read, compare `preview` with a stored object",
        );
    } else {
        draft.warn(key, format_args!("is unknown, and ignored as Connect ignores it{hint}"));
    }
}

fn spelling<'a>(key: &str, known: impl Iterator<Item = &'a str>, prefix: &str) -> String {
    let key = key.to_lowercase().replace(['_', '-'], ".");
    let distance = |known: &&str| {
        if known.strip_prefix("s3.") == Some(key.as_str()) { 1 } else { strsim::damerau_levenshtein(&key, known) }
    };
    let near = known.min_by_key(distance).filter(|known| distance(known) <= (key.len() / 4).clamp(1, 3));
    near.map(|known| format!("; did you mean {prefix}{known}?")).unwrap_or_default()
}
