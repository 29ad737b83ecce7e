//! What Confluent's connector made of a configuration and some records, against `import` and then `preview`.
//!
//! tests/cases/*-differences.txt name the cases where the results differ, with ours; docs/migration.md gives the rules.

mod paths;
mod sink;
mod support;
mod transforms;
mod values;

pub use self::support::import;
