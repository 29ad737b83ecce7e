//! Every stored format: ledger entries, the files beside them, and the metadata of commits.
//!
//! What is written here must be readable by every later release, so a change to a serialized type is a change of format.
//! `docs/ledger.md` describes the formats, and `tests/fixtures` holds a sample of each version.
//!
//! The crate also owns the few types that all layers share: the ids of topics and partitions, [`Offset`] and [`Fault`].
//! It does no I/O, and of the project's crates it may use only `s3sink-api`.

mod declaration;
mod entry;
mod fault;
mod files;
mod hash;
mod ids;
mod jump;
mod layout;
mod marking;
mod mirror;
mod note;
mod offset;
pub mod side_files;
mod storage;
mod table;

pub use self::declaration::{Contents, Declaration, EntryShortfall, Position, Range, Standing};
pub use self::entry::{DeclaredObject, Entry, Kind, Shortfall};
pub use self::fault::Fault;
pub use self::files::{OwnerFile, PruneFile, SinkFile, TopicEnds, TopicFile};
pub use self::hash::OffsetsHash;
pub use self::ids::{LedgerName, PartitionId, TopicId};
pub use self::layout::encode_layout;
pub use self::marking::Marking;
pub use self::note::{Author, CommitNote, LedgerId};
pub use self::offset::Offset;
pub use self::storage::{
    FORMAT_VERSION, MAX_ENTRY_BYTES, TOPIC_VERSION, entry_name, entry_number, folder, to_bytes, unreadable,
};
pub use self::table::{TableFile, TablePosition, TableSnapshot};
