//! Turns verdicts, which come and go, into advice that stays.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::{ANOMALY_SHOWN_FOR, Advice, Evidence, Verdict};
use crate::autoscale::has_lasted;
use crate::status::S3SinkStatus;

const RAISE_AFTER: Duration = Duration::from_secs(30);
const CLEAR_AFTER: Duration = Duration::from_secs(300);
/// Advice outlasts a quiet night and a rollout, in which there is no evidence either way.
const FORGET_AFTER: Duration = Duration::from_secs(24 * 3_600);

#[derive(Clone, Debug, Default)]
pub struct Advisor {
    pending: BTreeMap<Advice, Timestamp>,
    raised: BTreeMap<Advice, Raised>,
}

#[derive(Clone, Debug)]
struct Raised {
    message: String,
    worded_at: Timestamp,
    held_at: Timestamp,
    clear_since: Option<Timestamp>,
}

impl Advisor {
    /// Goes on from the conditions that an earlier operator left.
    pub fn resume(status: &S3SinkStatus, now: Timestamp) -> Self {
        let raised = status.conditions.iter().filter_map(|condition| {
            let advice = Advice::named(&condition.kind)?;
            let held_at = if matches!(advice, Advice::KeysMoved | Advice::ColumnTypeChanged) {
                condition.last_transition_time
            } else {
                now
            };
            // The workers that it counted may have ended, and so it gets its time once more.
            let clear_since = advice.is_anomaly().then(|| now.checked_add(ANOMALY_SHOWN_FOR).unwrap_or(now));
            Some((advice, Raised { message: condition.message.clone(), worded_at: now, held_at, clear_since }))
        });
        Self { pending: BTreeMap::new(), raised: raised.collect() }
    }

    pub fn consider(&mut self, evidence: &Evidence<'_>) {
        // Once the workers have ended their counts stand still, and are worth a write at once.
        if evidence.reports.is_empty() && !evidence.totals.is_empty() {
            let anomalies = self.raised.iter_mut().filter(|(advice, _)| advice.is_anomaly());
            anomalies.for_each(|(_, raised)| raised.worded_at = Timestamp::UNIX_EPOCH);
        }
        for advice in Advice::ALL {
            self.note(advice, advice.judge(evidence, self.raised.contains_key(&advice)), evidence.now);
        }
    }

    pub fn in_force(&self) -> impl Iterator<Item = (Advice, &str)> {
        self.raised.iter().map(|(advice, raised)| (*advice, raised.message.as_str()))
    }

    fn note(&mut self, advice: Advice, verdict: Verdict, now: Timestamp) {
        // Each new wording is a write to the API server, and the figures in it never stand still.
        let (raise_after, reword_after) = match advice {
            // The workers that saw it are about to be replaced by larger ones.
            Advice::KeysMoved => (Duration::ZERO, Duration::ZERO),
            Advice::RetentionAtRisk => (RAISE_AFTER, Duration::from_secs(300)),
            // A sink that keeps only some fields has this for good.
            Advice::UndeclaredFields => (Duration::ZERO, Duration::from_secs(3_600)),
            _ if advice.is_anomaly() => (Duration::ZERO, Duration::from_secs(300)),
            _ => (RAISE_AFTER, Duration::from_secs(3_600)),
        };
        let pending_since = self.pending.remove(&advice).unwrap_or(now);
        let is_over = match (self.raised.get_mut(&advice), verdict) {
            (None, Verdict::Holds(message)) if has_lasted(pending_since, raise_after, now) => {
                self.raised.insert(advice, Raised { message, worded_at: now, held_at: now, clear_since: None });
                false
            }
            (None, Verdict::Holds(_)) => {
                self.pending.insert(advice, pending_since);
                false
            }
            (None, _) => false,
            (Some(raised), Verdict::Holds(message)) => {
                raised.held_at = now;
                raised.clear_since = None;
                if has_lasted(raised.worded_at, reword_after, now) {
                    raised.message = message;
                    raised.worded_at = now;
                }
                false
            }
            (Some(raised), Verdict::Clear) => has_lasted(*raised.clear_since.get_or_insert(now), CLEAR_AFTER, now),
            (Some(raised), Verdict::Unknown) => has_lasted(raised.held_at, FORGET_AFTER, now),
        };
        if is_over {
            self.raised.remove(&advice);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::autoscale::tests::at;

    /// The seconds of a day and a half at which the condition is written.
    fn writes(verdict: impl Fn(i64) -> Verdict) -> Vec<i64> {
        let (mut advisor, mut last) = (Advisor::default(), None);
        let is_written = |second: &i64| {
            advisor.note(Advice::Skew, verdict(*second), at(*second));
            let message = advisor.in_force().next().map(|(_, message)| message.to_owned());
            std::mem::replace(&mut last, message) != last
        };
        (0..36 * 3_600).step_by(15).filter(is_written).collect()
    }

    #[test]
    fn a_verdict_that_comes_and_goes_does_not_flap() {
        let by_turns = |period: i64| {
            writes(|second| if second / period % 2 == 0 { Verdict::Holds("hot".into()) } else { Verdict::Clear })
        };
        assert_eq!(by_turns(30), [0; 0]);
        assert_eq!(by_turns(240), [30]);
    }

    #[test]
    fn advice_ends_soon_on_evidence_and_late_without() {
        let then =
            |after: Verdict| writes(|second| if second <= 60 { Verdict::Holds("hot".into()) } else { after.clone() });
        assert_eq!(then(Verdict::Clear), [30, 375]);
        assert_eq!(then(Verdict::Unknown), [30, 60 + 24 * 3_600]);
    }

    #[test]
    fn dead_letters_that_an_earlier_operator_counted_stay_for_an_hour() {
        let condition = serde_json::json!({
            "type": "DeadLetters", "status": "True", "reason": "DeadLetters", "message": "3", "observedGeneration": 1,
            "lastTransitionTime": at(0),
        });
        let status = serde_json::from_value(serde_json::json!({"conditions": [condition]})).unwrap();
        let mut advisor = Advisor::resume(&status, at(0));
        let is_withdrawn = |second: &i64| {
            advisor.note(Advice::DeadLetters, Verdict::Clear, at(*second));
            advisor.in_force().next().is_none()
        };
        assert_eq!((0..9_000).find(is_withdrawn), Some(3_900));
    }

    #[test]
    fn moving_figures_are_written_once_an_hour() {
        assert_eq!(writes(|second| Verdict::Holds(second.to_string())).len(), 36);
    }
}
