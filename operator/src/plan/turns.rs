//! Whose turn it is to stop old workers for room in a quota, until the watch shows that it has begun.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// The time in which the watch shows a write.
const WATCH_DELAY: Duration = Duration::from_secs(5);

/// By namespace: the Deployment that last took the turn, and when.
#[derive(Default)]
pub struct SwapTurns(HashMap<String, (String, Instant)>);

impl SwapTurns {
    pub fn take(&mut self, namespace: String, name: String, now: Instant) -> bool {
        self.0.retain(|_, (_, taken)| now.duration_since(*taken) < WATCH_DELAY);
        let is_free = self.0.get(&namespace).is_none_or(|(holder, _)| *holder == name);
        if is_free {
            self.0.insert(namespace, (name, now));
        }
        is_free
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_holds_up_only_the_neighbours_and_only_until_the_watch_shows_it() {
        let (mut turns, began) = (SwapTurns::default(), Instant::now());
        let mut take = |namespace: &str, name: &str, seconds| {
            turns.take(namespace.into(), name.into(), began + Duration::from_secs(seconds))
        };
        assert!(take("shop", "orders", 0));
        assert!(!take("shop", "clicks", 1));
        assert!(take("bank", "clicks", 1));
        assert!(take("shop", "orders", 4), "a second rollout of the same sink");
        assert!(!take("shop", "clicks", 8));
        assert!(take("shop", "clicks", 9));
    }
}
