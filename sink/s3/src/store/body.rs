//! A request body that is sent from its blocks, without joining them.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll};

use aws_sdk_s3::primitives::ByteStream;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http_body::{Frame, SizeHint};

/// Small enough that a slow link still shows progress.
const FRAME_BYTES: usize = 256 << 10;

/// Counts the frames that the connection has taken.
pub type Progress = Arc<AtomicU64>;

pub struct Payload {
    blocks: Vec<Bytes>,
    pub length: u64,
    /// The body is not signed, so this is what protects it.
    pub crc32: String,
    pub progress: Progress,
}

impl Payload {
    pub fn new(blocks: Vec<Bytes>) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        blocks.iter().for_each(|block| hasher.update(block));
        let length = blocks.iter().map(|block| block.len() as u64).sum();
        Self { blocks, length, crc32: STANDARD.encode(hasher.finalize().to_be_bytes()), progress: Progress::default() }
    }

    pub fn stream(&self) -> ByteStream {
        let blocks = self.blocks.iter().cloned().collect();
        ByteStream::from_body_1_x(Body { blocks, left_bytes: self.length, progress: self.progress.clone() })
    }
}

struct Body {
    blocks: VecDeque<Bytes>,
    left_bytes: u64,
    progress: Progress,
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let Some(mut frame) = self.blocks.pop_front() else { return Poll::Ready(None) };
        if frame.len() > FRAME_BYTES {
            self.blocks.push_front(frame.split_off(FRAME_BYTES));
        }
        self.left_bytes -= frame.len() as u64;
        self.progress.fetch_add(1, Ordering::Relaxed);
        Poll::Ready(Some(Ok(Frame::data(frame))))
    }

    fn is_end_stream(&self) -> bool {
        self.blocks.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.left_bytes)
    }
}
