//! The store, as far as tables need it. A ledger's files are named by key, and a table's by URL.

use bytes::Bytes;
use s3sink_api::report::Reason;
use s3sink_engine::{Listed, PutOutcome, Target};
use s3sink_ledger::Fault;
use s3sink_s3::{Multipart, Store};
pub use s3sink_s3::{Piece, Span};

/// A topic has a folder for each time that it was made, and few others.
const MOST_FOLDERS: i32 = 1_000;

#[expect(async_fn_in_trait, reason = "all of it runs on one thread")]
pub trait Files {
    type Upload;

    async fn read(&self, key: &str, span: Span) -> Result<Option<Piece>, Fault>;
    /// Leaves a file that exists as it is.
    async fn create(&self, key: &str, bytes: Bytes) -> Result<(), Fault>;
    async fn delete(&self, key: &str) -> Result<(), Fault>;
    async fn find_first(&self, prefix: &str) -> Result<Option<Listed>, Fault>;
    /// Whole prefixes, with their slashes.
    async fn folders(&self, prefix: &str) -> Result<Vec<String>, Fault>;
    /// Fails if a file there could be replaced.
    async fn probe(&self, folder: &str) -> Result<(), Fault>;

    /// For a data file with a name of its own.
    fn begin_upload(&self, target: Target) -> Self::Upload;
    /// Parts are numbered from 1.
    async fn send_part(&self, upload: &Self::Upload, number: u32, body: Vec<Bytes>) -> Result<(), Fault>;
    async fn complete(&self, upload: &Self::Upload, number: u32, last_part: Vec<Bytes>) -> Result<(), Fault>;
    async fn abort(&self, upload: &Self::Upload);
}

impl Files for Store {
    type Upload = (Target, Multipart);

    async fn read(&self, key: &str, span: Span) -> Result<Option<Piece>, Fault> {
        self.read_piece(key, span).await
    }

    async fn create(&self, key: &str, bytes: Bytes) -> Result<(), Fault> {
        Store::create(self, key, bytes).await.map(drop)
    }

    async fn delete(&self, key: &str) -> Result<(), Fault> {
        Store::delete(self, key).await
    }

    async fn find_first(&self, prefix: &str) -> Result<Option<Listed>, Fault> {
        Store::find_first(self, prefix).await
    }

    async fn folders(&self, prefix: &str) -> Result<Vec<String>, Fault> {
        let (mut folders, mut token) = (Vec::new(), None);
        loop {
            let page = self.list(prefix, true, MOST_FOLDERS, token).await?;
            folders.extend(page.folders);
            token = page.next;
            if token.is_none() {
                return Ok(folders);
            }
        }
    }

    async fn probe(&self, folder: &str) -> Result<(), Fault> {
        Store::probe(self, folder).await
    }

    fn begin_upload(&self, target: Target) -> Self::Upload {
        (target.clone(), Multipart::new(target))
    }

    async fn send_part(&self, (_, upload): &Self::Upload, number: u32, body: Vec<Bytes>) -> Result<(), Fault> {
        upload.send_part(self, number, body).await
    }

    async fn complete(&self, (target, upload): &Self::Upload, number: u32, last_part: Vec<Bytes>) -> Result<(), Fault> {
        let outcome = if number == 1 {
            self.put(target, last_part).await?
        } else {
            upload.send_part(self, number, last_part).await?;
            upload.complete(self).await?
        };
        match outcome {
            PutOutcome::NotCreated(found) if !found.has_token(&target.token) => {
                Err(Fault::new(Reason::StoreRefused, format!("the store did not create {}", target.key)))
            }
            _ => Ok(()),
        }
    }

    async fn abort(&self, (_, upload): &Self::Upload) {
        upload.abort(self).await;
    }
}
