//! One pod, limited to 256Mi unless a test says otherwise, must store each load exactly, with no OOM kill and no restart.
//!
//! `make test` runs small loads. `make stress` runs the full ones and prints their figures.

mod inflation;
mod table;
mod trial;

use std::time::Duration;

use s3sink_tests::events::noise;
use s3sink_tests::load::under_load;
use s3sink_tests::parquet::output_for_events;
use s3sink_tests::{Action, Bucket, Events, Proxy, Record, Topic, When, wait};
use serde_json::{Value, json};

use self::trial::{Figures, Trial};

/// CPU time stands for time, since the broker and the store share the machine with the worker.
/// The tenth takes seconds and a machine's speed drifts, so it runs both before and after.
#[track_caller]
fn assert_scales(tenth: impl Fn() -> Figures, full: impl Fn() -> Figures) {
    let (before, full, after) = (tenth(), full(), tenth());
    let tenth_mib = before.peak_mib.midpoint(after.peak_mib);
    assert!(full.peak_mib <= tenth_mib * 5 / 4, "peak memory grew from {tenth_mib} to {}", full.peak_mib);
    let growth = full.cpu_seconds / before.cpu_seconds.midpoint(after.cpu_seconds);
    assert!(growth <= 12.5, "ten times the data took {growth:.1} times as long");
}

/// One batch over all the folders.
fn folders(folders: usize, records: usize) -> Figures {
    folders_in(json!({}), folders, records)
}

fn folders_in(output: Value, folders: usize, records: usize) -> Figures {
    let (topic, bucket) = (Topic::create("folders", 1), Bucket::create("folders"));
    topic.send(Events::new(1).in_tenant_folders(folders).take(records));
    let spec = json!({"output": output, "partitionBy": [{"field": {"path": "tenant"}}], "flush": {"records": records, "interval": "1h"}});
    let figures = Trial::start(&topic, &bucket, spec).finish(&format!("{folders} folders"), &topic);
    assert_eq!((figures.objects, figures.status.flushes("records"), figures.status.flushes("memory")), (folders, 1, 0));
    figures
}

/// One batch in each partition, all open at once: their last records come when the rest has been read.
fn backlog(partitions: usize, records_each: usize) -> Figures {
    let (topic, bucket) = (Topic::create("backlog", partitions as i32), Bucket::create("backlog"));
    let mut events = Events::new(2);
    topic.send(events.by_ref().take(partitions * (records_each - 1)));
    let spec = json!({"output": {"compression": "Zstd"}, "flush": {"records": records_each, "interval": "1h"}});
    let trial = Trial::start(&topic, &bucket, spec);
    trial.wait_totals("the backlog to be read", |totals| totals.records_read >= topic.sent() as u64);
    topic.send(events.take(partitions));
    let figures = trial.finish(&format!("{partitions} partitions"), &topic);
    assert_eq!((figures.objects, figures.status.flushes("memory")), (partitions, 0));
    figures
}

/// The store answers 503, then drops connections, then says nothing at all.
fn outage(length: Duration, records_per_second: u32) {
    let (topic, bucket) = (Topic::create("outage", 12), Bucket::create("outage"));
    let proxy = Proxy::start(&bucket);
    let trial = Trial::start(&topic, &bucket, json!({"s3": {"endpoint": proxy.endpoint}, "flush": {"interval": "5s"}}));
    let group = trial.sink.group();
    let members = group.wait_members(1);
    under_load(&topic, records_per_second, || {
        wait::until("a first object", || trial.pod.worker_status().totals.objects_stored > 0);
        let faults =
            [Action::Unavailable, Action::Drop, Action::HoldRequest].map(|action| proxy.inject(When::always(), action));
        wait::until("the outage to show", || trial.pod.worker_status().problem("StoreUnavailable").is_some());
        for fault in faults {
            std::thread::sleep(length / 3);
            trial.assert_same_process();
            assert!(trial.pod.worker_status().problem("StoreUnavailable").is_some());
            fault.lift();
        }
    });
    wait::until("the status to clear", || trial.pod.worker_status().is_untroubled());
    assert_eq!(group.stable_members(), Some(members));
    trial.finish(&format!("an outage of {length:?}"), &topic);
}

fn large_records(count: usize) {
    let (topic, bucket) = (Topic::create("large", 12), Bucket::create("large"));
    let mut rng = fastrand::Rng::with_seed(3);
    let text = noise(&mut rng, 8_000_000);
    topic.send((0..count).map(|_| Record::with_fields(format!(r#""noise":"{text}""#))));
    let spec = json!({"output": {"compression": "Zstd"}, "flush": {"interval": "10s"}});
    Trial::start(&topic, &bucket, spec).finish("records of 8 MB", &topic);
}

#[test]
fn more_folders_than_fit() {
    folders(500, 300_000);
}

#[test]
fn a_backlog_on_many_partitions() {
    backlog(200, 1500);
}

#[test]
fn a_short_outage() {
    outage(Duration::from_secs(15), 2000);
}

#[test]
fn some_large_records() {
    large_records(36);
}

mod full_size {
    use super::*;

    #[test]
    #[ignore = "run by make stress"]
    fn two_gigabytes_over_ten_thousand_folders() {
        assert_scales(|| folders(1000, 440_000), || folders(10_000, 4_400_000));
    }

    #[test]
    #[ignore = "run by make stress"]
    fn parquet_over_ten_thousand_folders_and_in_one() {
        folders_in(output_for_events(), 10_000, 4_000_000);
        folders_in(output_for_events(), 1, 1_000_000);
    }

    #[test]
    #[ignore = "run by make stress"]
    fn a_backlog_on_a_thousand_partitions() {
        assert_scales(|| backlog(1000, 440), || backlog(1000, 4400));
    }

    #[test]
    #[ignore = "run by make stress"]
    fn a_five_minute_outage() {
        outage(Duration::from_secs(300), 4000);
    }

    #[test]
    #[ignore = "run by make stress"]
    fn a_gigabyte_of_large_records() {
        large_records(125);
    }

    #[test]
    #[ignore = "run by make stress"]
    fn a_thousand_commits_to_a_table() {
        table::a_thousand_commits();
    }
}
