//! A job's threads change nothing but its speed.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::thread::ThreadId;
use std::time::Duration;

use fastrand::Rng;
use parking_lot::{Condvar, Mutex};
use rayon_core::{ThreadPool, ThreadPoolBuilder};
use s3sink_api::spec::InputFormat;
use s3sink_format::{DecodeError, Document, SchemaId, SchemaKey};
use s3sink_testkit::fuzz;
use s3sink_testkit::parquet::parquet_rows;

use super::*;
use crate::flush::FlushReason;

const PENDING: u32 = 8;
const PANICS: u32 = 9;

/// Has every schema but [`PENDING`] and [`PANICS`].
#[derive(Clone)]
struct Registry;

impl SchemaSource for Registry {
    fn get(&self, key: &SchemaKey) -> Result<Arc<Document>, DecodeError> {
        let SchemaId::Number(id) = key.id else { return NoRegistry.get(key) };
        assert_ne!(id, PANICS, "a bug that the test puts in");
        let [integer, string] = ["integer", "string"].map(|name| json!({"type": name}));
        let fields = json!({"p": integer, "o": integer, "folder": integer, "text": string, format!("f{id}"): integer});
        let text = json!({"type": "object", "properties": fields}).to_string();
        let document = Document { format: InputFormat::JsonSchema, text, references: Vec::new() };
        if id == PENDING { Err(DecodeError::Wait(None)) } else { Ok(document.into()) }
    }
}

fn spec(output: Value) -> Value {
    json!({"input": {"value": {"format": "JsonSchema"}}, "output": output, "partitionBy": [{"field": {"path": "folder"}}]})
}

fn pool(threads: usize) -> ThreadPool {
    ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
}

fn framed(schema: u32, value: &str) -> Vec<u8> {
    [&[0], &schema.to_be_bytes()[..], value.as_bytes()].concat()
}

/// One run of 2,000 records of about 500 bytes.
fn plain_run(partition: i32, from: i64, folders: i64, schema: impl Fn(i64) -> u32) -> Run {
    let (mut chunk, mut random) = (Chunk::default(), Rng::with_seed(from as u64));
    for offset in from..from + 2_000 {
        let text = format!("{:032x}", random.u128(..)).repeat(15);
        let value = framed(schema(offset), &format!(r#"{{"folder":{},"text":"{text}"}}"#, offset % folders));
        chunk.push(&Record { offset, value: Some(&value), ..Record::default() });
    }
    chunk.shrink_to_fit();
    Run { partition, chunks: [chunk].into(), from: Offset(from) }
}

fn draw_config(random: &mut Rng) -> BatchConfig {
    let outputs = [
        json!({}),
        json!({"compression": "Gzip"}),
        json!({"compression": "Zstd", "envelope": {}}),
        json!({"compression": "Zstd", "dialect": "Connect", "sideFiles": {"keys": "Json", "headers": "Json"}}),
        json!({"format": "Parquet"}),
        json!({"format": "Parquet", "envelope": {}}),
    ];
    let mut spec = spec(random.choice(outputs).unwrap());
    if random.u8(..4) == 0 {
        spec["partitionBy"] = json!([{"kafkaPartition": {}}, {"time": {"pattern": "yyyy-MM-dd-HH-mm"}}]);
    }
    spec["errors"] = json!({"onBadRecord": random.choice(["DeadLetter", "Skip", "Stop"]), "onTombstone": "Skip"});
    let mut config = config(spec, &Registry);
    config.limits.block_bytes = random.choice([MIB / 4, 3 * MIB, 32 * MIB]).unwrap();
    config.limits.part_bytes = MIB;
    config.flush.records = random.choice([700, 5_000, u64::MAX, u64::MAX]).unwrap();
    config.flush.record_time_span_ms = (random.u8(..4) == 0).then_some(20_000);
    config.dead_letter_offsets = vec![(PartitionId { topic: "t".into(), index: 1 }, Offset(random.i64(..200).max(0)))];
    config.forwards_dead_letters = true;
    config
}

/// The runs of several jobs.
fn draw_jobs(random: &mut Rng) -> Vec<Vec<Run>> {
    let (partitions, folders) = (random.choice([1, 4, 300]).unwrap(), random.choice([1, 1, 3, 200]).unwrap());
    let (longest_text, rarity) = (random.choice([100, 1_500]).unwrap(), random.choice([300, 30_000]).unwrap());
    let mut next = vec![0; partitions];
    let mut draw_run = |random: &mut Rng, partition: usize| {
        let (mut chunks, from) = (VecDeque::from([Chunk::default()]), next[partition]);
        let first = (from - random.i64(0..3)).max(0);
        next[partition] += random.i64(0..=(6_000 / partitions) as i64);
        for offset in first..next[partition] {
            let text = random.alphanumeric().to_string().repeat(random.usize(..longest_text));
            let more = if random.u8(..9) == 0 { r#","more":1"# } else { "" };
            let folder = random.u32(..folders);
            let json = format!(r#"{{"p":{partition},"o":{offset},"folder":{folder},"text":"{text}"{more}}}"#);
            let value = match random.u32(..rarity) {
                0 => Some(framed(1, "{")),
                1 | 2 => None,
                3 if partitions > 1 => Some(framed(PENDING, &json)),
                _ => Some(framed(1 + u32::from(random.u8(..50) == 0), &json)),
            };
            let (timestamp_ms, key, value) = (Some(offset * 10), Some(&b"1"[..]), value.as_deref());
            chunks.back_mut().unwrap().push(&Record { offset, timestamp_ms, key, value, ..Record::default() });
            if random.u32(..500) == 0 || chunks.back().unwrap().pushed_bytes() > MIB / 2 {
                chunks.push_back(Chunk::default());
            }
        }
        Run { partition: partition as i32, chunks, from: Offset(from) }
    };
    (0..4).map(|_| (0..partitions).map(|partition| draw_run(random, partition)).collect()).collect()
}

/// All that the engine and the bucket get of one batch.
#[derive(Debug, Default, PartialEq)]
struct Published {
    objects: Vec<DeclaredObject>,
    rows: BTreeMap<String, Vec<String>>,
    counts: String,
    anomalies: Anomalies,
    times: Vec<(i64, u64)>,
    dead_letters: Vec<Vec<Offset>>,
    forwarded: Vec<(i32, i64)>,
    halts: Vec<(i32, Offset)>,
    full: Option<FlushReason>,
}

/// Stands in for the engine.
struct Driver {
    buffer: Buffer,
    batch: Published,
    bodies: BTreeMap<String, Vec<u8>>,
    threads: usize,
    random: Rng,
}

impl Driver {
    fn new(config: &Arc<BatchConfig>, threads: usize, random: Rng) -> Self {
        Self { buffer: of_topic(config, None), batch: Published::default(), bodies: BTreeMap::new(), threads, random }
    }

    /// Gives the runs that can go on.
    fn collect(&mut self, runs: Vec<Run>) -> Vec<Run> {
        let (threads, before) = (if self.random.u8(..8) == 0 { 1 } else { self.threads }, self.buffer.summary());
        let collected = self.buffer.collect(runs, threads).unwrap();
        // The last record may open a piece for each of its three rows.
        let most_bytes = before.footprint.total() + before.spooled_bytes + (3 * threads + 3) * MIB;
        assert!(self.buffer.summary().footprint.total() <= most_bytes);
        self.batch.full = collected.full;
        self.upload(false);
        if self.random.u8(..4) == 0 {
            assert!(self.buffer.spill().is_ok());
        }
        let goes_on = |RunEnd { partition, position, rest, halt, forward }| {
            let letters = forward.iter().flat_map(|letters: &DeadLetters| letters.records.records());
            self.batch.forwarded.extend(letters.map(|record| (partition, record.offset)));
            self.batch.halts.extend(halt.is_some().then_some((partition, position)));
            (halt.is_none() && !rest.is_empty()).then_some(Run { partition, chunks: rest, from: position })
        };
        collected.runs.into_iter().filter_map(goes_on).collect()
    }

    fn upload(&mut self, publish: bool) {
        let (most_bytes, most_requests) = (self.random.usize(..4 * MIB), self.random.usize(1..100));
        for upload in self.buffer.uploads(publish, most_bytes, most_requests, self.threads).unwrap() {
            self.bodies.entry(upload.key).or_default().extend(upload.body.concat());
        }
    }

    fn publish(&mut self) -> Published {
        while self.buffer.summary().unpublished_objects > 0 {
            self.upload(true);
        }
        let next = of_topic(&self.buffer.config, None);
        let buffer = std::mem::replace(&mut self.buffer, next);
        let summary = buffer.summary();
        assert_eq!((summary.footprint.spillable_bytes, summary.spooled_bytes), (0, 0));
        assert_eq!(
            self.batch.full == Some(FlushReason::Records),
            summary.counts.records == buffer.config.flush.records
        );
        Published {
            objects: declared(&buffer),
            rows: std::mem::take(&mut self.bodies)
                .into_iter()
                .map(|(key, body)| (key.clone(), rows(&key, body)))
                .collect(),
            counts: format!("{:?}", summary.counts),
            anomalies: buffer.anomalies().clone(),
            times: buffer.object_times().collect(),
            dead_letters: (0..300).map(|partition| buffer.dead_letters(partition).to_vec()).collect(),
            ..std::mem::take(&mut self.batch)
        }
    }
}

fn rows(key: &str, body: Vec<u8>) -> Vec<String> {
    let mut text = String::new();
    match key.rsplit('.').next() {
        Some("parquet") => return parquet_rows(body.into()).iter().map(Value::to_string).collect(),
        Some("gz") => flate2::read::GzDecoder::new(&body[..]).read_to_string(&mut text),
        Some("zst") => zstd::Decoder::new(&body[..]).unwrap().read_to_string(&mut text),
        _ => (&body[..]).read_to_string(&mut text),
    }
    .unwrap();
    text.lines().map(str::to_owned).collect()
}

fn batches(seed: u64, threads: usize) -> Vec<Published> {
    let mut random = Rng::with_seed(seed);
    let (config, jobs) = (Arc::new(draw_config(&mut random)), draw_jobs(&mut random));
    let (mut driver, mut batches) = (Driver::new(&config, threads, random), Vec::new());
    for mut runs in jobs {
        while !runs.is_empty() {
            runs = driver.collect(runs);
            if driver.batch.full.is_some() {
                batches.push(driver.publish());
            }
        }
    }
    batches.push(driver.publish());
    // A decoder names only the first undeclared fields of its job, and jobs end elsewhere with more room.
    batches.iter_mut().for_each(|batch| batch.anomalies.undeclared_fields = Default::default());
    batches
}

fn assert_whole_and_in_order(batch: &Published) {
    for object in &batch.objects {
        let (rows, mut last) = (&batch.rows[&*object.key], BTreeMap::new());
        assert_eq!(rows.len() as u64, object.records, "{}", object.key);
        let number = |row: &str, name| row.split_once(name)?.1.split(',').next()?.parse::<i64>().ok();
        for (partition, offset) in rows.iter().filter_map(|row| number(row, "\"p\":").zip(number(row, "\"o\":"))) {
            assert!(last.insert(partition, offset) < Some(offset), "{}", object.key);
        }
        assert_eq!(last.is_empty(), !object.holds_own_records() || &*object.schema == DEAD_LETTER_SCHEMA);
    }
}

#[test]
fn any_number_of_threads_gives_the_batches_that_one_gives() {
    for seed in 0..fuzz::rounds() / 500 {
        let threads = Rng::with_seed(seed).choice([2, 2, 3, 4, 16]).unwrap();
        let (expected, found) = (batches(seed, 1), pool(threads).install(|| batches(seed, threads)));
        assert!(found == expected, "seed {seed}, {threads} threads");
        found.iter().for_each(assert_whole_and_in_order);
    }
}

#[test]
fn the_same_jobs_give_the_same_bytes_and_objects_close_at_their_size() {
    let target_bytes = 2 * MIB as u64;
    for (output, folders) in [(json!({"compression": "Zstd"}), 1), (json!({}), 3), (json!({"format": "Parquet"}), 1)] {
        let bodies = || {
            let mut config = config(spec(output.clone()), &Registry);
            config.flush.object_bytes = target_bytes;
            let mut driver = Driver::new(&Arc::new(config), 4, Rng::with_seed(1));
            let mut runs = (0..).map(|run| plain_run(run % 4, i64::from(run) * 2_000, folders, |_| 1));
            while driver.batch.full.is_none() {
                driver.collect(runs.by_ref().take(4).collect());
            }
            while driver.buffer.summary().unpublished_objects > 0 {
                driver.upload(true);
            }
            driver.bodies
        };
        let first = bodies();
        let largest_bytes = first.values().map(Vec::len).max().unwrap() as u64;
        assert!(largest_bytes.abs_diff(target_bytes) <= target_bytes / 25, "{output}: {largest_bytes}");
        assert!(first == pool(4).install(bodies), "{output}");
    }
}

#[test]
fn pending_blocks_are_charged_and_leave_room_for_the_next_and_do_not_change_an_objects_size_or_bytes() {
    for output in [
        // At level 1, ISA-L's bytes depend on the address of its state.
        json!({"compression": "Gzip", "compressionLevel": 2}),
        json!({"compression": "Zstd"}),
        json!({"format": "Avro", "compression": "Snappy"}),
        json!({"format": "Parquet"}),
    ] {
        let object = |threads| {
            let mut config = config(spec(output.clone()), &Registry);
            config.limits.block_bytes = 4 * MIB;
            config.flush.object_bytes = 3 * MIB as u64;
            let (mut buffer, mut most_pending) = (of_topic(&config.into(), None), 0);
            buffer.room_bytes = 11 * MIB;
            for job in 0.. {
                let full = buffer.collect(vec![plain_run(0, job * 2_000, 1, |_| 1)], threads).unwrap().full;
                let pending_bytes: usize = buffer.pending.receipts().map(|receipt| receipt.raw_bytes).sum();
                let held_bytes = buffer.summary().footprint.spillable_bytes;
                assert!(held_bytes >= pending_bytes + buffer.objects[0].rows.total_bytes(), "{output}");
                assert!(held_bytes <= buffer.room_bytes, "{output}: {held_bytes}");
                most_pending = most_pending.max(buffer.pending.receipts().len());
                if full.is_some() {
                    break;
                }
            }
            assert_eq!(most_pending > 0, threads > 1, "{output}");
            let uploads = buffer.uploads(true, usize::MAX, 100, 1).unwrap();
            assert_eq!(buffer.summary().footprint.spillable_bytes, 0);
            uploads.into_iter().flat_map(|upload| upload.body).collect::<Vec<_>>().concat()
        };
        assert!(pool(3).install(|| object(3)) == object(1), "{output}");
    }
}

#[test]
fn an_object_that_was_spilled_goes_on_being_compressed() {
    let mut buffer = of_topic(&config(spec(json!({"compression": "Zstd"})), &Registry).into(), None);
    for job in 0..100 {
        buffer.collect((0..4).map(|partition| plain_run(partition, job * 2_000, 1, |_| 1)).collect(), 2).unwrap();
        assert!(buffer.spill().is_ok());
        assert!(buffer.objects[0].rows.total_bytes() < 8 * MIB, "job {job}");
    }
    assert!(buffer.objects[0].encoded.as_ref().unwrap().raw_bytes > 16 * MIB as u64);
}

#[test]
fn a_panic_fails_a_replay() {
    let entry = json!({
        "version": 1, "number": 0, "token": "", "groupId": "", "kind": "records",
        "start": 0, "end": 2_000, "clockMs": 0, "objects": [],
    });
    let entry = Declaration::of_partition(serde_json::from_str(&entry.to_string()).unwrap(), 0);
    let mut buffer = of_topic(&config(spec(json!({})), &Registry).into(), Some(ReplayPlan::new(entry.into(), &[])));
    let fault = buffer.collect(vec![plain_run(0, 0, 1, |_| PANICS)], 1).err().unwrap();
    assert!(fault.message.contains("set off a bug"), "{}", fault.message);
}

#[test]
fn a_panic_names_its_record_and_ends_only_its_run_and_a_listed_record_is_not_decoded() {
    let runs =
        || vec![plain_run(5, 0, 1, |offset| if offset == 1_234 { PANICS } else { 1 }), plain_run(0, 0, 1, |_| 1)];
    let mut config = config(spec(json!({})), &Registry);
    let mut buffer = of_topic(&super::config(spec(json!({})), &Registry).into(), None);
    let ends = buffer.collect(runs(), 4).unwrap().runs;
    let partition = PartitionId { topic: "t".into(), index: 5 };
    let Some(Halt::Failed(fault)) = &ends[0].halt else { panic!("the run has gone on") };
    assert!(fault.message.contains(&format!("offset 1234 of {partition} set off a bug")), "{}", fault.message);
    assert_eq!((ends[0].position, ends[1].position), (Offset(1_234), Offset(2_000)));
    assert_eq!(buffer.summary().counts.records, 3_234);

    config.dead_letter_offsets = vec![(partition, Offset(1_234))];
    let mut buffer = of_topic(&config.into(), None);
    let (runs, (mut ahead, file_types)) = (runs(), buffer.decode_ahead(&runs(), 4));
    let records = runs.iter().enumerate().flat_map(|(at, run)| run.chunks[0].records().map(move |record| (at, record)));
    assert_eq!(records.filter(|(at, record)| ahead.take(*at, record, &file_types).is_some()).count(), 3_999);
    buffer.collect(runs, 4).unwrap();
    assert_eq!((buffer.summary().counts.records, buffer.dead_letters(5)), (3_999, &[Offset(1_234)][..]));
}

/// Answers once three threads have asked.
#[derive(Clone, Default)]
struct Meeting(Arc<(Mutex<HashSet<ThreadId>>, Condvar)>);

impl SchemaSource for Meeting {
    fn get(&self, key: &SchemaKey) -> Result<Arc<Document>, DecodeError> {
        let (present, arrival) = &*self.0;
        let mut present = present.lock();
        present.insert(std::thread::current().id());
        arrival.notify_all();
        arrival.wait_while_for(&mut present, |present| present.len() < 3, Duration::from_mins(1));
        Registry.get(key)
    }
}

#[test]
fn a_job_decodes_on_all_its_threads_at_once_even_one_run() {
    let meeting = Meeting::default();
    let mut buffer = of_topic(&config(spec(json!({})), &meeting).into(), None);
    pool(3).install(|| buffer.collect(vec![plain_run(0, 0, 1, |_| 1)], 3)).unwrap();
    assert_eq!((meeting.0.0.lock().len(), buffer.summary().counts.records), (3, 2_000));
}
