//! Records that the sink goes on without, or without a part of.

use std::time::Duration;

use super::{Evidence, Verdict};
use crate::autoscale::has_lasted;
use crate::report::{Tally, Totals};

pub const ANOMALY_SHOWN_FOR: Duration = Duration::from_secs(3_600);
const CAUSES_NAMED: usize = 3;
const FIELDS_NAMED: usize = 10;

pub(super) fn dead_letters(evidence: &Evidence<'_>) -> Option<Verdict> {
    judge(
        evidence,
        |totals| (totals.dead_letters, &totals.anomalies.dead_letters),
        |records, tally| {
            let folder = evidence.spec.dead_letter_prefix();
            format!("Dead letters of recent workers: at least {records}. They are under {folder}/. {}", causes(tally))
        },
    )
}

pub(super) fn skipped_records(evidence: &Evidence<'_>) -> Option<Verdict> {
    judge(
        evidence,
        |totals| (totals.records_skipped, &totals.anomalies.skipped),
        |records, tally| {
            let fix = "To keep them, set errors.onBadRecord to DeadLetter.";
            format!("Bad records that recent workers skipped: at least {records}. {fix} {}", causes(tally))
        },
    )
}

pub(super) fn undeclared_fields(evidence: &Evidence<'_>) -> Option<Verdict> {
    fn read(totals: &Totals) -> (u64, &Tally) {
        (totals.records_with_undeclared_fields, &totals.anomalies.undeclared_fields)
    }
    judge(evidence, read, |records, tally| {
        let names: Vec<_> = tally.commonest(FIELDS_NAMED).iter().map(|(name, _)| format!("{name:?}")).collect();
        if let Some(rest) = &evidence.spec.output.rest_column {
            return format!(
                "Records that recent workers stored with fields in the column {rest:?}: at least {records}. Those are \
                 not declared, or did not fit their columns; see output.columns. The commonest: {}.",
                names.join(", ")
            );
        }
        let place = if evidence.spec.output.columns.is_empty() { "the schema" } else { "output.columns" };
        format!(
            "Records that recent workers stored without some of their fields: at least {records}. To keep the fields, \
             declare them in {place}. The commonest: {}.",
            names.join(", ")
        )
    })
}

fn judge(
    evidence: &Evidence<'_>,
    read: fn(&Totals) -> (u64, &Tally),
    message: impl FnOnce(u64, &Tally) -> String,
) -> Option<Verdict> {
    let (mut records, mut tally) = (0_u64, Tally::default());
    for (count, part) in evidence.totals.iter().map(|totals| read(totals)) {
        records = records.saturating_add(count);
        tally.add(part);
    }
    let is_recent = tally.last_at.is_some_and(|at| !has_lasted(at, ANOMALY_SHOWN_FOR, evidence.now));
    if is_recent {
        Some(Verdict::Holds(message(records, &tally)))
    } else {
        evidence.reports.first().map(|_| Verdict::Clear)
    }
}

fn causes(tally: &Tally) -> String {
    let causes = tally.commonest(CAUSES_NAMED);
    let causes: Vec<_> = causes.iter().map(|(cause, count)| format!("{count} × {cause}")).collect();
    format!("The commonest causes: {}.", causes.join("; "))
}
