//! The words in a declared object's `schema` that mark one of Connect's `.keys` and `.headers` objects.

pub const KEYS: &str = "keys";
pub const HEADERS: &str = "headers";
/// Stands in an id for the value that a tombstone lacks.
pub const NO_VALUE: &str = "none";

/// Whether the rows of the object with this id are records that another object has too.
pub(crate) fn repeats_records(id: &str) -> bool {
    id.split_once(':').is_some_and(|(file, rest)| file == HEADERS || (file == KEYS && !rest.starts_with(NO_VALUE)))
}
