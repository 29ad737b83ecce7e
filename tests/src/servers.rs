//! Brokers, stores and catalogs of a test's own, to stop, kill, freeze and start again without disturbing other tests.
//!
//! A server is killed with its handle, or when the thread that last started it ends.

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU16, Ordering};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::env::{http_get, lab_var};
use crate::network::{Host, Network};
use crate::{KafkaProxy, Store, wait};

const LOG_TAIL_LINES: usize = 15;

/// Where a server listens.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// On a free port beside the lab's own servers.
    Shared,
    /// On a host of its own, which can be cut off. Needs the lab's node.
    OwnHost,
}

#[derive(Clone, Copy)]
enum Kind {
    Broker,
    Store,
    Catalog,
}

pub struct Server {
    pub ip: String,
    pub port: u16,
    /// Variables for its next start.
    pub environment: Vec<(String, String)>,
    kind: Kind,
    /// What follows the folder and the port in the lab's command.
    arguments: Vec<String>,
    host: Option<Host>,
    home: TempDir,
    child: Option<Child>,
    /// Where the present run begins in the log.
    log_start: usize,
}

impl Server {
    /// A running MinIO.
    pub fn minio(place: Place) -> Self {
        let mut server = Self::unstarted_minio(place);
        server.start();
        server.wait_ready();
        server
    }

    /// With `public.crt` and `private.key` in the folder `certs`, it will serve HTTPS.
    pub fn unstarted_minio(place: Place) -> Self {
        Self::new(Kind::Store, place)
    }

    /// A running Iceberg catalog, for [`crate::Catalog::at`]. It writes the tables' metadata to `store`.
    pub fn catalog(place: Place, store: &Store) -> Self {
        let mut server = Self::new(Kind::Catalog, place);
        server.arguments.push(store.endpoint.clone());
        server.start();
        server.wait_ready();
        server
    }

    fn new(kind: Kind, place: Place) -> Self {
        let host = matches!(place, Place::OwnHost).then(Host::create);
        let ip = host.as_ref().map_or_else(|| lab_var("S3SINK_LAB_HOST"), |host| host.address.clone());
        // The lab empties this folder when it starts, so what a killed run leaves does not pile up.
        let servers = Path::new(&lab_var("S3SINK_LAB_DIR")).join("servers");
        std::fs::create_dir_all(&servers).expect("create a folder");
        let home = TempDir::with_prefix_in("server-", servers).expect("create a folder");
        let (environment, arguments) = Default::default();
        Self { ip, port: free_port(), environment, kind, arguments, host, home, child: None, log_start: 0 }
    }

    pub fn address(&self) -> String {
        format!("{}:{}", self.ip, self.port)
    }

    pub fn store(&self) -> Store {
        Store { endpoint: format!("http://{}", self.address()), versioned: true }
    }

    /// Its data. A broker's partitions are in `logs/<topic>-<partition>`.
    pub fn folder(&self) -> &Path {
        self.home.path()
    }

    /// Leaves its data and log on disk when the handle goes.
    pub fn keep_files(&mut self) {
        self.home.disable_cleanup(true);
    }

    pub fn network(&self) -> &Network {
        &self.host.as_ref().expect("only a server on its own host has a network").network
    }

    /// Starts it on the data that it has, without waiting.
    pub fn start(&mut self) {
        assert!(self.child.is_none(), "{} is already running", self.address());
        self.log_start = self.log().len();
        let log = File::options().create(true).append(true).open(self.log_path()).expect("open the log");
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL"]);
        if let Some(host) = &self.host {
            command.args(["nsenter", &host.network.nsenter_flag()]);
        }
        let verb = match self.kind {
            Kind::Broker => "broker",
            Kind::Store => "store",
            Kind::Catalog => "catalog",
        };
        command.arg(lab_var("S3SINK_LAB")).arg(verb).arg(self.folder()).arg(self.port.to_string());
        command
            .args(&self.arguments)
            .envs(self.environment.clone())
            .env("S3SINK_LAB_HOST", &self.ip)
            .stdin(Stdio::null());
        self.child = Some(command.stdout(Stdio::null()).stderr(log).spawn().expect("start a server"));
    }

    #[track_caller]
    pub fn wait_ready(&mut self) {
        wait::until(&format!("{} to be ready", self.address()), || {
            assert!(self.is_running(), "the server at {} has ended", self.address());
            match self.kind {
                Kind::Broker => self.log()[self.log_start..].contains("Kafka Server started"),
                Kind::Store => http_get(&format!("{}/minio/health/cluster", self.store().endpoint))
                    .is_ok_and(|(code, _)| code == 200),
                Kind::Catalog => {
                    http_get(&format!("http://{}/v1/config", self.address())).is_ok_and(|(code, _)| code == 200)
                }
            }
        });
    }

    pub fn is_running(&mut self) -> bool {
        self.child.take_if(|child| child.try_wait().expect("ask after a server").is_some());
        self.child.is_some()
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            _ = child.kill();
            _ = child.wait();
        }
    }

    pub fn send_sigterm(&self) {
        self.signal(Signal::TERM);
    }

    /// A clean shutdown.
    #[track_caller]
    pub fn stop(&mut self) {
        self.send_sigterm();
        wait::until(&format!("{} to stop", self.address()), || !self.is_running());
    }

    pub fn freeze(&self) {
        self.signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        let child = self.child.as_ref().expect("the server is running");
        kill_process(Pid::from_child(child), signal).expect("signal a server");
    }

    fn log_path(&self) -> PathBuf {
        self.folder().join("log")
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.log_path()).unwrap_or_default()).into_owned()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("---- {}\n{}", self.address(), lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n"));
        }
    }
}

/// A Kafka cluster in which every broker is also a controller.
pub struct Brokers {
    pub servers: Vec<Server>,
}

impl Brokers {
    /// `properties` are `name=value`, and override the lab's. `{id}` in one stands for the broker's id.
    pub fn start(count: usize, place: Place, properties: &[&str]) -> Self {
        Self::configured(count, place, properties).started()
    }

    /// Each broker has a second listener, `PROXIED`, which speaks `protocol`, such as `SSL`, and advertises the proxy.
    /// The proxy is on the lab's address, which a certificate must name. [`Self::bootstrap`] leads past it, in plaintext.
    pub fn start_with_proxy(count: usize, place: Place, protocol: &str, properties: &[&str]) -> (Self, KafkaProxy) {
        let mut brokers = Self::configured(count, place, properties);
        let proxied: Vec<_> = brokers.servers.iter().map(|server| format!("{}:{}", server.ip, free_port())).collect();
        let proxy = KafkaProxy::start_advertised(&lab_var("S3SINK_LAB_HOST"), &proxied);
        for (index, (server, proxied)) in brokers.servers.iter_mut().zip(proxied).enumerate() {
            let own = format!("PLAINTEXT://{},CONTROLLER://{}:{}", server.address(), server.ip, server.arguments[0]);
            server.arguments.extend([
                format!("listeners={own},PROXIED://{proxied}"),
                format!("advertised.listeners={own},PROXIED://{}", proxy.address_of(index)),
                format!("listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,PROXIED:{protocol}"),
            ]);
        }
        (brokers.started(), proxy)
    }

    fn configured(count: usize, place: Place, properties: &[&str]) -> Self {
        let mut servers: Vec<_> = (0..count).map(|_| Server::new(Kind::Broker, place)).collect();
        let controller_ports: Vec<_> = servers.iter().map(|_| free_port()).collect();
        let voters: Vec<_> = (servers.iter().zip(&controller_ports).zip(1..))
            .map(|((server, port), id)| format!("{id}@{}:{port}", server.ip))
            .collect();
        for ((server, controller_port), id) in servers.iter_mut().zip(controller_ports).zip(1..) {
            server.arguments = vec![
                controller_port.to_string(),
                format!("node.id={id}"),
                format!("controller.quorum.voters={}", voters.join(",")),
                format!("offsets.topic.replication.factor={count}"),
                format!("transaction.state.log.replication.factor={count}"),
                format!("min.insync.replicas={}", count / 2 + 1),
                // A broker that was killed can register again only when its old session has ended.
                "broker.session.timeout.ms=6000".to_owned(),
                "broker.heartbeat.interval.ms=1000".to_owned(),
            ];
            server.arguments.extend(properties.iter().map(|property| property.replace("{id}", &id.to_string())));
        }
        Self { servers }
    }

    fn started(mut self) -> Self {
        self.servers.iter_mut().for_each(Server::start);
        self.servers.iter_mut().for_each(Server::wait_ready);
        self
    }

    pub fn bootstrap(&self) -> String {
        self.servers.iter().map(Server::address).collect::<Vec<_>>().join(",")
    }
}

/// A port below those that the kernel hands to clients, so that it is still free when its server starts again.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> = LazyLock::new(|| AtomicU16::new(fastrand::u16(2500..6000)));
    std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed))
        .find(|port| TcpListener::bind((lab_var("S3SINK_LAB_HOST"), *port)).is_ok())
        .expect("an endless search")
}
