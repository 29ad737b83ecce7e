//! The model of an S3 bucket with conditional writes.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::Coverage;
use super::audit::{self, Audit, Violation};
use crate::engine::{File, Found, Reply, StoreRequest, Target, UploadId};

/// One rule of the protocol, broken where the engine cannot see it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    ReplaceEntries,
    /// An entry is acknowledged before it is written.
    PublishBeforeDeclaring,
    /// An object is acknowledged before it is written.
    MoveOnBeforePublishing,
    /// An object is named for the first record that it holds, not as its entry says.
    UnpinKeys,
}

#[derive(Default)]
pub struct Bucket {
    files: BTreeMap<String, Bytes>,
    tokens: BTreeMap<String, String>,
    /// By worker life and upload.
    pub uploads: BTreeMap<(u64, UploadId), BTreeMap<u32, Vec<u8>>>,
    pub sabotage: Option<Sabotage>,
    pub audit: Audit,
}

impl Bucket {
    pub fn serve(&mut self, life: u64, request: &StoreRequest, coverage: &mut Coverage) -> Result<Reply, Violation> {
        let mut saw = |name| *coverage.entry(name).or_default() += 1;
        let file = |(key, bytes): (&String, &Bytes)| File { key: key.clone(), bytes: bytes.clone() };
        Ok(match request {
            StoreRequest::ReadFirst { prefix } => Reply::File(
                self.files.range(prefix.clone()..).next().filter(|(key, _)| key.starts_with(prefix)).map(file),
            ),
            StoreRequest::Read { key } => Reply::File(self.files.get_key_value(key).map(file)),
            StoreRequest::Create { key, bytes } => match self.files.get_key_value(key) {
                Some(existing) if self.sabotage != Some(Sabotage::ReplaceEntries) => {
                    if existing.1 != bytes {
                        saw("a lost race for an entry");
                    }
                    Reply::File(Some(file(existing)))
                }
                _ => {
                    let text = String::from_utf8_lossy(bytes);
                    [("\"shortfall\"", "a replay that fell short"), ("\"deadLetters\":", "a dead letter")]
                        .into_iter()
                        .filter(|(member, _)| text.contains(member))
                        .for_each(|(_, name)| saw(name));
                    self.files.insert(key.clone(), bytes.clone());
                    Reply::Done
                }
            },
            StoreRequest::ReadToken { key } => Reply::Object(self.found(key)),
            StoreRequest::Put { target, body } => self.publish(target, &body.concat())?,
            StoreRequest::UploadPart { upload, number, body, .. } => {
                self.uploads.entry((life, *upload)).or_default().insert(*number, body.concat());
                Reply::Done
            }
            StoreRequest::Complete { target, upload } => match self.uploads.remove(&(life, *upload)) {
                None => Reply::Object(self.found(&target.key)),
                Some(parts) if !parts.keys().copied().eq(1..=parts.len() as u32) => {
                    return Err(format!("{} was completed with the parts {:?}", target.key, parts.keys()));
                }
                Some(parts) => {
                    saw("a multipart object");
                    self.publish(target, &parts.into_values().flatten().collect::<Vec<_>>())?
                }
            },
        })
    }

    fn found(&self, key: &str) -> Found {
        self.tokens.get(key).map_or(Found::Nothing, |token| Found::Object(Some(token.clone())))
    }

    fn publish(&mut self, Target { key, token }: &Target, body: &[u8]) -> Result<Reply, Violation> {
        let mut key = key.clone();
        if self.sabotage == Some(Sabotage::UnpinKeys)
            && let (Some((stem, rest)), Some(offset)) = (key.rsplit_once('+'), audit::first_offset(&key, body))
        {
            key = format!("{stem}+{offset:010}{}", &rest[10..]);
        }
        match self.tokens.get(&key) {
            Some(other) if *other != **token => {
                Err(format!("two batches wrote to {key}, so one would replace the other"))
            }
            Some(_) => Ok(Reply::Object(self.found(&key))),
            None => {
                self.audit.on_object(&key, body)?;
                self.tokens.insert(key, token.to_string());
                Ok(Reply::Done)
            }
        }
    }
}
