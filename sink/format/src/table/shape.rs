//! A row's schema as a table sees it: a finite tree, in which a union is a struct of its branches.

use std::collections::HashSet;

use super::types::{Field, Type};
use crate::parquet::{DEPTHS, MAX_COLUMNS, member_name};
use crate::schema::{Kind, NodeId, Schema, unique};

pub struct Shape {
    /// With its union, if it has one.
    pub node: NodeId,
    pub presence: Presence,
    pub form: Form,
}

/// How a datum says whether there is a value.
#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    Always,
    Never,
    /// By the branch of a union that has at most one other.
    Branch {
        null: Option<i64>,
    },
    /// By the branch of a union, which also tells which member has the value.
    Member {
        null: Option<i64>,
    },
}

pub enum Form {
    /// It is always null, and so needs no column.
    Nothing,
    Leaf(NodeId),
    /// JSON text, for what a table has no type for.
    Json(NodeId),
    Struct(Vec<(String, Shape)>),
    /// One member for each branch.
    Choice(Vec<(String, Shape)>),
    List(Box<Shape>),
    Map(Box<Shape>),
}

impl Shape {
    /// Always a struct. A value that is no record is the column `value`.
    pub fn of_row(schema: &Schema) -> Result<Self, String> {
        let attempt = |max_depth| Shaper { schema, max_depth, enclosing: Vec::new(), columns: 0 }.shape(schema.root);
        let shape = DEPTHS.into_iter().find_map(attempt);
        let shape = shape.ok_or_else(|| format!("has more than {MAX_COLUMNS} columns"))?;
        match shape {
            Self { form: Form::Nothing, .. } => Err("has nothing to store".into()),
            Self { presence: Presence::Always, form: Form::Struct(_), .. } => Ok(shape),
            _ => Ok(Self {
                node: shape.node,
                presence: Presence::Always,
                form: Form::Struct(vec![("value".into(), shape)]),
            }),
        }
    }

    /// All are optional, since a later version of the schema may lack them.
    pub fn columns(&self, schema: &Schema) -> Vec<Field> {
        let (Form::Struct(members) | Form::Choice(members)) = &self.form else { return Vec::new() };
        members.iter().filter_map(|(name, shape)| shape.field(name, schema)).collect()
    }

    fn field(&self, name: &str, schema: &Schema) -> Option<Field> {
        let part = |name, shape: &Self| shape.field(name, schema).unwrap_or(Field::new(0, name, false, Type::String));
        let kind = match &self.form {
            Form::Nothing => return None,
            Form::Leaf(node) => leaf_type(&schema[*node])?,
            Form::Json(_) => Type::String,
            Form::Struct(_) | Form::Choice(_) => Type::Struct(self.columns(schema)),
            Form::List(element) => Type::List(part("element", element).into()),
            Form::Map(value) => Type::Map(Box::new([Field::new(0, "key", true, Type::String), part("value", value)])),
        };
        Some(Field::new(0, name, false, kind))
    }
}

fn leaf_type(kind: &Kind) -> Option<Type> {
    Some(match *kind {
        Kind::Boolean => Type::Boolean,
        Kind::Integer { bits: 64 } => Type::Long,
        Kind::Integer { .. } => Type::Int,
        Kind::Float => Type::Float,
        Kind::Double => Type::Double,
        Kind::Fixed { size: size @ 1..=0xFFFF } => Type::Fixed(size),
        Kind::Bytes | Kind::Fixed { .. } => Type::Binary,
        Kind::String | Kind::Json | Kind::Enum(_) => Type::String,
        Kind::Uuid { .. } => Type::Uuid,
        Kind::Decimal { precision: precision @ ..=Type::MAX_PRECISION, scale, .. } => {
            Type::Decimal { precision, scale }
        }
        Kind::Date => Type::Date,
        Kind::Time(_) => Type::Time,
        Kind::Timestamp { utc, .. } => Type::Timestamp { utc },
        Kind::Null | Kind::Decimal { .. } | Kind::Array(_) | Kind::Map(_) | Kind::Record(_) | Kind::Union(_) => {
            return None;
        }
    })
}

/// Those that share a short name get their full ones, since a later version may list them in another order.
fn member_names(schema: &Schema, branches: &[NodeId]) -> impl Iterator<Item = String> {
    let short = Vec::from_iter(branches.iter().map(|&branch| member_name(schema, branch, &mut HashSet::new())));
    let (mut seen, mut taken) = (HashSet::new(), HashSet::new());
    let shared = HashSet::<_>::from_iter(short.iter().filter(|&name| !seen.insert(name)).cloned());
    short.into_iter().zip(branches).map(move |(short, &branch)| {
        let full = &schema.node(branch).name;
        unique(if shared.contains(&short) && !full.is_empty() { full.replace('.', "_") } else { short }, &mut taken)
    })
}

struct Shaper<'a> {
    schema: &'a Schema,
    max_depth: usize,
    /// The types around the one at hand that each take a level of the table.
    enclosing: Vec<NodeId>,
    columns: usize,
}

impl Shaper<'_> {
    /// `None` if there are too many columns.
    fn shape(&mut self, node: NodeId) -> Option<Shape> {
        let schema = self.schema;
        let Kind::Union(branches) = &schema[node] else {
            let presence = if schema[node] == Kind::Null { Presence::Never } else { Presence::Always };
            return Some(Shape { node, presence, form: self.form(node)? });
        };
        let null = branches.iter().position(|&branch| schema[branch] == Kind::Null).map(|index| index as i64);
        let others = Vec::from_iter(branches.iter().filter(|&&branch| schema[branch] != Kind::Null));
        let (presence, form) = match others[..] {
            [] => (Presence::Never, self.leaf(Form::Nothing)),
            [&only] if branches.len() <= 2 => (Presence::Branch { null }, self.form(only)),
            _ => (Presence::Member { null }, self.form(node)),
        };
        Some(Shape { node, presence, form: form? })
    }

    fn form(&mut self, node: NodeId) -> Option<Form> {
        let (schema, kind) = (self.schema, &self.schema[node]);
        // A table cannot say that a type contains itself.
        let may_nest = !self.enclosing.contains(&node) && self.enclosing.len() < self.max_depth;
        self.enclosing.push(node);
        let form = match kind {
            Kind::Null => self.leaf(Form::Nothing),
            _ if leaf_type(kind).is_some() => self.leaf(Form::Leaf(node)),
            &Kind::Array(items) if may_nest => self.shape(items).map(|element| Form::List(element.into())),
            &Kind::Map(values) if may_nest => self.shape(values).map(|value| Form::Map(value.into())),
            Kind::Record(record) if may_nest => {
                let members = self.members(record.fields.iter().map(|field| (field.name.clone(), field.node)))?;
                let has_column = members.iter().any(|(_, shape)| !matches!(shape.form, Form::Nothing));
                if has_column { Some(Form::Struct(members)) } else { self.leaf(Form::Json(node)) }
            }
            Kind::Union(branches) if may_nest => {
                self.members(member_names(schema, branches).zip(branches.iter().copied())).map(Form::Choice)
            }
            _ => self.leaf(Form::Json(node)),
        };
        self.enclosing.pop();
        form
    }

    fn members(&mut self, members: impl Iterator<Item = (String, NodeId)>) -> Option<Vec<(String, Shape)>> {
        members.map(|(name, node)| Some((name, self.shape(node)?))).collect()
    }

    fn leaf(&mut self, form: Form) -> Option<Form> {
        self.columns += 1;
        (self.columns <= MAX_COLUMNS).then_some(form)
    }
}
