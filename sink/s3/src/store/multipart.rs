//! One multipart upload.

use std::collections::BTreeMap;

use aws_sdk_s3::types::{ChecksumAlgorithm, CompletedMultipartUpload, CompletedPart};
use bytes::Bytes;
use parking_lot::Mutex;
use s3sink_api::report::Reason;
use s3sink_engine::{PutOutcome, Target};
use s3sink_ledger::Fault;
use tokio::sync::{OnceCell, watch};

use super::body::Payload;
use super::faults::RequestError;
use super::retry::Call;
use super::{Store, TOKEN_METADATA};

pub struct Multipart {
    target: Target,
    /// The store's id for it, made by whichever part comes first. `None`: it was aborted before that.
    id: OnceCell<Option<String>>,
    parts: Mutex<BTreeMap<u32, CompletedPart>>,
    is_aborted: watch::Sender<bool>,
}

impl Multipart {
    pub fn new(target: Target) -> Self {
        Self { target, id: OnceCell::new(), parts: Mutex::default(), is_aborted: watch::Sender::new(false) }
    }

    pub async fn send_part(&self, store: &Store, number: u32, body: Vec<Bytes>) -> Result<(), Fault> {
        let aborted = || Fault::new(Reason::StoreRefused, "the upload was aborted");
        let key = &self.target.key;
        let id = self.id.get_or_try_init(|| self.begin(store)).await?.as_ref().ok_or_else(aborted)?;
        let (payload, (bucket, name)) = (Payload::new(body), store.locate(key));
        let attempt = |_| {
            let request = (store.client.upload_part().bucket(bucket).key(name).upload_id(id))
                .part_number(number as i32)
                .content_length(payload.length as i64)
                .checksum_crc32(&payload.crc32)
                .body(payload.stream());
            async { Ok(request.send().await?) }
        };
        let mut is_aborted = self.is_aborted.subscribe();
        let output = tokio::select! {
            output = store.retry(Call::new("UploadPart", key).watching(&payload.progress), attempt) => output?,
            _ = is_aborted.wait_for(|&is_aborted| is_aborted) => return Err(aborted()),
        };
        let part =
            CompletedPart::builder().part_number(number as i32).set_e_tag(output.e_tag).checksum_crc32(payload.crc32);
        self.parts.lock().insert(number, part.build());
        Ok(())
    }

    async fn begin(&self, store: &Store) -> Result<Option<String>, Fault> {
        let Target { key, token } = &self.target;
        let (bucket, name) = store.locate(key);
        let request = (store.options.on_upload(store.client.create_multipart_upload()).bucket(bucket).key(name))
            .checksum_algorithm(ChecksumAlgorithm::Crc32)
            .metadata(TOKEN_METADATA, &**token);
        let attempt = |_| async { Ok(request.clone().send().await?.upload_id) };
        store.retry(Call::new("CreateMultipartUpload", key), attempt).await
    }

    /// Aborts the upload if the object was not created.
    pub async fn complete(&self, store: &Store) -> Result<PutOutcome, Fault> {
        let key = &self.target.key;
        let parts = std::mem::take(&mut *self.parts.lock()).into_values().collect();
        let (bucket, name) = store.locate(key);
        let request = (store.client.complete_multipart_upload().bucket(bucket).key(name).if_none_match("*"))
            .set_upload_id(self.id.get().cloned().flatten())
            .multipart_upload(CompletedMultipartUpload::builder().set_parts(Some(parts)).build());
        let attempt = |_| async {
            match request.clone().send().await.map_err(RequestError::from) {
                Ok(_) => Ok(true),
                Err(error) if error.is(412) || error.is(409) || error.has_code("NoSuchUpload") => Ok(false),
                Err(error) => Err(error),
            }
        };
        let outcome = match store.retry(Call::new("CompleteMultipartUpload", key).slow(), attempt).await {
            Ok(true) => Ok(PutOutcome::Created),
            // Retried on its own, or each new refusal could break the connection again.
            Ok(false) => store
                .retry(Call::new("HeadObject", key), |_| store.head_after_refusal(key))
                .await
                .map(PutOutcome::NotCreated),
            Err(fault) => Err(fault),
        };
        if !matches!(outcome, Ok(PutOutcome::Created)) {
            self.abort(store).await;
        }
        outcome
    }

    pub async fn abort(&self, store: &Store) {
        self.is_aborted.send_replace(true);
        if let Some(id) = self.id.get_or_init(|| async { None }).await {
            store.abort_upload(&self.target.key, id).await;
        }
    }
}

impl Store {
    async fn abort_upload(&self, key: &str, id: &str) {
        let (bucket, name) = self.locate(key);
        let request = self.client.abort_multipart_upload().bucket(bucket).key(name).upload_id(id);
        let attempt = |_| async {
            match request.clone().send().await.map_err(RequestError::from) {
                Err(error) if !error.is(404) => Err(error),
                _ => Ok(()),
            }
        };
        if let Err(fault) = self.retry(Call::new("AbortMultipartUpload", key), attempt).await {
            tracing::warn!(key, %fault, "an upload could not be aborted, and is left to the bucket's lifecycle rule");
        }
    }

    /// Aborts the uploads to a key whose object exists. Without the permission to list uploads it does nothing.
    pub async fn sweep(&self, key: &str) {
        self.observer.count_request("ListMultipartUploads");
        let (bucket, name) = self.locate(key);
        let listing = self.client.list_multipart_uploads().bucket(bucket).prefix(name).send();
        let Ok(Ok(listing)) = tokio::time::timeout(std::time::Duration::from_secs(30), listing).await else { return };
        for id in
            listing.uploads().iter().filter(|upload| upload.key() == Some(name)).filter_map(|upload| upload.upload_id())
        {
            tracing::info!(key, "aborting an upload that an earlier worker left");
            self.abort_upload(key, id).await;
        }
    }
}
