//! A sink whose one pod is watched from its start.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use s3sink_tests::cluster::{Pod, load_image};
use s3sink_tests::status::Totals;
use s3sink_tests::{Bucket, Namespace, Sink, Status, Topic, wait};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(20 * 60);

pub struct Trial {
    pub sink: Sink,
    pub pod: Pod,
    started: Instant,
    namespace: Namespace,
}

pub struct Figures {
    pub objects: usize,
    pub peak_mib: u64,
    pub cpu_seconds: f64,
    pub status: Status,
}

impl Trial {
    pub fn start(topic: &Topic, bucket: &Bucket, spec: Value) -> Self {
        Self::start_with(256, topic, bucket, spec)
    }

    pub fn start_with(limit_mib: u64, topic: &Topic, bucket: &Bucket, spec: Value) -> Self {
        static IMAGE: LazyLock<String> = LazyLock::new(load_image);
        let namespace = Namespace::create("memory");
        let common = json!({
            "kafka": {"config": null},
            "sizing": {"maxTasks": 1},
            "pod": {"image": *IMAGE},
        });
        let sink = namespace.sink(topic, bucket).with(common).with(spec);
        Self::apply(limit_mib, &sink, namespace)
    }

    /// Goes on in a new pod.
    pub fn resize(self, limit_mib: u64) -> Self {
        self.assert_same_process();
        Self::apply(limit_mib, &self.sink, self.namespace)
    }

    fn apply(limit_mib: u64, sink: &Sink, namespace: Namespace) -> Self {
        let limit = format!("{limit_mib}Mi");
        let sink = sink.with(json!({"sizing": {"minMemory": limit, "maxMemory": limit}}));
        namespace.apply(&sink.manifest);
        let started = Instant::now();
        let has_limit = |pod: &Pod| pod.process().is_some_and(|it| it.enforced_memory_bytes() == limit_mib << 20);
        let is_it = |pods: &[Pod]| matches!(pods, [pod] if pod.is_ready() && has_limit(pod));
        let pod = namespace.wait_pods(&format!("a ready pod with {limit}"), is_it).remove(0);
        Self { sink, pod, started, namespace }
    }

    #[track_caller]
    pub fn assert_same_process(&self) {
        if self.pod.process().is_none() || self.pod.restarts() > 0 {
            let pods = self.namespace.pods();
            panic!("the worker has ended: {:?}", pods.iter().map(Pod::last_exit).collect::<Vec<_>>());
        }
    }

    #[track_caller]
    pub fn wait_totals(&self, what: &str, holds: impl Fn(&Totals) -> bool) {
        wait::within(PATIENCE, what, || {
            self.assert_same_process();
            let totals = self.pod.worker_status().totals;
            if holds(&totals) { Ok(()) } else { Err(format!("{totals:?}")) }
        });
    }

    /// Gives the message.
    #[track_caller]
    pub fn wait_problem(&self, reason: &str) -> String {
        wait::until_ok(reason, || {
            self.assert_same_process();
            self.pod.worker_status().problem(reason).map(|problem| problem.message.clone()).ok_or("not yet")
        })
    }

    pub fn finish(self, title: &str, topic: &Topic) -> Figures {
        let figures = self.drain(title, topic);
        assert_eq!(self.sink.wait_exact(topic).objects.len(), figures.objects);
        self.assert_same_process();
        figures
    }

    /// For output that the auditor cannot read, such as envelopes. It goes by the worker's counts.
    pub fn drain(&self, title: &str, topic: &Topic) -> Figures {
        let taken = |totals: &Totals| totals.records_stored + totals.dead_letters;
        self.wait_totals("every record to be stored", |totals| taken(totals) >= topic.sent() as u64);
        let seconds = self.started.elapsed().as_secs();
        let process = self.pod.process().expect("a running worker");
        let (peak_mib, cpu_seconds) = (process.peak_memory_bytes() >> 20, process.cpu_seconds());
        self.sink.group().wait_committed(topic, &topic.end_offsets());
        self.assert_same_process();
        let status = self.pod.worker_status();
        assert_eq!(taken(&status.totals), topic.sent() as u64);
        let flushes: Vec<_> = status.totals.flushes.iter().filter(|(_, count)| **count > 0).collect();
        let (megabytes, objects) = (status.totals.bytes_read / 1_000_000, status.totals.objects_stored as usize);
        println!(
            "{title}: {megabytes} MB in {seconds} s and {cpu_seconds:.1} CPU-s, peak {peak_mib} of {} MiB, \
             {objects} objects, flushes {flushes:?}",
            process.enforced_memory_bytes() >> 20
        );
        Figures { objects, peak_mib, cpu_seconds, status }
    }
}
