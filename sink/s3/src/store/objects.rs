//! Reading, listing and create-only writing of whole objects.

use aws_sdk_s3::operation::list_objects_v2::builders::ListObjectsV2FluentBuilder;
use aws_sdk_s3::primitives::ByteStream;
use bytes::Bytes;
use s3sink_engine::{CreateOutcome, File, Found, Listed, PutOutcome, Target};
use s3sink_ledger::{self as ledger, Fault, MAX_ENTRY_BYTES};

use super::body::{Payload, Progress};
use super::faults::RequestError;
use super::retry::Call;
use super::{Store, TOKEN_METADATA};

enum Content {
    Nothing,
    TooLarge,
    Bytes(Bytes),
}

/// One page of a listing.
pub struct ListPage {
    pub objects: Vec<Listed>,
    pub folders: Vec<String>,
    pub next: Option<String>,
}

/// An entry's token comes within this, so a worker that lost a race need not download the rest.
const TELLING_BYTES: usize = 4_096;

impl Store {
    pub async fn list(
        &self,
        prefix: &str,
        by_folder: bool,
        most: i32,
        token: Option<String>,
    ) -> Result<ListPage, Fault> {
        let request = self.client.list_objects_v2().max_keys(most).set_delimiter(by_folder.then(|| "/".to_owned()));
        self.list_page(prefix, request.set_continuation_token(token)).await
    }

    pub(super) async fn list_page(&self, prefix: &str, request: ListObjectsV2FluentBuilder) -> Result<ListPage, Fault> {
        let request = request.bucket(&self.bucket).prefix(prefix);
        let output =
            self.retry(Call::new("ListObjectsV2", prefix), |_| async { Ok(request.clone().send().await?) }).await?;
        let listed = |object: aws_sdk_s3::types::Object| {
            // Consoles make an empty object for each folder.
            let key = object.key.filter(|key| !key.ends_with('/'))?;
            let modified_ms = object.last_modified.and_then(|time| time.to_millis().ok());
            Some(Listed { key, size: object.size.unwrap_or(0) as usize, modified_ms })
        };
        Ok(ListPage {
            objects: output.contents.into_iter().flatten().filter_map(listed).collect(),
            folders: output.common_prefixes.into_iter().flatten().filter_map(|folder| folder.prefix).collect(),
            next: output.next_continuation_token.filter(|_| output.is_truncated == Some(true)),
        })
    }

    pub async fn find_first(&self, prefix: &str) -> Result<Option<Listed>, Fault> {
        Ok(self.first_objects(prefix, self.client.list_objects_v2().max_keys(1)).await?.into_iter().next())
    }

    pub(super) async fn list_after(&self, prefix: &str, after: &str) -> Result<Vec<String>, Fault> {
        let objects = self.first_objects(prefix, self.client.list_objects_v2().start_after(after)).await?;
        Ok(objects.into_iter().map(|object| object.key).collect())
    }

    /// A page may be empty though more follow.
    async fn first_objects(&self, prefix: &str, request: ListObjectsV2FluentBuilder) -> Result<Vec<Listed>, Fault> {
        let mut token = None;
        loop {
            let page = self.list_page(prefix, request.clone().set_continuation_token(token)).await?;
            token = page.next;
            if token.is_none() || !page.objects.is_empty() {
                return Ok(page.objects);
            }
        }
    }

    /// For the ledger's files only: a larger object is refused.
    pub async fn read(&self, key: &str) -> Result<Option<File>, Fault> {
        self.read_file(key, None).await
    }

    /// The first so many bytes of a file that is not empty.
    pub async fn read_start(&self, key: &str, bytes: usize) -> Result<Option<File>, Fault> {
        self.read_file(key, Some(bytes)).await
    }

    async fn read_file(&self, key: &str, first_bytes: Option<usize>) -> Result<Option<File>, Fault> {
        match self.read_up_to(key, first_bytes, MAX_ENTRY_BYTES).await? {
            Content::Nothing => Ok(None),
            Content::TooLarge => Err(ledger::unreadable(key, "it is too large")),
            Content::Bytes(bytes) => Ok(Some(File { key: key.to_owned(), bytes })),
        }
    }

    async fn read_up_to(&self, key: &str, first_bytes: Option<usize>, most_bytes: usize) -> Result<Content, Fault> {
        let progress = Progress::default();
        let attempt = |_| async {
            let Some((length, mut stream)) = self.get(key, first_bytes).await? else { return Ok(Content::Nothing) };
            let mut bytes = Vec::with_capacity(length.min(most_bytes));
            while let Some(piece) = stream.try_next().await.map_err(|error| RequestError::of_stream(&error))? {
                if length.max(bytes.len() + piece.len()) > most_bytes {
                    return Ok(Content::TooLarge);
                }
                bytes.extend_from_slice(&piece);
                progress.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
            }
            Ok(Content::Bytes(bytes.into()))
        };
        self.retry(Call::new("GetObject", key).watching(&progress), attempt).await
    }

    /// An object's size and its body as a stream.
    pub async fn open(&self, key: &str) -> Result<Option<(usize, ByteStream)>, Fault> {
        self.retry(Call::new("GetObject", key), |_| self.get(key, None)).await
    }

    async fn get(&self, key: &str, first_bytes: Option<usize>) -> Result<Option<(usize, ByteStream)>, RequestError> {
        let range = first_bytes.map(|bytes| format!("bytes=0-{}", bytes - 1));
        let (bucket, key) = self.locate(key);
        match self.client.get_object().bucket(bucket).key(key).set_range(range).send().await.map_err(RequestError::from)
        {
            Ok(output) => Ok(Some((output.content_length.unwrap_or(0) as usize, output.body))),
            Err(error) if error.is_missing() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn read_token(&self, key: &str) -> Result<Found, Fault> {
        self.retry(Call::new("HeadObject", key), |_| self.head(key)).await
    }

    pub(super) async fn head(&self, key: &str) -> Result<Found, RequestError> {
        let (bucket, key) = self.locate(key);
        match self.client.head_object().bucket(bucket).key(key).send().await.map_err(RequestError::from) {
            Ok(output) => Ok(Found::Object(output.metadata.and_then(|mut metadata| metadata.remove(TOKEN_METADATA)))),
            Err(error) if error.is_missing() => Ok(Found::Nothing),
            Err(error) => Err(error),
        }
    }

    /// MinIO hangs up after it has refused a write, and the next request may be sent on that very connection.
    pub(super) async fn head_after_refusal(&self, key: &str) -> Result<Found, RequestError> {
        match self.head(key).await {
            Err(RequestError::Unreachable(_)) => self.head(key).await,
            outcome => outcome,
        }
    }

    /// Creates a file of the ledger, or a table's manifest. A retry that meets its first attempt finds the same bytes, and has created it too.
    pub async fn create(&self, key: &str, bytes: Bytes) -> Result<CreateOutcome, Fault> {
        if self.put_if_absent(key, None, Payload::new(vec![bytes.clone()])).await?.is_none() {
            return Ok(CreateOutcome::Created);
        }
        if bytes.len() > TELLING_BYTES {
            let start = self.read_start(key, TELLING_BYTES).await?;
            if start.is_none_or(|start| !bytes.starts_with(&start.bytes)) {
                return Ok(CreateOutcome::Taken);
            }
        }
        Ok(match self.read_up_to(key, None, bytes.len()).await? {
            Content::Bytes(found) if found == bytes => CreateOutcome::Created,
            _ => CreateOutcome::Taken,
        })
    }

    /// Creates a data object.
    pub async fn put(&self, target: &Target, body: Vec<Bytes>) -> Result<PutOutcome, Fault> {
        let found = self.put_if_absent(&target.key, Some(&target.token), Payload::new(body)).await?;
        Ok(found.map_or(PutOutcome::Created, PutOutcome::NotCreated))
    }

    /// Returns what is there already, if anything is.
    pub(super) async fn put_if_absent(
        &self,
        key: &str,
        token: Option<&str>,
        payload: Payload,
    ) -> Result<Option<Found>, Fault> {
        let (bucket, name) = self.locate(key);
        let attempt = |is_retry| {
            let request = (self.client.put_object().bucket(bucket).key(name).if_none_match("*"))
                .content_length(payload.length as i64)
                .checksum_crc32(&payload.crc32)
                .body(payload.stream());
            let request = match token {
                Some(token) => self.options.on_object(request).metadata(TOKEN_METADATA, token),
                None if key.ends_with(".avro") => self.options.on_ledger_file(request),
                None => self.options.on_ledger_file(request).content_type("application/json"),
            };
            async move {
                // MinIO hangs up on a large body that it refuses, so a 412 can look like a broken connection.
                if is_retry && let Ok(found @ Found::Object(_)) = self.head(key).await {
                    return Ok(Some(found));
                }
                match request.send().await.map_err(RequestError::from) {
                    Ok(_) => Ok(None),
                    Err(error) if error.is(412) || error.is(409) => match self.head_after_refusal(key).await? {
                        Found::Nothing => Err(RequestError::Refused {
                            status: 409,
                            code: "ConditionalRequestConflict".into(),
                            denial: None,
                        }),
                        found => Ok(Some(found)),
                    },
                    Err(error) => Err(error),
                }
            }
        };
        self.retry(Call::new("PutObject", key).watching(&payload.progress), attempt).await
    }
}
