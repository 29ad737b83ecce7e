//! Reading, listing and create-only writing of whole objects.

use aws_sdk_s3::primitives::ByteStream;
use bytes::Bytes;
use tokio::sync::OwnedSemaphorePermit;

use super::body::{Payload, Progress};
use super::faults::Failure;
use super::retry::Call;
use super::{Store, TOKEN_METADATA};
use crate::engine::ledger::{self, MAX_ENTRY_BYTES};
use crate::engine::{File, Found, Target};
use crate::fault::Fault;

/// A ledger entry up to this size is not worth rationing.
const SMALL_ENTRY_BYTES: usize = 16 << 10;

pub struct Listed {
    pub key: String,
    pub size: usize,
}

/// One page of a listing.
pub struct Page {
    pub objects: Vec<Listed>,
    pub folders: Vec<String>,
    pub next: Option<String>,
}

impl Store {
    pub async fn list(&self, prefix: &str, by_folder: bool, most: i32, token: Option<String>) -> Result<Page, Fault> {
        let request = (self.client.list_objects_v2().bucket(&self.bucket).prefix(prefix).max_keys(most))
            .set_delimiter(by_folder.then(|| "/".to_owned()))
            .set_continuation_token(token);
        let output =
            self.retry(Call::new("ListObjectsV2", prefix), |_| async { Ok(request.clone().send().await?) }).await?;
        let listed = |object: aws_sdk_s3::types::Object| {
            // Consoles make an empty object for each folder.
            let key = object.key.filter(|key| !key.ends_with('/'))?;
            Some(Listed { key, size: object.size.unwrap_or(0) as usize })
        };
        Ok(Page {
            objects: output.contents.into_iter().flatten().filter_map(listed).collect(),
            folders: output.common_prefixes.into_iter().flatten().filter_map(|folder| folder.prefix).collect(),
            next: output.next_continuation_token.filter(|_| output.is_truncated == Some(true)),
        })
    }

    pub(super) async fn read_first(&self, prefix: &str) -> Result<Option<File>, Fault> {
        let mut token = None;
        loop {
            let page = self.list(prefix, false, 1, token).await?;
            if let Some(first) = page.objects.first() {
                return self.read_entry(first).await.map(Some);
            }
            token = page.next;
            if token.is_none() {
                return Ok(None);
            }
        }
    }

    /// A large entry waits until earlier ones have been dropped.
    pub async fn read_entry(&self, Listed { key, size }: &Listed) -> Result<File, Fault> {
        struct Rationed(Bytes, #[expect(dead_code, reason = "held with the bytes")] Option<OwnedSemaphorePermit>);
        impl AsRef<[u8]> for Rationed {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        let permit = match *size {
            ..=SMALL_ENTRY_BYTES => None,
            size => self.entry_memory.clone().acquire_many_owned(size.min(MAX_ENTRY_BYTES / 4) as u32).await.ok(),
        };
        let file = self.read(key).await?.ok_or_else(|| ledger::unreadable(key, "it is listed but does not exist"))?;
        Ok(File { key: file.key, bytes: Bytes::from_owner(Rationed(file.bytes, permit)) })
    }

    /// For the ledger's files only: a larger object is refused.
    pub async fn read(&self, key: &str) -> Result<Option<File>, Fault> {
        let progress = Progress::default();
        let attempt = |_| async {
            let Some((length, mut stream)) = self.get(key).await? else { return Ok(Ok(None)) };
            let mut bytes = Vec::with_capacity(length.min(MAX_ENTRY_BYTES));
            while let Some(piece) = stream.try_next().await.map_err(|error| Failure::of_stream(&error))? {
                if length.max(bytes.len() + piece.len()) > MAX_ENTRY_BYTES {
                    return Ok(Err(ledger::unreadable(key, "it is too large")));
                }
                bytes.extend_from_slice(&piece);
                progress.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            }
            Ok(Ok(Some(File { key: key.to_owned(), bytes: bytes.into() })))
        };
        self.retry(Call::new("GetObject", key).watching(&progress), attempt).await?
    }

    /// An object's size and its body as a stream.
    pub async fn open(&self, key: &str) -> Result<Option<(usize, ByteStream)>, Fault> {
        self.retry(Call::new("GetObject", key), |_| self.get(key)).await
    }

    async fn get(&self, key: &str) -> Result<Option<(usize, ByteStream)>, Failure> {
        match self.client.get_object().bucket(&self.bucket).key(key).send().await.map_err(Failure::from) {
            Ok(output) => Ok(Some((output.content_length.unwrap_or(0) as usize, output.body))),
            Err(failure) if failure.is_missing() => Ok(None),
            Err(failure) => Err(failure),
        }
    }

    pub async fn read_token(&self, key: &str) -> Result<Found, Fault> {
        self.retry(Call::new("HeadObject", key), |_| self.head(key)).await
    }

    pub(super) async fn head(&self, key: &str) -> Result<Found, Failure> {
        match self.client.head_object().bucket(&self.bucket).key(key).send().await.map_err(Failure::from) {
            Ok(output) => Ok(Found::Object(output.metadata.and_then(|mut metadata| metadata.remove(TOKEN_METADATA)))),
            Err(failure) if failure.is_missing() => Ok(Found::Nothing),
            Err(failure) => Err(failure),
        }
    }

    /// Creates a file of the ledger. Returns what is there already, if anything is.
    pub(super) async fn create(&self, key: &str, bytes: Bytes) -> Result<Option<File>, Fault> {
        if self.put_if_absent(key, None, Payload::new(vec![bytes])).await?.is_none() {
            return Ok(None);
        }
        self.read(key).await?.ok_or_else(|| ledger::unreadable(key, "it was deleted while it was being read")).map(Some)
    }

    /// Creates a data object. Returns what is there already, if anything is.
    pub(super) async fn put(&self, target: &Target, body: Vec<Bytes>) -> Result<Option<Found>, Fault> {
        self.put_if_absent(&target.key, Some(&target.token), Payload::new(body)).await
    }

    pub(super) async fn put_if_absent(
        &self,
        key: &str,
        token: Option<&str>,
        payload: Payload,
    ) -> Result<Option<Found>, Fault> {
        let attempt = |is_retry| {
            let request = (self.client.put_object().bucket(&self.bucket).key(key).if_none_match("*"))
                .content_length(payload.length as i64)
                .checksum_crc32(&payload.crc32)
                .body(payload.stream());
            let request = match token {
                Some(token) => self.options.on_object(request).metadata(TOKEN_METADATA, token),
                None => self.options.on_ledger_file(request).content_type("application/json"),
            };
            async move {
                // MinIO hangs up on a large body that it refuses, so a 412 can look like a broken connection.
                if is_retry && let Ok(found @ Found::Object(_)) = self.head(key).await {
                    return Ok(Some(found));
                }
                match request.send().await.map_err(Failure::from) {
                    Ok(_) => Ok(None),
                    Err(failure) if failure.is(412) || failure.is(409) => match self.head(key).await? {
                        Found::Nothing => {
                            Err(Failure::Refused { status: 409, code: "ConditionalRequestConflict".into() })
                        }
                        found => Ok(Some(found)),
                    },
                    Err(failure) => Err(failure),
                }
            }
        };
        self.retry(Call::new("PutObject", key).watching(&payload.progress), attempt).await
    }
}
