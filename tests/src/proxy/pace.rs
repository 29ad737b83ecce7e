//! Bodies that travel no faster than a connection may carry them.

use std::convert::Infallible;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use tokio::time::{Instant, sleep_until};

const PIECE_BYTES: usize = 64 << 10;

pub(super) type Body = UnsyncBoxBody<Bytes, Infallible>;

/// Counts from the body's start, so that timers that fire late do not add up.
struct Pace {
    bytes_per_second: u64,
    due: Instant,
}

impl Pace {
    fn new(bytes_per_second: u64) -> Self {
        Self { bytes_per_second, due: Instant::now() }
    }

    async fn carry(&mut self, bytes: usize) {
        self.due += Duration::from_secs_f64(bytes as f64 / self.bytes_per_second as f64);
        sleep_until(self.due).await;
    }
}

pub(super) async fn receive(mut body: Incoming, bytes_per_second: Option<u64>) -> hyper::Result<Bytes> {
    let Some(mut pace) = bytes_per_second.map(Pace::new) else { return Ok(body.collect().await?.to_bytes()) };
    let mut bytes = Vec::new();
    while let Some(frame) = body.frame().await {
        if let Ok(piece) = frame?.into_data() {
            bytes.extend_from_slice(&piece);
            pace.carry(piece.len()).await;
        }
    }
    Ok(bytes.into())
}

pub(super) fn send(bytes: Bytes, bytes_per_second: Option<u64>) -> Body {
    let Some(pace) = bytes_per_second.filter(|_| !bytes.is_empty()).map(Pace::new) else {
        return Full::new(bytes).boxed_unsync();
    };
    let pieces = futures::stream::unfold((bytes, pace), |(mut rest, mut pace)| async move {
        if rest.is_empty() {
            return None;
        }
        let piece = rest.split_to(rest.len().min(PIECE_BYTES));
        pace.carry(piece.len()).await;
        Some((Ok(Frame::data(piece)), (rest, pace)))
    });
    StreamBody::new(pieces).boxed_unsync()
}
