//! Checking a sink's ledger against its bucket and Kafka. It changes nothing and stays out of the consumer group.

mod avro_shape;
mod batches;
mod beginnings;
mod chain;
mod deep;
mod ends;
mod fingerprint;
mod fingerprint_typed;
mod interleaving;
mod ledgers;
mod listing;
mod rebuild;
mod row_bag;
mod table;
mod table_rows;
mod tables;
mod tally;
#[cfg(test)]
mod tests;
mod walk;

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use s3sink_api::S3Sink;
use s3sink_credentials::Secrets;
use s3sink_kafka::{Connection, Lookup};
use s3sink_s3::Store;
use tokio::runtime::Handle;

use self::deep::Comparer;
use self::ledgers::find_ledgers;
use self::tables::Tables;
use self::tally::Tally;
use self::walk::Walker;
use crate::status::StatusRegistry;

/// A fetch that waits at the end of one partition holds up the reading of the next, and nothing new is waited for.
const FETCH_WAIT_MS: &str = "20";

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
    let connection = tokio.block_on(Connection::new(&with_short_fetch_wait(sink), &secrets))?;
    let lookup = Lookup::outsider(connection.clone())?;
    let ledgers = tokio.block_on(find_ledgers(sink, &store))?;
    let place = format!("s3://{}/{}", sink.spec.s3.bucket, sink.spec.s3.state_prefix());
    anyhow::ensure!(
        !ledgers.is_empty(),
        "there is no ledger for this sink's topics under {place}; has the sink run yet?"
    );

    let schemas = tokio.block_on(crate::registry::connect(sink, &secrets))?;
    let keys = crate::runtime::hash_keys(sink, &secrets)?;
    let comparer = options.deep.then(|| Comparer::new(sink, connection, store.clone(), schemas, keys, tokio.clone()));
    let now_ms = jiff::Timestamp::now().as_millisecond();
    let since_ms = options.since.map_or(i64::MIN, |age| now_ms.saturating_sub(age.as_millis() as i64));
    let mut tally = Tally::new(ledgers.len());

    let mut walker = Walker::new(sink, &store, &lookup, tokio, comparer.transpose()?, since_ms);
    let mut tables = tokio.block_on(Tables::connect(sink, &secrets, &store, since_ms, options.deep))?;
    for ledger in &ledgers {
        let table = match &mut tables {
            Some(tables) => tokio.block_on(tables.of(ledger, &mut tally))?,
            None => None,
        };
        walker.check(ledger, table, &mut tally)?;
    }
    if let Some(tables) = tables {
        tokio.block_on(tables.judge(&mut tally))?;
    }
    walker.ends.judge(&mut tally);
    walker.ends.find_unbegun(&lookup, &mut tally).context("Kafka cannot be asked")?;
    Ok(tally.finish(options.deep))
}

fn with_short_fetch_wait(sink: &S3Sink) -> S3Sink {
    let mut sink = sink.clone();
    sink.spec.kafka.config.insert("fetch.max.wait.ms".into(), FETCH_WAIT_MS.into());
    sink
}
