//! The bucket, as the engine and `verify` use it.

mod body;
mod client;
mod faults;
mod multipart;
mod objects;
mod observer;
mod options;
mod probe;
mod prune;
mod retry;
mod tables;

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use s3sink_engine::{Found, PutOutcome, Reply, StoreRequest, UploadId};
use s3sink_ledger::Fault;

pub use self::multipart::Multipart;
pub use self::observer::StoreObserver;
use self::options::ObjectOptions;
pub use self::tables::{Piece, Span, split_url};

/// The user metadata that says which batch wrote an object.
const TOKEN_METADATA: &str = "s3sink-token";

pub struct Store {
    client: aws_sdk_s3::Client,
    bucket: String,
    /// For messages.
    endpoint: String,
    options: ObjectOptions,
    observer: Arc<dyn StoreObserver>,
    uploads: Mutex<HashMap<UploadId, Arc<Multipart>>>,
}

impl Store {
    /// The bucket, and the key in it. A table's files are named by URL, since they may be in another bucket.
    fn locate<'a>(&'a self, key: &'a str) -> (&'a str, &'a str) {
        split_url(key).unwrap_or((&self.bucket, key))
    }

    /// Uploads are looked up before the future is returned, so that requests act in the order in which they were made.
    pub fn serve(self: &Arc<Self>, request: StoreRequest) -> impl Future<Output = Result<Reply, Fault>> + use<> {
        let multipart = match &request {
            StoreRequest::UploadPart { upload, target, .. } => Some(
                self.uploads.lock().entry(*upload).or_insert_with(|| Arc::new(Multipart::new(target.clone()))).clone(),
            ),
            StoreRequest::Complete { upload, .. } => self.uploads.lock().remove(upload),
            _ => None,
        };
        let store = self.clone();
        async move {
            Ok(match request {
                StoreRequest::FindFirst { prefix, responder } => responder.reply(store.find_first(&prefix).await?),
                StoreRequest::ListAfter { prefix, after, responder } => {
                    responder.reply(store.list_after(&prefix, &after).await?)
                }
                StoreRequest::Read { key, responder } => responder.reply(store.read(&key).await?),
                StoreRequest::ReadStart { key, bytes, responder } => {
                    responder.reply(store.read_start(&key, bytes).await?)
                }
                StoreRequest::Create { key, bytes, responder } => responder.reply(store.create(&key, bytes).await?),
                StoreRequest::ReadToken { key, responder } => responder.reply(store.read_token(&key).await?),
                StoreRequest::Put { target, body, responder } => responder.reply(store.put(&target, body).await?),
                StoreRequest::UploadPart { number, body, responder, .. } => {
                    multipart.expect("a part begins its upload").send_part(&store, number, body).await?;
                    responder.reply(())
                }
                StoreRequest::Complete { responder, .. } => responder.reply(match multipart {
                    Some(multipart) => multipart.complete(&store).await?,
                    None => PutOutcome::NotCreated(Found::Nothing),
                }),
            })
        }
    }

    pub fn abort(self: &Arc<Self>, upload: UploadId) -> impl Future<Output = ()> + use<> {
        let (store, multipart) = (self.clone(), self.uploads.lock().remove(&upload));
        async move {
            if let Some(multipart) = multipart {
                multipart.abort(&store).await;
            }
        }
    }
}
