//! A TCP proxy in front of a lone broker, so that one worker can lose Kafka while other tests keep it.

use std::collections::{HashMap, HashSet};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};

use crate::env::{block_on, runtime};
use crate::servers::free_port;
use crate::{Topic, wait};

/// Kinds of request, by their key in Kafka's protocol.
#[derive(Clone, Copy, Debug)]
pub enum Api {
    Produce = 0,
    Fetch = 1,
    OffsetCommit = 8,
    JoinGroup = 11,
}

pub struct KafkaProxy {
    pub address: String,
    shared: Arc<Shared>,
    server: JoinHandle<()>,
}

struct Shared {
    broker: String,
    /// The broker's host and port as they appear in its replies, and the proxy's, which has the same length.
    advertised: (Vec<u8>, Vec<u8>),
    cut: watch::Sender<bool>,
    held: watch::Sender<Option<i16>>,
    fetch_delay: watch::Sender<Duration>,
    /// The next reply that names the broker, on a connection that has sent this kind of request, gives a dead port.
    stranding: watch::Sender<Option<i16>>,
    requests: Mutex<HashMap<i16, usize>>,
}

impl KafkaProxy {
    pub fn start(topic: &Topic) -> Self {
        let (host, port) = topic.bootstrap.rsplit_once(':').expect("one broker, as host:port");
        let listener = block_on(TcpListener::bind((host, 0))).expect("listen");
        let own_port = listener.local_addr().expect("a local address").port();
        let on_wire = |port: u16| [host.as_bytes(), &i32::from(port).to_be_bytes()].concat();
        let shared = Arc::new(Shared {
            broker: topic.bootstrap.clone(),
            advertised: (on_wire(port.parse().expect("a port")), on_wire(own_port)),
            cut: watch::Sender::new(false),
            held: watch::Sender::new(None),
            fetch_delay: watch::Sender::default(),
            stranding: watch::Sender::new(None),
            requests: Mutex::default(),
        });
        Self { address: format!("{host}:{own_port}"), server: runtime().spawn(serve(listener, shared.clone())), shared }
    }

    /// Closes every connection, old and new, and loses the requests that were held.
    pub fn cut(&self) {
        self.shared.cut.send_replace(true);
    }

    /// Keeps requests of this kind from the broker, with whatever follows them on their connection.
    pub fn hold(&self, api: Api) {
        self.shared.held.send_replace(Some(api as i16));
    }

    /// Makes each fetch take this much longer, as a distant broker does.
    pub fn delay_fetches(&self, delay: Duration) {
        self.shared.fetch_delay.send_replace(delay);
    }

    /// Tells the client that sends these requests that its broker has moved to where nobody listens, and waits for it to go.
    #[track_caller]
    pub fn strand(&self, api: Api) {
        self.shared.stranding.send_replace(Some(api as i16));
        wait::until("a client to be sent away", || self.shared.stranding.borrow().is_none());
    }

    /// Ends a cut or a hold.
    pub fn restore(&self) {
        self.shared.held.send_replace(None);
        self.shared.cut.send_replace(false);
    }

    /// How many requests of this kind have arrived, held ones included.
    pub fn requests(&self, api: Api) -> usize {
        self.shared.requests().get(&(api as i16)).copied().unwrap_or(0)
    }

    #[track_caller]
    pub fn wait_requests(&self, api: Api, count: usize) {
        wait::until(&format!("{count} {api:?} requests"), || self.requests(api) >= count);
    }
}

impl Drop for KafkaProxy {
    fn drop(&mut self) {
        self.server.abort();
    }
}

async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        connections.spawn(shared.clone().relay(client));
        while connections.try_join_next().is_some() {}
    }
}

impl Shared {
    fn requests(&self) -> MutexGuard<'_, HashMap<i16, usize>> {
        self.requests.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn relay(self: Arc<Self>, mut client: TcpStream) -> io::Result<()> {
        let mut broker = TcpStream::connect(&self.broker).await?;
        client.set_nodelay(true)?;
        broker.set_nodelay(true)?;
        let ((mut from_client, mut to_client), (mut from_broker, mut to_broker)) = (client.split(), broker.split());
        let sent = watch::Sender::new(HashSet::new());
        let requests = async {
            loop {
                let frame = read_frame(&mut from_client).await?;
                let api = i16::from_be_bytes([frame[4], frame[5]]);
                *self.requests().entry(api).or_default() += 1;
                sent.send_modify(|kinds| _ = kinds.insert(api));
                _ = self.held.subscribe().wait_for(|held| *held != Some(api)).await;
                let delay = *self.fetch_delay.borrow();
                if api == Api::Fetch as i16 && !delay.is_zero() {
                    tokio::time::sleep(delay).await;
                }
                to_broker.write_all(&frame).await?;
            }
        };
        let replies = async {
            loop {
                let mut frame = read_frame(&mut from_broker).await?;
                // Clients go where the broker says it is, so it has to say that it is here.
                let (real, own) = &self.advertised;
                let places: Vec<_> = memchr::memmem::find_iter(&frame, real).collect();
                let strands =
                    !places.is_empty() && self.stranding.borrow().is_some_and(|api| sent.borrow().contains(&api));
                for at in places {
                    frame[at..at + own.len()].copy_from_slice(own);
                    if strands {
                        frame[at + own.len() - 4..][..4].copy_from_slice(&i32::from(free_port()).to_be_bytes());
                    }
                }
                to_client.write_all(&frame).await?;
                if strands {
                    self.stranding.send_replace(None);
                    return Ok(());
                }
            }
        };
        let cut = async { _ = self.cut.subscribe().wait_for(|cut| *cut).await };
        tokio::select! {
            biased;
            () = cut => Ok(()),
            ended = requests => ended,
            ended = replies => ended,
        }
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
