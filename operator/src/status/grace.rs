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
        let (read, partitions) = coverage(workers);
        let is_unread = read < partitions.max(1);
        self.unread_since = is_unread.then(|| self.unread_since.unwrap_or(now));
        let is_short = self.unread_since.is_none_or(|since| now.duration_since(since) < LONGEST_GAP);
        if was_ready && is_short && matches!(health, Health::Working(_)) { running() } else { health }
    }

    pub fn is_running_out(&self) -> bool {
        self.unread_since.is_some()
    }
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
        assert_eq!(grace.steady(recovering(), true, &[], at(15)), recovering());
        assert_eq!(grace.steady(recovering(), true, &owning(2), at(99)), running());
        let fault = Health::Faulty(Cause::new("OOMKilled", ""));
        assert_eq!(grace.steady(fault.clone(), true, &owning(1), at(100)), fault);
    }
}
