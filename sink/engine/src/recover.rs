//! Finding out where a partition stands: Kafka first, then the topic's files, the head, and the objects of the entry
//! that last moved it.
//!
//! The order matters. The log's start and the commit are read before the head, so neither can be ahead of it just
//! because another worker moved on in between.
//!
//! Each partition asks Kafka by itself. One `lookup` of the head serves all that have their answer, and one `repair`
//! all that name the same entry. `state` then says where each goes on.

mod claim;
mod lookup;
mod repair;
mod state;

pub(crate) use self::lookup::{FoundHead, HeadLookup};
pub(crate) use self::repair::Repair;
pub(crate) use self::state::{RecoveredState, Resumption};
