//! Which faults strike when. The seed alone decides, so a run can be repeated.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use s3sink_tests::network::Direction;

pub const BROKERS: usize = 3;
pub const WORKERS: usize = 3;

const PAUSE_MS: Range<u64> = 3_000..17_000;
/// From well inside the group's session timeout to well past it, and past the worker's retries of an S3 request.
const LENGTH_MS: [Range<u64>; 3] = [500..5_000, 5_000..15_000, 15_000..30_000];
/// A few outlast the silence after which a worker replaces its Kafka clients.
const RARE_LENGTH_MS: Range<u64> = 65_000..80_000;
/// Longer than the flush interval, so that every partition is then in the middle of a write.
const STALL: Duration = Duration::from_secs(4);
/// The time that a killed broker is given to catch up.
const RECOVERY: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// The worker in this place, in the order of the pods' names.
    Worker(usize),
    Broker(usize),
    Store,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peers {
    Kafka,
    Store,
    All,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    /// SIGTERM: a pod is deleted, a broker hands over its partitions.
    Stop,
    Kill,
    Freeze,
    /// What it had sent before it froze takes effect, and it never sees the replies.
    FreezeThenKill,
    Cut(Direction, Peers),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub at: Duration,
    pub length: Duration,
    pub target: Target,
    pub harm: Harm,
}

impl Fault {
    pub fn end(&self) -> Duration {
        self.at + self.length
    }

    /// Such as "broker frozen".
    pub fn kind(&self) -> String {
        let target = match self.target {
            Target::Worker(_) => "worker",
            Target::Broker(_) => "broker",
            Target::Store => "store",
        };
        let harm = match self.harm {
            Harm::Stop => "stopped",
            Harm::Kill | Harm::FreezeThenKill => "killed",
            Harm::Freeze => "frozen",
            Harm::Cut(..) => "cut off",
        };
        format!("{target} {harm}")
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {:?} for {:.1} s", self.target, self.harm, self.length.as_secs_f64())
    }
}

/// Faults that begin within `length`. They overlap, but never on one target.
pub fn schedule(rng: &mut Rng, length: Duration) -> Vec<Fault> {
    let (mut faults, mut free_at, mut now) = (Vec::new(), HashMap::new(), Duration::ZERO);
    while now < length {
        let incident = incident(rng, now);
        if incident.iter().any(|fault| free_at.get(&fault.target).is_some_and(|free| *free >= fault.at)) {
            now += Duration::from_millis(200);
            continue;
        }
        for fault in &incident {
            let restarts = matches!((fault.target, fault.harm), (Target::Broker(_), Harm::Stop | Harm::Kill));
            free_at.insert(fault.target, fault.end() + if restarts { RECOVERY } else { Duration::ZERO });
        }
        faults.extend(incident);
        now += Duration::from_millis(rng.u64(PAUSE_MS));
    }
    faults
}

fn incident(rng: &mut Rng, at: Duration) -> Vec<Fault> {
    let range = if rng.u32(..16) == 0 { RARE_LENGTH_MS } else { LENGTH_MS[rng.usize(..LENGTH_MS.len())].clone() };
    let length = Duration::from_millis(rng.u64(range));
    let direction = pick(rng, &[Direction::Inbound, Direction::Outbound, Direction::Both]);
    let (worker, broker) = (Target::Worker(rng.usize(..WORKERS)), Target::Broker(rng.usize(..BROKERS)));
    let fault = |target, harm| Fault { at, length, target, harm };
    let isolate = Harm::Cut(direction, Peers::All);
    match rng.u32(..100) {
        0..35 => {
            let cut = Harm::Cut(direction, pick(rng, &[Peers::Kafka, Peers::Store, Peers::All]));
            vec![fault(worker, pick(rng, &[Harm::Stop, Harm::Kill, Harm::Freeze, cut, cut]))]
        }
        // Chance alone seldom finds a worker between declaring a batch and publishing it; a stalled store does.
        35..55 => {
            let harm = pick(rng, &[Harm::Freeze, Harm::FreezeThenKill]);
            vec![
                Fault { length: STALL, ..fault(Target::Store, Harm::Freeze) },
                Fault { at: at + STALL - Duration::from_millis(300), ..fault(worker, harm) },
            ]
        }
        55..83 => vec![fault(broker, pick(rng, &[Harm::Stop, Harm::Kill, Harm::Freeze, isolate]))],
        83..86 => (0..BROKERS).map(|index| fault(Target::Broker(index), Harm::Kill)).collect(),
        _ => vec![fault(Target::Store, pick(rng, &[Harm::Kill, Harm::Freeze, isolate]))],
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn half_hour(seed: u64) -> Vec<Fault> {
        schedule(&mut Rng::with_seed(seed), Duration::from_secs(30 * 60))
    }

    #[test]
    fn the_seed_decides_the_faults() {
        assert_eq!(half_hour(1), half_hour(1));
        assert_ne!(half_hour(1), half_hour(2));
    }

    #[test]
    fn half_an_hour_has_a_hundred_faults_of_every_kind_and_none_overlap_on_a_target() {
        for seed in 0..20 {
            let faults = half_hour(seed);
            assert!(faults.len() >= 100, "seed {seed} has {} faults", faults.len());
            assert_eq!(faults.iter().map(Fault::kind).collect::<BTreeSet<_>>().len(), 11, "seed {seed}");
            let mut ends = HashMap::new();
            for fault in faults {
                assert!(ends.insert(fault.target, fault.end()).is_none_or(|end| end < fault.at), "seed {seed}");
            }
        }
    }
}
