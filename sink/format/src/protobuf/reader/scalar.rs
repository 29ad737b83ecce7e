//! Protobuf's scalar types.

use super::{DELIMITED, FIXED32, FIXED64, VARINT};
use crate::datum::{DatumReader, check_integer, check_utf8, push_bytes, push_decimal, push_long, unzigzag};
use crate::error::ValueError;

#[derive(Clone, Copy, PartialEq)]
pub enum Scalar {
    Double,
    Float,
    Int32,
    Int64,
    Uint32,
    Uint64,
    Sint32,
    Sint64,
    Fixed32,
    Fixed64,
    Sfixed32,
    Sfixed64,
    Bool,
    String,
    Bytes,
}

impl Scalar {
    pub(super) fn wire_type(self) -> u8 {
        match self {
            Self::Double | Self::Fixed64 | Self::Sfixed64 => FIXED64,
            Self::Float | Self::Fixed32 | Self::Sfixed32 => FIXED32,
            Self::String | Self::Bytes => DELIMITED,
            _ => VARINT,
        }
    }

    #[inline]
    pub(super) fn push(self, value: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError> {
        match self {
            Self::Double => out.extend_from_slice(DatumReader(value).take(8)?),
            Self::Float => out.extend_from_slice(DatumReader(value).take(4)?),
            Self::Bool => out.push((self.integer(value)? != 0).into()),
            Self::String => check_utf8(value).map(|()| push_bytes(value, out))?,
            Self::Bytes => push_bytes(value, out),
            Self::Uint64 | Self::Fixed64 => push_decimal(self.integer(value)?, out),
            _ => push_long(self.integer(value)? as i64, out),
        }
        Ok(())
    }

    /// For the key of a map, which Avro has only as a string.
    pub(super) fn push_as_text(self, value: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError> {
        match self {
            Self::String => self.push(value, out)?,
            Self::Bool => push_bytes(if self.integer(value)? == 0 { b"false" } else { b"true" }, out),
            _ => push_bytes(itoa::Buffer::new().format(self.integer(value)?).as_bytes(), out),
        }
        Ok(())
    }

    /// Other parsers cut a number that is too wide for its type; here it does not fit.
    #[inline]
    pub(super) fn integer(self, value: &[u8]) -> Result<i128, ValueError> {
        let mut input = DatumReader(value);
        Ok(match self {
            Self::Fixed32 => u32::from_le_bytes(input.array()?).into(),
            Self::Fixed64 => u64::from_le_bytes(input.array()?).into(),
            Self::Sfixed32 => i32::from_le_bytes(input.array()?).into(),
            Self::Sfixed64 => i64::from_le_bytes(input.array()?).into(),
            Self::Sint64 => input.long()?.into(),
            Self::Int64 => (input.varint()? as i64).into(),
            Self::Uint32 => u32::try_from(input.varint()?).map_err(|_| "does not fit in 32 bits")?.into(),
            Self::Int32 | Self::Sint32 => {
                let wide = match (self, input.varint()?) {
                    (Self::Sint32, wide) => unzigzag(wide),
                    // A few encoders write a negative number in 32 bits, not 64.
                    (_, wide) => u32::try_from(wide).map_or(wide as i64, |narrow| (narrow as i32).into()),
                };
                check_integer(wide, 32).map(|()| wide)?.into()
            }
            _ => input.varint()?.into(),
        })
    }
}
