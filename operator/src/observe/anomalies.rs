//! The dead letters, skipped records and undeclared fields of a sink's workers, kept beyond each worker's end.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use s3sink_api::advice::ANOMALY_SHOWN_FOR;
use s3sink_api::report::Totals;

use super::worker::{Worker, container};

/// By the id of the worker's container.
#[derive(Clone, Debug, Default)]
pub struct AnomalyLog(BTreeMap<String, Totals>);

impl AnomalyLog {
    /// Takes in the workers' reports, and forgets those that have ended and have nothing recent to tell.
    pub fn note_reports(&mut self, workers: &[Worker], now: Timestamp) {
        for worker in workers {
            let report = worker.summary().and_then(|summary| summary.measurements.report.as_ref());
            self.note(worker.container_id.as_ref(), report.and_then(|report| report.totals.of_anomalies()));
        }
        let oldest = now.checked_sub(ANOMALY_SHOWN_FOR).ok();
        self.0.retain(|id, totals| {
            totals.anomalies.last_at() > oldest || workers.iter().any(|it| it.container_id.as_ref() == Some(id))
        });
    }

    /// Takes in the termination messages, which alone tell of a worker's last flush.
    pub fn note_ends(&mut self, pod: &Pod) {
        let states = container(pod).into_iter().flat_map(|container| [&container.state, &container.last_state]);
        for ended in states.filter_map(|state| state.as_ref()?.terminated.as_ref()) {
            self.note(ended.container_id.as_ref(), ended.message.as_deref().and_then(Totals::from_termination_message));
        }
    }

    pub fn totals(&self) -> impl Iterator<Item = &Totals> {
        self.0.values()
    }

    /// A report may be seen after the termination message that followed it.
    fn note(&mut self, id: Option<&String>, totals: Option<Totals>) {
        if let Some((id, totals)) = id.zip(totals)
            && self.0.get(id).is_none_or(|known| known.anomalies.last_at() <= totals.anomalies.last_at())
        {
            self.0.insert(id.clone(), totals);
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{at, reporting};

    #[test]
    fn each_worker_counts_once_with_its_last_word_until_that_is_an_hour_old() {
        let totals =
            |count: u64, second| json!({"deadLetters": count, "anomalies": {"deadLetters": {"lastAt": at(second)}}});
        let worker = |id: &str, totals| Worker {
            container_id: Some(id.into()),
            ..reporting(json!({"totals": totals, "load": {}}))
        };
        let ended = json!({"terminated": {"containerID": "a", "exitCode": 0, "message": totals(5, 10).to_string()}});
        let pod = json!({"metadata": {}, "status": {"containerStatuses": [{"name": "worker", "state": ended}]}});
        let (workers, mut log) = ([worker("a", totals(2, 0)), worker("b", totals(1, 0))], AnomalyLog::default());
        log.note_reports(&workers, at(1));
        log.note_ends(&serde_json::from_value(pod).unwrap());
        for (running, second, count) in [(&workers[..], 11, 6), (&workers[1..], 3_609, 6), (&workers[1..], 3_610, 1)] {
            log.note_reports(running, at(second));
            assert_eq!(log.totals().map(|totals| totals.dead_letters).sum::<u64>(), count, "at {second}");
        }
    }
}
