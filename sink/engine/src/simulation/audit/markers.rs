//! No marker comes before its records, and every period that is owed one gets it.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::Violation;
use super::forms::TopicEntry;
use super::objects::{Part, is_dead_letters};
use crate::simulation::world::World;

/// What one ledger of a topic owes. A period goes by its first millisecond.
#[derive(Default)]
pub(super) struct Marks {
    /// The period in which the markers were turned on.
    first: Option<i64>,
    /// The period that the head names as the next.
    next: Option<i64>,
    /// The time that the first entry with a marking names.
    turned_on_ms: Option<i64>,
}

impl World {
    pub(super) fn on_marker(&mut self, key: &str, bytes: &[u8]) -> Result<(), Violation> {
        let plan = self.plan.markers.ok_or("is a marker that nobody asked for")?;
        let (topic, name) = match key.split('/').collect::<Vec<_>>()[..] {
            ["topics", topic, name, _] if plan.is_time_first => (topic, name),
            ["topics", "_complete", topic, name, _] if !plan.is_time_first => (topic, name),
            _ => return Err("is not where a marker belongs".into()),
        };
        let period = period_named(name).filter(|&ms| ms == plan.period_of(ms)).ok_or("names no period")?;
        if !bytes.is_empty() {
            return Err("is not empty".into());
        }
        // What a deleted topic held is reported as lost, and no marker waits for it.
        let logs = self.kafka.topic(topic).map_or(Vec::new(), |topic| topic.logs.clone());
        logs.iter().try_for_each(|&log| self.check_stored_through(log, plan.due_ms(period)))?;
        self.audit.markers.insert((topic.into(), period));

        let ledger = logs.first().and_then(|log| self.audit.topic_ledgers.get(log));
        self.saw_if(ledger.is_some_and(|it| Some(period) < it.marks.first), "a marker for an earlier period");
        self.saw_if(self.is_stormy, "a marker in the storm");
        Ok(())
    }

    /// The ledger does not pass a period that lacks its marker, since nobody would come back to it.
    pub(super) fn check_marking(&mut self, first_log: usize, entry: &TopicEntry) -> Result<(), Violation> {
        let Some(plan) = self.plan.markers else { return Ok(()) };
        let marks = &mut self.audit.topic_ledgers.entry(first_log).or_default().marks;
        let next = entry.marking.as_ref().map(|marking| plan.period_of(marking.next_ms));
        if next < marks.next {
            return Err(format!("takes the marking back from {:?} to {next:?}", marks.next));
        }
        // The worker read its clock before the entry arrived, and the clock may have leapt since.
        let now = plan.period_of(self.latest_wall_ms);
        let first = *marks.first.get_or_insert(next.map_or(now, |next| next.min(now)));
        let passed = std::mem::replace(&mut marks.next, next).unwrap_or(first)..next.unwrap_or(first);
        marks.turned_on_ms = marks.turned_on_ms.or(entry.marking.as_ref().map(|marking| marking.next_ms));

        match passed.step_by(plan.period_ms as usize).find(|&period| !self.is_marked(first_log, period)) {
            Some(period) => Err(format!("skips the marker of the period at {period}")),
            None => Ok(()),
        }
    }

    /// The first period that has begun by `until_ms`, is owed a marker, and has none.
    pub fn unmarked_period(&self, first_log: usize, until_ms: i64) -> Option<i64> {
        let (plan, marks) = (self.plan.markers?, &self.audit.topic_ledgers.get(&first_log)?.marks);
        let in_a_row = (marks.first?..=until_ms).step_by(plan.period_ms as usize);
        // Also those that were stored in the other scope.
        let topic = self.kafka.topic(&self.kafka.logs[first_log].partition.topic)?;
        let ids = topic.logs.iter().flat_map(|&log| &self.kafka.logs[log].slots);
        let old_ids = ids.filter(|&&id| Some(self.kafka.records[id].arrived_ms) < marks.turned_on_ms);
        let keys =
            old_ids.filter_map(|&id| self.audit.object_with(id, Part::Value)).filter(|key| !is_dead_letters(key));
        let earlier = keys.filter_map(|key| key.split('/').find_map(period_named)).filter(|&it| Some(it) < marks.first);
        earlier.chain(in_a_row).find(|&period| !self.is_marked(first_log, period))
    }

    fn is_marked(&self, log: usize, period: i64) -> bool {
        self.audit.markers.contains(&(self.kafka.logs[log].partition.topic.clone(), period))
    }
}

fn period_named(folder: &str) -> Option<i64> {
    let time = DateTime::strptime("at=%Y-%m-%d-%H-%M", folder).ok()?;
    Some(TimeZone::UTC.to_timestamp(time).ok()?.as_millisecond())
}
