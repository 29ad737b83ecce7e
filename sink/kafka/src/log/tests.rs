//! The fixtures were written by the `MemoryRecordsBuilder` of Kafka 3.9's Java client. Each has two batches, at the offsets
//! 100 and 110, and the second has the broker's time.

use std::io::Write;

use s3sink_engine::limits::MIB;
use s3sink_testkit::fuzz;

use super::*;

type Seen = (i64, Option<i64>, Option<Vec<u8>>, Option<Vec<u8>>, usize);

fn fixtures() -> Vec<(u8, String, Vec<u8>)> {
    let codecs = |format| ["none", "gzip", "snappy", "lz4"].into_iter().chain((format == 2).then_some("zstd"));
    let read = |format, codec| {
        let path = format!("{}/../../tests/fixtures/kafka-batches/v{format}-{codec}.log", env!("CARGO_MANIFEST_DIR"));
        (format, format!("v{format}-{codec}"), std::fs::read(path).unwrap())
    };
    (0..=2).flat_map(|format| codecs(format).map(move |codec| read(format, codec))).collect()
}

fn walker() -> Walker {
    Walker::new(MemoryLimit(128 * MIB))
}

/// As a reader does it, from offset 0.
fn read(walker: &mut Walker, bytes: &[u8], mut aborted: Aborted) -> (Vec<Seen>, Option<Halt>) {
    let (extent, mut seen) = (Extent::of(bytes, 0), Vec::new());
    let mut rest = &bytes[..extent.bytes];
    while let Some(batch) = Batch::first_of(rest).unwrap() {
        let outcome = walker.walk(batch, &mut aborted, true, |record| {
            let (key, value) = (record.key.map(Vec::from), record.value.map(Vec::from));
            seen.push((record.offset, record.timestamp_ms, key, value, record.headers.count()));
            Ok(())
        });
        if outcome.is_err() {
            return (seen, outcome.err());
        }
        rest = &rest[batch.size()..];
    }
    (seen, extent.damage)
}

fn offsets(bytes: &[u8], aborted: &[(i64, i64)]) -> Result<Vec<i64>, Halt> {
    let (seen, halt) = read(&mut walker(), bytes, Aborted::new(aborted.into()));
    halt.map_or_else(|| Ok(seen.iter().map(|record| record.0).collect()), Err)
}

fn varint(number: i64, out: &mut Vec<u8>) {
    prost::encoding::encode_varint(((number << 1) ^ (number >> 63)) as u64, out);
}

fn record(delta: i64, key: &[u8], value: &[u8]) -> Vec<u8> {
    let (mut body, mut record) = (vec![0, 0], Vec::new());
    varint(delta, &mut body);
    for field in [key, value] {
        varint(field.len() as i64, &mut body);
        body.extend(field);
    }
    body.push(0);
    varint(body.len() as i64, &mut record);
    [record, body].concat()
}

fn batch(offset: i64, attributes: u8, producer: i64, count: i32, body: &[u8]) -> Vec<u8> {
    let mut bytes = [&[0; HEADER_BYTES][..], body].concat();
    bytes[..8].copy_from_slice(&offset.to_be_bytes());
    bytes[8..12].copy_from_slice(&((HEADER_BYTES - PREFIX_BYTES + body.len()) as i32).to_be_bytes());
    (bytes[MAGIC_AT], bytes[22]) = (2, attributes);
    bytes[23..27].copy_from_slice(&(count.max(1) - 1).to_be_bytes());
    bytes[43..51].copy_from_slice(&producer.to_be_bytes());
    bytes[57..61].copy_from_slice(&count.to_be_bytes());
    seal(&mut bytes);
    bytes
}

/// Gives each batch the right checksum, so that the damage behind it is reached.
fn seal(mut bytes: &mut [u8]) {
    while let Ok(Some(batch)) = Batch::first_of(bytes) {
        let (at, checksum) = match batch.is_legacy() {
            true => (12, crc32fast::hash(&batch.0[MAGIC_AT..])),
            false => (17, crc_fast::checksum(crc_fast::CrcAlgorithm::Crc32Iscsi, &batch.0[21..]) as u32),
        };
        let size = batch.size();
        bytes[at..at + 4].copy_from_slice(&checksum.to_be_bytes());
        bytes = &mut bytes[size..];
    }
}

#[test]
fn every_format_and_codec_of_the_java_client_is_read() {
    for (format, name, bytes) in fixtures() {
        let expected = [100, 110].into_iter().flat_map(|base| {
            let time = |created_ms| (format > 0).then_some(if base == 100 { created_ms } else { 5_000 });
            [
                (
                    base,
                    time(2_000),
                    Some(b"key".into()),
                    Some(b"value value value".into()),
                    2 * usize::from(format == 2),
                ),
                (base + 1, time(1_000), None, Some(Vec::new()), 0),
                (base + 4, time(3_000), Some(Vec::new()), None, 0),
            ]
        });
        assert_eq!(read(&mut walker(), &bytes, Aborted::default()), (expected.collect(), None), "{name}");
        let whole =
            Extent { bytes: bytes.len(), next_offset: 115, leader_epoch: (format == 2).then_some(7), damage: None };
        assert_eq!(Extent::of(&bytes, 101), whole, "{name}");
    }
}

#[test]
fn a_response_that_is_cut_off_anywhere_gives_its_whole_batches() {
    for (_, name, bytes) in fixtures() {
        let all = offsets(&bytes, &[]).unwrap();
        for length in 0..bytes.len() {
            let (some, next_offset) =
                (offsets(&bytes[..length], &[]).unwrap(), Extent::of(&bytes[..length], 0).next_offset);
            assert!(all.iter().filter(|&&offset| offset < next_offset).eq(&some), "{name} at {length}");
        }
    }
}

#[test]
fn no_flipped_bit_behind_a_checksum_goes_unnoticed() {
    for (format, name, bytes) in fixtures() {
        let size = Batch::first_of(&bytes).unwrap().unwrap().size();
        for bit in 8 * if format == 2 { MAGIC_AT } else { PREFIX_BYTES }..8 * size {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            let (seen, halt) = read(&mut walker(), &flipped, Aborted::default());
            assert!(seen.is_empty() && matches!(halt, Some(Halt::Damaged(_))), "{name}, bit {bit}: {seen:?}");
        }
    }
}

#[test]
fn fuzzed_batches_give_rising_offsets_and_all_of_their_records_or_else_a_cause() {
    let seeds: Vec<_> = fixtures().into_iter().map(|(.., bytes)| bytes).collect();
    let (mut walker, mut whole, mut halted) = (walker(), 0, 0);
    fuzz::run(&seeds, |bytes| {
        let mut bytes = bytes.to_vec();
        seal(&mut bytes);
        let (seen, halt) = read(&mut walker, &bytes, Aborted::default());
        let first = Batch::first_of(&bytes).ok().flatten().filter(|batch| !batch.is_legacy() && !batch.has(CONTROL));
        if let (Some(first), None) = (first, &halt) {
            let count = u32::from_be_bytes(first.field(57)) as usize;
            assert!(seen.len() >= count && seen[..count].is_sorted_by(|a, b| a.0 < b.0), "{seen:?}");
        }
        *(if halt.is_some() { &mut halted } else { &mut whole }) += 1;
    });
    assert!(whole > 100 && halted > 100, "{whole} and {halted}");
}

#[test]
fn aborted_transactions_end_at_their_markers_whoever_writes_between() {
    let data = |offset, producer| batch(offset, TRANSACTIONAL, producer, 1, &record(0, b"", b"x"));
    let marker =
        |offset, producer, kind| batch(offset, TRANSACTIONAL | CONTROL, producer, 1, &record(0, &[0, 0, 0, kind], b""));
    let log = [
        data(10, 1),
        data(11, 2),
        batch(12, 0, -1, 1, &record(0, b"", b"x")),
        marker(13, 1, 0),
        data(14, 1),
        marker(15, 2, 1),
        data(16, 2),
        marker(17, 1, 1),
        // Compaction has emptied it.
        batch(18, 4, 3, 0, b""),
        marker(19, 2, 0),
        data(20, 2),
    ];
    assert_eq!(offsets(&log.concat(), &[(16, 2), (5, 1)]).unwrap(), [11, 12, 14, 20]);
    assert_eq!(offsets(&log.concat(), &[]).unwrap(), [10, 11, 12, 14, 16, 20]);
}

#[test]
fn a_batch_that_disagrees_with_its_header_is_damaged() {
    let two = [record(0, b"", b"a"), record(1, b"", b"b")].concat();
    for (bytes, cause) in [
        (batch(0, 0, 0, 1, &two), "more records than it states"),
        (batch(0, 0, 0, 3, &two), "ends before its last record"),
        (batch(0, 0, 0, 2, &[record(1, b"", b"a"), record(0, b"", b"b")].concat()), "out of order"),
        (batch(0, 5, 0, 2, &two), "unknown codec 5"),
        ([batch(0, 0, 0, 2, &two), batch(1, 0, 0, 2, &two)].concat(), "repeats the offsets"),
        (batch(0, 0, 0, 1, b"\xFE\xFF\xFF\xFF\x0F"), "the limit is 100 MB"),
    ] {
        let outcome = offsets(&bytes, &[]);
        assert!(matches!(&outcome, Err(Halt::Damaged(text)) if text.contains(cause)), "{cause}: {outcome:?}");
    }
    assert!(Extent::of(&batch(0, 0, 0, 2, &two), 2).damage.is_some());
    let too_high = [0, 66, 4].map(|offset| batch(offset, 0, 0, 2, &two)).concat();
    for length in [too_high.len(), too_high.len() / 3 * 2 + 8] {
        assert_eq!(Extent::of(&too_high[..length], 0).next_offset, 2);
    }
}

#[test]
fn records_that_span_a_codecs_blocks_are_whole() {
    let values: Vec<_> = (0..300).map(|n: usize| vec![n as u8; n * n * 7 % 150_000]).collect();
    let plain: Vec<_> = (0..).zip(&values).flat_map(|(delta, value)| record(delta, b"", value)).collect();
    let mut lz4 = lz4_flex::frame::FrameEncoder::with_frame_info(
        lz4_flex::frame::FrameInfo::new().block_size(lz4_flex::frame::BlockSize::Max64KB),
        Vec::new(),
    );
    lz4.write_all(&plain).unwrap();
    let snappy = |bytes| snap::raw::Encoder::new().compress_vec(bytes).unwrap();
    let blocks =
        plain.chunks(32 << 10).map(snappy).flat_map(|block| [(block.len() as u32).to_be_bytes().into(), block]);
    let framed: Vec<_> = b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01".iter().copied().chain(blocks.flatten()).collect();
    let zstd = zstd::bulk::compress(&plain, 1).unwrap();
    for (codec, body) in [(2, snappy(&plain)), (2, framed), (3, lz4.finish().unwrap()), (4, zstd)] {
        let (seen, halt) = read(&mut walker(), &batch(0, codec, 0, 300, &body), Aborted::default());
        assert!(
            halt.is_none() && seen.iter().map(|record| record.3.as_ref().unwrap()).eq(&values),
            "{codec}: {halt:?}"
        );
    }
}

#[test]
fn what_has_no_room_in_the_memory_limit_is_refused_and_read_with_a_larger_one() {
    use Indivisible::{ProducerBatch, Record};
    let many: Vec<_> = (0..30).flat_map(|delta| record(delta, b"", &vec![delta as u8; MIB])).collect();
    let zstd = |plain: &[u8], window_log| {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.window_log(window_log).unwrap();
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    };
    let (large, small) = (record(0, b"", &vec![0; 9 * MIB]), record(0, b"", b"x"));
    let (mut headers, mut with_headers) = (vec![0, 0, 0, 1, 1], Vec::new());
    varint(1_200_000, &mut headers);
    headers.resize(headers.len() + 2_400_000, 0);
    varint(headers.len() as i64, &mut with_headers);
    with_headers.extend(headers);
    for (case, (codec, count, body, refused)) in [
        (0, 1, large.clone(), Some(Record)),
        (4, 1, zstd(&large, 20), Some(Record)),
        (0, 1, with_headers, Some(Record)),
        (0, 30, many.clone(), Some(ProducerBatch)),
        (2, 30, snap::raw::Encoder::new().compress_vec(&many).unwrap(), Some(ProducerBatch)),
        (4, 30, zstd(&many, 27), Some(ProducerBatch)),
        (4, 30, zstd(&many, 23), None),
        (4, 1, zstd(&small, 27), None),
    ]
    .into_iter()
    .enumerate()
    {
        let bytes = batch(0, codec, 0, count, &body);
        match read(&mut walker(), &bytes, Aborted::default()).1 {
            Some(Halt::TooLarge(what, _)) => assert_eq!(Some(what), refused, "case {case}"),
            halt => assert_eq!((halt, refused), (None, None), "case {case}"),
        }
        let (seen, halt) = read(&mut Walker::new(MemoryLimit(256 * MIB)), &bytes, Aborted::default());
        assert_eq!((seen.len(), halt), (count as usize, None), "case {case}");
    }
}
