//! Transforms that are valid, but would store or leave out more than their author meant.

use serde_json::Value;

use crate::S3SinkSpec;
use crate::layout::{Clause, Folder, Layout, Pattern, Subject, Test, TimePattern};
use crate::spec::{Condition, Deletes, FieldSource, RecordPart, Transform};

pub(super) fn stored_beside(layout: &Layout) -> Option<String> {
    let names_folder =
        |folder: &Folder| matches!(folder, Folder::Field { from: FieldSource::Key, .. } | Folder::Header { .. });
    let is_stored = layout.stores(RecordPart::Key)
        || layout.stores(RecordPart::Headers)
        || layout.side_files.is_some()
        || layout.folders.iter().any(names_folder);
    (is_stored && layout.transforms.iter().any(Transform::hides)).then(|| {
        "drop, keep, mask and hash change only the value, and this sink also stores keys or headers; check that those hold \
         nothing to hide"
            .to_owned()
    })
}

pub(super) fn slips(spec: &S3SinkSpec, index: usize) -> impl Iterator<Item = String> {
    let (earlier, rest) = spec.transforms.split_at(index);
    let step = &rest[0];
    let filters = step.filter.iter().flat_map(|filter| [&filter.keep, &filter.drop]);
    let in_condition = filters.chain([&step.when]).flatten().find_map(|condition| condition_slip(condition, spec));
    let pattern = step.cast.as_ref().filter(|cast| cast.r#type == "string").and_then(|cast| cast.pattern.as_ref());
    let in_pattern = pattern
        .and_then(|pattern| Some(format!("in {pattern:?}, {}", TimePattern::parse(pattern).ok()?.likely_slip()?)));
    let loses_flag = earlier.iter().any(flags_deletes)
        && step.keep.as_ref().is_some_and(|paths| !paths.iter().any(|path| path.contains("__deleted")));
    let lost_flag = loses_flag.then(|| "keep leaves out __deleted, so a delete looks like a row; list it too".into());
    [in_condition, in_pattern, lost_flag, hidden_only_after(step, &spec.transforms, rest)].into_iter().flatten()
}

fn flags_deletes(step: &Transform) -> bool {
    step.debezium.as_ref().is_some_and(|debezium| debezium.deletes != Some(Deletes::Drop))
}

fn hidden_paths(step: &Transform) -> impl Iterator<Item = &String> {
    let (masked, hashed) = (step.mask.iter().map(|mask| &mask.path), step.hash.iter().map(|hash| &hash.path));
    step.drop.iter().flatten().chain(masked).chain(hashed)
}

fn hidden_only_after(step: &Transform, all: &[Transform], later: &[Transform]) -> Option<String> {
    let is_hidden_before =
        |field: &&str| all.iter().flat_map(hidden_paths).any(|path| path.strip_prefix("before.") == Some(field));
    let field = hidden_paths(step).filter_map(|path| path.strip_prefix("after.")).find(|it| !is_hidden_before(it))?;
    (later.iter().any(flags_deletes))
        .then(|| format!("a delete's row comes from before, so it still has {field:?}; put this step after debezium"))
}

fn condition_slip(condition: &Condition, spec: &S3SinkSpec) -> Option<String> {
    let topics = &spec.kafka.topics;
    match condition.clause().ok()? {
        Clause::All(parts) | Clause::Any(parts) => parts.iter().find_map(|part| condition_slip(part, spec)),
        Clause::Not(inner) => condition_slip(inner, spec),
        Clause::Test(_, Test::OneOf(values)) if values.len() > 1 && values.iter().any(Value::is_boolean) => {
            Some("in has a boolean, which YAML makes of words such as NO, Y and on; put texts in quotes".into())
        }
        Clause::Test(Subject::Topic, Test::OneOf(values)) if !topics.is_empty() => {
            let unread = values.iter().filter_map(Value::as_str).find(|name| !topics.iter().any(|it| it == name))?;
            Some(format!("tests for the topic {unread:?}, which is not in kafka.topics; check its spelling"))
        }
        Clause::Test(Subject::Topic, Test::Matches(text)) if !topics.is_empty() => {
            let pattern = Pattern::new(text).ok()?;
            (topics.iter().all(|topic| pattern.matches(topic) == Some(false))).then(|| {
                format!("{text:?} matches none of kafka.topics; it is a regular expression for the whole name")
            })
        }
        Clause::Test(..) => None,
    }
}
