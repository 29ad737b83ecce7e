//! Manifests and their lists, in format 2. Those of any writer are read by their field ids.

mod container;
mod entry;
mod list;
mod partition;
mod statistics;
#[cfg(test)]
mod tests;
mod value;
mod writer;

pub use self::entry::{DataFile, Entry, Status, read_entries};
pub use self::list::{Manifest, read_list, write_list};
pub use self::statistics::Statistics;
pub use self::writer::{ManifestLayout, ManifestWriter};
