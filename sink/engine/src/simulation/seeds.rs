//! Running many seeds, on every core.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::audit::Violation;
use super::plan::Scopes;
use super::world::{Coverage, World};
use crate::Guard;

pub type Outcome = Result<Coverage, Violation>;

/// The outcomes of the seeds from 0 on, up to the first for which `ends` holds. The number of cores does not change them.
pub fn run(
    seeds: u64,
    scopes: Option<Scopes>,
    sabotage: Option<Guard>,
    ends: impl Fn(&Outcome) -> bool + Sync,
) -> Vec<Outcome> {
    let (next, end) = (AtomicU64::new(0), AtomicU64::new(seeds));
    let work = || {
        let (mut outcomes, _off) = (Vec::new(), sabotage.map(Guard::switch_off));
        loop {
            let seed = next.fetch_add(1, Relaxed);
            if seed >= end.load(Relaxed) {
                return outcomes;
            }
            let run = std::panic::catch_unwind(|| World::new(seed, scopes).run());
            let outcome = run.unwrap_or_else(|_| Err("a panic".into())).map(|(coverage, _)| coverage);
            if ends(&outcome) {
                end.fetch_min(seed + 1, Relaxed);
            }
            outcomes.push((seed, outcome));
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut outcomes: Vec<_> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    outcomes.sort_by_key(|&(seed, _)| seed);
    outcomes.into_iter().take(end.into_inner() as usize).map(|(_, outcome)| outcome).collect()
}
