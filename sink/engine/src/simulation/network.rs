//! Requests in flight. Each takes effect, and is answered, whenever the seed says; or twice, or never.

use s3sink_api::report::Reason;
use s3sink_ledger::Fault;

use super::audit::Violation;
use super::plan::one_in;
use super::world::World;
use crate::buffer::{Halt, Job, JobOutput, Outcome};
use crate::{Event, Found, KafkaRequest, Reply, Request, Responder, StoreRequest, Ticket};

pub type Answer = Result<Reply, Fault>;

#[derive(Clone, Copy)]
pub struct Sender {
    pub life: u64,
    pub sink: usize,
}

pub struct Flight {
    pub sender: Sender,
    pub due_ms: u64,
    pub is_routine: bool,
    pub leg: Leg,
}

pub enum Leg {
    /// With no ticket, the worker has been answered already.
    Out(Option<Ticket>, Request),
    Back(Ticket, Answer),
}

/// A worker asks this for ever, so it does not show that there is work left.
pub fn is_routine(request: &Request) -> bool {
    matches!(request, Request::Kafka(KafkaRequest::HighWatermarks(..)))
}

impl World {
    pub fn launch(&mut self, sender: Sender, is_routine: bool, leg: Leg) {
        let longest_ms = if self.is_stormy && one_in(&mut self.random, 40) { 20_000 } else { 30 };
        let hangs = self.is_stormy && self.plan.store_hangs && matches!(leg, Leg::Out(_, Request::Store(_)));
        let from_ms = self.now_ms.max(if hangs { self.store_down_until_ms } else { 0 });
        self.flights.push(Flight { sender, due_ms: from_ms + self.random.u64(..longest_ms), is_routine, leg });
    }

    pub fn land(&mut self, Flight { sender, is_routine, leg, .. }: Flight) -> Result<(), Violation> {
        match leg {
            Leg::Back(ticket, answer) => self.answer(sender.life, ticket, answer),
            Leg::Out(Some(ticket), Request::Work(job, responder)) => self.work(sender.life, ticket, job, &responder)?,
            Leg::Out(None, request) => {
                self.saw("a late write");
                drop(self.perform(sender, &request)?);
            }
            Leg::Out(Some(ticket), request) => {
                let answer = self.attempt(sender, request)?;
                self.launch(sender, is_routine, Leg::Back(ticket, answer));
            }
        }
        Ok(())
    }

    fn answer(&mut self, life: u64, ticket: Ticket, answer: Answer) {
        if let Some(worker) = self.worker_mut(life) {
            worker.meter.on_reply(ticket);
        }
        self.tell(life, Event::Reply(ticket, answer));
    }

    fn work(&mut self, life: u64, ticket: Ticket, job: Job, responder: &Responder<JobOutput>) -> Result<(), Violation> {
        let Some(worker) = self.worker_mut(life) else { return Ok(()) };
        let output = worker.meter.run(ticket, job)?;
        if let Ok(Outcome::Collected(collected)) = output.as_ref().map(|output| &output.outcome) {
            let waits = collected.runs.iter().any(|run| matches!(run.halt, Some(Halt::NeedsSchema(_))));
            self.saw_if(waits, "a wait for the registry");
        }
        self.answer(life, ticket, output.map(|output| responder.reply(output)));
        Ok(())
    }

    fn attempt(&mut self, sender: Sender, request: Request) -> Result<Answer, Violation> {
        let is_for_store = matches!(request, Request::Store(_));
        let reason = if is_for_store { Reason::StoreUnavailable } else { Reason::KafkaError };
        let failure = || Ok(Err(Fault::new(reason, "injected")));
        if !self.is_stormy {
            return self.perform(sender, &request);
        }
        if is_for_store && self.now_ms < self.store_down_until_ms {
            return failure();
        }
        if let Request::Store(StoreRequest::Put { target, .. } | StoreRequest::Complete { target, .. }) = &request
            && self.plan.plants_objects
            && one_in(&mut self.random, 40)
            && self.bucket.found(&target.key) == Found::Nothing
        {
            self.plant(&target.key);
        }
        if !one_in(&mut self.random, self.plan.requests_per_fault) {
            return self.perform(sender, &request);
        }
        match self.random.u8(..5) {
            // Lost on the way there.
            0 => {}
            // Lost on the way back.
            1 => drop(self.perform(sender, &request)?),
            // Given up, and then it arrives after all.
            2 => {
                let due_ms = self.now_ms + self.random.u64(..30_000);
                self.flights.push(Flight {
                    sender,
                    due_ms,
                    is_routine: is_routine(&request),
                    leg: Leg::Out(None, request),
                });
            }
            // A lifecycle rule aborts the upload just before.
            3 => {
                if let Request::Store(StoreRequest::Complete { upload, .. }) = &request {
                    self.bucket.uploads.remove(&(sender.life, *upload));
                }
                return self.perform(sender, &request);
            }
            // Retried after a lost reply.
            _ => return self.perform(sender, &request).and_then(|_| self.perform(sender, &request)),
        }
        failure()
    }

    fn perform(&mut self, sender: Sender, request: &Request) -> Result<Answer, Violation> {
        match request {
            Request::Store(request) => self.ask_store(sender, request).map(Ok),
            Request::Kafka(request) => self.ask_kafka(sender.sink, request),
            Request::Table(..) => unreachable!("no sink here has a table"),
            Request::Work(..) => unreachable!("jobs are not sent over the network"),
        }
    }
}
