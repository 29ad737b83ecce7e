//! `output.coerce` and `output.restColumn`: what becomes of a value that does not fit its column as it is.

use super::columns::Columns;
use super::reader::JsonReader;
use super::to_datum::{JsonConverter, push_float};
use super::writer::push_on_one_line;
use crate::datum::{NULL, Prefix, check_integer, push_decimal, push_long};
use crate::error::ValueError;
use crate::scalar::{decimal, number};
use crate::schema::{Kind, NodeId};

impl JsonConverter<'_> {
    /// Converts a value that is not null.
    pub(super) fn lenient_value(
        &mut self,
        columns: &Columns,
        reader: &mut JsonReader<'_>,
        node: NodeId,
        depth: usize,
    ) -> Result<(), ValueError> {
        let (first, start, length) = (reader.peek(), *reader, self.out.len());
        let (spans, left) = (self.scratch.spans.len(), self.scratch.left.len());
        let Err(error) = self.other_value(reader, node, first, depth) else { return Ok(()) };
        *reader = start;
        let token = reader.value(depth)?;
        self.out.truncate(length);
        self.scratch.spans.truncate(spans);
        self.scratch.left.truncate(left);
        if columns.coerces && self.coerce(columns, node, token).is_some() {
            return Ok(());
        }
        if !columns.keeps_rest || depth == 0 {
            return Err(error);
        }
        // Everything in a column may be null, so the byte before the value is its branch.
        self.out.truncate(length - 1);
        self.out.push(NULL);
        self.scratch.left.push(start.position() as u32);
        self.scratch.saw_undeclared = true;
        self.scratch.undeclared.note(b"");
        Ok(())
    }

    /// `None` if that would change what the value says, beyond the digits that its column has no room for.
    fn coerce(&mut self, columns: &Columns, node: NodeId, token: &[u8]) -> Option<()> {
        let (kind, out, is_string) = (&self.schema[node], &mut *self.out, token.starts_with(b"\""));
        let text = if is_string { JsonReader::new(token).string().ok()?.text(&mut self.scratch.text) } else { token };
        let text = text.trim_ascii();
        match *kind {
            Kind::String => {
                let prefix = Prefix::reserve(out);
                push_on_one_line(token, out);
                prefix.end_bytes(out);
            }
            Kind::Boolean if text == b"1" || text.eq_ignore_ascii_case(b"true") => out.push(1),
            Kind::Boolean if text == b"0" || text.eq_ignore_ascii_case(b"false") => out.push(0),
            Kind::Integer { bits } => {
                let whole = number::scaled(text, 0).filter(|number| number.exact)?.value.try_into().ok()?;
                check_integer(whole, bits).ok().map(|()| push_long(whole, out))?;
            }
            Kind::Float | Kind::Double if number::is_decimal(text) => {
                push_float(kind, text, out).ok().filter(|&is_finite| is_finite)?;
            }
            Kind::Decimal { precision, scale, .. } => {
                let finer = number::scaled(text, scale as i32 + 1)?.value;
                let rounded = finer.checked_add(5 * finer.signum())? / 10;
                decimal::i128_fits(rounded, precision).then(|| push_decimal(rounded, out))?;
            }
            Kind::Timestamp { unit, .. } => {
                let spelling = columns.time_spelling(node);
                let (seconds, nanos) =
                    spelling.instant(text, is_string).or_else(|_| spelling.instant(text, false)).ok()?;
                push_long(unit.join(seconds, nanos)?, out);
            }
            _ => return None,
        }
        Some(())
    }
}
