//! `InsertField` and `ReplaceField`.

use s3sink_api::spec::{AddedField, RecordPart, Rename};
use serde_json::{Value, json};

use super::options::Options;
use super::path;
use super::topics::{Topics, UNKNOWN_NAMES};

/// Holds a field while two others swap their names.
const SPARE_NAME: &str = "_s3sink_renaming";

pub enum Edit {
    Insert(Vec<AddedField>),
    /// An insertion that differs from one topic to the next.
    Steps(Vec<Value>),
    Replace(Replacement),
}

pub struct Replacement {
    pub included: Vec<String>,
    pub excluded: Vec<String>,
    pub renames: Vec<Rename>,
}

impl Edit {
    pub fn insert(options: &mut Options<'_>, topics: &Topics) -> Option<Self> {
        options.read_null_handling();
        let mut fields = Vec::new();
        for (option, from) in [
            ("topic.field", Some(RecordPart::Topic)),
            ("partition.field", Some(RecordPart::Partition)),
            ("offset.field", Some(RecordPart::Offset)),
            ("timestamp.field", Some(RecordPart::Timestamp)),
            ("static.field", None),
        ] {
            let Some(name) = options.text(option) else { continue };
            // A last ! or ? says whether the field is optional.
            let name = name.strip_suffix(['!', '?']).unwrap_or(&name).to_owned();
            fields.push(AddedField { name, from, value: from.is_none().then(|| options.text_or("static.value", "")) });
        }
        options.accept("static.value");

        let Some(topic) = fields.first().filter(|field| field.from == Some(RecordPart::Topic)) else {
            return Some(Self::Insert(fields));
        };
        if !topics.are_known() {
            return options.refuse("topic.field", UNKNOWN_NAMES);
        }
        let add_name = |(real, name): (&str, &str)| json!({"add": {"name": topic.name, "value": name}, "when": {"topic": {}, "equals": real}});
        let new_names: Vec<_> = topics.renamed().map(add_name).collect();
        if new_names.is_empty() {
            return Some(Self::Insert(fields));
        }
        let mut steps = Self::Insert(fields).steps();
        steps.splice(1..1, new_names);
        Some(Self::Steps(steps))
    }

    pub fn replace(options: &mut Options<'_>) -> Option<Self> {
        options.read_null_handling();
        let [included, excluded] = [("include", "whitelist"), ("exclude", "blacklist")].map(|(new, old)| {
            let (new, old) = (options.list(new), options.list(old));
            if new.is_empty() { old } else { new }
        });
        if !included.is_empty() && included.iter().all(|name| excluded.contains(name)) {
            return options.refuse("type", "excludes every field that it includes, which is not supported");
        }
        let mut renames = Vec::<Rename>::new();
        for pair in options.list("renames") {
            let Some((from, to)) = pair.split_once(':') else {
                return options.refuse("renames", "has a rename that is not old:new");
            };
            renames.retain(|earlier| earlier.from != from.trim());
            renames.push(Rename { from: from.trim().into(), to: to.trim().into() });
        }
        Some(Self::Replace(Replacement { included, excluded, renames }))
    }

    pub fn steps(&self) -> Vec<Value> {
        match self {
            Self::Insert(fields) => fields.iter().map(|field| json!({"add": field})).collect(),
            Self::Steps(steps) => steps.clone(),
            Self::Replace(replacement) => replacement.steps(),
        }
    }
}

impl Replacement {
    fn keeps(&self, name: &String) -> bool {
        !self.excluded.contains(name) && (self.included.is_empty() || self.included.contains(name))
    }

    fn steps(&self) -> Vec<Value> {
        let (verb, names) = if self.included.is_empty() {
            ("drop", Vec::from_iter(&self.excluded))
        } else {
            ("keep", self.included.iter().filter(|name| self.keeps(name)).collect())
        };
        let paths: Vec<_> = names.into_iter().map(|name| path(&[name])).collect();
        let selection = (!paths.is_empty()).then(|| json!({verb: paths}));
        let renames = self.renames.iter().filter(|rename| self.keeps(&rename.from)).cloned().collect();
        selection.into_iter().chain(rename_steps(renames)).collect()
    }
}

/// Renames that all see the fields as they were, in an order in which each new name is free.
pub fn rename_steps(mut waiting: Vec<Rename>) -> Vec<Value> {
    waiting.retain(|rename| rename.from != rename.to);
    let mut steps = Vec::new();
    while !waiting.is_empty() {
        let ready = waiting.iter().position(|rename| waiting.iter().all(|other| other.from != rename.to));
        let Rename { from, to } = match ready {
            Some(index) => waiting.remove(index),
            None => {
                let spare = format!("{SPARE_NAME}{}", steps.len());
                let from = std::mem::replace(&mut waiting[0].from, spare.clone());
                waiting.rotate_left(1);
                Rename { from, to: spare }
            }
        };
        steps.push(json!({"rename": {"from": path(&[from]), "to": path(&[to])}}));
    }
    steps
}
