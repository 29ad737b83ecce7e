//! Reads KCQL, in its present form and in that of the releases before 7.0.

use std::collections::BTreeMap;
use std::iter::Peekable;
use std::vec::IntoIter;

/// All of a statement but its topic.
#[derive(Debug, Default, PartialEq)]
pub struct Statement {
    /// `bucket` or `bucket:prefix`.
    pub target: String,
    pub has_projection: bool,
    /// The steps of each path. The list is empty for `NOPARTITION`.
    pub partition_by: Option<Vec<Vec<String>>>,
    /// In lower case.
    pub format: String,
    /// With the older clauses, under the names of the properties that replaced them.
    pub properties: BTreeMap<String, String>,
    pub has_old_clauses: bool,
}

impl Statement {
    pub fn flag(&self, property: &str) -> Option<bool> {
        self.properties.get(property)?.to_lowercase().parse().ok()
    }
}

/// Gives each statement with its topic, which is `*` for all.
pub fn parse(text: &str) -> Result<Vec<(String, Statement)>, String> {
    let tokens = split(text)?;
    let statements = tokens.split(|&token| token == ";").filter(|tokens| !tokens.is_empty());
    statements.map(|tokens| Parser(Vec::from(tokens).into_iter().peekable()).statement()).collect()
}

/// Words, with their quotes, and punctuation.
fn split(text: &str) -> Result<Vec<&str>, String> {
    let is_mark = |next: char| ",()=;".contains(next);
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while !rest.is_empty() {
        let mut quote = None;
        let end = rest.find(|next: char| {
            match quote {
                None if matches!(next, '`' | '\'') => quote = Some(next),
                Some(open) if open == next => quote = None,
                _ => {}
            }
            quote.is_none() && (next.is_whitespace() || is_mark(next))
        });
        if quote.is_some() {
            return Err("has a quote that is not closed".into());
        }
        let (token, after) = rest.split_at(end.unwrap_or(rest.len()).max(1));
        tokens.push(token);
        rest = after.trim_start();
    }
    Ok(tokens)
}

struct Parser<'a>(Peekable<IntoIter<&'a str>>);

impl<'a> Parser<'a> {
    fn statement(mut self) -> Result<(String, Statement), String> {
        self.expect("INSERT")?;
        self.expect("INTO")?;
        let mut statement = Statement { target: self.value()?, format: "json".into(), ..Statement::default() };
        self.expect("SELECT")?;
        while !self.takes("FROM") {
            statement.has_projection |= self.word()? != "*";
        }
        let topic = self.value()?;
        while let Some(clause) = self.0.next() {
            self.clause(&clause.to_uppercase(), &mut statement)?;
        }
        Ok((topic, statement))
    }

    fn clause(&mut self, clause: &str, statement: &mut Statement) -> Result<(), String> {
        match clause {
            "IGNORE" => statement.has_projection = !self.list()?.is_empty(),
            "NOPARTITION" => statement.partition_by = Some(Vec::new()),
            "PARTITIONBY" => statement.partition_by = Some(self.list()?.into_iter().map(steps).collect()),
            "STOREAS" => statement.format = self.value()?.to_lowercase(),
            "PROPERTIES" => {
                self.expect("(")?;
                while !self.takes(")") {
                    let name = self.value()?;
                    self.expect("=")?;
                    statement.properties.insert(name, self.value()?);
                    self.takes(",");
                }
            }
            "WITH_FLUSH_COUNT" | "WITH_FLUSH_SIZE" | "WITH_FLUSH_INTERVAL" | "WITHPARTITIONER" => {
                self.expect("=")?;
                let value = self.value()?;
                let (name, value) = match clause.strip_prefix("WITH_FLUSH_") {
                    Some(what) => (format!("flush.{}", what.to_lowercase()), value),
                    None => ("partition.include.keys".into(), (!value.eq_ignore_ascii_case("Values")).to_string()),
                };
                statement.properties.entry(name).or_insert(value);
                statement.has_old_clauses = true;
            }
            // For other connectors, or for the source. This one ignores them.
            "BATCH" | "LIMIT" => {
                self.takes("=");
                self.word()?;
            }
            _ => {
                return Err(format!(
                    "has {clause:.40} where a clause such as PARTITIONBY, STOREAS or PROPERTIES should begin"
                ));
            }
        }
        Ok(())
    }

    fn takes(&mut self, wanted: &str) -> bool {
        self.0.next_if(|token| token.eq_ignore_ascii_case(wanted)).is_some()
    }

    fn expect(&mut self, wanted: &str) -> Result<(), String> {
        self.takes(wanted).then_some(()).ok_or_else(|| format!("is not valid KCQL: {wanted} is missing"))
    }

    fn word(&mut self) -> Result<&'a str, String> {
        self.0.next().ok_or_else(|| "is not valid KCQL: a statement ends too soon".into())
    }

    fn value(&mut self) -> Result<String, String> {
        Ok(self.word()?.trim_matches(['`', '\'']).into())
    }

    fn list(&mut self) -> Result<Vec<&'a str>, String> {
        let mut words = vec![self.word()?];
        while self.takes(",") {
            words.push(self.word()?);
        }
        Ok(words)
    }
}

/// A dot between backticks is part of a name.
fn steps(path: &str) -> Vec<String> {
    let parts = path.trim_matches('\'').split('`').enumerate();
    let steps = parts.flat_map(|(index, part)| if index % 2 == 1 { vec![part] } else { part.split('.').collect() });
    steps.filter(|step| !step.is_empty()).map(String::from).collect()
}
