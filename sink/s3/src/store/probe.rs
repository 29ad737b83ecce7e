//! Proving that a store keeps the one rule on which exactly-once rests.

use bytes::Bytes;
use s3sink_api::report::Reason;
use s3sink_engine::{PutOutcome, Target};
use s3sink_ledger::Fault;

use super::Store;
use super::body::Payload;
use super::multipart::Multipart;

const CONTENT: Bytes =
    Bytes::from_static(b"{\"purpose\":\"s3sink checks at every start that this cannot be replaced\"}\n");

impl Store {
    pub async fn probe(&self, folder: &str) -> Result<(), Fault> {
        if self.bucket.ends_with("--x-s3") {
            let message =
                "a directory bucket does not list keys in order, which the ledger needs; use a general purpose bucket";
            return Err(Fault::new(Reason::StoreUnsafe, message));
        }
        let key = format!("{folder}/_probe");
        let is_refused =
            async || Ok::<_, Fault>(self.put_if_absent(&key, None, Payload::new(vec![CONTENT])).await?.is_some());
        if !is_refused().await? && !is_refused().await? {
            return Err(self.unsafe_store("PutObject", folder));
        }
        let upload = Multipart::new(Target { key, token: "probe".into() });
        if let Err(fault) = upload.send_part(self, 1, vec![CONTENT]).await {
            upload.abort(self).await;
            return Err(fault);
        }
        match upload.complete(self).await? {
            PutOutcome::Created => Err(self.unsafe_store("CompleteMultipartUpload", folder)),
            PutOutcome::NotCreated(_) => Ok(()),
        }
    }

    fn unsafe_store(&self, operation: &str, folder: &str) -> Fault {
        let place =
            super::split_url(folder).map_or(String::new(), |(bucket, _)| format!(" in the table's bucket {bucket:?}"));
        let message = format!(
            "{} ignores If-None-Match on {operation}{place}, so records could be stored twice; use a store that has conditional writes",
            self.endpoint
        );
        Fault::new(Reason::StoreUnsafe, message)
    }
}
