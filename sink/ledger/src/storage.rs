//! How the ledger's files are named, written and read.

use std::fmt;
use std::ops::RangeInclusive;

use bytes::Bytes;
use s3sink_api::report::Reason;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::ids::{LedgerName, TopicId};

pub const FORMAT_VERSION: u32 = 1;
/// Of the entries of a topic's ledger, and of the topic file of a topic that began with one.
pub const TOPIC_VERSION: u32 = 2;
/// A batch closes before its entry could reach this size, so a larger one is not ours.
pub const MAX_ENTRY_BYTES: usize = 32 << 20;
/// Entry names count down from here, so that the newest sorts first.
pub(crate) const LAST_NUMBER: u64 = 9_999_999_999_999_999;

/// The folder of a ledger's entries, with its trailing slash.
pub fn folder(state_prefix: &str, ledger: &LedgerName, id: &TopicId) -> String {
    format!("{state_prefix}/{}/{id}/{}/", ledger.topic, ledger.last_folder())
}

pub fn entry_name(number: u64) -> String {
    format!("{:016}.json", LAST_NUMBER.saturating_sub(number))
}

/// `None` for a key that does not end in an entry's name.
pub fn entry_number(key: &str) -> Option<u64> {
    let digits = key.strip_suffix(".json")?.rsplit(['/', '.']).next()?;
    let number = LAST_NUMBER.checked_sub(digits.parse().ok()?)?;
    key.ends_with(&entry_name(number)).then_some(number)
}

/// `about_bytes` saves a large file from growing by doubling.
pub fn to_bytes(file: &impl Serialize, about_bytes: usize) -> Bytes {
    let mut bytes = Vec::with_capacity(about_bytes + 512);
    serde_json::to_writer(&mut bytes, file).expect("text and numbers can be written to memory");
    bytes.shrink_to_fit();
    bytes.into()
}

pub(crate) fn parse_versioned<T: DeserializeOwned>(
    key: &str,
    bytes: &[u8],
    versions: RangeInclusive<u32>,
) -> Result<T, Fault> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let Versioned { version } = serde_json::from_slice(bytes).map_err(|error| unreadable(key, error))?;
    if !versions.contains(&version) {
        let message =
            format!("{key} has format version {version}, from a newer s3sink; run that release or a later one");
        return Err(Fault::new(Reason::UnreadableLedger, message));
    }
    serde_json::from_slice(bytes).map_err(|error| unreadable(key, error))
}

pub(crate) fn check_number(key: &str, number: u64) -> Result<(), Fault> {
    if key.ends_with(&entry_name(number)) && number < LAST_NUMBER {
        Ok(())
    } else {
        Err(unreadable(key, format!("it says that it is number {number}")))
    }
}

pub fn unreadable(key: &str, cause: impl fmt::Display) -> Fault {
    let message = format!(
        "{key} is not a ledger file that this release can read: {cause}; restore it, or move it out of the ledger if s3sink did not write it"
    );
    Fault::new(Reason::UnreadableLedger, message)
}
