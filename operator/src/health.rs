//! How a sink is doing, and why. Any layer may find a cause; `status` turns it into conditions.

use std::fmt::Display;

use s3sink_api::status::not_applied;

/// An Event's note holds no more.
const LONGEST_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Ready(Cause),
    /// On its way, with nothing wrong.
    Working(Cause),
    /// Something is wrong that may clear without an edit.
    Faulty(Cause),
    /// Somebody has to act.
    Stalled(Cause),
}

/// Why something is so: one word for scripts, and a sentence or two for people.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cause {
    pub reason: String,
    pub message: String,
}

impl Cause {
    pub fn new(reason: &str, message: impl Display) -> Self {
        let mut message = message.to_string().replace(char::is_control, " ");
        if message.len() > LONGEST_MESSAGE_BYTES {
            message.truncate(message.floor_char_boundary(LONGEST_MESSAGE_BYTES - '…'.len_utf8()));
            message.push('…');
        }
        Self { reason: reason.to_owned(), message }
    }

    pub fn invalid_spec(message: impl Display) -> Self {
        Self::new(not_applied::INVALID_SPEC, message)
    }

    /// From a worker, which may be of any release, so its reason may not be fit for a condition or a label.
    pub fn reported(reason: &str, message: &str) -> Self {
        let is_word = (1..=64).contains(&reason.len()) && reason.bytes().all(|c| c.is_ascii_alphanumeric());
        Self::new(if is_word { reason } else { "WorkerProblem" }, message)
    }
}
