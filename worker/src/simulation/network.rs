//! Requests in flight. Each takes effect, and is answered, whenever the seed says; or twice, or never.

use std::collections::BTreeMap;

use s3sink_api::report::Reason;

use super::audit::Violation;
use super::bucket::Sabotage;
use super::world::World;
use crate::engine::ledger::CommitNote;
use crate::engine::{Event, KafkaRequest, Reply, Request, StoreRequest, Ticket};
use crate::fault::Fault;

pub struct Flight {
    /// The life of the worker that sent it.
    pub life: u64,
    pub due_ms: u64,
    pub leg: Leg,
}

pub enum Leg {
    /// With no ticket, the worker has been answered already.
    Out(Option<Ticket>, Request),
    Back(Ticket, Result<Reply, Fault>),
}

impl World {
    pub fn launch(&mut self, life: u64, leg: Leg) {
        let longest_ms = if self.is_stormy && self.random.u8(..40) == 0 { 20_000 } else { 30 };
        self.flights.push(Flight { life, due_ms: self.now.steady_ms + self.random.u64(..longest_ms), leg });
    }

    pub fn land(&mut self, Flight { life, leg, .. }: Flight) -> Result<(), Violation> {
        match leg {
            Leg::Back(ticket, result) => self.tell(life, Event::Reply(ticket, result)),
            Leg::Out(Some(ticket), Request::Work(job)) => {
                self.tell(life, Event::Reply(ticket, job.run().map(Reply::Worked)));
            }
            Leg::Out(None, request) => {
                self.saw("a late write");
                self.perform(life, &request)?;
            }
            Leg::Out(Some(ticket), request) => {
                let result = self.attempt(life, request)?;
                self.launch(life, Leg::Back(ticket, result));
            }
        }
        Ok(())
    }

    fn attempt(&mut self, life: u64, request: Request) -> Result<Result<Reply, Fault>, Violation> {
        let failure = Err(Fault::new(Reason::StoreUnavailable, "injected"));
        let is_acknowledged_early = matches!(
            (self.bucket.sabotage, &request),
            (Some(Sabotage::PublishBeforeDeclaring), Request::Store(StoreRequest::Create { .. }))
                | (Some(Sabotage::MoveOnBeforePublishing), Request::Store(StoreRequest::Put { .. }))
        );
        if is_acknowledged_early {
            self.launch(life, Leg::Out(None, request));
            return Ok(Ok(Reply::Done));
        }
        if !self.is_stormy || self.random.u32(..self.requests_per_fault) != 0 {
            return self.perform(life, &request).map(Ok);
        }
        match self.random.u8(..5) {
            // Lost on the way there.
            0 => {}
            // Lost on the way back.
            1 => drop(self.perform(life, &request)?),
            // Given up, and then it arrives after all.
            2 => {
                let due_ms = self.now.steady_ms + self.random.u64(..30_000);
                self.flights.push(Flight { life, due_ms, leg: Leg::Out(None, request) });
            }
            // A lifecycle rule aborts the upload just before.
            3 => {
                if let Request::Store(StoreRequest::Complete { upload, .. }) = &request {
                    self.bucket.uploads.remove(&(life, *upload));
                }
                return self.perform(life, &request).map(Ok);
            }
            // Retried after a lost reply.
            _ => return self.perform(life, &request).and_then(|_| self.perform(life, &request)).map(Ok),
        }
        Ok(failure)
    }

    fn perform(&mut self, life: u64, request: &Request) -> Result<Reply, Violation> {
        let request = match request {
            Request::Store(request) => return self.bucket.serve(life, request, &mut self.coverage),
            Request::Work(_) => unreachable!("jobs are not sent over the network"),
            Request::Kafka(request) => request,
        };
        Ok(match request {
            KafkaRequest::Log(partition) => Reply::Log(self.topic.state(partition.index as usize)),
            KafkaRequest::TopicId(_) => Reply::TopicId(self.topic.id()),
            KafkaRequest::Start(_) => Reply::Start(BTreeMap::new()),
            // Kafka's fencing is left out: any worker may commit anything at any time.
            KafkaRequest::Commit(commit) => {
                let partition = commit.partition.index as usize;
                if CommitNote::parse(&commit.metadata).ok_or("a commit has no note")?.topic_id == self.topic.id() {
                    self.bucket.audit.check_stored_before(&self.topic, partition, commit.offset)?;
                }
                self.topic.logs[partition].committed = Some((commit.offset, commit.metadata.clone()));
                Reply::Done
            }
            KafkaRequest::Forward(letters) => {
                let values = letters.records.records().filter_map(|record| record.value);
                self.bucket.audit.forwarded.extend(values.map(|value| String::from_utf8_lossy(value).into_owned()));
                Reply::Done
            }
        })
    }
}
