//! Which records a transform is for.

use s3sink_api::layout::Pattern;
use serde_json::{Value, json};

use super::options::Options;
use super::topics::Topics;

pub struct Predicate {
    pub test: Test,
    pub is_negated: bool,
}

#[derive(PartialEq)]
pub enum Test {
    /// The transform has no predicate.
    None,
    Topic(String),
    Header(String),
    Tombstone,
}

type ReadTest = fn(&mut Options<'_>) -> Option<Test>;

const CLASSES: [(&str, ReadTest); 3] = [
    ("org.apache.kafka.connect.transforms.predicates.TopicNameMatches", |options| {
        read_pattern(options, "pattern").map(Test::Topic)
    }),
    ("org.apache.kafka.connect.transforms.predicates.HasHeaderKey", |options| {
        options.required("name").map(Test::Header)
    }),
    ("org.apache.kafka.connect.transforms.predicates.RecordIsTombstone", |_| Some(Test::Tombstone)),
];

impl Predicate {
    /// From the settings of its transform.
    pub fn read(transform: &mut Options<'_>) -> Option<Self> {
        let is_negated = transform.flag("negate") == Some(true);
        let Some(alias) = transform.text("predicate") else {
            if is_negated {
                return transform.refuse("negate", "has no predicate to negate, which Connect refuses too");
            }
            return Some(Self { test: Test::None, is_negated });
        };
        transform.draft.raw("predicates");
        let mut options = Options::new(transform.draft, format!("predicates.{alias}."));
        options.required("type")?;
        let key = options.key("type");
        let test = options.draft.class(&key, &CLASSES).and_then(|read| read(&mut options));
        if test.is_none() {
            options.dismiss();
        }
        Some(Self { test: test?, is_negated })
    }

    pub fn is_for_tombstones(&self) -> bool {
        self.test == Test::Tombstone && !self.is_negated
    }

    pub fn spares_tombstones(&self) -> bool {
        self.test == Test::Tombstone && self.is_negated
    }

    /// A test for tombstones gives none, since no step edits a tombstone.
    pub fn when(&self, topics: &Topics) -> Option<Value> {
        let condition = self.test.condition(topics);
        match self.test {
            Test::None | Test::Tombstone => None,
            _ if self.is_negated => Some(json!({"not": condition})),
            _ => Some(condition),
        }
    }
}

impl Test {
    pub fn condition(&self, topics: &Topics) -> Value {
        match self {
            Self::None => json!({"topic": {}, "matches": ".*"}),
            Self::Topic(pattern) => topics.condition(pattern),
            Self::Header(name) => json!({"header": name, "exists": true}),
            Self::Tombstone => is_tombstone(),
        }
    }
}

fn is_tombstone() -> Value {
    json!({"from": "Value", "exists": false})
}

pub fn tombstone_filter() -> Value {
    json!({"filter": {"drop": is_tombstone()}})
}

pub fn read_pattern(options: &mut Options<'_>, option: &str) -> Option<String> {
    let pattern = options.required(option)?;
    match Pattern::new(&pattern) {
        Ok(_) => Some(pattern),
        Err(problem) => {
            options.refuse(option, format_args!("is not a regular expression that s3sink reads: {problem}"))
        }
    }
}
