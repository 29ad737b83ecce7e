//! Keeps a sink ready while workers come and go, as long as no partition stays unread.

use jiff::{SignedDuration, Timestamp};

use super::assess::running;
use crate::health::Health;
use crate::observe::{Worker, coverage};

/// A rebalance of ten seconds, and the time that its end takes to be reported.
const LONGEST_GAP: SignedDuration = SignedDuration::from_secs(15);

#[derive(Clone, Copy, Debug, Default)]
pub struct Grace {
    unread_since: Option<Timestamp>,
}

impl Grace {
    /// `was_ready`: the sink has been ready with the spec and the kind of workers that it has now.
    pub fn steady(&mut self, health: Health, was_ready: bool, workers: &[Worker], now: Timestamp) -> Health {
        self.unread_since = has_unread(workers).then(|| self.unread_since.unwrap_or(now));
        if was_ready && self.is_short(now) && matches!(health, Health::Working(_)) { running() } else { health }
    }

    /// Whether partitions are unread, and may only be on their way to a worker.
    pub fn is_rebalancing(&self, workers: &[Worker], now: Timestamp) -> bool {
        has_unread(workers) && self.is_short(now)
    }

    fn is_short(&self, now: Timestamp) -> bool {
        self.unread_since.is_none_or(|since| now.duration_since(since) < LONGEST_GAP)
    }

    pub fn is_running_out(&self) -> bool {
        self.unread_since.is_some()
    }
}

fn has_unread(workers: &[Worker]) -> bool {
    let (read, partitions) = coverage(workers);
    read < partitions.max(1)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::health::Cause;
    use crate::status::assess::recovering;
    use crate::testing::{at, reporting};

    #[test]
    fn only_a_short_gap_of_a_ready_sink_is_passed_over() {
        let owning = |count| {
            [reporting(json!({"topics": {"a": {"partitions": 2}}, "partitions": vec![json!({"stored": 0}); count]}))]
        };
        let mut grace = Grace::default();
        assert_eq!(grace.steady(recovering(), false, &owning(1), at(0)), recovering());
        assert_eq!(grace.steady(recovering(), true, &owning(1), at(14)), running());
        assert!(grace.is_rebalancing(&owning(1), at(14)));
        assert!(!grace.is_rebalancing(&owning(2), at(14)) && !grace.is_rebalancing(&owning(1), at(15)));
        assert_eq!(grace.steady(recovering(), true, &[], at(15)), recovering());
        assert_eq!(grace.steady(recovering(), true, &owning(2), at(99)), running());
        let fault = Health::Faulty(Cause::new("OOMKilled", ""));
        assert_eq!(grace.steady(fault.clone(), true, &owning(1), at(100)), fault);
    }
}
