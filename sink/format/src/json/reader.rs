//! A cursor over JSON text that checks all that it passes. The text must already be known to be UTF-8.

use std::fmt;

use super::plain_run;
use crate::error::{MAX_DEPTH, ValueError};
use crate::short::same_bytes;

/// With its closing quote.
const SHORT_NAME_BYTES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SyntaxError {
    at: u32,
    problem: Problem,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Problem {
    Truncated,
    Value,
    Name,
    Colon,
    Comma,
    Number,
    Escape,
    Surrogate,
    Control,
    Trailing,
    TooDeep,
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let problem = match self.problem {
            Problem::TooDeep => return write!(formatter, "is nested more than {MAX_DEPTH} deep"),
            Problem::Truncated => "it ends too early",
            Problem::Value => "expected a value",
            Problem::Name => "expected a name in double quotes",
            Problem::Colon => "expected a colon",
            Problem::Comma => "expected a comma or a closing bracket",
            Problem::Number => "malformed number",
            Problem::Escape => "malformed escape",
            Problem::Surrogate => "half of a surrogate pair",
            Problem::Control => "unescaped control character",
            Problem::Trailing => "more text after the value",
        };
        write!(formatter, "is not JSON: {problem} at byte {}", self.at)
    }
}

impl From<SyntaxError> for String {
    fn from(error: SyntaxError) -> Self {
        error.to_string()
    }
}

impl From<SyntaxError> for ValueError {
    fn from(error: SyntaxError) -> Self {
        Self::new(error)
    }
}

#[derive(Clone, Copy)]
pub struct JsonReader<'a> {
    bytes: &'a [u8],
    at: usize,
}

// The small methods are always inlined, and the others take the reader by value, so that it stays in registers.
impl<'a> JsonReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    pub fn at(bytes: &'a [u8], at: usize) -> Self {
        Self { bytes, at }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    /// Moves to the next token and gives its first byte, or 0 at the end.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            let byte = self.byte();
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
                return byte;
            }
            self.at += 1;
        }
    }

    /// Enters the array or object that [`Self::peek`] saw, inside `depth` others. Says whether it holds anything.
    #[inline(always)]
    pub fn open(&mut self, closer: u8, depth: usize) -> Result<bool, SyntaxError> {
        if depth >= MAX_DEPTH {
            return Err(self.error(Problem::TooDeep));
        }
        self.at += 1;
        let empty = self.peek() == closer;
        self.at += usize::from(empty);
        Ok(!empty)
    }

    /// After an item or member, says whether another follows.
    #[inline(always)]
    pub fn next(&mut self, closer: u8) -> Result<bool, SyntaxError> {
        if self.byte() == b',' {
            self.at += 1;
            return Ok(true);
        }
        let byte = self.peek();
        if byte != b',' && byte != closer {
            return Err(self.error(Problem::Comma));
        }
        self.at += 1;
        Ok(byte == b',')
    }

    /// Reads a name and its colon.
    #[inline(always)]
    pub fn member_name(&mut self) -> Result<JsonString<'a>, SyntaxError> {
        // Most names are short, and have no escape and no white space around them.
        if let Some([b'"', rest @ ..]) =
            self.bytes.get(self.at..).and_then(<[u8]>::first_chunk::<{ SHORT_NAME_BYTES + 2 }>)
            && let Some(length) = rest.first_chunk::<SHORT_NAME_BYTES>().and_then(plain_run::end_of_name)
            && rest[length..length + 2] == *b"\":"
        {
            self.at += length + 3;
            return Ok(JsonString { raw: &rest[..length], escaped: false });
        }
        let name;
        (name, self.at) = self.unusual_member_name()?;
        Ok(name)
    }

    #[inline(never)]
    fn unusual_member_name(mut self) -> Result<(JsonString<'a>, usize), SyntaxError> {
        if self.peek() != b'"' {
            return Err(self.error(Problem::Name));
        }
        let name = self.string()?;
        if self.peek() != b':' {
            return Err(self.error(Problem::Colon));
        }
        Ok((name, self.at + 1))
    }

    /// Reads the string that [`Self::peek`] saw.
    #[inline(always)]
    pub fn string(&mut self) -> Result<JsonString<'a>, SyntaxError> {
        let start = self.at + 1;
        self.at = plain_run::end(self.bytes, start);
        let escaped = self.byte() != b'"';
        if escaped {
            self.at = self.closing_quote()?;
        }
        self.at += 1;
        Ok(JsonString { raw: self.bytes.get(start..self.at - 1).unwrap_or_default(), escaped })
    }

    #[inline(never)]
    fn closing_quote(mut self) -> Result<usize, SyntaxError> {
        loop {
            match self.byte() {
                b'"' => return Ok(self.at),
                b'\\' => self.at += read_escape(&self.bytes[self.at..]).map_err(|problem| self.error(problem))?.1,
                _ => return Err(self.error(Problem::Control)),
            }
            self.at = plain_run::end(self.bytes, self.at);
        }
    }

    /// Passes one value, which lies inside `depth` arrays and objects.
    #[inline(always)]
    pub fn skip(&mut self, depth: usize) -> Result<(), SyntaxError> {
        if self.byte() == b'"' {
            return self.string().map(drop);
        }
        match self.peek() {
            b'"' => return self.string().map(drop),
            b'-' | b'0'..=b'9' => return self.skip_number(),
            b'{' => self.at = object_end(self.bytes, self.at, depth)?,
            b'[' => self.at = array_end(self.bytes, self.at, depth)?,
            _ => match self.bytes[self.at..] {
                [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => self.at += 4,
                [b'f', b'a', b'l', b's', b'e', ..] => self.at += 5,
                _ => return Err(self.error(Problem::Value)),
            },
        }
        Ok(())
    }

    /// The same, giving the value's text.
    #[inline(always)]
    pub fn value(&mut self, depth: usize) -> Result<&'a [u8], SyntaxError> {
        self.peek();
        let start = self.at;
        self.skip(depth).map(|()| &self.bytes[start..self.at])
    }

    #[inline(always)]
    fn skip_number(&mut self) -> Result<(), SyntaxError> {
        self.at += usize::from(self.byte() == b'-');
        if self.byte() == b'0' {
            self.at += 1;
        } else {
            self.skip_digits()?;
        }
        if self.byte() == b'.' {
            self.at += 1;
            self.skip_digits()?;
        }
        if matches!(self.byte(), b'e' | b'E') {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), b'+' | b'-'));
            self.skip_digits()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn skip_digits(&mut self) -> Result<(), SyntaxError> {
        let start = self.at;
        while self.byte().is_ascii_digit() {
            self.at += 1;
        }
        if self.at == start { Err(self.error(Problem::Number)) } else { Ok(()) }
    }

    /// Checks that nothing is left.
    pub fn finish(mut self) -> Result<(), SyntaxError> {
        self.peek();
        if self.at == self.bytes.len() { Ok(()) } else { Err(self.error(Problem::Trailing)) }
    }

    #[inline(always)]
    fn byte(&self) -> u8 {
        self.bytes.get(self.at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn error(&self, problem: Problem) -> SyntaxError {
        std::hint::cold_path();
        SyntaxError {
            at: self.at as u32,
            problem: if self.at < self.bytes.len() { problem } else { Problem::Truncated },
        }
    }
}

fn object_end(bytes: &[u8], at: usize, depth: usize) -> Result<usize, SyntaxError> {
    let mut reader = JsonReader { bytes, at };
    let mut more = reader.open(b'}', depth)?;
    while more {
        reader.member_name()?;
        reader.skip(depth + 1)?;
        more = reader.next(b'}')?;
    }
    Ok(reader.at)
}

fn array_end(bytes: &[u8], at: usize, depth: usize) -> Result<usize, SyntaxError> {
    let mut reader = JsonReader { bytes, at };
    let mut more = reader.open(b']', depth)?;
    while more {
        reader.skip(depth + 1)?;
        more = reader.next(b']')?;
    }
    Ok(reader.at)
}

/// What stands between the quotes of a checked string.
#[derive(Clone, Copy)]
pub struct JsonString<'a> {
    raw: &'a [u8],
    escaped: bool,
}

impl<'a> JsonString<'a> {
    /// From the parts of one that a reader has given.
    #[inline(always)]
    pub fn new(raw: &'a [u8], escaped: bool) -> Self {
        Self { raw, escaped }
    }

    pub fn is_escaped(self) -> bool {
        self.escaped
    }

    pub fn push_text(self, out: &mut Vec<u8>) {
        self.for_each_piece(|piece| out.extend_from_slice(piece));
    }

    #[inline(always)]
    pub fn is(self, text: &str) -> bool {
        if self.escaped { self.is_when_unescaped(text) } else { same_bytes(self.raw, text.as_bytes()) }
    }

    /// The text as it is written, escapes and all.
    pub fn raw(self) -> &'a [u8] {
        self.raw
    }

    fn is_when_unescaped(self, text: &str) -> bool {
        let mut rest = Some(text.as_bytes());
        self.for_each_piece(|piece| rest = rest.and_then(|rest| rest.strip_prefix(piece)));
        rest.is_some_and(<[u8]>::is_empty)
    }

    /// The string's text, in `scratch` if it has escapes.
    #[inline]
    pub fn text<'s>(self, scratch: &'s mut Vec<u8>) -> &'s [u8]
    where
        'a: 's,
    {
        if !self.escaped {
            return self.raw;
        }
        scratch.clear();
        self.push_text(scratch);
        scratch
    }

    fn for_each_piece(self, mut take: impl FnMut(&[u8])) {
        let mut rest = self.raw;
        while let Some(at) = memchr::memchr(b'\\', rest) {
            let Ok((character, length)) = read_escape(&rest[at..]) else { break };
            take(&rest[..at]);
            take(character.encode_utf8(&mut [0; 4]).as_bytes());
            rest = &rest[at + length..];
        }
        take(rest);
    }
}

/// The character that the escape at the start of `bytes` stands for, and the escape's length.
fn read_escape(bytes: &[u8]) -> Result<(char, usize), Problem> {
    let character = match bytes.get(1) {
        Some(&same @ (b'"' | b'\\' | b'/')) => char::from(same),
        Some(b'b') => '\u{8}',
        Some(b'f') => '\u{c}',
        Some(b'n') => '\n',
        Some(b'r') => '\r',
        Some(b't') => '\t',
        _ => {
            let first = code_unit(bytes).ok_or(Problem::Escape)?;
            if let Some(character) = char::from_u32(first.into()) {
                return Ok((character, 6));
            }
            let second = code_unit(&bytes[6..]).ok_or(Problem::Surrogate)?;
            let pair = char::decode_utf16([first, second]).next().and_then(Result::ok);
            return Ok((pair.ok_or(Problem::Surrogate)?, 12));
        }
    };
    Ok((character, 2))
}

fn code_unit(bytes: &[u8]) -> Option<u16> {
    let digits = bytes.strip_prefix(b"\\u")?.get(..4)?;
    digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}
