//! Several committers, a writer of the ledger and other engines, on one table, with lost and late requests and kills.
//!
//! A seed decides all of a run. `S3SINK_SIM_SEED=n` replays one, and `S3SINK_SIM_SEEDS=n` runs more.

mod audit;
mod catalog;
mod foreign;
mod leftovers;
mod run;
mod store;
mod world;
mod writer;

use std::collections::BTreeMap;

use self::catalog::Slip;
use self::run::run;

const SEEDS: u64 = 600;

fn number_from(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("a number"))
}

#[test]
fn every_published_row_is_in_the_table_once() {
    if let Some(seed) = number_from("S3SINK_SIM_SEED") {
        return drop(run(seed, None).unwrap());
    }
    let mut seen = BTreeMap::<_, u64>::new();
    for seed in 0..number_from("S3SINK_SIM_SEEDS").unwrap_or(SEEDS) {
        let events = run(seed, None).unwrap_or_else(|violation| panic!("S3SINK_SIM_SEED={seed}: {violation}"));
        events.into_iter().for_each(|event| *seen.entry(event).or_default() += 1);
    }
    println!("{seen:#?}");
    for event in [
        "append",
        "compact",
        "expire",
        "schema",
        "conflict",
        "lost reply",
        "late request applied",
        "repeated request",
        "kill",
        "shortfall",
        "short object",
        "new topic",
        "pruned",
        "foreign append",
        "foreign compaction",
        "foreign expiry",
        "foreign deletes",
        "tag",
        "branch",
        "diverged",
    ] {
        assert!(seen.get(event) >= Some(&10), "hardly any run had this: {event}");
    }
}

#[test]
fn a_seed_gives_the_same_run() {
    (0..10).for_each(|seed| assert_eq!(run(seed, None), run(seed, None)));
}

fn assert_caught(slip: Slip, finding: &str) {
    let finds = |seed| run(seed, Some(slip)).is_err_and(|violation| violation.contains(finding));
    assert!((0..SEEDS).any(finds), "no seed finds: {finding}");
}

#[test]
fn a_rebase_is_caught() {
    assert_caught(Slip::Rebase, "twice");
}

#[test]
fn a_position_kept_in_summaries_is_caught() {
    assert_caught(Slip::PositionInSummaries, "twice");
}

#[test]
fn a_position_that_moves_without_its_rows_is_caught() {
    assert_caught(Slip::PositionWithoutRows, "is lost");
}

#[test]
fn forgotten_deletes_and_an_expired_tag_are_caught() {
    assert_caught(Slip::ForgottenDeletes, "the manifest of deletes");
    assert_caught(Slip::ExpiredTag, "the ref audit");
}
