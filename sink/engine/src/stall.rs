//! Noticing a partition that has work and gets nowhere, whatever the cause.

use std::time::Duration;

use s3sink_api::report::Reason;
use s3sink_ledger::{Fault, PartitionId};

use crate::context::Context;
use crate::incident::Incident;
use crate::time::Instant;

const REPORT_AFTER: Patience = Patience { when_idle: Duration::from_mins(2), when_busy: Duration::from_mins(15) };
const RESTART_AFTER: Patience = Patience { when_idle: Duration::from_mins(5), when_busy: Duration::from_mins(60) };
/// With the pauses between them, these take about half a minute.
const MOST_FRESH_STARTS: u32 = 10;

struct Patience {
    /// For a worker that does nothing else.
    when_idle: Duration,
    /// For one in which the partition may only be waiting for a permit.
    when_busy: Duration,
}

#[derive(Default)]
pub(crate) struct StallWatch {
    /// Recoveries that no fault explains, since the partition last stored something or caught up.
    pub fresh_starts: u32,
    pub incident: Option<Incident>,
    /// Restarting the worker is the last thing left to try.
    pub is_stuck: bool,
}

/// What a partition is doing, and since when it has got no further.
pub(crate) struct PendingWork {
    pub doing: &'static str,
    pub since: Instant,
}

impl StallWatch {
    pub fn watch(&mut self, partition: &PartitionId, work: Option<PendingWork>, context: &Context) {
        let (now, activity) = (context.now.steady, &context.activity);
        // In an outage partitions queue behind requests that time out, and those have a problem of their own.
        let waited = work.as_ref().map_or(Duration::ZERO, |work| now.since(work.since.max(activity.outage_at)));
        let idle = waited.min(now.since(activity.worked_at));
        let is_past = |patience: Patience| idle >= patience.when_idle || waited >= patience.when_busy;
        self.is_stuck = is_past(RESTART_AFTER);
        let message = match work {
            Some(PendingWork { doing, .. }) if is_past(REPORT_AFTER) => format!(
                "{partition} has made no progress in {doing} for minutes; if the store is very slow, add workers; \
                 otherwise this is a bug, and the worker will be restarted"
            ),
            _ if self.fresh_starts >= MOST_FRESH_STARTS => format!(
                "{partition} keeps starting over without storing anything; the worker's log says why, \
                 such as a second writer or uploads that are aborted"
            ),
            _ => {
                self.incident = None;
                return;
            }
        };
        if self.incident.is_none() {
            tracing::error!(%partition, cause = message, "the partition makes no progress");
        }
        Incident::record(&mut self.incident, &Fault::new(Reason::NoProgress, message), context.now);
    }
}
