//! A TCP proxy in front of a cluster's brokers. It makes them distant, and lets one worker lose some or all of them
//! while other clients keep them.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use crate::env::{block_on, runtime};
use crate::servers::free_port;
use crate::{Topic, wait};

const PIECE_BYTES: usize = 256 << 10;
/// Tokio's timers may fire this late, which would double a short round trip.
const TIMER_SLACK: Duration = Duration::from_millis(2);

/// Kinds of request, by their key in Kafka's protocol.
#[derive(Clone, Copy, Debug)]
pub enum Api {
    Produce = 0,
    Fetch = 1,
    OffsetCommit = 8,
    JoinGroup = 11,
    Heartbeat = 12,
}

/// Brokers are counted from 0, in the order of the bootstrap list and of `Brokers::servers`.
pub struct KafkaProxy {
    /// The bootstrap list that leads through the proxy.
    pub address: String,
    shared: Arc<Shared>,
    _servers: JoinSet<()>,
}

/// The way to one broker.
struct Route {
    broker: String,
    own: String,
    cut: watch::Sender<bool>,
    replied_bytes: AtomicUsize,
}

struct Shared {
    routes: Vec<Route>,
    /// Each broker's host and port as they appear in replies, and the proxy's, which have the same length.
    /// `None` if the brokers name the proxy themselves, and the traffic passes unread.
    renames: Option<Vec<(Vec<u8>, Vec<u8>)>>,
    round_trip: watch::Sender<Duration>,
    held: watch::Sender<Option<i16>>,
    fetch_delay: watch::Sender<Duration>,
    /// The next reply that names a broker, on a connection that has sent this kind of request, gives a dead port.
    losing_brokers: watch::Sender<Option<i16>>,
    requests: Mutex<HashMap<i16, usize>>,
}

impl KafkaProxy {
    /// For plaintext brokers beside the lab's own. Only the clients that are given its address pass through it.
    /// For TLS, or brokers on hosts of their own, see [`crate::servers::Brokers::start_with_proxy`].
    pub fn start(topic: &Topic) -> Self {
        let (mut listeners, mut renames) = (Vec::new(), Vec::new());
        for broker in topic.bootstrap.split(',') {
            let (host, port) = broker.rsplit_once(':').expect("a broker as host:port");
            let listener = block_on(TcpListener::bind((host, 0))).expect("listen");
            let own_port = listener.local_addr().expect("a local address").port();
            let on_wire = |port: u16| [host.as_bytes(), &i32::from(port).to_be_bytes()].concat();
            renames.push((on_wire(port.parse().expect("a port")), on_wire(own_port)));
            listeners.push((listener, broker.to_owned()));
        }
        Self::serve(listeners, Some(renames))
    }

    /// For the brokers' listeners at `addresses`, which are to advertise the proxy's ports on `host`.
    pub(crate) fn start_advertised(host: &str, addresses: &[String]) -> Self {
        let listen = |address: &String| (block_on(TcpListener::bind((host, 0))).expect("listen"), address.clone());
        Self::serve(addresses.iter().map(listen).collect(), None)
    }

    fn serve(listeners: Vec<(TcpListener, String)>, renames: Option<Vec<(Vec<u8>, Vec<u8>)>>) -> Self {
        let route = |(listener, broker): &(TcpListener, String)| Route {
            broker: broker.clone(),
            own: listener.local_addr().expect("a local address").to_string(),
            cut: watch::Sender::new(false),
            replied_bytes: AtomicUsize::new(0),
        };
        let shared = Arc::new(Shared {
            routes: listeners.iter().map(route).collect(),
            renames,
            round_trip: watch::Sender::default(),
            held: watch::Sender::new(None),
            fetch_delay: watch::Sender::default(),
            losing_brokers: watch::Sender::new(None),
            requests: Mutex::default(),
        });
        let mut servers = JoinSet::new();
        for (broker, (listener, _)) in listeners.into_iter().enumerate() {
            servers.spawn_on(accept(listener, broker, shared.clone()), runtime().handle());
        }
        let address = shared.routes.iter().map(|route| route.own.as_str()).collect::<Vec<_>>().join(",");
        Self { address, shared, _servers: servers }
    }

    /// Where clients of the proxy reach this broker.
    pub fn address_of(&self, broker: usize) -> &str {
        &self.shared.routes[broker].own
    }

    /// Makes every round trip this much longer. What is sent travels side by side, so throughput has no cap.
    pub fn delay(&self, round_trip: Duration) {
        self.shared.round_trip.send_replace(round_trip);
    }

    /// Closes every connection, old and new, and loses the requests that were held.
    pub fn cut(&self) {
        (0..self.shared.routes.len()).for_each(|broker| self.cut_broker(broker));
    }

    /// [`Self::cut`] for one broker.
    pub fn cut_broker(&self, broker: usize) {
        self.shared.routes[broker].cut.send_replace(true);
    }

    /// Keeps requests of this kind from the brokers, with whatever follows them on their connection.
    pub fn hold(&self, api: Api) {
        self.reading().held.send_replace(Some(api as i16));
    }

    /// Makes each fetch take this much longer, as a busy broker does.
    pub fn delay_fetches(&self, delay: Duration) {
        self.reading().fetch_delay.send_replace(delay);
    }

    /// Tells the client that sends these requests that its broker has moved to where nobody listens, and waits for it to go.
    #[track_caller]
    pub fn lose_brokers(&self, api: Api) {
        self.reading().losing_brokers.send_replace(Some(api as i16));
        wait::until("a client to be sent away", || self.shared.losing_brokers.borrow().is_none());
    }

    /// Ends every cut and hold.
    pub fn restore(&self) {
        self.shared.held.send_replace(None);
        self.shared.routes.iter().for_each(|route| _ = route.cut.send_replace(false));
    }

    /// How many requests of this kind have arrived, held ones included.
    pub fn requests(&self, api: Api) -> usize {
        self.reading().requests().get(&(api as i16)).copied().unwrap_or(0)
    }

    pub fn replied_bytes(&self, broker: usize) -> usize {
        self.reading().routes[broker].replied_bytes.load(Ordering::Relaxed)
    }

    #[track_caller]
    pub fn wait_requests(&self, api: Api, count: usize) {
        wait::until(&format!("{count} {api:?} requests"), || self.requests(api) >= count);
    }

    fn reading(&self) -> &Shared {
        assert!(self.shared.renames.is_some(), "this proxy does not read requests; use KafkaProxy::start");
        &self.shared
    }
}

async fn accept(listener: TcpListener, broker: usize, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        let shared = shared.clone();
        connections.spawn(async move {
            let route = &shared.routes[broker];
            let cut = async { _ = route.cut.subscribe().wait_for(|cut| *cut).await };
            tokio::select! {
                biased;
                () = cut => {}
                _ = shared.relay(client, route) => {}
            }
        });
        while connections.try_join_next().is_some() {}
    }
}

impl Shared {
    fn requests(&self) -> MutexGuard<'_, HashMap<i16, usize>> {
        self.requests.lock()
    }

    /// The whole round trip is spent on the way to the broker. So replies, which are the bulk, need no queue.
    async fn relay(&self, mut client: TcpStream, route: &Route) -> io::Result<()> {
        let mut broker = TcpStream::connect(&route.broker).await?;
        client.set_nodelay(true)?;
        broker.set_nodelay(true)?;
        let ((mut from_client, to_client), (from_broker, mut to_broker)) = (client.split(), broker.split());
        let sent = watch::Sender::new(HashSet::new());
        let (departures, mut arrivals) = mpsc::unbounded_channel();
        let depart = async {
            while let Ok(piece) = self.read_request(&mut from_client).await {
                _ = departures.send((Instant::now() + *self.round_trip.borrow(), piece));
            }
            // What is under way still arrives.
            drop(departures);
            std::future::pending().await
        };
        let arrive = async {
            while let Some((due, piece)) = arrivals.recv().await {
                sleep_until(due).await;
                if self.renames.is_some() {
                    self.admit(i16::from_be_bytes([piece[4], piece[5]]), &sent).await;
                }
                to_broker.write_all(&piece).await?;
            }
            Ok(())
        };
        tokio::select! {
            biased;
            ended = depart => ended,
            ended = arrive => ended,
            ended = self.pass_replies(from_broker, to_client, route, &sent) => ended,
        }
    }

    /// One request, or whatever bytes there are if the traffic passes unread.
    async fn read_request(&self, client: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
        if self.renames.is_some() {
            return read_frame(client).await;
        }
        let mut piece = Vec::with_capacity(PIECE_BYTES);
        if client.read_buf(&mut piece).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        piece.shrink_to_fit();
        Ok(piece)
    }

    async fn admit(&self, api: i16, sent: &watch::Sender<HashSet<i16>>) {
        *self.requests().entry(api).or_default() += 1;
        sent.send_modify(|kinds| _ = kinds.insert(api));
        _ = self.held.subscribe().wait_for(|held| *held != Some(api)).await;
        let delay = *self.fetch_delay.borrow();
        if api == Api::Fetch as i16 && !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
    }

    async fn pass_replies(
        &self,
        mut broker: impl AsyncRead + Unpin,
        mut client: impl AsyncWrite + Unpin,
        route: &Route,
        sent: &watch::Sender<HashSet<i16>>,
    ) -> io::Result<()> {
        let Some(renames) = &self.renames else {
            return tokio::io::copy_buf(&mut BufReader::with_capacity(PIECE_BYTES, broker), &mut client)
                .await
                .map(drop);
        };
        loop {
            let mut frame = read_frame(&mut broker).await?;
            route.replied_bytes.fetch_add(frame.len(), Ordering::Relaxed);
            // Clients go where a broker says it is, so it has to say that it is here.
            let mut places = Vec::new();
            for (real, own) in renames {
                places.extend(memchr::memmem::find_iter(&frame, real).map(|at| (at, own)));
            }
            let is_sent_away =
                !places.is_empty() && self.losing_brokers.borrow().is_some_and(|api| sent.borrow().contains(&api));
            for (at, own) in places {
                frame[at..at + own.len()].copy_from_slice(own);
                if is_sent_away {
                    frame[at + own.len() - 4..][..4].copy_from_slice(&i32::from(free_port()).to_be_bytes());
                }
            }
            client.write_all(&frame).await?;
            if is_sent_away {
                self.losing_brokers.send_replace(None);
                return Ok(());
            }
        }
    }
}

async fn sleep_until(due: Instant) {
    let left = move || due.saturating_duration_since(Instant::now());
    if left() > TIMER_SLACK {
        tokio::time::sleep(left().saturating_sub(TIMER_SLACK)).await;
    }
    if !left().is_zero() {
        _ = tokio::task::spawn_blocking(move || std::thread::sleep(left())).await;
    }
}

/// One request or reply, with its length in front.
async fn read_frame(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let length = stream.read_u32().await?;
    let mut frame = vec![0; 4 + length as usize];
    frame[..4].copy_from_slice(&length.to_be_bytes());
    stream.read_exact(&mut frame[4..]).await?;
    Ok(frame)
}
