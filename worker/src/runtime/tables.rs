//! Connects the service that commits to tables with the engine and the status.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use s3sink_api::layout::TableLayout;
use s3sink_api::report::TableReport;
use s3sink_credentials::Secrets;
use s3sink_engine::Event;
use s3sink_kafka::{ProblemSlot, spawn};
use s3sink_ledger::Fault;
use s3sink_s3::Store;
use s3sink_table::catalog::RestCatalog;
use s3sink_table::{CommitKind, Service, ServiceObserver, Settings, Work};

use super::Worker;
use super::mailbox::{Mailbox, Message};
use crate::status::StatusRegistry;

/// `None` for a sink without `iceberg`.
pub async fn start(
    worker: &Worker,
    secrets: &Secrets,
    store: &Arc<Store>,
    mailbox: &Mailbox,
) -> Result<Option<Service>, Fault> {
    let Worker { sink, limits, status, .. } = worker;
    let Some((settings, iceberg)) = Settings::of(sink, limits.table_bytes).zip(sink.spec.iceberg.as_ref()) else {
        return Ok(None);
    };
    let counter = status.clone();
    let count = move |outcome| counter.count_catalog_request(outcome);
    let catalog = RestCatalog::new(sink, &iceberg.catalog, secrets, settings.file_bytes(), count).await?;
    let observer = Arc::new(Observer { mailbox: mailbox.clone(), status: status.clone(), problems: Mutex::default() });
    let (service, work) =
        Service::new(settings, sink.spec.flush.interval.duration(), (catalog, store.clone()), observer);
    spawn("tables", work);
    Ok(Some(service))
}

type Problems = BTreeMap<(String, Work), Box<dyn ProblemSlot>>;

struct Observer {
    mailbox: Mailbox,
    status: Arc<StatusRegistry>,
    problems: Mutex<Problems>,
}

impl ServiceObserver for Observer {
    fn set_layout(&self, topic: &Arc<str>, layout: Option<TableLayout>) {
        self.mailbox.send(Message::Event(Event::Table(topic.clone(), layout)));
    }

    fn set_report(&self, topic: &str, report: Option<TableReport>) {
        self.status.set_table(topic, report);
    }

    fn set_problem(&self, topic: &str, work: Work, fault: Option<&Fault>) {
        let (mut problems, key) = (self.problems.lock(), (topic.to_owned(), work));
        match fault {
            Some(fault) => problems.entry(key).or_insert_with(|| self.status.problem_slot()).raise(fault),
            None => drop(problems.remove(&key)),
        }
    }

    fn count_commit(&self, kind: CommitKind) {
        self.status.count_commit(kind);
    }
}
