//! Sizes, durations and CPU amounts as people write them in a manifest.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;
const TIB: u64 = 1 << 40;
const BINARY_UNITS: [(&str, u64); 4] = [("Ti", TIB), ("Gi", GIB), ("Mi", MIB), ("Ki", KIB)];
const DECIMAL_UNITS: [(&str, u64); 5] =
    [("T", 1_000_000_000_000), ("G", 1_000_000_000), ("M", 1_000_000), ("k", 1_000), ("", 1)];
const MILLISECONDS_PER_UNIT: [(&str, u64); 5] =
    [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1_000), ("ms", 1)];
/// Keeps every sum of an instant and an interval far from overflow.
const LONGEST_INTERVAL_MS: u64 = 3_660 * 86_400_000;

/// Text that is not an amount of the expected kind.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct UnitError {
    text: String,
    expected: &'static str,
}

/// A number of bytes, written as a Kubernetes quantity: `25Mi`, `1.5Gi`, `100M` or `1048576`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ByteSize(u64);

impl ByteSize {
    pub const fn from_bytes(bytes: u64) -> Self {
        Self(bytes)
    }

    pub const fn from_mib(mebibytes: u64) -> Self {
        Self(mebibytes.saturating_mul(MIB))
    }

    pub const fn bytes(self) -> u64 {
        self.0
    }
}

impl FromStr for ByteSize {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let (number, unit) = split_number(text.trim());
        let scale = BINARY_UNITS.iter().chain(&DECIMAL_UNITS).find(|(name, _)| *name == unit);
        scale
            .and_then(|(_, scale)| scale_decimal(number, *scale))
            .map(Self)
            .ok_or_else(|| UnitError { text: text.to_owned(), expected: "a size such as 25Mi, 1.5Gi or 1048576" })
    }
}

/// Writes the largest binary unit that is exact, as Kubernetes does.
impl fmt::Display for ByteSize {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match BINARY_UNITS.iter().find(|(_, scale)| self.0 >= *scale && self.0.is_multiple_of(*scale)) {
            Some((unit, scale)) => formatter.pad(&format!("{}{unit}", self.0 / scale)),
            None => formatter.pad(&self.0.to_string()),
        }
    }
}

/// A length of time above zero: `500ms`, `30s`, `10m`, `1h30m` or `1d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Interval {
    milliseconds: u64,
}

impl Interval {
    /// Returns `None` for zero and for more than ten years.
    pub const fn from_millis(milliseconds: u64) -> Option<Self> {
        if milliseconds == 0 || milliseconds > LONGEST_INTERVAL_MS { None } else { Some(Self { milliseconds }) }
    }

    pub const fn duration(self) -> Duration {
        Duration::from_millis(self.milliseconds)
    }

    pub const fn millis(self) -> i64 {
        self.milliseconds as i64
    }
}

impl FromStr for Interval {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        sum_milliseconds(text.trim()).and_then(Self::from_millis).ok_or_else(|| UnitError {
            text: text.to_owned(),
            expected: "a duration from 1ms to ten years, such as 30s, 10m, 1h30m or 1d",
        })
    }
}

fn sum_milliseconds(mut rest: &str) -> Option<u64> {
    let mut total: u64 = 0;
    while !rest.is_empty() {
        let (number, after) = split_number(rest);
        let (unit, after) = after.split_at(after.find(|c: char| c.is_ascii_digit()).unwrap_or(after.len()));
        let (_, scale) = MILLISECONDS_PER_UNIT.iter().find(|(name, _)| *name == unit)?;
        total = total.checked_add(number.parse::<u64>().ok()?.checked_mul(*scale)?)?;
        rest = after;
    }
    Some(total)
}

impl fmt::Display for Interval {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.milliseconds;
        for (unit, scale) in MILLISECONDS_PER_UNIT {
            if rest >= scale {
                write!(formatter, "{}{unit}", rest / scale)?;
                rest %= scale;
            }
        }
        Ok(())
    }
}

/// An amount of CPU above zero: `250m`, `0.5` or `2`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cpu {
    millicores: u64,
}

impl Cpu {
    pub(crate) const QUARTER: Self = Self { millicores: 250 };

    pub const fn millicores(self) -> u64 {
        self.millicores
    }
}

impl FromStr for Cpu {
    type Err = UnitError;

    fn from_str(text: &str) -> Result<Self, UnitError> {
        let millicores = match split_number(text.trim()) {
            (number, "m") => scale_decimal(number, 1),
            (number, "") => scale_decimal(number, 1_000),
            _ => None,
        };
        millicores
            .filter(|millicores| *millicores > 0)
            .map(|millicores| Self { millicores })
            .ok_or_else(|| UnitError { text: text.to_owned(), expected: "an amount of CPU such as 250m or 2" })
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.millicores.is_multiple_of(1_000) {
            write!(formatter, "{}", self.millicores / 1_000)
        } else {
            write!(formatter, "{}m", self.millicores)
        }
    }
}

fn split_number(text: &str) -> (&str, &str) {
    text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()))
}

/// `number × scale`, rounded up as Kubernetes rounds quantities.
fn scale_decimal(number: &str, scale: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, "0"));
    if whole.is_empty() || fraction.is_empty() {
        return None;
    }
    let divisor = 10u128.checked_pow(u32::try_from(fraction.len()).ok()?)?;
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    u64::try_from(digits.checked_mul(scale.into())?.div_ceil(divisor)).ok()
}

/// Reads an amount from a string or a bare number, since YAML makes `1048576` a number.
struct AmountVisitor<T>(fn(&str) -> Result<T, UnitError>);

impl<T> Visitor<'_> for AmountVisitor<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a number with its unit")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        self.0(text).map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

macro_rules! written_as_text {
    ($type:ident, $schema:tt) => {
        impl Serialize for $type {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(AmountVisitor(Self::from_str))
            }
        }

        impl JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

written_as_text!(ByteSize, {
    "x-kubernetes-int-or-string": true,
    "maxLength": 24,
    "pattern": r"^[0-9]+(\.[0-9]+)?(Ki|Mi|Gi|Ti|k|M|G|T)?$",
});
// With no type, since `int-or-string` would refuse `0.5`.
written_as_text!(Cpu, {
    "x-kubernetes-preserve-unknown-fields": true,
    "maxLength": 16,
    "pattern": r"^[0-9]+(\.[0-9]+)?m?$",
});
written_as_text!(Interval, {
    "type": "string",
    "maxLength": 32,
    "x-kubernetes-validations": [{
        "rule": "self.matches('^([0-9]+(ms|s|m|h|d))+$') && self.matches('[1-9]')",
        "message": "must be a duration above zero, such as 30s, 10m, 1h30m or 1d",
    }],
});

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_kubernetes_reads_them() {
        let cases = [("25Mi", 25 * MIB), ("1.5Gi", 1536 * MIB), ("100M", 100_000_000), ("7", 7), ("0.0001k", 1)];
        for (text, bytes) in cases {
            assert_eq!(text.parse(), Ok(ByteSize(bytes)), "{text}");
        }
        for text in ["", "Mi", "25MB", "25mi", "-1", "1.", ".5Gi", "1.2.3", "99999999999Ti", "25 Mi", "５Mi"] {
            assert!(text.parse::<ByteSize>().is_err(), "{text}");
        }
    }

    #[test]
    fn intervals_add_up_their_parts() {
        for (text, milliseconds) in [("500ms", 500), ("10m", 600_000), ("1h30m", 5_400_000), ("1d0s", 86_400_000)] {
            assert_eq!(text.parse(), Ok(Interval { milliseconds }), "{text}");
        }
        for text in ["", "0s", "600", "1.5h", "1w", "-1s", "h", "4000d", "99999999999999999999d"] {
            assert!(text.parse::<Interval>().is_err(), "{text}");
        }
    }

    #[test]
    fn cpu_is_written_as_kubernetes_writes_it() {
        for (text, written) in [("250m", "250m"), ("0.5", "500m"), ("2000m", "2"), ("1", "1")] {
            assert_eq!(text.parse::<Cpu>().unwrap().to_string(), written);
        }
        assert!("0".parse::<Cpu>().is_err());
    }

    #[test]
    fn what_is_written_reads_back_and_no_text_panics() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5_000 {
            let size = ByteSize(random.u64(..1 << 22) << random.u32(..42));
            assert_eq!(size.to_string().parse(), Ok(size));
            let interval = Interval { milliseconds: random.u64(1..=LONGEST_INTERVAL_MS) };
            assert_eq!(interval.to_string().parse(), Ok(interval));

            let noise: String =
                (0..random.usize(..50)).filter_map(|_| random.choice(['9', '9', '0', '.', 'm', 's', 'é'])).collect();
            let _ = (noise.parse::<ByteSize>(), noise.parse::<Interval>(), noise.parse::<Cpu>());
        }
    }
}
