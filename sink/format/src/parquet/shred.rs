//! Takes rows apart into columns, with Dremel's repetition and definition levels.

use std::io;
use std::ops::Range;

use super::column::Levels;
use super::teams::Slot;
use crate::datum::{DatumReader, parse_uuid};
use crate::json;
use crate::scalar::decimal;
use crate::schema::{Kind, NodeId, Schema};

/// How one type's values reach their columns.
pub enum Shred {
    Leaf {
        column: usize,
        leaf: Leaf,
    },
    Group(Vec<Shred>),
    /// A union of at most null and one other type.
    Optional {
        null_branch: Option<i64>,
        inner: Box<Shred>,
        columns: Range<usize>,
    },
    /// Any other union: a group with an optional field for each branch but null.
    Choice {
        branches: Vec<Option<(Shred, Range<usize>)>>,
        nullable: bool,
        columns: Range<usize>,
    },
    /// An array, or a map as an array of keys and values. `depth` counts it and the lists around it.
    List {
        item: Box<Shred>,
        depth: u8,
        columns: Range<usize>,
    },
}

#[derive(Clone, Copy)]
pub enum Leaf {
    Null,
    Int32,
    Int64,
    Float,
    Double,
    Bytes,
    Fixed(usize),
    UuidText,
    Enum(NodeId),
    Decimal {
        size: Option<usize>,
        width: usize,
    },
    /// The value's JSON text.
    Json(NodeId),
}

pub struct Shredder<'a, S> {
    pub schema: &'a Schema,
    pub columns: &'a mut [S],
    pub scratch: Vec<u8>,
}

impl<S: Slot> Shredder<'_, S> {
    /// Leaves, optional or not, are most of a row, and take no call.
    #[inline(always)]
    pub fn shred(&mut self, mut shred: &Shred, input: &mut DatumReader<'_>, mut levels: Levels) -> io::Result<()> {
        while let Shred::Optional { null_branch, inner, columns } = shred {
            if Some(input.long()?) == *null_branch {
                return self.nulls(columns.clone(), levels);
            }
            shred = inner;
            levels = levels.deeper();
        }
        match *shred {
            Shred::Leaf { column, leaf } => self.leaf(column, leaf, input, levels),
            _ => self.nested(shred, input, levels),
        }
    }

    fn nested(&mut self, shred: &Shred, input: &mut DatumReader<'_>, levels: Levels) -> io::Result<()> {
        match shred {
            Shred::Leaf { .. } | Shred::Optional { .. } => unreachable!("`shred` takes these itself"),
            Shred::Group(fields) => fields.iter().try_for_each(|field| self.shred(field, input, levels)),
            Shred::Choice { branches, nullable, columns } => {
                let Some((branch, own)) = input.choice(branches)? else { return self.nulls(columns.clone(), levels) };
                let levels = if *nullable { levels.deeper() } else { levels };
                self.nulls(columns.start..own.start, levels)?;
                self.nulls(own.end..columns.end, levels)?;
                self.shred(branch, input, levels.deeper())
            }
            Shred::List { item, depth, columns } => {
                let mut next = levels.deeper();
                let mut is_empty = true;
                while let count @ 1.. = input.block_count()? {
                    for _ in 0..count {
                        self.shred(item, input, next)?;
                        next.repetition = *depth;
                    }
                    is_empty = false;
                }
                if is_empty { self.nulls(columns.clone(), levels) } else { Ok(()) }
            }
        }
    }

    #[inline]
    fn nulls(&mut self, columns: Range<usize>, levels: Levels) -> io::Result<()> {
        self.columns[columns].iter_mut().filter_map(S::column).try_for_each(|column| column.push_null(levels))
    }

    #[inline(always)]
    fn leaf(&mut self, column: usize, leaf: Leaf, input: &mut DatumReader<'_>, levels: Levels) -> io::Result<()> {
        match leaf {
            Leaf::Bytes => {
                let bytes = input.bytes()?;
                self.columns[column].column().map_or(Ok(()), |column| column.push(bytes, levels))
            }
            _ => self.other_leaf(column, leaf, input, levels),
        }
    }

    fn other_leaf(&mut self, column: usize, leaf: Leaf, input: &mut DatumReader<'_>, levels: Levels) -> io::Result<()> {
        let Some(column) = self.columns[column].column() else { return skip(leaf, self.schema, input) };
        let scratch = &mut self.scratch;
        let value: &[u8] = match leaf {
            Leaf::Null => return column.push_null(levels),
            Leaf::Bytes => input.bytes()?,
            Leaf::Fixed(size) => input.take(size)?,
            Leaf::Int32 => return column.push_number((input.long()? as i32).to_le_bytes(), levels),
            Leaf::Int64 => return column.push_number(input.long()?.to_le_bytes(), levels),
            Leaf::Float => {
                let bytes = input.array()?;
                column.bounds.nans += u64::from(f32::from_le_bytes(bytes).is_nan());
                return column.push_number(bytes, levels);
            }
            Leaf::Double => {
                let bytes = input.array()?;
                column.bounds.nans += u64::from(f64::from_le_bytes(bytes).is_nan());
                return column.push_number(bytes, levels);
            }
            Leaf::UuidText => &parse_uuid(input.bytes()?)?,
            Leaf::Enum(node) => match &self.schema[node] {
                Kind::Enum(symbols) => input.choice(symbols)?.as_bytes(),
                _ => return Err(io::Error::other("an enum column has another type")),
            },
            Leaf::Decimal { size, width } => {
                let bytes = decimal::shortest(input.sized(size)?);
                scratch.clear();
                scratch.resize(width.saturating_sub(bytes.len()), decimal::sign_byte(bytes));
                scratch.extend_from_slice(bytes);
                scratch
            }
            Leaf::Json(node) => {
                scratch.clear();
                json::push_datum(self.schema, node, input, scratch)?;
                scratch
            }
        };
        column.push(value, levels)
    }
}

/// Passes over a value whose column another thread encodes.
#[inline]
fn skip(leaf: Leaf, schema: &Schema, input: &mut DatumReader<'_>) -> io::Result<()> {
    match leaf {
        Leaf::Null => {}
        Leaf::Int32 | Leaf::Int64 | Leaf::Enum(_) => _ = input.long()?,
        Leaf::Float => _ = input.take(size_of::<f32>())?,
        Leaf::Double => _ = input.take(size_of::<f64>())?,
        Leaf::Bytes | Leaf::UuidText => _ = input.bytes()?,
        Leaf::Fixed(size) => _ = input.take(size)?,
        Leaf::Decimal { size, .. } => _ = input.sized(size)?,
        Leaf::Json(node) => input.skip(schema, node)?,
    }
    Ok(())
}
