//! A record to send, with what the test expects to become of it.

use std::collections::HashMap;
use std::sync::Arc;

/// How every numbered value begins. The auditor finds a record by the number that follows.
pub(crate) const NUMBER_PREFIX: &[u8] = b"{\"n\":";

#[derive(Clone, Debug)]
pub(crate) enum Value {
    /// The fields that follow the number.
    Numbered(String),
    Raw(Vec<u8>),
    Null,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Stored,
    DeadLetter,
    LeftOut,
}

#[derive(Clone, Debug)]
pub struct Record {
    pub(crate) value: Value,
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) headers: Vec<(String, Option<Vec<u8>>)>,
    pub(crate) partition: Option<i32>,
    pub(crate) timestamp_ms: Option<i64>,
    pub(crate) fate: Fate,
    pub(crate) folder: Option<Arc<str>>,
    pub(crate) stored_as: Option<Vec<u8>>,
}

impl Record {
    fn new(value: Value) -> Self {
        Self {
            value,
            key: None,
            headers: Vec::new(),
            partition: None,
            timestamp_ms: None,
            fate: Fate::Stored,
            folder: None,
            stored_as: None,
        }
    }

    /// `{"n":7}`, where the number counts the records sent to the topic.
    pub fn numbered() -> Self {
        Self::with_fields(String::new())
    }

    /// `{"n":7,<fields>}`.
    pub fn with_fields(fields: impl Into<String>) -> Self {
        Self::new(Value::Numbered(fields.into()))
    }

    /// Exactly these bytes. The auditor knows them by content, so no two that are stored may be equal.
    pub fn raw(value: impl Into<Vec<u8>>) -> Self {
        Self::new(Value::Raw(value.into()))
    }

    pub fn tombstone() -> Self {
        Self::new(Value::Null).left_out()
    }

    pub fn key(mut self, key: impl Into<Vec<u8>>) -> Self {
        self.key = Some(key.into());
        self
    }

    pub fn header(mut self, key: &str, value: Option<&[u8]>) -> Self {
        self.headers.push((key.to_owned(), value.map(<[u8]>::to_vec)));
        self
    }

    /// Without this, records go to the partitions in turn.
    pub fn partition(mut self, partition: i32) -> Self {
        self.partition = Some(partition);
        self
    }

    pub fn timestamp_ms(mut self, timestamp_ms: i64) -> Self {
        self.timestamp_ms = Some(timestamp_ms);
        self
    }

    /// Expects it in this folder under `<prefix>/<topic>/`. Without this, only a sink's default folder is checked.
    pub fn in_folder(mut self, folder: impl Into<Arc<str>>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// Expects these bytes in the bucket in place of the value.
    pub fn stored_as(mut self, row: impl Into<Vec<u8>>) -> Self {
        self.stored_as = Some(row.into());
        self
    }

    /// Expects it among the dead letters, and in no data object.
    pub fn dead_letter(mut self) -> Self {
        self.fate = Fate::DeadLetter;
        self
    }

    /// Expects it nowhere in the bucket.
    pub fn left_out(mut self) -> Self {
        self.fate = Fate::LeftOut;
        self
    }
}

/// What the auditor needs to know of one record.
#[derive(Debug)]
pub(crate) struct Sent {
    pub partition: i32,
    /// `None` until the broker has said.
    pub offset: Option<i64>,
    /// When the broker said so.
    pub acknowledged_ms: Option<i64>,
    pub checksum: u32,
    pub fate: Fate,
    pub folder: Option<Arc<str>>,
}

/// Everything sent to a topic, by number.
#[derive(Debug, Default)]
pub(crate) struct Journal {
    pub sent: Vec<Sent>,
    /// The numbers of the rows that do not carry their own.
    pub by_content: HashMap<Vec<u8>, usize>,
}

impl Journal {
    pub fn add_raw(&mut self, row: &[u8], sent: Sent) {
        if sent.fate == Fate::Stored {
            let earlier = self.by_content.insert(row.to_vec(), self.sent.len());
            assert!(earlier.is_none(), "two records are both {:?}", String::from_utf8_lossy(row));
        }
        self.sent.push(sent);
    }

    pub fn number_of(&self, row: &[u8]) -> Option<usize> {
        if !self.by_content.is_empty()
            && let Some(number) = self.by_content.get(row)
        {
            return Some(*number);
        }
        let mut number = 0_usize;
        for byte in row.strip_prefix(NUMBER_PREFIX)? {
            match byte {
                b'0'..=b'9' => number = number.checked_mul(10)?.checked_add(usize::from(byte - b'0'))?,
                _ => break,
            }
        }
        (number < self.sent.len()).then_some(number)
    }
}
