//! What the engine does with its memory while some requests go unanswered.

use s3sink_format::record::HeaderList;

use super::*;

#[test]
fn parts_that_wait_for_the_store_are_spooled_only_once_it_stays_silent() {
    let spec = json!({"flush": {"objectSize": "4Gi"}});
    let mut world = World::new(spec, 1, |request| matches!(request, Request::Store(StoreRequest::UploadPart { .. })));
    assert!(world.feed(0, 1_500, 1) < 1_000, "reading went on");
    assert_eq!(world.spool.used_bytes(), 0);

    world.now.steady += Duration::from_secs(2);
    world.settle();
    assert!(world.spool.used_bytes() > 0);
}

#[test]
fn rows_that_a_running_job_has_spilled_are_not_reported_twice() {
    let mut world = World::new(json!({"partitionBy": [{"field": {"path": "tenant"}}]}), 1, |_| false);
    let mut job = None;
    for offset in 0..1_000 {
        let value = format!(r#"{{"tenant":{},"padding":"{}"}}"#, offset % 100, "x".repeat(RECORD_BYTES));
        let mut chunk = Chunk::default();
        chunk.push(&Record { offset, value: Some(value.as_bytes()), ..Record::default() });
        world.engine.apply(Event::Input(world.streams[&0].0, Input::Records(chunk)), world.now);
        for command in world.engine.decide(world.now) {
            if let Command::Request(ticket, request @ Request::Work(..)) = command {
                job = Some((ticket, world.answer(request)));
            }
        }
        if world.spool.used_bytes() > 0 {
            break;
        }
        job.take()
            .into_iter()
            .for_each(|(ticket, reply)| world.engine.apply(Event::Reply(ticket, Ok(reply)), world.now));
    }
    let (ticket, reply) = job.expect("a job has spilled");
    assert_eq!(world.engine.spooled_bytes(), 0);
    world.tell(Event::Reply(ticket, Ok(reply)));
    assert!(world.engine.spooled_bytes() > 0);
}

#[test]
fn a_batch_that_is_stuck_holds_up_the_other_partitions_only_once() {
    for spool in ["1Gi", "0"] {
        let by_tenant = json!([{"field": {"path": "tenant"}}]);
        let spec = json!({"partitionBy": by_tenant, "flush": {"objectSize": "20Mi"}, "sizing": {"spool": spool}});
        let mut world = World::new(spec, 2, |request| match request {
            Request::Store(StoreRequest::Create { key, .. }) => {
                key.contains("/0/") && !key.ends_with(&ledger::entry_name(0))
            }
            _ => false,
        });
        world.feed(0, 210, 1);
        assert!(world.feed(1, 1_500, 500) < 1_000, "nothing waited for the stuck batch");

        world.now.steady += Duration::from_secs(2);
        assert_eq!(world.feed(1, 1_500, 500), 1_500, "with a spool of {spool}");
    }
}

#[test]
fn compiled_schemas_are_taken_from_the_memory_for_batches() {
    let spec = json!({"input": {"value": {"format": "ConnectJson"}}, "output": {"format": "Parquet"}});
    let mut world = World::new(spec, 1, |_| false);
    let allowed_bytes = |world: &mut World| {
        world.tell(Event::Resident(0));
        world.engine.gauges().allowed_bytes
    };
    let at_first = allowed_bytes(&mut world);
    let mut chunk = Chunk::default();
    for offset in 0..400 {
        let field = |column| json!({"field": format!("c{offset}_{column}"), "type": "int32", "optional": true});
        let schema = json!({"type": "struct", "fields": (0..50).map(field).collect::<Vec<_>>()});
        let value = json!({"schema": schema, "payload": {}}).to_string();
        chunk.push(&Record { offset, value: Some(value.as_bytes()), ..Record::default() });
    }
    world.notify(Input::Records(chunk));
    let taken_bytes = at_first - allowed_bytes(&mut world);
    assert!((7 * MIB..=8 * MIB).contains(&taken_bytes), "{taken_bytes}");
}

#[test]
fn a_row_that_is_too_large_for_the_limit_is_reported_after_the_records_before_it_are_stored() {
    for spec in [json!({"output": {"envelope": {}}}), json!({"errors": {"onBadRecord": "DeadLetter"}})] {
        let mut world = World::new(spec.clone(), 1, |_| false);
        world.feed(0, 2, 1);
        // Each of these headers takes more as JSON than it does in Kafka.
        let (mut headers, mut chunk) = (HeaderList::default(), Chunk::default());
        (0..900_000).for_each(|_| headers.push(b"h", None));
        let value: &[u8] = if spec["errors"].is_null() { b"{}" } else { b"{" };
        chunk.push(&Record { offset: 2, value: Some(value), headers: headers.headers(), ..Record::default() });
        world.notify(Input::Records(chunk));

        let problem = world.engine.problems().next().expect("a problem");
        assert!(problem.reason == "MemoryTooSmall" && problem.message.contains("at offset 2"), "{problem:?}");
        assert_eq!((world.engine.totals().records_stored, world.engine.totals().dead_letters), (2, 0), "{spec}");
    }
}

#[test]
fn one_job_at_a_time_works_on_a_large_record() {
    let mut world = World::new(json!({}), 2, |_| false);
    let value = format!("\"{}\"", "x".repeat(2 * MIB));
    for (stream, _) in world.streams.values() {
        let mut chunk = Chunk::default();
        chunk.push(&Record { value: Some(value.as_bytes()), ..Record::default() });
        world.engine.apply(Event::Input(*stream, Input::Records(chunk)), world.now);
    }
    let is_job = |command: &Command| matches!(command, Command::Request(_, Request::Work(..)));
    assert_eq!(world.engine.decide(world.now).into_iter().filter(is_job).count(), 1);
}

#[test]
fn room_for_the_copies_of_a_large_record_is_kept_for_a_while() {
    let mut world = World::new(json!({}), 1, |_| false);
    let allowed_bytes = |world: &mut World| {
        world.tell(Event::Resident(0));
        world.engine.gauges().allowed_bytes
    };
    let at_first = allowed_bytes(&mut world);
    for (offset, (record_mib, kept_mib)) in (0..).zip([(5, 20), (2, 20), (2, 8), (0, 8), (0, 0)]) {
        let (value, mut chunk) =
            (format!("\"{}\"", "x".repeat(record_mib * MIB)), Chunk::with_capacity(record_mib * MIB + 100));
        chunk.push(&Record { offset, value: Some(value.as_bytes()), ..Record::default() });
        world.notify(Input::Records(chunk));
        assert_eq!((at_first - allowed_bytes(&mut world)) / MIB, kept_mib, "after offset {offset}");
        world.wait(20_000);
        allowed_bytes(&mut world);
    }
}
