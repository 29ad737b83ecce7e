//! Checking a sink's ledger against its bucket and Kafka. It changes nothing and stays out of the consumer group.

mod chain;
mod deep;
mod fingerprint;
mod fingerprint_typed;
mod tally;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use s3sink_api::S3Sink;
use tokio::runtime::Handle;

use self::chain::{Chain, Checked};
use self::deep::Comparer;
use self::tally::Tally;
use crate::engine::PartitionId;
use crate::engine::ledger::{Entry, TopicId};
use crate::fault::Fault;
use crate::format::Schemas;
use crate::secrets::Secrets;
use crate::source::{Connection, Lookup};
use crate::status::Board;
use crate::store::{Listed, Store};

const ENTRIES_AT_ONCE: usize = 8;
const OBJECTS_AT_ONCE: usize = 8;

pub struct VerifyOptions {
    /// Also read Kafka and the objects, and compare the records.
    pub deep: bool,
    /// Leave the objects of older batches unchecked, as a lifecycle rule may have expired them.
    pub since: Option<Duration>,
}

/// Prints progress to stderr, and findings and a summary to stdout. Returns the number of findings.
pub fn verify(sink: &S3Sink, secrets_dir: &Path, options: &VerifyOptions, tokio: &Handle) -> anyhow::Result<usize> {
    let _entered = tokio.enter();
    let secrets = Secrets::load(&sink.spec, secrets_dir)?;
    let store = tokio.block_on(Store::connect(sink, &secrets, Board::new(0)))?;
    let connection = tokio.block_on(Connection::new(sink, &secrets))?;
    let lookup = Lookup::outsider(connection.clone())?;
    let ledgers = tokio.block_on(find_ledgers(sink, &store))?;
    let place = format!("s3://{}/{}", sink.spec.s3.bucket, sink.spec.s3.state_prefix());
    anyhow::ensure!(
        !ledgers.is_empty(),
        "there is no ledger for this sink's topics under {place}; has the sink run yet?"
    );

    let schemas = tokio.block_on(async { Schemas::connect(sink.spec.input.schema_registry.as_ref(), &secrets) })?;
    let comparer = options.deep.then(|| Comparer::new(sink, connection, store.clone(), schemas, tokio.clone()));
    let mut comparer = comparer.transpose()?;
    let now_ms = jiff::Timestamp::now().as_millisecond();
    let since_ms = options.since.map_or(i64::MIN, |age| now_ms.saturating_sub(age.as_millis() as i64));
    let mut tally = Tally::new(ledgers.len());

    for (partition, topic_id, folder) in ledgers {
        // Kafka is asked first, so that what it says cannot be ahead of the listing.
        let log = lookup.log(&partition).context("Kafka cannot be asked")?.filter(|log| log.topic_id == topic_id);
        let listing = tokio.block_on(list_all(&store, &folder, false))?.0;
        let mut entries =
            stream::iter(listing.iter().rev()).map(|file| check(&store, file, since_ms)).buffered(ENTRIES_AT_ONCE);
        let mut chain = Chain::new(partition, sink.group_id(), log);
        tally.begin_ledger(&chain.partition);

        // An entry is judged with its successor, which proves it published and says what its replay lacked.
        let mut previous: Option<Checked> = None;
        loop {
            let next = match tokio.block_on(entries.try_next())? {
                Some(Err(unreadable)) => {
                    tally.finding(&chain.partition, unreadable);
                    continue;
                }
                next => next.and_then(Result::ok),
            };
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
    Ok(tally.finish(options.deep))
}

async fn find_ledgers(sink: &S3Sink, store: &Store) -> anyhow::Result<Vec<(PartitionId, TopicId, String)>> {
    let matcher = sink.spec.kafka.topic_matcher()?;
    let name = |folder: &str| folder.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned();
    let mut ledgers = Vec::new();
    let topics = list_all(store, &format!("{}/", sink.spec.s3.state_prefix()), true).await?.1;
    for topic in topics.iter().filter(|folder| matcher.matches(&name(folder))) {
        for id in list_all(store, topic, true).await?.1 {
            for folder in list_all(store, &id, true).await?.1 {
                if let Ok(index) = name(&folder).parse() {
                    ledgers.push((PartitionId { topic: name(topic).into(), index }, TopicId(name(&id).into()), folder));
                }
            }
        }
    }
    ledgers.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(ledgers)
}

/// The objects and the folders under a prefix.
async fn list_all(store: &Store, prefix: &str, by_folder: bool) -> Result<(Vec<Listed>, Vec<String>), Fault> {
    let (mut objects, mut folders, mut token) = (Vec::new(), Vec::new(), None);
    loop {
        let page = store.list(prefix, by_folder, 1_000, token).await?;
        objects.extend(page.objects);
        folders.extend(page.folders);
        token = page.next;
        if token.is_none() {
            return Ok((objects, folders));
        }
    }
}

/// The outer error is the store's; the inner one is a finding.
async fn check(store: &Store, file: &Listed, since_ms: i64) -> Result<Result<Checked, Fault>, Fault> {
    let entry = match Entry::parse(&file.key, &store.read_entry(file).await?.bytes) {
        Ok(entry) => Arc::new(entry),
        Err(unreadable) => return Ok(Err(unreadable)),
    };
    let objects = entry.objects.iter().filter(|_| entry.clock_ms >= since_ms);
    let found = stream::iter(objects).map(|object| store.read_token(&object.key)).buffered(OBJECTS_AT_ONCE);
    let found = found.try_collect().await?;
    Ok(Ok(Checked { key: file.key.clone(), entry, found }))
}
