//! What a failed round of maintenance leaves for the next, which may come in another world.

use std::sync::Arc;

use futures::executor::block_on;

use super::run::{commit_once, poll};
use super::world::{SimulatedTable, World};
use super::writer::Writer;

/// A table with many small files.
fn unmaintained(seed: u64) -> (Arc<World>, SimulatedTable) {
    let world = World::new(seed, None);
    world.state().fault_rate = 0.0;
    let table = world.table();
    block_on(Writer::new(world.clone()).write(30));
    while block_on(commit_once(&world, &table)).unwrap() {}
    (world, table)
}

#[test]
fn the_expired_snapshots_of_another_table_delete_nothing() {
    let (world, table) = unmaintained(1);
    let mut expired = world.state().metadata().unwrap().current().unwrap().clone();
    expired.id = -1;
    table.removed_snapshots.replace(("another".into(), vec![expired]));
    block_on(table.maintain()).unwrap();
    assert_eq!(world.state().lacking(), Ok(Vec::new()));
}

/// With the path of the merged file that it holds.
fn after_a_failed_compaction() -> (Arc<World>, SimulatedTable, String) {
    let (world, table) = unmaintained(1);
    let stored = world.state().files.len();
    let mut round = Box::pin(table.maintain());
    while world.state().files.len() == stored {
        assert!(poll(round.as_mut()).is_pending(), "nothing was merged");
    }
    world.state().fault_rate = f64::INFINITY;
    block_on(round).unwrap_err();
    world.state().fault_rate = 0.0;
    let path = table.merged_files.borrow()[0].file.path.clone();
    (world, table, path)
}

#[test]
fn a_merged_file_is_committed_by_a_later_round() {
    let (world, table, path) = after_a_failed_compaction();
    world.state().now_ms += 3_600_000;
    block_on(table.maintain()).unwrap();
    let state = world.state();
    let live = state.live_files(state.metadata().unwrap().current().unwrap()).unwrap();
    assert!(live.iter().any(|file| file.path == path));
}

#[test]
fn a_merged_file_that_the_user_may_have_removed_as_an_orphan_is_not_committed() {
    let (world, table, path) = after_a_failed_compaction();
    world.state().now_ms += 86_400_000;
    world.state().files.remove(&path).unwrap();
    assert!(block_on(table.maintain()).unwrap());
    assert_eq!(world.state().lacking(), Ok(Vec::new()));
}
