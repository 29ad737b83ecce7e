//! Makes JSON into a datum of a schema, checking its syntax on the way. A value fits or it does not, unless `coerce` has a say.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::columns::Columns;
use super::reader::{JsonReader, JsonString};
use super::scan::{PathTree, Span};
use super::writer::push_on_one_line;
use crate::datum::{
    NULL, PRESENT, Prefix, Scratch, check_decimal, check_integer, parse_uuid, push_bytes, push_decimal, push_long,
};
use crate::error::ValueError;
use crate::scalar::{decimal, number};
use crate::schema::{Field, Kind, Meaning, NodeId, RecordType, Schema};

const ABSENT: (u32, u32) = (u32::MAX, 0);
const NOT_WHOLE: &str = "is not a whole number of at most 64 bits";

pub struct JsonConverter<'a> {
    pub schema: &'a Schema,
    /// Set if the schema is that of `output.columns`, the only one that has dates, decimals and UUIDs as such.
    pub columns: Option<&'a Columns>,
    /// Paths to look for in the top-level object, and where each is found. It saves a pass over the text.
    pub finding: Option<(&'a PathTree, &'a mut [Span])>,
    pub scratch: &'a mut Scratch,
    pub out: &'a mut Vec<u8>,
}

impl JsonConverter<'_> {
    /// Replaces `out`. The text must be UTF-8.
    pub fn convert(self, text: &[u8]) -> Result<(), ValueError> {
        let root = self.schema.root;
        self.convert_to(root, text)
    }

    /// The same for any of the schema's types.
    pub fn convert_to(mut self, node: NodeId, text: &[u8]) -> Result<(), ValueError> {
        self.scratch.left.clear();
        self.out.clear();
        self.scratch.spans.clear();
        if let Some((paths, found)) = &mut self.finding {
            paths.begin(text, found);
        }
        let mut reader = JsonReader::new(text);
        self.value(&mut reader, node, 0)?;
        Ok(reader.finish()?)
    }

    /// Strings are most of a row, and take no call.
    #[inline(always)]
    fn value(&mut self, reader: &mut JsonReader<'_>, mut node: NodeId, depth: usize) -> Result<(), ValueError> {
        let schema = self.schema;
        let first = reader.peek();
        if let Kind::Union(branches) = &schema[node] {
            // Translators put null first.
            let has_null = matches!(schema[branches[0]], Kind::Null);
            match (&branches[..], first != b'n') {
                (&[_, present], true) if has_null => {
                    self.out.push(PRESENT);
                    node = present;
                }
                (&[_, _, ..], true) => return self.first_that_fits(reader, branches, depth),
                _ => {
                    push_long(0, self.out);
                    node = branches[0];
                }
            }
        }
        // Strings are the commonest values, so they skip the general path.
        match (&schema[node], first) {
            (Kind::String, b'"') => {
                push_bytes(reader.string()?.text(&mut self.scratch.text), self.out);
                Ok(())
            }
            (_, first) => match self.columns {
                Some(columns) if columns.coerces || columns.keeps_rest => {
                    self.lenient_value(columns, reader, node, depth)
                }
                _ => self.other_value(reader, node, first, depth),
            },
        }
    }

    pub(super) fn other_value(
        &mut self,
        reader: &mut JsonReader<'_>,
        node: NodeId,
        first: u8,
        depth: usize,
    ) -> Result<(), ValueError> {
        match (&self.schema[node], first) {
            (Kind::Record(record), b'{') => self.record(reader, record, depth),
            (Kind::Record(record), b'[') if record.positional => self.positional(reader, record, depth),
            (&Kind::Array(items), b'[') => self.array(reader, items, depth),
            (&Kind::Map(values), b'{') => self.map(reader, values, None, depth),
            (Kind::Json, _) => {
                let prefix = Prefix::reserve(self.out);
                push_on_one_line(reader.value(depth)?, self.out);
                prefix.end_bytes(self.out);
                Ok(())
            }
            (_, b'"') => self.string(node, reader.string()?),
            _ => self.token(node, reader.value(depth)?),
        }
    }

    /// Unions of several types have only scalars, so trying each is cheap.
    fn first_that_fits(
        &mut self,
        reader: &mut JsonReader<'_>,
        branches: &[NodeId],
        depth: usize,
    ) -> Result<(), ValueError> {
        let token = reader.value(depth)?;
        let takes = |&branch: &NodeId| match (&self.schema[branch], token[0]) {
            (Kind::String, b'"') | (Kind::Boolean, b't' | b'f') | (Kind::Double | Kind::Json, b'-' | b'0'..=b'9') => {
                true
            }
            (Kind::Integer { .. }, _) => whole(token).is_some(),
            _ => false,
        };
        // An integer that is too large is then a misfit.
        let is_integer =
            |&branch: &NodeId| matches!((&self.schema[branch], token[0]), (Kind::Integer { .. }, b'-' | b'0'..=b'9'));
        let index = branches
            .iter()
            .position(takes)
            .or_else(|| branches.iter().position(is_integer))
            .ok_or("is none of the types that its schema allows")?;
        push_long(index as i64, self.out);
        self.value(&mut JsonReader::new(token), branches[index], depth)
    }

    fn record(&mut self, reader: &mut JsonReader<'_>, record: &RecordType, depth: usize) -> Result<(), ValueError> {
        let (fields, unnamed) = match record.fields.split_last() {
            Some((last, named)) if last.takes_unnamed => (named, Some(last)),
            _ => (&record.fields[..], None),
        };
        let (mut object, mut has_unnamed) = (*reader, false);
        let base = self.scratch.spans.len();
        let start = self.out.len();
        self.scratch.spans.resize(base + fields.len(), ABSENT);
        let mut next = 0;
        let mut in_order = true;
        let mut more = reader.open(b'}', depth)?;
        while more {
            let name = reader.member_name()?;
            if let (Some((paths, found)), 0) = (&mut self.finding, depth) {
                paths.find_in_member(|step| name.is(step), *reader, found)?;
            }
            let expected = fields.get(next).is_some_and(|field| name.is(&field.name)).then_some(next);
            match expected.or_else(|| record.named_position(name.text(&mut self.scratch.text))) {
                Some(position) => {
                    let from = self.out.len() as u32;
                    let first_undeclared = self.scratch.undeclared.paths.len();
                    self.field(Some(reader), &fields[position], depth + 1)?;
                    self.scratch.undeclared.put_inside(first_undeclared, &fields[position].name);
                    self.scratch.spans[base + position] = (from, self.out.len() as u32);
                    in_order &= position == next;
                    next = position + 1;
                }
                None => {
                    let stored_elsewhere =
                        self.columns.filter(|_| depth == 0).map_or(&[][..], |columns| &columns.stored_elsewhere);
                    let is_unnamed = !stored_elsewhere.iter().any(|other| name.is(other));
                    has_unnamed |= is_unnamed;
                    if is_unnamed && unnamed.is_none() {
                        self.scratch.undeclared.note(name.text(&mut self.scratch.text));
                    }
                    if is_unnamed && self.columns.is_some_and(|columns| columns.keeps_rest) {
                        reader.peek();
                        self.scratch.left.push(reader.position() as u32);
                    }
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
        match unnamed.map(|field| &self.schema[self.schema.not_null(field.node)]) {
            Some(&Kind::Map(values)) if has_unnamed => {
                self.out.push(PRESENT);
                return self
                    .map(&mut object, values, Some(record), depth)
                    .map_err(|error| error.inside(&record.fields[fields.len()].name));
            }
            Some(_) => self.out.push(NULL),
            None => self.scratch.saw_undeclared |= has_unnamed,
        }
        Ok(())
    }

    #[inline(always)]
    fn field(
        &mut self,
        mut reader: Option<&mut JsonReader<'_>>,
        field: &Field,
        depth: usize,
    ) -> Result<(), ValueError> {
        if field.fallback.is_some()
            && let Some(present) = &mut reader
            && present.peek() == b'n'
        {
            present.skip(depth)?;
            reader = None;
        }
        let outcome = match reader {
            Some(reader) => self.value(reader, field.node, depth),
            None => self.value(
                &mut JsonReader::new(field.fallback.as_deref().unwrap_or("null").as_bytes()),
                field.node,
                depth,
            ),
        };
        outcome.and_then(|()| ValueError::check_row(self.out)).map_err(|error| error.inside(&field.name))
    }

    fn positional(&mut self, reader: &mut JsonReader<'_>, record: &RecordType, depth: usize) -> Result<(), ValueError> {
        let mut more = reader.open(b']', depth)?;
        for field in &record.fields {
            ValueError::unless(more, "is not a key and a value")?;
            self.field(Some(reader), field, depth + 1)?;
            more = reader.next(b']')?;
        }
        ValueError::unless(!more, "is not a key and a value")
    }

    fn array(&mut self, reader: &mut JsonReader<'_>, items: NodeId, depth: usize) -> Result<(), ValueError> {
        let prefix = Prefix::reserve(self.out);
        let mut count = 0;
        let mut more = reader.open(b']', depth)?;
        while more {
            self.value(reader, items, depth + 1)?;
            ValueError::check_row(self.out)?;
            count += 1;
            more = reader.next(b']')?;
        }
        prefix.end_items(count, self.out);
        Ok(())
    }

    /// With `except`, only of the members that this record does not name.
    fn map(
        &mut self,
        reader: &mut JsonReader<'_>,
        values: NodeId,
        except: Option<&RecordType>,
        depth: usize,
    ) -> Result<(), ValueError> {
        let prefix = Prefix::reserve(self.out);
        let base = self.scratch.spans.len();
        let mut more = reader.open(b'}', depth)?;
        while more {
            let start = self.out.len() as u32;
            let name = reader.member_name()?.text(&mut self.scratch.text);
            if except.is_some_and(|record| record.named_position(name).is_some()) {
                reader.skip(depth + 1)?;
            } else {
                push_bytes(name, self.out);
                self.value(reader, values, depth + 1)?;
                self.scratch.spans.push((start, self.out.len() as u32));
                ValueError::check_entries(self.scratch.spans.len())?;
            }
            more = reader.next(b'}')?;
        }
        prefix.end_map(&mut self.scratch.spans[base..], self.out);
        self.scratch.spans.truncate(base);
        Ok(())
    }
}

impl JsonConverter<'_> {
    /// A number, `true`, `false` or `null`; or an array or an object where none belongs.
    fn token(&mut self, node: NodeId, token: &[u8]) -> Result<(), ValueError> {
        let (kind, out) = (&self.schema[node], &mut *self.out);
        match (kind, token[0]) {
            (Kind::Null, b'n') => {}
            (_, b'n') => return Err("is null or missing, which its schema does not allow".into()),
            (Kind::Boolean, b't' | b'f') => out.push((token[0] == b't').into()),
            (_, b't' | b'f') => return Err(mismatch("a boolean", kind)),
            (_, b'{') => return Err(mismatch("an object", kind)),
            (_, b'[') => return Err(mismatch("an array", kind)),
            (&Kind::Integer { bits }, _) => match whole(token) {
                Some(value) => check_integer(value, bits).map(|()| push_long(value, out))?,
                None if bits == 64 && number::scaled(token, 0).is_none_or(|number| number.exact) => {
                    push_long(0, out);
                    self.too_large(node, NOT_WHOLE)?;
                }
                None => return Err(NOT_WHOLE.into()),
            },
            (Kind::Float | Kind::Double, _) => {
                if !push_float(kind, token, out)? {
                    self.too_large(node, "is too large for its type")?;
                }
            }
            (&Kind::Decimal { precision, scale, .. }, _) => push_decimal_text(token, precision, scale, out)?,
            (Kind::Date | Kind::Timestamp { .. }, _) => push_time(self.columns, node, kind, token, false, out)?,
            _ => match self.schema.logical(node).map(|logical| &logical.meaning) {
                // Connect's converters write a decimal as base64 or as a number, and read either.
                Some(&Meaning::Decimal { scale: Some(scale), .. }) => push_unscaled(token, scale, out)?,
                _ => return Err(mismatch("a number", kind)),
            },
        }
        Ok(())
    }

    /// JSON's numbers have no bounds, so one is valid though its type cannot hold it. A declared column is obeyed.
    #[cold]
    fn too_large(&mut self, node: NodeId, problem: &str) -> Result<(), ValueError> {
        ValueError::unless(self.columns.is_none() && self.schema.logical(node).is_none(), problem)?;
        if !self.scratch.misfits.contains(&node) {
            self.scratch.misfits.push(node);
        }
        Ok(())
    }

    fn string(&mut self, node: NodeId, string: JsonString<'_>) -> Result<(), ValueError> {
        let (kind, text, out) = (&self.schema[node], string.text(&mut self.scratch.text), &mut *self.out);
        match *kind {
            Kind::String => push_bytes(text, out),
            Kind::Uuid { .. } => parse_uuid(text).map(|_| push_bytes(text, out))?,
            // "1234" could be base64 or a number in quotes, so it is neither.
            Kind::Bytes
                if self.schema.logical(node).is_some_and(|logical| logical.is_json_number)
                    && number::scaled(text, 0).is_some() =>
            {
                return Err(mismatch("a string", &Kind::Double));
            }
            Kind::Bytes => push_base64(text, out)?,
            Kind::Decimal { precision, scale, .. } => push_decimal_text(text, precision, scale, out)?,
            // Jackson writes these three as strings.
            Kind::Float | Kind::Double if matches!(text, b"NaN" | b"Infinity" | b"-Infinity") => {
                push_float(kind, text, out)?;
            }
            Kind::Date | Kind::Timestamp { .. } => push_time(self.columns, node, kind, text, true, out)?,
            _ => return Err(mismatch("a string", kind)),
        }
        Ok(())
    }
}

#[inline]
fn push_time(
    columns: Option<&Columns>,
    node: NodeId,
    kind: &Kind,
    text: &[u8],
    is_string: bool,
    out: &mut Vec<u8>,
) -> Result<(), ValueError> {
    let spelling = columns.ok_or("is a time in a schema that has none")?.time_spelling(node);
    let number = match *kind {
        Kind::Timestamp { unit, .. } => spelling.timestamp(text, is_string, unit)?,
        _ => spelling.date(text, is_string)?,
    };
    push_long(number, out);
    Ok(())
}

fn push_unscaled(token: &[u8], scale: i32, out: &mut Vec<u8>) -> Result<(), ValueError> {
    match number::scaled(token, scale).filter(|number| number.exact) {
        Some(number) => push_decimal(number.value, out),
        None => {
            let problem =
                || ValueError::new(format_args!("is not a decimal of the scale {scale} that its schema states"));
            push_bytes(&decimal::from_json(token, scale).ok_or_else(problem)?, out);
        }
    }
    Ok(())
}

fn mismatch(found: &str, kind: &Kind) -> ValueError {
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
    ValueError::new(format_args!("is {found} where {wanted} belongs"))
}

#[inline]
fn whole(token: &[u8]) -> Option<i64> {
    if token.len() <= 18 && token.iter().all(u8::is_ascii_digit) {
        return Some(token.iter().fold(0, |value, digit| value * 10 + i64::from(digit - b'0')));
    }
    number::scaled(token, 0).filter(|number| number.exact)?.value.try_into().ok()
}

/// Says whether the number is finite.
pub(super) fn push_float(kind: &Kind, text: &[u8], out: &mut Vec<u8>) -> Result<bool, ValueError> {
    if let (Kind::Double, Some(value)) = (kind, number::short_double(text)) {
        out.extend(value.to_le_bytes());
        return Ok(true);
    }
    let text = str::from_utf8(text).unwrap_or_default();
    let finite = match kind {
        Kind::Float => text.parse::<f32>().inspect(|value| out.extend(value.to_le_bytes())).map(f32::is_finite),
        _ => text.parse::<f64>().inspect(|value| out.extend(value.to_le_bytes())).map(f64::is_finite),
    };
    finite.map_err(|_| "is not a number".into())
}

fn push_decimal_text(text: &[u8], precision: u32, scale: u32, out: &mut Vec<u8>) -> Result<(), ValueError> {
    let number = number::scaled(text, scale as i32).ok_or("is not a number of at most 38 digits")?;
    if !number.exact {
        return Err(ValueError::new(format_args!("has more than {scale} digits after the point")));
    }
    check_decimal(decimal::i128_fits(number.value, precision), precision).map(|()| push_decimal(number.value, out))
}

fn push_base64(text: &[u8], out: &mut Vec<u8>) -> Result<(), ValueError> {
    let prefix = Prefix::reserve(out);
    STANDARD.decode_vec(text, out).map_err(|_| "is not base64")?;
    prefix.end_bytes(out);
    Ok(())
}
