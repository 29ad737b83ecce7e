//! The types that the spec gives to fields, which their JSON does not show.

use std::collections::HashMap;

use s3sink_api::S3SinkSpec;
use s3sink_api::layout::{Step, parse_path};
use s3sink_api::spec::RecordPart;

/// By dotted path, with `[]` for the elements of an array.
pub fn types(spec: &S3SinkSpec) -> HashMap<String, String> {
    let dotted = |path: &str| parse_path(path).map_or_else(|_| path.into(), |steps| steps.join("."));
    let mut types = HashMap::<String, String>::new();
    let rename = |types: &mut HashMap<String, String>, from: &str, to: String| {
        if let Some(moved) = types.remove(&dotted(from)) {
            types.insert(to, moved);
        }
    };
    for transform in &spec.transforms {
        let Ok(step) = transform.step() else { continue };
        let is_for_all = transform.when.is_none();
        match step {
            Step::Filter { .. } | Step::Drop(_) | Step::Keep(_) => {}
            Step::Cast(cast) if is_for_all => drop(types.insert(dotted(&cast.path), cast.r#type.clone())),
            Step::Cast(cast) => drop(types.remove(&dotted(&cast.path))),
            Step::Mask(mask) => drop(types.remove(&dotted(&mask.path))),
            Step::Hash(hash) => drop(types.remove(&dotted(&hash.path))),
            Step::Add(added) if is_for_all && added.from == Some(RecordPart::Timestamp) => {
                types.insert(added.name.clone(), "timestamp".into());
            }
            Step::Add(added) => drop(types.remove(&added.name)),
            Step::Rename(moved) => rename(&mut types, &moved.from, dotted(&moved.to)),
            Step::Flatten(flatten) => {
                let delimiter = flatten.delimiter.as_deref().unwrap_or("_");
                types = types.into_iter().map(|(path, it)| (path.replace('.', delimiter), it)).collect();
            }
            Step::Debezium(_) | Step::Extract(_) | Step::Hoist(_) => types.clear(),
        }
    }
    for moved in spec.output.fields.iter().flat_map(|edits| &edits.rename) {
        rename(&mut types, &moved.from, dotted(&moved.to));
    }
    types
}
