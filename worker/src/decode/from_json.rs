//! Makes JSON into a datum of a schema, checking its syntax on the way. Nothing is cast: a value fits or it does not.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::datum::{check_decimal, check_integer, check_time, parse_uuid};
use super::json::{Reader, Span, Wanted};
use super::{Misfit, Scratch, decimal, number, timestamp};
use crate::encode::datum::{Prefix, push_bytes, push_decimal, push_long};
use crate::encode::json_text;
use crate::schema::{Field, Kind, NodeId, RecordType, Schema, Unit};

const ABSENT: (u32, u32) = (u32::MAX, 0);

/// Where the schema came from, which decides a few spellings.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Columns,
    /// A date may be a number of days.
    JsonSchema,
    /// So may it here, and a decimal in a string is base64.
    Connect,
}

pub struct Converter<'a> {
    pub schema: &'a Schema,
    pub style: Style,
    /// Top-level members that are stored another way, and so do not count as undeclared.
    pub stored_elsewhere: &'a [String],
    /// Paths to look for in the top-level object, and where each is found. It saves a pass over the text.
    pub finding: Option<(&'a Wanted, &'a mut [Span])>,
    pub scratch: &'a mut Scratch,
    pub out: &'a mut Vec<u8>,
}

impl Converter<'_> {
    /// Replaces `out`. The text must be UTF-8.
    pub fn convert(mut self, text: &[u8]) -> Result<(), Misfit> {
        self.out.clear();
        self.scratch.spans.clear();
        if let Some((wanted, found)) = &mut self.finding {
            wanted.begin(text, found);
        }
        let mut reader = Reader::new(text);
        self.value(&mut reader, self.schema.root, 0)?;
        Ok(reader.finish()?)
    }

    /// Strings are most of a row, and take no call.
    #[inline(always)]
    fn value(&mut self, reader: &mut Reader<'_>, mut node: NodeId, depth: usize) -> Result<(), Misfit> {
        let schema = self.schema;
        let first = reader.peek();
        if let Kind::Union(branches) = &schema[node] {
            // Translators put null first.
            let has_null = matches!(schema[branches[0]], Kind::Null);
            let index = usize::from(has_null && first != b'n');
            if first != b'n' && branches.len() > index + 1 {
                return self.first_that_fits(reader, branches, depth);
            }
            push_long(index as i64, self.out);
            node = branches[index];
        }
        // Strings are the commonest values, so they skip the general path.
        match (&schema[node], first) {
            (Kind::String, b'"') => {
                push_bytes(reader.string()?.text(&mut self.scratch.text), self.out);
                Ok(())
            }
            (kind, first) => self.other_value(reader, kind, first, depth),
        }
    }

    fn other_value(&mut self, reader: &mut Reader<'_>, kind: &Kind, first: u8, depth: usize) -> Result<(), Misfit> {
        match (kind, first) {
            (Kind::Record(record), b'{') => self.record(reader, record, depth),
            (Kind::Record(record), b'[') if record.positional => self.positional(reader, record, depth),
            (&Kind::Array(items), b'[') => self.array(reader, items, depth),
            (&Kind::Map(values), b'{') => self.map(reader, values, depth),
            (Kind::Json, _) => {
                let prefix = Prefix::reserve(self.out);
                json_text::push_on_one_line(reader.value(depth)?, self.out);
                prefix.end_bytes(self.out);
                Ok(())
            }
            (kind, b'"') => from_string(kind, reader.string()?.text(&mut self.scratch.text), self.style, self.out),
            (kind, _) => from_token(kind, reader.value(depth)?, self.style, self.out),
        }
    }

    /// Unions of several types have only scalars, so trying each is cheap.
    fn first_that_fits(&mut self, reader: &mut Reader<'_>, branches: &[NodeId], depth: usize) -> Result<(), Misfit> {
        let token = reader.value(depth)?;
        let takes = |&branch: &NodeId| match (&self.schema[branch], token[0]) {
            (Kind::String, b'"') | (Kind::Boolean, b't' | b'f') | (Kind::Double, b'-' | b'0'..=b'9') => true,
            (Kind::Integer { .. }, _) => whole(token, 0).is_some(),
            _ => false,
        };
        let index = branches.iter().position(takes).ok_or("is none of the types that its schema allows")?;
        push_long(index as i64, self.out);
        self.value(&mut Reader::new(token), branches[index], depth)
    }

    fn record(&mut self, reader: &mut Reader<'_>, record: &RecordType, depth: usize) -> Result<(), Misfit> {
        let (fields, base, start) = (&record.fields, self.scratch.spans.len(), self.out.len());
        self.scratch.spans.resize(base + fields.len(), ABSENT);
        let (mut next, mut in_order) = (0, true);
        let mut more = reader.open(b'}', depth)?;
        while more {
            let name = reader.member_name()?;
            if let (Some((wanted, found)), 0) = (&mut self.finding, depth) {
                wanted.find_in_member(name, *reader, found)?;
            }
            let expected = fields.get(next).is_some_and(|field| name.is(&field.name)).then_some(next);
            match expected.or_else(|| record.position(name.text(&mut self.scratch.text))) {
                Some(position) => {
                    let from = self.out.len() as u32;
                    self.field(Some(reader), &fields[position], depth + 1)?;
                    self.scratch.spans[base + position] = (from, self.out.len() as u32);
                    in_order &= position == next;
                    next = position + 1;
                }
                None => {
                    self.scratch.saw_undeclared |=
                        depth > 0 || !self.stored_elsewhere.iter().any(|other| name.is(other));
                    reader.skip(depth + 1)?;
                }
            }
            more = reader.next(b'}')?;
        }
        // Fields that came out of order are copied to the end in order, and moved back from there.
        let end = self.out.len();
        for (position, field) in fields.iter().enumerate().skip(if in_order { next } else { 0 }) {
            match self.scratch.spans[base + position] {
                ABSENT => self.field(None, field, depth + 1)?,
                (from, to) => self.out.extend_from_within(from as usize..to as usize),
            }
        }
        if !in_order {
            self.out.drain(start..end);
        }
        self.scratch.spans.truncate(base);
        Ok(())
    }

    #[inline]
    fn field(&mut self, mut reader: Option<&mut Reader<'_>>, field: &Field, depth: usize) -> Result<(), Misfit> {
        if field.fallback.is_some()
            && let Some(null) = reader.take_if(|reader| reader.peek() == b'n')
        {
            null.skip(depth)?;
        }
        let outcome = match reader {
            Some(reader) => self.value(reader, field.node, depth),
            None => {
                self.value(&mut Reader::new(field.fallback.as_deref().unwrap_or("null").as_bytes()), field.node, depth)
            }
        };
        outcome.and_then(|()| Misfit::check_row(self.out)).map_err(|misfit| misfit.inside(&field.name))
    }

    fn positional(&mut self, reader: &mut Reader<'_>, record: &RecordType, depth: usize) -> Result<(), Misfit> {
        let mut more = reader.open(b']', depth)?;
        for field in &record.fields {
            Misfit::unless(more, "is not a key and a value")?;
            self.field(Some(reader), field, depth + 1)?;
            more = reader.next(b']')?;
        }
        Misfit::unless(!more, "is not a key and a value")
    }

    fn array(&mut self, reader: &mut Reader<'_>, items: NodeId, depth: usize) -> Result<(), Misfit> {
        let (prefix, mut count) = (Prefix::reserve(self.out), 0);
        let mut more = reader.open(b']', depth)?;
        while more {
            self.value(reader, items, depth + 1)?;
            Misfit::check_row(self.out)?;
            count += 1;
            more = reader.next(b']')?;
        }
        prefix.end_items(count, self.out);
        Ok(())
    }

    fn map(&mut self, reader: &mut Reader<'_>, values: NodeId, depth: usize) -> Result<(), Misfit> {
        let (prefix, base) = (Prefix::reserve(self.out), self.scratch.spans.len());
        let mut more = reader.open(b'}', depth)?;
        while more {
            let start = self.out.len() as u32;
            push_bytes(reader.member_name()?.text(&mut self.scratch.text), self.out);
            self.value(reader, values, depth + 1)?;
            self.scratch.spans.push((start, self.out.len() as u32));
            Misfit::check_entries(self.scratch.spans.len())?;
            more = reader.next(b'}')?;
        }
        prefix.end_map(&mut self.scratch.spans[base..], self.out);
        self.scratch.spans.truncate(base);
        Ok(())
    }
}

/// A number, `true`, `false` or `null`; or an array or an object where none belongs.
fn from_token(kind: &Kind, token: &[u8], style: Style, out: &mut Vec<u8>) -> Result<(), Misfit> {
    let integer = |bits| {
        let value = whole(token, 0).ok_or("is not a whole number of at most 64 bits")?;
        check_integer(value, bits).map(|()| value)
    };
    match (kind, token[0]) {
        (Kind::Null, b'n') => {}
        (_, b'n') => return Err("is null or missing, which its schema does not allow".into()),
        (Kind::Boolean, b't' | b'f') => out.push((token[0] == b't').into()),
        (_, b't' | b'f') => return Err(mismatch("a boolean", kind)),
        (_, b'{') => return Err(mismatch("an object", kind)),
        (_, b'[') => return Err(mismatch("an array", kind)),
        (&Kind::Integer { bits }, _) => push_long(integer(bits)?, out),
        (Kind::Float | Kind::Double, _) => Misfit::unless(push_float(kind, token, out)?, "is too large for its type")?,
        (&Kind::Decimal { precision, scale, .. }, _) => push_decimal_text(token, precision, scale, out)?,
        (Kind::Date, _) if style != Style::Columns => push_long(integer(32)?, out),
        (&Kind::Time(unit), _) => push_long(integer(64).and_then(|time| check_time(time, unit).map(|()| time))?, out),
        (Kind::Timestamp { unit, .. }, _) => {
            // Connect's numbers are in the type's own unit; any others are milliseconds.
            let scale = if style == Style::Connect { 0 } else { unit.digits() as i32 - 3 };
            push_long(
                whole(token, scale).ok_or("is a number of milliseconds that its timestamp type cannot hold")?,
                out,
            );
        }
        _ => return Err(mismatch("a number", kind)),
    }
    Ok(())
}

fn from_string(kind: &Kind, text: &[u8], style: Style, out: &mut Vec<u8>) -> Result<(), Misfit> {
    match *kind {
        Kind::String => push_bytes(text, out),
        Kind::Uuid { .. } => parse_uuid(text).map(|_| push_bytes(text, out))?,
        Kind::Bytes => push_base64(text, out, |_| Ok(()))?,
        Kind::Decimal { precision, .. } if style == Style::Connect => {
            push_base64(text, out, |bytes| check_decimal(decimal::fits(bytes, precision), precision))?;
        }
        Kind::Decimal { precision, scale, .. } => push_decimal_text(text, precision, scale, out)?,
        Kind::Float | Kind::Double if matches!(text, b"NaN" | b"Infinity" | b"-Infinity") => {
            push_float(kind, text, out)?;
        }
        Kind::Date => {
            let date = timestamp::parse(text).filter(|_| text.len() == "1970-01-01".len());
            push_long(date.ok_or("is not a date such as 2024-03-15")?.local_seconds / timestamp::DAY_SECONDS, out);
        }
        Kind::Timestamp { unit, .. } => push_long(instant(text, unit)?, out),
        _ => return Err(mismatch("a string", kind)),
    }
    Ok(())
}

fn mismatch(found: &str, kind: &Kind) -> Misfit {
    let wanted = match kind {
        Kind::Null => "null",
        Kind::Boolean => "a boolean",
        Kind::Integer { .. } => "an integer",
        Kind::Float | Kind::Double | Kind::Decimal { .. } | Kind::Time(_) => "a number",
        Kind::Date | Kind::Timestamp { .. } => "an ISO 8601 string",
        Kind::Array(_) => "an array",
        Kind::Map(_) | Kind::Record(_) => "an object",
        _ => "a string",
    };
    Misfit::new(format_args!("is {found} where {wanted} belongs"))
}

#[inline]
fn whole(token: &[u8], scale: i32) -> Option<i64> {
    if scale == 0 && token.len() <= 18 && token.iter().all(u8::is_ascii_digit) {
        return Some(token.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0')));
    }
    number::scaled(token, scale).filter(|number| number.exact)?.value.try_into().ok()
}

/// Says whether the number is finite.
fn push_float(kind: &Kind, text: &[u8], out: &mut Vec<u8>) -> Result<bool, Misfit> {
    let text = str::from_utf8(text).unwrap_or_default();
    let finite = match kind {
        Kind::Float => text.parse::<f32>().inspect(|value| out.extend(value.to_le_bytes())).map(f32::is_finite),
        _ => text.parse::<f64>().inspect(|value| out.extend(value.to_le_bytes())).map(f64::is_finite),
    };
    finite.map_err(|_| "is not a number".into())
}

fn push_decimal_text(text: &[u8], precision: u32, scale: u32, out: &mut Vec<u8>) -> Result<(), Misfit> {
    let number = number::scaled(text, scale as i32).ok_or("is not a number of at most 38 digits")?;
    if !number.exact {
        return Err(Misfit::new(format_args!("has more than {scale} digits after the point")));
    }
    check_decimal(decimal::i128_fits(number.value, precision), precision).map(|()| push_decimal(number.value, out))
}

fn push_base64(text: &[u8], out: &mut Vec<u8>, check: impl Fn(&[u8]) -> Result<(), Misfit>) -> Result<(), Misfit> {
    let (prefix, start) = (Prefix::reserve(out), out.len());
    STANDARD.decode_vec(text, out).map_err(|_| "is not base64")?;
    check(&out[start..]).map(|()| prefix.end_bytes(out))
}

/// A time with no offset is taken as UTC.
fn instant(text: &[u8], unit: Unit) -> Result<i64, Misfit> {
    let parsed = timestamp::parse(text).ok_or("is not an ISO 8601 time")?;
    let nanos_per_unit = 10_u32.pow(9 - unit.digits());
    let too_fine = "has more digits after the second than its type; declare it in output.columns as timestamp(9)";
    Misfit::unless(parsed.nanos % nanos_per_unit == 0, too_fine)?;
    let seconds = parsed.local_seconds - i64::from(parsed.offset_seconds.unwrap_or(0));
    let units = i128::from(seconds) * i128::from(unit.per_second()) + i128::from(parsed.nanos / nanos_per_unit);
    units.try_into().map_err(|_| "is outside the years 1678 to 2261, which is all that nanoseconds reach".into())
}
