//! Finding a sink's ledgers, and reading their entries.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use s3sink_api::S3Sink;
use s3sink_ledger::{self as ledger, Declaration, Fault, LedgerName, Position, PruneFile, TopicId, entry_name};
use s3sink_s3::Store;

const HEADS_AT_ONCE: usize = 8;

#[derive(Clone)]
pub struct Ledger {
    pub state_prefix: String,
    pub name: LedgerName,
    pub topic_id: TopicId,
}

impl Ledger {
    pub fn folder(&self) -> String {
        ledger::folder(&self.state_prefix, &self.name, &self.topic_id)
    }

    pub fn key(&self, number: u64) -> String {
        self.folder() + &entry_name(number)
    }

    /// How the keys of its prune files begin.
    pub fn marks(&self) -> String {
        PruneFile::prefix(&self.state_prefix, &self.name, &self.topic_id)
    }

    pub fn under(&self, topic_id: &TopicId) -> Self {
        Self { topic_id: topic_id.clone(), ..self.clone() }
    }

    /// The ledger of one of the same topic's partitions, or with `None`, of the topic.
    pub fn sibling(&self, partition: Option<i32>) -> Self {
        Self { name: LedgerName { topic: self.name.topic.clone(), partition }, ..self.clone() }
    }

    /// The outer error is the store's; the inner one is a finding.
    pub async fn read(&self, store: &Store, key: &str) -> Result<Option<Result<Declaration, Fault>>, Fault> {
        Ok(store.read(key).await?.map(|file| Declaration::parse(key, &file.bytes, self.name.partition)))
    }

    /// One that cannot be read becomes a finding when its ledger is checked.
    pub async fn read_head(&self, store: &Store) -> Result<Option<Declaration>, Fault> {
        let Some(head) = store.find_first(&self.folder()).await? else { return Ok(None) };
        Ok(self.read(store, &head.key).await?.and_then(Result::ok))
    }

    pub async fn last_positions(&self, store: &Store) -> Result<BTreeMap<i32, Position>, Fault> {
        Ok(self.read_head(store).await?.map(|head| head.standing.positions).unwrap_or_default())
    }

    /// Where the own ledgers of the topic's partitions end.
    pub async fn last_positions_of_partitions(&self, store: &Store) -> Result<BTreeMap<i32, Position>, Fault> {
        let beside = format!("{}/{}/{}/", self.state_prefix, self.name.topic, self.topic_id);
        let partitions = list_folders(store, &beside).await?.into_iter().filter_map(|name| name.parse().ok());
        let heads = stream::iter(partitions).map(async |index| self.sibling(Some(index)).last_positions(store).await);
        heads.buffered(HEADS_AT_ONCE).try_collect::<Vec<_>>().await.map(|heads| heads.into_iter().flatten().collect())
    }
}

/// A topic's ledger comes after those of its partitions, from which it goes on.
pub async fn find_ledgers(sink: &S3Sink, store: &Store) -> anyhow::Result<Vec<Ledger>> {
    let (matcher, state_prefix) = (sink.spec.kafka.topic_matcher()?, sink.spec.s3.state_prefix());
    let mut ledgers = Vec::new();
    let topics = list_folders(store, &format!("{state_prefix}/")).await?;
    for topic in topics.iter().filter(|topic| matcher.matches(topic)) {
        for id in list_folders(store, &format!("{state_prefix}/{topic}/")).await? {
            for last in list_folders(store, &format!("{state_prefix}/{topic}/{id}/")).await? {
                let name = LedgerName { topic: topic.as_str().into(), partition: last.parse().ok() };
                if name.last_folder() == last {
                    ledgers.push(Ledger { state_prefix: state_prefix.clone(), name, topic_id: TopicId((*id).into()) });
                }
            }
        }
    }
    // As for a worker, a ledger under the topic's id counts before one under none.
    ledgers.sort_by_key(|Ledger { name, topic_id, .. }| {
        (name.topic.clone(), name.partition.is_none(), name.partition, topic_id.is_unknown())
    });
    Ok(ledgers)
}

/// The names of the folders in one.
async fn list_folders(store: &Store, prefix: &str) -> Result<Vec<String>, Fault> {
    let name = |folder: String| folder.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned();
    let (mut names, mut token) = (Vec::new(), None);
    loop {
        let page = store.list(prefix, true, 1_000, token).await?;
        names.extend(page.folders.into_iter().map(name));
        token = page.next;
        if token.is_none() {
            return Ok(names);
        }
    }
}
