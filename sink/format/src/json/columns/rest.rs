//! The value of `output.restColumn`: a record without what its columns have taken.

use super::paths::Taken;
use crate::datum::{NULL, PRESENT, Prefix};
use crate::error::ValueError;
use crate::json::{JsonReader, push_on_one_line};

/// Appends it to a row. `left` has the positions of the values that were left out of a column, in order. With no
/// `taken`, all else of the text is in columns.
pub fn push_rest(text: &[u8], taken: Option<&Taken>, left: &[u32], out: &mut Vec<u8>) -> Result<(), ValueError> {
    let length = out.len();
    out.push(PRESENT);
    let prefix = Prefix::reserve(out);
    if (Rest { left, out }).parts(&mut JsonReader::new(text), taken)? {
        prefix.end_bytes(out);
    } else {
        out.truncate(length);
        out.push(NULL);
    }
    Ok(())
}

struct Rest<'a> {
    left: &'a [u32],
    out: &'a mut Vec<u8>,
}

impl Rest<'_> {
    /// For an object or an array. Returns whether any of it is left; if not, what it has written is of no use.
    fn parts(&mut self, reader: &mut JsonReader<'_>, taken: Option<&Taken>) -> Result<bool, ValueError> {
        let opener = reader.peek();
        let closer = if opener == b'{' { b'}' } else { b']' };
        self.out.push(opener);
        let (mut more, start, mut index, mut has_any) = (reader.open(closer, 0)?, self.out.len(), 0, false);
        while more {
            let length = self.out.len();
            self.out.extend((length > start).then_some(b','));
            let name = (closer == b'}').then(|| reader.member_name()).transpose()?;
            if let Some(name) = name {
                self.out.push(b'"');
                self.out.extend_from_slice(name.raw());
                self.out.extend_from_slice(b"\":");
            }
            let value_start = self.out.len();
            let has_rest = match taken.map(|taken| taken.part(name, index)) {
                Some(None) => reader.value(0).map(|value| push_on_one_line(value, self.out)).map(|()| true)?,
                inner => self.value(reader, inner.flatten().filter(|inner| !inner.is_whole))?,
            };
            if !has_rest && name.is_some() {
                self.out.truncate(length);
            } else if !has_rest {
                // The elements keep their positions.
                self.out.truncate(value_start);
                self.out.extend_from_slice(b"null");
            }
            ValueError::check_row(self.out)?;
            has_any |= has_rest;
            (more, index) = (reader.next(closer)?, index + 1);
        }
        self.out.push(closer);
        Ok(has_any)
    }

    fn value(&mut self, reader: &mut JsonReader<'_>, taken: Option<&Taken>) -> Result<bool, ValueError> {
        let (first, mut inner) = (reader.peek(), *reader);
        let (start, value) = (inner.position() as u32, reader.value(0)?);
        while self.left.first().is_some_and(|&position| position < start) {
            self.left = &self.left[1..];
        }
        let next_left = self.left.first().filter(|&&position| position < reader.position() as u32);
        let has_parts = matches!(first, b'{' | b'[');
        if next_left == Some(&start) || (taken.is_some() && !has_parts && first != b'n') {
            push_on_one_line(value, self.out);
            return Ok(true);
        }
        Ok(has_parts && (taken.is_some() || next_left.is_some()) && self.parts(&mut inner, taken)?)
    }
}
