//! Staying inside the memory budget: spill, then close early. Collecting pauses by itself while the budget is spent.

use std::cmp::Reverse;

use crate::batch::{Batch, Stage};
use crate::budget::{Backlog, Budget};
use crate::chain::Chain;
use crate::flush::FlushReason;
use crate::replay::Replay;
use crate::time::Instant;

/// Whose batch gives up its memory first. Replays go last, since they cannot close early.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Ingest,
    /// It is dropped, and starts again later.
    Replay,
    /// It starts again with fewer objects.
    LeadReplay,
    /// It cannot be made smaller.
    SmallestLeadReplay,
}

/// Above seven eighths of the budget, marks batches until what they will free leaves five eighths.
///
/// If uploads alone will make room, collecting waits for them. A spill would cost a trip to the disk and back, only to
/// read ahead records that would then wait too.
pub(super) fn relieve(chains: &mut [Chain], budget: &mut Budget, now: Instant) {
    let batches = || chains.iter().flat_map(Chain::batches);
    budget.batch_bytes = batches().map(Batch::memory_bytes).sum();
    budget.backlog =
        batches().filter(|batch| batch.permit.is_some()).fold(Backlog::default(), |sum, batch| sum + batch.backlog());
    let (high_bytes, low_bytes) = (budget.allowed_bytes / 8 * 7, budget.allowed_bytes / 8 * 5);
    let is_short = budget.held_bytes() > high_bytes;
    let leaving_bytes = || batches().map(|batch| batch.leaving_bytes(now)).sum::<usize>();
    // Past the budget, as when that has just shrunk, the memory is needed sooner than a store may answer.
    budget.is_waiting_for_store =
        is_short && budget.held_bytes() <= budget.allowed_bytes && budget.batch_bytes <= high_bytes + leaving_bytes();
    if !is_short || budget.is_waiting_for_store {
        return;
    }

    let mut batches = Vec::from_iter(chains.iter_mut().flat_map(|chain| chain.batches_mut(priority)));
    let can_spill = now >= budget.spool_rests_until;
    let mut excess_bytes = budget.held_bytes() - low_bytes;
    batches.sort_by_key(|(batch, _)| Reverse((batch.wants_spill, batch.summary.footprint.spillable_bytes)));
    for (batch, _) in &mut batches {
        batch.wants_spill = can_spill && excess_bytes > 0 && batch.summary.footprint.spillable_bytes > 0;
        excess_bytes = excess_bytes.saturating_sub(batch.summary.footprint.spillable_bytes);
    }

    // Closed batches free their memory by themselves, so only the open ones count from here on.
    batches.retain(|(batch, _)| batch.stage == Stage::Collecting && batch.closing.is_none());
    let lasting_bytes =
        |batch: &Batch| if can_spill { batch.summary.footprint.fixed_bytes } else { batch.memory_bytes() };
    let mut open_bytes: usize = batches.iter().map(|(batch, _)| lasting_bytes(batch)).sum();
    batches.sort_by_key(|(batch, priority)| (*priority, Reverse(batch.memory_bytes() + batch.summary.spooled_bytes)));
    for (batch, priority) in batches {
        if open_bytes <= low_bytes || priority == Priority::SmallestLeadReplay {
            break;
        }
        open_bytes -= lasting_bytes(batch);
        batch.closing = Some(FlushReason::Memory);
    }
}

fn priority(replay: Option<&Replay>) -> Priority {
    match replay {
        Some(replay) if replay.needs_its_memory() => Priority::SmallestLeadReplay,
        Some(replay) if replay.is_lead() => Priority::LeadReplay,
        Some(_) => Priority::Replay,
        None => Priority::Ingest,
    }
}
