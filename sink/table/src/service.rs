//! Keeps the tables of all topics that a worker reads. It runs on one thread, so it takes one core at most.

mod committer;
mod maintainer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use parking_lot::Mutex;
use s3sink_api::layout::TableLayout;
use s3sink_api::report::{Reason, TableReport};
use s3sink_engine::TableDemand;
use s3sink_ledger::{Fault, TopicId};
use s3sink_s3::Store;
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, oneshot, watch};

use self::committer::Committer;
use self::maintainer::Maintainer;
use crate::catalog::RestCatalog;
use crate::table::{CommitKind, Settings, Table};

type Demands = BTreeMap<Arc<str>, TableDemand>;
type RestTable = Table<RestCatalog, Store>;

/// Each kind has its own problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    Committing,
    Writing,
    Maintaining,
}

pub trait ServiceObserver: Send + Sync {
    /// What the topic's new batches are for. With `None` it must not be read.
    fn set_layout(&self, topic: &Arc<str>, layout: Option<TableLayout>);
    fn set_report(&self, topic: &str, report: Option<TableReport>);
    fn set_problem(&self, topic: &str, work: Work, fault: Option<&Fault>);
    fn count_commit(&self, kind: CommitKind);
}

pub struct Service {
    shared: Arc<Shared>,
    tokio: Handle,
    demands: watch::Sender<Demands>,
    /// Dropping it ends the thread at once.
    _alive: oneshot::Sender<()>,
    ended: oneshot::Receiver<()>,
}

struct Shared {
    settings: Arc<Settings>,
    catalog: Arc<RestCatalog>,
    store: Arc<Store>,
    observer: Arc<dyn ServiceObserver>,
    /// How often the ledger is asked for other workers' entries.
    poll: Duration,
    /// In KiB.
    commit_memory: Semaphore,
    one_maintenance: Semaphore,
    /// The first entry that its table has not taken, by the ledger's folder.
    untaken: Mutex<BTreeMap<String, u64>>,
}

impl Service {
    /// Also gives the work for its thread.
    pub fn new(
        settings: Settings,
        flush_interval: Duration,
        (catalog, store): (RestCatalog, Arc<Store>),
        observer: Arc<dyn ServiceObserver>,
    ) -> (Self, impl FnOnce() + Send) {
        let shared = Arc::new(Shared {
            poll: (flush_interval / 10).clamp(Duration::from_secs(2), Duration::from_secs(30)),
            commit_memory: Semaphore::new(settings.memory_bytes / 2 / 1024),
            one_maintenance: Semaphore::new(1),
            settings: Arc::new(settings),
            catalog: Arc::new(catalog),
            store,
            observer,
            untaken: Mutex::default(),
        });
        let ((demands, received), (_alive, dropped), (end, ended)) =
            (watch::channel(Demands::new()), oneshot::channel(), oneshot::channel());
        let (own, tokio) = (shared.clone(), Handle::current());
        let work = move || {
            tokio.block_on(async {
                tokio::select! { () = own.serve(received) => {}, _ = dropped => {} }
            });
            drop(end);
        };
        (Self { shared, tokio: Handle::current(), demands, _alive, ended }, work)
    }

    /// Returns the topics that are no longer among them.
    pub fn set_demands(&self, new: Demands) -> Vec<Arc<str>> {
        let gone = self.demands.borrow().keys().filter(|&topic| !new.contains_key(topic)).cloned().collect();
        if *self.demands.borrow() != new {
            self.demands.send_replace(new);
        }
        gone
    }

    /// The first entry of a ledger that its table is not known to have taken.
    pub fn known_untaken(&self, ledger_folder: &str) -> u64 {
        self.shared.untaken.lock().get(ledger_folder).copied().unwrap_or(0)
    }

    /// The same, as the catalog has it now. It blocks, and so needs a thread of its own.
    pub fn ask_for_untaken(&self, topic: Arc<str>, id: TopicId) -> impl FnOnce() -> Result<u64, Fault> + Send + use<> {
        let (shared, tokio) = (self.shared.clone(), self.tokio.clone());
        move || {
            tokio.block_on(async {
                let _memory = shared.take_memory(shared.settings.file_bytes() / 8).await;
                Ok(shared.table(topic).load().await?.map_or(0, |opened| opened.position.next_of(&id.0)))
            })
        }
    }

    /// Commits what is published, for at most so long. What is left is the next owner's.
    pub async fn finish(self, patience: Duration) {
        drop(self.demands);
        if tokio::time::timeout(patience, self.ended).await.is_err() {
            tracing::warn!("the last batches are stored, and will be in their table once another worker commits them");
        }
    }
}

impl Shared {
    async fn serve(&self, mut demands: watch::Receiver<Demands>) {
        let (mut keepers, mut senders) = (FuturesUnordered::new(), BTreeMap::<_, watch::Sender<_>>::new());
        loop {
            tokio::select! {
                outcome = demands.changed() => if outcome.is_err() { break },
                Some(()) = keepers.next() => continue,
            }
            let demands = demands.borrow_and_update();
            senders.retain(|_, sender| !sender.is_closed());
            for topic in demands.keys() {
                senders.entry(Arc::clone(topic)).or_insert_with(|| {
                    let (sender, receiver) = watch::channel(None);
                    keepers.push(self.keep(topic.clone(), receiver));
                    sender
                });
            }
            for (topic, sender) in &senders {
                if sender.borrow().as_ref() != demands.get(topic) {
                    sender.send_replace(demands.get(topic).cloned());
                }
            }
        }
        senders.values().for_each(|sender| drop(sender.send_replace(None)));
        keepers.count().await;
    }

    /// Until the topic is no longer demanded, and its table has what this worker published.
    async fn keep(&self, topic: Arc<str>, demand: watch::Receiver<Option<TableDemand>>) {
        let table = self.table(topic);
        let maintainer = Maintainer::new(self, &table);
        tokio::select! { () = Committer::new(self, &table, &maintainer).run(demand) => {}, () = maintainer.run() => {} }
        self.observer.set_report(&table.topic, None);
        for work in [Work::Committing, Work::Writing, Work::Maintaining] {
            self.observer.set_problem(&table.topic, work, None);
        }
        let prefix = format!("{}/{}/", self.settings.state_prefix, table.topic);
        self.untaken.lock().retain(|folder, _| !folder.starts_with(&prefix));
    }

    fn table(&self, topic: Arc<str>) -> RestTable {
        let observer = self.observer.clone();
        Table::new(topic, self.settings.clone(), self.catalog.clone(), self.store.clone())
            .observed(move |kind| observer.count_commit(kind))
    }

    /// For a commit to a table whose description has about this size: it is held twice, as text and parsed.
    async fn take_memory(&self, json_bytes: usize) -> impl Sized {
        let bytes = (4 * json_bytes + (2 << 20)).min(self.settings.memory_bytes / 2);
        self.commit_memory.acquire_many((bytes / 1024) as u32).await
    }
}

/// One of these is worth showing only if it comes again.
fn may_pass(fault: &Fault) -> bool {
    matches!(fault.reason, Reason::CatalogUnavailable | Reason::StoreUnavailable)
}
