//! The order of the runs.
//!
//! A shared machine's speed drifts over minutes. So s3sink, whose runs are short, goes through all workloads once in
//! each round, and the peers are spread between the rounds. A peer does all its runs in one warm JVM.

use crate::workload::{Contender, Workload};

pub struct Slot<'a> {
    pub workload: &'a Workload,
    pub contender: Contender,
    pub runs: usize,
    /// Whether this contender has had a slot at this workload before.
    pub adds: bool,
}

pub fn schedule(workloads: &[Workload], runs: usize, takes_part: impl Fn(Contender) -> bool) -> Vec<Slot<'_>> {
    let mut peers = Vec::new();
    for workload in workloads {
        let contenders = workload.contenders.iter().filter(|&&peer| peer.is_peer() && takes_part(peer));
        peers.extend(contenders.map(|&contender| Slot { workload, contender, runs, adds: false }));
    }
    let peers_per_gap = peers.len().div_ceil((runs - 1).max(1));
    let (mut peers, mut slots) = (peers.into_iter(), Vec::new());
    for round in 0..runs {
        for workload in workloads {
            let builds = workload.contenders.iter().filter(|&&build| !build.is_peer() && takes_part(build));
            // They take turns at going first.
            let mut builds = Vec::from_iter(builds);
            if round % 2 == 1 {
                builds.reverse();
            }
            slots.extend(builds.into_iter().map(|&contender| Slot { workload, contender, runs: 1, adds: round > 0 }));
        }
        slots.extend(peers.by_ref().take(peers_per_gap));
    }
    slots
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workload::{EVENTS_UNIT, all};

    #[test]
    fn every_contender_has_every_run_of_every_workload() {
        let workloads = all(EVENTS_UNIT);
        for runs in 1..=20 {
            let slots = schedule(&workloads, runs, |_| true);
            for workload in &workloads {
                for &contender in workload.contenders {
                    let own =
                        slots.iter().filter(|slot| slot.workload.name == workload.name && slot.contender == contender);
                    assert_eq!(own.map(|slot| slot.runs).sum::<usize>(), runs);
                }
            }
        }
    }
}
