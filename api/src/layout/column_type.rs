//! The types of `output.columns`, spelled as in Athena's DDL.

const MAX_DEPTH: usize = 24;
const CHOICES: &str = "boolean, tinyint, smallint, int, bigint, float, double, decimal(p,s), string, binary, date, \
    timestamp, uuid, json, array<T>, map<string,T> and struct<name:T,...>";

#[derive(Clone, Debug, PartialEq)]
pub enum ColumnType {
    Boolean,
    Integer {
        bits: u8,
    },
    Float,
    Double,
    Decimal {
        precision: u32,
        scale: u32,
    },
    String,
    Binary,
    Date,
    /// With 3, 6 or 9 digits after the second.
    Timestamp {
        digits: u32,
    },
    Uuid,
    Json,
    Array(Box<ColumnType>),
    Map(Box<ColumnType>),
    Struct(Vec<(String, ColumnType)>),
}

impl ColumnType {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut parser = Parser(text);
        let parsed = parser.column_type(0)?;
        if parser.0.trim().is_empty() { Ok(parsed) } else { Err(parser.expected("the end")) }
    }

    /// Whether this type or one inside it is such a one.
    pub fn holds(&self, is_it: &dyn Fn(&Self) -> bool) -> bool {
        match self {
            Self::Array(inner) | Self::Map(inner) => inner.holds(is_it),
            Self::Struct(members) => members.iter().any(|(_, inner)| inner.holds(is_it)),
            _ => is_it(self),
        }
    }
}

struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn column_type(&mut self, depth: usize) -> Result<ColumnType, String> {
        if depth > MAX_DEPTH {
            return Err(format!("types may be nested at most {MAX_DEPTH} deep"));
        }
        let name = self.word("a type")?.to_ascii_lowercase();
        if matches!(&*name, "array" | "map" | "struct") {
            self.expect('<')?;
            let container = self.container(&name, depth + 1)?;
            return self.expect('>').map(|()| container);
        }
        Ok(match (&*name, &self.arguments()?[..]) {
            ("boolean", []) => ColumnType::Boolean,
            ("tinyint", []) => ColumnType::Integer { bits: 8 },
            ("smallint", []) => ColumnType::Integer { bits: 16 },
            ("int" | "integer", []) => ColumnType::Integer { bits: 32 },
            ("bigint", []) => ColumnType::Integer { bits: 64 },
            ("float" | "real", []) => ColumnType::Float,
            ("double", []) => ColumnType::Double,
            ("decimal", []) => ColumnType::Decimal { precision: 10, scale: 0 },
            ("decimal", &[precision @ 1..=38]) => ColumnType::Decimal { precision, scale: 0 },
            ("decimal", &[precision @ 1..=38, scale]) if scale <= precision => ColumnType::Decimal { precision, scale },
            ("decimal", _) => return Err("a decimal has a precision of 1 to 38, and a scale no larger".into()),
            ("string", []) | ("varchar" | "char", [] | [_]) => ColumnType::String,
            ("binary" | "varbinary", []) => ColumnType::Binary,
            ("date", []) => ColumnType::Date,
            ("timestamp", []) => ColumnType::Timestamp { digits: 6 },
            ("timestamp", &[digits @ (3 | 6 | 9)]) => ColumnType::Timestamp { digits },
            ("timestamp", _) => return Err("a timestamp has 3, 6 or 9 digits after the second".into()),
            ("uuid", []) => ColumnType::Uuid,
            ("json", []) => ColumnType::Json,
            _ => return Err(format!("{name:?} is not a type in this form; the types are {CHOICES}")),
        })
    }

    fn container(&mut self, name: &str, depth: usize) -> Result<ColumnType, String> {
        if name == "array" {
            return Ok(ColumnType::Array(self.column_type(depth)?.into()));
        }
        if name == "map" {
            if self.column_type(depth)? != ColumnType::String {
                return Err("a map's keys are strings, as they are in JSON".into());
            }
            self.expect(',')?;
            return Ok(ColumnType::Map(self.column_type(depth)?.into()));
        }
        let mut fields: Vec<(String, ColumnType)> = Vec::new();
        while fields.is_empty() || self.eat(',') {
            let name = self.field_name()?;
            if fields.iter().any(|(other, _)| other == name) {
                return Err(format!("a struct has the field {name:?} twice"));
            }
            self.expect(':')?;
            fields.push((name.into(), self.column_type(depth)?));
        }
        Ok(ColumnType::Struct(fields))
    }

    fn field_name(&mut self) -> Result<&'a str, String> {
        if !self.eat('`') {
            return self.word("a field's name");
        }
        let quoted = self.0.split_once('`').filter(|(name, _)| !name.is_empty());
        let (name, rest) = quoted.ok_or_else(|| self.expected("a name and a closing `"))?;
        self.0 = rest;
        Ok(name)
    }

    fn arguments(&mut self) -> Result<Vec<u32>, String> {
        let mut numbers = Vec::new();
        if self.eat('(') {
            while numbers.is_empty() || self.eat(',') {
                let word = self.word("a number")?;
                numbers.push(word.parse().map_err(|_| format!("expected a number, not {word:?}"))?);
            }
            self.expect(')')?;
        }
        Ok(numbers)
    }

    fn word(&mut self, what: &str) -> Result<&'a str, String> {
        let text = self.0.trim_start();
        let end = text.find(|c: char| c.is_whitespace() || "<>(),:`".contains(c)).unwrap_or(text.len());
        if end == 0 {
            return Err(self.expected(what));
        }
        self.0 = &text[end..];
        Ok(&text[..end])
    }

    fn eat(&mut self, symbol: char) -> bool {
        self.0.trim_start().strip_prefix(symbol).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, symbol: char) -> Result<(), String> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&symbol.to_string())) }
    }

    fn expected(&self, what: &str) -> String {
        match self.0.trim() {
            "" => format!("expected {what} at the end"),
            rest => format!("expected {what} before {:?}", rest.chars().take(20).collect::<String>()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_are_read_in_any_case_and_spacing() {
        let fields = vec![
            ("Sku".into(), ColumnType::String),
            ("unit price".into(), ColumnType::Decimal { precision: 10, scale: 2 }),
            ("tags".into(), ColumnType::Map(ColumnType::Integer { bits: 64 }.into())),
        ];
        assert_eq!(
            ColumnType::parse(
                " ARRAY< struct<Sku : varchar(8),\n`unit price`:Decimal( 10, 2 ), tags:map<string,bigint>> >"
            ),
            Ok(ColumnType::Array(ColumnType::Struct(fields).into()))
        );
    }

    #[test]
    fn mistakes_are_explained() {
        for (text, expected) in [
            ("long", "the types are boolean"),
            ("array<int", "expected > at the end"),
            ("int not null", "expected the end before \"not null\""),
            ("decimal(40,2)", "1 to 38"),
            ("map<int,int>", "keys are strings"),
            ("struct<a int>", "expected : before"),
            ("struct<a:int,a:int>", "twice"),
            (&"array<".repeat(10_000), "nested at most"),
        ] {
            let problem = ColumnType::parse(text).unwrap_err();
            assert!(problem.contains(expected), "{problem}");
        }
    }
}
