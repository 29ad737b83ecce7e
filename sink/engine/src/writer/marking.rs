//! Which period is next to get its marker, and what an entry says of that.

use std::ops::Range;

use s3sink_ledger::{Marking, Standing};

use super::Ledger;
use crate::batch::Batch;
use crate::context::Context;
use crate::settings::Settings;

/// The key of the next marker and the end of its period, if that is complete.
pub(crate) fn due(ledger: &Ledger, watermark_ms: i64, settings: &Settings) -> Option<(String, i64)> {
    let (grace_ms, Marking { next_ms, .. }) = (settings.marker_grace_ms?, known(ledger)?);
    let end_ms = settings
        .periods(&ledger.name.topic)
        .end_ms(next_ms)
        .filter(|end_ms| end_ms.saturating_add(grace_ms) <= watermark_ms)?;
    Some((settings.periods(&ledger.name.topic).marker_key(next_ms)?, end_ms))
}

/// The part of [`Marking::earlier_ms`] that is complete, once all from before markers were turned on is stored.
pub(crate) fn due_earlier(ledger: &Ledger, watermark_ms: i64, settings: &Settings) -> Option<Range<i64>> {
    let Range { start, end } = known(ledger)?.earlier_ms.filter(|earlier| earlier.end <= watermark_ms)?;
    let complete_ms = watermark_ms.saturating_sub(settings.marker_grace_ms?);
    let has_period =
        |from_ms, to_ms| settings.periods(&ledger.name.topic).end_ms(from_ms).is_some_and(|end_ms| end_ms <= to_ms);
    if has_period(complete_ms, end) {
        has_period(start, complete_ms).then_some(start..complete_ms)
    } else {
        Some(start..end)
    }
}

/// Whether the worker knows something that the head must say before the next marker, or to save writing one again.
pub(crate) fn is_head_behind(ledger: &Ledger, settings: &Settings) -> bool {
    let (Some(grace_ms), Some(head)) = (settings.marker_grace_ms, &ledger.head) else { return false };
    let Some(marking) = &head.marking else { return true };
    let turned_on_ms = marking.earlier_ms.as_ref().map(|earlier| earlier.end);
    let has_passed_a_due_time = |(partition, &through_ms): (&i32, &i64)| {
        let Some(position) = head.positions.get(partition) else { return false };
        position.through_ms.is_none_or(|stated_ms| {
            let next_end_ms = || settings.periods(&ledger.name.topic).end_ms(stated_ms.saturating_sub(grace_ms));
            let is_passed = |due_ms: i64| stated_ms < due_ms && due_ms <= through_ms;
            turned_on_ms.is_some_and(is_passed)
                || (stated_ms < through_ms
                    && next_end_ms().is_some_and(|end_ms| is_passed(end_ms.saturating_add(grace_ms))))
        })
    };
    without_marked(marking, ledger) != *marking || ledger.news.through_ms.iter().any(has_passed_a_due_time)
}

/// Brings an entry's marking up to date. Returns how many of its batch's records are late.
pub(super) fn note_periods(standing: &mut Standing, batch: &Batch, ledger: &Ledger, context: &Context) -> u64 {
    let Some(grace_ms) = context.settings.marker_grace_ms.filter(|_| ledger.is_shared()) else { return 0 };
    let first = Marking { next_ms: context.now.wall_ms, earlier_ms: Some(0..context.now.wall_ms) };
    standing.marking = Some(without_marked(standing.marking.as_ref().unwrap_or(&first), ledger));

    // Before markers were turned on, nothing was promised of any period.
    let head = ledger.head.as_ref().filter(|head| head.marking.is_some());
    let watermark_ms = head.and_then(|head| head.watermark_ms(head.positions.len() as i32));
    let periods = context.settings.periods(&ledger.name.topic);
    let is_late = |&(time_ms, _): &(i64, u64)| {
        let end_ms = periods.end_ms(if periods.go_by_wall_clock() { batch.clock_ms } else { time_ms });
        end_ms.is_some_and(|end_ms| Some(end_ms.saturating_add(grace_ms)) <= watermark_ms)
    };
    batch.buffer.iter().flat_map(|buffer| buffer.object_times()).filter(is_late).map(|(_, records)| records).sum()
}

fn known(ledger: &Ledger) -> Option<Marking> {
    Some(without_marked(ledger.head.as_ref()?.marking.as_ref()?, ledger))
}

fn without_marked(marking: &Marking, Ledger { news, .. }: &Ledger) -> Marking {
    let rest = |earlier: &Range<i64>| earlier.start.max(news.earlier_marked_ms)..earlier.end;
    Marking {
        next_ms: marking.next_ms.max(news.marked_ms),
        earlier_ms: marking.earlier_ms.as_ref().map(rest).filter(|rest| !rest.is_empty()),
    }
}
