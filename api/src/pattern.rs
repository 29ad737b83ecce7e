//! Regular expressions that, as in Kafka, must match all of a text.

use fancy_regex::{Regex, RegexBuilder};

#[derive(Clone, Debug)]
pub struct Pattern(Regex);

/// A pattern, and what replaces a text that it matches.
pub struct Rewriting {
    pattern: Pattern,
    pieces: Vec<Piece>,
}

enum Piece {
    Character(char),
    Group(usize),
}

impl Pattern {
    pub fn new(pattern: &str) -> Result<Self, String> {
        let compile = |text: &str| RegexBuilder::new(text).build().map_err(|error| error.to_string());
        // Compiled alone first, so that a pattern such as `a)|(b` cannot escape the anchors.
        compile(pattern)?;
        compile(&format!("^(?:{pattern})$")).map(Self)
    }

    /// `None` if finding out takes more than a million steps.
    pub fn matches(&self, text: &str) -> Option<bool> {
        self.0.is_match(text).ok()
    }
}

impl Rewriting {
    /// In `to`, as in Java, `$1` and `${name}` are groups, and a backslash quotes the next character.
    pub fn new(pattern: Option<&str>, to: Option<&str>) -> Result<Self, String> {
        let pattern = Pattern::new(pattern.unwrap_or(".*")).map_err(|problem| format!("match: {problem}"))?;
        let (mut rest, mut pieces) = (to.unwrap_or("$0").chars(), Vec::new());
        while let Some(character) = rest.next() {
            pieces.push(match character {
                '\\' => Piece::Character(rest.next().ok_or("to: ends in a backslash")?),
                '$' => {
                    let (group, after) = read_group(rest.as_str(), &pattern.0)
                        .ok_or("to: has a $ that names no group of match; put the part to keep in (), and write $1")?;
                    rest = after.chars();
                    Piece::Group(group)
                }
                _ => Piece::Character(character),
            });
        }
        Ok(Self { pattern, pieces })
    }

    /// A text that does not match stays as it is.
    pub fn apply(&self, text: &str) -> String {
        let Ok(Some(groups)) = self.pattern.0.captures(text) else { return text.into() };
        self.pieces.iter().fold(String::new(), |mut out, piece| {
            match *piece {
                Piece::Character(character) => out.push(character),
                Piece::Group(group) => out.extend(groups.get(group).map(|found| found.as_str())),
            }
            out
        })
    }
}

/// A number has as many digits as still name a group.
fn read_group<'a>(text: &'a str, regex: &Regex) -> Option<(usize, &'a str)> {
    let numbered = |digits: &str| digits.parse().ok().filter(|&group| group < regex.captures_len());
    if let Some((name, rest)) = text.strip_prefix('{').and_then(|text| text.split_once('}')) {
        return Some((numbered(name).or_else(|| regex.capture_names().position(|other| other == Some(name)))?, rest));
    }
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    (1..=digits).rev().find_map(|length| Some((numbered(&text[..length])?, &text[length..])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_are_replaced_as_java_does_it() {
        let rewrite = |pattern, to| Rewriting::new(pattern, Some(to)).map(|it| it.apply("pg.public.orders"));
        let pattern = Some(r"pg\.(?<schema>\w+)\.(.*?)");
        assert_eq!(rewrite(pattern, r"$2_v1/${schema}/$10/\$").unwrap(), "orders_v1/public/public0/$");
        assert_eq!(rewrite(None, "raw-$0").unwrap(), "raw-pg.public.orders");
        assert_eq!(rewrite(Some("pg"), "x").unwrap(), "pg.public.orders");
        for bad in ["$3", "$", "${table}", "$x", "\\"] {
            assert!(rewrite(pattern, bad).is_err(), "{bad}");
        }
    }
}
