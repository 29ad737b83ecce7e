//! The closed batches of one partition: each is declared, published and settled before the next is declared.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;

use super::batch::{Batch, Stage};
use super::context::{Context, Step};
use super::exit::{Exit, wrong_reply};
use super::ledger::{self, CommitNote, Entry, FORMAT_VERSION, Kind, TopicId};
use super::message::{Commit, KafkaRequest, PartitionId, Reply, Request, StoreRequest};

/// One partition's ledger, for one topic id.
#[derive(Clone)]
pub(super) struct Ledger {
    pub partition: PartitionId,
    pub topic_id: TopicId,
    pub id_suffix: Arc<str>,
    /// The newest entry that is wholly published.
    pub head: Option<Head>,
}

#[derive(Clone, Copy)]
pub(super) struct Head {
    pub number: u64,
    pub end: i64,
    pub has_objects: bool,
}

impl Ledger {
    pub fn folder(&self, context: &Context) -> String {
        ledger::folder(&context.settings.state_prefix, &self.partition, &self.topic_id)
    }

    /// The commit that settles the head.
    pub fn commit(&self) -> Option<Commit> {
        let head = self.head?;
        let note = CommitNote { topic_id: self.topic_id.clone(), number: head.number };
        Some(Commit { partition: self.partition.clone(), offset: head.end, metadata: note.to_string() })
    }

    fn next_number(&self) -> u64 {
        self.head.map_or(0, |head| head.number + 1)
    }
}

pub(super) struct Publisher {
    pub ledger: Ledger,
    pub queue: VecDeque<Batch>,
    /// A replay's batch is in the ledger already.
    is_replay: bool,
}

impl Publisher {
    pub fn new(ledger: Ledger, is_replay: bool) -> Self {
        Self { ledger, queue: VecDeque::new(), is_replay }
    }

    /// Where the next batch starts.
    pub fn end(&self) -> Option<i64> {
        self.queue.back().map(|batch| batch.end).or(self.ledger.head.map(|head| head.end))
    }

    /// Returns the first batch once all its objects are in the bucket.
    pub fn advance(&mut self, context: &mut Context) -> Option<Batch> {
        let batch = self.queue.front_mut()?;
        match &batch.stage {
            // Dead letters reach their topic first, because a replay does not send them.
            Stage::Closed if batch.forwards_out == 0 => {
                if let Some(turn) = context.turn_to_publish() {
                    batch.stage = Stage::CheckingTopic(turn);
                    let request = KafkaRequest::TopicId(self.ledger.partition.topic.clone());
                    batch.request(Step::CheckTopic, Request::Kafka(request), context);
                }
            }
            Stage::Checked(turn) if self.is_replay => batch.stage = Stage::Publishing(turn.clone()),
            Stage::Checked(turn) if !batch.is_in_job && context.reserve_upload(batch.summary.entry_bytes) => {
                batch.stage = Stage::Declaring(turn.clone());
                let number = self.ledger.next_number();
                let key = self.ledger.folder(context) + &ledger::entry_name(number);
                let bytes = entry_bytes(batch, number, context);
                batch.request(Step::Declare, Request::Store(StoreRequest::Create { key, bytes }), context);
            }
            _ => {}
        }
        let batch = self.queue.pop_front_if(|batch| batch.is_published())?;
        if !self.is_replay {
            let has_objects = batch.summary.objects > 0;
            self.ledger.head = Some(Head { number: self.ledger.next_number(), end: batch.end, has_objects });
        }
        count(&batch, context);
        Some(batch)
    }

    /// Takes the reply to the topic check or the declaration of the first batch.
    pub fn on_reply(&mut self, reply: Reply) -> Result<(), Exit> {
        let Some(batch) = self.queue.front_mut() else { return Ok(()) };
        let partition = &self.ledger.partition;
        batch.stage = match (&batch.stage, reply) {
            (Stage::CheckingTopic(turn), Reply::TopicId(id)) if id == self.ledger.topic_id => {
                Stage::Checked(turn.clone())
            }
            (Stage::CheckingTopic(_), Reply::TopicId(id)) => {
                tracing::warn!(%partition, %id, "the topic was re-created; what was read from it is dropped");
                return Err(Exit::Recover);
            }
            (Stage::Declaring(turn), Reply::Done) => Stage::Publishing(turn.clone()),
            // A retry found the entry that its first attempt wrote.
            (Stage::Declaring(turn), Reply::File(Some(file))) if ledger::has_token(&file.bytes, &batch.token) => {
                Stage::Publishing(turn.clone())
            }
            (Stage::Declaring(_), Reply::File(_)) => {
                tracing::info!(%partition, "another worker declared the next batch first");
                return Err(Exit::Recover);
            }
            _ => wrong_reply(),
        };
        Ok(())
    }
}

fn entry_bytes(batch: &Batch, number: u64, context: &Context) -> Bytes {
    fn write(batch: &Batch, number: u64, context: &Context, objects: impl serde::Serialize) -> Bytes {
        let entry = Entry {
            version: FORMAT_VERSION,
            number,
            token: batch.token.to_string(),
            group_id: context.settings.group_id.clone(),
            kind: batch.kind,
            start: batch.start,
            end: batch.end,
            clock_ms: batch.clock_ms,
            layout: (batch.kind == Kind::Records).then(|| context.settings.layout_json.clone()),
            skipped: batch.summary.counts.skipped,
            dead_letters: batch.buffer.as_ref().map_or(Vec::new(), |buffer| buffer.dead_letters().to_vec()),
            shortfall: batch.shortfall.clone(),
            objects,
        };
        let mut bytes = Vec::with_capacity(batch.summary.entry_bytes + 512);
        serde_json::to_writer(&mut bytes, &entry).expect("text and numbers can be written to memory");
        bytes.shrink_to_fit();
        bytes.into()
    }
    match &batch.buffer {
        Some(buffer) => write(batch, number, context, buffer.declared_objects()),
        None => write(batch, number, context, [(); 0]),
    }
}

fn count(batch: &Batch, context: &mut Context) {
    let (totals, counts) = (&mut context.totals, batch.summary.counts);
    totals.records_stored += counts.records;
    totals.objects_stored += batch.summary.objects as u64;
    totals.bytes_stored += batch.stored_bytes;
    totals.dead_letters += counts.dead_letters;
    totals.records_skipped += counts.skipped;
    totals.tombstones_skipped += counts.tombstones;
    totals.records_with_undeclared_fields += counts.with_undeclared_fields;
}
