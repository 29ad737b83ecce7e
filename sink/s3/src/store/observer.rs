//! What the store shows in the worker's status and metrics.

use std::sync::Arc;

use s3sink_api::report::Reason;
use s3sink_ledger::Fault;

pub trait StoreObserver: Send + Sync {
    /// Called for each attempt. `operation` is S3's name for it.
    fn count_request(&self, operation: &str);
    fn count_error(&self, operation: &str, reason: Reason);
    /// The last fault given to the function is shown as a problem, until the function is dropped.
    fn new_problem_slot(self: Arc<Self>) -> Box<dyn FnMut(&Fault) + Send>;
}
