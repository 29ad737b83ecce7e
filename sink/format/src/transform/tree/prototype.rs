//! A tree that stands for every value of a type, and the type that it has once steps have changed it.
//!
//! Its records have all their fields, and its unions all their branches. An array or a map has one part for each position or
//! key that some path names, and one for all the others. Those share a type again in the end.

use std::collections::HashMap;

use s3sink_api::layout::array_index;

use super::datum::is_same_branch;
use super::{At, Content, Mode, NONE, Name, Node, STRING, Shape, Tree, push};
use crate::error::ValueError;
use crate::schema::{Field, Kind, NodeId, RecordType, Schema};

impl Tree<'_> {
    /// Begins again with another root, which is null if it has no type. Earlier roots stay as they are.
    pub fn begin_prototype(&mut self, of: Option<NodeId>) -> Result<(), ValueError> {
        self.root = self.new_node()?;
        of.map_or(Ok(()), |of| self.set_datum(self.root, of, |_| {}))
    }

    pub(super) fn any(&mut self, declared: NodeId) -> Result<Node, ValueError> {
        let schema = self.schema;
        let all = if let Kind::Union(branches) = &schema[declared] { &branches[..] } else { &[declared] };
        let branches = Vec::from_iter(all.iter().copied().filter(|&branch| schema[branch] != Kind::Null));
        let (content, actual) = match branches[..] {
            [] => (Content::Null, NONE),
            [only] => (Content::Any, only as u32),
            _ => (Content::Union(self.any_of_each(branches.iter().map(|&branch| (Name::Other, branch, false)))?), NONE),
        };
        let is_nullable = branches.len() < all.len();
        Ok(Node { declared: declared as u32, actual, is_nullable, ..Node::new(Name::Other, content) })
    }

    /// Each part has its name, its type, and whether it is inline.
    fn any_of_each(&mut self, parts: impl IntoIterator<Item = (Name, NodeId, bool)>) -> Result<At, ValueError> {
        let mut nodes = Vec::new();
        for (name, of, is_inline) in parts {
            let node = Node { name, is_inline, ..self.any(of)? };
            nodes.push(push(&mut self.storage.nodes, node)?);
        }
        Ok(self.chain(&nodes))
    }

    pub(super) fn open_type(&mut self, of: NodeId) -> Result<Content, ValueError> {
        let field =
            |(index, field): (u32, &Field)| (Name::Field { record: of as u32, index }, field.node, field.takes_unnamed);
        Ok(match &self.schema[of] {
            Kind::Record(record) => Content::Object(self.any_of_each((0..).zip(&record.fields).map(field))?),
            &Kind::Map(values) => Content::Object(self.any_of_each([(Name::Other, values, false)])?),
            &Kind::Array(items) => Content::Array(self.any_of_each([(Name::Other, items, false)])?),
            _ => Content::Any,
        })
    }

    /// Whether it is a prototype's map or array, whose parts a value need not have.
    pub fn has_stand_ins(&self, at: At) -> bool {
        self.mode == Mode::Prototype && matches!(self.kind(at), Some(Kind::Map(_) | Kind::Array(_)))
    }

    /// Opens a node for paths that have these names in it.
    #[inline(always)]
    pub fn open_for<'n>(&mut self, at: At, names: impl Iterator<Item = &'n str>) -> Result<Shape, ValueError> {
        let shape = self.open(at)?;
        if self.has_stand_ins(at) {
            names.into_iter().try_for_each(|name| self.add_stand_in(at, shape, name))?;
        }
        Ok(shape)
    }

    #[cold]
    fn add_stand_in(&mut self, at: At, shape: Shape, name: &str) -> Result<(), ValueError> {
        let (parts, position) = (self.listed(at), array_index(name).filter(|&position| position < NONE as usize));
        let is_it =
            |&part: &At| self.is_named(part, name) || (position.is_some() && self.position(part, 0) == position);
        let other = parts.iter().copied().find(|&part| matches!(self.node(part).name, Name::Other));
        let Some(other) = other.filter(|_| !parts.iter().any(is_it)) else { return Ok(()) };
        let name = match (shape, position) {
            (Shape::Object, _) => Name::Text(self.make(|out| out.extend_from_slice(name.as_bytes()))?),
            (_, Some(position)) => Name::Position(position as u32),
            _ => return Ok(()),
        };
        let new = self.copy(other)?;
        self.node_mut(new).name = name;
        self.append(at, new);
        Ok(())
    }

    /// A union whose branches have all been given one type becomes that type, as each of its values does.
    pub fn collapse_union(&mut self, at: At) {
        let (branches, union) = (self.listed(at), *self.node(at));
        let Some(&first) = branches.first().filter(|&&first| self.type_of(first).is_some()) else { return };
        if branches.iter().all(|&branch| self.type_of(branch) == self.type_of(first)) {
            let is_nullable = union.is_nullable || branches.iter().any(|&branch| self.is_nullable(branch));
            *self.node_mut(at) = Node { name: union.name, next: union.next, is_nullable, ..*self.node(first) };
        }
    }

    pub fn listed(&self, at: At) -> Vec<At> {
        let mut parts = self.parts(at);
        std::iter::from_fn(|| parts.next(self)).collect()
    }

    /// Adds to a copy of its schema the one type that all these roots have. An object with no name gets this one.
    pub fn retype(&mut self, roots: &[At], name: &str) -> Result<Schema, ValueError> {
        let mut retyper = Retyper { schema: self.schema.clone(), tree: self };
        let root = retyper.type_of(roots, false, name, 0)?;
        Ok(Schema { root, ..retyper.schema })
    }
}

struct Retyper<'t, 'a> {
    tree: &'t mut Tree<'a>,
    schema: Schema,
}

impl Retyper<'_, '_> {
    /// The type that holds the values of all these nodes.
    fn type_of(&mut self, cases: &[At], may_be_missing: bool, name: &str, depth: usize) -> Result<NodeId, ValueError> {
        self.schema
            .check_limits(depth)
            .map_err(|cause| ValueError::new(format_args!("gets a type of which {cause}")))?;
        let tree = &*self.tree;
        let is_union = |&case: &At| matches!(tree.node(case).content, Content::Union(_));
        let is_nullable = may_be_missing || cases.iter().any(|&case| tree.is_nullable(case) || tree.is_null(case));
        let alternatives = cases.iter().flat_map(|case| if is_union(case) { tree.listed(*case) } else { vec![*case] });
        let (mut groups, has_union) = (Vec::<Vec<At>>::new(), cases.iter().any(is_union));
        let mut has_null_branch = false;
        for at in alternatives {
            has_null_branch |= tree.is_nullable(at);
            let fits = |group: &&mut Vec<At>| {
                !has_union || is_same_branch(tree.schema, tree.type_of(group[0]), tree.type_of(at))
            };
            match groups.iter_mut().find(fits) {
                _ if tree.is_null(at) => {}
                Some(group) => group.push(at),
                None => groups.push(vec![at]),
            }
        }
        let declared = tree.node(cases[0]).declared as NodeId;
        let branches = groups.iter().map(|group| self.branch_of(group, name, depth)).collect::<Result<_, _>>()?;
        Ok(self.union_of(declared, branches, is_nullable || has_null_branch))
    }

    /// Null stays where the declared type has it.
    fn union_of(&mut self, declared: NodeId, mut branches: Vec<NodeId>, is_nullable: bool) -> NodeId {
        let old = match self.schema.nodes.get(declared).map(|node| &node.kind) {
            Some(Kind::Union(old)) => old.clone(),
            Some(Kind::Null) => vec![declared],
            _ => Vec::new(),
        };
        if is_nullable || branches.is_empty() {
            match old.iter().position(|&branch| self.schema[branch] == Kind::Null) {
                Some(place) => branches.insert(place.min(branches.len()), old[place]),
                None => branches.insert(0, self.schema.add(Kind::Null)),
            }
        }
        match branches[..] {
            _ if branches == old => declared,
            [only] => only,
            _ => self.schema.add(Kind::Union(branches)),
        }
    }

    /// For nodes that are neither null nor unions. Where their types have nothing in common, they are all text.
    fn branch_of(&mut self, group: &[At], name: &str, depth: usize) -> Result<NodeId, ValueError> {
        let tree = &mut *self.tree;
        let original = group.iter().find_map(|&at| tree.type_of(at));
        let kind = original.map(|node| &tree.schema[node]);
        let is_unchanged = |&at: &At| matches!(tree.node(at).content, Content::Any) && tree.kind(at) == kind;
        if let Some(original) = original.filter(|_| group.iter().all(is_unchanged)) {
            return Ok(original);
        }
        let class =
            |kind: Option<&Kind>| kind.filter(|kind| !matches!(kind, Kind::Record(_))).map(std::mem::discriminant);
        if group.iter().any(|&at| class(tree.kind(at)) != class(kind)) {
            return Ok(STRING);
        }
        group.iter().try_for_each(|&at| tree.open(at).map(drop))?;
        let parts = Vec::from_iter(group.iter().flat_map(|&at| tree.listed(at)));
        let mut inner = |own| if parts.is_empty() { Ok(own) } else { self.type_of(&parts, false, name, depth + 1) };
        let kind = match kind {
            Some(&Kind::Array(items)) => Kind::Array(inner(items)?),
            Some(&Kind::Map(values)) => Kind::Map(inner(values)?),
            Some(Kind::Record(old)) => {
                let mut record = self.record_of(&parts, group.len(), depth)?;
                record.positional = old.positional && record.fields.len() == old.fields.len();
                Kind::Record(record)
            }
            None => Kind::Record(self.record_of(&parts, group.len(), depth)?),
            Some(_) => return Ok(STRING),
        };
        Ok(match original {
            // What a schema says of its root, such as that it is a change event, may no longer be true.
            Some(original) if depth == 0 => self.schema.add_named(&self.tree.schema.node(original).name, kind),
            Some(original) => self.schema.edited(original, kind),
            None => self.schema.add_named(name, kind),
        })
    }

    /// From the members of so many objects.
    fn record_of(&mut self, members: &[At], objects: usize, depth: usize) -> Result<RecordType, ValueError> {
        let (mut named, mut places) = (Vec::<(String, Vec<At>)>::new(), HashMap::new());
        for &member in members {
            let name = String::from_utf8_lossy(self.tree.plain_name(self.tree.node(member).name)).into_owned();
            let place = *places.entry(name.clone()).or_insert(named.len());
            named.extend((place == named.len()).then(|| (name, Vec::new())));
            named[place].1.push(member);
        }
        let mut fields = Vec::new();
        for (name, cases) in named {
            let node = self.type_of(&cases, cases.len() < objects, &name, depth + 1)?;
            let first = self.first_field(cases[0]).map_or_else(|| Field::new("", node), |field| field.with_type(node));
            fields.push(Field { name, takes_unnamed: self.tree.is_inline(cases[0]), ..first });
        }
        RecordType::new(fields).map_err(ValueError::new)
    }

    /// The field that it was in the schema that the value was read with.
    fn first_field(&self, at: At) -> Option<&Field> {
        let name = self.tree.storage.first_names.get(&at).unwrap_or(&self.tree.node(at).name);
        let &Name::Field { record, index } = name else { return None };
        let Kind::Record(record) = &self.schema[record as NodeId] else { return None };
        record.fields.get(index as usize)
    }
}
