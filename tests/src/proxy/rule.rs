//! Which requests to disturb, and how.

use std::net::IpAddr;

use http::{Method, Uri};
use percent_encoding::percent_decode_str;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Put,
    Get,
    Head,
    List,
    Delete,
    StartUpload,
    UploadPart(u32),
    CompleteUpload,
    AbortUpload,
    ListUploads,
}

/// A path-style S3 request.
#[derive(Clone, Debug)]
pub struct Request {
    pub operation: Operation,
    /// Empty for a request about the whole bucket.
    pub key: String,
    /// Tells pods apart. Plain workers share an address, so give each a proxy of its own.
    pub sender: IpAddr,
}

impl Request {
    pub(super) fn parse(method: &Method, uri: &Uri, sender: IpAddr) -> Self {
        let key = uri.path().splitn(3, '/').nth(2).unwrap_or_default();
        let parameter = |name: &str| {
            let pairs = uri.query().unwrap_or_default().split('&');
            pairs.map(|pair| pair.split_once('=').unwrap_or((pair, ""))).find(|pair| pair.0 == name).map(|pair| pair.1)
        };
        let operation = match (method, parameter("uploads").or(parameter("uploadId")).is_some()) {
            (&Method::PUT, false) => Operation::Put,
            (&Method::PUT, true) => {
                Operation::UploadPart(parameter("partNumber").and_then(|number| number.parse().ok()).unwrap_or(0))
            }
            (&Method::POST, _) if parameter("uploads").is_some() => Operation::StartUpload,
            (&Method::POST, true) => Operation::CompleteUpload,
            (&Method::DELETE, true) => Operation::AbortUpload,
            (&Method::DELETE | &Method::POST, false) => Operation::Delete,
            (&Method::HEAD, _) => Operation::Head,
            (_, true) => Operation::ListUploads,
            _ if key.is_empty() => Operation::List,
            _ => Operation::Get,
        };
        Self { operation, key: percent_decode_str(key).decode_utf8_lossy().into_owned(), sender }
    }

    /// Whether it makes an object visible.
    pub fn creates(&self) -> bool {
        matches!(self.operation, Operation::Put | Operation::CompleteUpload)
    }

    /// Whether it creates a ledger entry, the only file of the state whose name is a number.
    pub fn declares(&self) -> bool {
        let number = self.key.rsplit('/').next().and_then(|name| name.strip_suffix(".json"));
        self.creates() && self.is_state() && number.is_some_and(|number| number.parse::<u64>().is_ok())
    }

    /// For a sink with the default `statePrefix`.
    pub fn is_state(&self) -> bool {
        self.key.contains("/_s3sink/")
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    /// 403 AccessDenied.
    Refuse,
    /// The same in AWS's words, which name this action.
    RefuseAction(&'static str),
    /// 503 SlowDown.
    Unavailable,
    /// This status and S3 error code.
    Fail(u16, &'static str),
    /// Closes the connection; the store never sees the request.
    Drop,
    /// Closes the connection after the store has carried out the request.
    LoseReply,
    /// Keeps the request until the fault is lifted, and then delivers it even if its sender is gone.
    HoldRequest,
    /// Lets the store carry out the request, and keeps the reply until the fault is lifted.
    HoldReply,
    /// As `HoldRequest`, but ends too when a rival comes: a request that creates the same key with other bytes.
    /// The store gets the two one after the other, in the order that gives the held one this outcome.
    Race(Outcome),
    /// Lets through this many bytes a second, over all requests together.
    Throttle(u64),
    /// Overwrites, as a store that ignores `If-None-Match` does.
    IgnoreCondition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Wins,
    Loses,
}

pub struct When {
    matches: Box<dyn Fn(&Request) -> bool + Send>,
    skip: usize,
    times: usize,
}

impl When {
    pub fn request(matches: impl Fn(&Request) -> bool + Send + 'static) -> Self {
        Self { matches: Box::new(matches), skip: 0, times: usize::MAX }
    }

    pub fn always() -> Self {
        Self::request(|_| true)
    }

    /// This operation on a data or dead-letter object.
    pub fn operation(operation: Operation) -> Self {
        Self::request(move |request| request.operation == operation && !request.is_state())
    }

    /// The creation of a ledger entry.
    pub fn declaring() -> Self {
        Self::request(Request::declares)
    }

    /// The creation of a data or dead-letter object.
    pub fn publishing() -> Self {
        Self::request(|request| request.creates() && !request.is_state())
    }

    pub fn key_contains(self, part: &str) -> Self {
        let part = part.to_owned();
        self.and(move |request| request.key.contains(&part))
    }

    pub fn sent_by(self, sender: IpAddr) -> Self {
        self.and(move |request| request.sender == sender)
    }

    fn and(self, also: impl Fn(&Request) -> bool + Send + 'static) -> Self {
        let matches = self.matches;
        Self { matches: Box::new(move |request| also(request) && matches(request)), ..self }
    }

    /// Lets the first `skip` matching requests pass.
    pub fn after(self, skip: usize) -> Self {
        Self { skip, ..self }
    }

    pub fn times(self, times: usize) -> Self {
        Self { times, ..self }
    }

    pub(super) fn fires(&mut self, request: &Request) -> bool {
        if self.times == 0 || !(self.matches)(request) {
            return false;
        }
        if self.skip > 0 {
            self.skip -= 1;
            return false;
        }
        self.times -= 1;
        true
    }
}
