//! The real engine, several workers of it, against a model of Kafka and S3 in which everything goes wrong.
//!
//! A seed decides all of a run. `S3SINK_SIM_SEED=n` replays one with the engines' log, and `S3SINK_SIM_SEEDS=n` runs more.
//! `S3SINK_SIM_SCOPE=Partition`, `Topic` or `Switch` puts every run in that scope.

mod audit;
mod broker;
mod bucket;
mod calm;
mod disk;
mod events;
mod faults;
mod group;
mod kafka;
mod kafka_faults;
mod network;
mod plan;
mod registry;
mod scenes;
mod seeds;
mod sink;
mod stream;
mod switch;
mod user;
mod worker;
mod world;

use std::collections::BTreeMap;

use self::events::{EVENTS, RAREST, TOPIC_EVENTS};
use self::plan::Scopes;
use self::world::World;
use crate::Guard;

const SEEDS: u64 = 4_000;
/// The search ends at the first that fails, so this only has to be ample.
const SABOTAGED_SEEDS: u64 = 30_000;
const SHOWN_VIOLATIONS: usize = 20;

fn number_from(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("the variable holds a number"))
}

fn forced_scopes() -> Option<Scopes> {
    let name = std::env::var("S3SINK_SIM_SCOPE").ok()?;
    let scopes = Scopes::ALL.into_iter().find(|scopes| format!("{scopes:?}").eq_ignore_ascii_case(&name));
    Some(scopes.expect("S3SINK_SIM_SCOPE is Partition, Topic or Switch"))
}

#[test]
fn every_record_is_stored_once_within_the_budget_whatever_fails() {
    if let Some(seed) = number_from("S3SINK_SIM_SEED") {
        tracing_subscriber::fmt().with_ansi(false).without_time().with_test_writer().init();
        return assert_eq!(World::new(seed, forced_scopes()).run().map(drop), Ok(()));
    }
    let mut seeds_with = BTreeMap::<_, u64>::new();
    let seeds = number_from("S3SINK_SIM_SEEDS").unwrap_or(SEEDS);
    let mut violations = Vec::new();
    for (seed, outcome) in seeds::run(seeds, forced_scopes(), None, |_| false).into_iter().enumerate() {
        match outcome {
            Ok(coverage) => coverage.into_iter().for_each(|name| *seeds_with.entry(name).or_default() += 1),
            Err(violation) => violations.push(format!("S3SINK_SIM_SEED={seed}: {violation}")),
        }
    }
    let shown = violations[..violations.len().min(SHOWN_VIOLATIONS)].join("\n");
    assert!(violations.is_empty(), "{} seeds failed:\n{shown}", violations.len());
    println!("of {seeds} seeds: {seeds_with:#?}");
    let mut too_rare = Vec::from_iter(EVENTS.iter().chain(TOPIC_EVENTS));
    too_rare.retain(|&name| seeds_with.remove(name).unwrap_or(0) < seeds / RAREST);
    // No one scope has them all.
    assert!(too_rare.is_empty() || forced_scopes().is_some(), "too few seeds had {too_rare:?}");
    assert!(seeds_with.is_empty(), "these are not among the events: {seeds_with:?}");
}

#[track_caller]
fn assert_caught(guard: Guard, expected: &[&str]) {
    assert_caught_in(Scopes::Partition, guard, expected);
}

#[track_caller]
fn assert_caught_in(scopes: Scopes, guard: Guard, expected: &[&str]) {
    let is_caught = |outcome: &seeds::Outcome| {
        outcome.as_ref().is_err_and(|violation| expected.iter().any(|words| violation.contains(words)))
    };
    let scopes = forced_scopes().or(Some(scopes));
    let outcomes = seeds::run(SABOTAGED_SEEDS, scopes, Some(guard), is_caught);
    assert!(outcomes.last().is_some_and(is_caught), "no seed caught an engine without {guard:?}");
    let seed = outcomes.len() as u64 - 1;
    assert_eq!(world::World::new(seed, scopes).run().err(), None, "seed {seed} fails with {guard:?} too");
    println!("without {guard:?}, seed {seed} gives {:?}", outcomes.last());
}

#[test]
fn it_catches_entries_that_are_not_create_only() {
    assert_caught(Guard::CreateOnly, &["stored twice"]);
}

#[test]
fn it_catches_objects_published_before_their_entry() {
    assert_caught(Guard::DeclareBeforePublishing, &["stored twice"]);
}

#[test]
fn it_catches_moving_on_before_objects_are_published() {
    assert_caught(Guard::PublishBeforeMovingOn, &["is not stored"]);
}

#[test]
fn it_catches_a_replay_that_names_its_own_objects() {
    assert_caught(Guard::DeclaredKeys, &["stored twice"]);
}

#[test]
fn it_catches_a_replay_that_is_not_compared_with_its_entry() {
    assert_caught(Guard::ReplayComparison, &["is not stored", "stored twice"]);
}

#[test]
fn it_catches_a_deadlock_of_recoveries() {
    assert_caught(Guard::WaitEmptyHanded, &["a stall lasts into the calm"]);
}

#[test]
fn it_catches_a_new_topic_that_begins_at_its_end() {
    assert_caught(Guard::FirstStart, &["nobody asked for that"]);
}

#[test]
fn it_catches_a_replay_after_a_cut() {
    assert_caught(Guard::CutBelowHead, &["goes on after a cut"]);
}

#[test]
fn it_catches_a_second_ledger_for_a_topic_that_was_given_an_id() {
    assert_caught(Guard::UnknownTopicId, &["is a second ledger"]);
}

#[test]
fn it_catches_a_topic_shared_by_two_sinks() {
    assert_caught(Guard::TopicOwner, &["was written by a second sink"]);
}

#[test]
fn it_catches_obeying_a_commit_for_another_ledger() {
    assert_caught(Guard::LedgerInCommit, &["nobody asked for that"]);
}

#[test]
fn it_catches_building_on_a_head_whose_successor_was_pruned() {
    assert_caught(Guard::FreshHead, &["is created again"]);
}

#[test]
fn it_catches_a_recovery_that_checks_only_the_head() {
    assert_caught_in(Scopes::Topic, Guard::LastMovingEntry, &["is not stored"]);
}

#[test]
fn it_catches_a_replay_of_only_the_workers_own_partitions() {
    assert_caught_in(Scopes::Topic, Guard::AllRanges, &["is not stored"]);
}

#[test]
fn it_catches_declaring_before_the_last_batch_is_published() {
    assert_caught_in(Scopes::Topic, Guard::PublishBeforeDeclaring, &["is not stored"]);
}

#[test]
fn it_catches_adopting_a_head_and_comparing_only_the_batch() {
    assert_caught_in(Scopes::Topic, Guard::ComparisonBeyondBatch, &["is not stored", "declares again"]);
}

#[test]
fn it_catches_adopting_a_head_without_comparing() {
    assert_caught_in(Scopes::Topic, Guard::AdoptionComparison, &["declares again"]);
}

#[test]
fn it_catches_a_retry_with_the_positions_of_its_first_attempt() {
    assert_caught_in(Scopes::Topic, Guard::FreshPositions, &["has a position that does not follow"]);
}

#[test]
fn it_catches_a_watermark_that_goes_by_what_is_read() {
    assert_caught_in(Scopes::Topic, Guard::ThroughPublished, &["says too early"]);
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for seed in 0..100 {
        assert_eq!(World::new(seed, forced_scopes()).run(), World::new(seed, forced_scopes()).run());
    }
}

/// A change that is meant to keep the behaviour must keep this output.
#[test]
#[ignore = "prints a digest of each run, to compare two versions of the engine"]
fn print_digests() {
    for seed in 0..number_from("S3SINK_SIM_SEEDS").unwrap_or(SEEDS) {
        let (_, digest) = World::new(seed, forced_scopes()).run().unwrap();
        println!("seed {seed}: {digest:016x}");
    }
}
