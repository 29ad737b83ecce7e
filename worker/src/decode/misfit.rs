//! Why a value does not fit its schema, and where.

use std::fmt;

use super::{MAX_ENTRIES, MAX_ROW_BYTES, json};

const MAX_PATH_BYTES: usize = 200;

/// Boxed, so that the results of the hot path stay small. The problem is phrased to follow its subject.
#[derive(Debug)]
pub struct Misfit(Box<Detail>);

#[derive(Debug)]
struct Detail {
    path: String,
    problem: String,
}

impl Misfit {
    #[cold]
    pub fn new(problem: impl fmt::Display) -> Self {
        Self(Box::new(Detail { path: String::new(), problem: problem.to_string() }))
    }

    /// The same problem, seen from the record that has this field.
    #[cold]
    pub fn inside(mut self, field: &str) -> Self {
        let path = &mut self.0.path;
        if path.is_empty() {
            path.push_str(field);
        } else if path.len() < MAX_PATH_BYTES {
            *path = format!("{field}.{path}");
        }
        self
    }

    #[inline]
    pub fn unless(holds: bool, problem: &str) -> Result<(), Self> {
        if holds { Ok(()) } else { Err(Self::new(problem)) }
    }

    #[inline]
    pub fn check_row(row: &[u8]) -> Result<(), Self> {
        if row.len() <= MAX_ROW_BYTES {
            return Ok(());
        }
        Err(Self::new(format_args!("makes a row of more than {} MiB", MAX_ROW_BYTES >> 20)))
    }

    #[inline]
    pub fn check_entries(count: usize) -> Result<(), Self> {
        if count <= MAX_ENTRIES { Ok(()) } else { Err(Self::new(format_args!("has more than {MAX_ENTRIES} entries"))) }
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Detail { path, problem } if path.is_empty() => formatter.write_str(problem),
            Detail { path, problem } => write!(formatter, "has a field {path} that {problem}"),
        }
    }
}

impl From<&str> for Misfit {
    fn from(problem: &str) -> Self {
        Self::new(problem)
    }
}

impl From<json::Error> for Misfit {
    fn from(error: json::Error) -> Self {
        Self::new(error)
    }
}

impl From<Misfit> for String {
    fn from(misfit: Misfit) -> Self {
        misfit.to_string()
    }
}

impl From<Misfit> for std::io::Error {
    fn from(misfit: Misfit) -> Self {
        Self::other(format!("a row {misfit}"))
    }
}
