//! Rewrites a row to the table's schema: a datum with every column, in the table's order and with its types.

use std::sync::Arc;

use super::evolve::Names;
use super::shape::{Form, Presence, Shape};
use super::types::{Field, Type};
use crate::datum::{DatumReader, NULL, PRESENT, Prefix, parse_uuid, push_bytes, push_decimal, push_long};
use crate::error::ValueError;
use crate::json;
use crate::scalar::decimal;
use crate::schema::{Kind, NodeId, Schema, Unit};

pub struct Projection {
    schema: Arc<Schema>,
    row: Step,
    steps: usize,
}

/// A decoder's working space.
#[derive(Default)]
pub struct Projected {
    out: Vec<u8>,
    /// A stack with how much of the row is left at each field of the open records.
    starts: Vec<usize>,
}

/// The way to one column, or to the element of a list.
struct Slot {
    name: String,
    node: NodeId,
    presence: Presence,
    is_optional: bool,
    step: Step,
}

enum Step {
    /// The bytes are the same.
    Copy(NodeId),
    /// For each column, the field that fills it.
    Struct {
        fields: Vec<NodeId>,
        columns: Vec<Option<(usize, Slot)>>,
    },
    /// For each branch, the column that it fills.
    Choice {
        branches: Vec<Option<(usize, Slot)>>,
        columns: usize,
    },
    Items {
        has_keys: bool,
        item: Box<Slot>,
    },
    Micros(Unit),
    Double,
    Decimal {
        size: Option<usize>,
        is_long: bool,
    },
    Symbol(NodeId),
    Json(NodeId),
    UuidFromText,
    TextFromUuid,
    FixedFromBytes(usize),
    BytesFromFixed(usize),
}

impl Projection {
    /// `columns` must have been evolved for this shape. A cause is phrased to follow "has a schema that".
    pub fn new(schema: Arc<Schema>, row: &Shape, columns: &[Field]) -> Result<Self, String> {
        let mut planner = Planner { schema: &schema, steps: 0 };
        let row = planner.step(row, &Type::Struct(columns.to_vec()), "")?;
        let steps = planner.steps;
        Ok(Self { schema, row, steps })
    }

    #[inline]
    pub fn apply<'r>(&self, row: &'r [u8], space: &'r mut Projected) -> Result<&'r [u8], ValueError> {
        if matches!(self.row, Step::Copy(_)) {
            return Ok(row);
        }
        let Projected { out, starts } = space;
        out.clear();
        starts.clear();
        Projector { schema: &self.schema, row, out, starts }.step(&self.row, &mut DatumReader(row))?;
        ValueError::check_row(out).map(|()| &out[..])
    }

    pub fn memory_bytes(&self) -> usize {
        self.schema.memory_bytes() + self.steps * 2 * size_of::<Slot>()
    }
}

impl Slot {
    fn is_copy(&self) -> bool {
        let same = if self.is_optional { Presence::Branch { null: Some(0) } } else { Presence::Always };
        self.presence == same && matches!(self.step, Step::Copy(_))
    }
}

struct Planner<'a> {
    schema: &'a Schema,
    steps: usize,
}

impl Planner<'_> {
    fn slot(&mut self, shape: &Shape, column: &Field, parent: &str) -> Result<Slot, String> {
        let step = self.step(shape, &column.kind, &format!("{parent}{}.", column.name))?;
        let Shape { node, presence, .. } = *shape;
        Ok(Slot { name: column.name.clone(), node, presence, is_optional: !column.required, step })
    }

    fn step(&mut self, shape: &Shape, kind: &Type, path: &str) -> Result<Step, String> {
        self.steps += kind.parts().len();
        let inner = self.schema.not_null(shape.node);
        Ok(match (&shape.form, kind.parts()) {
            (Form::Nothing, _) => Step::Copy(shape.node),
            (form, _) if *kind == Type::Uuid && !is_text(self.schema, form) => {
                return Err(format!("has no text at {}, where the table has uuid", path.trim_end_matches('.')));
            }
            (&Form::Leaf(node), _) => leaf_step(node, &self.schema[node], kind),
            (&Form::Json(node), _) => Step::Json(node),
            (Form::List(item) | Form::Map(item), [.., column]) => match self.slot(item, column, path)? {
                item if item.is_copy() => Step::Copy(inner),
                item => Step::Items { has_keys: matches!(kind, Type::Map(_)), item: item.into() },
            },
            (Form::List(_) | Form::Map(_), []) => {
                return Err(format!("has a list or map at {path}, where the table has {kind}"));
            }
            (Form::Struct(members), columns) => {
                let mut filled = Vec::from_iter(columns.iter().map(|_| None));
                for (field, found) in self.members(members, columns, path)?.into_iter().enumerate() {
                    found.into_iter().for_each(|(column, slot)| filled[column] = Some((field, slot)));
                }
                if let Some((column, _)) = columns.iter().zip(&filled).find(|(it, slot)| it.required && slot.is_none())
                {
                    return Err(lacks(path, column));
                }
                let is_same = |(index, it): (usize, &Option<(usize, Slot)>)| {
                    it.as_ref().is_some_and(|(field, slot)| *field == index && slot.is_copy())
                };
                if members.len() == columns.len() && filled.iter().enumerate().all(is_same) {
                    Step::Copy(inner)
                } else {
                    Step::Struct { fields: members.iter().map(|(_, member)| member.node).collect(), columns: filled }
                }
            }
            (Form::Choice(members), columns) => match columns.iter().find(|column| column.required) {
                Some(column) => return Err(lacks(path, column)),
                None => Step::Choice { branches: self.members(members, columns, path)?, columns: columns.len() },
            },
        })
    }

    /// The column of each, unless it needs none.
    fn members(
        &mut self,
        members: &[(String, Shape)],
        columns: &[Field],
        path: &str,
    ) -> Result<Vec<Option<(usize, Slot)>>, String> {
        let names = Names::of(columns);
        let place = |(name, member): &(String, Shape)| {
            if matches!(member.form, Form::Nothing) {
                return Ok(None);
            }
            let index =
                names.find(name).ok_or_else(|| format!("has {path}{name}, whose column the sink cannot write"))?;
            Ok(Some((index, self.slot(member, &columns[index], path)?)))
        };
        members.iter().map(place).collect()
    }
}

/// Enums and JSON become strings too, but cannot be read as UUIDs.
fn is_text(schema: &Schema, form: &Form) -> bool {
    matches!(*form, Form::Leaf(node) if matches!(schema[node], Kind::String | Kind::Uuid { .. }))
}

fn lacks(path: &str, column: &Field) -> String {
    format!("lacks {path}{}, which the table requires; make that column optional", column.name)
}

fn leaf_step(node: NodeId, source: &Kind, column: &Type) -> Step {
    match (source, column) {
        (&(Kind::Time(unit) | Kind::Timestamp { unit, .. }), _) if unit != Unit::Micros => Step::Micros(unit),
        (Kind::Float, Type::Double) => Step::Double,
        (&Kind::Decimal { size, .. }, Type::Decimal { precision, .. }) => {
            Step::Decimal { size, is_long: *precision <= Type::LONG_PRECISION }
        }
        (Kind::Enum(_), Type::String) => Step::Symbol(node),
        (Kind::Uuid { fixed: true }, Type::String) => Step::TextFromUuid,
        (Kind::Uuid { fixed: true }, _) => Step::Copy(node),
        (_, Type::Uuid) => Step::UuidFromText,
        (Kind::Bytes, &Type::Fixed(size)) => Step::FixedFromBytes(size),
        (&Kind::Fixed { size }, Type::Binary) => Step::BytesFromFixed(size),
        _ => Step::Copy(node),
    }
}

struct Projector<'a> {
    schema: &'a Schema,
    row: &'a [u8],
    out: &'a mut Vec<u8>,
    starts: &'a mut Vec<usize>,
}

impl<'a> Projector<'a> {
    #[inline]
    fn slot(&mut self, slot: &Slot, input: &mut DatumReader<'a>) -> Result<(), ValueError> {
        let mut after_branch = *input;
        let has_value = match slot.presence {
            Presence::Always => true,
            Presence::Never => false,
            Presence::Branch { null } | Presence::Member { null } => Some(after_branch.long()?) != null,
        };
        if !has_value {
            self.out.push(NULL);
            input.skip(self.schema, slot.node)?;
            return ValueError::unless(slot.is_optional, "is null, and the table requires a value");
        }
        if matches!(slot.presence, Presence::Branch { .. }) {
            *input = after_branch;
        }
        self.out.extend(slot.is_optional.then_some(PRESENT));
        self.step(&slot.step, input)
    }

    fn step(&mut self, step: &Step, input: &mut DatumReader<'a>) -> Result<(), ValueError> {
        let (schema, out) = (self.schema, &mut *self.out);
        match *step {
            Step::Copy(node) => {
                let start = input.0;
                input.skip(schema, node)?;
                out.extend_from_slice(&start[..start.len() - input.0.len()]);
            }
            Step::Struct { ref fields, ref columns } => self.record(fields, columns, input)?,
            Step::Choice { ref branches, columns } => {
                let filled = input.choice(branches)?;
                let before = filled.as_ref().map_or(columns, |(column, _)| *column);
                out.extend(std::iter::repeat_n(NULL, before));
                if let Some((_, slot)) = filled {
                    self.slot(slot, input)?;
                    self.out.extend(std::iter::repeat_n(NULL, columns - before - 1));
                }
            }
            Step::Items { has_keys, ref item } => {
                let count = Prefix::reserve(out);
                let items = input.items(|input, _| {
                    if has_keys {
                        push_bytes(input.bytes()?, self.out);
                    }
                    self.slot(item, input).and_then(|()| ValueError::check_row(self.out))
                })?;
                count.end_items(items, self.out);
            }
            Step::Micros(unit) => {
                let (seconds, nanos) = unit.split(input.long()?);
                push_long(Unit::Micros.join(seconds, nanos).ok_or("is too far from 1970 for a table")?, out);
            }
            Step::Double => out.extend(f64::from(f32::from_le_bytes(input.array()?)).to_le_bytes()),
            Step::Decimal { size, is_long } => {
                let unscaled = decimal::to_i128(input.sized(size)?).ok_or("has too many digits")?;
                if is_long { push_long(unscaled as i64, out) } else { push_decimal(unscaled, out) }
            }
            Step::Symbol(node) => match &schema[node] {
                Kind::Enum(symbols) => push_bytes(input.choice(symbols)?.as_bytes(), out),
                _ => unreachable!("the step is planned for an enum"),
            },
            Step::Json(node) => {
                let length = Prefix::reserve(out);
                json::push_datum(schema, node, input, out)?;
                length.end_bytes(out);
            }
            Step::UuidFromText => out.extend(parse_uuid(input.bytes()?)?),
            Step::TextFromUuid => {
                let length = Prefix::reserve(out);
                json::push_uuid(input.array()?, out);
                length.end_bytes(out);
            }
            Step::FixedFromBytes(size) => {
                let bytes = input.bytes()?;
                ValueError::unless(bytes.len() == size, "has another length than its column")?;
                out.extend_from_slice(bytes);
            }
            Step::BytesFromFixed(size) => push_bytes(input.take(size)?, out),
        }
        Ok(())
    }

    /// Fields are mostly in the columns' order. For the others it goes back to where they began.
    fn record(
        &mut self,
        fields: &[NodeId],
        columns: &[Option<(usize, Slot)>],
        input: &mut DatumReader<'a>,
    ) -> Result<(), ValueError> {
        let base = self.starts.len();
        for column in columns {
            let Some((field, slot)) = column else {
                self.out.push(NULL);
                continue;
            };
            let written = if let Some(&left) = self.starts.get(base + field) {
                self.slot(slot, &mut DatumReader(&self.row[self.row.len() - left..]))
            } else {
                for &passed in &fields[self.starts.len() - base..*field] {
                    self.starts.push(input.0.len());
                    input.skip(self.schema, passed)?;
                }
                self.starts.push(input.0.len());
                self.slot(slot, input)
            };
            written.map_err(|error| error.inside(&slot.name))?;
        }
        let passed = self.starts.len() - base;
        self.starts.truncate(base);
        fields[passed..].iter().try_for_each(|&field| input.skip(self.schema, field))
    }
}
