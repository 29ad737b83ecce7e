//! The worker process: it connects the engine to Kafka, the store and the CPU pool, and keeps them running.

mod driver;
mod mailbox;
mod pool;
mod pruner;
mod spool_file;
mod tables;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use s3sink_api::S3Sink;
use s3sink_api::report::Reason;
use s3sink_credentials::Secrets;
use s3sink_engine::Settings;
use s3sink_engine::buffer::Spool;
use s3sink_engine::limits::Limits;
use s3sink_format::HashKeys;
use s3sink_kafka::{Connection, spawn};
use s3sink_ledger::Fault;
use s3sink_s3::Store;
use tempfile::TempPath;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

use self::driver::Driver;
use self::mailbox::{Mailbox, Message};
use crate::status::{self, StatusRegistry};

const SECRET_CHECK_PAUSE: Duration = Duration::from_secs(2);
const START_RETRY_PAUSE: Duration = Duration::from_secs(3);
/// The kubelet mounts it, and copies it into the pod's status.
const TERMINATION_LOG: &str = "/dev/termination-log";

pub struct Options {
    pub memory_bytes: usize,
    pub spool_dir: PathBuf,
    pub secrets_dir: PathBuf,
    pub listen: SocketAddr,
    pub shutdown_grace: Duration,
}

/// Runs the sink until SIGTERM or SIGINT. Returns whether all that was declared is published and committed.
pub async fn run(sink: S3Sink, options: Options) -> anyhow::Result<bool> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stopped = std::pin::pin!(async {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        tracing::info!("stopping");
    });
    let worker = Worker::new(sink, options)?;
    let listener = tokio::net::TcpListener::bind(worker.options.listen).await;
    let listener =
        listener.with_context(|| format!("cannot listen on {}; choose another --listen", worker.options.listen))?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    tokio::spawn(status::serve(listener, worker.status.clone()));

    // A client keeps the credentials it was made with, so a changed Secret means a clean stop and a new start.
    let is_settled = loop {
        let mut session = tokio::select! {
            session = worker.start() => session,
            () = &mut stopped => break true,
        };
        let is_last = tokio::select! {
            () = worker.secrets_changed(&session.secrets) => false,
            () = &mut stopped => true,
            ended = &mut session.ended => {
                ended.context("the engine stopped unexpectedly")?;
                continue;
            }
        };
        session.mailbox.send(Message::Stop(worker.options.shutdown_grace));
        let is_settled = session.ended.await.context("the engine stopped unexpectedly")?;
        if is_last {
            break is_settled;
        }
    };
    worker.leave_termination_message();
    Ok(is_settled)
}

struct Worker {
    sink: S3Sink,
    options: Options,
    limits: Limits,
    spool: Arc<Spool>,
    _spool_path: TempPath,
    status: Arc<StatusRegistry>,
}

/// An engine with its clients.
struct Session {
    secrets: Secrets,
    mailbox: Mailbox,
    ended: oneshot::Receiver<bool>,
}

impl Worker {
    fn new(sink: S3Sink, options: Options) -> anyhow::Result<Self> {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let limits = Limits::for_sink(&sink.spec, options.memory_bytes, cores);
        tracing::info!(version = env!("CARGO_PKG_VERSION"), group = sink.group_id(), ?limits, "starting");
        let (file, _spool_path) = spool_file::create(&options.spool_dir)
            .with_context(|| format!("cannot write in {}; choose another --spool-dir", options.spool_dir.display()))?;
        // The kubelet evicts a pod whose emptyDir is over its limit, so some of it is left free.
        let spool = Spool::new(Box::new(file), sink.spec.sizing.spool.bytes() / 10 * 9, Spool::PAGE_BYTES);
        Ok(Self { status: StatusRegistry::new(options.memory_bytes), sink, options, limits, spool, _spool_path })
    }

    /// Nobody polls a worker after its last flush.
    fn leave_termination_message(&self) {
        if let Some(message) = self.status.totals().termination_message()
            && Path::new(TERMINATION_LOG).exists()
            && let Err(error) = std::fs::write(TERMINATION_LOG, message)
        {
            tracing::warn!(%error, "the operator cannot be told of the last dead letters and skipped records");
        }
    }

    /// Tries until it works, and shows why it does not.
    async fn start(&self) -> Session {
        let mut problem = self.status.problem_slot();
        loop {
            match self.try_start().await {
                Ok(session) => return session,
                Err(fault) => problem.raise(&fault),
            }
            tokio::time::sleep(START_RETRY_PAUSE).await;
        }
    }

    async fn try_start(&self) -> Result<Session, Fault> {
        let secrets = Secrets::load(&self.sink.spec, &self.options.secrets_dir)?;
        let store = Store::connect(&self.sink, &secrets, self.status.clone()).await?;
        store.probe(&self.sink.spec.s3.state_prefix()).await?;
        let schemas = crate::registry::connect(&self.sink, &secrets).await?;
        let settings = Settings::new(
            &self.sink,
            self.limits.clone(),
            self.spool.clone(),
            schemas,
            hash_keys(&self.sink, &secrets)?,
        )
        .map_err(|message| Fault::new(Reason::EncodingFailed, message))?;
        let connection = Connection::new(&self.sink, &secrets).await?;
        if self.status.has_reached_kafka() {
            connection.note_answer();
        }
        let (mailbox, messages) = Mailbox::new();
        let tables = tables::start(self, &secrets, &store, &mailbox).await?;
        let driver = Driver::new(self, settings, connection, store, tables, (mailbox.clone(), messages))?;
        let (end, ended) = oneshot::channel();
        spawn("engine", move || {
            let _ = end.send(driver.run());
        });
        Ok(Session { secrets, mailbox, ended })
    }

    /// A Secret that cannot be read any more is no change: the credentials in use may still be good.
    async fn secrets_changed(&self, in_use: &Secrets) {
        while !Secrets::load(&self.sink.spec, &self.options.secrets_dir).is_ok_and(|secrets| secrets != *in_use) {
            tokio::time::sleep(SECRET_CHECK_PAUSE).await;
        }
        tracing::info!("a Secret has changed; connecting again");
    }
}

pub(crate) fn hash_keys(sink: &S3Sink, secrets: &Secrets) -> Result<HashKeys, Fault> {
    let mut keys = HashKeys::default();
    for secret in sink.spec.hash_keys() {
        keys.insert(secret, secrets.text(secret)?.as_bytes());
    }
    Ok(keys)
}
