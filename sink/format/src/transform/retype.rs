//! Works out what the edits make of a type, and how to rewrite its values.
//!
//! All values of a map or an array have one type, though a path may name only one of them. So a type is edited for
//! several cases at once: the places that its values stand in.

use s3sink_api::layout::{EditTree, NamesSeen, Place, array_index};

use crate::schema::{Field, Kind, NodeId, RecordType, Schema};

/// Bounds the work, since a long path through recursive unions leads to ever more types.
const MAX_REWRITES: usize = 200_000;

/// What to do with one value of the original type.
#[derive(Clone)]
pub enum Rewrite {
    Copy(NodeId),
    Skip(NodeId),
    /// Writes this branch of the edited union first.
    Branch(i64, Box<Rewrite>),
    /// By the original branch.
    Union(Vec<Rewrite>),
    Record(Vec<Rewrite>),
    /// An array or a map. Items that no path names are rewritten as `rest`. One to skip is left out.
    Items(Box<Items>),
    Json(Place),
}

#[derive(Clone)]
pub struct Items {
    pub is_map: bool,
    pub place: Place,
    pub named: Vec<(String, Rewrite)>,
    pub rest: Rewrite,
}

/// `None` where the value is left out.
type Case = Option<Place>;

pub struct Retyped {
    /// `None` if the value is left out in every case.
    pub node: Option<NodeId>,
    /// One for each case.
    pub rewrites: Vec<Rewrite>,
}

pub struct Retyper<'a> {
    tree: &'a EditTree,
    schema: &'a mut Schema,
    count: usize,
}

impl Rewrite {
    fn is_skip(&self) -> bool {
        matches!(self, Self::Skip(_))
    }

    pub fn is_copy(&self) -> bool {
        matches!(self, Self::Copy(_))
    }
}

impl<'a> Retyper<'a> {
    pub fn new(tree: &'a EditTree, schema: &'a mut Schema) -> Self {
        Self { tree, schema, count: 0 }
    }

    /// Roughly, of the rewrites made so far.
    pub fn memory_bytes(&self) -> usize {
        self.count * 2 * size_of::<Rewrite>()
    }

    pub fn retype(&mut self, node: NodeId, cases: &[Case]) -> Result<Retyped, String> {
        self.count += cases.len();
        if self.count > MAX_REWRITES {
            return Err("has a schema in which output.fields reaches too many types; use fewer or shorter paths".into());
        }
        let each = |rewrite: &dyn Fn(&Place) -> Option<Rewrite>| {
            let rewrites = cases.iter().map(|case| case.as_ref().and_then(rewrite).unwrap_or(Rewrite::Skip(node)));
            let rewrites: Vec<_> = rewrites.collect();
            Retyped { node: (!rewrites.iter().all(Rewrite::is_skip)).then_some(node), rewrites }
        };
        let copy = |place: &Place| place.is_kept().then_some(Rewrite::Copy(node));
        let is_untouched = cases.iter().flatten().all(|place| place.is_untouched());
        let is_uniform = cases.iter().all(Option::is_some) || cases.iter().all(Option::is_none);
        match &self.schema[node] {
            Kind::Union(branches) if !(is_untouched && is_uniform) => self.union(node, &branches.clone(), cases),
            _ if is_untouched => Ok(each(&copy)),
            Kind::Json => Ok(each(&|place| Some(Rewrite::Json(place.clone())))),
            &Kind::Array(items) => self.items(node, items, false, cases),
            &Kind::Map(values) => self.items(node, values, true, cases),
            Kind::Record(record) => self.record(node, &record.clone(), cases),
            _ => Ok(each(&copy)),
        }
    }

    fn record(&mut self, node: NodeId, record: &RecordType, cases: &[Case]) -> Result<Retyped, String> {
        let (fields, rewrites) = self.fields(&record.fields, cases)?;
        let mut edited = RecordType::new(fields)?;
        edited.positional = record.positional && edited.fields.len() == record.fields.len();
        let rewrite = |(case, fields): (&Case, Vec<Rewrite>)| match case {
            None => Rewrite::Skip(node),
            Some(_) if fields.iter().all(Rewrite::is_copy) => Rewrite::Copy(node),
            Some(_) => Rewrite::Record(fields),
        };
        let rewrites = cases.iter().zip(rewrites).map(rewrite).collect();
        Ok(Retyped { node: Some(self.schema.edited(node, Kind::Record(edited))), rewrites })
    }

    /// A record's edited fields, and for each case a rewrite for each original field.
    pub fn fields(&mut self, originals: &[Field], cases: &[Case]) -> Result<(Vec<Field>, Vec<Vec<Rewrite>>), String> {
        let tree = self.tree;
        let mut edited = Vec::new();
        let mut renamed = Vec::new();
        let mut rewrites = vec![Vec::new(); cases.len()];
        let mut seen: Vec<_> = cases.iter().map(|_| NamesSeen::default()).collect();
        for field in originals {
            if field.takes_unnamed {
                // Paths name its entries as they stood in the record: as members of the object itself.
                let retyped = self.retype(field.node, cases)?;
                edited.extend(retyped.node.map(|node| Field { takes_unnamed: true, ..field.with_type(node) }));
                rewrites.iter_mut().zip(retyped.rewrites).for_each(|(fields, rewrite)| fields.push(rewrite));
                continue;
            }
            let is_named = |name: &str| field.name == name;
            let members: Vec<_> = cases.iter().map(|case| tree.member(case.as_ref()?, is_named)).collect();
            let inner: Vec<_> = members.iter().map(|member| Some(member.as_ref()?.place.clone())).collect();
            let mut retyped = self.retype(field.node, &inner)?;
            if let Some(mut node) = retyped.node {
                if cases.iter().zip(&retyped.rewrites).any(|(case, rewrite)| case.is_some() && rewrite.is_skip()) {
                    node = self.make_nullable(node, &mut retyped.rewrites);
                }
                let mut name = None;
                for (index, (case, member)) in cases.iter().zip(members).enumerate() {
                    let (Some(place), Some(member)) = (case, member) else { continue };
                    let new_name = tree.new_name(&member).unwrap_or(&field.name);
                    if name.replace(new_name).is_some_and(|other| other != new_name) {
                        return Err(format!(
                            "has a map or an array whose values share one type, so {:?} cannot be renamed in only some",
                            field.name
                        ));
                    }
                    seen[index].note(tree, place, &member, is_named);
                    renamed.extend(tree.new_name(&member).map(|_| (index, member)));
                }
                edited.push(Field { name: name.unwrap_or(&field.name).into(), ..field.with_type(node) });
            }
            rewrites.iter_mut().zip(retyped.rewrites).for_each(|(fields, rewrite)| fields.push(rewrite));
        }
        renamed.iter().try_for_each(|(index, member)| seen[*index].check_member(tree, member))?;
        Ok((edited, rewrites))
    }

    /// For a type that is not a union: a union never skips in only some cases.
    fn make_nullable(&mut self, node: NodeId, rewrites: &mut Vec<Rewrite>) -> NodeId {
        if self.schema[node] != Kind::Null {
            let branch = |rewrite: Rewrite| Rewrite::Branch((!rewrite.is_skip()).into(), rewrite.into());
            *rewrites = rewrites.drain(..).map(branch).collect();
        }
        self.schema.nullable(node)
    }

    /// A value that is left out becomes null.
    fn union(&mut self, node: NodeId, branches: &[NodeId], cases: &[Case]) -> Result<Retyped, String> {
        let null = branches.iter().copied().find(|&branch| self.schema[branch] == Kind::Null);
        let retyped = branches.iter().map(|&branch| self.retype(branch, cases)).collect::<Result<Vec<_>, _>>()?;
        if retyped.iter().all(|branch| branch.node.is_none()) {
            return Ok(Retyped { node: None, rewrites: vec![Rewrite::Skip(node); cases.len()] });
        }
        let nodes: Vec<_> =
            branches.iter().zip(&retyped).map(|(&old, new)| new.node.or(null.filter(|&null| null == old))).collect();
        let skips = |branch: &Retyped| branch.rewrites.iter().any(Rewrite::is_skip);
        let added_null = (null.is_none() && retyped.iter().any(skips)).then(|| self.schema.add(Kind::Null));
        let edited: Vec<_> = added_null.into_iter().chain(nodes.iter().flatten().copied()).collect();
        let index = |node: Option<NodeId>| edited.iter().position(|&other| Some(other) == node).unwrap_or(0) as i64;

        let mut rewrites = vec![Vec::new(); cases.len()];
        for branch in retyped {
            for (by_branch, rewrite) in rewrites.iter_mut().zip(branch.rewrites) {
                let target = if rewrite.is_skip() { null.or(added_null) } else { branch.node };
                by_branch.push(Rewrite::Branch(index(target), rewrite.into()));
            }
        }
        let rewrites = rewrites.into_iter().map(Rewrite::Union).collect();
        Ok(Retyped { node: Some(self.schema.edited(node, Kind::Union(edited))), rewrites })
    }

    fn items(&mut self, node: NodeId, item: NodeId, is_map: bool, cases: &[Case]) -> Result<Retyped, String> {
        let tree = self.tree;
        let names = |place| tree.names(place).filter(move |name| is_map || array_index(name).is_some());
        let inner = |place: &Place, name: Option<&str>| match is_map {
            true => tree.member(place, |other| Some(other) == name).map(|member| member.place),
            false => tree.element(place, name.and_then(array_index)),
        };
        let mut item_cases = Vec::new();
        for place in cases.iter().flatten() {
            item_cases.extend(names(place).map(Some).chain([None]).map(|name| inner(place, name)));
        }
        // Items that are left out need no place in the type.
        let staying: Vec<_> = item_cases.iter().filter(|case| case.is_some()).cloned().collect();
        let retyped = self.retype(item, &staying)?;
        let mut made = retyped.rewrites.into_iter();
        let mut item_cases = item_cases.into_iter();
        let mut next = || item_cases.next().flatten().and_then(|_| made.next()).unwrap_or(Rewrite::Skip(item));

        let mut rewrites = Vec::new();
        for case in cases {
            rewrites.push(case.as_ref().map_or(Rewrite::Skip(node), |place| {
                let named = names(place).map(|name| (name.into(), next())).collect();
                Rewrite::Items(Items { is_map, place: place.clone(), named, rest: next() }.into())
            }));
        }
        let item = retyped.node.unwrap_or(item);
        let kind = if is_map { Kind::Map(item) } else { Kind::Array(item) };
        Ok(Retyped { node: Some(self.schema.edited(node, kind)), rewrites })
    }
}
