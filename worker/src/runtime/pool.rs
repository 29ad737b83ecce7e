//! The threads that decode, route, encode and spill.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};

use s3sink_api::report::Reason;

use super::{Mailbox, spawn};
use crate::buffer::Job;
use crate::engine::{Reply, Ticket};
use crate::fault::Fault;
use crate::lock;

/// Its threads end when it is dropped.
pub struct Pool(Sender<(Ticket, Job)>);

impl Pool {
    pub fn start(threads: usize, mailbox: &Mailbox) -> Self {
        let (sender, jobs) = mpsc::channel::<(Ticket, Job)>();
        let jobs = Arc::new(Mutex::new(jobs));
        for _ in 0..threads {
            let (jobs, mailbox) = (jobs.clone(), mailbox.clone());
            let next = move || lock(&jobs).recv().ok();
            spawn("pool", move || {
                while let Some((ticket, job)) = next() {
                    // A bug that one record sets off should hold up its partition and no other.
                    let outcome = catch_unwind(AssertUnwindSafe(|| job.run())).unwrap_or_else(|_| {
                        Err(Fault::new(
                            Reason::EncodingFailed,
                            "a job panicked; this is a bug, please report it with the worker's log",
                        ))
                    });
                    mailbox.reply(ticket, outcome.map(Reply::Worked));
                }
            });
        }
        Self(sender)
    }

    pub fn submit(&self, ticket: Ticket, job: Job) {
        assert!(self.0.send((ticket, job)).is_ok(), "the pool's threads outlive it");
    }
}
