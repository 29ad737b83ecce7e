//! What a failed round of maintenance leaves for the next, which may come in another world.

use std::pin::pin;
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

#[test]
fn a_merged_file_that_has_waited_for_long_is_not_committed() {
    let (world, table) = unmaintained(1);
    let stored = Vec::from_iter(world.state().files.keys().cloned());
    let mut round = pin!(table.maintain());
    while world.state().files.len() == stored.len() {
        assert!(poll(round.as_mut()).is_pending(), "nothing was merged");
    }
    world.state().fault_rate = f64::INFINITY;
    block_on(round).unwrap_err();
    assert_eq!(table.merged_files.borrow().len(), 1);

    // The user removes orphans after a day.
    world.state().files.retain(|key, _| stored.contains(key));
    world.state().now_ms += 86_400_000;
    world.state().fault_rate = 0.0;
    assert!(block_on(table.maintain()).unwrap());
    assert_eq!(world.state().lacking(), Ok(Vec::new()));
}
