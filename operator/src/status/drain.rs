//! Whether a suspended sink has settled everything, so that another consumer can take over from its offsets.
//!
//! That the pods are gone is no proof: one may have been killed between declaring a batch and committing it. A worker
//! exits with 0 only when nothing is left unsettled, so the exit codes are the evidence.

use s3sink_api::status::{Condition, ConditionStatus};

use crate::health::Cause;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Drain {
    /// The operator did not see the workers run, so it may have missed their end too.
    #[default]
    Unobserved,
    NeverStarted,
    Running,
    Clean,
    Unclean,
}

impl Drain {
    pub fn record_exit(&mut self, code: i32) {
        *self = match *self {
            Self::Running | Self::Clean if code == 0 => Self::Clean,
            Self::Running | Self::Clean => Self::Unclean,
            other => other,
        };
    }

    /// The `Drained` condition of a suspended sink. `previous` is the one in its status.
    pub fn condition(self, has_stopped: bool, previous: Option<&Condition>) -> (ConditionStatus, Cause) {
        const DRAINING: &str = "Draining";
        const FIX: &str = "To be sure, resume the sink, wait for Ready, and suspend it again.";
        if !has_stopped {
            return (ConditionStatus::False, Cause::new(DRAINING, "The workers are flushing and stopping."));
        }
        match (self, previous.filter(|previous| previous.reason != DRAINING)) {
            (Self::Unobserved, Some(verdict)) => (verdict.status, Cause::new(&verdict.reason, &verdict.message)),
            (Self::Clean, _) => {
                let message = "Every worker stopped cleanly, so the group's offsets match the bucket.";
                (ConditionStatus::True, Cause::new("Settled", message))
            }
            (Self::NeverStarted, _) => (ConditionStatus::True, Cause::new("NeverStarted", "No worker has run.")),
            (Self::Unclean, _) => {
                let message = format!("A worker did not stop cleanly, so a batch may be half stored. {FIX}");
                (ConditionStatus::False, Cause::new("UncleanStop", message))
            }
            (Self::Unobserved | Self::Running, _) => {
                let message = format!("The operator did not see how the workers ended. {FIX}");
                (ConditionStatus::Unknown, Cause::new("StopNotObserved", message))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    fn after(mut drain: Drain, exits: &[i32], previous: Option<&Condition>) -> ConditionStatus {
        exits.iter().for_each(|code| drain.record_exit(*code));
        drain.condition(true, previous).0
    }

    #[test]
    fn drained_needs_every_exit_to_be_seen_and_clean() {
        assert_eq!(after(Drain::Running, &[0, 0], None), ConditionStatus::True);
        assert_eq!(after(Drain::Running, &[0, 137, 0], None), ConditionStatus::False);
        assert_eq!(after(Drain::Running, &[], None), ConditionStatus::Unknown);
        assert_eq!(after(Drain::Unobserved, &[0], None), ConditionStatus::Unknown);
        assert_eq!(Drain::Clean.condition(false, None).0, ConditionStatus::False);
    }

    #[test]
    fn the_verdict_outlives_the_operator() {
        let settled = Condition {
            kind: Condition::DRAINED.into(),
            status: ConditionStatus::True,
            reason: "Settled".into(),
            message: String::new(),
            observed_generation: 2,
            last_transition_time: at(0),
        };
        assert_eq!(after(Drain::Unobserved, &[], Some(&settled)), ConditionStatus::True);
    }
}
