//! When a ledger is pruned, and what keeps that safe.

use super::*;

const HOUR_MS: u64 = 60 * MINUTE_MS;

#[test]
fn a_ledger_is_pruned_after_its_first_batch_and_then_every_six_hours_if_the_sink_asks() {
    for (retention, counts) in [(json!("30d"), [1, 1, 2]), (json!(null), [0; 3])] {
        let mut world = World::new(json!({"flush": {"records": 1}, "s3": {"stateRetention": retention}}), 1, |_| false);
        assert_eq!(world.prunings, []);
        for (end, count) in (1..).zip(counts) {
            world.feed(0, end, 1);
            assert_eq!(world.prunings.len(), count);
            world.wait(3 * HOUR_MS);
        }
    }
}

#[test]
fn a_worker_that_slept_does_not_create_an_entry_that_was_pruned() {
    let sleeps: [fn(&mut Time); 2] = [|now| now.steady += Duration::from_mins(61), |now| now.wall_ms += 61 * 60_000];
    for sleep in sleeps {
        let mut world = World::new(every(1), 1, |_| false);
        let sleeper =
            (std::mem::replace(&mut world.engine, engine(&world.sink, &world.spool, 9)), world.streams.clone());
        world.restart();
        world.feed(0, 2, 1);
        world.files.retain(|key, _| !key.ends_with(&format!("/0/{}", ledger::entry_name(1))));

        (world.engine, world.streams) = sleeper;
        sleep(&mut world.now);
        let (stream, mut chunk) = (world.streams[&0].0, Chunk::default());
        chunk.push(&Record { value: Some(b"{}"), ..Record::default() });
        world.tell(Event::Input(stream, Input::Records(chunk)));
        assert_eq!(Vec::from_iter(world.entries().iter().map(|entry| entry.number)), [0, 2]);
        assert_eq!(world.streams[&0].1, 2);
    }
}
