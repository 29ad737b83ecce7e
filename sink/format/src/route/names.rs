//! Object keys, and the limits that stores put on them.

use s3sink_api::layout::{Folder, Layout};

const MAX_KEY_BYTES: usize = 1024;
/// S3 has no such limit, but stores that keep objects in files do.
pub const MAX_SEGMENT_BYTES: usize = 255;
/// What marks the objects of a re-created topic.
const MAX_ID_SUFFIX_BYTES: usize = 9;

pub struct ObjectNames {
    prefix: String,
    /// If not, a segment places the topic's folder.
    is_topic_first: bool,
    delimiter: String,
    offset_digits: usize,
    extension_bytes: usize,
}

impl ObjectNames {
    pub fn new(layout: &Layout, extension: &str) -> Self {
        Self {
            prefix: layout.table.as_ref().map_or(&layout.prefix, |table| &table.location).clone(),
            is_topic_first: layout.table.is_none()
                && !layout.folders.iter().any(|folder| matches!(folder, Folder::Topic { .. })),
            delimiter: layout.file_delimiter.clone(),
            offset_digits: layout.offset_digits.map_or(10, |digits| digits as usize),
            extension_bytes: extension.len(),
        }
    }

    /// A key up to the end of its offset.
    pub fn stem(&self, topic: &str, partition: i32, folder: &str, first_offset: i64) -> String {
        self.folder_key(&[if self.is_topic_first { topic } else { "" }, folder])
            + &self.file_stem(topic, partition, first_offset)
    }

    /// The prefix and these folders, each with its slash.
    pub fn folder_key(&self, folders: &[&str]) -> String {
        let names = [&*self.prefix].into_iter().chain(folders.iter().copied()).filter(|name| !name.is_empty());
        names.flat_map(|name| [name, "/"]).collect()
    }

    fn file_stem(&self, topic: &str, partition: i32, first_offset: i64) -> String {
        format!("{topic}{0}{partition}{0}{first_offset:01$}", self.delimiter, self.offset_digits)
    }

    /// What the longest name of this partition's objects leaves for folders.
    pub fn room(&self, topic: &str, partition: i32) -> Room {
        let ending = MAX_ID_SUFFIX_BYTES + self.extension_bytes;
        let name_fits = self.file_stem(topic, partition, i64::MAX).len() + ending <= MAX_SEGMENT_BYTES;
        let taken = self.stem(topic, partition, "", i64::MAX).len() + ending + "/".len();
        Room { folder_bytes: MAX_KEY_BYTES.checked_sub(taken).filter(|_| name_fits) }
    }
}

#[derive(Clone, Copy)]
pub struct Room {
    folder_bytes: Option<usize>,
}

impl Room {
    #[inline]
    pub fn check(self, folder: &str) -> Result<(), String> {
        match self.folder_bytes {
            Some(room) if folder.len() <= room => Ok(()),
            Some(room) => Err(format!(
                "the record's folders take {} bytes, but only {room} fit in an object key of {MAX_KEY_BYTES}",
                folder.len()
            )),
            None => Err(format!(
                "the topic's name is too long for a file name of {MAX_SEGMENT_BYTES} bytes in a key of {MAX_KEY_BYTES}"
            )),
        }
    }
}
