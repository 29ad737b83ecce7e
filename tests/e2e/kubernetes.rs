//! Tests that need the lab's node. Without root, `make test` leaves this module out and says so.

mod admission;
mod advice;
mod autoscale;
mod day_two;
mod failures;
mod gitops;
mod helm;
mod iceberg;
mod main_job;
mod memory;
mod migration;
mod monitoring;
mod platform;
mod quotas;
mod rebalancing;
mod release;
mod right_size;
mod rotation;
mod scale;
mod seeing;
mod support;
mod topic_scope;
