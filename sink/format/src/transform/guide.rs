//! The paths of all steps as one table, by which a single pass over JSON text finds all that they lead to.

use s3sink_api::layout::{EditTree, Place, array_index};

use super::watch::Path;
use crate::json::JsonString;

const MAX_STATES: usize = 128;

/// A bit for each path's id.
pub type PathSet = u64;

pub struct Guide(Vec<State>);

/// What becomes of the parts of an object or an array.
pub struct State {
    named: Vec<(String, Next)>,
    /// A bit for the length of each of those names, by which most members need no comparison.
    lengths: u64,
    unnamed: Next,
    pub element: Next,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Next {
    Pass,
    /// Paths go on inside it, from this state.
    Enter(usize),
    Found(PathSet),
    /// One path ends here and another goes on, so the order of the steps decides what is found.
    GiveUp,
}

/// Where each path stands, if it goes on.
type Places = Vec<Option<Place>>;

impl Guide {
    /// `None` for too many paths, and for one that names a position, since a step may move an array's elements.
    pub fn new(paths: &[&Path]) -> Option<Self> {
        if paths.iter().any(|path| path.id >= PathSet::BITS as usize) {
            return None;
        }
        let mut known = vec![Places::from_iter(paths.iter().map(|path| Some(path.tree.root())))];
        let mut states = Vec::new();
        while let Some(places) = known.get(states.len()).cloned() {
            let going_on = || paths.iter().zip(&places).filter_map(|(path, place)| Some((path, place.as_ref()?)));
            let mut names = Vec::from_iter(going_on().flat_map(|(path, place)| path.tree.names(place)));
            names.sort_unstable();
            names.dedup();
            if known.len() > MAX_STATES || names.iter().any(|name| array_index(name).is_some()) {
                return None;
            }
            let mut member = |name: Option<&str>| {
                follow(paths, &places, &mut known, |tree, at| Some(tree.member(at, |it| Some(it) == name)?.place))
            };
            let lengths = names.iter().fold(0, |lengths, name| lengths | length_bit(name.len()));
            let named = names.into_iter().map(|name| (name.into(), member(Some(name)))).collect();
            let unnamed = member(None);
            let element = follow(paths, &places, &mut known, |tree, at| tree.element(at, None));
            states.push(State { named, lengths, unnamed, element });
        }
        Some(Self(states))
    }

    /// The first is that of the whole value.
    #[inline]
    pub fn state(&self, index: usize) -> &State {
        &self.0[index]
    }
}

impl State {
    #[inline(always)]
    pub fn member(&self, own: JsonString<'_>) -> Next {
        if self.lengths & length_bit(own.raw().len()) == 0 && !own.is_escaped() {
            return self.unnamed;
        }
        self.named.iter().find(|(name, _)| own.is(name)).map_or(self.unnamed, |&(_, next)| next)
    }
}

#[inline(always)]
fn length_bit(length: usize) -> u64 {
    1 << (length % 64)
}

/// Takes one step along every path. `step` gives `None` where a path ends.
fn follow(
    paths: &[&Path],
    from: &Places,
    known: &mut Vec<Places>,
    step: impl Fn(&EditTree, &Place) -> Option<Place>,
) -> Next {
    let mut found = 0;
    let places = Places::from_iter(paths.iter().zip(from).map(|(path, place)| {
        let inner = step(&path.tree, place.as_ref()?);
        found |= PathSet::from(inner.is_none()) << path.id;
        inner.filter(|inner| !inner.is_untouched())
    }));
    match (found, places.iter().any(Option::is_some)) {
        (0, false) => Next::Pass,
        (_, false) => Next::Found(found),
        (0, true) => Next::Enter(known.iter().position(|it| *it == places).unwrap_or_else(|| {
            known.push(places);
            known.len() - 1
        })),
        (_, true) => Next::GiveUp,
    }
}
