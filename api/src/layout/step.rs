//! A transform and a condition as the one thing that each sets.

use serde_json::Value;

use crate::spec::{
    AddedField, Cast, Condition, Debezium, Deletes, Extract, FieldSource, Filter, Flatten, Hash, Hoist, Mask, Move,
    Transform,
};

#[derive(Clone, Copy)]
pub enum Step<'a> {
    Debezium(&'a Debezium),
    Filter { keeps: bool, condition: &'a Condition },
    Drop(&'a [String]),
    Keep(&'a [String]),
    Rename(&'a Move),
    Mask(&'a Mask),
    Hash(&'a Hash),
    Cast(&'a Cast),
    Flatten(&'a Flatten),
    Add(&'a AddedField),
    Extract(&'a Extract),
    Hoist(&'a Hoist),
}

#[derive(Clone, Copy)]
pub enum Clause<'a> {
    Test(Subject<'a>, Test<'a>),
    All(&'a [Condition]),
    Any(&'a [Condition]),
    Not(&'a Condition),
}

#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// With no path, the whole key or value.
    Field {
        from: FieldSource,
        path: Option<&'a str>,
    },
    Header(&'a str),
    Topic,
}

#[derive(Clone, Copy)]
pub enum Test<'a> {
    OneOf(&'a [Value]),
    Matches(&'a str),
    Exists(bool),
}

fn only<T, const N: usize>(choices: [Option<T>; N]) -> Option<T> {
    let mut set = choices.into_iter().flatten();
    set.next().filter(|_| set.next().is_none())
}

impl Transform {
    /// The error follows the transform's place in the spec.
    pub fn step(&self) -> Result<Step<'_>, &'static str> {
        let filter = match &self.filter {
            None => None,
            Some(Filter { keep: Some(condition), drop: None }) => Some(Step::Filter { keeps: true, condition }),
            Some(Filter { keep: None, drop: Some(condition) }) => Some(Step::Filter { keeps: false, condition }),
            Some(_) => return Err(".filter: set exactly one of keep and drop"),
        };
        only([
            self.debezium.as_ref().map(Step::Debezium),
            filter,
            self.drop.as_deref().map(Step::Drop),
            self.keep.as_deref().map(Step::Keep),
            self.rename.as_ref().map(Step::Rename),
            self.mask.as_ref().map(Step::Mask),
            self.hash.as_ref().map(Step::Hash),
            self.cast.as_ref().map(Step::Cast),
            self.flatten.as_ref().map(Step::Flatten),
            self.add.as_ref().map(Step::Add),
            self.extract.as_ref().map(Step::Extract),
            self.hoist.as_ref().map(Step::Hoist),
        ])
        .ok_or(
            ": set exactly one of debezium, filter, drop, keep, rename, mask, hash, cast, flatten, add, extract and \
             hoist, as in \"- flatten: {}\"; each further step is a list item of its own",
        )
    }

    pub(super) fn with_defaults(&self) -> Self {
        let mut transform = self.clone();
        transform.debezium.iter_mut().for_each(|it| _ = it.deletes.get_or_insert(Deletes::Flag));
        transform.flatten.iter_mut().for_each(|it| _ = it.delimiter.get_or_insert_with(|| "_".into()));
        transform
    }

    /// Whether its filter or its `when` tests such a subject.
    pub fn tests(&self, is_it: &dyn Fn(Subject<'_>) -> bool) -> bool {
        let filters = self.filter.iter().flat_map(|filter| [&filter.keep, &filter.drop]);
        filters.chain([&self.when]).flatten().any(|condition| condition.tests(is_it))
    }
}

impl Step<'_> {
    /// Its field in the spec.
    pub fn name(self) -> &'static str {
        match self {
            Self::Debezium(_) => "debezium",
            Self::Filter { .. } => "filter",
            Self::Drop(_) => "drop",
            Self::Keep(_) => "keep",
            Self::Rename(_) => "rename",
            Self::Mask(_) => "mask",
            Self::Hash(_) => "hash",
            Self::Cast(_) => "cast",
            Self::Flatten(_) => "flatten",
            Self::Add(_) => "add",
            Self::Extract(_) => "extract",
            Self::Hoist(_) => "hoist",
        }
    }
}

impl Condition {
    pub fn clause(&self) -> Result<Clause<'_>, &'static str> {
        let field = Subject::Field { from: self.from.unwrap_or_default(), path: self.path.as_deref() };
        let subjects = [
            (self.path.is_some() || self.from.is_some()).then_some(field),
            self.header.as_deref().map(Subject::Header),
            self.topic.as_ref().map(|_| Subject::Topic),
        ];
        let tests = [
            self.equals.as_ref().map(|value| Test::OneOf(std::slice::from_ref(value))),
            self.r#in.as_deref().map(Test::OneOf),
            self.matches.as_deref().map(Test::Matches),
            self.exists.map(Test::Exists),
        ];
        let mut test = None;
        if subjects.iter().any(Option::is_some) || tests.iter().any(Option::is_some) {
            test = Some(Clause::Test(
                only(subjects).ok_or("set exactly one of path, header and topic: {}; join several with all or any")?,
                only(tests).ok_or(
                    "set exactly one of equals, in, matches and exists; to test for null, write exists: false",
                )?,
            ));
        }
        let [all, any] = [self.all.as_deref().map(Clause::All), self.any.as_deref().map(Clause::Any)];
        only([test, all, any, self.not.as_deref().map(Clause::Not)])
            .ok_or("set either a test, as in {path: kind, equals: order}, or one of all, any and not")
    }

    pub fn tests(&self, is_it: &dyn Fn(Subject<'_>) -> bool) -> bool {
        match self.clause() {
            Ok(Clause::Test(subject, _)) => is_it(subject),
            Ok(Clause::All(parts) | Clause::Any(parts)) => parts.iter().any(|part| part.tests(is_it)),
            Ok(Clause::Not(inner)) => inner.tests(is_it),
            Err(_) => false,
        }
    }
}

impl Subject<'_> {
    pub fn is_in(self, side: FieldSource) -> bool {
        matches!(self, Self::Field { from, .. } if from == side)
    }
}
