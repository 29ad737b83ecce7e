//! One pass checks that a text is strict JSON (RFC 8259), and finds the wanted fields in it.

#[cfg(test)]
mod tests;

use s3sink_api::layout::array_index;

use super::reader::{JsonReader, SyntaxError};

/// Where a value lies in a text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    start: usize,
    end: usize,
}

impl Span {
    pub const MISSING: Self = Self { start: 0, end: 0 };

    pub fn of(self, text: &[u8]) -> Option<&[u8]> {
        (self != Self::MISSING).then(|| &text[self.start..self.end])
    }
}

/// A set of paths as a tree. Paths are known by their position in the list that it was made from.
#[derive(Debug, Default)]
pub struct PathTree {
    step: String,
    /// The step as a position in an array, if it is a number.
    index: Option<usize>,
    ending_here: Vec<usize>,
    passing_through: Vec<usize>,
    children: Vec<PathTree>,
}

impl PathTree {
    pub fn new(paths: &[Vec<String>]) -> Self {
        let mut root = Self::default();
        for (number, path) in paths.iter().enumerate() {
            let mut node = &mut root;
            for step in path {
                node.passing_through.push(number);
                let position = node.children.iter().position(|child| child.step == *step).unwrap_or_else(|| {
                    node.children.push(Self { step: step.clone(), index: array_index(step), ..Self::default() });
                    node.children.len() - 1
                });
                node = &mut node.children[position];
            }
            node.ending_here.push(number);
        }
        root
    }

    /// For a caller that reads the top-level object itself, and gives each member to [`Self::find_in_member`].
    pub fn begin(&self, text: &[u8], found: &mut [Span]) {
        found.fill(Span::MISSING);
        self.ending_here.iter().for_each(|&path| found[path] = Span { start: 0, end: text.len() });
    }

    /// `value` stands before the member's value.
    #[inline(always)]
    pub fn find_in_member(
        &self,
        is_named: impl Fn(&str) -> bool,
        value: JsonReader<'_>,
        found: &mut [Span],
    ) -> Result<(), SyntaxError> {
        self.member(is_named).map_or(Ok(()), |child| child.find_in_value(value, found))
    }

    /// The paths that go through a member of the top-level object.
    #[inline(always)]
    pub fn member(&self, is_named: impl Fn(&str) -> bool) -> Option<&Self> {
        self.children.iter().find(|child| is_named(&child.step))
    }

    /// For what [`Self::member`] has given.
    #[inline(always)]
    pub fn find_in_value(&self, mut value: JsonReader<'_>, found: &mut [Span]) -> Result<(), SyntaxError> {
        self.find(&mut value, 1, found)
    }

    fn find(&self, outer: &mut JsonReader<'_>, depth: usize, found: &mut [Span]) -> Result<(), SyntaxError> {
        // Of two members with one name the last counts, so what was found under the first is forgotten.
        self.passing_through.iter().for_each(|&path| found[path] = Span::MISSING);
        let mut reader = *outer;
        let first = reader.peek();
        let start = reader.position();
        if self.children.is_empty() || !matches!(first, b'{' | b'[') {
            reader.skip(depth)?;
        } else if first == b'{' {
            let mut more = reader.open(b'}', depth)?;
            while more {
                let name = reader.member_name()?;
                match self.children.iter().find(|child| name.is(&child.step)) {
                    Some(child) => child.find(&mut reader, depth + 1, found)?,
                    None => reader.skip(depth + 1)?,
                }
                more = reader.next(b'}')?;
            }
        } else {
            let mut more = reader.open(b']', depth)?;
            let mut index = 0;
            while more {
                match self.children.iter().find(|child| child.index == Some(index)) {
                    Some(child) => child.find(&mut reader, depth + 1, found)?,
                    None => reader.skip(depth + 1)?,
                }
                index += 1;
                more = reader.next(b']')?;
            }
        }
        self.ending_here.iter().for_each(|&path| found[path] = Span { start, end: reader.position() });
        *outer = reader;
        Ok(())
    }
}

/// What one path leads to in a valid text.
pub fn find<'a>(mut text: &'a [u8], path: &[String]) -> Result<Option<&'a [u8]>, SyntaxError> {
    for step in path {
        let mut reader = JsonReader::new(text);
        let mut found = None;
        let mut index = 0;
        let closer = match reader.peek() {
            b'{' => b'}',
            b'[' => b']',
            _ => return Ok(None),
        };
        let mut more = reader.open(closer, 0)?;
        while more {
            let is_it = if closer == b'}' { reader.member_name()?.is(step) } else { array_index(step) == Some(index) };
            found = is_it.then_some(reader.value(1)?).or(found);
            index += 1;
            more = reader.next(closer)?;
        }
        let Some(found) = found else { return Ok(None) };
        text = found;
    }
    Ok(Some(text))
}

/// Checks that the bytes are UTF-8, and drops a byte-order mark and the white space around them.
pub fn checked_text(bytes: &[u8]) -> Result<&[u8], String> {
    let mut text = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes);
    while let [b' ' | b'\t' | b'\n' | b'\r', rest @ ..] | [rest @ .., b' ' | b'\t' | b'\n' | b'\r'] = text {
        text = rest;
    }
    match text {
        [] => Err("is not JSON: it is empty".into()),
        [0, _, _, _, _, ..] => Err("is not JSON: it starts with a zero byte, as schema registry records do; \
            set spec.input to Avro, Protobuf or JsonSchema if it is one"
            .into()),
        _ if simdutf8::basic::from_utf8(text).is_err() => Err("is not JSON: it is not UTF-8".into()),
        _ => Ok(text),
    }
}

/// Checks the syntax of a [`checked_text`], and notes in `found` where each wanted path leads.
pub fn scan(text: &[u8], paths: &PathTree, found: &mut [Span]) -> Result<(), SyntaxError> {
    let mut reader = JsonReader::new(text);
    paths.find(&mut reader, 0, found)?;
    reader.finish()
}
