//! Hosts on the lab's bridge, and cutting them off. Needs the lab's node.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::process::{Child, Command, Stdio};

use crate::command::{run, try_run};
use crate::wait;

/// A network namespace, which stays usable when the process that it was taken from ends.
pub struct Network(File);

/// Which of a host's packets are dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Its requests arrive, and their replies are lost.
    Inbound,
    /// Its requests arrive late, once the cut is mended.
    Outbound,
    Both,
}

impl Network {
    pub fn of_process(pid: u32) -> std::io::Result<Self> {
        File::open(format!("/proc/{pid}/ns/net")).map(Self)
    }

    /// The argument with which `nsenter` enters it.
    pub(crate) fn nsenter_flag(&self) -> String {
        format!("--net=/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd())
    }

    fn run(&self, words: &[&str]) {
        run(&[&["nsenter", &self.nsenter_flag()], words].concat());
    }

    /// Silently drops the traffic with these peers, each `ip` or `ip:port`, or with everybody if there are none.
    pub fn cut(&self, direction: Direction, peers: &[&str]) {
        let peers = if peers.is_empty() { &["0.0.0.0/0"] } else { peers };
        for peer in peers {
            let (ip, port) = peer.split_once(':').map_or((*peer, None), |(ip, port)| (ip, Some(port)));
            let block = |chain, link_flag, ip_flag, port_flag| {
                let mut rule = vec!["iptables", "--wait", "-A", chain, link_flag, "eth0", ip_flag, ip, "-j", "DROP"];
                rule.extend(port.into_iter().flat_map(|port| ["-p", "tcp", port_flag, port]));
                self.run(&rule);
            };
            if direction != Direction::Outbound {
                block("INPUT", "-i", "-s", "--sport");
            }
            if direction != Direction::Inbound {
                block("OUTPUT", "-o", "-d", "--dport");
            }
        }
    }

    pub fn mend(&self) {
        self.run(&["iptables", "--wait", "--flush"]);
    }
}

/// An address and a network namespace of its own, beside the pods. Both go with the handle.
pub struct Host {
    pub address: String,
    pub network: Network,
    link: String,
    holder: Child,
}

impl Host {
    pub fn create() -> Self {
        let mut unshare = Command::new("unshare");
        // It ends when its input closes, so also when this process is killed.
        let holder = unshare.args(["--net", "cat"]).stdin(Stdio::piped()).spawn().expect("run unshare");
        let pid = holder.id().to_string();
        let namespace_of = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/net")).expect("a namespace");
        wait::until("a new network namespace", || namespace_of(&pid) != namespace_of("self"));
        let network = Network::of_process(holder.id()).expect("open the network namespace");

        // The link is named after the address, so an address that is in use is refused.
        let (address, link) = wait::until_ok("a free address", || {
            let (high, low) = (fastrand::u8(200..255), fastrand::u8(1..255));
            let link = format!("host{high}-{low}");
            try_run(&["ip", "link", "add", &link, "type", "veth", "peer", "name", "eth0", "netns", &pid], b"")
                .map(|_| (format!("10.244.{high}.{low}"), link))
        });
        run(&["ip", "link", "set", &link, "master", "cni0", "up"]);
        network.run(&["ip", "address", "add", &format!("{address}/16"), "dev", "eth0"]);
        network.run(&["ip", "link", "set", "eth0", "up"]);
        network.run(&["ip", "link", "set", "lo", "up"]);
        Self { address, network, link, holder }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // A connection that was cut keeps the namespace for minutes.
        _ = try_run(&["ip", "link", "delete", &self.link], b"");
        _ = self.holder.kill();
        _ = self.holder.wait();
    }
}
