//! A chain's partitions, and which of them have work. With a thousand, a decision must not visit them all.

use std::collections::BTreeSet;

use super::{Partition, State};
use crate::reading::Reading;

#[derive(Default)]
pub(crate) struct Partitions {
    /// In the order of their indexes.
    all: Vec<Partition>,
    /// Indexes, in the order of their turns.
    awake: Vec<i32>,
}

impl Partitions {
    pub fn insert(&mut self, partition: Partition) {
        let index = partition.id.index;
        self.all.insert(self.all.partition_point(|other| other.id.index < index), partition);
        self.wake(index);
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Partition> {
        self.all.iter()
    }

    /// Whoever changes one's state must wake it.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Partition> {
        self.all.iter_mut()
    }

    pub fn readings(&self) -> impl Iterator<Item = &Reading> {
        self.iter().filter_map(|partition| partition.state.reading())
    }

    pub fn readings_mut(&mut self) -> impl Iterator<Item = &mut Reading> {
        self.iter_mut().filter_map(|partition| partition.state.reading_mut())
    }

    pub fn get(&self, index: i32) -> Option<&Partition> {
        Some(&self.all[self.find(index)?])
    }

    pub fn get_mut(&mut self, index: i32) -> Option<&mut Partition> {
        let at = self.find(index)?;
        Some(&mut self.all[at])
    }

    pub fn wake(&mut self, index: i32) -> Option<&mut Partition> {
        let at = self.find(index)?;
        if !std::mem::replace(&mut self.all[at].is_awake, true) {
            self.awake.push(index);
        }
        Some(&mut self.all[at])
    }

    pub fn wake_all(&mut self) {
        for partition in self.all.iter_mut().filter(|partition| !partition.is_awake) {
            partition.is_awake = true;
            self.awake.push(partition.id.index);
        }
    }

    /// All but those that take records and have none.
    pub fn awake(&self) -> impl Iterator<Item = &Partition> {
        self.awake.iter().filter_map(|&index| self.get(index))
    }

    /// The indexes of those of them that pass the test.
    pub fn awake_where(&self, test: impl Fn(&Partition) -> bool) -> Vec<i32> {
        self.awake().filter(|partition| test(partition)).map(|partition| partition.id.index).collect()
    }

    pub fn each_awake(&mut self, mut visit: impl FnMut(&mut Partition)) {
        for &index in &self.awake {
            if let Some(at) = self.find(index) {
                visit(&mut self.all[at]);
            }
        }
    }

    /// The first so many have had their turn.
    pub fn send_to_back(&mut self, count: usize) {
        self.awake.rotate_left(count);
    }

    pub fn send_to_front(&mut self, indexes: &BTreeSet<i32>) {
        if !indexes.is_empty() {
            self.awake.sort_by_key(|index| !indexes.contains(index));
        }
    }

    pub fn put_idle_to_sleep(&mut self) {
        let mut awake = std::mem::take(&mut self.awake);
        awake.retain(|&index| {
            self.get_mut(index).is_some_and(|partition| {
                partition.is_awake = !partition.may_sleep();
                partition.is_awake
            })
        });
        self.awake = awake;
    }

    /// Takes out those in a state that passes the test. They must be awake.
    pub fn remove(&mut self, test: fn(&State) -> bool) -> Vec<Partition> {
        if !self.awake().any(|partition| test(&partition.state)) {
            return Vec::new();
        }
        let removed = self.all.extract_if(.., |partition| test(&partition.state)).collect();
        self.awake.retain(|&index| self.all.binary_search_by_key(&index, |partition| partition.id.index).is_ok());
        removed
    }

    fn find(&self, index: i32) -> Option<usize> {
        self.all.binary_search_by_key(&index, |partition| partition.id.index).ok()
    }
}
