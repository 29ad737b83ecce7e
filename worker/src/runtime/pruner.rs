//! Prunes the ledgers that the engine names, one at a time, and keeps trying those that fail.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use s3sink_api::report::Reason;
use s3sink_engine::Pruning;
use s3sink_kafka::ProblemSlot;
use s3sink_ledger::Fault;
use s3sink_s3::Store;
use tokio::sync::Notify;
use tokio::task::JoinSet;

const RETRY_PAUSE: Duration = Duration::from_secs(15);

pub struct Pruner {
    queue: Arc<Queue>,
    /// Ends the task when it is dropped.
    _task: JoinSet<()>,
}

/// Holds each ledger at most once.
#[derive(Default)]
struct Queue {
    waiting: Mutex<VecDeque<Pruning>>,
    added: Notify,
}

impl Queue {
    fn add(&self, pruning: Pruning) {
        let mut waiting = self.waiting.lock();
        match waiting.iter_mut().find(|known| known.folder == pruning.folder) {
            Some(known) => *known = pruning,
            None => waiting.push_back(pruning),
        }
        self.added.notify_one();
    }
}

impl Pruner {
    pub fn start(store: Arc<Store>, problem: Box<dyn ProblemSlot>) -> Self {
        let (queue, mut _task) = (Arc::<Queue>::default(), JoinSet::new());
        _task.spawn(work(queue.clone(), store, problem));
        Self { queue, _task }
    }

    pub fn submit(&self, pruning: Pruning) {
        self.queue.add(pruning);
    }
}

async fn work(queue: Arc<Queue>, store: Arc<Store>, mut problem: Box<dyn ProblemSlot>) {
    loop {
        let Some(pruning) = queue.waiting.lock().pop_front() else {
            problem.clear();
            queue.added.notified().await;
            continue;
        };
        match store.prune(&pruning, jiff::Timestamp::now().as_millisecond()).await {
            Ok(0) => {}
            Ok(entries) => tracing::info!(ledger = pruning.folder, entries, "pruned"),
            Err(fault) => {
                let message = format!("old ledger entries cannot be deleted, which holds up no record: {fault}");
                problem.raise(&Fault::new(Reason::PruningFailed, message));
                queue.add(pruning);
                tokio::time::sleep(RETRY_PAUSE).await;
            }
        }
    }
}
