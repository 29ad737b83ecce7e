//! One column of one row group: values go in, and compressed pages build up.

use std::io;

use bytes::Bytes;
use parquet::basic::{CompressionCodec, Encoding, Type};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::dictionary::Dictionary;
use super::rle::Rle;
use super::statistics::Bounds;
use crate::compression::{self, Codec, GZIP_HEADER, exact_bytes};

/// For a page of values and for a dictionary, as in other writers.
const PAGE_BYTES: usize = 1 << 20;
const PAGE_VALUES: u32 = 1 << 16;
/// Pages end between rows, unless one row alone has this many values, or a value is larger than a page.
const MAX_PAGE_VALUES: u32 = 1 << 19;
const PAGE_HEADER_BYTES: usize = 24;
/// Any value takes about as long as compressing this many bytes.
const VALUE_EFFORT_BYTES: usize = 8;

/// Dremel's levels of one value.
#[derive(Clone, Copy, Default)]
pub struct Levels {
    pub repetition: u8,
    pub definition: u8,
}

impl Levels {
    pub fn deeper(self) -> Self {
        Self { definition: self.definition + 1, ..self }
    }
}

pub struct Column {
    descriptor: ColumnDescPtr,
    codec: Codec,
    has_lengths: bool,
    /// While there is one, values move on from `plain` to `indexes`. That is far quicker for many than for each alone.
    dictionary: Option<Dictionary>,
    indexes: Vec<u32>,
    plain: Vec<u8>,
    repetitions: Rle,
    definitions: Rle,
    /// In the open page, nulls included.
    page_values: u32,
    dictionary_page: Option<Bytes>,
    pages: Vec<Bytes>,
    values: i64,
    uncompressed_bytes: usize,
    pub bounds: Bounds,
}

impl Column {
    pub fn new(descriptor: ColumnDescPtr, codec: Codec) -> Self {
        let has_lengths = descriptor.physical_type() == Type::BYTE_ARRAY;
        let value_bytes = match descriptor.physical_type() {
            Type::INT32 | Type::FLOAT => Some(4),
            Type::INT64 | Type::DOUBLE => Some(8),
            _ => (!has_lengths).then(|| descriptor.type_length() as usize),
        };
        Self {
            codec,
            has_lengths,
            dictionary: (descriptor.physical_type() != Type::BOOLEAN).then(|| Dictionary::new(value_bytes)),
            indexes: Vec::new(),
            plain: Vec::new(),
            repetitions: Rle::new(descriptor.max_rep_level() as u32),
            definitions: Rle::new(descriptor.max_def_level() as u32),
            page_values: 0,
            dictionary_page: None,
            pages: Vec::new(),
            values: 0,
            uncompressed_bytes: 0,
            bounds: Bounds::default(),
            descriptor,
        }
    }

    /// Takes a boolean as a byte, or bytes with no length.
    #[inline]
    pub fn push(&mut self, value: &[u8], levels: Levels) -> io::Result<()> {
        if value.len() >= PAGE_BYTES {
            self.prepare_for_large(value)?;
        }
        if self.has_lengths {
            self.plain.extend_from_slice(&(value.len() as u32).to_le_bytes());
        }
        self.plain.extend_from_slice(value);
        // One row can repeat an enum's long symbol many times.
        if self.dictionary.is_some() && self.plain.len() >= super::STRIDE_BYTES {
            self.look_up_values();
        }
        self.push_levels(levels)
    }

    /// Takes a number in little-endian order.
    #[inline(always)]
    pub fn push_number<const N: usize>(&mut self, bytes: [u8; N], levels: Levels) -> io::Result<()> {
        self.plain.extend_from_slice(&bytes);
        self.push_levels(levels)
    }

    #[inline]
    pub fn push_null(&mut self, levels: Levels) -> io::Result<()> {
        self.bounds.nulls += 1;
        self.push_levels(levels)
    }

    #[inline]
    fn push_levels(&mut self, levels: Levels) -> io::Result<()> {
        self.repetitions.push(levels.repetition.into());
        self.definitions.push(levels.definition.into());
        self.page_values += 1;
        if self.page_values < MAX_PAGE_VALUES { Ok(()) } else { self.end_full_page() }
    }

    pub fn working_bytes(&self) -> usize {
        let levels = self.repetitions.memory_bytes() + self.definitions.memory_bytes();
        let dictionary = self.dictionary.as_ref().map_or(0, Dictionary::memory_bytes);
        levels + dictionary + self.indexes.capacity() * size_of::<u32>() + self.plain.capacity()
    }

    /// About in proportion to the time that its values have taken.
    pub fn effort(&self) -> usize {
        let dictionary_bytes = self.dictionary.as_ref().map_or(0, |dictionary| dictionary.page().len());
        let values = self.values as usize + self.page_values as usize;
        values * VALUE_EFFORT_BYTES + self.uncompressed_bytes + self.plain.len() + dictionary_bytes
    }

    pub fn end_full_page(&mut self) -> io::Result<()> {
        self.look_up_values();
        if self.dictionary.as_ref().is_some_and(|dictionary| dictionary.page().len() >= PAGE_BYTES) {
            self.end_dictionary()
        } else if self.page_values >= PAGE_VALUES || self.plain.len() >= PAGE_BYTES - super::STRIDE_BYTES {
            self.end_page()
        } else {
            Ok(())
        }
    }

    /// Frees the larger of the open page and the dictionary.
    pub fn release(&mut self) -> io::Result<()> {
        let dictionary_bytes = self.dictionary.as_ref().map_or(0, Dictionary::memory_bytes);
        if 2 * dictionary_bytes > self.working_bytes() { self.end_dictionary() } else { self.end_page() }
    }

    /// Appends the chunk's pages, which will lie at this position in the file.
    pub fn finish(mut self, position: i64, out: &mut Vec<Bytes>) -> io::Result<ColumnChunkMetaData> {
        self.end_dictionary()?;
        let dictionary_bytes = self.dictionary_page.as_ref().map_or(0, Bytes::len);
        let mut encodings = vec![Encoding::PLAIN, Encoding::RLE];
        encodings.extend(self.dictionary_page.is_some().then_some(Encoding::RLE_DICTIONARY));
        let codec = match self.codec {
            Codec::None => CompressionCodec::UNCOMPRESSED,
            Codec::Deflate { .. } => CompressionCodec::GZIP,
            Codec::Snappy => CompressionCodec::SNAPPY,
            Codec::Zstd { .. } => CompressionCodec::ZSTD,
        };
        let chunk = ColumnChunkMetaData::builder(self.descriptor.clone())
            .set_encodings(encodings)
            .set_compression_codec(codec)
            .set_num_values(self.values)
            .set_total_compressed_size((dictionary_bytes + self.pages.iter().map(Bytes::len).sum::<usize>()) as i64)
            .set_total_uncompressed_size(self.uncompressed_bytes as i64)
            .set_dictionary_page_offset(self.dictionary_page.is_some().then_some(position))
            .set_data_page_offset(position + dictionary_bytes as i64)
            .set_statistics(self.bounds.statistics(&self.descriptor));
        out.extend(self.dictionary_page.into_iter().chain(self.pages));
        Ok(chunk.build()?)
    }

    /// Sees to it that a large value is copied only once before it is compressed.
    #[cold]
    fn prepare_for_large(&mut self, value: &[u8]) -> io::Result<()> {
        self.look_up_values();
        if self.indexes.is_empty() && self.pages.is_empty() {
            self.dictionary = None;
        } else if self.dictionary.is_some() {
            self.end_dictionary()?;
        }
        self.plain.reserve_exact(value.len() + super::STRIDE_BYTES);
        Ok(())
    }

    fn look_up_values(&mut self) {
        if let Some(dictionary) = &mut self.dictionary {
            dictionary.look_up(&self.plain, &mut self.indexes);
            self.plain.clear();
            self.plain.shrink_to(super::STRIDE_BYTES);
        }
    }

    /// Ends the open page, and goes on without a dictionary.
    pub fn end_dictionary(&mut self) -> io::Result<()> {
        self.end_page()?;
        let Some(dictionary) = self.dictionary.take() else { return Ok(()) };
        self.bounds.include(&self.descriptor, dictionary.page());
        let num_values = dictionary.len() as u32;
        let page = |buf| Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
        self.dictionary_page = Some(self.compress(dictionary.into_page(), page)?);
        Ok(())
    }

    /// Drops a dictionary that is larger than the first page's values would be without it.
    fn drop_useless_dictionary(&mut self) {
        let indexes = &self.indexes;
        let is_useless = |dictionary: &mut Dictionary| {
            let plain_bytes: usize = indexes.iter().map(|&index| dictionary.plain(index).len()).sum();
            let index_bytes = indexes.len() * Rle::new(dictionary.len() as u32).width() as usize / 8;
            dictionary.page().len() + PAGE_HEADER_BYTES + index_bytes >= plain_bytes
        };
        if let Some(dictionary) = self.dictionary.take_if(|dictionary| self.pages.is_empty() && is_useless(dictionary))
        {
            for index in std::mem::take(&mut self.indexes) {
                self.plain.extend_from_slice(dictionary.plain(index));
            }
        }
    }

    fn end_page(&mut self) -> io::Result<()> {
        if self.page_values == 0 {
            return Ok(());
        }
        self.look_up_values();
        self.drop_useless_dictionary();
        let mut body = Vec::new();
        for levels in [&mut self.repetitions, &mut self.definitions] {
            let encoded = levels.take();
            if levels.width() > 0 {
                body.extend((encoded.len() as u32).to_le_bytes());
                body.extend(encoded);
            }
        }
        let encoding = self.take_values(&mut body);
        let num_values = std::mem::take(&mut self.page_values);
        let page = self.compress(body, |buf| Page::DataPage {
            buf,
            num_values,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        self.pages.push(page);
        self.values += i64::from(num_values);
        Ok(())
    }

    fn take_values(&mut self, body: &mut Vec<u8>) -> Encoding {
        let mut plain = std::mem::take(&mut self.plain);
        if let Some(dictionary) = &self.dictionary {
            let mut indexes = Rle::new(dictionary.len().max(2) as u32 - 1);
            std::mem::take(&mut self.indexes).into_iter().for_each(|index| indexes.push(index));
            body.push(indexes.width() as u8);
            body.extend(indexes.take());
            return Encoding::RLE_DICTIONARY;
        }
        self.bounds.include(&self.descriptor, &plain);
        if self.descriptor.physical_type() == Type::BOOLEAN {
            body.extend(plain.chunks(8).map(|bits| bits.iter().rfold(0, |byte, bit| byte << 1 | bit)));
        } else {
            // The levels join the values, which may be far larger.
            plain.reserve_exact(body.len());
            plain.splice(..0, body.iter().copied());
            *body = plain;
        }
        Encoding::PLAIN
    }

    /// A page as it lies in the file, header first.
    fn compress(&mut self, body: Vec<u8>, page: impl FnOnce(Bytes) -> Page) -> io::Result<Bytes> {
        let compressed = exact_bytes(|out| match self.codec {
            Codec::None => io::Write::write_all(out, &body),
            Codec::Snappy => compression::snappy(&body, out),
            Codec::Zstd { level } => compression::zstd(level, &body, out),
            Codec::Deflate { level } => {
                out.extend(GZIP_HEADER);
                compression::deflate(level, &body, out)?;
                compression::push_gzip_end(crc32fast::hash(&body), body.len() as u64, out);
                Ok(())
            }
        })?;
        let body_bytes = body.len();
        drop(body);
        exact_bytes(|out| {
            let mut sink = TrackedWrite::new(out);
            let written =
                SerializedPageWriter::new(&mut sink).write_page(CompressedPage::new(page(compressed), body_bytes))?;
            self.uncompressed_bytes += written.uncompressed_size;
            io::Write::flush(&mut sink)
        })
    }
}
