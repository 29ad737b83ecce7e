//! Sharing the columns of a row group among threads.

use std::cmp::Reverse;

use super::column::Column;

/// For each thread a place for every column, filled for those that it encodes. What the columns have taken so far
/// decides, and not the clock, so that the same rows give the same file.
pub fn share_out(columns: &mut [Column], threads: usize) -> Vec<Vec<Option<&mut Column>>> {
    let mut teams: Vec<(usize, Vec<_>)> = (0..threads).map(|_| (0, columns.iter().map(|_| None).collect())).collect();
    let mut by_effort: Vec<_> = columns.iter_mut().enumerate().collect();
    by_effort.sort_by_key(|(_, column)| Reverse(column.effort()));
    for (place, column) in by_effort {
        let (effort, team) = teams.iter_mut().min_by_key(|(effort, _)| *effort).expect("there is a thread");
        *effort += column.effort().max(1);
        team[place] = Some(column);
    }
    teams.into_iter().map(|(_, team)| team).collect()
}

/// The place of a column, as one thread sees it.
pub trait Slot {
    /// `None` if another thread encodes it.
    fn column(&mut self) -> Option<&mut Column>;
}

impl Slot for Column {
    #[inline(always)]
    fn column(&mut self) -> Option<&mut Column> {
        Some(self)
    }
}

impl Slot for Option<&mut Column> {
    #[inline(always)]
    fn column(&mut self) -> Option<&mut Column> {
        self.as_deref_mut()
    }
}
