//! Someone who reads each stop's message and does what it says.

use std::collections::BTreeSet;

use s3sink_api::report::Reason;
use s3sink_api::spec::{OnBadRecord, OnOffsetLoss, OnTombstone, StartFrom};

use super::calm::Stopped;
use super::registry::Answer;
use super::sink::GroupOffset;
use super::world::World;

/// After listing records for so many rounds, they change the policy.
const PATIENT_ROUNDS: usize = 2;

impl World {
    pub fn fix(&mut self, stops: Vec<Stopped>, round: usize) {
        let mut edited = BTreeSet::new();
        for stopped in stops {
            tracing::info!(stop = ?stopped.stop, "the user applies the fix");
            if !self.sinks[stopped.sink].is_deleted && self.fix_one(&stopped, round) {
                edited.insert(stopped.sink);
            }
        }
        edited.into_iter().for_each(|sink| self.restart_sink(sink));
    }

    /// Returns whether the sink's workers are replaced for it.
    fn fix_one(&mut self, &Stopped { sink, log, reason, ref stop }: &Stopped, round: usize) -> bool {
        let (partition, offset) = (self.kafka.logs[log].partition.clone(), stop.offset.unwrap_or_default());
        let policies = &mut self.sinks[sink].policies;
        match reason {
            Reason::BadRecord | Reason::ReplayMismatch if self.rare_schema == Answer::Unknown => {
                self.rare_schema = Answer::Schema;
                (0..self.workers.len()).for_each(|index| self.answer_for_registry(index));
                self.saw("a schema restored");
                return false;
            }
            Reason::BadRecord | Reason::Tombstone if round < PATIENT_ROUNDS => {
                policies.skip.push((partition, offset));
                self.saw("a record listed in errors.skip");
            }
            Reason::BadRecord => policies.on_bad_record = OnBadRecord::DeadLetter,
            Reason::Tombstone => policies.on_tombstone = OnTombstone::Skip,
            Reason::OffsetLoss | Reason::ReplayMismatch => {
                policies.on_offset_loss = OnOffsetLoss::Continue;
                self.saw("a loss accepted");
            }
            Reason::LogTruncated => {
                self.regrow(log);
                let offset = self.random.i64(offset..=self.kafka.logs[log].end());
                self.audit.moves.insert((log, offset));
                self.sinks[sink]
                    .offsets
                    .insert(partition, GroupOffset { offset, metadata: String::new(), settles: None });
                self.saw("a reset after a cut");
            }
            Reason::ForeignObject => {
                self.bucket.foreign.retain(|key| !stop.message.contains(key));
                self.saw("a foreign object moved away");
                return false;
            }
            Reason::ForeignLedger => {
                self.delete_sink(1);
                self.saw("a second sink deleted");
                // Only where it had taken a topic first does the other need anything.
                if sink == 1 {
                    return false;
                }
                self.sinks[0].adopts = Some(self.sinks[1].group);
            }
            Reason::NoCommittedOffset => self.sinks[sink].start = StartFrom::Earliest,
            _ => unreachable!("{reason} is no stop that the model causes"),
        }
        true
    }
}
