//! A worker with thousands of partitions and no records.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use s3sink_tests::env::block_on;
use s3sink_tests::servers::{Brokers, Place};
use s3sink_tests::topic::client_config;
use s3sink_tests::{Sink, Topic, Worker, wait};
use serde_json::json;

use crate::process::cpu_seconds;
use crate::stage::Stage;

const TOPICS: usize = 500;
const PARTITIONS_EACH: usize = 6;
const SETTLING: Duration = Duration::from_secs(15);
const MINUTE: Duration = Duration::from_secs(60);

pub fn run(stage: &Stage) -> Result<String> {
    let kafka = Brokers::start(1, Place::Shared, &[]);
    let first = Topic::create_on(&kafka.bootstrap(), "idle-0", PARTITIONS_EACH as i32, 1, &[]);
    let admin: AdminClient<_> = client_config(&first.bootstrap).create()?;
    let mut created = 1;
    let mut start = |topics: usize| {
        let names: Vec<_> = (created..topics).map(|number| format!("idle-{number}")).collect();
        let new = names.iter().map(|name| NewTopic::new(name, PARTITIONS_EACH as i32, TopicReplication::Fixed(1)));
        let options = AdminOptions::new().request_timeout(Some(wait::LIMIT)).operation_timeout(Some(wait::LIMIT));
        for outcome in block_on(admin.create_topics(&Vec::from_iter(new), &options))? {
            outcome.map_err(|(name, code)| anyhow!("{name} cannot be created: {code}"))?;
        }
        // The broker makes its logs in order, so it is at rest when it has this one.
        drop(Topic::create_on(&first.bootstrap, &format!("after-{topics}"), 1, 1, &[]));
        created = topics;

        let spec = json!({"topics": null, "topicPattern": "idle-.*", "config": null, "start": {"from": "Committed"}});
        let sink = Sink::new(&first, &stage.bucket()).with(json!({"kafka": spec}));
        sink.group().reset(&first, 0, 0);
        let (started, worker) = (Instant::now(), Worker::start(&sink));
        wait::within(wait::LIMIT * 4, "every partition to have a position", || {
            std::thread::sleep(Duration::from_millis(500));
            let placed = worker.status().partitions.iter().filter(|partition| partition.stored.is_some()).count();
            if placed == topics * PARTITIONS_EACH { Ok(()) } else { Err(format!("{placed} have")) }
        });
        anyhow::Ok((started.elapsed().as_secs_f64(), cpu_seconds(worker.pid())?, worker, sink))
    };
    let (fifth_seconds, fifth_cpu, ..) = start(TOPICS / 5)?;
    let (seconds, cpu, worker, _sink) = start(TOPICS)?;
    std::thread::sleep(SETTLING);
    let before = cpu_seconds(worker.pid())?;
    std::thread::sleep(MINUTE);
    Ok(format!(
        "With 500 topics and 3,000 idle partitions, a worker takes {:.2} CPU-s a minute. Its first start from `Committed` \
         takes {seconds:.0} s and {cpu:.1} CPU-s; with 100 topics, {fifth_seconds:.0} s and {fifth_cpu:.1} CPU-s.",
        cpu_seconds(worker.pid())? - before
    ))
}
