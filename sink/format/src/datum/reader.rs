//! Reads Avro's binary encoding.

use crate::error::ValueError;
use crate::schema::{Kind, NodeId, Schema};

const TRUNCATED: &str = "ends too early for its schema";

/// The bytes that are still to be read.
#[derive(Clone, Copy)]
pub struct DatumReader<'a>(pub &'a [u8]);

impl<'a> DatumReader<'a> {
    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, ValueError> {
        // Lengths and the branches of unions are nearly all one byte.
        if let [byte @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Ok(u64::from(*byte));
        }
        self.long_varint()
    }

    fn long_varint(&mut self) -> Result<u64, ValueError> {
        let mut value = 0;
        for (index, &byte) in self.0.iter().take(10).enumerate() {
            value |= u64::from(byte & 0x7F) << (7 * index);
            if byte < 0x80 && (index < 9 || byte < 2) {
                self.0 = &self.0[index + 1..];
                return Ok(value);
            }
        }
        Err(ValueError::new(if self.0.len() < 10 { TRUNCATED } else { "has a number of more than 64 bits" }))
    }

    #[inline]
    pub fn long(&mut self) -> Result<i64, ValueError> {
        self.varint().map(unzigzag)
    }

    #[inline]
    pub fn take(&mut self, length: usize) -> Result<&'a [u8], ValueError> {
        self.0.split_off(..length).ok_or_else(|| ValueError::new(TRUNCATED))
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], ValueError> {
        let (head, rest) = self.0.split_first_chunk().ok_or(TRUNCATED)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], ValueError> {
        let length = self.long()?;
        self.take(length as usize)
    }

    /// A fixed of this size, or else bytes.
    #[inline]
    pub fn sized(&mut self, size: Option<usize>) -> Result<&'a [u8], ValueError> {
        match size {
            Some(size) => self.take(size),
            None => self.bytes(),
        }
    }

    /// Reads the index of a union's branch or an enum's symbol.
    #[inline]
    pub fn choice<'c, T>(&mut self, choices: &'c [T]) -> Result<&'c T, ValueError> {
        Ok(choices.get(self.long()? as usize).ok_or("names a branch or a symbol that its schema lacks")?)
    }

    /// Calls `item` at the start of each item of an array or a map, with its index. Gives the count.
    #[inline]
    pub fn items(
        &mut self,
        mut item: impl FnMut(&mut Self, usize) -> Result<(), ValueError>,
    ) -> Result<usize, ValueError> {
        let mut index = 0;
        loop {
            let count = self.long()?;
            if count == 0 {
                return Ok(index);
            }
            let stated_bytes = if count < 0 { Some(self.long()?) } else { None };
            let before = self.0.len();
            for _ in 0..count.unsigned_abs() {
                item(self, index)?;
                index += 1;
            }
            // Other readers skip by the stated size, so a wrong one would spoil the rest of the file for them.
            let is_true = stated_bytes.is_none_or(|stated| stated == (before - self.0.len()) as i64);
            ValueError::unless(is_true, "has a block whose stated size is wrong")?;
        }
    }

    /// How many items the next block of a checked array or map has.
    #[inline]
    pub fn block_count(&mut self) -> Result<u64, ValueError> {
        let count = self.long()?;
        if count < 0 {
            self.varint()?;
        }
        Ok(count.unsigned_abs())
    }

    /// Moves to the value of the item that `is_it` picks, which reads whatever comes before that value.
    pub fn seek(
        &mut self,
        schema: &Schema,
        node: NodeId,
        is_it: impl Fn(&mut Self, usize) -> Result<bool, ValueError>,
    ) -> Result<Option<NodeId>, ValueError> {
        let mut found = None;
        self.items(|input, index| {
            found = is_it(input, index)?.then_some(*input).or(found);
            input.skip(schema, node)
        })?;
        *self = found.unwrap_or(*self);
        Ok(found.map(|_| node))
    }

    /// Passes a value that is already checked.
    pub fn skip(&mut self, schema: &Schema, node: NodeId) -> Result<(), ValueError> {
        match &schema[node] {
            Kind::Null => Ok(()),
            Kind::Boolean => self.take(1).map(drop),
            Kind::Float => self.take(4).map(drop),
            Kind::Double => self.take(8).map(drop),
            Kind::Integer { .. } | Kind::Enum(_) | Kind::Date | Kind::Time(_) | Kind::Timestamp { .. } => {
                self.varint().map(drop)
            }
            Kind::Bytes | Kind::String | Kind::Json => self.bytes().map(drop),
            Kind::Fixed { size } => self.take(*size).map(drop),
            Kind::Uuid { fixed } => self.sized(fixed.then_some(16)).map(drop),
            Kind::Decimal { size, .. } => self.sized(*size).map(drop),
            &Kind::Array(items) => self.items(|input, _| input.skip(schema, items)).map(drop),
            &Kind::Map(values) => {
                self.items(|input, _| input.bytes().and_then(|_| input.skip(schema, values))).map(drop)
            }
            Kind::Record(record) => record.fields.iter().try_for_each(|field| self.skip(schema, field.node)),
            Kind::Union(branches) => self.choice(branches).and_then(|&branch| self.skip(schema, branch)),
        }
    }
}

#[inline]
pub fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

/// The key of the map entry that begins here.
pub fn key_at(datum: &[u8], start: u32) -> &[u8] {
    DatumReader(&datum[start as usize..]).bytes().unwrap_or_default()
}
