//! Fixtures for unit tests.

use std::num::NonZeroU32;

use clap::Parser;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{Deployment, DeploymentStatus};
use s3sink_api::S3Sink;
use s3sink_api::status::PlanStatus;
use serde_json::{Value, json};

use crate::annotations::{TEMPLATE_HASH, TOPICS_HASH, template_annotation};
use crate::build;
use crate::observe::{ReportState, ReportSummary, Worker};
use crate::settings::Settings;

pub fn settings(flags: &[&str]) -> Settings {
    #[derive(Parser)]
    #[command(args_override_self = true)]
    struct Flags {
        #[command(flatten)]
        settings: Settings,
    }
    Flags::parse_from(["run", "--worker-image=s3sink:1"].iter().chain(flags)).settings
}

/// The smallest valid sink, with the given fields of its spec replaced.
pub fn sink(fields: Value) -> S3Sink {
    let mut spec =
        json!({"kafka": {"bootstrapServers": ["kafka:9092"], "topics": ["orders"]}, "s3": {"bucket": "lake"}});
    spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let metadata = json!({"name": "orders", "namespace": "shop", "uid": "u1", "generation": 1});
    S3Sink::from_value(json!({"apiVersion": "s3sink.io/v1alpha1", "metadata": metadata, "spec": spec})).unwrap()
}

/// The sink's Deployment once its rollout is over.
pub fn deployment(sink: &S3Sink, partitions: u32, settings: &Settings) -> Deployment {
    let partitions = NonZeroU32::new(partitions);
    let mut deployment =
        build::deployment(sink, &PlanStatus::new(&sink.spec, partitions), partitions, settings).unwrap();
    let replicas = deployment.spec.as_ref().unwrap().replicas;
    deployment.status = Some(DeploymentStatus {
        replicas,
        updated_replicas: replicas,
        available_replicas: replicas,
        ..DeploymentStatus::default()
    });
    deployment
}

/// A healthy worker of the Deployment's current template, ready since `at(0)`.
pub fn worker(deployment: &Deployment) -> Worker {
    Worker {
        name: "w1".to_owned(),
        container_id: None,
        template_hash: template_annotation(deployment, TEMPLATE_HASH).to_owned(),
        topics_hash: template_annotation(deployment, TOPICS_HASH).to_owned(),
        is_running: true,
        is_leaving: false,
        ready_since: Some(at(0)),
        problem: None,
        report_state: ReportState::Answered(ReportSummary {
            partitions: Some(3),
            recovered: 3,
            ..ReportSummary::default()
        }),
    }
}

/// A ready worker that has given this report.
pub fn reporting(report: Value) -> Worker {
    let report_state = ReportState::Answered(ReportSummary::of(serde_json::from_value(report).unwrap()));
    Worker { report_state, ..worker(&deployment(&sink(json!({})), 3, &settings(&[]))) }
}

pub fn at(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap()
}
