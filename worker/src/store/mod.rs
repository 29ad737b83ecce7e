//! Everything that talks to S3.

mod body;
mod client;
mod faults;
mod multipart;
mod objects;
mod options;
mod probe;
mod retry;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;

use self::multipart::Multipart;
pub use self::objects::Listed;
use self::options::ObjectOptions;
use crate::engine::{Reply, StoreRequest, UploadId};
use crate::fault::Fault;
use crate::lock;
use crate::status::Board;

/// The user metadata that says which batch wrote an object.
const TOKEN_METADATA: &str = "s3sink-token";

pub struct Store {
    client: aws_sdk_s3::Client,
    bucket: String,
    /// For messages.
    endpoint: String,
    options: ObjectOptions,
    board: Arc<Board>,
    uploads: Mutex<HashMap<UploadId, Arc<Multipart>>>,
    /// Rations the memory of large ledger entries, in bytes.
    entry_memory: Arc<Semaphore>,
}

impl Store {
    /// Uploads are looked up before the future is returned, so that requests act in the order in which they were made.
    pub fn serve(self: &Arc<Self>, request: StoreRequest) -> impl Future<Output = Result<Reply, Fault>> + use<> {
        let multipart = match &request {
            StoreRequest::UploadPart { upload, target, .. } => Some(
                lock(&self.uploads).entry(*upload).or_insert_with(|| Arc::new(Multipart::new(target.clone()))).clone(),
            ),
            StoreRequest::Complete { upload, .. } => lock(&self.uploads).remove(upload),
            _ => None,
        };
        let store = self.clone();
        async move {
            let or_done = |found: Option<_>| found.map_or(Reply::Done, Reply::Object);
            match (request, multipart) {
                (StoreRequest::ReadFirst { prefix }, _) => store.read_first(&prefix).await.map(Reply::File),
                (StoreRequest::Read { key }, _) => store.read(&key).await.map(Reply::File),
                (StoreRequest::Create { key, bytes }, _) => {
                    store.create(&key, bytes).await.map(|file| file.map_or(Reply::Done, |file| Reply::File(Some(file))))
                }
                (StoreRequest::ReadToken { key }, _) => store.read_token(&key).await.map(Reply::Object),
                (StoreRequest::Put { target, body }, _) => store.put(&target, body).await.map(or_done),
                (StoreRequest::UploadPart { number, body, .. }, Some(multipart)) => {
                    multipart.send_part(&store, number, body).await.map(|()| Reply::Done)
                }
                (StoreRequest::Complete { .. }, Some(multipart)) => multipart.complete(&store).await.map(or_done),
                (_, None) => Ok(Reply::Object(crate::engine::Found::Nothing)),
            }
        }
    }

    pub fn abort(self: &Arc<Self>, upload: UploadId) -> impl Future<Output = ()> + use<> {
        let (store, multipart) = (self.clone(), lock(&self.uploads).remove(&upload));
        async move {
            if let Some(multipart) = multipart {
                multipart.abort(&store).await;
            }
        }
    }
}
