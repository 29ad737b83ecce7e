//! The least and greatest value of a column chunk, by which query engines skip it.

use std::cmp::Ordering;

use parquet::basic::{LogicalType, Type};
use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};
use parquet::schema::types::ColumnDescriptor;

/// Longer bounds are cut short, so that the footer stays small.
pub const MAX_BOUND_BYTES: usize = 64;

#[derive(Default)]
pub struct Bounds {
    /// In the plain encoding, with no length. At most one byte longer than the limit, to show that it was passed.
    pub least_and_greatest: Option<[Vec<u8>; 2]>,
    pub nulls: u64,
    pub nans: u64,
}

impl Bounds {
    /// Takes in plain-encoded values, with a byte for each boolean.
    pub fn include(&mut self, column: &ColumnDescriptor, plain: &[u8]) {
        let sized = |size: usize| plain.chunks_exact(size);
        match column.physical_type() {
            Type::INT32 => self.widen(sized(4), |a, b| int32(a).cmp(&int32(b))),
            Type::INT64 => self.widen(sized(8), |a, b| int64(a).cmp(&int64(b))),
            Type::FLOAT => self.widen(sized(4).filter(|a| !float(a).is_nan()), |a, b| float(a).total_cmp(&float(b))),
            Type::DOUBLE => {
                self.widen(sized(8).filter(|a| !double(a).is_nan()), |a, b| double(a).total_cmp(&double(b)))
            }
            Type::BYTE_ARRAY => {
                let mut rest = plain;
                let values = std::iter::from_fn(|| {
                    let length = int32(rest.split_off(..4)?);
                    rest.split_off(..length as usize)
                });
                self.widen(values, Ord::cmp);
            }
            Type::FIXED_LEN_BYTE_ARRAY if matches!(column.logical_type_ref(), Some(LogicalType::Decimal(_))) => {
                self.widen(sized(column.type_length() as usize), |a, b| (a[0] as i8, a).cmp(&(b[0] as i8, b)));
            }
            Type::FIXED_LEN_BYTE_ARRAY => self.widen(sized(column.type_length() as usize), Ord::cmp),
            _ => self.widen(sized(1), Ord::cmp),
        }
    }

    fn widen<'a>(&mut self, mut values: impl Iterator<Item = &'a [u8]>, compare: impl Fn(&[u8], &[u8]) -> Ordering) {
        let Some(first) = values.next() else { return };
        let (mut least, mut greatest) = (first, first);
        for value in values {
            if compare(value, least).is_lt() {
                least = value;
            } else if compare(value, greatest).is_gt() {
                greatest = value;
            }
        }
        let [least, greatest] = [least, greatest].map(|bound| bound[..bound.len().min(MAX_BOUND_BYTES + 1)].to_vec());
        self.least_and_greatest = Some(match self.least_and_greatest.take() {
            None => [least, greatest],
            Some([low, high]) => [
                std::cmp::min_by(low, least, |a, b| compare(a, b)),
                std::cmp::max_by(high, greatest, |a, b| compare(a, b)),
            ],
        });
    }

    pub fn statistics(mut self, column: &ColumnDescriptor) -> Statistics {
        // In a type's own order the two zeros are equal, so a bound of zero must take in both.
        if let (Type::FLOAT | Type::DOUBLE, Some(bounds)) = (column.physical_type(), &mut self.least_and_greatest) {
            for (bound, sign) in bounds.iter_mut().zip([0x80, 0]) {
                if let [rest @ .., last @ (0 | 0x80)] = &mut bound[..]
                    && rest.iter().all(|&byte| byte == 0)
                {
                    *last = sign;
                }
            }
        }
        match column.physical_type() {
            Type::BOOLEAN => Statistics::Boolean(self.typed(|bound| bound[0] != 0)),
            Type::INT32 => Statistics::Int32(self.typed(int32)),
            Type::INT64 => Statistics::Int64(self.typed(int64)),
            Type::FLOAT => Statistics::Float(self.typed(float).with_nan_count(Some(self.nans))),
            Type::DOUBLE => Statistics::Double(self.typed(double).with_nan_count(Some(self.nans))),
            Type::BYTE_ARRAY => Statistics::ByteArray(self.shortened()),
            _ => {
                let fits = column.type_length() as usize <= MAX_BOUND_BYTES;
                let bounds = Self { least_and_greatest: self.least_and_greatest.filter(|_| fits), ..self };
                Statistics::FixedLenByteArray(bounds.typed(|bound| bound.to_vec().into()))
            }
        }
    }

    fn typed<T>(&self, read: impl Fn(&[u8]) -> T) -> ValueStatistics<T> {
        // Older readers skip by the bounds alone, and would miss a NaN.
        let bounds = self.least_and_greatest.as_ref().filter(|_| self.nans == 0);
        let (least, greatest) = bounds.map(|[least, greatest]| (read(least), read(greatest))).unzip();
        ValueStatistics::new(least, greatest, None, Some(self.nulls), false)
    }

    /// Cuts only at ASCII bytes, so that text stays text.
    fn shortened(mut self) -> ValueStatistics<ByteArray> {
        let mut exact = [false; 2];
        self.least_and_greatest = self.least_and_greatest.take().and_then(|mut bounds| {
            exact = [0, 1].map(|side| bounds[side].len() <= MAX_BOUND_BYTES);
            let cut = |bound: &[u8]| bound[..MAX_BOUND_BYTES].iter().rposition(|&byte| byte < 0x7F);
            if !exact[0] {
                bounds[0].truncate(cut(&bounds[0]).unwrap_or(0));
            }
            if !exact[1] {
                let last = cut(&bounds[1])?;
                bounds[1].truncate(last + 1);
                bounds[1][last] += 1;
            }
            Some(bounds)
        });
        self.typed(|bound| bound.to_vec().into()).with_min_is_exact(exact[0]).with_max_is_exact(exact[1])
    }
}

fn int32(bytes: &[u8]) -> i32 {
    bytes.try_into().map_or(0, i32::from_le_bytes)
}

fn int64(bytes: &[u8]) -> i64 {
    bytes.try_into().map_or(0, i64::from_le_bytes)
}

fn float(bytes: &[u8]) -> f32 {
    f32::from_bits(int32(bytes) as u32)
}

fn double(bytes: &[u8]) -> f64 {
    f64::from_bits(int64(bytes) as u64)
}
