//! Logging in to Kafka and the store, and what a worker says when it cannot.

mod aws;
pub mod broker;
mod kafka;
mod kafka_refusals;
mod msk;
mod oauth;
mod store;
mod token_service;

use s3sink_tests::{Worker, wait};
use serde_json::{Value, json};

pub fn secret(name: &str, key: &str) -> Value {
    json!({"name": name, "key": key})
}

/// Waits for a problem with this reason whose message has all of `words`.
#[track_caller]
fn wait_told(worker: &Worker, reason: &str, words: &[&str]) -> String {
    wait::until_ok(&format!("{reason} with {words:?}"), || {
        let status = worker.status();
        let told = status.problem(reason).filter(|problem| words.iter().all(|word| problem.message.contains(word)));
        told.map(|problem| problem.message.clone()).ok_or(format!("{:?}", status.problems))
    })
}

#[track_caller]
pub fn assert_keeps_secret(worker: &Worker, value: &str) {
    for (place, text) in [("log", worker.log()), ("status", worker.get("/status").1)] {
        assert!(!text.contains(value), "a secret is in the {place}: {text}");
    }
}
