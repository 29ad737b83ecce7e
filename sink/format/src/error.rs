//! Why a record cannot be stored, and the limits that every format holds a value to.

use std::fmt;

use s3sink_ledger::Fault;

/// A row can be much larger than its record. Writers give up soon after this size, and the record is bad.
pub const MAX_ROW_BYTES: usize = 32 << 20;
/// The most entries of a map, or fields of a Protobuf message, since they are listed while it is read.
const MAX_ENTRIES: usize = 1_000_000;
/// The most arrays and objects that may lie inside one another.
pub const MAX_DEPTH: usize = 256;
const MAX_PATH_BYTES: usize = 200;

/// Why a record cannot be stored now.
#[derive(Clone, Debug)]
pub enum DecodeError {
    Bad(String),
    /// The fault lies with its schema, so no record of that schema can be stored.
    Unusable(String),
    Wait(Option<Fault>),
}

impl<T: Into<String>> From<T> for DecodeError {
    fn from(cause: T) -> Self {
        Self::Bad(cause.into())
    }
}

/// Why a value does not fit its schema, and where. The problem is phrased to follow its subject.
///
/// Boxed, so that the results of the hot path stay small.
#[derive(Debug)]
pub struct ValueError(Box<Detail>);

#[derive(Debug)]
struct Detail {
    path: String,
    problem: String,
}

impl ValueError {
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

    /// Says which of the `transforms` has met it.
    #[cold]
    pub fn at_step(mut self, place: Option<&str>) -> Self {
        self.0.problem.extend(place.map(|place| format!(" (in spec.{place})")));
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

impl fmt::Display for ValueError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            Detail { path, problem } if path.is_empty() => formatter.write_str(problem),
            Detail { path, problem } => write!(formatter, "has a field {path} that {problem}"),
        }
    }
}

impl From<&str> for ValueError {
    fn from(problem: &str) -> Self {
        Self::new(problem)
    }
}

impl From<ValueError> for String {
    fn from(error: ValueError) -> Self {
        error.to_string()
    }
}

impl From<ValueError> for std::io::Error {
    fn from(error: ValueError) -> Self {
        Self::other(format!("a row {error}"))
    }
}
