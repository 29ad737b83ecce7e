//! The threads that decode, route, encode and spill. A job may share its work with those that are idle.

use std::panic::{AssertUnwindSafe, catch_unwind};

use rayon_core::{ThreadPool, ThreadPoolBuilder};
use s3sink_api::report::Reason;
use s3sink_engine::buffer::{Job, JobOutput};
use s3sink_engine::{Responder, Ticket};
use s3sink_ledger::Fault;

use super::mailbox::Mailbox;

/// Its threads end when it is dropped.
pub struct Pool {
    threads: ThreadPool,
    mailbox: Mailbox,
}

impl Pool {
    pub fn start(threads: usize, mailbox: &Mailbox) -> Self {
        let builder = ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "pool".to_owned());
        Self { threads: builder.build().expect("a thread can be started"), mailbox: mailbox.clone() }
    }

    pub fn submit(&self, ticket: Ticket, job: Job, responder: Responder<JobOutput>) {
        let mailbox = self.mailbox.clone();
        self.threads.spawn(move || {
            // A bug that one record sets off should hold up its batch and no other.
            let outcome = catch_unwind(AssertUnwindSafe(|| job.run())).unwrap_or_else(|_| {
                let message = "a job panicked; this is a bug, please report it with the worker's log";
                Err(Fault::new(Reason::EncodingFailed, message))
            });
            mailbox.reply(ticket, outcome.map(|output| responder.reply(output)));
        });
    }
}
