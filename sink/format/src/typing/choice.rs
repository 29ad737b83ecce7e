//! The table from what a value stands for to the type that it is stored as. `docs/formats.md` has it in words.

use s3sink_api::spec::{ConnectOptions, OutputTypes};

use crate::scalar::decimal::{MAX_PRECISION, PORTABLE_PRECISION};
use crate::schema::{Kind, Logical, Meaning, Unit};

#[derive(Clone, Copy)]
pub struct Typing {
    /// `None` gives the types of the first release.
    pub types: Option<OutputTypes>,
    /// The value is to be written as JSON, whose text has none of the limits of a column.
    pub is_for_json: bool,
    pub connect: Option<ConnectOptions>,
}

impl Typing {
    /// `None` leaves the value as its plain type.
    pub(super) fn choose(self, plain: &Kind, logical: &Logical) -> Option<Kind> {
        let has_negative_scale = matches!(logical.meaning, Meaning::Decimal { scale: Some(..0), .. });
        if self.connect.is_some() && (logical.is_plain_to_connect || (has_negative_scale && *plain == Kind::Bytes)) {
            return None;
        }
        let kind = match self.types {
            None => logical.first_kind.clone()?,
            Some(_) => self.exact(plain, logical)?,
        };
        Some(match self.types {
            _ if self.is_for_json => for_json(plain, kind),
            Some(OutputTypes::Portable) => portable(&logical.meaning, kind),
            _ => kind,
        })
    }

    /// Whether times are held to the years 1 to 9999, which is as far as Snowflake and Python go.
    pub(super) fn has_four_digit_years(self) -> bool {
        self.types == Some(OutputTypes::Portable) && !self.is_for_json
    }

    fn exact(self, plain: &Kind, logical: &Logical) -> Option<Kind> {
        Some(match logical.meaning {
            Meaning::Decimal { scale: None, .. } if self.is_for_json && logical.first_kind.is_none() => Kind::Json,
            Meaning::Decimal { scale: None, .. } => Kind::String,
            // Oracle's way to say that the point floats. No precision that engines take would hold the number 1.
            Meaning::Decimal { precision: None, scale: Some(scale) }
                if scale >= PORTABLE_PRECISION as i32 && !self.is_for_json =>
            {
                Kind::String
            }
            Meaning::Decimal { precision, scale: Some(scale) } => {
                let assumed = match logical.first_kind {
                    Some(Kind::Decimal { precision, .. }) if scale >= 0 => precision,
                    _ => PORTABLE_PRECISION.saturating_add_signed(scale.min(0)),
                };
                let size = if let Kind::Fixed { size } = *plain { Some(size) } else { None };
                Kind::decimal(precision.unwrap_or(assumed), scale, size)
            }
            Meaning::Date => Kind::Date,
            Meaning::TimeOfDay(unit) => Kind::Time(unit),
            Meaning::Timestamp { unit, utc } => Kind::Timestamp { unit, utc },
            Meaning::Uuid => Kind::Uuid { fixed: *plain != Kind::String },
            Meaning::SmallInteger { bits } => Kind::Integer { bits },
            Meaning::Duration | Meaning::Enum(_) => logical.first_kind.clone()?,
        })
    }
}

fn portable(meaning: &Meaning, exact: Kind) -> Kind {
    match exact {
        Kind::Timestamp { unit: Unit::Nanos, utc } => Kind::Timestamp { unit: Unit::Micros, utc },
        Kind::Time(_) | Kind::Uuid { .. } => Kind::String,
        Kind::Decimal { precision, scale, size } if precision > PORTABLE_PRECISION => match meaning {
            // The precision was only a guess, so nearly all values fit in less.
            Meaning::Decimal { precision: None, .. } => Kind::Decimal { precision: PORTABLE_PRECISION, scale, size },
            _ => Kind::String,
        },
        exact => exact,
    }
}

fn for_json(plain: &Kind, kind: Kind) -> Kind {
    match (plain, kind) {
        (_, Kind::Decimal { scale, size, .. }) => Kind::Decimal { precision: MAX_PRECISION, scale, size },
        (Kind::String, _) | (Kind::Record(_), Kind::Timestamp { .. }) => Kind::String,
        (_, kind) => kind,
    }
}

/// Whether a value has the same bytes in both types.
pub(super) fn keeps_bytes(plain: &Kind, meaning: &Meaning, stored: &Kind) -> bool {
    match (plain, meaning, stored) {
        (Kind::Bytes | Kind::Fixed { .. }, Meaning::Decimal { scale, .. }, Kind::Decimal { scale: kept, .. }) => {
            *scale == Some(*kept as i32)
        }
        (Kind::Integer { .. }, Meaning::Timestamp { unit, .. }, Kind::Timestamp { unit: kept, .. }) => unit == kept,
        (Kind::Integer { .. }, _, Kind::Date | Kind::Time(_) | Kind::Integer { .. }) => true,
        (Kind::String, _, Kind::String) | (_, _, Kind::Uuid { .. }) => true,
        _ => false,
    }
}
