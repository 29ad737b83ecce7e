//! Turning a batch's objects into request bodies.

use bytes::Bytes;
use s3sink_ledger::Fault;

use super::Buffer;
use super::object::spool_fault;

/// What ending an object may add beside its rows and its schema.
const ENDING_BYTES: usize = 512;
/// The objects that are ended at once have at most so many pieces for each thread.
const PIECES_ENDED_PER_THREAD: usize = 2;

pub struct Upload {
    /// The object's index in its batch.
    pub object: u32,
    pub key: String,
    pub kind: UploadKind,
    pub body: Vec<Bytes>,
}

#[derive(Clone, Copy)]
pub enum UploadKind {
    Whole,
    Part {
        number: u32,
        is_last: bool,
    },
    /// Every part has left already; there is no body.
    End,
}

impl Upload {
    pub fn body_bytes(&self) -> usize {
        self.body.iter().map(Bytes::len).sum()
    }
}

impl Buffer {
    pub fn uploads(
        &mut self,
        publish: bool,
        mut most_bytes: usize,
        most_requests: usize,
        threads: usize,
    ) -> Result<Vec<Upload>, Fault> {
        let part_bytes = self.config.limits.part_bytes;
        let mut uploads = Vec::new();
        if publish {
            self.join_all_blocks()?;
        }
        while uploads.len() < most_requests {
            let next = if publish {
                Some(self.published).filter(|&index| index < self.objects.len())
            } else {
                self.full_parts.front().map(|&index| index as usize)
            };
            let Some(index) = next else { break };
            if publish && !self.objects[index].is_ended() {
                self.end_objects(index, most_requests - uploads.len(), threads)?;
            }
            let length = self.objects[index].waiting_bytes().min(part_bytes);
            if length > most_bytes && !uploads.is_empty() {
                break;
            }
            most_bytes = most_bytes.saturating_sub(length);
            uploads.push(self.next_upload(index, length, publish)?);
        }
        Ok(uploads)
    }

    /// Writes the last block of the object at `first`. With several threads, small objects after it are ended too.
    fn end_objects(&mut self, first: usize, most_objects: usize, threads: usize) -> Result<(), Fault> {
        let mut room_bytes =
            if threads > 1 { PIECES_ENDED_PER_THREAD * threads * self.config.limits.piece_bytes } else { 0 };
        let fitting = self.objects[first..].iter().take(most_objects).map_while(|object| {
            let schema_bytes = self.file_types[object.file_type as usize].memory_bytes();
            room_bytes = room_bytes.checked_sub(object.rows.total_bytes() + schema_bytes + ENDING_BYTES)?;
            Some(())
        });
        let count = fitting.count().max(1);
        let shares: Vec<_> = (first..first + count).map(|index| (index, (threads / count).max(1))).collect();
        self.encode(&shares, threads, true)
    }

    fn next_upload(&mut self, index: usize, length: usize, publish: bool) -> Result<Upload, Fault> {
        let is_last = publish && length == self.objects[index].waiting_bytes();
        let (kind, body) = self.change(index, |object, segment| {
            let encoded = object.encoded.as_mut().expect("an object is encoded before it is uploaded");
            let body = encoded.blocks.take(length, segment).map_err(|error| spool_fault(&error))?;
            encoded.parts_sent += 1;
            let kind = match encoded.parts_sent {
                1 if is_last => UploadKind::Whole,
                _ if length == 0 => UploadKind::End,
                number => UploadKind::Part { number, is_last },
            };
            if is_last {
                object.encoded = None;
            }
            Ok::<_, Fault>((kind, body))
        })?;
        if is_last {
            self.published += 1;
        } else if !publish && self.objects[index].waiting_bytes() < self.config.limits.part_bytes {
            self.full_parts.pop_front();
        }
        Ok(Upload { object: index as u32, key: self.key(&self.objects[index]), kind, body })
    }
}
