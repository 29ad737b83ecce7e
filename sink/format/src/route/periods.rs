//! The periods of the time folders, and the keys of their markers.

use s3sink_api::layout::TimePattern;

use super::time::TimeFolders;
use super::{Clock, FolderRule, ObjectNames, Routes};

/// A period lasts for as long as all the time folders keep their names. They must go by one clock.
#[derive(Clone, Copy)]
pub struct Periods<'a> {
    pub(crate) routes: &'a Routes,
    pub(crate) names: &'a ObjectNames,
    pub(crate) topic: &'a str,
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
    pub fn marker_key(self, time_ms: i64) -> Option<String> {
        if !self.is_time_first() {
            return Some(self.names.folder_key(&["_complete", self.topic, &self.name_at(time_ms)?]) + "_SUCCESS");
        }
        let placed = self.routes.topic_folder(self.topic);
        let mut names = Vec::from_iter(placed.is_none().then(|| self.topic.to_owned()));
        for rule in &self.routes.rules {
            match rule {
                FolderRule::Time { folders, .. } => names.push(folders.name_at(time_ms)?),
                FolderRule::Topic(_) => names.extend(placed.clone()),
                _ => break,
            }
        }
        Some(self.names.folder_key(&Vec::from_iter(names.iter().map(String::as_str))) + "_SUCCESS")
    }

    /// What the keys of all the topic's data objects begin with.
    pub fn topic_prefix(self) -> String {
        match self.routes.topic_folder(self.topic) {
            None => self.names.folder_key(&[self.topic]),
            Some(placed) if matches!(self.routes.rules[0], FolderRule::Topic(_)) => self.names.folder_key(&[&placed]),
            Some(_) => self.names.folder_key(&[]),
        }
    }

    /// Gives a time in the period of a data object with some folder, which is what lies between the topic's prefix and the file.
    pub fn folder_reader(self) -> impl Fn(&str) -> Option<i64> {
        let (mut places, mut depth) = (Vec::new(), 0);
        for rule in &self.routes.rules {
            if let FolderRule::Time { folders, .. } = rule {
                let steps = folders.name_at(0).map_or(0, |name| name.split('/').count());
                places.extend(depth..depth + steps);
                depth += steps;
            } else if let FolderRule::Topic(name) = rule
                && !places.is_empty()
            {
                depth += name.apply(self.topic).split_terminator('/').count();
            } else if !places.is_empty() {
                depth += 1;
            }
        }
        let pattern = TimePattern::nested(self.folders().map(|folders| &folders.pattern));
        // A value that is not escaped may be several folders.
        let most_starts = if self.is_time_first() { 1 } else { usize::MAX };
        move |folder| {
            let steps = Vec::from_iter(folder.split('/'));
            let name = |steps: &[&str]| Vec::from_iter(places.iter().map(|&at| steps[at])).join("/");
            steps
                .windows(places.last()? + 1)
                .take(most_starts)
                .find_map(|steps| self.time_named(&pattern, &name(steps)))
        }
    }

    fn time_named(self, pattern: &TimePattern, name: &str) -> Option<i64> {
        let named = Vec::from_iter(self.folders().next()?.instants_named(pattern, name));
        // With a duration, a period may begin later than its name says.
        let mut instants = named.iter().copied().chain(named.iter().filter_map(|&time_ms| self.end_ms(time_ms)));
        instants.find(|&time_ms| self.name_at(time_ms).as_deref() == Some(name))
    }

    fn name_at(self, time_ms: i64) -> Option<String> {
        Some(self.folders().map(|folders| folders.name_at(time_ms)).collect::<Option<Vec<_>>>()?.join("/"))
    }

    fn is_time_first(self) -> bool {
        let is_fixed = |rule: &&FolderRule| matches!(rule, FolderRule::Time { .. } | FolderRule::Topic(_));
        !self.routes.rules.iter().skip_while(is_fixed).any(|rule| is_fixed(&rule))
    }

    fn folders(self) -> impl Iterator<Item = &'a TimeFolders> {
        self.routes.rules.iter().filter_map(|rule| match rule {
            FolderRule::Time { folders, .. } => Some(folders),
            _ => None,
        })
    }
}
