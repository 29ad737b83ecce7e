//! The servers that every contender meets, and what is read from them after a run.

pub mod lake;
pub mod network;

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use s3sink_tests::env::{http_get, kafka_bootstrap, unique};
use s3sink_tests::servers::{Place, Server};
use s3sink_tests::status::Metrics;
use s3sink_tests::{Bucket, Group, Registry, Store, Table, Topic};

use self::lake::{Commits, Lake};
use self::network::Network;
use crate::check::{Check, Expected, Folders};
use crate::load::Load;
use crate::results::Run;
use crate::workload::Output;

/// Where every contender is told to put its data.
pub const DATA_PREFIX: &str = "topics";
const DRAIN_LIMIT: Duration = Duration::from_secs(15 * 60);
const POLL_PAUSE: Duration = Duration::from_millis(100);

#[derive(Debug, thiserror::Error)]
pub enum Unfinished {
    #[error("runs out of heap")]
    OutOfHeap,
    /// As when a JVM does nothing but collect garbage.
    #[error("has not finished after {} minutes", DRAIN_LIMIT.as_secs() / 60)]
    OutOfTime,
}

pub struct Stage {
    pub registry: Registry,
    /// Without it, contenders meet the lab's broker and the store directly, in plaintext.
    pub network: Option<Network>,
    lake: OnceLock<Lake>,
    minio: Server,
}

impl Stage {
    pub fn start() -> Self {
        let mut minio = Server::unstarted_minio(Place::Shared);
        minio.environment.push(("MINIO_PROMETHEUS_AUTH_TYPE".to_owned(), "public".to_owned()));
        minio.start();
        minio.wait_ready();
        Self { registry: Registry::start(&[]), network: None, lake: OnceLock::new(), minio }
    }

    pub fn add_network(&mut self) -> Result<()> {
        self.network = Some(Network::start(self.minio.store())?);
        Ok(())
    }

    /// The first call starts it.
    pub fn lake(&self) -> &Lake {
        self.lake.get_or_init(|| Lake::start(self.minio.store()))
    }

    /// Where the contenders find Kafka.
    pub fn bootstrap(&self) -> String {
        self.network.as_ref().map_or_else(kafka_bootstrap, |network| network.kafka.address.clone())
    }

    pub fn security_protocol(&self) -> &'static str {
        if self.network.is_some() { "SSL" } else { "PLAINTEXT" }
    }

    /// It is on every broker there is.
    pub fn topic(&self, label: &str, partitions: i32) -> Topic {
        match &self.network {
            Some(it) => {
                Topic::create_on(&it.brokers.bootstrap(), &unique(label), partitions, network::BROKERS as i32, &[])
            }
            None => Topic::create(label, partitions),
        }
    }

    /// Its endpoint is the contenders'. Its own client goes straight to the store.
    pub fn bucket(&self) -> Bucket {
        let mut bucket = Bucket::create_on(Store { versioned: false, ..self.minio.store() }, &unique("bench"));
        if let Some(network) = &self.network {
            bucket.store.endpoint.clone_from(&network.store_endpoint);
        }
        bucket
    }

    /// Runs `drain`, which gives the time and memory, and adds what the store saw. Fails unless the output is exact.
    pub fn measure(
        &self,
        expected: &[Expected],
        output: Output,
        folders: Folders,
        drain: impl FnOnce(&Bucket) -> Result<Run>,
    ) -> Result<Run> {
        let bucket = self.bucket();
        let requests_before = self.requests()?;
        let run = drain(&bucket)?;
        let requests = self.requests()? - requests_before;
        let mut objects = bucket.list(&format!("{DATA_PREFIX}/"));
        objects.retain(|object| !object.key.contains("/_s3sink/") && !object.key.contains("/metadata/"));
        for object in &objects {
            ensure!(object.key.ends_with(output.ending()), "{} is not {}", object.key, output.ending());
        }
        let check = Check::new(expected, folders);
        check.read_objects(&bucket, &objects)?;
        check.finish()?;
        Ok(Run {
            stored_bytes: objects.iter().map(|object| object.size).sum(),
            objects: objects.len(),
            requests,
            ..run
        })
    }

    /// The same for a new table. Its output is the files that PyIceberg finds in the last snapshot.
    pub fn measure_table(
        &self,
        load: &Load,
        fill: impl FnOnce(&Table, &mut Commits<'_>) -> Result<Run>,
    ) -> Result<Run> {
        let (lake, bucket) = (self.lake(), self.bucket());
        let table = lake.create_table(&bucket);
        lake.take_store_requests();
        let requests_before = self.requests()?;
        let mut commits = Commits::start(lake, &table, load.shape.events);
        let run = fill(&table, &mut commits)?;
        let of_catalog = lake.take_store_requests();
        let requests = (self.requests()? - requests_before).saturating_sub(of_catalog);

        let (stored, mut objects) = (bucket.list(""), Vec::new());
        for file in table.files() {
            let object = stored.iter().find(|object| file.url == format!("s3://{}/{}", bucket.name, object.key));
            let object = object.filter(|object| object.size == file.size);
            objects.push(object.with_context(|| format!("{} is not as the table says", file.url))?.clone());
        }
        let check = Check::new(&load.expected, Folders::Any);
        check.read_objects(&bucket, &objects)?;
        check.finish()?;
        let stored_bytes = objects.iter().map(|object| object.size).sum();
        Ok(Run { stored_bytes, objects: objects.len(), requests, table: Some(commits.figures), ..run })
    }

    /// By MinIO's own count.
    pub fn requests(&self) -> Result<u64> {
        let url = format!("{}/minio/metrics/v3/api/requests", self.minio.store().endpoint);
        let (status, text) = http_get(&url).map_err(|error| anyhow!(error))?;
        ensure!(status == 200, "{url} answered {status}");
        Ok(Metrics(text).sum("minio_api_requests_total", &[]).unwrap_or(0.0) as u64)
    }
}

pub fn is_drained(group: &Group, load: &Load) -> bool {
    let end = Some(load.shape.events_per_partition() as i64);
    // Asking for 1,000 partitions ten times a second would take a share of the contender's cores.
    group.committed_of_first(&load.topic) == end && group.committed(&load.topic).iter().all(|&offset| offset == end)
}

/// Waits for the group to commit the end of every partition, for as long as `is_well` succeeds.
pub fn wait_drained(group: &Group, load: &Load, is_well: impl FnMut() -> Result<()>) -> Result<()> {
    wait_done(|| is_drained(group, load), is_well)
}

pub fn wait_done(mut is_done: impl FnMut() -> bool, mut is_well: impl FnMut() -> Result<()>) -> Result<()> {
    let started = Instant::now();
    while !is_done() {
        is_well()?;
        ensure!(started.elapsed() < DRAIN_LIMIT, Unfinished::OutOfTime);
        std::thread::sleep(POLL_PAUSE);
    }
    Ok(())
}
