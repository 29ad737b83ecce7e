//! The servers and pods of a soak, and doing harm to them.

use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer};
use s3sink_tests::cluster::{Pod, PodProcess};
use s3sink_tests::iceberg::Verdict;
use s3sink_tests::network::Network;
use s3sink_tests::proxy::Outcome;
use s3sink_tests::servers::{Brokers, Place, Server};
use s3sink_tests::topic::client_config;
use s3sink_tests::{Action, Bucket, KafkaProxy, Namespace, Proxy, When, proxy};

use crate::lake::Lake;
use crate::schedule::{BROKERS, Fault, HANDOVER, Harm, Peers, STALL, Target};

pub const KAFKA_ROUND_TRIP: Duration = Duration::from_millis(2);
pub const STORE_DELAY: Duration = Duration::from_millis(50);
pub const STORE_BYTES_PER_SECOND: u64 = 50_000_000;

/// The workers reach the servers through the proxies. The producers and the checks go past them.
pub struct Stage {
    pub namespace: Namespace,
    pub brokers: Brokers,
    pub kafka_proxy: KafkaProxy,
    store: Server,
    pub store_proxy: Arc<Proxy>,
    /// It goes with its server, whose data stays if the soak fails.
    pub bucket: ManuallyDrop<Bucket>,
    pub lake: Option<Lake>,
    /// Whether the workers share one ledger.
    topic_scope: bool,
}

/// What ends a fault.
pub enum Remedy {
    None,
    Server(Target, Harm),
    Thaw(PodProcess),
    Kill(PodProcess),
    Mend(Network),
    Lift(proxy::Fault),
    /// With the count of the commits that came meanwhile.
    PassCommits(Arc<AtomicUsize>),
}

impl Stage {
    pub fn set_up(topic_scope: bool, has_table: bool) -> Self {
        let properties = [
            // Leaders go back to a broker soon after it returns, which doubles the leader changes.
            "leader.imbalance.check.interval.seconds=15",
            "replica.lag.time.max.ms=10000",
            // Its leader is then the coordinator of any group.
            "offsets.topic.num.partitions=1",
        ];
        let namespace = Namespace::create("soak");
        let (brokers, kafka_proxy) = Brokers::start_with_proxy(BROKERS, Place::OwnHost, "PLAINTEXT", &properties);
        kafka_proxy.delay(KAFKA_ROUND_TRIP);
        let store = Server::minio(Place::OwnHost);
        let bucket = ManuallyDrop::new(Bucket::create_on(store.store(), "soak"));
        let store_proxy = Arc::new(Proxy::start(&bucket));
        store_proxy.delay(STORE_DELAY);
        store_proxy.cap_connections(STORE_BYTES_PER_SECOND);
        let lake = has_table.then(|| Lake::start(&bucket));
        Self { namespace, brokers, kafka_proxy, store, store_proxy, bucket, lake, topic_scope }
    }

    /// `None` if the target is not running.
    pub fn inflict(&mut self, fault: &Fault) -> Option<Remedy> {
        if let Target::Worker(place) | Target::Writes(place) = fault.target {
            return self.harm_worker(place, fault.harm);
        }
        let server = self.server(fault.target);
        if !server.is_running() {
            // A broker gives up when it cannot reach the controllers for long, as it starts.
            server.start();
            return None;
        }
        match fault.harm {
            Harm::Stop => server.send_sigterm(),
            Harm::Kill => server.kill(),
            Harm::Freeze | Harm::FreezeThenKill => server.freeze(),
            Harm::Cut(direction, _) => server.network().cut(direction, &[]),
            Harm::LoseReplies => return self.disturb_commits(Verdict::LoseReply),
            Harm::HoldCommits => return self.disturb_commits(Verdict::Hold),
            Harm::HoldEntries(_) | Harm::HoldObjects => unreachable!("only a worker writes"),
        }
        Some(Remedy::Server(fault.target, fault.harm))
    }

    fn disturb_commits(&self, verdict: Verdict) -> Option<Remedy> {
        Some(Remedy::PassCommits(self.lake.as_ref()?.disturb_commits(verdict)))
    }

    fn harm_worker(&self, place: usize, harm: Harm) -> Option<Remedy> {
        let pods = self.namespace.pods();
        let mut from_place = pods.iter().cycle().skip(place).take(pods.len());
        let (pod, process) = from_place.find_map(|pod| Some((pod, pod.process()?)))?;
        println!("        it is {}", pod.name());
        match harm {
            Harm::Stop => self.namespace.delete_pod(pod),
            Harm::Kill => process.kill(),
            Harm::Freeze | Harm::FreezeThenKill => process.freeze(),
            Harm::Cut(direction, peers) => {
                let addresses: Vec<&str> = match peers {
                    Peers::Kafka => self.kafka_proxy.address.split(',').collect(),
                    Peers::Broker(index) => vec![self.kafka_proxy.address_of(index)],
                    Peers::Coordinator => vec![self.kafka_proxy.address_of(self.coordinator()?)],
                    Peers::Store => vec![self.store_proxy.endpoint.trim_start_matches("http://")],
                    Peers::All => Vec::new(),
                };
                let network = process.network()?;
                network.cut(direction, &addresses);
                return Some(Remedy::Mend(network));
            }
            Harm::HoldEntries(_) if self.topic_scope => return self.hold_shared_entry(pod),
            Harm::HoldEntries(outcome) => return self.hold(pod, When::declaring(), Action::Race(outcome)),
            Harm::HoldObjects => {
                let most = When::request(|request| {
                    request.creates()
                        && !request.is_state()
                        && !crc32fast::hash(request.key.as_bytes()).is_multiple_of(3)
                });
                return self.hold(pod, most, Action::HoldRequest);
            }
            Harm::LoseReplies | Harm::HoldCommits => unreachable!("only the catalog takes commits"),
        }
        Some(match harm {
            Harm::Freeze => Remedy::Thaw(process),
            Harm::FreezeThenKill => Remedy::Kill(process),
            _ => Remedy::None,
        })
    }

    fn hold(&self, pod: &Pod, when: When, action: Action) -> Option<Remedy> {
        Some(Remedy::Lift(self.store_proxy.inject(when.sent_by(pod.ip()?), action)))
    }

    /// On a shared ledger any worker's next entry is a rival, and to lose against one is routine. So the others' entries
    /// are refused until they have this worker's partitions, and then the held one wins.
    fn hold_shared_entry(&self, pod: &Pod) -> Option<Remedy> {
        let held = self.store_proxy.inject(When::declaring().sent_by(pod.ip()?), Action::Race(Outcome::Wins));
        let (watched, handed_over_at) = (held.clone(), Instant::now() + STALL + HANDOVER);
        let is_early =
            move |request: &proxy::Request| request.declares() && watched.hits() > 0 && Instant::now() < handed_over_at;
        self.store_proxy.inject(When::request(is_early), Action::Refuse);
        Some(Remedy::Lift(held))
    }

    /// The index of the broker that coordinates the sink's group, if one does.
    fn coordinator(&self) -> Option<usize> {
        let client: BaseConsumer = client_config(&self.brokers.bootstrap()).create().expect("create a client");
        let metadata = client.fetch_metadata(Some("__consumer_offsets"), Duration::from_secs(3)).ok()?;
        usize::try_from(metadata.topics().first()?.partitions().first()?.leader() - 1).ok()
    }

    /// Returns whether the fault struck: a hold may have met no request.
    pub fn cure(&mut self, remedy: Remedy) -> bool {
        match remedy {
            Remedy::Lift(fault) => {
                fault.lift();
                return fault.hits() > 0;
            }
            Remedy::PassCommits(commits) => {
                self.lake.as_ref().expect("a catalog").proxy.pass_all();
                return commits.load(Ordering::Relaxed) > 0;
            }
            Remedy::None => {}
            Remedy::Thaw(process) => process.thaw(),
            Remedy::Kill(process) => process.kill(),
            Remedy::Mend(network) => network.mend(),
            Remedy::Server(target, Harm::Freeze) => self.server(target).thaw(),
            Remedy::Server(target, Harm::Cut(..)) => self.server(target).network().mend(),
            Remedy::Server(target, _) => {
                let server = self.server(target);
                server.kill();
                server.start();
            }
        }
        true
    }

    /// Starts the servers that gave up by themselves, and waits for all.
    pub fn wait_for_servers(&mut self) {
        for server in self.servers() {
            if !server.is_running() {
                server.start();
            }
        }
        self.servers().for_each(Server::wait_ready);
    }

    fn server(&mut self, target: Target) -> &mut Server {
        match target {
            Target::Broker(index) => &mut self.brokers.servers[index],
            Target::Store => &mut self.store,
            Target::Catalog => &mut self.lake.as_mut().expect("a catalog").server,
            Target::Worker(_) | Target::Writes(_) => unreachable!("a worker is no server"),
        }
    }

    fn servers(&mut self) -> impl Iterator<Item = &mut Server> {
        let catalog = self.lake.as_mut().map(|lake| &mut lake.server);
        self.brokers.servers.iter_mut().chain([&mut self.store]).chain(catalog)
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for server in self.servers() {
                server.keep_files();
                eprintln!("The data and log of {} stay in {}", server.address(), server.folder().display());
            }
        }
    }
}
