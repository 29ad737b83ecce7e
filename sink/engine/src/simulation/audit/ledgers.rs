//! The ledgers as they grow, read without the engine's code.

use s3sink_api::spec::{Isolation, OnBadRecord, OnTombstone};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Audit, Violation};
use crate::simulation::world::World;

#[derive(Default)]
pub(super) struct Ledger {
    folder: String,
    pub entries: Vec<Entry>,
    /// How many entries have been compared with what is stored.
    pub checked: usize,
    /// A worker has reported that the log was cut below this, the ledger's end.
    pub halted_at: Option<i64>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    number: usize,
    #[serde(skip)]
    pub sink: usize,
    pub kind: String,
    pub start: i64,
    pub end: i64,
    live_topic_id: Option<String>,
    pub layout: Option<Layout>,
    #[serde(default)]
    pub skipped: u64,
    #[serde(default)]
    pub shortfall: Vec<Shortfall>,
    pub objects: Vec<Object>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Layout {
    pub isolation: Isolation,
    pub on_bad_record: OnBadRecord,
    pub on_tombstone: OnTombstone,
    pub side_files: Option<SideFiles>,
}

#[derive(Debug, Deserialize)]
pub(super) struct SideFiles {
    pub headers: Option<IgnoredAny>,
}

#[derive(Debug, Deserialize)]
pub(super) struct Shortfall {
    pub object: usize,
}

#[derive(Debug, Deserialize)]
pub(super) struct Object {
    pub key: String,
    pub records: u64,
}

impl Audit {
    pub(super) fn entries(&self, log: usize) -> &[Entry] {
        self.ledgers.get(&log).map_or(&[], |ledger| &ledger.entries)
    }

    pub fn entry_count(&self, log: usize) -> usize {
        self.entries(log).len()
    }

    pub fn is_empty(&self, log: usize) -> bool {
        self.entries(log).is_empty()
    }

    /// The number and the offsets of the newest entry, if some of its objects are missing.
    pub fn unpublished_head(&self, log: usize) -> Option<(usize, std::ops::Range<i64>)> {
        let head = self.entries(log).last()?;
        let is_whole = head.objects.iter().all(|object| self.objects.contains_key(&*object.key));
        (!is_whole).then_some((head.number, head.start..head.end))
    }

    /// Without it, no worker can tell a topic that got an id from one that was created again.
    pub fn has_noted_id(&self, log: usize) -> bool {
        self.entries(log).last().is_some_and(|head| head.live_topic_id.is_some())
    }

    pub(super) fn was_moved_to_or_past(&self, log: usize, offset: i64) -> bool {
        self.moves.range((log, offset)..=(log, i64::MAX)).next().is_some()
    }
}

impl World {
    /// Takes every file that is created under the state prefix.
    pub fn on_ledger_file(&mut self, sink: usize, key: &str, bytes: &[u8]) -> Result<(), Violation> {
        let [_, _, topic, id, index, name] = key.split('/').collect::<Vec<_>>()[..] else { return Ok(()) };
        let entry: Entry = serde_json::from_slice(bytes).map_err(|error| format!("{key}: {error}"))?;
        let id = entry.live_topic_id.as_deref().unwrap_or(id);
        let log = index.parse().ok().and_then(|index| self.kafka.log_named(topic, id, index));
        let log = log.ok_or_else(|| format!("{key} is for a partition that never was"))?;
        self.check_right_to_write(sink, log).map_err(|fault| format!("{key} {fault}"))?;
        self.note_kind(&entry, log);

        let was_reset = |offset| self.audit.was_moved_to_or_past(log, offset);
        let halted_at = self.audit.ledgers.get(&log).and_then(|ledger| ledger.halted_at);
        if entry.kind == "records" && halted_at.is_some_and(|offset| !was_reset(offset)) {
            return Err(format!("{key} goes on after a cut that was reported, with no reset"));
        }
        let (ledger, folder) = (self.audit.ledgers.entry(log).or_default(), &key[..key.len() - name.len()]);
        if ledger.entries.is_empty() {
            ledger.folder = folder.to_owned();
        }
        let follows = ledger.entries.last().is_none_or(|head| head.end == entry.start);
        if ledger.folder != folder {
            return Err(format!("{folder} is a second ledger for the log of {}", ledger.folder));
        }
        if entry.number != ledger.entries.len() || !follows {
            return Err(format!("{key} does not follow the entry before it"));
        }
        ledger.entries.push(Entry { sink, ..entry });
        Ok(())
    }

    /// One topic has one sink, until that is deleted and another adopts it. The first one's late writes still arrive.
    fn check_right_to_write(&self, sink: usize, log: usize) -> Result<(), &'static str> {
        let succeeds = |heir: usize, dead: usize| self.sinks[heir].adopts.is_some() && self.sinks[dead].is_deleted;
        let topic_of = |log: usize| (&self.kafka.logs[log].partition.topic, &self.kafka.logs[log].topic_id);
        let mut ledgers = self.audit.ledgers.iter().filter(|&(&other, _)| topic_of(other) == topic_of(log));
        let is_shared = ledgers.any(|(_, ledger)| {
            let other = ledger.entries[0].sink;
            other != sink && !succeeds(sink, other) && !succeeds(other, sink)
        });
        if is_shared { Err("was written by a second sink") } else { Ok(()) }
    }

    fn note_kind(&mut self, entry: &Entry, log: usize) {
        let is_short = !entry.shortfall.is_empty();
        let has_schemas =
            |pair: &[Object]| pair[0].key.rsplit_once('/').unzip().0 == pair[1].key.rsplit_once('/').unzip().0;
        let is_plain = entry.layout.as_ref().is_some_and(|layout| layout.side_files.is_none());
        let partition = &self.kafka.logs[log].partition;
        let lives = self.kafka.topic(&partition.topic).map_or(0, |topic| topic.lives);
        for (has_happened, name) in [
            (entry.kind == "shortfall", "a replay that fell short"),
            (entry.kind == "logCut" && !is_short, "a cut"),
            (entry.kind == "logCut" && is_short, "a cut below an unpublished head"),
            (entry.kind == "moved" && entry.start < entry.end, "a forward move"),
            (entry.kind == "offsetLoss", "a loss to retention"),
            (entry.kind == "takeover" && entry.number == 0, "a takeover"),
            (entry.kind == "takeover" && entry.number > 0, "an adoption"),
            (entry.kind == "start" && entry.start > 0, "a start past the first offset"),
            (entry.live_topic_id.is_some(), "a ledger that outlived the all-zero id"),
            (lives > 1 && !self.kafka.logs[log].is_deleted, "a ledger of a re-created topic"),
            (is_plain && entry.objects.windows(2).any(has_schemas), "several schemas in a folder"),
        ] {
            self.saw_if(has_happened, name);
        }
    }
}
