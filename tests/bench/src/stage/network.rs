//! Three brokers and the store as a sink meets them in production: over TLS, and some way off.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use s3sink_tests::command::run;
use s3sink_tests::env::{block_on, lab_var, runtime};
use s3sink_tests::pki::{Authority, CURRENT, Leaf};
use s3sink_tests::servers::{Brokers, Place, Server};
use s3sink_tests::{Bucket, KafkaProxy, Proxy, Store};
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

pub const BROKERS: usize = 3;
pub const TRUST_STORE_PASSWORD: &str = "benchmark";
const KAFKA_ROUND_TRIP: Duration = Duration::from_millis(2);
const STORE_DELAY: Duration = Duration::from_millis(50);
const STORE_BYTES_PER_SECOND: u64 = 50_000_000;
const RELAY_BYTES: usize = 256 << 10;

/// The proxies stay in the way when there are no delays, so that they take the same CPU time.
pub struct Network {
    pub authority: Authority,
    pub brokers: Brokers,
    pub kafka: KafkaProxy,
    pub store_endpoint: String,
    store: Proxy,
    files: TempDir,
    _tls: JoinSet<()>,
}

impl Network {
    pub fn start(store: Store) -> Result<Self> {
        let (authority, files, host) =
            (Authority::create(), TempDir::with_prefix("bench-")?, lab_var("S3SINK_LAB_HOST"));
        let leaf = authority.issue(&format!("IP:{host}"), CURRENT);
        let [keys, ca, trust] =
            ["keys.pem", "ca.pem", "trust.p12"].map(|name| format!("{}/{name}", files.path().display()));
        std::fs::write(&keys, format!("{}{}", leaf.key, leaf.certificate))?;
        std::fs::write(&ca, &authority.certificate)?;
        run(&[
            "keytool",
            "-importcert",
            "-noprompt",
            "-file",
            &ca,
            "-keystore",
            &trust,
            "-storepass",
            TRUST_STORE_PASSWORD,
        ]);

        let properties = ["ssl.keystore.type=PEM", &format!("ssl.keystore.location={keys}")];
        let (mut brokers, kafka) = Brokers::start_with_proxy(BROKERS, Place::Shared, "SSL", &properties);
        // The lab's brokers have only Java's quick compiler, with which their TLS would hold up every contender.
        for broker in &mut brokers.servers {
            broker.kill();
            broker.environment.push(("_JAVA_OPTIONS".into(), "-XX:TieredStopAtLevel=4".into()));
            broker.start();
        }
        brokers.servers.iter_mut().for_each(Server::wait_ready);
        let store = Proxy::start(&Bucket::existing(store, ""));
        let (listener, mut tls) = (block_on(TcpListener::bind((host, 0)))?, JoinSet::new());
        let store_endpoint = format!("https://{}", listener.local_addr()?);
        let upstream = store.endpoint.trim_start_matches("http://").to_owned();
        tls.spawn_on(end_tls(listener, acceptor(&leaf)?, upstream), runtime().handle());
        Ok(Self { authority, brokers, kafka, store_endpoint, store, files, _tls: tls })
    }

    pub fn set_delays(&self, has_delays: bool) {
        self.kafka.delay(KAFKA_ROUND_TRIP * has_delays.into());
        self.store.delay(STORE_DELAY * has_delays.into());
        self.store.cap_connections(has_delays.then_some(STORE_BYTES_PER_SECOND));
        self.store.take_exchanges();
    }

    /// For a JVM.
    pub fn trust_store(&self) -> PathBuf {
        self.files.path().join("trust.p12")
    }
}

fn acceptor(leaf: &Leaf) -> Result<TlsAcceptor> {
    let config = ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let config = config.with_safe_default_protocol_versions()?.with_no_client_auth().with_single_cert(
        vec![CertificateDer::from_pem_slice(leaf.certificate.as_bytes())?],
        PrivateKeyDer::from_pem_slice(leaf.key.as_bytes())?,
    )?;
    Ok(Arc::new(config).into())
}

/// As a load balancer in front of the store does.
async fn end_tls(listener: TcpListener, acceptor: TlsAcceptor, upstream: String) {
    while let Ok((client, _)) = listener.accept().await {
        let (acceptor, upstream) = (acceptor.clone(), upstream.clone());
        tokio::spawn(async move {
            client.set_nodelay(true)?;
            let (mut client, mut store) = (acceptor.accept(client).await?, TcpStream::connect(upstream).await?);
            store.set_nodelay(true)?;
            tokio::io::copy_bidirectional_with_sizes(&mut client, &mut store, RELAY_BYTES, RELAY_BYTES).await
        });
    }
}
