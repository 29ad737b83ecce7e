//! Requests that wait for a rival: one that creates the same key with other bytes.

use bytes::Bytes;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;

use super::Outcome;

/// Whoever comes second at the store waits until this is dropped.
pub(super) type Lead = oneshot::Sender<()>;

struct Waiting {
    key: String,
    body: Bytes,
    outcome: Outcome,
    start: oneshot::Sender<Lead>,
}

#[derive(Default)]
pub(super) struct Races(Mutex<Vec<Waiting>>);

impl Races {
    fn waiting(&self) -> MutexGuard<'_, Vec<Waiting>> {
        self.0.lock()
    }

    /// Ends when it is this request's turn. It keeps the result until the store has answered.
    pub async fn wait_for_rival(&self, key: &str, body: &Bytes, outcome: Outcome) -> Option<Lead> {
        let (start, started) = oneshot::channel();
        self.waiting().push(Waiting { key: key.to_owned(), body: body.clone(), outcome, start });
        started.await.ok()
    }

    /// Lets the requests that are to win against this one go first. Those that are to lose go when the result is dropped.
    pub async fn challenge(&self, key: &str, body: &Bytes) -> Vec<oneshot::Sender<Lead>> {
        let rivals: Vec<_> = {
            let mut waiting = self.waiting();
            waiting.retain(|held| !held.start.is_closed());
            waiting.extract_if(.., |held| held.key == key && held.body != *body).collect()
        };
        let mut losers = Vec::new();
        for Waiting { outcome, start, .. } in rivals {
            match outcome {
                Outcome::Wins => {
                    let (lead, answered) = oneshot::channel();
                    _ = start.send(lead);
                    _ = answered.await;
                }
                Outcome::Loses => losers.push(start),
            }
        }
        losers
    }
}
