//! The words, strings and punctuation of a Protobuf schema.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// A name with its dots, or a number.
    Word(&'a str),
    /// What stands between quotes, with its escapes as they are.
    Text(&'a str),
    Symbol(char),
    End,
}

#[derive(Clone, Copy)]
pub struct Tokens<'a> {
    whole: &'a str,
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { whole: text, rest: text }
    }

    pub fn peek(mut self) -> Token<'a> {
        self.next()
    }

    /// A string or a comment that is not closed runs to the end.
    pub fn next(&mut self) -> Token<'a> {
        loop {
            self.rest = self.rest.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{FEFF}');
            let Some((opener, closer)) =
                [("//", "\n"), ("/*", "*/")].into_iter().find(|(opener, _)| self.rest.starts_with(opener))
            else {
                break;
            };
            self.rest = self.rest[opener.len()..].split_once(closer).map_or("", |(_, rest)| rest);
        }
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.');
        let mut chars = self.rest.chars();
        let (token, rest) = match chars.next() {
            None => (Token::End, ""),
            Some(first) if is_in_word(first) => {
                let (word, rest) = self.rest.split_at(self.rest.find(|c| !is_in_word(c)).unwrap_or(self.rest.len()));
                (Token::Word(word), rest)
            }
            Some(quote @ ('"' | '\'')) => {
                let mut is_escaped = false;
                let is_end = |c: char| {
                    let was_escaped = is_escaped;
                    is_escaped = c == '\\' && !was_escaped;
                    c == quote && !was_escaped
                };
                let (text, rest) = chars.as_str().split_once(is_end).unwrap_or((chars.as_str(), ""));
                (Token::Text(text), rest)
            }
            Some(symbol) => (Token::Symbol(symbol), chars.as_str()),
        };
        self.rest = rest;
        token
    }

    pub fn eat(&mut self, token: Token<'_>) -> bool {
        let is_next = self.peek() == token;
        if is_next {
            self.next();
        }
        is_next
    }

    /// A label needs no space before a type that begins with a dot.
    pub fn eat_label(&mut self, label: &str) -> bool {
        let mut ahead = *self;
        let Token::Word(word) = ahead.next() else { return false };
        let Some(after) = word.strip_prefix(label).filter(|after| after.is_empty() || after.starts_with('.')) else {
            return false;
        };
        self.rest = &self.whole[self.whole.len() - ahead.rest.len() - after.len()..];
        true
    }

    pub fn expect(&mut self, symbol: char) -> Result<(), String> {
        if self.eat(Token::Symbol(symbol)) { Ok(()) } else { Err(self.expected(&format!("'{symbol}'"))) }
    }

    pub fn word(&mut self, what: &str) -> Result<&'a str, String> {
        if let Token::Word(word) = self.next() { Ok(word) } else { Err(self.expected(what)) }
    }

    /// Strings that follow one another are one.
    pub fn text(&mut self, what: &str) -> Result<String, String> {
        let mut parts = Vec::new();
        while let Token::Text(part) = self.peek() {
            parts.push(part);
            self.next();
        }
        if parts.is_empty() { Err(self.expected(what)) } else { Ok(parts.concat()) }
    }

    /// A name of a type or a package, which may have spaces around its dots.
    pub fn full_name(&mut self) -> Result<String, String> {
        let mut name = self.word("a name")?.to_owned();
        while name.ends_with('.') || matches!(self.peek(), Token::Word(word) if word.starts_with('.')) {
            name.push_str(self.word("a name")?);
        }
        Ok(name)
    }

    pub fn number(&mut self) -> Result<i32, String> {
        let sign = if self.eat(Token::Symbol('-')) { -1 } else { 1 };
        let word = self.word("a number")?;
        let size = match word.as_bytes() {
            [b'0', b'x' | b'X', ..] => i64::from_str_radix(&word[2..], 16),
            [b'0', ..] => i64::from_str_radix(word, 8),
            _ => word.parse(),
        };
        size.ok().and_then(|size| (sign * size).try_into().ok()).ok_or_else(|| self.expected("a number of 32 bits"))
    }

    /// Passes all that comes before one of these symbols outside any brackets, and gives it as tokens of its own.
    pub fn until(&mut self, ends: &[char]) -> Result<Self, String> {
        let (start, mut depth) = (self.rest, 0_usize);
        loop {
            match self.peek() {
                Token::Symbol(symbol) if depth == 0 && ends.contains(&symbol) => {
                    return Ok(Self::new(&start[..start.len() - self.rest.len()]));
                }
                Token::Symbol('{' | '[' | '(' | '<') => depth += 1,
                Token::Symbol('}' | ']' | ')' | '>') if depth > 0 => depth -= 1,
                Token::End | Token::Symbol('}' | ']' | ')') => return Err(self.expected(&format!("'{}'", ends[0]))),
                _ => {}
            }
            self.next();
        }
    }

    pub fn expected(&self, what: &str) -> String {
        let read = &self.whole[..self.whole.len() - self.rest.len()];
        format!("{what} is expected near line {}", 1 + read.matches('\n').count())
    }
}
