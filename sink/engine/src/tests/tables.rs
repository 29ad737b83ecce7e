//! Batches for an Iceberg table.

use super::*;
use crate::offline::NewTable;

/// Has read one record, which waits for the table.
fn with_first_record() -> World {
    let spec = json!({
        "iceberg": {"catalog": {"url": "http://catalog"}, "table": "lake.t"},
        "output": {"columns": [{"name": "tenant", "type": "bigint"}]},
        "flush": {"records": 2},
    });
    let mut world = World::new(spec, 1, |_| false);
    assert!(world.streams.is_empty(), "it is not read before the table is known");
    world.tell(Event::Table("t".into(), Some(Default::default())));
    world.feed(0, 1, 1);
    world
}

impl World {
    fn make_table(&mut self) -> Event {
        let columns = self.engine.table_demands().next().unwrap().1.lacking.unwrap();
        let mut table = NewTable::default();
        table.take(&columns, self.sink.spec.iceberg.as_ref().unwrap(), "t").unwrap();
        self.tell(Event::Table("t".into(), Some(table.layout())));
        self.wait(1_000);
        Event::Table("t".into(), Some(table.layout()))
    }
}

#[test]
fn a_paused_topic_is_neither_read_nor_called_stalled() {
    let mut world = with_first_record();
    let resume = world.make_table();
    world.tell(Event::Table("t".into(), None));
    world.feed(0, 2, 1);
    world.wait(MINUTE_MS / 6);
    assert!(world.engine.is_held());
    assert_eq!(world.engine.totals().records_stored, 0);
    world.wait(60 * MINUTE_MS);
    assert_eq!((world.problems(), world.engine.totals().records_stored), (vec![], 1));
    world.tell(resume);
    world.feed(0, 3, 1);
    assert_eq!(world.engine.totals().records_stored, 3);
}

#[test]
fn a_missing_object_is_replayed_only_if_the_table_has_not_taken_its_entry() {
    for (is_taken, resumes_at) in [(false, 0), (true, 2)] {
        let mut world = with_first_record();
        let table = world.make_table();
        world.is_held = |request| matches!(request, Request::Kafka(KafkaRequest::Commit(..)));
        world.feed(0, 2, 1);
        assert_eq!(
            Vec::from_iter(std::mem::take(&mut world.tokens).into_keys()),
            ["lake/t/data/t+0+0000000000.snappy.parquet"]
        );
        world.untaken = world.engine.table_demands().next().unwrap().1.head.unwrap() + u64::from(is_taken);
        world.restart();
        world.tell(table);
        assert_eq!(world.streams[&0].1, resumes_at);
    }
}
