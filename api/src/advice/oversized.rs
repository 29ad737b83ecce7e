//! Workers that reserve far more memory than they use, because the formula plans for the worst case.

use super::{Evidence, Verdict};
use crate::figures::bytes;
use crate::sizing::{FIRST_LIMIT, round_up_to_step};

/// What a worker is advised to have, in times its peak.
const HEADROOM: u64 = 2;

pub(super) fn oversized(evidence: &Evidence<'_>, slack: f64) -> Option<Verdict> {
    let sizing = &evidence.spec.sizing;
    if sizing.autoscale.is_some() {
        return Some(Verdict::Clear);
    }
    evidence.load.as_ref()?;
    // A worker is at its fullest just before its batches close.
    let least_seconds = (2.0 * evidence.spec.flush.interval.duration().as_secs_f64()).clamp(60.0, 3_600.0);
    let has_flushed =
        evidence.reports.iter().all(|it| it.objects.as_ref().is_some_and(|it| it.seconds >= least_seconds));
    let memories = || evidence.reports.iter().map(|report| &report.memory);
    let peak_bytes = memories().map(|it| it.peak_resident_bytes.saturating_add(it.spooled_bytes)).max()?;
    let limit_bytes = memories().map(|memory| memory.limit_bytes).max()?;
    let enough = sizing.bound_memory(round_up_to_step(peak_bytes.saturating_mul(HEADROOM)).max(FIRST_LIMIT));
    if (limit_bytes as f64) < 2.0 * slack * enough.bytes() as f64 {
        return Some(Verdict::Clear);
    }
    let tasks = evidence.reports.len();
    has_flushed.then(|| {
        Verdict::Holds(format!(
            "The workers reserve {} in all, and none has used over {}. To save {}, set sizing.maxMemory to {enough} \
             and sizing.maxTasks to {tasks}. Or set sizing.autoscale to {{}}, and memory follows the need.",
            bytes(limit_bytes as f64 * tasks as f64),
            bytes(peak_bytes as f64),
            bytes((limit_bytes - enough.bytes()) as f64 * tasks as f64),
        ))
    })
}
