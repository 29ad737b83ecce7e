//! The bucket.

use std::collections::BTreeSet;

use bytes::Bytes;
use s3sink_api::report::Reason::StoreUnavailable;
use s3sink_engine::{Listed, Target};
use s3sink_ledger::Fault;

use super::world::{State, World};
use crate::files::{Files, Piece, Span};

impl Files for World {
    type Upload = Target;

    async fn read(&self, key: &str, span: Span) -> Result<Option<Piece>, Fault> {
        self.request(StoreUnavailable, |state| {
            let file = state.files.get(key)?;
            let size = file.bytes.len() as u64;
            let (start, end) = match span {
                Span::Range(range) => (range.start, range.end.min(size)),
                Span::Last(bytes) => (size.saturating_sub(bytes), size),
            };
            Some(Piece { bytes: file.bytes.slice(start as usize..end as usize), size, token: file.token.clone() })
        })
        .await
    }

    async fn create(&self, key: &str, bytes: Bytes) -> Result<(), Fault> {
        self.request(StoreUnavailable, |state| state.create(key, bytes, None)).await
    }

    async fn delete(&self, key: &str) -> Result<(), Fault> {
        self.request(StoreUnavailable, |state| drop(state.files.remove(key))).await
    }

    async fn find_first(&self, prefix: &str) -> Result<Option<Listed>, Fault> {
        self.request(StoreUnavailable, |state| {
            let (key, file) =
                state.files.range(prefix.to_owned()..).next().filter(|(key, _)| key.starts_with(prefix))?;
            Some(Listed { key: key.clone(), size: file.bytes.len(), modified_ms: Some(file.written_ms) })
        })
        .await
    }

    async fn folders(&self, prefix: &str) -> Result<Vec<String>, Fault> {
        let folder = |key: &String| Some(format!("{prefix}{}/", key.strip_prefix(prefix)?.split_once('/')?.0));
        let list = |state: &mut State| BTreeSet::from_iter(state.files.keys().filter_map(folder)).into_iter().collect();
        self.request(StoreUnavailable, list).await
    }

    async fn probe(&self, folder: &str) -> Result<(), Fault> {
        unreachable!("{folder} is in the sink's own bucket")
    }

    fn begin_upload(&self, target: Target) -> Target {
        target
    }

    async fn send_part(&self, upload: &Target, _: u32, body: Vec<Bytes>) -> Result<(), Fault> {
        self.request(StoreUnavailable, |state| state.uploads.entry(upload.key.clone()).or_default().extend(body)).await
    }

    async fn complete(&self, upload: &Target, number: u32, last_part: Vec<Bytes>) -> Result<(), Fault> {
        self.send_part(upload, number, last_part).await?;
        self.request(StoreUnavailable, |state| {
            let body = state.uploads.remove(&upload.key).unwrap().concat();
            state.create(&upload.key, body.into(), Some(&upload.token));
        })
        .await
    }

    async fn abort(&self, upload: &Target) {
        self.state().uploads.remove(&upload.key);
    }
}
