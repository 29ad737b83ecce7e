//! The model of an S3 bucket with conditional writes.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;

use super::audit::Violation;
use super::kafka::{Log, NO_ID};
use super::network::Sender;
use super::world::World;
use crate::{CreateOutcome, File, Found, Listed, PutOutcome, Reply, StoreRequest, Target, UploadId};

const STATE_PREFIX: &str = "topics/_s3sink";
const KEYS_IN_PAGE: usize = 5;
/// Entries' names count down from here.
const LAST_NUMBER: usize = 9_999_999_999_999_999;

#[derive(Default)]
pub struct Bucket {
    /// With the sink that wrote each.
    files: BTreeMap<String, (Bytes, usize)>,
    pruned: BTreeSet<String>,
    tokens: BTreeMap<String, String>,
    /// Objects that another program wrote.
    pub foreign: BTreeSet<String>,
    /// By worker life and upload.
    pub uploads: BTreeMap<(u64, UploadId), BTreeMap<u32, Vec<u8>>>,
    /// Of every key and body that was written, in order.
    pub checksum: crc32fast::Hasher,
}

impl Bucket {
    /// The sink that last claimed the log's topic. A name that was first seen with no id is claimed under that for good.
    pub fn owner_of(&self, log: &Log) -> Option<usize> {
        let folder = format!("{STATE_PREFIX}/{}", log.partition.topic);
        let topic_file = self.files.get(&format!("{folder}/topic.json"));
        let had_no_id = topic_file.is_some_and(|(bytes, _)| String::from_utf8_lossy(bytes).contains(NO_ID));
        let id = if had_no_id { NO_ID } else { &log.topic_id.0 };
        self.first(&format!("{folder}/{id}/owner.")).map(|(_, &(_, sink))| sink)
    }

    pub fn found(&self, key: &str) -> Found {
        match self.tokens.get(key) {
            Some(token) => Found::Object(Some(token.clone())),
            // Some have no token, and some that of a sink with another ledger.
            None if self.foreign.contains(key) => Found::Object(key.len().is_multiple_of(2).then(|| "other".into())),
            None => Found::Nothing,
        }
    }

    fn add_to_checksum(&mut self, key: &str, body: &[u8]) {
        self.checksum.update(key.as_bytes());
        self.checksum.update(body);
    }

    fn first(&self, prefix: &str) -> Option<(&String, &(Bytes, usize))> {
        self.files.range(prefix.to_owned()..).next().filter(|(key, _)| key.starts_with(prefix))
    }
}

impl World {
    /// Leaves of each ledger only entry 0, its head, and the entries that the head lists as unfinished.
    pub fn prune(&mut self) {
        let (mut last_folder, mut has_spared) = (String::new(), false);
        let is_old = |key: &String, _: &mut _| {
            let (folder, name) = key.rsplit_once('/').unwrap();
            let is_head = std::mem::replace(&mut last_folder, folder.to_owned()) != folder;
            let inverted = name.strip_suffix(".json").and_then(|digits| digits.parse::<usize>().ok());
            let number = inverted.map(|inverted| LAST_NUMBER - inverted).filter(|&number| number > 0 && !is_head);
            let is_unfinished = self.audit.unfinished_in(folder).any(|unfinished| Some(unfinished) == number);
            has_spared |= is_unfinished;
            number.is_some() && !is_unfinished
        };
        let Bucket { files, pruned, .. } = &mut self.bucket;
        let before = pruned.len();
        pruned.extend(files.extract_if(.., is_old).map(|(key, _)| key));
        self.saw_if(self.bucket.pruned.len() > before, "a pruned ledger");
        self.saw_if(has_spared, "an unfinished entry that outlives a pruning");
    }

    pub fn ask_store(&mut self, sender: Sender, request: &StoreRequest) -> Result<Reply, Violation> {
        let bucket = &mut self.bucket;
        Ok(match request {
            StoreRequest::FindFirst { prefix, responder } => {
                responder.reply(bucket.first(prefix).map(|(key, (bytes, _))| Listed {
                    key: key.clone(),
                    size: bytes.len(),
                    modified_ms: None,
                }))
            }
            StoreRequest::ListAfter { prefix, after, responder } => {
                let keys = bucket.tokens.keys().filter(|key| key.starts_with(prefix) && *key > after);
                responder.reply(keys.take(KEYS_IN_PAGE).cloned().collect())
            }
            StoreRequest::Read { key, responder } => {
                responder.reply(bucket.files.get(key).map(|(bytes, _)| File { key: key.clone(), bytes: bytes.clone() }))
            }
            StoreRequest::ReadStart { key, bytes: most, responder } => {
                let start = bucket.files.get(key).map(|(bytes, _)| bytes.slice(..bytes.len().min(*most)));
                responder.reply(start.map(|bytes| File { key: key.clone(), bytes }))
            }
            StoreRequest::Create { key, bytes, responder } => match bucket.files.get(key) {
                Some((existing, _)) if existing == bytes => responder.reply(CreateOutcome::Created),
                Some(_) => {
                    self.saw("a lost race for a file of the ledger");
                    self.audit.on_lost_race(bytes);
                    responder.reply(CreateOutcome::Taken)
                }
                None if bucket.pruned.contains(key) => return Err(format!("{key} was pruned, and is created again")),
                None => {
                    bucket.files.insert(key.clone(), (bytes.clone(), sender.sink));
                    bucket.add_to_checksum(key, bytes);
                    tracing::info!(life = sender.life, key, text = %String::from_utf8_lossy(bytes), "created");
                    self.on_file(sender.sink, key, bytes)?;
                    responder.reply(CreateOutcome::Created)
                }
            },
            StoreRequest::ReadToken { key, responder } => responder.reply(bucket.found(key)),
            StoreRequest::Put { target, body, responder } => responder.reply(self.publish(target, &body.concat())?),
            StoreRequest::UploadPart { upload, number, body, responder, .. } => {
                bucket.uploads.entry((sender.life, *upload)).or_default().insert(*number, body.concat());
                responder.reply(())
            }
            StoreRequest::Complete { target, upload, responder } => {
                match bucket.uploads.remove(&(sender.life, *upload)) {
                    None => responder.reply(PutOutcome::NotCreated(bucket.found(&target.key))),
                    Some(parts) if !parts.keys().copied().eq(1..=parts.len() as u32) => {
                        return Err(format!("{} was completed with the parts {:?}", target.key, parts.keys()));
                    }
                    Some(parts) => {
                        self.saw("a multipart object");
                        responder.reply(self.publish(target, &parts.into_values().collect::<Vec<_>>().concat())?)
                    }
                }
            }
        })
    }

    fn publish(&mut self, Target { key, token }: &Target, body: &[u8]) -> Result<PutOutcome, Violation> {
        if self.bucket.tokens.get(key).is_some_and(|other| *other != **token) {
            return Err(format!("two batches wrote to {key}, so one would replace the other"));
        }
        if let found @ Found::Object(_) = self.bucket.found(key) {
            return Ok(PutOutcome::NotCreated(found));
        }
        tracing::info!(key, "published");
        let partitions = self.audit.on_object(key, body, &self.kafka)?;
        self.saw_if(partitions > 1, "an object of several partitions");
        self.saw_if(key.contains("/_errors/"), "a dead letter");
        self.saw_if(key.contains(".keys."), "a side file");
        self.bucket.tokens.insert(key.clone(), token.to_string());
        self.bucket.add_to_checksum(key, body);
        Ok(PutOutcome::Created)
    }
}
