//! The conditions of `filter` and `when`.

use hashbrown::HashSet;
use s3sink_api::layout::{self, Clause, Pattern};
use s3sink_api::spec::{self, FieldSource};

use super::find::each_match;
use super::tree::{At, Mode, Storage, Tree};
use super::watch::{Matches, Path, PathWatch};
use crate::datum::Value;
use crate::error::ValueError;
use crate::record::Headers;
use crate::scalar::number;
use crate::schema::Schema;

/// Numbers are compared with so many digits after the point.
const SCALE: i32 = 18;

pub enum Condition {
    /// With whether it asks for the subject to be missing.
    Test(Subject, Test, bool),
    All(Vec<Condition>),
    Any(Vec<Condition>),
    Not(Box<Condition>),
}

pub enum Subject {
    Field(FieldSource, Option<Path>),
    Header(String),
    Topic,
}

pub enum Test {
    /// Texts, and the numbers among them, which may be spelled in any way.
    OneOf(HashSet<Vec<u8>>, HashSet<i128>),
    Matches(Pattern),
    Exists,
}

/// What a condition can test, but for the value.
#[derive(Clone, Copy)]
pub struct Subjects<'a> {
    pub topic: &'a str,
    pub headers: Headers<'a>,
    pub key: Value<'a>,
}

impl Subjects<'_> {
    /// For a prototype.
    pub const NONE: Self = Self { topic: "", headers: Headers::NONE, key: Value::Null };
}

/// One record's conditions.
pub struct Testing<'a> {
    pub subjects: Subjects<'a>,
    pub types: &'a Schema,
    pub matches: &'a Matches,
    pub key_storage: &'a mut Storage,
    pub scratch: &'a mut Vec<u8>,
}

/// As a scalar of the spec is compared and stored.
pub fn text_of(scalar: &serde_json::Value) -> String {
    scalar.as_str().map_or_else(|| scalar.to_string(), String::from)
}

fn exact_number(text: &[u8]) -> Option<i128> {
    number::scaled(text, SCALE).filter(|number| number.exact).map(|number| number.value)
}

impl Condition {
    pub fn new(condition: &spec::Condition, place: &str, watch: &mut PathWatch) -> Result<Self, String> {
        let mut each = |parts: &[spec::Condition]| {
            parts.iter().map(|part| Self::new(part, place, watch)).collect::<Result<_, _>>()
        };
        let (subject, test) = match condition.clause()? {
            Clause::All(parts) => return each(parts).map(Self::All),
            Clause::Any(parts) => return each(parts).map(Self::Any),
            Clause::Not(inner) => return Ok(Self::Not(Self::new(inner, place, watch)?.into())),
            Clause::Test(subject, test) => (subject, test),
        };
        let subject = match subject {
            layout::Subject::Field { from, path } => Subject::Field(from, path.map(|path| watch.compile(place, path))),
            layout::Subject::Header(name) => Subject::Header(name.into()),
            layout::Subject::Topic => Subject::Topic,
        };
        Ok(match test {
            layout::Test::OneOf(values) => {
                let numbers = values.iter().filter(|value| value.is_number());
                let numbers = numbers.filter_map(|value| exact_number(text_of(value).as_bytes())).collect();
                Self::Test(
                    subject,
                    Test::OneOf(values.iter().map(|value| text_of(value).into()).collect(), numbers),
                    false,
                )
            }
            layout::Test::Matches(pattern) => Self::Test(subject, Test::Matches(Pattern::new(pattern)?), false),
            layout::Test::Exists(exists) => Self::Test(subject, Test::Exists, !exists),
        })
    }

    /// Its paths in the value. `None` stands for a test of the whole value.
    pub fn value_paths(&self) -> Vec<Option<&Path>> {
        match self {
            Self::All(parts) | Self::Any(parts) => parts.iter().flat_map(Self::value_paths).collect(),
            Self::Not(inner) => inner.value_paths(),
            Self::Test(Subject::Field(FieldSource::Value, path), ..) => vec![path.as_ref()],
            Self::Test(..) => Vec::new(),
        }
    }

    /// Every part is tested, so that each path that leads somewhere is noted.
    pub fn holds(&self, mut value: Option<&mut Tree<'_>>, testing: &mut Testing<'_>) -> Result<bool, ValueError> {
        let mut holds = |part: &Self| part.holds(value.as_deref_mut(), testing);
        match self {
            Self::All(parts) => parts.iter().try_fold(true, |all, part| Ok(holds(part)? && all)),
            Self::Any(parts) => parts.iter().try_fold(false, |any, part| Ok(holds(part)? || any)),
            Self::Not(inner) => holds(inner).map(|holds| !holds),
            Self::Test(subject, test, is_negated) => Ok(testing.passes(subject, test, value)? != *is_negated),
        }
    }
}

impl Testing<'_> {
    fn passes(&mut self, subject: &Subject, test: &Test, value: Option<&mut Tree<'_>>) -> Result<bool, ValueError> {
        let Self { subjects, matches, scratch, .. } = self;
        let mut in_tree = |tree: &mut Tree<'_>, path: &Option<Path>| {
            let Some(path) = path else { return test.of_node(tree, tree.root, scratch) };
            let mut has_passed = false;
            let visit =
                &mut |tree: &mut Tree<'_>, at| test.of_node(tree, at, scratch).map(|passes| has_passed |= passes);
            matches.note(path.id, each_match(tree, path, visit)?);
            Ok(has_passed)
        };
        match (subject, value) {
            (Subject::Topic, _) => test.of_text(subjects.topic.as_bytes()),
            (Subject::Header(name), _) => {
                let mut values = subjects.headers.filter(|(key, _)| *key == name.as_bytes()).map(|(_, value)| value);
                values.try_fold(false, |any, value| {
                    Ok(any || value.map_or(Ok(matches!(test, Test::Exists)), |it| test.of_text(it))?)
                })
            }
            (Subject::Field(FieldSource::Value, path), value) => value.map_or(Ok(false), |tree| in_tree(tree, path)),
            (Subject::Field(FieldSource::Key, path), Some(tree)) if tree.mode == Mode::Prototype => {
                path.iter().for_each(|path| matches.note(path.id, true));
                Ok(false)
            }
            (Subject::Field(FieldSource::Key, path), _) => {
                let schema = if let Value::Typed(datum) = subjects.key { datum.schema } else { self.types };
                in_tree(&mut Tree::of(subjects.key, schema, Mode::Json, self.key_storage)?, path)
            }
        }
    }
}

impl Test {
    fn of_node(&self, tree: &Tree<'_>, at: At, scratch: &mut Vec<u8>) -> Result<bool, ValueError> {
        match self {
            _ if tree.mode == Mode::Prototype || tree.is_null(at) => Ok(false),
            Self::Exists => Ok(true),
            _ => self.of_text(tree.text(at, scratch)?),
        }
    }

    fn of_text(&self, text: &[u8]) -> Result<bool, ValueError> {
        match self {
            Self::OneOf(texts, numbers) => {
                Ok(texts.contains(text) || (!numbers.is_empty() && exact_number(text).is_some_and(|it| numbers.contains(&it))))
            }
            Self::Matches(pattern) => Ok(str::from_utf8(text)
                .map_or(Some(false), |text| pattern.matches(text))
                .ok_or("has a text that takes the pattern of matches too long; write it without look-around or back-references")?),
            Self::Exists => Ok(true),
        }
    }
}
