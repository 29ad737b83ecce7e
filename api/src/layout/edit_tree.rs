//! `keep`, `drop` and `rename` as one tree, which says what becomes of each member and element of a value.

use super::field_name::{self, PathElement};
use super::{Layout, array_index};
use crate::spec::{FieldEdits, Rename};

pub(super) const MAX_EDITS: usize = 256;
const ROOT: usize = 0;
/// A name has at most three readings.
const MAX_RENAMINGS: usize = 3 * MAX_EDITS;

#[derive(Debug)]
pub struct EditTree {
    nodes: Vec<Node>,
    renamings: Vec<Renaming>,
    top_level: TopLevel,
}

#[derive(Debug, Default)]
struct Node {
    name: String,
    position: Option<usize>,
    members: Vec<usize>,
    /// Theirs, in one place.
    member_names: Vec<String>,
    each: Option<usize>,
    any: Option<usize>,
    is_kept: bool,
    is_dropped: bool,
    /// An added field has its name.
    is_replaced: bool,
    renaming: Option<usize>,
    /// Those of its members.
    renamings: Vec<usize>,
    keeps_below: bool,
    changes_below: bool,
}

#[derive(Debug)]
struct Renaming {
    rename: Rename,
    name: String,
}

/// What becomes of top-level members, worked out beforehand because every member of every record asks.
#[derive(Debug, Default)]
struct TopLevel {
    named: Vec<(String, Fate)>,
    rest: Fate,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fate {
    Untouched,
    LeftOut,
    /// Ask [`EditTree::member`].
    #[default]
    Other,
}

/// Where a value stands in the tree.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    first: Option<Mark>,
    /// Paths meet only in arrays, as `a.0.x` and `a[].y` do, so this is seldom allocated.
    more: Vec<Mark>,
    /// Whether what no path names stays.
    is_kept: bool,
    has_changes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Mark {
    node: usize,
    /// The node stood for an array around this value, so its positions are spent.
    is_passed: bool,
}

/// A member that stays.
pub struct Member {
    pub place: Place,
    renaming: Option<usize>,
}

impl Place {
    /// Whether the value stays exactly as it is.
    #[inline]
    pub fn is_untouched(&self) -> bool {
        self.is_kept && !self.has_changes
    }

    /// Whether a value with no parts stays. It does not where `keep` names only parts of it.
    #[inline]
    pub fn is_kept(&self) -> bool {
        self.is_kept
    }

    #[inline]
    fn marks(&self) -> impl Iterator<Item = Mark> {
        self.first.iter().chain(&self.more).copied()
    }
}

/// Gathers the nodes that one member or element matches.
struct Descent {
    place: Place,
    keeps_below: bool,
    is_dropped: bool,
}

impl Descent {
    #[inline]
    fn from(outer: &Place) -> Self {
        Self { place: Place { is_kept: outer.is_kept, ..Place::default() }, keeps_below: false, is_dropped: false }
    }

    #[inline]
    fn enter(&mut self, id: usize, node: &Node) {
        self.is_dropped |= node.is_dropped;
        self.place.is_kept |= node.is_kept;
        if node.keeps_below || node.changes_below {
            self.mark(Mark { node: id, is_passed: false }, node.keeps_below, node.changes_below);
        }
    }

    fn mark(&mut self, mark: Mark, keeps: bool, changes: bool) {
        self.keeps_below |= keeps;
        self.place.has_changes |= changes;
        match self.place.first {
            None => self.place.first = Some(mark),
            Some(_) => self.place.more.push(mark),
        }
    }

    #[inline]
    fn end(self) -> Option<Place> {
        (!self.is_dropped && (self.place.is_kept || self.keeps_below)).then_some(self.place)
    }
}

impl EditTree {
    /// The edits must be valid, and `version` is their layout's.
    pub fn new(edits: &FieldEdits, version: u32) -> Self {
        let readings =
            |name: &str| field_name::readings(name).into_iter().take(if version > 1 { usize::MAX } else { 1 });
        let root = Node { is_kept: edits.keep.is_empty(), ..Node::default() };
        let mut tree = Self { nodes: vec![root], renamings: Vec::new(), top_level: TopLevel::default() };
        for path in edits.keep.iter().flat_map(|name| readings(name)) {
            let node = tree.insert(&path, |node| node.keeps_below = true);
            tree.nodes[node].is_kept = true;
        }
        for path in edits.drop.iter().flat_map(|name| readings(name)) {
            let node = tree.insert(&path, |node| node.changes_below = true);
            tree.nodes[node].is_dropped = true;
        }
        for added in &edits.add {
            let node = tree.insert(&[PathElement::Name(added.name.clone())], |node| node.changes_below = true);
            tree.nodes[node].is_replaced = true;
        }
        for rename in &edits.rename {
            for (index, path) in readings(&rename.from).enumerate() {
                let Some((PathElement::Name(_), parent)) = path.split_last() else { continue };
                let name = if index == 0 { Some(rename.to.clone()) } else { field_name::new_name(parent, &rename.to) };
                // It can only be meant for top-level names that have dots.
                let Some(name) = name else { continue };
                let node = tree.insert(&path, |node| node.changes_below = true);
                if parent.is_empty() && edits.add.iter().any(|added| added.name == name) {
                    tree.nodes[node].is_dropped = true;
                } else if tree.nodes[node].renaming.is_none() {
                    let (id, parent) = (tree.renamings.len(), tree.insert(parent, |_| {}));
                    tree.nodes[node].renaming = Some(id);
                    tree.nodes[parent].renamings.push(id);
                    tree.renamings.push(Renaming { rename: rename.clone(), name });
                }
            }
        }
        tree.top_level = tree.work_out_top_level();
        tree
    }

    /// One that leaves out just what the path leads to, and so finds it.
    pub fn of_path(path: &str) -> Self {
        Self::new(&FieldEdits { drop: vec![path.into()], ..FieldEdits::default() }, Layout::NEWEST_VERSION)
    }

    pub(super) fn leading_to(path: &[PathElement]) -> Self {
        let mut tree = Self::new(&FieldEdits::default(), Layout::NEWEST_VERSION);
        let node = tree.insert(path, |node| node.changes_below = true);
        tree.nodes[node].is_dropped = true;
        Self { top_level: tree.work_out_top_level(), ..tree }
    }

    fn work_out_top_level(&self) -> TopLevel {
        let root = self.root();
        let fate = |name: Option<&str>| match self.member(&root, |other| Some(other) == name) {
            None => Fate::LeftOut,
            Some(Member { place, renaming: None }) if place.is_untouched() => Fate::Untouched,
            Some(_) => Fate::Other,
        };
        let new_names = self.renamings(&root).map(|id| (self.renamings[id].name.clone(), Fate::Other));
        let named = new_names.chain(self.names(&root).map(|name| (name.into(), fate(Some(name))))).collect();
        TopLevel { named, rest: fate(None) }
    }

    /// A quick answer for a member of the whole value.
    #[inline(always)]
    pub fn top_level_fate(&self, is_named: impl Fn(&str) -> bool) -> Fate {
        let TopLevel { named, rest } = &self.top_level;
        named.iter().find(|(name, _)| is_named(name)).map_or(*rest, |(_, fate)| *fate)
    }

    /// Gives the path's node, and calls `on_the_way` with each node above it.
    fn insert(&mut self, path: &[PathElement], on_the_way: impl Fn(&mut Node)) -> usize {
        path.iter().fold(ROOT, |at, step| {
            on_the_way(&mut self.nodes[at]);
            let (new, node) = (self.nodes.len(), &self.nodes[at]);
            let known = match step {
                PathElement::Each => node.each,
                PathElement::Any => node.any,
                PathElement::Name(name) => {
                    node.members.iter().copied().find(|&member| self.nodes[member].name == *name)
                }
            };
            known.unwrap_or_else(|| {
                if let PathElement::Name(name) = step {
                    self.nodes[at].members.push(new);
                    self.nodes[at].member_names.push(name.clone());
                    self.nodes.push(Node { name: name.clone(), position: array_index(name), ..Node::default() });
                } else {
                    let parent = &mut self.nodes[at];
                    *(if *step == PathElement::Each { &mut parent.each } else { &mut parent.any }) = Some(new);
                    self.nodes.push(Node::default());
                }
                new
            })
        })
    }

    /// The place of the whole value.
    #[inline]
    pub fn root(&self) -> Place {
        let first = Some(Mark { node: ROOT, is_passed: false });
        Place { first, more: Vec::new(), is_kept: self.nodes[ROOT].is_kept, has_changes: true }
    }

    /// The nodes of the members that paths name at a place.
    #[inline]
    fn members(&self, place: &Place) -> impl Iterator<Item = (usize, &Node)> {
        place.marks().flat_map(move |mark| {
            let members = self.nodes[mark.node].members.iter().map(|&id| (id, &self.nodes[id]));
            members.filter(move |(_, node)| !mark.is_passed || node.position.is_none())
        })
    }

    /// The names that paths use at a place, perhaps more than once. All other members fare alike.
    pub fn names(&self, place: &Place) -> impl Iterator<Item = &str> {
        self.members(place).map(|(_, node)| node.name.as_str())
    }

    /// The names of the only members that can change, where there are such. All others need not be asked about.
    #[inline]
    pub fn only_names(&self, place: &Place) -> Option<&[String]> {
        let node = &self.nodes[place.first.filter(|_| place.is_kept && place.more.is_empty())?.node];
        (node.any.is_none() && node.renamings.is_empty()).then_some(&node.member_names)
    }

    /// What becomes of a member of the object at `place`. `None` is left out.
    #[inline(always)]
    pub fn member(&self, place: &Place, is_named: impl Fn(&str) -> bool) -> Option<Member> {
        let (mut descent, mut renaming) = (Descent::from(place), None);
        self.members(place).filter(|(_, node)| is_named(&node.name)).for_each(|(id, node)| {
            descent.enter(id, node);
            descent.is_dropped |= node.is_replaced && node.renaming.is_none();
            renaming = renaming.into_iter().chain(node.renaming).min();
        });
        for any in place.marks().filter(|mark| !mark.is_passed).filter_map(|mark| self.nodes[mark.node].any) {
            descent.enter(any, &self.nodes[any]);
        }
        descent.end().map(|place| Member { place, renaming })
    }

    /// The same for an element of an array. With no `position`, one that no path names by its position.
    #[inline]
    pub fn element(&self, place: &Place, position: Option<usize>) -> Option<Place> {
        let mut descent = Descent::from(place);
        for mark in place.marks() {
            let node = &self.nodes[mark.node];
            let (mut keeps, mut changes) = (false, false);
            for (id, member) in node.members.iter().map(|&id| (id, &self.nodes[id])) {
                if member.position.is_none() {
                    keeps |= member.is_kept || member.keeps_below;
                    changes |= member.is_dropped || member.renaming.is_some() || member.changes_below;
                } else if member.position == position && !mark.is_passed {
                    descent.enter(id, member);
                }
            }
            // A name that meets an array is looked for in every element, or else a drop would miss it.
            if keeps || changes {
                descent.mark(Mark { is_passed: true, ..mark }, keeps, changes);
            }
            for each in node.each.into_iter().chain(node.any).filter(|_| !mark.is_passed) {
                descent.enter(each, &self.nodes[each]);
            }
        }
        descent.end()
    }

    /// The name that a renamed member gets.
    #[inline]
    pub fn new_name(&self, member: &Member) -> Option<&str> {
        member.renaming.map(|id| self.renamings[id].name.as_str())
    }

    #[inline]
    fn renamings(&self, place: &Place) -> impl Iterator<Item = usize> {
        place.marks().flat_map(|mark| &self.nodes[mark.node].renamings).copied()
    }

    /// The start of a path that no edited value has, if there is one.
    pub(super) fn removed_part<'p>(&self, path: &'p [String]) -> Option<&'p [String]> {
        let mut place = self.root();
        for (index, step) in path.iter().enumerate() {
            let is_new = self.renamings(&place).any(|id| self.renamings[id].name == *step)
                || self.members(&place).any(|(_, node)| node.is_replaced && node.name == *step);
            // Elements move up when others are left out.
            if is_new || (index > 0 && array_index(step).is_some()) {
                return None;
            }
            match self.member(&place, |name| name == step) {
                Some(Member { place: inner, renaming: None }) => place = inner,
                _ => return Some(&path[..=index]),
            }
        }
        None
    }
}

/// Finds the renames that cannot be made in one object.
#[derive(Default)]
pub struct NamesSeen {
    old: [u64; MAX_RENAMINGS / 64],
    new: [u64; MAX_RENAMINGS / 64],
}

impl NamesSeen {
    /// Notes a member that stays in the object at `place`.
    #[inline(always)]
    pub fn note(&mut self, tree: &EditTree, place: &Place, member: &Member, is_named: impl Fn(&str) -> bool) {
        tree.renamings(place).for_each(|id| {
            let name = tree.renamings[id].name.as_str();
            if member.renaming == Some(id) {
                self.old[id / 64] |= 1 << (id % 64);
            } else if tree.new_name(member).map_or_else(|| is_named(name), |other| other == name) {
                self.new[id / 64] |= 1 << (id % 64);
            }
        });
    }

    /// Once all members are noted. The cause is phrased to follow "the value".
    #[inline]
    pub fn check(&self, tree: &EditTree, place: &Place) -> Result<(), String> {
        tree.renamings(place).try_for_each(|id| self.check_renaming(tree, id))
    }

    /// The same for one member.
    pub fn check_member(&self, tree: &EditTree, member: &Member) -> Result<(), String> {
        member.renaming.map_or(Ok(()), |id| self.check_renaming(tree, id))
    }

    fn check_renaming(&self, tree: &EditTree, id: usize) -> Result<(), String> {
        let has = |bits: &[u64]| bits[id / 64] >> (id % 64) & 1 == 1;
        let Rename { from, to } = &tree.renamings[id].rename;
        if has(&self.old) && has(&self.new) {
            return Err(format!("has both {from:?} and {to:?}, so the one cannot be renamed to the other"));
        }
        Ok(())
    }
}
