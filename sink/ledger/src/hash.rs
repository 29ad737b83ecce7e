//! Which records an object holds, in 64 bits.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A sum, so that it does not depend on how the records of several partitions were interleaved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OffsetsHash(u64);

impl OffsetsHash {
    /// The timestamp tells a record from one that took its offset after the log was cut.
    #[inline]
    pub fn of(partition: i32, offset: i64, timestamp_ms: Option<i64>) -> Self {
        let words = [i64::from(partition), offset, timestamp_ms.unwrap_or(-1)];
        Self(words.into_iter().fold(0, |hash, word| split_mix(hash ^ word.cast_unsigned())))
    }

    #[inline]
    pub fn add(&mut self, other: Self) {
        self.0 = self.0.wrapping_add(other.0);
    }
}

/// One step of SplitMix64.
#[inline]
fn split_mix(state: u64) -> u64 {
    let word = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let word = (word ^ (word >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ (word >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ (word >> 31)
}

/// As text, since many readers of JSON round large numbers.
impl Serialize for OffsetsHash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:016x}", self.0))
    }
}

impl<'de> Deserialize<'de> for OffsetsHash {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        u64::from_str_radix(&String::deserialize(deserializer)?, 16).map(Self).map_err(D::Error::custom)
    }
}
