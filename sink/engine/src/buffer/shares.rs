//! What a batch remembers of each of its partitions.

use s3sink_ledger::Offset;

/// A partition has a share only once there is something to remember.
#[derive(Default)]
pub struct Shares {
    /// In the order of their partitions.
    list: Vec<Share>,
    dead_letters: usize,
    dead_letter_bytes: usize,
}

struct Share {
    partition: i32,
    first_time_ms: Option<i64>,
    dead_letters: Vec<Offset>,
}

impl Shares {
    pub fn memory_bytes(&self) -> usize {
        self.list.capacity() * size_of::<Share>() + self.dead_letter_bytes
    }

    pub fn dead_letters(&self, partition: i32) -> &[Offset] {
        self.find(partition).map_or(&[], |at| &self.list[at].dead_letters)
    }

    /// Returns how many the batch has now.
    pub fn add_dead_letter(&mut self, partition: i32, offset: Offset) -> usize {
        let offsets = &mut self.share(partition).dead_letters;
        let before = offsets.capacity();
        offsets.push(offset);
        self.dead_letter_bytes += (offsets.capacity() - before) * size_of::<Offset>();
        self.dead_letters += 1;
        self.dead_letters
    }

    /// The time of the partition's first record, which may be this one.
    pub fn first_time_ms(&mut self, partition: i32, time_ms: i64) -> i64 {
        *self.share(partition).first_time_ms.get_or_insert(time_ms)
    }

    fn share(&mut self, partition: i32) -> &mut Share {
        let at = self.find(partition).unwrap_or_else(|at| {
            if self.list.is_empty() {
                self.list.reserve_exact(1);
            }
            self.list.insert(at, Share { partition, first_time_ms: None, dead_letters: Vec::new() });
            at
        });
        &mut self.list[at]
    }

    fn find(&self, partition: i32) -> Result<usize, usize> {
        self.list.binary_search_by_key(&partition, |share| share.partition)
    }
}
