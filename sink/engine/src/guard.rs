//! The rules of the protocol that a test can switch off, to show that it notices. A release has no such switch.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Guard {
    /// A worker that loses the race for an entry drops its batch.
    CreateOnly,
    DeclareBeforePublishing,
    PublishBeforeMovingOn,
    /// A replay writes to the keys that were declared.
    DeclaredKeys,
    /// A replay compares what it finds with what was declared.
    ReplayComparison,
    /// A partition holds no permit for a request while it waits for the memory to read its head.
    WaitEmptyHanded,
    /// `Latest` means the sink's first start, and not the time at which a topic was first seen.
    FirstStart,
    /// A cut below a head that is not published goes into the ledger.
    CutBelowHead,
    /// A ledger goes on when its topic is given an id.
    UnknownTopicId,
    TopicOwner,
    /// A commit for another ledger is ignored.
    LedgerInCommit,
    /// A head that was last seen long ago is looked up again, since its successor may have been pruned.
    FreshHead,
    /// Recovery checks the entry that last moved the partition, which need not be the head.
    LastMovingEntry,
    /// A replay also reads the partitions that others own now.
    AllRanges,
    /// A batch is declared only once the worker's last one is wholly published.
    PublishBeforeDeclaring,
    /// A worker that adopts a newer head compares its partitions with that.
    AdoptionComparison,
    /// It also compares those that are not in the batch.
    ComparisonBeyondBatch,
    /// An entry copies the positions of the head that it follows, and not those of an earlier attempt.
    FreshPositions,
    /// `through` goes by what is published, and not by what is read.
    ThroughPublished,
}

#[cfg(test)]
thread_local! {
    static OFF: std::cell::Cell<Option<Guard>> = const { std::cell::Cell::new(None) };
}

impl Guard {
    #[cfg(not(test))]
    pub fn holds(self) -> bool {
        true
    }

    #[cfg(test)]
    pub fn holds(self) -> bool {
        OFF.get() != Some(self)
    }

    /// For this thread, until the result is dropped.
    #[cfg(test)]
    #[must_use]
    pub fn switch_off(self) -> impl Drop {
        struct Off;
        impl Drop for Off {
            fn drop(&mut self) {
                OFF.set(None);
            }
        }
        OFF.set(Some(self));
        Off
    }
}
