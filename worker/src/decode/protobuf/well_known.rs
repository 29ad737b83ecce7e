//! The message types that stand for one value: times, wrappers, decimals and free-form JSON.

use super::{Converter, DELIMITED, Entries, FIXED64, Scalar, VARINT};
use crate::decode::datum::{Input, check_decimal, check_utf8};
use crate::decode::decimal::{self, MAX_PRECISION};
use crate::decode::{Misfit, timestamp};
use crate::encode::datum::{Prefix, push_decimal, push_long};
use crate::encode::{json_text, time_text};

const NANOS_PER_SECOND: i128 = 1_000_000_000;

#[derive(Clone, Copy)]
pub enum WellKnown {
    /// A `Timestamp` or a `Duration`.
    Nanoseconds,
    TimestampText,
    Wrapper(Scalar),
    Struct,
    Value,
    ListValue,
    Date,
    TimeOfDay,
    Decimal {
        precision: u32,
        scale: u32,
    },
    /// A decimal whose field declares no scale, so that each value has its own.
    DecimalText,
}

impl<'a> Converter<'a> {
    pub(super) fn well_known(&mut self, known: WellKnown, pieces: Entries) -> Result<(), Misfit> {
        let number = match known {
            WellKnown::Wrapper(scalar) => {
                return self.with_numbered(pieces, |this, [value]| {
                    scalar.push(this.last(value, scalar.wire_type())?, this.out)
                });
            }
            WellKnown::Decimal { precision, scale } => return self.decimal(pieces, precision, scale),
            WellKnown::Nanoseconds => {
                let [seconds, nanos] = self.integers(pieces)?;
                let total = i64::try_from(i128::from(seconds) * NANOS_PER_SECOND + i128::from(nanos));
                total.map_err(|_| "is beyond the 292 years either way that nanoseconds reach")?
            }
            WellKnown::Date => {
                let [year, month, day] = self.integers(pieces)?;
                let date =
                    || jiff::civil::Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok();
                timestamp::days_since_1970(date().filter(|_| year > 0).ok_or("is not a whole date")?)
            }
            WellKnown::TimeOfDay => {
                let parts = self.integers(pieces)?;
                let fits = parts.iter().zip([24, 60, 60, 1_000_000_000]).all(|(part, end)| (0..end).contains(part));
                let [hours, minutes, seconds, nanos] = parts;
                Misfit::unless(fits && nanos % 1000 == 0, "is not a time of day in whole microseconds")?;
                ((hours * 60 + minutes) * 60 + seconds) * 1_000_000 + nanos / 1000
            }
            _ => {
                let prefix = Prefix::reserve(self.out);
                self.text(known, pieces)?;
                prefix.end_bytes(self.out);
                return Misfit::check_row(self.out);
            }
        };
        push_long(number, self.out);
        Ok(())
    }

    fn text(&mut self, known: WellKnown, pieces: Entries) -> Result<(), Misfit> {
        match known {
            WellKnown::TimestampText => {
                let [seconds, nanos] = self.integers(pieces)?;
                Misfit::unless((0..NANOS_PER_SECOND).contains(&nanos.into()), "is not a valid timestamp")?;
                time_text::push_date_time(seconds, nanos, 9, self.out);
                self.out.push(b'Z');
                Ok(())
            }
            WellKnown::DecimalText => {
                let (unscaled, scale) = self.decimal_parts(pieces)?;
                check_decimal(
                    decimal::fits(unscaled, MAX_PRECISION) && scale.abs() <= MAX_PRECISION.into(),
                    MAX_PRECISION,
                )?;
                decimal::push_text(unscaled, scale.max(0) as u32, self.out);
                self.out.extend(std::iter::repeat_n(b'0', (-scale).max(0) as usize));
                Ok(())
            }
            WellKnown::Struct => self.json_items(pieces, *b"{}", |this, entry| {
                this.with_numbered(entry, |this, [name, value]| {
                    this.json_string(name)?;
                    this.out.push(b':');
                    this.json_value(value)
                })
            }),
            WellKnown::ListValue => self.json_items(pieces, *b"[]", Self::json_value),
            _ => self.json_value(pieces),
        }
    }

    fn integers<const N: usize>(&mut self, pieces: Entries) -> Result<[i64; N], Misfit> {
        self.with_numbered(pieces, |this, fields: [Entries; N]| {
            let mut values = [0; N];
            for (value, occurrences) in values.iter_mut().zip(fields) {
                *value = Input(this.last(occurrences, VARINT)?).varint()? as i64;
            }
            Ok(values)
        })
    }

    fn decimal_parts(&mut self, pieces: Entries) -> Result<(&'a [u8], i64), Misfit> {
        self.with_numbered(pieces, |this, [unscaled, _precision, scale]| {
            Ok((this.last(unscaled, DELIMITED)?, Scalar::Int32.integer(this.last(scale, VARINT)?)? as i64))
        })
    }

    fn decimal(&mut self, pieces: Entries, precision: u32, scale: u32) -> Result<(), Misfit> {
        let (unscaled, own_scale) = self.decimal_parts(pieces)?;
        let shift = i64::from(scale) - own_scale;
        let rescaled = || {
            let (value, factor) = (decimal::to_i128(unscaled)?, 10_i128.checked_pow(shift.abs().try_into().ok()?)?);
            if shift >= 0 { value.checked_mul(factor) } else { (value % factor == 0).then(|| value / factor) }
        };
        let value = rescaled().filter(|&value| decimal::i128_fits(value, precision));
        let value = value.ok_or_else(|| Misfit::new(format_args!("does not fit decimal({precision},{scale})")))?;
        push_decimal(value, self.out);
        Ok(())
    }

    fn json_items(
        &mut self,
        pieces: Entries,
        [opener, closer]: [u8; 2],
        item: fn(&mut Self, Entries) -> Result<(), Misfit>,
    ) -> Result<(), Misfit> {
        self.out.push(opener);
        self.with_numbered(pieces, |this, [items]| {
            items.clone().try_for_each(|entry| {
                this.out.extend((entry > items.start).then_some(b','));
                item(this, entry..entry + 1).and_then(|()| Misfit::check_row(this.out))
            })
        })?;
        self.out.push(closer);
        Ok(())
    }

    fn json_value(&mut self, pieces: Entries) -> Result<(), Misfit> {
        self.with_numbered(pieces, |this, kinds: [Entries; 6]| {
            let present = kinds.into_iter().enumerate().filter(|(_, occurrences)| !occurrences.is_empty());
            match present.max_by_key(|(_, occurrences)| this.scratch.wire[occurrences.end - 1].end) {
                None | Some((0, _)) => this.out.extend_from_slice(b"null"),
                Some((1, number)) => {
                    json_text::push_double(f64::from_le_bytes(Input(this.last(number, FIXED64)?).array()?), this.out);
                }
                Some((2, string)) => this.json_string(string)?,
                Some((3, boolean)) => {
                    json_text::push_boolean(Input(this.last(boolean, VARINT)?).varint()? != 0, this.out)
                }
                Some((4, object)) => this.text(WellKnown::Struct, object)?,
                Some((_, list)) => this.text(WellKnown::ListValue, list)?,
            }
            Ok(())
        })
    }

    fn json_string(&mut self, occurrences: Entries) -> Result<(), Misfit> {
        let text = self.last(occurrences, DELIMITED)?;
        check_utf8(text).map(|()| json_text::push_string(text, self.out))
    }
}
