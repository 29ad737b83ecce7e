//! What `verify` prints.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{Write, stderr, stdout};
use std::sync::Arc;
use std::time::{Duration, Instant};

use s3sink_ledger::PartitionId;

const MAX_PRINTED_LINES: usize = 1_000;
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Tally {
    /// A partition counts once for each id of its topic, in however many ledgers it is.
    pub partitions: BTreeSet<(PartitionId, Arc<str>)>,
    pub entries: u64,
    pub objects: u64,
    pub records: u64,
    pub compared_records: u64,
    /// Offsets that no object holds and none will.
    pub passed_over: u64,
    /// Offsets that Kafka has beyond the ledgers.
    pub unstored: u64,
    ledgers: usize,
    beginnings: usize,
    begun_ledgers: usize,
    findings: usize,
    notes: usize,
    shown_at: Option<Instant>,
    #[cfg(test)]
    pub lines: Vec<String>,
}

impl Tally {
    pub fn new(ledgers: usize) -> Self {
        Self { ledgers, ..Self::default() }
    }

    pub fn begin_ledger(&mut self, subject: &impl Display) {
        self.begun_ledgers += 1;
        self.show_progress(subject);
    }

    pub fn show_progress(&mut self, subject: &impl Display) {
        if self.shown_at.is_none_or(|at| at.elapsed() >= PROGRESS_EVERY) && !cfg!(test) {
            self.shown_at = Some(Instant::now());
            let Self { begun_ledgers, ledgers, entries, objects, .. } = self;
            let _ = writeln!(
                stderr(),
                "checking {subject} (ledger {begun_ledgers} of {ledgers}); {entries} entries and {objects} objects so far"
            );
        }
    }

    /// Something that should not be so.
    pub fn finding(&mut self, subject: &impl Display, text: impl Display) {
        self.findings += 1;
        self.print_unless_past(self.findings, format_args!("FINDING {subject}: {text}"));
    }

    /// Something that the ledger explains.
    pub fn note(&mut self, subject: &impl Display, text: impl Display) {
        self.notes += 1;
        self.print_unless_past(self.notes, format_args!("note    {subject}: {text}"));
    }

    pub fn beginning(&mut self, subject: &impl Display, text: impl Display) {
        self.beginnings += 1;
        self.print_unless_past(self.beginnings, format_args!("began   {subject}: {text}"));
    }

    pub fn finish(self, is_deep: bool) -> usize {
        let Self { entries, objects, records, findings, compared_records, .. } = self;
        let partitions = self.partitions.len();
        let compared =
            if is_deep { format!(", {compared_records} of them compared with Kafka") } else { String::new() };
        let verdict = match findings {
            0 => "no findings".to_owned(),
            1 => "1 finding".to_owned(),
            2..=MAX_PRINTED_LINES => format!("{findings} findings"),
            _ => format!("{findings} findings, of which {MAX_PRINTED_LINES} are shown"),
        };
        let but = if findings == 0 { "but" } else { "and" };
        let left_out = match (self.passed_over, self.unstored) {
            (0, 0) => String::new(),
            (passed_over, 0) => format!(", {but} {passed_over} offsets were passed over"),
            (0, unstored) => format!(", {but} {unstored} offsets are not stored yet"),
            (passed_over, unstored) => {
                format!(", {but} {passed_over} offsets were passed over and {unstored} are not stored yet")
            }
        };
        let _ = writeln!(
            stdout(),
            "{partitions} partitions, {entries} entries, {objects} objects, {records} records{compared}: {verdict}{left_out}"
        );
        findings
    }

    /// A closed pipe, as after `| head`, must not change the exit code.
    fn print_unless_past(&mut self, count: usize, line: std::fmt::Arguments<'_>) {
        #[cfg(test)]
        self.lines.push(line.to_string());
        if count <= MAX_PRINTED_LINES && !cfg!(test) {
            let _ = writeln!(stdout(), "{line}");
        }
    }
}
