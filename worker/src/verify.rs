//! Checking a sink's ledger against its bucket and Kafka. It changes nothing and stays out of the consumer group.

mod chain;
mod deep;
mod fingerprint;
mod fingerprint_typed;
mod listing;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use s3sink_api::S3Sink;
use s3sink_credentials::Secrets;
use s3sink_engine::Listed;
use s3sink_kafka::{Connection, Lookup};
use s3sink_ledger::{self as ledger, Entry, Fault, PartitionId, PruneFile, TopicFile, TopicId};
use s3sink_s3::Store;
use tokio::runtime::Handle;

use self::chain::{Chain, Checked};
use self::deep::Comparer;
use self::listing::{Listing, list_folders};
use self::tally::Tally;
use crate::status::StatusRegistry;

const ENTRIES_AT_ONCE: usize = 8;
const ENTRY_BYTES_AT_ONCE: usize = 8 << 20;
const OBJECTS_AT_ONCE: usize = 8;

pub struct VerifyOptions {
    /// Also read Kafka and the objects, and compare the records.
    pub deep: bool,
    /// Leave older batches unchecked, which is quicker, and allows for a lifecycle rule that has expired their objects.
    pub since: Option<Duration>,
}

/// Prints progress to stderr, and findings and a summary to stdout. Returns the number of findings.
pub fn verify(sink: &S3Sink, secrets_dir: &Path, options: &VerifyOptions, tokio: &Handle) -> anyhow::Result<usize> {
    let _entered = tokio.enter();
    let secrets = Secrets::load(&sink.spec, secrets_dir)?;
    let store = tokio.block_on(Store::connect(sink, &secrets, StatusRegistry::new(0)))?;
    let connection = tokio.block_on(Connection::new(sink, &secrets))?;
    let lookup = Lookup::outsider(connection.clone())?;
    let ledgers = tokio.block_on(find_ledgers(sink, &store))?;
    let place = format!("s3://{}/{}", sink.spec.s3.bucket, sink.spec.s3.state_prefix());
    anyhow::ensure!(
        !ledgers.is_empty(),
        "there is no ledger for this sink's topics under {place}; has the sink run yet?"
    );

    let schemas = tokio.block_on(crate::registry::connect(sink, &secrets))?;
    let comparer = options.deep.then(|| Comparer::new(sink, connection, store.clone(), schemas, tokio.clone()));
    let mut comparer = comparer.transpose()?;
    let now_ms = jiff::Timestamp::now().as_millisecond();
    let since_ms = options.since.map_or(i64::MIN, |age| now_ms.saturating_sub(age.as_millis() as i64));
    let mut tally = Tally::new(ledgers.len());

    let (mut topic_files, mut covered) = (BTreeMap::new(), BTreeSet::new());

    for (partition, topic_id, folder) in ledgers {
        // Kafka is asked first, so that what it says cannot be ahead of the listing.
        let log = lookup.log(&partition).context("Kafka cannot be asked")?;
        let marks = PruneFile::prefix(&sink.spec.s3.state_prefix(), &(&partition).into(), &topic_id);
        // So is this, for the same reason.
        let first_unpruned = tokio.block_on(store.first_unpruned(&marks))?;
        let listing = tokio.block_on(Listing::since(&store, &folder, since_ms))?;
        let has_sound_marks = listing.judge_pruning(first_unpruned, &marks, &partition, &mut tally);
        let first_unpruned = if has_sound_marks { first_unpruned } else { 1 };
        let log = match log {
            Some(log) if log.topic_id == topic_id => Some(log),
            Some(log) if topic_id.is_unknown() && !covered.contains(&partition) => {
                let head = tokio.block_on(read_head(&store, &folder))?;
                head.is_some_and(|head| head.live_topic_id.is_none_or(|id| id == log.topic_id)).then_some(log)
            }
            _ => None,
        };
        covered.extend(log.is_some().then(|| partition.clone()));
        if !topic_files.contains_key(&partition.topic) {
            let file = tokio.block_on(store.read(&TopicFile::key(&sink.spec.s3.state_prefix(), &partition.topic)))?;
            let file = file.map(|file| TopicFile::parse(&file.key, &file.bytes)).transpose();
            let file = file.inspect_err(|unreadable| tally.finding(&partition, unreadable));
            topic_files.insert(partition.topic.clone(), file.ok().flatten());
        }
        let file = topic_files[&partition.topic].as_ref();
        let first_offset = file.and_then(|file| file.start_of(&topic_id, partition.index));
        let earlier_end = match file.filter(|file| file.topic_id.is_unknown() && !topic_id.is_unknown()) {
            Some(file) => {
                let folder = ledger::folder(&sink.spec.s3.state_prefix(), &(&partition).into(), &file.topic_id);
                tokio.block_on(read_head(&store, &folder))?.map(|head| head.end)
            }
            None => None,
        };
        let largest_bytes = listing.files.iter().map(|file| file.size).fold(1, usize::max);
        let at_once = (ENTRY_BYTES_AT_ONCE / largest_bytes).clamp(1, ENTRIES_AT_ONCE);
        let mut entries =
            stream::iter(listing.files.iter().rev()).map(|file| check(&store, file, since_ms)).buffered(at_once);
        let mut chain = Chain { sink, partition, topic_id, log, first_offset, earlier_end, first_unpruned };
        tally.begin_ledger(&chain.partition);

        // An entry is judged with its successor, which proves it published and says what its replay lacked.
        let mut previous: Option<Checked> = None;
        loop {
            let next = match tokio.block_on(entries.try_next())? {
                Some(Some(Ok(next))) => Some(next),
                Some(Some(Err(unreadable))) => {
                    tally.finding(&chain.partition, unreadable);
                    continue;
                }
                // Unless it has been pruned since the listing, the gap that it leaves is a finding.
                Some(None) => continue,
                None => None,
            };
            let number = |checked: &Option<Checked>| checked.as_ref().map(|checked| checked.entry.number);
            let has_gap = match number(&next) {
                Some(next) => number(&previous).is_some_and(|previous| previous + 1 != next),
                None => number(&previous) != listing.head_number(),
            };
            if has_gap && has_sound_marks {
                chain.first_unpruned = tokio.block_on(store.first_unpruned(&marks))?;
                // Entry 0 is never pruned.
                if next.is_none() && listing.head_number().is_some_and(|head| chain.first_unpruned > head.max(1)) {
                    tally.note(&chain.partition, "all that was listed has been pruned meanwhile; check again");
                    break;
                }
            }
            if let (None, Some(first), true) = (&previous, &next, listing.is_whole) {
                chain.judge_first(first, &mut tally);
            }
            if let Some(checked) = &previous {
                chain.judge(checked, next.as_ref(), &mut tally);
                if let (Some(comparer), Some(log)) = (&mut comparer, &chain.log) {
                    comparer.compare(&chain.partition, log, checked, &mut tally)?;
                }
            }
            previous = next;
            if previous.is_none() {
                break;
            }
        }
    }
    find_unbegun(&lookup, &covered, &mut tally).context("Kafka cannot be asked")?;
    Ok(tally.finish(options.deep))
}

/// Partitions that have records and no ledger.
fn find_unbegun(lookup: &Lookup, covered: &BTreeSet<PartitionId>, tally: &mut Tally) -> Result<(), Fault> {
    for partition in lookup.all_partitions()?.1.iter().filter(|partition| !covered.contains(partition)) {
        if let Some(log) = lookup.log(partition)?.filter(|log| log.end > log.start) {
            let offsets = format!("offsets {} to {}", log.start, log.end.previous());
            tally.finding(
                partition,
                format_args!("it has no ledger, so nothing of {offsets} is stored; see the sink's status"),
            );
        }
    }
    Ok(())
}

/// One that cannot be read becomes a finding when its ledger is checked.
async fn read_head(store: &Store, folder: &str) -> Result<Option<Entry>, Fault> {
    let Some(head) = store.find_first(folder).await? else { return Ok(None) };
    Ok(read_entry(store, &head.key).await?.and_then(Result::ok))
}

/// The outer error is the store's; the inner one is a finding.
async fn read_entry(store: &Store, key: &str) -> Result<Option<Result<Entry, Fault>>, Fault> {
    Ok(store.read(key).await?.map(|file| Entry::parse(key, &file.bytes)))
}

async fn find_ledgers(sink: &S3Sink, store: &Store) -> anyhow::Result<Vec<(PartitionId, TopicId, String)>> {
    let matcher = sink.spec.kafka.topic_matcher()?;
    let name = |folder: &str| folder.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned();
    let mut ledgers = Vec::new();
    let topics = list_folders(store, &format!("{}/", sink.spec.s3.state_prefix())).await?;
    for topic in topics.iter().filter(|folder| matcher.matches(&name(folder))) {
        for id in list_folders(store, topic).await? {
            for folder in list_folders(store, &id).await? {
                if let Ok(index) = name(&folder).parse() {
                    ledgers.push((PartitionId { topic: name(topic).into(), index }, TopicId(name(&id).into()), folder));
                }
            }
        }
    }
    // As for a worker, a ledger under the topic's id counts before one under none.
    ledgers.sort_by_key(|(partition, id, _)| (partition.clone(), id.is_unknown()));
    Ok(ledgers)
}

/// `None` if the entry has gone.
async fn check(store: &Store, file: &Listed, since_ms: i64) -> Result<Option<Result<Checked, Fault>>, Fault> {
    let entry = match read_entry(store, &file.key).await? {
        Some(Ok(entry)) => Arc::new(entry),
        Some(Err(unreadable)) => return Ok(Some(Err(unreadable))),
        None => return Ok(None),
    };
    let objects = entry.objects.iter().filter(|_| entry.clock_ms >= since_ms);
    let found = stream::iter(objects).map(|object| store.read_token(&object.key)).buffered(OBJECTS_AT_ONCE);
    let found = found.try_collect().await?;
    Ok(Some(Ok(Checked { key: file.key.clone(), entry, found })))
}
