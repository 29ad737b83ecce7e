//! How other threads reach the engine's.
//!
//! The channel needs no limit of its own: the engine rations its requests, and each has one reply.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use crate::engine::{Event, PartitionId, Reply, Ticket};
use crate::fault::Fault;

pub enum Message {
    Event(Event),
    /// A reader has something to poll.
    Wake,
    Assigned(Vec<PartitionId>),
    /// `released` is dropped when the engine has let go of them all.
    Revoked {
        partitions: Vec<PartitionId>,
        grace: Duration,
        released: Sender<()>,
    },
    Brokers(usize),
    /// Where the logs of owned partitions end now.
    Ends(BTreeMap<PartitionId, i64>),
    /// A Kafka client cannot be used any more.
    Broken(String),
    Stop(Duration),
}

#[derive(Clone)]
pub struct Mailbox(Sender<Message>);

impl Mailbox {
    pub fn new() -> (Self, Receiver<Message>) {
        let (sender, receiver) = mpsc::channel();
        (Self(sender), receiver)
    }

    /// Nobody needs a message that arrives after the engine has stopped.
    pub fn send(&self, message: Message) {
        let _ = self.0.send(message);
    }

    pub fn reply(&self, ticket: Ticket, result: Result<Reply, Fault>) {
        self.send(Message::Event(Event::Reply(ticket, result)));
    }
}
