//! Reading parts of a table's files.

use std::ops::Range;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use s3sink_ledger::Fault;

use super::body::Progress;
use super::faults::RequestError;
use super::retry::Call;
use super::{Store, TOKEN_METADATA};

/// Which bytes of an object to read, as far as it has them. It must not be empty.
#[derive(Clone, Debug)]
pub enum Span {
    Range(Range<u64>),
    Last(u64),
}

pub struct Piece {
    pub bytes: Bytes,
    /// These two are the whole object's.
    pub size: u64,
    pub token: Option<String>,
}

/// The bucket and the key. Hadoop's schemes mean the same.
pub fn split_url(url: &str) -> Option<(&str, &str)> {
    let path = ["s3://", "s3a://", "s3n://"].into_iter().find_map(|scheme| url.strip_prefix(scheme))?;
    Some(path.split_once('/').unwrap_or((path, "")))
}

impl Store {
    pub async fn read_piece(&self, url: &str, span: Span) -> Result<Option<Piece>, Fault> {
        let (range, most_bytes) = match span {
            Span::Range(Range { start, end }) => (format!("bytes={start}-{}", end - 1), end - start),
            Span::Last(bytes) => (format!("bytes=-{bytes}"), bytes),
        };
        let ((bucket, key), progress) = (self.locate(url), Progress::default());
        let attempt = |_| async {
            let request = self.client.get_object().bucket(bucket).key(key).range(&range);
            let mut output = match request.send().await.map_err(RequestError::from) {
                Err(error) if error.is_missing() => return Ok(None),
                outcome => outcome?,
            };
            let mut bytes = Vec::with_capacity(most_bytes.min(output.content_length.unwrap_or(0) as u64) as usize);
            while let Some(piece) = output.body.try_next().await.map_err(|error| RequestError::of_stream(&error))? {
                if (bytes.len() + piece.len()) as u64 > most_bytes {
                    return Err(RequestError::Refused { status: 501, code: "RangeIgnored".into(), denial: None });
                }
                bytes.extend_from_slice(&piece);
                progress.fetch_add(1, Ordering::Relaxed);
            }
            let size = output.content_range.and_then(|range| range.rsplit('/').next()?.parse().ok());
            let token = output.metadata.and_then(|mut metadata| metadata.remove(TOKEN_METADATA));
            Ok(Some(Piece { size: size.unwrap_or(bytes.len() as u64), bytes: bytes.into(), token }))
        };
        self.retry(Call::new("GetObject", url).watching(&progress), attempt).await
    }
}
