//! The part of a pass that keeps the workers' PodDisruptionBudget.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::DeleteParams;
use kube::core::{Selector, SelectorExt};
use kube::{Api, ResourceExt};
use s3sink_api::S3Sink;
use s3sink_api::workload::{SINK_LABEL, deployment_name};
use serde_json::json;

use super::Pass;
use crate::health::Cause;
use crate::{apply, build};

impl Pass<'_> {
    /// Returns why the workers have no budget, if that is not as the sink wants it. They run either way.
    pub(super) async fn keep_budget(&self, sink: &S3Sink) -> kube::Result<Option<Cause>> {
        if !self.context.watches_budgets {
            let message = "The operator may not list PodDisruptionBudgets. Update its roles, and restart it.";
            return Ok(build::disruption_budget(sink).map(|_| Cause::new("BudgetRefused", message)));
        }
        let (name, labels) = (deployment_name(&sink.name_any()), build::pod_labels(sink));
        let selects_workers = |budget: &PodDisruptionBudget| {
            let selector = budget.spec.as_ref().and_then(|spec| Selector::try_from(spec.selector.clone()?).ok());
            selector.is_some_and(|selector| selector.matches(&labels))
        };
        let is_namesake = |budget: &PodDisruptionBudget| budget.metadata.name.as_ref() == Some(&name);
        let is_own = |budget: &PodDisruptionBudget| {
            is_namesake(budget) && budget.labels().get(SINK_LABEL) == sink.metadata.name.as_ref()
        };
        let budgets = self.context.caches.budgets.state_filter(|budget| {
            budget.metadata.namespace == sink.metadata.namespace && (is_namesake(budget) || selects_workers(budget))
        });
        let (own, others): (Vec<_>, Vec<_>) = budgets.iter().partition(|budget| is_own(budget));
        // Kubernetes evicts no pod that two budgets select.
        let desired = build::disruption_budget(sink).filter(|_| !others.iter().any(|other| selects_workers(other)));

        let api: Api<PodDisruptionBudget> = Api::namespaced(self.context.client.clone(), sink.namespace_or_default());
        let written = match (own.first(), desired) {
            (_, Some(_)) if !others.is_empty() => {
                let message = format!("The PodDisruptionBudget {name} is not this sink's. Delete it, or rename it.");
                return Ok(Some(Cause::new("BudgetNameTaken", message)));
            }
            (Some(own), Some(desired)) if apply::contains(&json!(own), &json!(desired)) => return Ok(None),
            (_, Some(desired)) => apply::child(&api, &desired).await.map(drop),
            (Some(_), None) => api.delete(&name, &DeleteParams::default()).await.map(drop),
            (None, None) => return Ok(None),
        };
        match written {
            Ok(()) => self.context.metrics.count_write("PodDisruptionBudget"),
            Err(kube::Error::Api(refusal)) if matches!(refusal.code, 400 | 403 | 422) => {
                let fix = "Mend that, or set spec.pod.disruptionBudget.enabled to false.";
                let message =
                    format!("Kubernetes refuses the workers' PodDisruptionBudget: {}. {fix}", refusal.message);
                return Ok(Some(Cause::new("BudgetRefused", message)));
            }
            Err(kube::Error::Api(refusal)) if refusal.is_not_found() => {}
            Err(error) => return Err(error),
        }
        Ok(None)
    }
}
