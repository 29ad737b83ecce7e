//! The real engine, several workers of it, against a model of Kafka and S3 in which everything goes wrong.
//!
//! A seed decides all of a run. `S3SINK_SIM_SEED=n` replays one with the engines' log, and `S3SINK_SIM_SEEDS=n` runs more.

mod audit;
mod bucket;
mod disk;
mod faults;
mod network;
mod topic;
mod worker;
mod world;

use std::collections::BTreeMap;

use self::bucket::Sabotage;
use self::world::World;

const SEEDS: u64 = 4_000;

/// How often each thing worth testing happened.
type Coverage = BTreeMap<&'static str, u64>;

fn number_from(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("the variable holds a number"))
}

#[test]
fn every_record_is_stored_once_within_the_budget_whatever_fails() {
    if let Some(seed) = number_from("S3SINK_SIM_SEED") {
        tracing_subscriber::fmt().with_ansi(false).without_time().with_test_writer().init();
        return assert_eq!(World::new(seed, None).run().map(drop), Ok(()));
    }
    let mut seeds_with = Coverage::new();
    let seeds = number_from("S3SINK_SIM_SEEDS").unwrap_or(SEEDS);
    for seed in 0..seeds {
        let run = std::panic::catch_unwind(|| World::new(seed, None).run()).unwrap_or_else(|_| Err("a panic".into()));
        let coverage = run.unwrap_or_else(|violation| panic!("S3SINK_SIM_SEED={seed}: {violation}"));
        coverage.into_keys().for_each(|name| *seeds_with.entry(name).or_default() += 1);
    }
    println!("of {seeds} seeds: {seeds_with:#?}");
    // A change that made the runs tame would otherwise pass.
    for name in [
        "a batch closed for memory",
        "a dead letter",
        "a late write",
        "a lost race for an entry",
        "a multipart object",
        "a replay",
        "a replay in several passes",
        "a replay that fell short",
        "a second topic id",
        "a spill",
    ] {
        assert!(seeds_with.get(name) >= Some(&(seeds / 200)), "too few seeds had {name}");
    }
}

#[track_caller]
fn assert_caught(sabotage: Sabotage, expected: &[&str]) {
    let mut violations = (0..SEEDS).filter_map(|seed| World::new(seed, Some(sabotage)).run().err());
    assert!(
        violations.any(|violation| expected.iter().any(|words| violation.contains(words))),
        "no seed caught {sabotage:?}"
    );
}

#[test]
fn it_catches_entries_that_are_not_create_only() {
    assert_caught(Sabotage::ReplaceEntries, &["stored twice"]);
}

#[test]
fn it_catches_objects_published_before_their_entry() {
    assert_caught(Sabotage::PublishBeforeDeclaring, &["stored twice"]);
}

#[test]
fn it_catches_moving_on_before_objects_are_published() {
    assert_caught(Sabotage::MoveOnBeforePublishing, &["is not stored"]);
}

#[test]
fn it_catches_a_replay_that_names_its_own_objects() {
    assert_caught(Sabotage::UnpinKeys, &["stored twice"]);
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for seed in 0..20 {
        assert_eq!(World::new(seed, None).run(), World::new(seed, None).run());
    }
}
