//! Feeds the autoscaler with what was observed, and carries its state from pass to pass.

use std::time::Duration;

use jiff::Timestamp;
use s3sink_api::S3SinkSpec;
use s3sink_api::autoscale::memory::{self, Resize};
use s3sink_api::autoscale::{self, Change, Load, Situation, State};
use s3sink_api::sizing::Extent;
use s3sink_api::status::PlanStatus;

use crate::observe::{self, Worker};

/// Reports come this often.
pub const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Scaler {
    state: Option<State>,
    /// Decided, but not yet written to the Deployment.
    unannounced: Option<Change>,
    memory: Option<memory::State>,
    unannounced_resize: Option<String>,
}

impl Scaler {
    /// The plan with the task count that load calls for. An operator with no memory goes on from `running` tasks.
    pub fn resize(
        &mut self,
        spec: &S3SinkSpec,
        extent: Option<Extent>,
        running: Option<i32>,
        workers: &[Worker],
        now: Timestamp,
    ) -> PlanStatus {
        let plan = PlanStatus::for_extent(spec, extent);
        let Some(settings) = spec.sizing.autoscale else {
            *self = Self::default();
            return plan;
        };
        let load = observe::whole_reports(workers).and_then(|reports| Load::of(&reports));
        let situation = Situation {
            settings,
            min_tasks: spec.sizing.min_tasks,
            max_tasks: spec.sizing.max_tasks(),
            partitions: extent.and_then(|extent| extent.partitions.get().try_into().ok()),
            load: load.as_ref().filter(|_| !spec.suspend),
            now,
        };
        let (state, change) =
            autoscale::decide(self.state.unwrap_or(State::at(running.unwrap_or(plan.tasks))), &situation);
        self.state = Some(state);
        self.unannounced = change.or(self.unannounced.take());
        plan.shared_among(state.tasks, spec, extent)
    }

    /// Gives the plan the limit that measurements call for. An operator with no memory goes on from `stored`.
    /// Returns the last change, which the Deployment is to keep.
    pub fn set_memory(
        &mut self,
        plan: &mut PlanStatus,
        spec: &S3SinkSpec,
        stored: Option<Resize>,
        workers: &[Worker],
        now: Timestamp,
    ) -> Option<Resize> {
        spec.sizing.autoscale?;
        let state = self.memory.get_or_insert(memory::State::after(stored));
        let why = observe::whole_reports(workers).and_then(|reports| state.consider(&spec.sizing, &reports, now));
        self.unannounced_resize = why.or(self.unannounced_resize.take());
        plan.memory_limit = state.limit(&spec.sizing);
        state.last
    }

    pub fn is_on(&self) -> bool {
        self.state.is_some()
    }

    /// To be called once the Deployment has the limit.
    pub fn take_resize(&mut self) -> Option<String> {
        self.unannounced_resize.take()
    }

    /// To be called once the Deployment has the count.
    pub fn take_change(&mut self) -> Option<Change> {
        self.unannounced.take()
    }
}

#[cfg(test)]
mod tests {
    use std::num::NonZeroU32;

    use serde_json::json;

    use super::*;
    use crate::status::events;
    use crate::testing::{at, reporting, sink};

    #[test]
    fn a_new_operator_keeps_the_count_and_no_count_changes_the_limit() {
        let spec = sink(json!({"sizing": {"autoscale": {}, "maxTasks": 6}})).spec;
        let resize = |running| {
            let mut scaler = Scaler::default();
            let plan = scaler.resize(&spec, NonZeroU32::new(12).map(Extent::from), running, &[], at(0));
            (
                plan.tasks,
                plan.memory_limit.to_string(),
                scaler.take_change().map(|change| events::scaled(change).reason),
            )
        };
        assert_eq!(resize(None), (1, "256Mi".to_owned(), None));
        assert_eq!(resize(Some(4)), (4, "256Mi".to_owned(), None));
        assert_eq!(resize(Some(9)), (6, "256Mi".to_owned(), Some("ScaledDown".to_owned())));
    }

    #[test]
    fn a_stall_moves_the_count_neither_up_nor_down() {
        let spec = sink(json!({"sizing": {"autoscale": {}, "maxTasks": 6}})).spec;
        let tasks_after_an_hour = |busy: f64, unread: i64, problems: &[&str]| {
            let load = json!({"bytesPerOffset": 1000});
            let partition = json!({"stored": 0, "read": 0, "logStart": 0, "logEnd": unread, "load": load});
            let worker = reporting(json!({
                "topics": {"orders": {"partitions": 12}},
                "partitions": vec![partition; 6],
                "problems": Vec::from_iter(problems.iter().map(|reason| json!({"reason": reason}))),
                "load": {"busy": busy, "bytesPerSecond": 1000},
            }));
            let (mut scaler, workers) = (Scaler::default(), [worker.clone(), worker]);
            let resize = |second| {
                scaler.resize(&spec, NonZeroU32::new(12).map(Extent::from), Some(2), &workers, at(second)).tasks
            };
            Vec::from_iter((0..3_600).step_by(5).map(resize)).pop()
        };
        assert_eq!(tasks_after_an_hour(1.0, 1 << 20, &[]), Some(6));
        assert_eq!(tasks_after_an_hour(1.0, 1 << 20, &["NoProgress"]), Some(2));
        assert_eq!(tasks_after_an_hour(0.01, 0, &[]), Some(1));
        assert_eq!(tasks_after_an_hour(0.01, 0, &["NoProgress"]), Some(2));
    }
}
