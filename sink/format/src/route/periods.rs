//! The periods of the time folders, and the keys of their markers.

use super::time::TimeFolders;
use super::{Clock, FolderRule, ObjectNames, Routes};

/// A period lasts for as long as all the time folders keep their names. They must go by one clock.
#[derive(Clone, Copy)]
pub struct Periods<'a> {
    pub(crate) routes: &'a Routes,
    pub(crate) names: &'a ObjectNames,
}

impl<'a> Periods<'a> {
    /// The first instant of the next period. `None` with no time folders, or for a time that can have none.
    pub fn end_ms(self, time_ms: i64) -> Option<i64> {
        self.folders().filter_map(|folders| folders.next_boundary_ms(time_ms)).min()
    }

    /// Whether a record's folder goes by its batch's clock, and not by its own time.
    pub fn go_by_wall_clock(self) -> bool {
        self.routes.rules.iter().any(|rule| matches!(rule, FolderRule::Time { clock: Clock::Wall, .. }))
    }

    /// In the period's own folder if there is one, as when time comes first.
    pub fn marker_key(self, topic: &str, time_ms: i64) -> Option<String> {
        let names: Vec<String> = self.folders().map(|folders| folders.name_at(time_ms)).collect::<Option<_>>()?;
        let is_time_first = self.routes.rules[..names.len()].iter().all(|rule| matches!(rule, FolderRule::Time { .. }));
        let apart = if is_time_first { "" } else { "_complete" };
        Some(self.names.folder_key(&[apart, topic, &names.join("/")]) + "_SUCCESS")
    }

    fn folders(self) -> impl Iterator<Item = &'a TimeFolders> {
        self.routes.rules.iter().filter_map(|rule| match rule {
            FolderRule::Time { folders, .. } => Some(folders),
            _ => None,
        })
    }
}
