//! Kafka records, copied once out of the client's buffers into flat chunks.

/// One record, borrowed from a [`Chunk`] or from whatever it is being copied out of.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Record<'a> {
    pub offset: i64,
    pub timestamp_ms: Option<i64>,
    pub key: Option<&'a [u8]>,
    /// `None` is a tombstone; zero bytes is not.
    pub value: Option<&'a [u8]>,
    pub headers: Headers<'a>,
}

impl Record<'_> {
    /// The bytes of key, value and headers.
    #[inline]
    pub fn size(&self) -> usize {
        self.key.map_or(0, <[u8]>::len) + self.value.map_or(0, <[u8]>::len) + self.headers.0.len()
    }
}

/// A record's headers in their order, duplicates and null values included.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Headers<'a>(&'a [u8]);

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], Option<&'a [u8]>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        Some((take_field(&mut self.0)??, take_field(&mut self.0)?))
    }
}

impl<'a> Headers<'a> {
    pub const NONE: Self = Self(&[]);

    /// That of the last header of this name, unless it is null.
    #[inline]
    pub fn last_value(self, name: &str) -> Option<&'a [u8]> {
        self.filter(|(key, _)| *key == name.as_bytes()).last()?.1
    }
}

/// Reusable storage from which [`Headers`] are borrowed.
#[derive(Clone, Debug, Default)]
pub struct HeaderList(Vec<u8>);

impl HeaderList {
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn push(&mut self, name: &[u8], value: Option<&[u8]>) {
        put_field(&mut self.0, Some(name));
        put_field(&mut self.0, value);
    }

    pub fn memory_bytes(&self) -> usize {
        self.0.capacity()
    }

    #[inline]
    pub fn headers(&self) -> Headers<'_> {
        Headers(&self.0)
    }
}

/// Records of one partition in offset order, in one allocation.
#[derive(Clone, Debug, Default)]
pub struct Chunk {
    bytes: Vec<u8>,
    /// Where the first record that has not been consumed begins.
    cursor: usize,
    pushed_records: usize,
    /// That of the Kafka leader that wrote all of its records, if it is known.
    pub leader_epoch: Option<i32>,
}

const NULL_LENGTH: u32 = u32::MAX;
const NO_TIMESTAMP: i64 = i64::MIN;

impl Chunk {
    /// What a record takes in a chunk beyond [`Record::size`].
    pub const RECORD_OVERHEAD: usize = 2 * size_of::<i64>() + 3 * size_of::<u32>();

    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    #[inline]
    pub fn push(&mut self, record: &Record<'_>) {
        self.pushed_records += 1;
        self.bytes.extend_from_slice(&record.offset.to_le_bytes());
        self.bytes.extend_from_slice(&record.timestamp_ms.unwrap_or(NO_TIMESTAMP).to_le_bytes());
        put_field(&mut self.bytes, record.key);
        put_field(&mut self.bytes, record.value);
        put_field(&mut self.bytes, Some(record.headers.0));
    }

    /// Whether the record would fit without a new allocation.
    #[inline]
    pub fn has_room_for(&self, record: &Record<'_>) -> bool {
        self.bytes.len() + record.size() + Self::RECORD_OVERHEAD <= self.bytes.capacity()
    }

    pub fn shrink_to_fit(&mut self) {
        self.bytes.shrink_to_fit();
    }

    #[inline]
    pub fn records(&self) -> Records<'_> {
        Records(&self.bytes[self.cursor..])
    }

    /// Forgets all but the last `bytes`, a figure from [`Records::remaining_bytes`].
    #[inline]
    pub fn keep_last(&mut self, bytes: usize) {
        self.cursor = self.bytes.len() - bytes;
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.cursor == self.bytes.len()
    }

    #[inline]
    pub fn pushed_records(&self) -> usize {
        self.pushed_records
    }

    /// The sum of [`Record::size`].
    #[inline]
    pub fn pushed_bytes(&self) -> usize {
        self.bytes.len() - self.pushed_records * Self::RECORD_OVERHEAD
    }

    #[inline]
    pub fn memory_bytes(&self) -> usize {
        self.bytes.capacity()
    }
}

#[derive(Clone, Debug)]
pub struct Records<'a>(&'a [u8]);

impl Records<'_> {
    #[inline]
    pub fn remaining_bytes(&self) -> usize {
        self.0.len()
    }

    /// Brings the next bytes into this core's cache. Stepping through records that are not there waits for each in turn.
    pub fn prefetch(&self, bytes: usize) {
        const CACHE_LINE_BYTES: usize = 64;
        let lines = self.0[..bytes.min(self.0.len())].chunks_exact(CACHE_LINE_BYTES);
        std::hint::black_box(lines.fold(0, |sum, line| sum ^ line[0]));
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        let offset = i64::from_le_bytes(take(&mut self.0)?);
        let timestamp_ms = Some(i64::from_le_bytes(take(&mut self.0)?)).filter(|&ms| ms != NO_TIMESTAMP);
        let key = take_field(&mut self.0)?;
        let value = take_field(&mut self.0)?;
        let headers = Headers(take_field(&mut self.0)??);
        Some(Record { offset, timestamp_ms, key, value, headers })
    }
}

// Kafka's lengths are 31-bit, so they fit and never collide with `NULL_LENGTH`.
#[inline]
fn put_field(out: &mut Vec<u8>, field: Option<&[u8]>) {
    out.extend_from_slice(&field.map_or(NULL_LENGTH, |bytes| bytes.len() as u32).to_le_bytes());
    if let Some(bytes) = field {
        out.extend_from_slice(bytes);
    }
}

#[inline]
fn take<const N: usize>(input: &mut &[u8]) -> Option<[u8; N]> {
    let (head, rest) = input.split_first_chunk()?;
    *input = rest;
    Some(*head)
}

#[inline]
fn take_field<'a>(input: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match u32::from_le_bytes(take(input)?) {
        NULL_LENGTH => Some(None),
        length => input.split_off(..length as usize).map(Some),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chunk_keeps_null_apart_from_empty_and_headers_in_order() {
        let mut list = HeaderList::default();
        list.push(b"a", Some(b""));
        list.push(b"a", None);
        let records = [
            Record { offset: 3, timestamp_ms: Some(-5), key: Some(b""), value: None, headers: list.headers() },
            Record { offset: 40, value: Some(b""), ..Record::default() },
        ];
        let mut chunk = Chunk::default();
        records.iter().for_each(|record| chunk.push(record));

        assert_eq!(chunk.records().collect::<Vec<_>>(), records);
        assert_eq!(records[0].headers.collect::<Vec<_>>(), [(&b"a"[..], Some(&b""[..])), (&b"a"[..], None)]);

        let mut rest = chunk.records();
        rest.next();
        chunk.keep_last(rest.remaining_bytes());
        assert_eq!(chunk.records().collect::<Vec<_>>(), records[1..]);
    }
}
