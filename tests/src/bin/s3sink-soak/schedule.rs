//! Which faults strike when. The seed alone decides, so a run can be repeated.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use s3sink_tests::network::Direction;
use s3sink_tests::proxy::Outcome;

pub const BROKERS: usize = 3;
pub const WORKERS: usize = 3;
pub const FLUSH_INTERVAL: Duration = Duration::from_secs(15);

const PAUSE_MS: Range<u64> = 3_000..17_000;
/// From well inside the group's session timeout to well past it, and past the worker's retries of an S3 request.
const LENGTH_MS: [Range<u64>; 3] = [500..5_000, 5_000..15_000, 15_000..30_000];
/// A few outlast the silence after which a worker replaces its Kafka clients.
const RARE_LENGTH_MS: Range<u64> = 65_000..80_000;
/// Longer than the flush interval, so that every partition of a worker is then in the middle of a write.
pub const STALL: Duration = FLUSH_INTERVAL.saturating_add(Duration::from_secs(1));
/// Time for the group to drop a worker and to give out its partitions.
pub const HANDOVER: Duration = Duration::from_secs(15);
/// And for its successors to collect a batch and declare it.
const SUCCESSION: Duration = HANDOVER.saturating_add(FLUSH_INTERVAL);
/// How long a round's first race has the stage to itself: by then the successors have declared.
const OPENING: Duration = STALL.saturating_add(FLUSH_INTERVAL).saturating_add(Duration::from_secs(10));
/// The time that a killed server is given to catch up.
const RECOVERY: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    /// The worker in this place, in the order of the pods' names.
    Worker(usize),
    /// That worker's requests to the store.
    Writes(usize),
    Broker(usize),
    Store,
    Catalog,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peers {
    Kafka,
    Broker(usize),
    /// The broker that coordinates the group. The worker loses its partitions, and can still read and write.
    Coordinator,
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
    /// Each ledger entry is held until a successor declares the same one.
    HoldEntries(Outcome),
    /// Two objects in three are held, which leaves batches partly published.
    HoldObjects,
    /// Every other commit takes effect, and its sender never hears so.
    LoseReplies,
    /// Every other commit reaches the catalog only when the fault ends, even if its sender has given up.
    HoldCommits,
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
            Target::Worker(_) | Target::Writes(_) => "worker",
            Target::Broker(_) => "broker",
            Target::Store => "store",
            Target::Catalog => "catalog",
        };
        let harm = match self.harm {
            Harm::Stop => "stopped",
            Harm::Kill | Harm::FreezeThenKill => "killed",
            Harm::Freeze => "frozen",
            Harm::Cut(_, Peers::Broker(_) | Peers::Coordinator) => "cut off from one broker",
            Harm::Cut(..) => "cut off",
            Harm::HoldEntries(_) => "with its entries held",
            Harm::HoldObjects => "with its objects held",
            Harm::LoseReplies => "with its replies lost",
            Harm::HoldCommits => "with its commits held",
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
///
/// The first are races, while all is well, so that the number of races does not hang on luck.
pub fn schedule(rng: &mut Rng, length: Duration, opening_races: usize) -> Vec<Fault> {
    let (mut faults, mut free_at, mut now) = (Vec::new(), HashMap::new(), Duration::ZERO);
    let mut incidents = 0;
    while now < length {
        let opens = incidents < opening_races;
        let incident = if opens {
            race(
                now,
                rng.usize(..WORKERS),
                pick(rng, &[Outcome::Wins, Outcome::Loses]),
                Harm::Cut(Direction::Both, Peers::Coordinator),
            )
        } else {
            incident(rng, now)
        };
        if incident.iter().any(|fault| free_at.get(&fault.target).is_some_and(|free| *free >= fault.at)) {
            now += Duration::from_millis(200);
            continue;
        }
        for fault in &incident {
            let restarts = matches!((fault.target, fault.harm), (Target::Broker(_), Harm::Stop | Harm::Kill));
            free_at.insert(fault.target, fault.end() + if restarts { RECOVERY } else { Duration::ZERO });
        }
        faults.extend(incident);
        incidents += 1;
        now += if opens { OPENING } else { Duration::from_millis(rng.u64(PAUSE_MS)) };
    }
    faults
}

/// Faults of the catalog, one at a time, to run beside the others. They too leave the opening races alone.
pub fn schedule_catalog(rng: &mut Rng, length: Duration, opening_races: usize) -> Vec<Fault> {
    let (mut faults, mut at) = (Vec::new(), OPENING * opening_races as u32);
    while at < length {
        let cut = Harm::Cut(pick(rng, &[Direction::Inbound, Direction::Outbound, Direction::Both]), Peers::All);
        let harm = pick(rng, &[Harm::Kill, Harm::Freeze, cut, Harm::LoseReplies, Harm::HoldCommits]);
        let length = match harm {
            // Past the time for which a worker waits for the catalog.
            Harm::HoldCommits if rng.u32(..3) == 0 => STALL + Duration::from_millis(rng.u64(RARE_LENGTH_MS)),
            Harm::LoseReplies | Harm::HoldCommits => STALL + Duration::from_millis(rng.u64(PAUSE_MS)),
            _ => draw_length(rng),
        };
        faults.push(Fault { at, length, target: Target::Catalog, harm });
        at += length + RECOVERY + Duration::from_millis(rng.u64(PAUSE_MS));
    }
    faults
}

fn draw_length(rng: &mut Rng) -> Duration {
    let range = if rng.u32(..16) == 0 { RARE_LENGTH_MS } else { LENGTH_MS[rng.usize(..LENGTH_MS.len())].clone() };
    Duration::from_millis(rng.u64(range))
}

fn incident(rng: &mut Rng, at: Duration) -> Vec<Fault> {
    let length = draw_length(rng);
    let direction = pick(rng, &[Direction::Inbound, Direction::Outbound, Direction::Both]);
    let (place, index) = (rng.usize(..WORKERS), rng.usize(..BROKERS));
    let (worker, broker) = (Target::Worker(place), Target::Broker(index));
    let fault = |target, harm| Fault { at, length, target, harm };
    let isolate = Harm::Cut(direction, Peers::All);
    match rng.u32(..100) {
        0..30 => {
            let cut = Harm::Cut(direction, pick(rng, &[Peers::Kafka, Peers::Store, Peers::All]));
            vec![fault(worker, pick(rng, &[Harm::Stop, Harm::Kill, Harm::Freeze, cut, cut]))]
        }
        30..38 => vec![fault(worker, Harm::Cut(direction, pick(rng, &[Peers::Broker(index), Peers::Coordinator])))],
        // Chance alone seldom finds a worker between declaring a batch and publishing it.
        38..50 => vec![
            Fault { length: STALL + length.min(STALL), ..fault(Target::Writes(place), Harm::HoldObjects) },
            Fault { at: at + STALL, ..fault(worker, pick(rng, &[Harm::Freeze, Harm::FreezeThenKill, Harm::Kill])) },
        ],
        50..58 => {
            let eviction = pick(rng, &[Harm::Cut(direction, Peers::Coordinator), isolate, Harm::Freeze]);
            race(at, place, pick(rng, &[Outcome::Wins, Outcome::Loses]), eviction)
        }
        58..83 => vec![fault(broker, pick(rng, &[Harm::Stop, Harm::Kill, Harm::Freeze, isolate]))],
        83..86 => (0..BROKERS).map(|index| fault(Target::Broker(index), Harm::Kill)).collect(),
        _ => vec![fault(Target::Store, pick(rng, &[Harm::Kill, Harm::Freeze, isolate]))],
    }
}

/// A worker's entries are on their way to the store while it loses its partitions, and meet those of its successors.
fn race(at: Duration, place: usize, outcome: Outcome, eviction: Harm) -> Vec<Fault> {
    vec![
        Fault { at, length: STALL + SUCCESSION, target: Target::Writes(place), harm: Harm::HoldEntries(outcome) },
        Fault { at: at + STALL, length: SUCCESSION, target: Target::Worker(place), harm: eviction },
    ]
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    fn half_hour(seed: u64, opening_races: usize) -> Vec<Vec<Fault>> {
        let mut rng = Rng::with_seed(seed);
        (0..6).map(|_| schedule(&mut rng, Duration::from_secs(5 * 60), opening_races)).collect()
    }

    #[test]
    fn the_seed_decides_the_faults() {
        assert_eq!(half_hour(1, 1), half_hour(1, 1));
        assert_ne!(half_hour(1, 1), half_hour(2, 1));
    }

    #[test]
    fn the_catalog_meets_every_kind_of_its_faults_one_at_a_time() {
        for seed in 0..20 {
            let faults = schedule_catalog(&mut Rng::with_seed(seed), Duration::from_secs(60 * 60), 2);
            assert!(faults.len() >= 50, "seed {seed} has {} faults", faults.len());
            assert_eq!(faults.iter().map(Fault::kind).collect::<BTreeSet<_>>().len(), 5, "seed {seed}");
            assert!(faults.windows(2).all(|pair| pair[0].end() < pair[1].at), "seed {seed}");
        }
    }

    #[test]
    fn two_opening_races_leave_room_for_a_hundred_faults() {
        assert!((0..20).all(|seed| half_hour(seed, 2).concat().len() >= 130));
    }

    #[test]
    fn half_an_hour_has_a_hundred_faults_of_every_kind_and_none_overlap_on_a_target() {
        for seed in 0..20 {
            let rounds = half_hour(seed, 1);
            let faults = rounds.concat();
            // Some will find their target down, and not count.
            assert!(faults.len() >= 150, "seed {seed} has {} faults", faults.len());
            assert_eq!(faults.iter().map(Fault::kind).collect::<BTreeSet<_>>().len(), 14, "seed {seed}");
            for round in rounds {
                let mut ends = HashMap::new();
                for fault in round {
                    assert!(ends.insert(fault.target, fault.end()).is_none_or(|end| end < fault.at), "seed {seed}");
                }
            }
        }
    }
}
