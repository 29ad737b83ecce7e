//! One reading of a partition. It goes by the topic's name, so after a re-creation it gives the new topic's records.

use fastrand::Rng;
use s3sink_api::report::Reason;
use s3sink_api::spec::Isolation;
use s3sink_format::record::{Chunk, HeaderList, Record};
use s3sink_ledger::{Fault, Offset};

use super::kafka::{Kafka, Kind};
use crate::{Input, Read};

pub struct Stream {
    pub read: Read,
    /// The one that it replays, as the audit numbers them.
    pub batch: Option<usize>,
    /// As on a replica whose cleaner is behind.
    sees_compacted: bool,
    /// Its broker is out of reach until then.
    pub silent_until_ms: u64,
    /// The log that it reads. How many cuts that had when it was last read stands for the leader epoch.
    log: Option<usize>,
    /// Kafka says only once that it is at the end.
    said_position: Option<i64>,
    is_over: bool,
}

impl Stream {
    pub fn new(read: Read, batch: Option<usize>, sees_compacted: bool) -> Self {
        Self { read, batch, sees_compacted, silent_until_ms: 0, log: None, said_position: None, is_over: false }
    }

    /// It moves to a replica that is within reach and up to date.
    pub fn calm_down(&mut self) {
        (self.sees_compacted, self.silent_until_ms) = (false, 0);
    }

    /// The log, and the lowest offset at which it was cut since it was read up to here.
    pub fn cut(&self, kafka: &Kafka) -> Option<(usize, i64)> {
        let log = self.log.filter(|&log| !kafka.logs[log].is_deleted)?;
        Some((log, *kafka.logs[log].cuts.get(self.read.last_epoch? as usize..)?.iter().min()?))
    }

    pub fn fail(&mut self) -> Option<Input> {
        let was_over = std::mem::replace(&mut self.is_over, true);
        (!was_over).then(|| Input::Failed(Fault::new(Reason::KafkaError, "injected")))
    }

    pub fn next(&mut self, kafka: &mut Kafka, now_ms: u64, random: &mut Rng) -> Option<Input> {
        if self.is_over || now_ms < self.silent_until_ms {
            return None;
        }
        let index = kafka.log_of(&self.read.partition)?;
        self.log.get_or_insert(index);
        let (log, from) = (&kafka.logs[index], self.read.from.0);
        let cut = self.cut(kafka).is_some_and(|(_, at)| at < from);
        if cut || !(log.start..=log.end()).contains(&from) {
            self.is_over = true;
            return Some(Input::OutOfRange { cut });
        }
        let (mut chunk, most) = (Chunk::default(), if from < log.end() { random.usize(1..10) } else { 0 });
        while self.read.from.0 < log.end() && chunk.pushed_records() < most {
            self.copy(kafka, log.slots[self.read.from.0 as usize], &mut chunk);
            self.read.from = self.read.from.next();
        }
        let log = &mut kafka.logs[index];
        log.read_to = log.read_to.max(self.read.from.0);
        (self.log, self.read.last_epoch) = (Some(index), Some(log.cuts.len() as i32));
        if chunk.is_empty() {
            let is_news = self.said_position.replace(log.end()) != Some(log.end());
            return is_news.then(|| Input::Position(Offset(log.end()), self.read.last_epoch));
        }
        chunk.leader_epoch = self.read.last_epoch;
        Some(Input::Records(chunk))
    }

    fn copy(&self, kafka: &Kafka, id: usize, chunk: &mut Chunk) {
        let record = &kafka.records[id];
        let is_hidden = match record.kind {
            Kind::Marker => true,
            Kind::Aborted if self.read.isolation == Isolation::ReadCommitted => true,
            _ => record.is_compacted && !self.sees_compacted,
        };
        if is_hidden {
            return;
        }
        let (mut digits, mut headers) = (itoa::Buffer::new(), HeaderList::default());
        let key = digits.format(id).as_bytes();
        if self.read.with_headers {
            headers.push(b"id", Some(key));
        }
        chunk.push(&Record {
            offset: record.offset,
            timestamp_ms: Some(record.timestamp_ms + if record.is_rerouted { 3_600_000 } else { 0 }),
            key: Some(key),
            value: record.value().as_deref(),
            headers: headers.headers(),
        });
    }
}
