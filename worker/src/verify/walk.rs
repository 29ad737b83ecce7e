//! Reading one ledger from its oldest entry to its head, with all that it is judged against.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use s3sink_api::S3Sink;
use s3sink_engine::{Found, LogState};
use s3sink_kafka::Lookup;
use s3sink_ledger::{DeclaredObject, Fault, Kind, LedgerName, Standing, TopicFile};
use s3sink_s3::Store;
use tokio::runtime::Handle;

use super::batches::{Batch, Checked};
use super::beginnings::Beginnings;
use super::chain::Chain;
use super::deep::Comparer;
use super::ends::Ends;
use super::ledgers::Ledger;
use super::listing::Listing;
use super::table::Taken;
use super::tally::Tally;

const ENTRIES_AT_ONCE: usize = 8;
const ENTRY_BYTES_AT_ONCE: usize = 8 << 20;
const OBJECTS_AT_ONCE: usize = 8;

pub struct Walker<'a> {
    sink: &'a S3Sink,
    store: &'a Store,
    lookup: &'a Lookup,
    tokio: &'a Handle,
    comparer: Option<Comparer>,
    since_ms: i64,
    /// What a table has of the ledger at hand.
    taken: Option<Taken>,
    topic_files: BTreeMap<Arc<str>, Option<Arc<TopicFile>>>,
    /// The names for which the ledger of the topic that Kafka has now has been found.
    live: BTreeSet<LedgerName>,
    pub ends: Ends,
}

impl<'a> Walker<'a> {
    pub fn new(
        sink: &'a S3Sink,
        store: &'a Store,
        lookup: &'a Lookup,
        tokio: &'a Handle,
        comparer: Option<Comparer>,
        since_ms: i64,
    ) -> Self {
        let (topic_files, live, ends) = Default::default();
        Self { sink, store, lookup, tokio, comparer, since_ms, taken: None, topic_files, live, ends }
    }

    pub fn check(&mut self, ledger: &Ledger, taken: Option<Taken>, tally: &mut Tally) -> anyhow::Result<()> {
        tally.begin_ledger(&ledger.name);
        if let Some(comparer) = &mut self.comparer {
            comparer.table = taken.as_ref().map(|taken| taken.table.clone());
        }
        self.taken = taken;
        // Kafka is asked first, so that what it says cannot be ahead of the listing.
        let logs = self.ask_kafka(&ledger.name).context("Kafka cannot be asked")?;
        // So is this, for the same reason.
        let first_unpruned = self.tokio.block_on(self.store.first_unpruned(&ledger.marks()))?;
        let listing = self.tokio.block_on(Listing::since(self.store, &ledger.folder(), self.since_ms))?;
        let has_sound_marks = listing.judge_pruning(first_unpruned, &ledger.marks(), &ledger.name, tally);
        let logs = self.keep_if_live(ledger, logs)?;
        let beginnings = self.read_beginnings(ledger, &logs, listing.is_whole, tally)?;
        let mut chain = Chain::new(self.sink, ledger, &logs, beginnings);
        chain.first_unpruned = has_sound_marks.then_some(first_unpruned);

        if self.walk(&listing, &mut chain, tally)? {
            let batches = chain.finish(tally);
            self.compare(&chain, batches, tally)?;
            self.find_missing_beside_head(&listing, &chain, tally)?;
            self.ends.note(ledger, &logs, chain.head());
        } else {
            tally.note(&ledger.name, "all that was listed has been pruned meanwhile; check again");
            self.ends.note(ledger, &logs, None);
        }
        if let Some(taken) = &self.taken {
            taken.note_ledger(
                &ledger.name,
                listing.head_number(),
                listing.is_whole && chain.first_unpruned == Some(1),
                tally,
            );
        }
        let partitions = chain.head().into_iter().flat_map(|head| head.positions.keys().copied());
        for index in partitions.chain(ledger.name.partition) {
            tally.partitions.insert((ledger.name.partition_id(index), ledger.topic_id.0.clone()));
        }
        self.comparer.as_mut().map_or(Ok(()), |comparer| comparer.finish(&ledger.name, &logs, tally))
    }

    /// Returns whether it came to the head, and did not find that pruned.
    fn walk(&mut self, listing: &Listing, chain: &mut Chain<'_>, tally: &mut Tally) -> anyhow::Result<bool> {
        let (store, ledger, since_ms, taken) = (self.store, chain.ledger, self.since_ms, self.taken.clone());
        let largest_bytes = listing.files.iter().map(|file| file.size).fold(1, usize::max);
        let at_once = (ENTRY_BYTES_AT_ONCE / largest_bytes).clamp(1, ENTRIES_AT_ONCE);
        let entries = stream::iter(listing.files.iter().rev())
            .map(|file| check(store, ledger, taken.as_ref(), &file.key, since_ms));
        let mut entries = entries.buffered(at_once);
        while let Some(entry) = self.tokio.block_on(entries.try_next())? {
            match entry {
                Some(Ok(next)) => {
                    if chain.head().is_some_and(|previous| previous.number + 1 != next.entry.standing.number) {
                        self.look_at_pruning_again(chain)?;
                    }
                    let batches = chain.add(next, tally);
                    self.compare(chain, batches, tally)?;
                }
                Some(Err(unreadable)) => tally.finding(&ledger.name, unreadable),
                // Unless it has been pruned since the listing, the gap that it leaves is a finding.
                None => {}
            }
        }
        if chain.head().map(|head| head.number) == listing.head_number() {
            return Ok(true);
        }
        self.look_at_pruning_again(chain)?;
        // Entry 0 is never pruned.
        Ok(listing.head_number().is_none_or(|head| chain.first_unpruned <= Some(head.max(1))))
    }

    fn look_at_pruning_again(&self, chain: &mut Chain<'_>) -> Result<(), Fault> {
        if let Some(number) = &mut chain.first_unpruned {
            *number = self.tokio.block_on(self.store.first_unpruned(&chain.ledger.marks()))?;
        }
        Ok(())
    }

    fn compare(&mut self, chain: &Chain<'_>, batches: Vec<Batch>, tally: &mut Tally) -> anyhow::Result<()> {
        if let Some(taken) = &self.taken {
            batches.iter().for_each(|batch| taken.count(batch, tally));
        }
        let Some(comparer) = &mut self.comparer else { return Ok(()) };
        batches.into_iter().try_for_each(|batch| comparer.add(&chain.ledger.name, chain.logs, batch, tally))
    }

    fn ask_kafka(&self, name: &LedgerName) -> Result<BTreeMap<i32, LogState>, Fault> {
        let logs = match name.partition {
            Some(index) => self.lookup.existing_logs(&[name.partition_id(index)])?,
            None => self.lookup.existing_logs_of(&name.topic)?,
        };
        Ok(logs.into_iter().map(|(id, log)| (id.index, log)).collect())
    }

    /// Gives none for the ledger of a topic that has been deleted or re-created.
    fn keep_if_live(
        &mut self,
        ledger: &Ledger,
        mut logs: BTreeMap<i32, LogState>,
    ) -> Result<BTreeMap<i32, LogState>, Fault> {
        let has_other_id = logs.values().any(|log| log.topic_id != ledger.topic_id);
        let may_go_on = has_other_id && ledger.topic_id.is_unknown() && !self.live.contains(&ledger.name);
        let head = if may_go_on { self.tokio.block_on(ledger.read_head(self.store))? } else { None };
        logs.retain(|_, log| {
            let goes_on = |head: &Standing| head.live_topic_id.as_ref().is_none_or(|id| *id == log.topic_id);
            log.topic_id == ledger.topic_id || head.as_ref().is_some_and(|head| goes_on(&head.standing))
        });
        self.live.extend((!logs.is_empty()).then(|| ledger.name.clone()));
        Ok(logs)
    }

    /// Partitions' own ledgers are read after the topic's was listed, since they are closed before it names them.
    fn read_beginnings(
        &mut self,
        ledger: &Ledger,
        logs: &BTreeMap<i32, LogState>,
        is_listed_whole: bool,
        tally: &mut Tally,
    ) -> Result<Beginnings, Fault> {
        let topic_file = self.read_topic_file(ledger, tally)?;
        let no_id = topic_file.as_ref().map(|file| &file.topic_id).filter(|id| id.is_unknown());
        let mut beginnings = Beginnings { is_listed_whole, ..Beginnings::default() };
        if let Some(no_id) = no_id.filter(|_| !ledger.topic_id.is_unknown()) {
            beginnings.before_id = self.tokio.block_on(ledger.under(no_id).last_positions(self.store))?;
        }
        if ledger.name.partition.is_none() {
            let live_id = logs.values().next().map(|log| &log.topic_id);
            let mut ids: Vec<_> = no_id.into_iter().chain([&ledger.topic_id]).chain(live_id).collect();
            ids.dedup();
            for id in ids {
                beginnings
                    .own_ledgers
                    .extend(self.tokio.block_on(ledger.under(id).last_positions_of_partitions(self.store))?);
            }
        }
        Ok(Beginnings { topic_file, ..beginnings })
    }

    fn read_topic_file(&mut self, ledger: &Ledger, tally: &mut Tally) -> Result<Option<Arc<TopicFile>>, Fault> {
        let topic = &ledger.name.topic;
        if !self.topic_files.contains_key(topic) {
            let file = self.tokio.block_on(self.store.read(&TopicFile::key(&ledger.state_prefix, topic)))?;
            let file = file.map(|file| TopicFile::parse(&file.key, &file.bytes)).transpose();
            let file = file.inspect_err(|unreadable| tally.finding(&ledger.name, unreadable));
            self.topic_files.insert(topic.clone(), file.ok().flatten().map(Arc::new));
        }
        Ok(self.topic_files[topic].clone())
    }

    /// What the head depends on, and no gap in the walk would show to be missing.
    fn find_missing_beside_head(&self, listing: &Listing, chain: &Chain<'_>, tally: &mut Tally) -> Result<(), Fault> {
        let (ledger, Some(head)) = (chain.ledger, chain.head()) else { return Ok(()) };
        let unwalked = ..chain.first_unpruned.max(listing.oldest_number()).unwrap_or(0).min(head.number);
        for &number in head.unfinished.range(unwalked) {
            // It may have been finished and pruned since the listing.
            if matches!(self.tokio.block_on(self.store.read_token(&ledger.key(number)))?, Found::Nothing)
                && let Some(head) = self.tokio.block_on(ledger.read_head(self.store))?
                && head.standing.unfinished.contains(&number)
            {
                let key = ledger.key(number);
                tally
                    .finding(&ledger.name, format_args!("{key} is missing, and its batch is not finished; restore it"));
            }
        }
        let is_closed = head.positions.values().any(|position| position.kind == Kind::Closed);
        let of_topic = ledger.sibling(None).folder();
        if is_closed && chain.is_committed_in_other_scope() && !self.has_topic_ledger(ledger, chain)? {
            let text = format_args!("the group's commit names an entry in {of_topic}, which has none; restore them");
            tally.finding(&ledger.name, text);
        }
        Ok(())
    }

    fn has_topic_ledger(&self, ledger: &Ledger, chain: &Chain<'_>) -> Result<bool, Fault> {
        for id in [&ledger.topic_id].into_iter().chain(chain.logs.values().map(|log| &log.topic_id)) {
            if self.tokio.block_on(self.store.find_first(&ledger.sibling(None).under(id).folder()))?.is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// `None` if the entry has gone. The outer error is the store's; the inner one is a finding.
async fn check(
    store: &Store,
    ledger: &Ledger,
    taken: Option<&Taken>,
    key: &str,
    since_ms: i64,
) -> Result<Option<Result<Checked, Fault>>, Fault> {
    let entry = match ledger.read(store, key).await? {
        Some(Ok(entry)) => Arc::new(entry),
        Some(Err(unreadable)) => return Ok(Some(Err(unreadable))),
        None => return Ok(None),
    };
    let is_checked = entry.contents.clock_ms >= since_ms;
    let rewritten = taken.filter(|_| is_checked).map(|taken| taken.rewritten(&entry)).unwrap_or_default();
    let find = async |(index, object): (usize, &DeclaredObject)| match rewritten.contains(&index) {
        true => Ok(Found::Nothing),
        false => store.read_token(&object.key).await,
    };
    let objects = entry.contents.objects.iter().enumerate().filter(|_| is_checked);
    let found = stream::iter(objects).map(find).buffered(OBJECTS_AT_ONCE).try_collect().await?;
    Ok(Some(Ok(Checked { key: key.to_owned(), entry, found, rewritten })))
}
