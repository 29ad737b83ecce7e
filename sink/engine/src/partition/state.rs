//! What a partition is doing.

use s3sink_ledger::Offset;

use crate::ingest::Ingest;
use crate::pipeline::Pipeline;
use crate::recover::Recovery;
use crate::replay::Replay;
use crate::stall::PendingWork;
use crate::time::Instant;

/// Recovery leads to ingest or to a replay. A restart leads from any of those to a rest, or straight to recovery.
pub(crate) enum State {
    Resting { until: Instant },
    Recovering(Box<Recovery>),
    Replaying(Box<Replay>),
    Ingesting(Box<Ingest>),
    Released,
}

impl State {
    pub fn pipeline(&self) -> Option<&Pipeline> {
        match self {
            Self::Replaying(replay) => Some(&replay.pipeline),
            Self::Ingesting(ingest) => Some(&ingest.pipeline),
            Self::Resting { .. } | Self::Recovering(_) | Self::Released => None,
        }
    }

    pub fn pipeline_mut(&mut self) -> Option<&mut Pipeline> {
        match self {
            Self::Replaying(replay) => Some(&mut replay.pipeline),
            Self::Ingesting(ingest) => Some(&mut ingest.pipeline),
            Self::Resting { .. } | Self::Recovering(_) | Self::Released => None,
        }
    }

    /// Everything before this offset is in the bucket.
    pub fn stored(&self) -> Option<Offset> {
        match self {
            Self::Replaying(replay) => Some(replay.start()),
            Self::Ingesting(ingest) => ingest.pipeline.writer.ledger.end(),
            Self::Resting { .. } | Self::Recovering(_) | Self::Released => None,
        }
    }

    /// `None` while there is nothing to do. `heard_at` is when the partition last got an answer.
    pub fn pending_work(&self, heard_at: Instant) -> Option<PendingWork> {
        match self {
            Self::Recovering(_) => Some(PendingWork { doing: "finding its position", since: heard_at }),
            Self::Replaying(replay) => replay.pipeline.pending_work("replaying a batch", heard_at),
            Self::Ingesting(ingest) => ingest.pipeline.pending_work("collecting records", heard_at),
            Self::Resting { .. } | Self::Released => None,
        }
    }
}
