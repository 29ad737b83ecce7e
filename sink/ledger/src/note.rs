//! The metadata of every commit: the entry that the commit settles.

use std::fmt;
use std::sync::Arc;

use s3sink_api::spec::S3;

use crate::ids::TopicId;

const TOPIC_SCOPE: &str = ".all";

/// Tells ledgers apart by where they are kept, and by their scope.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LedgerId(pub Arc<str>);

impl LedgerId {
    pub fn of(s3: &S3) -> Self {
        let place = format!("{}/{}", s3.bucket, s3.state_prefix());
        Self(format!("{:08x}", crc32fast::hash(place.as_bytes())).into())
    }

    /// That of the topics' ledgers in the same place.
    pub fn in_topic_scope(&self) -> Self {
        Self(format!("{}{TOPIC_SCOPE}", self.place()).into())
    }

    pub fn is_in_topic_scope(&self) -> bool {
        self.0.ends_with(TOPIC_SCOPE)
    }

    fn place(&self) -> &str {
        self.0.strip_suffix(TOPIC_SCOPE).unwrap_or(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct CommitNote {
    pub topic_id: TopicId,
    /// It is written as a part of the topic id, so that a worker that knows no such member ignores the commit.
    /// One that could not parse the note would take it for a reset, which lifts a `logCut`.
    pub ledger: Option<LedgerId>,
    pub number: u64,
}

impl CommitNote {
    /// `None` for a commit by another program, such as Kafka Connect or an offset reset, or in a newer format.
    pub fn parse(metadata: &str) -> Option<Self> {
        let (ids, number) = metadata.strip_prefix("s3sink:1:")?.split_once(':')?;
        let (topic_id, ledger) = ids.split_once('@').map_or((ids, None), |(id, ledger)| (id, Some(ledger)));
        Some(Self {
            topic_id: TopicId(topic_id.into()),
            ledger: ledger.map(|ledger| LedgerId(ledger.into())),
            number: number.parse().ok()?,
        })
    }
}

impl fmt::Display for CommitNote {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "s3sink:1:{}", self.topic_id)?;
        if let Some(LedgerId(ledger)) = &self.ledger {
            write!(formatter, "@{ledger}")?;
        }
        write!(formatter, ":{}", self.number)
    }
}

/// Who made a commit, as one ledger sees it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Author {
    /// This ledger's sink, or one that did not say. The commit settles the entry with this number.
    Sink(u64),
    /// The same sink, for an entry of its ledger in the other scope.
    OtherScope,
    OtherLedger,
    /// For an earlier topic of this name, or in a newer format.
    Unrelated,
    /// Kafka Connect, or an offset reset.
    Foreign,
}

impl Author {
    /// A topic has two ids if it was given one after its ledger began.
    pub fn of(metadata: &str, ledger: &LedgerId, topic_ids: [&TopicId; 2]) -> Self {
        match CommitNote::parse(metadata) {
            None if !metadata.starts_with("s3sink:") => Self::Foreign,
            Some(note) if topic_ids.contains(&&note.topic_id) => match note.ledger {
                Some(other) if other.place() != ledger.place() => Self::OtherLedger,
                other if other.as_ref().is_some_and(LedgerId::is_in_topic_scope) != ledger.is_in_topic_scope() => {
                    Self::OtherScope
                }
                _ => Self::Sink(note.number),
            },
            _ => Self::Unrelated,
        }
    }
}
