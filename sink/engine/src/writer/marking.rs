//! Which period is next to get its marker, and what an entry says of that.

use s3sink_format::Periods;
use s3sink_ledger::{Marking, Standing};

use super::Ledger;
use crate::batch::Batch;
use crate::context::Context;
use crate::settings::Settings;

/// Runs of earlier periods. Only records with wild times make many.
const MOST_RUNS: usize = 1_000;

/// The key of the next marker and the end of its period, if that is complete.
/// The topic had no more than so many `partitions` at `counted_ms`.
pub(crate) fn due(ledger: &Ledger, (counted_ms, partitions): (i64, i32), settings: &Settings) -> Option<(String, i64)> {
    let (grace_ms, head) = (settings.marker_grace_ms?, ledger.head.as_ref()?);
    let marking = without_marked(head.marking.as_ref()?, ledger.news.marked_ms);
    let time_ms = marking.earlier.first().map_or(marking.next_ms, |&(from_ms, _)| from_ms);
    let end_ms = settings.periods().end_ms(time_ms)?;
    let is_complete = end_ms.saturating_add(grace_ms) <= head.watermark_ms(partitions)?.min(counted_ms);
    Some((settings.periods().marker_key(&ledger.name.topic, time_ms).filter(|_| is_complete)?, end_ms))
}

/// Whether the worker knows something that the head must say before the next marker, or to save writing one again.
pub(crate) fn is_head_behind(ledger: &Ledger, settings: &Settings) -> bool {
    let (Some(grace_ms), Some(head)) = (settings.marker_grace_ms, &ledger.head) else { return false };
    let Some(marking) = &head.marking else { return true };
    let has_passed_a_period = |(partition, &through_ms): (&i32, &i64)| {
        let Some(position) = head.positions.get(partition) else { return false };
        position.through_ms.is_none_or(|stated_ms| {
            let next_end_ms = || settings.periods().end_ms(stated_ms.saturating_sub(grace_ms));
            stated_ms < through_ms && next_end_ms().is_some_and(|end_ms| end_ms.saturating_add(grace_ms) <= through_ms)
        })
    };
    without_marked(marking, ledger.news.marked_ms) != *marking || ledger.news.through_ms.iter().any(has_passed_a_period)
}

/// Brings an entry's marking up to date for its batch. Returns how many of the batch's records are late.
pub(super) fn note_periods(standing: &mut Standing, batch: &Batch, ledger: &Ledger, context: &Context) -> u64 {
    let Some(grace_ms) = context.settings.marker_grace_ms.filter(|_| ledger.is_shared()) else { return 0 };
    let first = Marking { next_ms: context.now.wall_ms, earlier: Vec::new() };
    let mut marking = without_marked(standing.marking.as_ref().unwrap_or(&first), ledger.news.marked_ms);
    // Before markers were turned on, nothing was promised of any period.
    let head = ledger.head.as_ref().filter(|head| head.marking.is_some());
    let watermark_ms = head.and_then(|head| head.watermark_ms(head.positions.len() as i32));
    let (periods, mut late_records) = (context.settings.periods(), 0);
    for (time_ms, records) in batch.buffer.iter().flat_map(|buffer| buffer.object_times()) {
        let time_ms = if periods.go_by_wall_clock() { batch.clock_ms } else { time_ms };
        match periods.end_ms(time_ms) {
            Some(end_ms) if Some(end_ms.saturating_add(grace_ms)) <= watermark_ms => late_records += records,
            Some(end_ms) if end_ms <= marking.next_ms => marking.earlier.push((time_ms, end_ms)),
            _ => {}
        }
    }
    join_runs(&mut marking.earlier, periods);
    if marking.earlier.len() > MOST_RUNS {
        let runs = marking.earlier.drain(..marking.earlier.len() - MOST_RUNS).count();
        tracing::warn!(topic = %ledger.name, runs, "the backlog's times are too scattered; its oldest periods get no markers");
    }
    standing.marking = Some(marking);
    late_records
}

fn without_marked(marking: &Marking, marked_ms: Option<i64>) -> Marking {
    let marked_ms = marked_ms.unwrap_or(i64::MIN);
    let rest = |&(from_ms, to_ms): &(i64, i64)| (to_ms > marked_ms).then_some((from_ms.max(marked_ms), to_ms));
    Marking { next_ms: marking.next_ms.max(marked_ms), earlier: marking.earlier.iter().filter_map(rest).collect() }
}

/// Makes one of the runs that have no period between them.
fn join_runs(runs: &mut Vec<(i64, i64)>, periods: Periods<'_>) {
    runs.sort_unstable();
    runs.dedup_by(|&mut (from_ms, to_ms), (_, earlier_to_ms)| {
        let joins = from_ms <= *earlier_to_ms || periods.end_ms(*earlier_to_ms).is_some_and(|end_ms| from_ms < end_ms);
        if joins {
            *earlier_to_ms = to_ms.max(*earlier_to_ms);
        }
        joins
    });
}
