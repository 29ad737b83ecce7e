//! The servers and pods of a soak, and doing harm to them.

use s3sink_tests::Namespace;
use s3sink_tests::cluster::PodProcess;
use s3sink_tests::network::Network;
use s3sink_tests::servers::{Brokers, Place, Server};

use crate::schedule::{BROKERS, Fault, Harm, Peers, Target};

pub struct Stage {
    pub namespace: Namespace,
    pub brokers: Brokers,
    pub store: Server,
}

/// What ends a fault.
pub enum Remedy {
    None,
    Server(Target, Harm),
    Thaw(PodProcess),
    Kill(PodProcess),
    Mend(Network),
}

impl Stage {
    pub fn set_up() -> Self {
        // Leaders go back to a broker soon after it returns, which doubles the leader changes.
        let properties = ["leader.imbalance.check.interval.seconds=15", "replica.lag.time.max.ms=10000"];
        Self {
            namespace: Namespace::create("soak"),
            brokers: Brokers::start(BROKERS, Place::OwnHost, &properties),
            store: Server::minio(Place::OwnHost),
        }
    }

    /// `None` if the target is not running.
    pub fn inflict(&mut self, fault: &Fault) -> Option<Remedy> {
        if let Target::Worker(place) = fault.target {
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
        }
        Some(Remedy::Server(fault.target, fault.harm))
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
                    Peers::Kafka => self.brokers.servers.iter().map(|broker| broker.ip.as_str()).collect(),
                    Peers::Store => vec![&self.store.ip],
                    Peers::All => Vec::new(),
                };
                let network = process.network()?;
                network.cut(direction, &addresses);
                return Some(Remedy::Mend(network));
            }
        }
        Some(match harm {
            Harm::Freeze => Remedy::Thaw(process),
            Harm::FreezeThenKill => Remedy::Kill(process),
            _ => Remedy::None,
        })
    }

    pub fn cure(&mut self, remedy: Remedy) {
        match remedy {
            Remedy::None => {}
            Remedy::Thaw(process) => process.thaw(),
            Remedy::Kill(process) => process.kill(),
            Remedy::Mend(network) => network.mend(),
            Remedy::Server(target, Harm::Freeze) => self.server(target).thaw(),
            Remedy::Server(target, Harm::Cut(..)) => self.server(target).network().mend(),
            Remedy::Server(target, Harm::Stop | Harm::Kill | Harm::FreezeThenKill) => {
                let server = self.server(target);
                server.kill();
                server.start();
            }
        }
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
            Target::Worker(_) => unreachable!("a worker is no server"),
        }
    }

    fn servers(&mut self) -> impl Iterator<Item = &mut Server> {
        self.brokers.servers.iter_mut().chain([&mut self.store])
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
