//! The threads that decode, route, encode and spill.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use parking_lot::Mutex;
use s3sink_api::report::Reason;
use s3sink_engine::buffer::{Job, JobOutput};
use s3sink_engine::{Responder, Ticket};
use s3sink_kafka::spawn;
use s3sink_ledger::Fault;

use super::mailbox::Mailbox;

/// Its threads end when it is dropped.
pub struct Pool(Sender<(Ticket, Job, Responder<JobOutput>)>);

impl Pool {
    pub fn start(threads: usize, mailbox: &Mailbox) -> Self {
        let (sender, jobs) = mpsc::channel::<(Ticket, Job, Responder<JobOutput>)>();
        let jobs = Arc::new(Mutex::new(jobs));
        for _ in 0..threads {
            let (jobs, mailbox) = (jobs.clone(), mailbox.clone());
            let next = move || jobs.lock().recv().ok();
            spawn("pool", move || {
                while let Some((ticket, job, responder)) = next() {
                    // A bug that one record sets off should hold up its partition and no other.
                    let outcome = catch_unwind(AssertUnwindSafe(|| job.run())).unwrap_or_else(|_| {
                        Err(Fault::new(
                            Reason::EncodingFailed,
                            "a job panicked; this is a bug, please report it with the worker's log",
                        ))
                    });
                    mailbox.reply(ticket, outcome.map(|output| responder.reply(output)));
                }
            });
        }
        Self(sender)
    }

    pub fn submit(&self, ticket: Ticket, job: Job, responder: Responder<JobOutput>) {
        assert!(self.0.send((ticket, job, responder)).is_ok(), "the pool's threads outlive it");
    }
}
