//! A bucket that is emptied and deleted with its handle.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use aws_sdk_s3::Client;
use aws_sdk_s3::config::retry::RetryConfig;
use aws_sdk_s3::config::{
    BehaviorVersion, Credentials, Region, RequestChecksumCalculation, StalledStreamProtectionConfig,
};
use aws_sdk_s3::types::{BucketVersioningStatus, Delete, ObjectIdentifier, VersioningConfiguration};
use bytes::Bytes;

use crate::env::{block_on, lab_var, unique};

/// An S3 server that takes the lab's keys.
#[derive(Clone, Debug)]
pub struct Store {
    pub endpoint: String,
    /// Whether buckets keep every version, which shows the auditor an object that was replaced.
    pub versioned: bool,
}

impl Store {
    pub fn minio() -> Self {
        Self { endpoint: lab_var("AWS_ENDPOINT_URL"), versioned: true }
    }

    /// Unversioned, as most users run it: ask a [`crate::Proxy`] whether an object was replaced.
    pub fn seaweedfs() -> Self {
        let started = std::process::Command::new(lab_var("S3SINK_LAB")).arg("seaweed").output().expect("run the lab");
        assert!(started.status.success(), "SeaweedFS did not start: {}", String::from_utf8_lossy(&started.stderr));
        Self { endpoint: lab_var("SEAWEED_ENDPOINT_URL"), versioned: false }
    }

    pub fn client(&self) -> Client {
        let (id, secret) = (lab_var("AWS_ACCESS_KEY_ID"), lab_var("AWS_SECRET_ACCESS_KEY"));
        let config = aws_sdk_s3::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .endpoint_url(&self.endpoint)
            .force_path_style(true)
            .region(Region::new(std::env::var("AWS_REGION").unwrap_or_else(|_| "us-east-1".to_owned())))
            .credentials_provider(Credentials::new(id, secret, None, None, "lab"))
            .request_checksum_calculation(RequestChecksumCalculation::WhenRequired)
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .retry_config(RetryConfig::standard().with_max_attempts(6));
        Client::from_conf(config.build())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub key: String,
    pub size: u64,
    pub etag: String,
    pub modified_ms: i64,
}

/// Clones share the bucket, which goes with the last of them.
#[derive(Clone)]
pub struct Bucket {
    pub name: String,
    pub store: Store,
    pub client: Client,
    _cleanup: Option<Arc<Cleanup>>,
}

impl Bucket {
    /// A versioned bucket on the lab's MinIO, with a unique name that begins with `label`.
    pub fn create(label: &str) -> Self {
        Self::create_on(Store::minio(), &unique(label))
    }

    /// A bucket with exactly this name.
    pub fn create_on(store: Store, name: &str) -> Self {
        let bucket = Self::existing(store, name);
        block_on(bucket.client.create_bucket().bucket(name).send()).expect("create a bucket");
        if bucket.store.versioned {
            let versioning = VersioningConfiguration::builder().status(BucketVersioningStatus::Enabled).build();
            let request = bucket.client.put_bucket_versioning().bucket(name).versioning_configuration(versioning);
            block_on(request.send()).expect("turn on versioning");
        }
        Self { _cleanup: Some(Arc::new(Cleanup(bucket.clone()))), ..bucket }
    }

    /// A handle that neither creates nor deletes the bucket.
    pub fn existing(store: Store, name: &str) -> Self {
        Self { name: name.to_owned(), client: store.client(), store, _cleanup: None }
    }

    /// In the order of their keys.
    pub fn list(&self, prefix: &str) -> Vec<Object> {
        let pages = self.client.list_objects_v2().bucket(&self.name).prefix(prefix).into_paginator().send();
        let pages = block_on(pages.try_collect()).expect("list objects");
        let objects = pages.into_iter().flat_map(|page| page.contents.unwrap_or_default());
        let mut objects: Vec<_> = objects
            .map(|object| Object {
                key: object.key.expect("a key"),
                size: object.size.expect("a size") as u64,
                etag: object.e_tag.unwrap_or_default(),
                modified_ms: object.last_modified.and_then(|time| time.to_millis().ok()).expect("a time"),
            })
            .collect();
        objects.sort_by(|left, right| left.key.cmp(&right.key));
        objects
    }

    pub fn keys(&self, prefix: &str) -> Vec<String> {
        self.list(prefix).into_iter().map(|object| object.key).collect()
    }

    pub fn get(&self, key: &str) -> Bytes {
        block_on(self.fetch(key.to_owned()))
    }

    pub(crate) fn fetch(&self, key: String) -> impl Future<Output = Bytes> + Send + use<> {
        let request = self.client.get_object().bucket(&self.name).key(&key);
        async move {
            let response = request.send().await.unwrap_or_else(|error| panic!("get {key}: {error:?}"));
            response.body.collect().await.unwrap_or_else(|error| panic!("read {key}: {error:?}")).into_bytes()
        }
    }

    /// The object's content, decompressed as its extension says.
    pub fn read(&self, key: &str) -> Vec<u8> {
        let mut content = Vec::new();
        let read = decompress(key, &self.get(key)).read_to_end(&mut content);
        read.unwrap_or_else(|error| panic!("decompress {key}: {error}"));
        content
    }

    /// The user metadata, without `x-amz-meta-`.
    pub fn metadata(&self, key: &str) -> BTreeMap<String, String> {
        let head = block_on(self.client.head_object().bucket(&self.name).key(key).send()).expect("head an object");
        head.metadata.unwrap_or_default().into_iter().collect()
    }

    pub fn put(&self, key: &str, body: impl Into<Bytes>) {
        self.put_with_metadata(key, body, BTreeMap::new());
    }

    pub fn put_with_metadata(&self, key: &str, body: impl Into<Bytes>, metadata: BTreeMap<String, String>) {
        let request = self.client.put_object().bucket(&self.name).key(key).body(body.into().into());
        block_on(request.set_metadata(Some(metadata.into_iter().collect())).send()).expect("put an object");
    }

    /// Leaves no version behind, so that a later object of this name does not count as a replacement.
    pub fn delete(&self, key: &str) {
        let versions = self.versions(key).expect("list versions");
        self.delete_versions(versions.into_iter().filter(|(found, _)| found == key).collect()).expect("delete");
    }

    /// Puts `body` in an object's place as if it had always been there.
    pub fn rewrite(&self, key: &str, body: impl Into<Bytes>) {
        self.delete(key);
        self.put(key, body);
    }

    /// Puts an object that MinIO takes for this old, by the header with which it replicates.
    pub fn put_aged(&self, key: &str, body: impl Into<Bytes>, age: Duration) {
        let (body, time): (Bytes, _) = (body.into(), (jiff::Timestamp::now() - age).to_string());
        let backdate = move |request: &mut aws_sdk_s3::config::http::HttpRequest| {
            request.headers_mut().insert("x-minio-source-mtime", time.clone());
        };
        let request = self.client.put_object().bucket(&self.name).key(key).body(body.into());
        block_on(request.customize().mutate_request(backdate).send()).expect("put an object");
    }

    pub fn backdate(&self, key: &str, age: Duration) {
        let body = self.get(key);
        self.delete(key);
        self.put_aged(key, body, age);
    }

    /// The keys under `prefix` that were written more than once, or deleted. Always empty in an unversioned store.
    pub fn replaced(&self, prefix: &str) -> Vec<String> {
        repeated_keys(self.versions(prefix).expect("list versions"))
    }

    /// The same for a ledger that is pruned, where a deletion does not count.
    pub fn rewritten(&self, prefix: &str) -> Vec<String> {
        repeated_keys(self.list_versions(prefix, false).expect("list versions"))
    }

    pub fn start_upload(&self, key: &str) {
        block_on(self.client.create_multipart_upload().bucket(&self.name).key(key).send()).expect("start an upload");
    }

    /// MinIO takes no prefix here, and lists the uploads of other buckets too.
    pub(crate) fn open_uploads(&self) -> Vec<String> {
        let list = block_on(self.client.list_multipart_uploads().bucket(&self.name).send()).expect("list uploads");
        list.uploads().iter().filter_map(|upload| upload.key.clone()).collect()
    }

    /// Keys with their version ids, delete markers included.
    fn versions(&self, prefix: &str) -> anyhow::Result<Vec<(String, Option<String>)>> {
        self.list_versions(prefix, true)
    }

    fn list_versions(&self, prefix: &str, with_deletions: bool) -> anyhow::Result<Vec<(String, Option<String>)>> {
        let mut found = Vec::new();
        if !self.store.versioned {
            let pages = self.client.list_objects_v2().bucket(&self.name).prefix(prefix).into_paginator().send();
            for page in block_on(pages.try_collect())? {
                found.extend(page.contents().iter().filter_map(|object| Some((object.key.clone()?, None))));
            }
            return Ok(found);
        }
        let mut request = self.client.list_object_versions().bucket(&self.name).prefix(prefix);
        loop {
            let page = block_on(request.clone().send())?;
            let versions = page.versions().iter().map(|version| (&version.key, &version.version_id));
            let markers =
                page.delete_markers().iter().filter(|_| with_deletions).map(|marker| (&marker.key, &marker.version_id));
            found.extend(versions.chain(markers).filter_map(|(key, id)| Some((key.clone()?, id.clone()))));
            if page.is_truncated != Some(true) {
                return Ok(found);
            }
            request = request.set_key_marker(page.next_key_marker).set_version_id_marker(page.next_version_id_marker);
        }
    }

    fn delete_versions(&self, versions: Vec<(String, Option<String>)>) -> anyhow::Result<()> {
        for batch in versions.chunks(1000) {
            let identify = |(key, id): &(String, Option<String>)| {
                ObjectIdentifier::builder().key(key).set_version_id(id.clone()).build()
            };
            let objects = batch.iter().map(identify).collect::<Result<_, _>>()?;
            let delete = Delete::builder().set_objects(Some(objects)).quiet(true).build()?;
            block_on(self.client.delete_objects().bucket(&self.name).delete(delete).send())?;
        }
        Ok(())
    }
}

struct Cleanup(Bucket);

impl Drop for Cleanup {
    fn drop(&mut self) {
        let Self(bucket) = self;
        // One request in place of thousands on MinIO. The test may have stopped the store, so failure is no error.
        let force = |request: &mut aws_sdk_s3::config::http::HttpRequest| {
            request.headers_mut().insert("x-minio-force-delete", "true");
        };
        let delete = || bucket.client.delete_bucket().bucket(&bucket.name);
        if block_on(delete().customize().mutate_request(force).send()).is_err() {
            _ = bucket.versions("").and_then(|versions| bucket.delete_versions(versions));
            _ = block_on(delete().send());
        }
    }
}

/// Reads only the first gzip member, as many query engines do, so that a second one shows up as loss.
pub fn decompress<'a>(key: &str, body: &'a [u8]) -> Box<dyn Read + 'a> {
    match key.rsplit('.').next() {
        Some("parquet") => {
            let lines = crate::parquet::to_json_lines(Bytes::copy_from_slice(body));
            Box::new(std::io::Cursor::new(lines.unwrap_or_else(|error| panic!("{key} is not Parquet: {error}"))))
        }
        Some("gz") => Box::new(flate2::bufread::GzDecoder::new(body)),
        Some("zst") => Box::new(zstd::Decoder::with_buffer(body).expect("create a zstd decoder")),
        _ => Box::new(body),
    }
}

fn repeated_keys(versions: Vec<(String, Option<String>)>) -> Vec<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    for (key, _) in versions {
        *counts.entry(key).or_default() += 1;
    }
    counts.into_iter().filter(|(_, count)| *count > 1).map(|(key, _)| key).collect()
}
