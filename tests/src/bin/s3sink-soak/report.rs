//! The figures of a soak, and whether it passed.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use s3sink_tests::Audit;
use s3sink_tests::audit::Findings;
use s3sink_tests::audit::markers::count_skipped;

use crate::lake::{Commits, Contents};
use crate::spark::Foreign;
use crate::stage::{KAFKA_ROUND_TRIP, STORE_BYTES_PER_SECOND, STORE_DELAY};
use crate::witness::Testimony;
use crate::{PARTITIONS, ROUND_MINUTES};

/// For each whole half hour. A run with fewer has not tested what it is for.
const LEAST_FAULTS: usize = 100;
const LEAST_RACES: usize = 10;
const LEAST_CATALOG_FAULTS: usize = 15;

pub struct Report {
    pub seed: u64,
    pub minutes: u64,
    /// With markers and pruning.
    pub topic_scope: bool,
    pub progress: Progress,
    pub testimony: Testimony,
    /// What Spark did, if the sink has a table.
    pub foreign: Option<Foreign>,
    /// `None` if the run or its checks broke off.
    pub verdict: Option<Verdict>,
}

#[derive(Default)]
pub struct Progress {
    /// Those that struck, by kind.
    pub faults: BTreeMap<String, usize>,
    pub catch_ups: Vec<Duration>,
    pub pruned_entries: u64,
    pub commits: Commits,
    pub finished: bool,
}

/// What `verify --deep` and the other readers found.
pub struct Verdict {
    pub verify_passed: bool,
    /// Its last line.
    pub verify_said: String,
    pub sent: usize,
    pub in_kafka: usize,
    pub stored: Stored,
}

pub enum Stored {
    Objects(Audit),
    Table(Contents),
}

impl Verdict {
    /// The auditor counts what the producer sent. Under broker faults a record can go missing on its way into Kafka,
    /// which is no loss of the sink's.
    fn never_in_kafka(&self) -> usize {
        self.sent.saturating_sub(self.in_kafka)
    }

    fn is_exact(&self) -> bool {
        match &self.stored {
            Stored::Objects(audit) => {
                let expected = Findings { lost: self.never_in_kafka(), ..Findings::default() };
                audit.records == self.in_kafka && audit.findings == expected
            }
            Stored::Table(Contents { tally, spark_rows, spark_numbers, replaced, .. }) => {
                [tally.rows, *spark_rows, *spark_numbers] == [self.in_kafka; 3]
                    && tally.lost.len() == self.never_in_kafka()
                    && tally.twice.is_empty()
                    && tally.unexpected.is_empty()
                    && replaced.is_empty()
            }
        }
    }
}

impl Report {
    fn faults(&self) -> usize {
        self.progress.faults.values().sum()
    }

    /// What a run with a table must have met: each count, and its least.
    fn table_counts(&self) -> Vec<(&'static str, usize, usize)> {
        let Some(foreign) = &self.foreign else { return Vec::new() };
        let of_catalog = self.progress.faults.iter().filter(|(kind, _)| kind.starts_with("catalog"));
        let faults = of_catalog.map(|(_, count)| count).sum();
        let (own, least_own) = (&self.progress.commits, usize::from(self.minutes >= ROUND_MINUTES));
        vec![
            ("faults of the catalog", faults, LEAST_CATALOG_FAULTS * (self.minutes as usize / 30)),
            ("compactions by Spark", foreign.compactions.done, 1),
            ("expiries by Spark", foreign.expiries.done, 1),
            ("compactions by the workers", own.compactions, least_own),
            ("expiries by the workers", own.expiries, least_own),
        ]
    }

    pub fn failures(&self) -> Vec<String> {
        let (mut failures, half_hours) = (Vec::new(), self.minutes as usize / 30);
        let counts = [
            ("faults", self.faults(), LEAST_FAULTS * half_hours),
            ("races refused by the store", self.testimony.traffic.races(), LEAST_RACES * half_hours),
            ("races logged by a worker", self.testimony.lost_races, LEAST_RACES * half_hours),
        ];
        for (what, count, least) in counts.into_iter().chain(self.table_counts()) {
            if count < least {
                failures.push(format!("{count} {what}, and a run of this length needs {least}"));
            }
        }
        if !self.testimony.crashes.is_empty() {
            failures.push("a worker crashed".to_owned());
        }
        let Some(verdict) = &self.verdict else {
            failures.push("the run broke off before the bucket was checked; the panic above says why".to_owned());
            return failures;
        };
        // Nothing here deletes records or moves an offset, and the sink has caught up: nothing may be left out.
        if !verdict.verify_passed || verdict.verify_said.contains("no findings, but") {
            failures.push("verify --deep does not call the sink clean".to_owned());
        }
        if !verdict.is_exact() {
            failures.push(format!("the {} is not exact", if self.foreign.is_some() { "table" } else { "bucket" }));
        }
        if let (true, Stored::Objects(Audit { markers, .. })) = (self.topic_scope, &verdict.stored) {
            if (markers.len() as u64) < self.minutes || count_skipped(markers) > 0 {
                failures.push("not every minute has its marker".to_owned());
            }
            if self.progress.pruned_entries == 0 && self.minutes >= ROUND_MINUTES {
                failures.push("no entry was pruned".to_owned());
            }
        }
        failures
    }
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, minutes, topic_scope, progress, testimony, foreign, verdict } = self;
        let (traffic, megabytes) = (&testimony.traffic, STORE_BYTES_PER_SECOND / 1_000_000);
        writeln!(out, "Seed {seed}, {minutes} minutes, {PARTITIONS} partitions")?;
        if *topic_scope {
            writeln!(out, "One ledger for the topic, of which {} entries were pruned", progress.pruned_entries)?;
        }
        writeln!(out, "Kafka: {KAFKA_ROUND_TRIP:?} a round trip")?;
        writeln!(out, "Store: {STORE_DELAY:?} a request, {megabytes} MB/s a connection")?;
        writeln!(out, "{} faults:", self.faults())?;
        progress.faults.iter().try_for_each(|(kind, count)| writeln!(out, "{count:>5} {kind}"))?;
        let seconds: Vec<_> = progress.catch_ups.iter().map(Duration::as_secs).collect();
        writeln!(out, "Seconds to catch up in each pause: {seconds:?}")?;
        writeln!(out, "Leader changes seen: {}", testimony.leader_changes)?;
        writeln!(out, "Requests to the store: {}; ledger entries: {}", traffic.requests, traffic.entries())?;
        writeln!(out, "Batches replayed: {}", testimony.replays)?;
        let (refused, logged) = (traffic.races(), testimony.lost_races);
        writeln!(
            out,
            "Races for a ledger entry: {refused} refused by the store with 412; {logged} logged by the loser"
        )?;
        if let Some(Foreign { compactions, expiries }) = foreign {
            writeln!(out, "Spark's compactions: {compactions}")?;
            writeln!(out, "Spark's expiries: {expiries}")?;
            let Commits { requests, appends, compactions, expiries, conflicts } = &progress.commits;
            writeln!(out, "The workers' commits: {appends} appends, {compactions} compactions, {expiries} expiries")?;
            writeln!(out, "Their requests to the catalog: {requests}; commits refused with 409: {conflicts}")?;
        }
        writeln!(out, "Crashes and OOM kills: {}", testimony.crashes.len())?;
        testimony.crashes.iter().try_for_each(|crash| writeln!(out, "  {crash}"))?;
        if let Some(verdict) = verdict {
            let Verdict { verify_said, sent, in_kafka, stored, .. } = verdict;
            writeln!(out, "verify --deep: {verify_said}")?;
            writeln!(out, "Sent {sent}, of which Kafka has {in_kafka} and lacks {}", verdict.never_in_kafka())?;
            match stored {
                Stored::Objects(audit) => {
                    let per_entry = audit.objects.len() / traffic.entries().max(1);
                    writeln!(out, "Objects for each entry, on average: {per_entry}")?;
                    writeln!(out, "Against what was sent, the bucket has {audit}")?;
                }
                Stored::Table(Contents { tally, spark_rows, spark_numbers, files, manifests, snapshots, replaced }) => {
                    writeln!(out, "The table has {files} data files, {manifests} manifests and {snapshots} snapshots")?;
                    writeln!(out, "Against what was sent, PyIceberg reads {tally}")?;
                    writeln!(out, "Spark reads {spark_rows} rows, with {spark_numbers} different numbers")?;
                    writeln!(out, "Files of the ledger that were replaced: {replaced:?}")?;
                    let lost = tally.lost.len().saturating_sub(verdict.never_in_kafka());
                    writeln!(out, "Of what Kafka has: {lost} lost, {} twice", tally.twice.len())?;
                }
            }
        }
        match &self.failures()[..] {
            [] => writeln!(out, "PASSED"),
            failures => failures.iter().try_for_each(|failure| writeln!(out, "FAILED: {failure}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use s3sink_tests::Operation;
    use s3sink_tests::audit::markers::Marker;
    use s3sink_tests::proxy::{Exchange, Request};

    use super::*;
    use crate::spark::Attempts;

    fn declaration(number: usize, checksum: &str, status: u16) -> Exchange {
        let key = format!("topics/_s3sink/soak/id/0/{number}.json");
        Exchange {
            request: Request { operation: Operation::Put, key, sender: [127, 0, 0, 1].into() },
            received: Instant::now(),
            body_bytes: 1,
            headers: [("x-amz-checksum-crc32".parse().unwrap(), checksum.parse().unwrap())].into_iter().collect(),
            status: Some(status),
        }
    }

    /// A run with an exact bucket, in which `refused` entries were declared a second time, with `second_checksum`.
    fn run(minutes: u64, faults: usize, (refused, second_checksum): (usize, &str), logged: usize) -> Report {
        let mut testimony = Testimony { lost_races: logged, ..Testimony::default() };
        for number in 0..refused {
            testimony.traffic.note(&declaration(number, "first", 200));
            testimony.traffic.note(&declaration(number, second_checksum, 412));
        }
        let progress = Progress { faults: [("any".to_owned(), faults)].into(), finished: true, ..Progress::default() };
        let (verify_said, stored) = ("no findings".to_owned(), Stored::Objects(Audit::default()));
        let verdict = Some(Verdict { verify_passed: true, verify_said, sent: 0, in_kafka: 0, stored });
        Report { seed: 0, minutes, topic_scope: false, progress, testimony, foreign: None, verdict }
    }

    #[test]
    fn half_an_hour_fails_with_too_few_faults_or_races() {
        assert_eq!(run(30, 100, (10, "other"), 10).failures(), [""; 0]);
        assert_eq!(run(5, 0, (0, "other"), 0).failures(), [""; 0]);
        for (report, failure) in [
            (run(30, 99, (10, "other"), 10), "99 faults"),
            (run(30, 100, (9, "other"), 10), "9 races refused"),
            (run(30, 100, (10, "first"), 10), "0 races refused"),
            (run(30, 100, (10, "other"), 9), "9 races logged"),
        ] {
            assert!(matches!(&report.failures()[..], [only] if only.starts_with(failure)), "{report}");
        }
    }

    #[test]
    fn a_run_with_a_topics_ledger_fails_without_pruning_or_with_a_minute_unmarked() {
        let failures = |minutes: &[i64], pruned_entries: u64| {
            let mut report = Report { topic_scope: true, ..run(5, 0, (0, "other"), 0) };
            let marker = |minute: &i64| {
                let (start_ms, end_ms) = (minute * 60_000, (minute + 1) * 60_000);
                Marker { key: String::new(), size: 0, start_ms, end_ms, due_ms: end_ms, written_ms: end_ms }
            };
            let audit = Audit { markers: minutes.iter().map(marker).collect(), ..Audit::default() };
            report.verdict.as_mut().unwrap().stored = Stored::Objects(audit);
            report.progress.pruned_entries = pruned_entries;
            report.failures()
        };
        assert_eq!(failures(&[1, 2, 3, 4, 5], 9), [""; 0]);
        assert_eq!(failures(&[1, 2, 3, 4, 5], 0), ["no entry was pruned"]);
        assert_eq!(failures(&[1, 2, 3, 4], 9), ["not every minute has its marker"]);
        assert_eq!(failures(&[1, 2, 4, 5, 6], 9), ["not every minute has its marker"]);
    }

    #[test]
    fn a_run_with_a_table_fails_unless_it_is_exact_and_both_engines_maintained_it() {
        let failures = |spoil: fn(&mut Foreign, &mut Commits, &mut Contents)| {
            let once = || Attempts { done: 1, idle: 0, failed: 9 };
            let (mut foreign, mut contents) = (Foreign { compactions: once(), expiries: once() }, Contents::default());
            let mut report = run(5, 0, (0, "other"), 0);
            report.progress.commits = Commits { compactions: 1, expiries: 1, ..Commits::default() };
            spoil(&mut foreign, &mut report.progress.commits, &mut contents);
            report.foreign = Some(foreign);
            report.verdict.as_mut().unwrap().stored = Stored::Table(contents);
            report.failures().join("; ")
        };
        assert_eq!(failures(|_, _, _| {}), "");
        assert!(failures(|spark, _, _| spark.compactions.done = 0).starts_with("0 compactions by Spark"));
        assert!(failures(|spark, _, _| spark.expiries.done = 0).starts_with("0 expiries by Spark"));
        assert!(failures(|_, own, _| own.compactions = 0).starts_with("0 compactions by the workers"));
        assert_eq!(failures(|_, _, table| table.tally.lost.push(7)), "the table is not exact");
        assert_eq!(failures(|_, _, table| table.tally.twice.push(7)), "the table is not exact");
        assert_eq!(failures(|_, _, table| table.spark_rows = 1), "the table is not exact");
    }

    #[test]
    fn a_run_fails_if_it_broke_off_or_offsets_were_passed_over() {
        let mut report = run(5, 0, (0, "other"), 0);
        report.verdict.as_mut().unwrap().verify_said = "no findings, but 3 offsets were passed over".to_owned();
        assert_eq!(report.failures().len(), 1);
        report.verdict = None;
        assert!(report.to_string().contains("FAILED: the run broke off"));
    }
}
