//! Proves that an output holds every event once, with every value unchanged, in the right folder.

mod columns;

use std::io::{BufRead, BufReader, Read};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use s3sink_tests::Bucket;
use s3sink_tests::bucket::{Object, decompress};

use crate::event::Event;
use crate::shop::{DUE_HOURS, FIRST_HOUR_MS, HOUR_MS};

pub struct Expected {
    /// `None` if it must not be stored.
    pub digest: Option<u64>,
    pub due_hour: u16,
    pub partition: u16,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Folders {
    /// For a contender that has no folders to choose.
    Any,
    KafkaPartition,
    HourOfTime,
    HourOfDue,
}

pub struct Check<'a> {
    expected: &'a [Expected],
    folders: Folders,
    is_seen: Vec<AtomicBool>,
    hour_folders: Vec<String>,
}

impl<'a> Check<'a> {
    pub fn new(expected: &'a [Expected], folders: Folders) -> Self {
        let hour_folder = |hour| {
            let start = Timestamp::from_millisecond(FIRST_HOUR_MS + hour as i64 * HOUR_MS).expect("a valid time");
            start.strftime("/dt=%Y-%m-%d/hour=%H").to_string()
        };
        let is_seen = expected.iter().map(|_| AtomicBool::new(false)).collect();
        Self { expected, folders, is_seen, hour_folders: (0..DUE_HOURS).map(hour_folder).collect() }
    }

    pub fn read_objects(&self, bucket: &Bucket, objects: &[Object]) -> Result<()> {
        let next = AtomicUsize::new(0);
        let read_some = || {
            while let Some(Object { key, .. }) = objects.get(next.fetch_add(1, Relaxed)) {
                let body = bucket.get(key);
                if key.ends_with(".parquet") {
                    let rows = columns::digests(body).with_context(|| key.clone())?;
                    rows.into_iter().try_for_each(|(n, digest)| self.note(key, n, digest))?;
                } else {
                    self.read_lines(key, decompress(key, &body))?;
                }
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let readers: Vec<_> = (0..crate::cores()).map(|_| scope.spawn(read_some)).collect();
            readers.into_iter().try_for_each(|reader| reader.join().expect("a reader does not panic"))
        })
    }

    pub fn read_lines(&self, key: &str, content: impl Read) -> Result<()> {
        let (mut content, mut line) = (BufReader::with_capacity(1 << 20, content), String::new());
        while content.read_line(&mut line).with_context(|| key.to_owned())? > 0 {
            let event: Event<'_> = serde_json::from_str(&line).with_context(|| format!("{key} holds {line}"))?;
            self.note(key, event.n, event.digest())?;
            line.clear();
        }
        Ok(())
    }

    fn note(&self, key: &str, n: i64, digest: u64) -> Result<()> {
        let expected = self.expected.get(n as usize).filter(|expected| expected.digest == Some(digest));
        let expected = expected.with_context(|| format!("event {n} in {key} is not what was sent"))?;
        ensure!(!self.is_seen[n as usize].swap(true, Relaxed), "event {n} is stored twice, once in {key}");
        let folder = match self.folders {
            Folders::Any => "",
            Folders::KafkaPartition => &format!("/partition={}", expected.partition),
            Folders::HourOfTime => &self.hour_folders[0],
            Folders::HourOfDue => &self.hour_folders[usize::from(expected.due_hour)],
        };
        let is_in_folder = key.rsplit_once('/').map_or("", |(path, _)| path).ends_with(folder);
        ensure!(is_in_folder, "event {n} is in {key}, and belongs in {folder}");
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let lost = self
            .is_seen
            .iter()
            .zip(self.expected)
            .filter(|(is_seen, it)| it.digest.is_some() && !is_seen.load(Relaxed))
            .count();
        ensure!(lost == 0, "{lost} events are missing");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shop::Shop;

    const KEY: &str = "topics/bench/dt=2026-03-01/hour=10/bench+0+0000000000.json";

    fn verdict(key: &str, spoil: impl FnOnce(&mut Vec<String>)) -> String {
        let (mut shop, mut lines, mut expected) = (Shop::new(1), Vec::new(), Vec::new());
        for n in 0..3 {
            shop.make(n, 3, |event, due_hour| {
                lines.push(serde_json::to_string(event).unwrap() + "\n");
                expected.push(Expected { digest: Some(event.digest()), due_hour: due_hour as u16, partition: 0 });
            });
        }
        spoil(&mut lines);
        let check = Check::new(&expected, Folders::HourOfTime);
        let result = check.read_lines(key, lines.concat().as_bytes()).and_then(|()| check.finish());
        result.map_or_else(|error| error.to_string(), |()| "exact".to_owned())
    }

    #[test]
    fn an_output_is_exact_only_with_every_event_once_unchanged_and_in_its_folder() {
        assert_eq!(verdict(KEY, |lines| lines.reverse()), "exact");
        assert_eq!(verdict(KEY, |lines| drop(lines.pop())), "1 events are missing");
        assert!(verdict(KEY, |lines| lines.push(lines[1].clone())).starts_with("event 1 is stored twice"));
        let changed = verdict(KEY, |lines| lines[2] = lines[2].replace("\"quantity\":", "\"quantity\":1"));
        assert!(changed.ends_with("is not what was sent"), "{changed}");
        assert!(verdict(&KEY.replace("hour=10", "hour=11"), |_| {}).ends_with("belongs in /dt=2026-03-01/hour=10"));
    }
}
