//! The worker's own Kafka client, held against librdkafka on the same logs.

use std::os::unix::fs::FileExt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use rdkafka::Message;
use rdkafka::message::{Headers, OwnedMessage};
use s3sink_tests::servers::{Brokers, Place};
use s3sink_tests::{Bucket, KafkaProxy, Producer, Record, Sink, Topic, Worker, command, wait};
use serde_json::{Value, json};

use super::one_broker_down::two_brokers;
use super::{assert_mentions, bulky};

const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];
const OLD_MS: i64 = 1_700_000_000_000;

/// Any of null, empty, short, and longer than a codec's block.
fn bytes(rng: &mut Rng) -> Option<Vec<u8>> {
    let length = [1, 20, 20, 20, 20, 300, 300, 70_000][rng.usize(..8)];
    (rng.u8(..8) > 0).then(|| (0..rng.usize(..length)).map(|_| rng.u8(..4)).collect())
}

fn record(rng: &mut Rng, partitions: i32) -> Record {
    let mut record = bytes(rng).map_or_else(Record::tombstone, Record::raw).partition(rng.i32(0..partitions));
    for _ in 0..rng.usize(..3) {
        record = record.header(["", "a", "ü"][rng.usize(..3)], bytes(rng).as_deref());
    }
    record.left_out().key(vec![b'k'; rng.usize(..40)]).timestamp_ms(OLD_MS + rng.i64(0..100_000))
}

/// Producers of every codec, and transactions that overlap, commit and abort.
fn fill(topic: &Topic, seed: u64) {
    let (mut rng, partitions) = (Rng::with_seed(seed), topic.partitions());
    let plain = CODECS.map(|codec| Producer::new(topic, &[("compression.type", codec), ("linger.ms", "2")]));
    let mut transactional = [(); 3].map(|()| (Producer::transactional(topic), false));
    for _ in 0..120 {
        let records: Vec<_> = (0..rng.usize(1..12)).map(|_| record(&mut rng, partitions)).collect();
        if rng.bool() {
            plain[rng.usize(..plain.len())].send_all(records);
            continue;
        }
        let (producer, is_open) = &mut transactional[rng.usize(..3)];
        if !std::mem::replace(is_open, true) {
            producer.begin();
        }
        producer.send_all(records);
        match rng.u8(..5) {
            0 => producer.commit(),
            1 => producer.abort(),
            _ => continue,
        }
        *is_open = false;
    }
    transactional.iter().filter(|(_, is_open)| *is_open).for_each(|(producer, _)| producer.abort());
}

fn as_envelope(message: &OwnedMessage) -> Value {
    let text = |bytes: Option<&[u8]>| bytes.map(|bytes| STANDARD.encode(bytes));
    let headers = message.headers().into_iter().flat_map(Headers::iter);
    json!({
        "kafka_topic": message.topic(),
        "kafka_partition": message.partition(),
        "kafka_offset": message.offset(),
        "kafka_timestamp": message.timestamp().to_millis(),
        "key": text(message.key()),
        "value": text(message.payload()),
        "headers": headers.map(|header| json!({"key": header.key, "value": text(header.value)})).collect::<Vec<_>>(),
    })
}

/// In both isolation levels, and with fetches both large and so small that they begin inside transactions.
fn assert_reads_as_librdkafka(topic: &Topic) {
    let place = |row: &Value| (row["kafka_partition"].as_i64(), row["kafka_offset"].as_i64());
    for (isolation, level, fetch_bytes) in [
        ("ReadCommitted", "read_committed", "3000"),
        ("ReadCommitted", "read_committed", "50000000"),
        ("ReadUncommitted", "read_uncommitted", "100000"),
    ] {
        let sink = Sink::new(topic, &Bucket::create("differential")).with(json!({
            "kafka": {"isolation": isolation, "config": {"fetch.max.bytes": fetch_bytes}},
            "input": {"key": {"format": "Bytes"}, "value": {"format": "Bytes"}},
            "output": {"envelope": {}},
            "errors": {"onTombstone": "Write"},
        }));
        let worker = Worker::start(&sink);
        let mut expected: Vec<_> = topic.read_all_with(level).iter().map(as_envelope).collect();
        wait::until("all of it to be committed", || {
            let ends = topic.end_offsets().into_iter().map(Some);
            sink.group().committed(topic).into_iter().eq(ends)
        });
        worker.stop();
        let bodies: Vec<_> = sink.objects(topic).iter().flat_map(|object| sink.bucket.read(&object.key)).collect();
        let mut stored: Vec<Value> =
            serde_json::Deserializer::from_slice(&bodies).into_iter().map(Result::unwrap).collect();
        stored.sort_by_key(place);
        expected.sort_by_key(place);
        assert!(expected.len() > 20, "only {} records", expected.len());
        assert_eq!(Vec::from_iter(stored.iter().map(place)), Vec::from_iter(expected.iter().map(place)), "{isolation}");
        for (stored, expected) in stored.iter().zip(&expected) {
            assert!(
                stored == expected,
                "{isolation}: {:.300} is not {:.300}",
                stored.to_string(),
                expected.to_string()
            );
        }
    }
}

#[test]
fn codecs_and_transactions_read_as_with_librdkafka() {
    let topic = Topic::create("differential", 3);
    fill(&topic, 1);
    for codec in CODECS {
        let lines: String =
            (0..2_000).map(|n| format!("{codec} line {n} of the Java producer, and of no other\n")).collect();
        let producer = ["kafka-console-producer", "--bootstrap-server", &topic.bootstrap, "--topic", &topic.name];
        let settings = ["--compression-codec", codec, "--batch-size", "100000"];
        command::run_with_input(&[&producer[..], &settings].concat(), lines.as_bytes());
    }
    assert_reads_as_librdkafka(&topic);
}

#[test]
fn the_brokers_times_and_a_log_that_begins_inside_a_batch_read_as_with_librdkafka() {
    let topic = Topic::create_with("appended", 1, &[("message.timestamp.type", "LogAppendTime")]);
    Producer::new(&topic, &[("linger.ms", "1000")]).send_all(vec![Record::numbered(); 10]);
    fill(&topic, 2);
    topic.delete_records_before(0, 5);
    assert_reads_as_librdkafka(&topic);
}

#[test]
fn a_compacted_log_reads_as_with_librdkafka() {
    let settings = [("cleanup.policy", "compact"), ("segment.ms", "600000"), ("min.cleanable.dirty.ratio", "0.01")];
    let topic = Topic::create_with("differential-compacted", 1, &settings);
    fill(&topic, 3);
    // Its time rolls the segment, and so lets the cleaner at it.
    topic.send([Record::numbered().key("last").timestamp_ms(jiff::Timestamp::now().as_millisecond() + 900_000)]);
    wait::until("compaction", || topic.read_all_with("read_uncommitted").len() <= 41);
    assert_reads_as_librdkafka(&topic);
}

#[test]
fn a_damaged_batch_is_reported_with_its_offset_and_never_passed_over() {
    let kafka = Brokers::start(1, Place::Shared, &[]);
    let topic = Topic::create_on(&kafka.bootstrap(), "damaged", 1, 1, &[]);
    let sink = Sink::new(&topic, &Bucket::create("damaged"));
    let segment = kafka.servers[0].folder().join("logs/damaged-0/00000000000000000000.log");
    topic.send_numbered(10);
    let at = segment.metadata().unwrap().len() + 70;
    topic.send_numbered(10);
    topic.send_numbered(10);
    let (file, mut byte) = (std::fs::File::options().read(true).write(true).open(segment).unwrap(), [0]);
    file.read_exact_at(&mut byte, at).unwrap();
    file.write_all_at(&[!byte[0]], at).unwrap();

    let worker = Worker::start(&sink);
    assert_mentions(&worker.wait_problem("KafkaError").message, &["damaged-0", "at offset 10", "checksum"]);
    assert!(sink.audit(&topic).records <= 10);
    file.write_all_at(&byte, at).unwrap();
    sink.wait_exact(&topic);
}

#[test]
fn a_worker_reads_from_the_replica_in_its_rack_and_from_the_leader_once_that_is_out_of_reach() {
    let selector = "replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector";
    let kafka = two_brokers(&[selector, "broker.rack=rack-{id}"]);
    let topic = Topic::create_on(&kafka.bootstrap(), "racks", 2, 2, &[]);
    let proxy = KafkaProxy::start(&topic);
    let sink =
        Sink::new(&topic, &Bucket::create("racks")).with(json!({"kafka": {"config": {"client.rack": "rack-2"}}}));
    let worker = Worker::start(&sink.through_kafka(&proxy));
    topic.send(bulky(10_000).take(1_000));
    sink.wait_exact(&topic);
    let before = [0, 1].map(|broker| proxy.replied_bytes(broker));
    topic.send(bulky(10_000).take(1_000));
    sink.wait_exact(&topic);
    let [far, near] = [0, 1].map(|broker| proxy.replied_bytes(broker) - before[broker]);
    assert!(far < near / 10, "{far} bytes from the other rack, and {near} from its own");

    // Each broker leads one partition.
    proxy.cut_broker(1);
    topic.send_numbered(100);
    worker.wait("one partition to go on", |status| status.partitions.iter().any(|it| it.stored == Some(1_050)));
    proxy.restore();
    sink.wait_exact(&topic);
}

#[test]
fn a_worker_that_is_throttled_reads_on() {
    let kafka = Brokers::start(1, Place::Shared, &[]);
    let configs = ["kafka-configs", "--bootstrap-server", &kafka.bootstrap(), "--alter", "--entity-type", "clients"];
    command::run(&[&configs[..], &["--entity-default", "--add-config", "consumer_byte_rate=400000"]].concat());
    let topic = Topic::create_on(&kafka.bootstrap(), "throttled", 4, 1, &[]);
    topic.send(bulky(10_000).take(800));
    let sink = Sink::new(&topic, &Bucket::create("throttled"));
    let (_worker, started) = (Worker::start(&sink), std::time::Instant::now());
    sink.wait_exact(&topic);
    assert!(started.elapsed().as_secs() >= 5, "the quota was not in force");
}

/// Only the leader's epochs can tell, since the log is longer than before by the time that the worker sees it again.
#[test]
fn a_log_that_is_cut_and_grows_again_while_it_is_out_of_reach_stops_the_partition() {
    let mut kafka = Brokers::start(1, Place::Shared, &[]);
    let topic = Topic::create_on(&kafka.bootstrap(), "diverged", 1, 1, &[]);
    let proxy = KafkaProxy::start(&topic);
    let config = json!({"kafka": {"config": {"session.timeout.ms": "120000"}}});
    let sink = Sink::new(&topic, &Bucket::create("diverged")).with(config);
    let broker = &mut kafka.servers[0];
    let segment = broker.folder().join("logs/diverged-0/00000000000000000000.log");
    topic.send_numbered(10);
    let kept_bytes = segment.metadata().unwrap().len();
    topic.send_numbered(10);
    let worker = Worker::start(&sink.through_kafka(&proxy));
    sink.wait_exact(&topic);
    let objects = sink.objects(&topic);

    proxy.cut();
    broker.kill();
    std::fs::File::options().write(true).open(&segment).unwrap().set_len(kept_bytes).unwrap();
    broker.start();
    broker.wait_ready();
    topic.send_numbered(15);
    proxy.restore();
    worker.wait_stop("LogTruncated");
    assert_eq!(sink.objects(&topic), objects);
}

#[test]
fn partitions_take_turns_on_a_broker_that_grants_no_session() {
    let kafka = Brokers::start(1, Place::Shared, &["max.incremental.fetch.session.cache.slots=0"]);
    let topic = Topic::create_on(&kafka.bootstrap(), "sessionless", 4, 1, &[]);
    Producer::new(&topic, &[("batch.num.messages", "1")]).send_all(bulky(1_000).take(1_200));
    let proxy = KafkaProxy::start(&topic);
    proxy.delay_fetches(std::time::Duration::from_millis(50));
    let sink = Sink::new(&topic, &Bucket::create("sessionless"))
        .with(json!({"kafka": {"config": {"fetch.max.bytes": "1024"}}}));
    let worker = Worker::start(&sink.through_kafka(&proxy));
    let status = worker.wait("every partition to advance", |status| {
        (0..4).all(|index| status.partition(index).is_some_and(|partition| partition.read > Some(0)))
    });
    assert!(status.partitions.iter().all(|partition| partition.read < Some(200)), "{status:?}");
    proxy.delay_fetches(std::time::Duration::ZERO);
    sink.wait_exact(&topic);
}
