//! Parquet's hybrid of run lengths and bit packing, for levels and dictionary indexes.

use crate::datum::push_varint;

/// Values are packed in eights, and a shorter run would not pay.
const GROUP: usize = 8;
/// So that a packed run's header is one byte, which can be counted up in place.
const MAX_GROUPS_HEADER: u8 = 63 << 1 | 1;

pub struct Rle {
    width: u32,
    bytes: Vec<u8>,
    /// Values that came before the current run and are not yet packed.
    group: [u32; GROUP],
    grouped: usize,
    run_value: u32,
    run_length: usize,
    /// The header of the packed run at the end of `bytes`, if that is what they end in.
    open_header: Option<usize>,
}

impl Rle {
    pub fn new(highest: u32) -> Self {
        let width = u32::BITS - highest.leading_zeros();
        Self { width, bytes: Vec::new(), group: [0; GROUP], grouped: 0, run_value: 0, run_length: 0, open_header: None }
    }

    pub fn width(&self) -> u32 {
        self.width
    }

    pub fn memory_bytes(&self) -> usize {
        self.bytes.capacity()
    }

    #[inline]
    pub fn push(&mut self, value: u32) {
        if value != self.run_value {
            self.end_run();
            self.run_value = value;
        }
        self.run_length += 1;
    }

    /// Gives all that was pushed, and starts afresh.
    pub fn take(&mut self) -> Vec<u8> {
        self.end_run();
        if self.grouped > 0 {
            self.group[self.grouped..].fill(0);
            self.pack();
        }
        self.open_header = None;
        std::mem::take(&mut self.bytes)
    }

    fn end_run(&mut self) {
        let mut left = std::mem::take(&mut self.run_length);
        while left > 0 && (self.grouped > 0 || left < GROUP) {
            self.group[self.grouped] = self.run_value;
            self.grouped += 1;
            left -= 1;
            if self.grouped == GROUP {
                self.pack();
            }
        }
        if left > 0 {
            push_varint((left as u64) << 1, &mut self.bytes);
            self.bytes.extend_from_slice(&self.run_value.to_le_bytes()[..self.width.div_ceil(8) as usize]);
            self.open_header = None;
        }
    }

    fn pack(&mut self) {
        let header = self.open_header.filter(|&at| self.bytes[at] < MAX_GROUPS_HEADER).unwrap_or_else(|| {
            self.bytes.push(1);
            self.bytes.len() - 1
        });
        self.bytes[header] += 2;
        self.open_header = Some(header);
        let mut bits = 0_u64;
        let mut count = 0;
        for value in self.group {
            bits |= u64::from(value) << count;
            count += self.width;
            while count >= 8 {
                self.bytes.push(bits as u8);
                bits >>= 8;
                count -= 8;
            }
        }
        self.grouped = 0;
    }
}
