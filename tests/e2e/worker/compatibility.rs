//! This worker and the previous release on one sink, as in a rollout and a rollback. See `docs/development.md`.

use std::path::PathBuf;

use s3sink_tests::load::under_load;
use s3sink_tests::{Action, Launch, Proxy, Sink, Topic, When, Worker, wait};
use serde_json::json;

use super::topic_scope::switch::{assert_refused, begun_in_topic_scope, switch_under_load, switched};
use super::{cut_below_an_unpublished_head, drain, fixture, mortal};

type Release = fn(&Sink) -> Launch;

fn current(sink: &Sink) -> Launch {
    Launch::new(sink)
}

fn previous(sink: &Sink) -> Launch {
    let path =
        std::env::var("S3SINK_PREVIOUS_WORKER").expect("set S3SINK_PREVIOUS_WORKER to the previous release's worker");
    assert!(PathBuf::from(&path).is_file(), "S3SINK_PREVIOUS_WORKER is {path}, which is no file");
    Launch::new(sink).program(path.into())
}

/// A worker with a way of its own to the store.
struct Member {
    worker: Worker,
    proxy: Proxy,
}

impl Member {
    /// Waits until it has stored something.
    fn join(release: Release, sink: &Sink) -> Self {
        let proxy = Proxy::start(&sink.bucket);
        let worker = release(&mortal(sink).through(&proxy)).start();
        worker.wait("a first object", |status| status.totals.objects_stored > 0);
        Self { worker, proxy }
    }

    /// Dies with a batch partly published, which the survivor must finish.
    fn die_beside(self, survivor: &Self) {
        let replays = || survivor.worker.log().matches("replaying a batch").count();
        let before = replays();
        self.proxy.inject(When::publishing().after(1), Action::Drop).wait_hits(1);
        self.worker.kill();
        wait::until("the survivor to replay", || replays() > before);
        survivor.worker.wait_owning(PARTITIONS);
    }
}

const PARTITIONS: usize = 4;

#[test]
#[ignore = "needs S3SINK_PREVIOUS_WORKER"]
fn each_release_finishes_what_the_other_declared() {
    let spec = json!({
        "kafka": {"start": {"from": "Latest"}},
        "partitionBy": [{"field": {"path": "kind"}}],
        "output": {"compression": "Zstd"},
    });
    let (topic, sink) = fixture("mixed", PARTITIONS as i32, spec);
    let first = previous(&sink).start();
    first.wait_owning(PARTITIONS);
    under_load(&topic, 200, || {
        first.wait("a first object", |status| status.totals.objects_stored > 0);
        first.stop();
        let mut survivor = Member::join(current, &sink);
        for release in [previous, current, previous, current, previous] {
            let newcomer = Member::join(release, &sink);
            survivor.die_beside(&newcomer);
            survivor = newcomer;
        }
        survivor.worker.wait_untroubled();
        survivor.worker.stop();
    });

    let last = previous(&sink).start();
    sink.wait_exact(&topic);
    last.stop();
    for release in [previous, current] {
        let verified = release(&sink).run(&["verify", "--deep"]);
        assert!(verified.status.success(), "{verified:?}");
    }
}

/// The log is cut below offset 20. Only a reset lets the second release go on, whatever the first has committed.
fn a_cut_outlasts_a_change_of_release(topic: &Topic, sink: &Sink, first: Release, second: Release) {
    let worker = first(sink).start();
    worker.wait_stop("LogTruncated");
    sink.group().wait_committed(topic, &[20]);
    worker.terminate();
    let cut = sink.head(topic, 0);
    assert_eq!(cut["kind"], "logCut");

    topic.send_numbered(15);
    let worker = second(sink).start();
    worker.wait_stop("LogTruncated");
    worker.terminate();
    assert_eq!(sink.head(topic, 0), cut);

    sink.group().reset(topic, 0, 20);
    topic.expect_left_out(10..20);
    let _worker = second(sink).start();
    assert_eq!(sink.wait_exact(topic).batches().last(), Some(&(20, 5)));
}

#[test]
#[ignore = "needs S3SINK_PREVIOUS_WORKER"]
fn a_cut_outlasts_a_rollback() {
    let (topic, sink) = fixture("rollback", 1, json!({}));
    cut_below_an_unpublished_head(&sink, &topic);
    a_cut_outlasts_a_change_of_release(&topic, &sink, current, previous);
}

#[test]
#[ignore = "needs S3SINK_PREVIOUS_WORKER"]
fn a_cut_outlasts_an_upgrade() {
    let (topic, sink) = fixture("upgrade", 1, json!({}));
    topic.send_numbered(10);
    drain(&sink, &topic);
    sink.edit_head(&topic, 0, |head| (head["start"], head["end"]) = (json!(20), json!(20)));
    a_cut_outlasts_a_change_of_release(&topic, &sink, previous, current);
}

#[test]
#[ignore = "needs S3SINK_PREVIOUS_WORKER"]
fn the_previous_release_refuses_a_closed_ledger_and_a_topic_that_began_with_one_ledger() {
    for (topic, sink) in [switched(), begun_in_topic_scope()] {
        assert_refused(&topic, &sink, previous);
    }
}

#[test]
#[ignore = "needs S3SINK_PREVIOUS_WORKER"]
fn a_sink_of_the_previous_release_switches_to_the_topic_scope_under_load() {
    switch_under_load(previous);
}
