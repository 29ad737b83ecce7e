//! Compares a bucket with what was sent. It reads objects and markers as a user would, and never the ledger.

pub mod markers;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::io::{BufRead, BufReader};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use serde_json::Value;

use self::markers::Marker;
use crate::bucket::{Object, decompress};
use crate::env::{block_on, runtime};
use crate::record::{Fate, Journal, Sent};
use crate::{Sink, Topic};

const EXAMPLES: usize = 12;
const PARALLEL_READS: usize = 4;

#[derive(Clone, Debug, Default)]
pub struct Audit {
    /// Rows in data objects.
    pub records: usize,
    pub dead_letters: usize,
    /// Bytes of those rows, before compression.
    pub raw_bytes: u64,
    pub objects: Vec<AuditedObject>,
    /// In the order of their periods.
    pub markers: Vec<Marker>,
    pub findings: Findings,
    /// The first few findings, in words.
    pub examples: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub lost: usize,
    pub twice: usize,
    /// Rows that were never sent, were changed or should have been left out, and objects that cannot be read.
    pub wrong_content: usize,
    pub wrong_folder: usize,
    /// Objects that are empty, out of order, or not named after their first record. Also rows of a second partition,
    /// unless the sink has `flush.scope: Topic`.
    pub wrong_object: usize,
    /// Markers that are misplaced or not empty, or that came before their time or before their records.
    pub wrong_marker: usize,
    pub replaced: usize,
}

#[derive(Clone, Debug, Default)]
pub struct AuditedObject {
    pub key: String,
    pub folder: String,
    /// The partition and offset in its name.
    pub partition: i32,
    pub offset: i64,
    pub records: usize,
    /// How many partitions they are from.
    pub partitions: usize,
    pub size: u64,
    pub written_ms: i64,
}

impl Audit {
    pub fn of(sink: &Sink, topic: &Topic) -> Self {
        // They are listed first, so that what they promise is in the next listing.
        let markers = markers::list(sink, topic);
        let objects = sink.objects(topic);
        let letters = sink.dead_letters(topic);
        let mut replaced = sink.bucket.replaced("");
        if sink.manifest["spec"]["s3"]["stateRetention"].is_string() {
            replaced.retain(|key| !key.starts_with(&sink.state_prefix()));
            replaced.extend(sink.bucket.rewritten(&sink.state_prefix()));
        }
        let journal = topic.journal();
        let mut auditor = Auditor {
            sink,
            topic,
            journal: &journal,
            may_share: sink.text("/spec/flush/scope") == Some("Topic"),
            seen: vec![false; journal.sent.len()],
            stored_ms: vec![i64::MAX; journal.sent.len()],
            audit: Self::default(),
        };

        let reads = objects.iter().map(|object| runtime().spawn(sink.bucket.fetch(object.key.clone())));
        let mut bodies = futures::stream::iter(reads).buffered(PARALLEL_READS);
        for object in &objects {
            let body = block_on(bodies.next()).expect("one body for each object").expect("read an object");
            auditor.check_object(object, &body);
        }
        auditor.check_dead_letters(&letters);
        auditor.check_nothing_is_lost();
        markers.into_iter().for_each(|marker| auditor.check_marker(marker));
        // The worker tests the store by trying to replace its probe.
        for key in replaced.iter().filter(|key| !key.ends_with("/_probe")) {
            auditor.find(|findings| &mut findings.replaced, format_args!("{key} was replaced"));
        }
        auditor.audit
    }

    pub fn is_exact(&self) -> bool {
        self.findings == Findings::default()
    }

    #[track_caller]
    pub fn assert_exact(self) -> Self {
        assert!(self.is_exact(), "the bucket is not exact: {self}");
        self
    }

    /// The first offset and record count of each object, in the order of their keys.
    pub fn batches(&self) -> Vec<(i64, usize)> {
        self.objects.iter().map(|object| (object.offset, object.records)).collect()
    }
}

impl fmt::Display for Audit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Findings { lost, twice, wrong_content, wrong_folder, wrong_object, wrong_marker, replaced } = self.findings;
        write!(
            formatter,
            "{} records in {} objects, {} dead letters: {lost} lost, {twice} twice, {replaced} replaced, \
             {wrong_content} with wrong content, {wrong_folder} in a wrong folder, {wrong_object} wrong objects",
            self.records,
            self.objects.len(),
            self.dead_letters,
        )?;
        if !self.markers.is_empty() || wrong_marker > 0 {
            write!(formatter, "; {} markers, {wrong_marker} wrong", self.markers.len())?;
        }
        self.examples.iter().try_for_each(|example| write!(formatter, "\n  {example}"))
    }
}

struct Auditor<'a> {
    sink: &'a Sink,
    topic: &'a Topic,
    journal: &'a Journal,
    /// Whether an object may hold records of several partitions.
    may_share: bool,
    seen: Vec<bool>,
    /// When each record's data object was written.
    stored_ms: Vec<i64>,
    audit: Audit,
}

impl Auditor<'_> {
    fn find(&mut self, counter: fn(&mut Findings) -> &mut usize, example: fmt::Arguments<'_>) {
        *counter(&mut self.audit.findings) += 1;
        if self.audit.examples.len() < EXAMPLES {
            self.audit.examples.push(example.to_string());
        }
    }

    fn parse_key(&self, key: &str) -> Option<AuditedObject> {
        let path = key.strip_prefix(&format!("{}/{}/", self.sink.prefix(), self.topic.name))?;
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let delimiter = self.sink.text("/spec/output/fileDelimiter").unwrap_or("+");
        let (partition, rest) = name.strip_prefix(&self.topic.name)?.strip_prefix(delimiter)?.split_once(delimiter)?;
        Some(AuditedObject {
            key: key.to_owned(),
            folder: folder.to_owned(),
            partition: partition.parse().ok()?,
            offset: rest.get(..10)?.parse().ok()?,
            ..AuditedObject::default()
        })
    }

    fn check_object(&mut self, listed: &Object, body: &[u8]) {
        let key = &listed.key;
        let Some(mut object) = self.parse_key(key) else {
            return self
                .find(|findings| &mut findings.wrong_object, format_args!("{key} is not named as it should be"));
        };
        (object.size, object.written_ms) = (body.len() as u64, listed.modified_ms);
        let has_default_folder = self.sink.manifest["spec"]["partitionBy"].is_null();
        let default_folder = has_default_folder.then(|| format!("partition={}", object.partition));
        let separator = self.sink.text("/spec/output/separator").unwrap_or("\n").as_bytes();
        let mut reader = BufReader::with_capacity(1 << 16, decompress(key, body));
        let (mut row, mut last_offsets) = (Vec::new(), BTreeMap::new());
        loop {
            match read_row(&mut reader, separator, &mut row) {
                Ok(true) => self.check_row(&object, default_folder.as_deref(), &row, &mut last_offsets),
                Ok(false) => break,
                Err(error) => {
                    self.find(|findings| &mut findings.wrong_content, format_args!("{key} cannot be read: {error}"));
                    break;
                }
            }
            object.records += 1;
            self.audit.raw_bytes += row.len() as u64;
        }
        if object.records == 0 {
            self.find(|findings| &mut findings.wrong_object, format_args!("{key} is empty"));
        }
        if self.may_share && !last_offsets.is_empty() && !last_offsets.contains_key(&object.partition) {
            self.find(|findings| &mut findings.wrong_object, format_args!("{key} lacks the partition in its name"));
        }
        object.partitions = last_offsets.len();
        self.audit.records += object.records;
        self.audit.objects.push(object);
    }

    /// `last_offsets` has that of each partition's last row so far.
    fn check_row(
        &mut self,
        object: &AuditedObject,
        folder: Option<&str>,
        row: &[u8],
        last_offsets: &mut BTreeMap<i32, Option<i64>>,
    ) {
        let (key, journal) = (&object.key, self.journal);
        let known = journal.number_of(row).map(|number| (number, &journal.sent[number]));
        let Some((number, sent)) = known.filter(|(_, sent)| sent.fate == Fate::Stored) else {
            let start = String::from_utf8_lossy(&row[..row.len().min(80)]);
            return self.find(|findings| &mut findings.wrong_content, format_args!("{key} should not hold {start:?}"));
        };
        if std::mem::replace(&mut self.seen[number], true) {
            self.find(|findings| &mut findings.twice, format_args!("record {number} is there again in {key}"));
        }
        self.stored_ms[number] = object.written_ms;
        if crc32fast::hash(row) != sent.checksum {
            self.find(|findings| &mut findings.wrong_content, format_args!("record {number} is changed in {key}"));
        }
        if let Some(folder) = sent.folder.as_deref().or(folder)
            && folder != object.folder
        {
            let example = format_args!("record {number} belongs in {folder}, not in {key}");
            self.find(|findings| &mut findings.wrong_folder, example);
        }
        // A replay may interleave the partitions in another way, so the name gives only its own partition's first row.
        let in_place = match (sent.offset, last_offsets.insert(sent.partition, sent.offset)) {
            (Some(offset), None) if sent.partition == object.partition => offset == object.offset,
            (Some(offset), Some(Some(previous))) => offset > previous,
            _ => true,
        };
        // The default folder is a partition's own in either scope.
        let may_be_of_another = self.may_share && folder.is_none();
        if !in_place || (sent.partition != object.partition && !may_be_of_another) {
            let (position, partition, offset) = (object.records, sent.partition, sent.offset);
            let example = format_args!("row {position} of {key} is from partition {partition}, offset {offset:?}");
            self.find(|findings| &mut findings.wrong_object, example);
        }
    }

    fn check_dead_letters(&mut self, letters: &[Value]) {
        self.audit.dead_letters = letters.len();
        let journal = self.journal;
        let expected: HashMap<_, _> = (journal.sent.iter().enumerate())
            .filter(|(_, sent)| sent.fate == Fate::DeadLetter)
            .map(|(number, sent)| ((Some(i64::from(sent.partition)), sent.offset), number))
            .collect();
        for letter in letters {
            let position = (letter["partition"].as_i64(), letter["offset"].as_i64());
            let value = BASE64_STANDARD.decode(letter["value"].as_str().unwrap_or_default()).unwrap_or_default();
            match expected.get(&position) {
                Some(&number) if std::mem::replace(&mut self.seen[number], true) => {
                    self.find(|findings| &mut findings.twice, format_args!("dead letter {position:?} is there again"));
                }
                Some(&number) if journal.sent[number].checksum == crc32fast::hash(&value) => {}
                _ => {
                    let example =
                        format_args!("dead letter {position:?} is unexpected or changed: {}", letter["cause"]);
                    self.find(|findings| &mut findings.wrong_content, example);
                }
            }
        }
    }

    fn check_marker(&mut self, marker: Result<Marker, String>) {
        let fault = match &marker {
            Ok(marker) => self.fault_of(marker).map(|fault| format!("{} {fault}", marker.key)),
            Err(key) => Some(format!("{key} is misplaced, or marks no period")),
        };
        if let Some(fault) = fault {
            self.find(|findings| &mut findings.wrong_marker, format_args!("{fault}"));
        }
        self.audit.markers.extend(marker);
    }

    fn fault_of(&self, marker: &Marker) -> Option<String> {
        if marker.size > 0 {
            return Some("is not empty".to_owned());
        }
        if marker.written_ms < marker.due_ms {
            return Some(format!("came {} ms before its time", marker.due_ms - marker.written_ms));
        }
        let is_overtaken = |(sent, &stored_ms): (&Sent, &i64)| {
            let was_in_kafka = sent.acknowledged_ms.is_some_and(|at_ms| at_ms < marker.due_ms);
            sent.fate == Fate::Stored && was_in_kafka && stored_ms > marker.written_ms
        };
        let number = self.journal.sent.iter().zip(&self.stored_ms).position(is_overtaken)?;
        Some(format!("came before record {number} was stored"))
    }

    fn check_nothing_is_lost(&mut self) {
        for (number, sent) in self.journal.sent.iter().enumerate() {
            if !self.seen[number] && sent.fate != Fate::LeftOut {
                let example =
                    format_args!("record {number} (partition {}, offset {:?}) is lost", sent.partition, sent.offset);
                self.find(|findings| &mut findings.lost, example);
            }
        }
    }
}

/// Reads the next row without its separator; false at the end.
fn read_row(reader: &mut impl BufRead, separator: &[u8], row: &mut Vec<u8>) -> std::io::Result<bool> {
    row.clear();
    while !row.ends_with(separator) {
        if reader.read_until(separator[separator.len() - 1], row)? == 0 {
            return if row.is_empty() { Ok(false) } else { Err(std::io::Error::other("the last row is unfinished")) };
        }
    }
    row.truncate(row.len() - separator.len());
    Ok(true)
}
