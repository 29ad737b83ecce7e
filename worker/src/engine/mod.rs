//! Every decision of the worker, with no I/O: events and the time go in, commands come out.
//!
//! The same engine runs in production, in `preview` and in the fault simulation. `docs/architecture.md` has the protocol.

mod batch;
mod commit;
mod context;
mod exit;
mod feed;
pub mod ledger;
mod load;
mod message;
mod partition;
mod pressure;
mod publish;
mod recovery;
mod replay;
mod resume;
mod run;
mod settings;
#[cfg(test)]
mod tests;

use s3sink_api::report::{PartitionReport, Problem, Totals};

use self::context::Context;
pub use self::message::*;
use self::partition::Partition;
pub use self::settings::Settings;

pub struct Engine {
    context: Context,
    /// In the order of their serial numbers.
    partitions: Vec<Partition>,
    /// Where the next round of decisions begins, so that every partition gets its turn at what is rationed.
    first: usize,
    inbox_bytes: usize,
    replay_inbox_bytes: usize,
}

impl Engine {
    /// `seed` must differ between workers: tokens come from it.
    pub fn new(settings: Settings, seed: u64) -> Self {
        Self {
            context: Context::new(settings, seed),
            partitions: Vec::new(),
            first: 0,
            inbox_bytes: 0,
            replay_inbox_bytes: 0,
        }
    }

    /// Counts on from where an earlier engine of this process stopped.
    pub fn with_totals(mut self, totals: Totals) -> Self {
        self.context.totals = totals;
        self
    }

    pub fn apply(&mut self, event: Event, now: Time) {
        let context = &mut self.context;
        context.now = now;
        match event {
            Event::Assigned(ids) => {
                for partition in self.partitions.iter_mut().filter(|partition| ids.contains(&partition.id)) {
                    partition.release(context);
                }
                self.partitions.extend(ids.into_iter().map(|id| Partition::new(id, context)));
            }
            Event::Revoked { partitions, grace_ms } => {
                for partition in self.partitions.iter_mut().filter(|partition| partitions.contains(&partition.id)) {
                    partition.leave_by(now.steady_ms.saturating_add(grace_ms));
                }
            }
            Event::Input(stream, input) => {
                let bytes = input.memory_bytes();
                if let Input::Records(chunk) = &input {
                    context.totals.records_read += chunk.pushed_records() as u64;
                    context.totals.bytes_read += chunk.pushed_bytes() as u64;
                }
                match find(&mut self.partitions, stream.owner)
                    .and_then(|partition| partition.accept(stream, input, context))
                {
                    Some(Lane::Main) => self.inbox_bytes += bytes,
                    Some(Lane::Replay) => self.replay_inbox_bytes += bytes,
                    None => {}
                }
            }
            Event::Reply(ticket, result) => {
                if let Some(pending) = context.settle(ticket)
                    && let Some(partition) = find(&mut self.partitions, pending.owner.partition)
                {
                    partition.on_reply(&pending, result, context);
                }
            }
            Event::TopicSeen(topic, id) => {
                for partition in self.partitions.iter_mut().filter(|partition| partition.id.topic == topic) {
                    partition.on_topic_id(&id, context);
                }
            }
            Event::Resident(bytes) => context.budget_bytes = pressure::budget(bytes, context),
        }
    }

    /// Call it after any events, and at least ten times a second for the timers.
    pub fn decide(&mut self, now: Time) -> Vec<Command> {
        let context = &mut self.context;
        context.now = now;
        context.is_upload_queued = false;
        pressure::relieve(&mut self.partitions, context);

        // What frees memory goes before what takes it.
        let count = self.partitions.len();
        let order = (self.first..count).chain(0..self.first.min(count));
        let mut first_queued = None;
        for index in order.clone() {
            self.partitions[index].advance(context);
            first_queued = first_queued.or(context.is_upload_queued.then_some(index));
        }
        let is_inbox_full = self.inbox_bytes >= context.settings.limits().inbox_bytes;
        for index in order {
            self.partitions[index].collect(is_inbox_full, context);
        }
        self.first = first_queued.unwrap_or((self.first + 1) % count.max(1));

        self.partitions.retain(|partition| !partition.is_released());
        (self.inbox_bytes, self.replay_inbox_bytes) = (0, 0);
        for feed in self.partitions.iter().filter_map(Partition::feed) {
            *(if feed.lane() == Lane::Main { &mut self.inbox_bytes } else { &mut self.replay_inbox_bytes }) +=
                feed.memory_bytes();
        }
        std::mem::take(&mut context.commands)
    }

    /// Whether a lane's reader should deliver more. While it does not, the Kafka client stops fetching by itself.
    pub fn wants_input(&self, lane: Lane) -> bool {
        let limits = self.context.settings.limits();
        match lane {
            Lane::Main => self.inbox_bytes < limits.inbox_bytes,
            Lane::Replay => self.replay_inbox_bytes < 2 * limits.piece_bytes,
        }
    }

    pub fn owned(&self) -> impl Iterator<Item = &PartitionId> {
        self.partitions.iter().map(|partition| &partition.id)
    }

    pub fn reports(&self) -> impl Iterator<Item = PartitionReport> {
        self.partitions.iter().map(Partition::report)
    }

    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.partitions.iter().flat_map(Partition::problems).chain(&self.context.spool_problem)
    }

    pub fn totals(&self) -> &Totals {
        &self.context.totals
    }

    /// All memory that is charged to records.
    pub fn buffered_bytes(&self) -> usize {
        self.context.buffered_bytes + self.context.in_flight.upload_bytes + self.inbox_bytes + self.replay_inbox_bytes
    }
}

fn find(partitions: &mut [Partition], serial: u64) -> Option<&mut Partition> {
    let index = partitions.binary_search_by_key(&serial, Partition::serial).ok()?;
    Some(&mut partitions[index])
}
