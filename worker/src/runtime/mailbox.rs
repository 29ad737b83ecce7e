//! How other threads reach the engine's.
//!
//! The channel needs no limit of its own: the engine's budget limits its requests, and each has one reply.

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use s3sink_engine::{Event, Reply, Ticket};
use s3sink_kafka::{EventSender, KafkaEvent};
use s3sink_ledger::Fault;

pub enum Message {
    Event(Event),
    /// A reader has something to poll.
    Wake,
    Kafka(KafkaEvent),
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

    pub fn for_kafka(&self) -> EventSender {
        let mailbox = self.clone();
        EventSender::new(move |event| mailbox.send(Message::Kafka(event)))
    }

    pub fn reply(&self, ticket: Ticket, result: Result<Reply, Fault>) {
        self.send(Message::Event(Event::Reply(ticket, result)));
    }
}
