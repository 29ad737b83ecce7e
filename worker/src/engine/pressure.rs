//! Staying inside the memory budget: spill, then close early. Collecting pauses by itself while the budget is spent.

use std::cmp::Reverse;

use super::batch::{Batch, Stage};
use super::context::Context;
use super::partition::Partition;
use crate::buffer::FlushReason;

/// The budget for batches, given what the process really occupies.
///
/// No setting bounds the Kafka client or the allocator, so what they take beyond their share comes out of this.
pub(super) fn budget(resident_bytes: usize, context: &Context) -> usize {
    let limits = context.settings.limits();
    let other_bytes = resident_bytes.saturating_sub(context.held_bytes());
    let left_bytes = (limits.memory_bytes / 16 * 13).saturating_sub(other_bytes);
    left_bytes.clamp(limits.buffer_bytes / 4, limits.buffer_bytes)
}

/// Above seven eighths of the budget, marks batches until what they will free leaves five eighths.
///
/// If uploads alone will make room, collecting waits for them. A spill would cost a trip to the disk and back, only to
/// read ahead records that would then wait too.
pub(super) fn relieve(partitions: &mut [Partition], context: &mut Context) {
    let batches = || partitions.iter().filter_map(Partition::run).flat_map(|run| run.batches());
    context.buffered_bytes = batches().map(Batch::memory_bytes).sum();
    let (high_bytes, low_bytes) = (context.budget_bytes / 8 * 7, context.budget_bytes / 8 * 5);
    let is_short = context.held_bytes() > high_bytes;
    let leaving_bytes = || batches().map(|batch| batch.leaving_bytes(context.now.steady_ms)).sum::<usize>();
    // Past the budget, as when that has just shrunk, the memory is needed sooner than a store may answer.
    context.is_waiting_for_store = is_short
        && context.held_bytes() <= context.budget_bytes
        && context.buffered_bytes <= high_bytes + leaving_bytes();
    if !is_short || context.is_waiting_for_store {
        return;
    }

    let mut batches = Vec::new();
    for run in partitions.iter_mut().filter_map(Partition::run_mut) {
        let replay_can_shrink = run.replay.as_ref().map(|replay| replay.can_shrink());
        batches.extend(run.batches_mut().map(|batch| (batch, replay_can_shrink)));
    }
    let can_spill = context.now.steady_ms >= context.spool_rests_until_ms;
    let mut excess_bytes = context.held_bytes() - low_bytes;
    batches.sort_by_key(|(batch, _)| Reverse((batch.wants_spill, batch.summary.footprint.spillable_bytes)));
    for (batch, _) in &mut batches {
        batch.wants_spill = can_spill && excess_bytes > 0 && batch.summary.footprint.spillable_bytes > 0;
        excess_bytes = excess_bytes.saturating_sub(batch.summary.footprint.spillable_bytes);
    }

    // Closed batches free their memory by themselves, so only the open ones count from here on.
    batches.retain(|(batch, _)| matches!(batch.stage, Stage::Collecting) && batch.closing.is_none());
    let lasting_bytes =
        |batch: &Batch| if can_spill { batch.summary.footprint.fixed_bytes } else { batch.memory_bytes() };
    let mut open_bytes: usize = batches.iter().map(|(batch, _)| lasting_bytes(batch)).sum();
    // A replay goes last, since it cannot close early: it starts again with fewer objects.
    batches
        .sort_by_key(|(batch, replay)| (replay.is_some(), Reverse(batch.memory_bytes() + batch.summary.spooled_bytes)));
    for (batch, replay_can_shrink) in batches {
        if open_bytes <= low_bytes {
            break;
        }
        if replay_can_shrink != Some(false) {
            open_bytes -= lasting_bytes(batch);
            batch.closing = Some(FlushReason::Memory);
        }
    }
}
