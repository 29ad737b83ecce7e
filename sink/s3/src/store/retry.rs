//! Repeating a request until it succeeds, is refused for good, or has been failing for long enough.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use s3sink_api::report::Reason;
use s3sink_ledger::Fault;

use super::Store;
use super::body::Progress;
use super::faults::RequestError;

/// After this the partition drops what it holds and starts again, so that it starves no other of memory.
const PATIENCE: Duration = Duration::from_secs(20);
/// A shorter failure, such as a few dead pooled connections, stays out of the status.
const WORTH_REPORTING: Duration = Duration::from_secs(2);
/// Tries for a refusal that is unlikely to pass.
const REFUSED_TRIES: u32 = 3;
const FIRST_PAUSE_MS: u64 = 100;
const LONGEST_PAUSE_MS: u64 = 4_000;
/// An attempt is given up when it has made no progress for this long.
const STALL: Duration = Duration::from_secs(30);

pub struct Call<'a> {
    operation: &'static str,
    key: &'a str,
    progress: Option<&'a Progress>,
    stall: Duration,
}

impl<'a> Call<'a> {
    pub fn new(operation: &'static str, key: &'a str) -> Self {
        Self { operation, key, progress: None, stall: STALL }
    }

    pub fn watching(self, progress: &'a Progress) -> Self {
        Self { progress: Some(progress), ..self }
    }

    pub fn slow(self) -> Self {
        Self { stall: 4 * STALL, ..self }
    }

    async fn stalled(&self) -> RequestError {
        let frames = || self.progress.map(|progress| progress.load(Ordering::Relaxed));
        let (mut seen, mut since) = (frames(), Instant::now());
        while since.elapsed() < self.stall {
            tokio::time::sleep(Duration::from_secs(2)).await;
            if frames() != seen {
                seen = frames();
                since = Instant::now();
            }
        }
        RequestError::Unreachable(format!("no progress for {} s", self.stall.as_secs()))
    }
}

impl Store {
    /// `attempt` is told whether it is a retry.
    pub(super) async fn retry<T, F: Future<Output = Result<T, RequestError>>>(
        &self,
        call: Call<'_>,
        attempt: impl Fn(bool) -> F,
    ) -> Result<T, Fault> {
        let mut failing_since = None;
        let mut problem_slot = None;
        for tries in 1.. {
            self.observer.count_request(call.operation);
            let failure = tokio::select! {
                outcome = Box::pin(attempt(tries > 1)) => match outcome {
                    Ok(value) => return Ok(value),
                    Err(failure) => failure,
                },
                failure = call.stalled() => failure,
            };
            let fault = self.explain(call.operation, call.key, &failure);
            self.observer.count_error(call.operation, fault.reason);
            tracing::debug!(
                operation = call.operation,
                key = call.key,
                ?failure,
                tries,
                "a request to the store failed"
            );

            let failing_for = failing_since.get_or_insert_with(Instant::now).elapsed();
            if failing_for >= PATIENCE || (fault.reason != Reason::StoreUnavailable && tries >= REFUSED_TRIES) {
                return Err(fault);
            }
            if failing_for >= WORTH_REPORTING {
                let raise = problem_slot.get_or_insert_with(|| self.observer.clone().new_problem_slot());
                raise(&fault);
            }
            let pause_ms = (FIRST_PAUSE_MS << (tries - 1).min(8)).min(LONGEST_PAUSE_MS);
            tokio::time::sleep(Duration::from_millis(fastrand::u64(pause_ms / 2..=pause_ms))).await;
        }
        unreachable!("patience runs out before the tries do")
    }
}
