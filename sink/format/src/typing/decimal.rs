//! Decimals of any scale and precision.

use super::value::push_text;
use crate::datum::{DatumReader, check_decimal, push_bytes};
use crate::error::ValueError;
use crate::scalar::decimal::{self, MAX_TEXT_DIGITS};
use crate::schema::{Kind, Schema};

pub struct Decimal<'a> {
    unscaled: &'a [u8],
    scale: i64,
    /// The scale that the schema states, which a value with a scale of its own may differ from.
    stated_scale: Option<i32>,
}

#[inline]
pub fn read<'a>(
    source: &Schema,
    plain: &Kind,
    stated_scale: Option<i32>,
    input: &mut DatumReader<'a>,
) -> Result<Decimal<'a>, ValueError> {
    let (mut unscaled, mut scale) = (None, None);
    match plain {
        Kind::Record(record) => {
            for field in &record.fields {
                let node =
                    if let Kind::Union(branches) = &source[field.node] { *input.choice(branches)? } else { field.node };
                match (field.name.as_str(), &source[node]) {
                    ("value", Kind::Bytes) => {
                        unscaled = Some(match decimal::shortest(input.bytes()?) {
                            // Protobuf leaves a zero out, and Java's Avro reader takes no decimal without a byte.
                            [] => &[0][..],
                            bytes => bytes,
                        })
                    }
                    ("scale", Kind::Integer { .. }) => scale = Some(input.long()?),
                    _ => input.skip(source, node)?,
                }
            }
        }
        &Kind::Fixed { size } => (unscaled, scale) = (Some(input.take(size)?), stated_scale.map(i64::from)),
        _ => (unscaled, scale) = (Some(input.bytes()?), stated_scale.map(i64::from)),
    }
    let (unscaled, scale) = unscaled.zip(scale).ok_or("is a decimal that lacks its value or its scale")?;
    Ok(Decimal { unscaled, scale, stated_scale })
}

impl Decimal<'_> {
    /// A value beyond the precision that its own schema states is not valid.
    #[inline]
    pub fn push(&self, stated_precision: Option<u32>, stored: &Kind, out: &mut Vec<u8>) -> Result<bool, ValueError> {
        if let Some(precision) = stated_precision.filter(|_| self.stated_scale.map(i64::from) == Some(self.scale)) {
            check_decimal(decimal::fits(self.unscaled, precision), precision)?;
        }
        let &Kind::Decimal { precision, scale, size } = stored else {
            let is_sane = decimal::can_be_text(self.unscaled, self.scale);
            check_decimal(is_sane, MAX_TEXT_DIGITS)?;
            return Ok(push_text(out, |out| decimal::push_text(self.unscaled, self.scale as i32, out)));
        };
        let rescaled;
        let unscaled = match i64::from(scale).saturating_sub(self.scale) {
            0 => self.unscaled,
            shift => {
                rescaled = decimal::shifted(self.unscaled, shift);
                let Some(rescaled) = &rescaled else { return Ok(false) };
                rescaled
            }
        };
        match size {
            Some(_) => out.extend_from_slice(unscaled),
            None => push_bytes(unscaled, out),
        }
        Ok(decimal::fits(unscaled, precision))
    }
}
