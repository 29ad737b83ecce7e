//! Records that a healthy sink did not store whole, by what was the matter with them.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Totals;

/// The rarer kinds of a tally are dropped.
const MOST_KINDS: usize = 32;
const LONGEST_KIND_BYTES: usize = 200;
/// The kubelet shares 12 KiB equally among a pod's containers. This leaves room for eight sidecars.
const LONGEST_TERMINATION_MESSAGE_BYTES: usize = 1_360;

impl Totals {
    /// The counts of anomalies alone, if there are any.
    pub fn of_anomalies(&self) -> Option<Self> {
        self.anomalies.last_at().map(|_| Self {
            dead_letters: self.dead_letters,
            records_skipped: self.records_skipped,
            records_with_undeclared_fields: self.records_with_undeclared_fields,
            anomalies: self.anomalies.clone(),
            ..Self::default()
        })
    }

    /// What a worker that ends leaves for the operator: its anomalies in JSON, with as many kinds as fit.
    pub fn termination_message(&self) -> Option<String> {
        let mut totals = self.of_anomalies()?;
        (0..=MOST_KINDS).rev().find_map(|most_kinds| {
            let Anomalies { dead_letters, skipped, undeclared_fields } = &mut totals.anomalies;
            [dead_letters, skipped, undeclared_fields].into_iter().for_each(|tally| tally.keep_commonest(most_kinds));
            serde_json::to_string(&totals).ok().filter(|text| text.len() <= LONGEST_TERMINATION_MESSAGE_BYTES)
        })
    }

    /// `None` for another message, such as the end of the log of a worker that crashed.
    pub fn from_termination_message(message: &str) -> Option<Self> {
        serde_json::from_str::<Self>(message).ok()?.of_anomalies()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Anomalies {
    /// By cause.
    pub dead_letters: Tally,
    /// By cause.
    pub skipped: Tally,
    /// By the field's path. The counts are those of a sample.
    pub undeclared_fields: Tally,
}

impl Anomalies {
    /// Adds those of a batch that was published at this time.
    pub fn add(&mut self, batch: &Self, at: Timestamp) {
        for (total, part) in [
            (&mut self.dead_letters, &batch.dead_letters),
            (&mut self.skipped, &batch.skipped),
            (&mut self.undeclared_fields, &batch.undeclared_fields),
        ] {
            if !part.kinds.is_empty() {
                total.add(part);
                total.last_at = Some(at);
            }
        }
    }

    pub fn last_at(&self) -> Option<Timestamp> {
        self.dead_letters.last_at.max(self.skipped.last_at).max(self.undeclared_fields.last_at)
    }
}

/// Counts by kind. Texts that differ only in their numbers, such as a position, are one kind under the first text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tally {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kinds: Vec<(String, u64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_at: Option<Timestamp>,
}

impl Tally {
    /// Returns the memory that it has taken for this.
    pub fn count(&mut self, kind: &str) -> usize {
        let known = self.kinds.len();
        self.raise(kind, 1, MOST_KINDS);
        self.kinds[known..].iter().map(|(kind, _)| kind.len() + size_of::<(String, u64)>()).sum()
    }

    /// Keeps the commonest kinds of both.
    pub fn add(&mut self, other: &Self) {
        other.kinds.iter().take(MOST_KINDS).for_each(|(kind, count)| self.raise(kind, *count, 2 * MOST_KINDS));
        self.keep_commonest(MOST_KINDS);
        self.last_at = self.last_at.max(other.last_at);
    }

    fn keep_commonest(&mut self, most: usize) {
        self.kinds.sort_by_key(|(_, count)| Reverse(*count));
        self.kinds.truncate(most);
    }

    pub fn commonest(&self, most: usize) -> Vec<(&str, u64)> {
        let mut kinds: Vec<_> = self.kinds.iter().map(|(kind, count)| (kind.as_str(), *count)).collect();
        kinds.sort_by_key(|(_, count)| Reverse(*count));
        kinds.truncate(most);
        kinds
    }

    fn raise(&mut self, kind: &str, by: u64, most_kinds: usize) {
        let kind = &kind[..kind.floor_char_boundary(LONGEST_KIND_BYTES)];
        let has_room = self.kinds.len() < most_kinds;
        match self.kinds.iter_mut().find(|(known, _)| words(known).eq(words(kind))) {
            Some((_, count)) => *count = count.saturating_add(by),
            None if has_room => self.kinds.push((kind.to_owned(), by)),
            None => {}
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '#')
        .filter(|word| !word.bytes().all(|c| c.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_termination_message_keeps_the_counts_and_the_commonest_kinds_that_fit() {
        let (mut totals, mut batch) = (Totals { dead_letters: 7, ..Totals::default() }, Anomalies::default());
        assert_eq!(totals.termination_message(), None);
        (0..32).for_each(|number| _ = batch.dead_letters.count(&format!("kind{number}{}", "x".repeat(200))));
        (0..2).for_each(|_| _ = batch.skipped.count("not JSON"));
        totals.anomalies.add(&batch, Timestamp::UNIX_EPOCH);
        let message = totals.termination_message().unwrap();
        assert!(message.len() <= 12 * 1_024 / 9);
        let read = Totals::from_termination_message(&message).unwrap();
        assert_eq!((read.dead_letters, read.anomalies.skipped.commonest(9)), (7, vec![("not JSON", 2)]));
        assert_eq!(read.anomalies.dead_letters.commonest(9).len(), 4);
        assert_eq!(Totals::from_termination_message(r#"{"level":"ERROR"}"#), None);
    }

    #[test]
    fn a_common_kind_that_comes_late_is_kept_and_positions_do_not_split_it() {
        let (mut total, mut batch) = (Tally::default(), Tally::default());
        (0..100).for_each(|number| _ = total.count(&format!("field{number}")));
        (0..5).for_each(|byte| _ = batch.count(&format!("not JSON at byte {byte}")));
        batch.count(&"é".repeat(500));
        total.add(&batch);
        assert_eq!(total.commonest(2), [("not JSON at byte 0", 5), ("field0", 1)]);
        assert_eq!((total.commonest(99).len(), batch.commonest(2)[1].0.len()), (MOST_KINDS, LONGEST_KIND_BYTES));
    }
}
