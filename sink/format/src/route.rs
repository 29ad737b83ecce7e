//! Gives each record its folder, and each object its name.

mod escape;
mod field;
mod lookup;
mod murmur2;
mod names;
mod periods;
#[cfg(test)]
mod tests;
mod time;

use s3sink_api::layout::{Folder, InputPattern, Rewriting, parse_path};
use s3sink_api::spec::{Escape, FieldSource, TimeSource, TimeUnit};

pub use self::escape::push_hive;
pub use self::lookup::FieldLookup;
pub use self::names::{MAX_SEGMENT_BYTES, ObjectNames, Room};
pub use self::periods::Periods;
use self::time::{RecentFolders, TimeFolders};
use crate::datum::Value;
use crate::record::Record;

/// The compiled segments of `partitionBy`.
#[derive(Default)]
pub struct Routes {
    rules: Vec<FolderRule>,
    value_paths: Vec<Vec<String>>,
    key_paths: Vec<Vec<String>>,
}

enum FolderRule {
    KafkaPartition { label: String },
    Topic(Rewriting),
    KeyHash { buckets: u32 },
    Labelled { label: String, escape: Escape, source: FolderSource },
    Time { folders: TimeFolders, clock: Clock },
}

enum FolderSource {
    Value { path: usize },
    Key { path: usize },
    Header { name: String },
}

enum Clock {
    Record,
    Wall,
    Field { path: usize, spelling: String, unit: TimeUnit, pattern: Option<InputPattern> },
}

impl Routes {
    pub fn new(folders: &[Folder]) -> Result<Self, String> {
        let mut routes = Self::default();
        routes.rules = folders.iter().map(|folder| routes.compile(folder)).collect::<Result<_, _>>()?;
        Ok(routes)
    }

    fn compile(&mut self, folder: &Folder) -> Result<FolderRule, String> {
        let add = |paths: &mut Vec<Vec<String>>, path: &str| {
            paths.push(parse_path(path)?);
            Ok::<_, String>(paths.len() - 1)
        };
        let labelled =
            |name: &str, escape, source| FolderRule::Labelled { label: escape::label(name, escape), escape, source };
        Ok(match folder {
            Folder::KafkaPartition => FolderRule::KafkaPartition { label: escape::label("partition", Escape::Hive) },
            Folder::NamedPartition { name } => FolderRule::KafkaPartition { label: escape::label(name, Escape::Hive) },
            Folder::Topic { pattern, to } => FolderRule::Topic(Rewriting::new(pattern.as_deref(), to.as_deref())?),
            Folder::KeyHash { buckets } => FolderRule::KeyHash { buckets: buckets.unsigned_abs() },
            Folder::Header { key, name, escape, .. } => {
                labelled(name, *escape, FolderSource::Header { name: key.clone() })
            }
            Folder::Field { from: FieldSource::Value, path, name, escape, .. } => {
                labelled(name, *escape, FolderSource::Value { path: add(&mut self.value_paths, path)? })
            }
            Folder::Field { from: FieldSource::Key, path, name, escape, .. } => {
                labelled(name, *escape, FolderSource::Key { path: add(&mut self.key_paths, path)? })
            }
            Folder::Time { pattern, duration_ms, time_zone, source, path, unit, input_pattern, .. } => {
                let clock = match source {
                    TimeSource::Record => Clock::Record,
                    TimeSource::Wallclock => Clock::Wall,
                    TimeSource::Field => {
                        let spelling = path.clone().unwrap_or_default();
                        Clock::Field {
                            path: add(&mut self.value_paths, &spelling)?,
                            spelling,
                            unit: unit.unwrap_or_default(),
                            pattern: input_pattern.as_deref().map(InputPattern::parse).transpose()?,
                        }
                    }
                };
                FolderRule::Time { folders: TimeFolders::new(pattern, *duration_ms, time_zone)?, clock }
            }
            Folder::Ambiguous => return Err("a partitionBy segment must set exactly one field".into()),
        })
    }

    pub fn value_paths(&self) -> &[Vec<String>] {
        &self.value_paths
    }

    pub fn key_paths(&self) -> &[Vec<String>] {
        &self.key_paths
    }

    /// `None` unless a segment places it.
    fn topic_folder(&self, topic: &str) -> Option<String> {
        self.rules
            .iter()
            .find_map(|rule| if let FolderRule::Topic(name) = rule { Some(name.apply(topic)) } else { None })
    }

    pub fn reads_headers(&self) -> bool {
        self.rules.iter().any(|rule| matches!(rule, FolderRule::Labelled { source: FolderSource::Header { .. }, .. }))
    }

    pub fn next_wallclock_boundary_ms(&self, clock_ms: i64) -> Option<i64> {
        let boundary = |rule: &FolderRule| match rule {
            FolderRule::Time { folders, clock: Clock::Wall } => folders.next_boundary_ms(clock_ms),
            _ => None,
        };
        self.rules.iter().filter_map(boundary).min()
    }
}

/// Routes a run of one partition's records.
pub struct Router<'a> {
    rules: Vec<(&'a FolderRule, RecentFolders<'a>)>,
    room: Room,
    topic_folder: Option<String>,
    partition: String,
    clock_ms: i64,
    folder: String,
    scratch: Vec<u8>,
}

impl<'a> Router<'a> {
    pub fn new(routes: &'a Routes, topic: &str, room: Room, partition: i32, clock_ms: i64) -> Self {
        Self {
            rules: routes.rules.iter().map(|rule| (rule, RecentFolders::default())).collect(),
            room,
            topic_folder: routes.topic_folder(topic),
            partition: partition.to_string(),
            clock_ms,
            folder: String::new(),
            scratch: Vec::new(),
        }
    }

    pub fn turn_to(&mut self, partition: i32, room: Room) {
        (self.partition, self.room) = (partition.to_string(), room);
    }

    /// For a folder that no segment makes.
    pub fn under_topic(&mut self, folder: &str) -> Result<&str, String> {
        self.folder.clear();
        self.folder.extend(self.topic_folder.iter().filter(|topic| !topic.is_empty()).flat_map(|topic| [topic, "/"]));
        self.folder.push_str(folder);
        self.check_folder().map(|()| self.folder.as_str())
    }

    #[inline]
    fn check_folder(&self) -> Result<(), String> {
        self.topic_folder.as_ref().map_or(Ok(()), |topic| escape::check_placed(topic, &self.folder))?;
        self.room.check(&self.folder)
    }

    /// The record's folder and its time, or why it has no folder.
    pub fn route(
        &mut self,
        record: &Record<'_>,
        is_tombstone: bool,
        value: FieldLookup<'_>,
        key: FieldLookup<'_>,
    ) -> Result<(&str, Option<i64>), String> {
        let Self { folder, scratch, .. } = self;
        let mut field_time_ms = None;
        folder.clear();
        for (rule, recent) in &mut self.rules {
            if matches!(rule, FolderRule::Topic(_)) && self.topic_folder.as_deref() == Some("") {
                continue;
            }
            if !folder.is_empty() {
                folder.push('/');
            }
            match *rule {
                FolderRule::KafkaPartition { label } => folder.extend([label.as_str(), &self.partition]),
                FolderRule::Topic(_) => folder.extend(self.topic_folder.as_deref()),
                FolderRule::KeyHash { buckets } => {
                    folder.push_str("bucket=");
                    match record.key {
                        Some(key) => folder.push_str(itoa::Buffer::new().format(murmur2::bucket(key, *buckets))),
                        None => folder.push_str(escape::HIVE_NULL),
                    }
                }
                FolderRule::Labelled { label, escape, source } => {
                    let found = match source {
                        FolderSource::Value { path } => value.get(*path),
                        FolderSource::Key { path } => key.get(*path),
                        FolderSource::Header { name } => {
                            record.headers.last_value(name).map_or(Value::Null, Value::Bytes)
                        }
                    };
                    field::text(found, scratch)
                        .and_then(|text| escape::push_folder(label, text, *escape, folder))
                        .map_err(|problem| match &**label {
                            "" => format!("the value for a folder with no name {problem}"),
                            label => format!("the value for the folder {label} {problem}"),
                        })?;
                }
                FolderRule::Time { folders, clock } => {
                    let time_ms = match clock {
                        Clock::Wall => self.clock_ms,
                        Clock::Field { path, spelling, unit, pattern } if !is_tombstone => {
                            let time_ms = field::time(value.get(*path), *unit, pattern.as_ref(), scratch)
                                .and_then(|time| folders.instant_ms(time))
                                .map_err(|problem| format!("the time field {spelling} {problem}"))?;
                            field_time_ms = field_time_ms.or(Some(time_ms));
                            time_ms
                        }
                        // A tombstone has no fields, so it goes by its timestamp.
                        _ => record.timestamp_ms.ok_or("the record has no timestamp, which its time folder needs")?,
                    };
                    let name = recent.get(folders, time_ms);
                    folder.push_str(name.ok_or_else(|| format!("the record's time {}", time::OUT_OF_RANGE))?);
                }
            }
        }
        self.check_folder()?;
        Ok((&self.folder, field_time_ms.or(record.timestamp_ms)))
    }
}
