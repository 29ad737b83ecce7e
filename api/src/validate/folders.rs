//! That records cannot land among the ledger or the dead letters, and that a marker speaks for one topic.

use std::collections::BTreeMap;

use super::{FOLDER_RULE, ValidationError, is_folder};
use crate::S3SinkSpec;
use crate::layout::{Folder, Layout, Rewriting};

/// For a layout that is valid.
pub(super) fn check(spec: &S3SinkSpec, layout: &Layout, found: &mut ValidationError) {
    let data = if spec.s3.prefix.is_empty() { String::new() } else { format!("{}/", spec.s3.prefix) };
    let mut reserved = vec![("spec.s3.statePrefix", spec.s3.state_prefix())];
    if let Some(prefix) = spec.errors.dead_letters.as_ref().and_then(|letters| letters.prefix.clone()) {
        let field = "spec.errors.deadLetters.prefix";
        found.require(is_folder(&prefix), field, FOLDER_RULE);
        let is_read = |topic: &str| spec.kafka.topic_matcher().is_ok_and(|matcher| matcher.matches(topic));
        let is_a_topics = prefix.strip_prefix(&data).and_then(|inner| inner.split('/').next()).is_some_and(is_read);
        found.require(
            prefix != spec.s3.prefix
                && !is_a_topics
                && !format!("{prefix}/").starts_with(&format!("{}/", spec.s3.state_prefix())),
            field,
            "would put dead letters among the data or the ledger; choose another folder or leave it out",
        );
        reserved.push((field, prefix));
    }
    let Some(Folder::Topic { pattern, to }) = layout.folders.iter().find(|it| matches!(it, Folder::Topic { .. }))
    else {
        return;
    };
    for (field, folder) in reserved {
        found.require(
            folder.strip_prefix(&data).is_none_or(|inner| inner.starts_with('_')),
            field,
            "with a topic folder in partitionBy, records could land in it; put it outside s3.prefix, or begin it with _",
        );
    }
    let Ok(rewriting) = Rewriting::new(pattern.as_deref(), to.as_deref()) else { return };
    if spec.markers.is_none() || to.is_none() {
        return;
    }
    let problem = "so one topic's marker would speak for another's records";
    found.require(
        spec.kafka.topic_pattern.is_none(),
        "spec.markers",
        format_args!("topics that match topicPattern may share a folder, {problem}; list them in kafka.topics"),
    );
    let mut owners = BTreeMap::new();
    for topic in &spec.kafka.topics {
        if let Some(other) = owners.insert(rewriting.apply(topic), topic).filter(|other| *other != topic) {
            return found
                .add("spec.markers", format_args!("{other} and {topic} share a folder, {problem}; give each its own"));
        }
    }
}
