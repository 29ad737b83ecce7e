//! Finding the periods from before markers were turned on that hold objects, by listing the topic's folders.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use s3sink_api::report::Reason;
use s3sink_format::Periods;
use s3sink_ledger::Fault;

/// Past this, a period that is in several folders may have its marker written again.
const MOST_REMEMBERED: usize = 100_000;

/// One pass over the topic's objects.
pub(super) struct EarlierPeriods {
    /// It is for the periods that end after the start and by the end.
    pub ends_ms: Range<i64>,
    pub pages: u32,
    prefix: String,
    /// Where the listing goes on. `None` once it has ended.
    after: Option<String>,
    /// A time in each period that is to be marked.
    unmarked: VecDeque<i64>,
    found_ends_ms: BTreeSet<i64>,
}

pub(super) enum Step<'a> {
    List { prefix: &'a str, after: &'a str },
    Mark { time_ms: i64 },
}

impl EarlierPeriods {
    pub fn new(ends_ms: Range<i64>, prefix: String) -> Self {
        let (after, unmarked, found_ends_ms) = (Some(prefix.clone()), VecDeque::new(), BTreeSet::new());
        Self { ends_ms, pages: 0, prefix, after, unmarked, found_ends_ms }
    }

    /// `None` when the pass is done.
    pub fn next_step(&self) -> Option<Step<'_>> {
        let list = || Some(Step::List { prefix: &self.prefix, after: self.after.as_deref()? });
        self.unmarked.front().map(|&time_ms| Step::Mark { time_ms }).or_else(list)
    }

    pub fn on_listed(&mut self, keys: &[String], periods: Periods<'_>) -> Result<(), Fault> {
        self.pages = self.pages.saturating_add(1);
        if self.found_ends_ms.len() > MOST_REMEMBERED {
            self.found_ends_ms.clear();
        }
        let folder_of = |key| str::strip_prefix(key, &self.prefix)?.rsplit_once('/').map(|(folder, _)| folder);
        let time_of_folder = periods.folder_reader();
        let folders = BTreeSet::from_iter(keys.iter().filter_map(|key| folder_of(key)));
        for time_ms in BTreeSet::from_iter(folders.into_iter().filter_map(&time_of_folder)) {
            let end_ms = periods.end_ms(time_ms).filter(|&ms| self.ends_ms.start < ms && ms <= self.ends_ms.end);
            if end_ms.is_some_and(|end_ms| self.found_ends_ms.insert(end_ms)) {
                self.unmarked.push_back(time_ms);
            }
        }
        // The rest of a period's folder has nothing new to tell, and '0' is the character after '/'.
        let after = keys.last().map(|key| match folder_of(key).filter(|it| time_of_folder(it).is_some()) {
            Some(folder) => format!("{}{folder}0", self.prefix),
            None => key.clone(),
        });
        if after == self.after {
            let message = format!(
                "the store ignores start-after when it lists {}, so the periods from before markers were turned on \
                 cannot all be found; upgrade the store",
                self.prefix
            );
            return Err(Fault::new(Reason::StoreRefused, message));
        }
        self.after = after;
        Ok(())
    }

    pub fn on_marked(&mut self) {
        self.unmarked.pop_front();
    }
}
